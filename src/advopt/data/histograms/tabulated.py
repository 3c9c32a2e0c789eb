"""A table as a generator wrote it, with its empty bins."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Tabulated:
    """Nothing in it is checked or left out.

    Attributes:
        edges: Shape (k, 2).
        values: Shape (k,): 0 in an empty bin of a histogram, and NaN in one of a profile or a ratio.
        errors: Shape (k,): standard deviations; 0 where none is known.
        density: Whether the values are divided by the bins' widths, if that is known.
    """

    edges: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    density: bool | None = None
