"""The response: how the mean of each statistic depends on the parameters."""

from typing import Protocol

import numpy as np
from torch import Tensor

from advopt.search.region import Region

MANY = 5  # ordered parameters. From here on, a kernel that treats all directions alike learns too slowly


def has_many(region: Region) -> bool:
    """Whether the response is an `Expansion`. Otherwise it is made of `Processes`."""
    return region.size >= MANY


class Response(Protocol):
    """Fitted to block means (blocks, k), with variances (blocks,), at a region's coordinates (blocks, d).

    Attributes:
        kept: Which statistics depend on the parameters at all. Calling gives only these.
    """

    kept: np.ndarray

    def __call__(self, coordinates: np.ndarray, with_variances: bool) -> tuple[Tensor, Tensor]:
        """The expected means (n, kept) at some coordinates, and the variances of that knowledge."""
