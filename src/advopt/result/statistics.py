"""A result's learnt statistics as plain arrays, and the NumPy archive beside result.json that holds them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile
from zlib import error as BadCompression

import numpy as np

if TYPE_CHECKING:
    from advopt.divergence.neural.discriminator import Discriminator
    from advopt.summaries.score import Score

MISSING = (
    "this result was stored without its statistic, or that file is damaged. To get one with no new "
    "simulation, delete result.json in the run's directory, and repeat the call"
)


def beside(result: Path) -> Path:
    return result.with_suffix(".statistic.npz")


@dataclass(frozen=True, eq=False)
class Statistics:
    """One for each channel.

    Attributes:
        arrays: As `advopt.inference.statistics` lays them out.
        live: The modules themselves, in the run that learnt them.
        model: The user's discriminator, which builds the networks that the arrays belong in.
    """

    arrays: dict[str, np.ndarray]
    live: "list[Score | None] | None" = None
    model: "Discriminator | None" = None

    def __getstate__(self) -> dict[str, Any]:
        """Without the user's class, which may not be picklable."""
        return {"arrays": self.arrays}

    def save(self, result: Path, best: np.ndarray) -> None:
        """The best fit ties the file to its result."""
        draft = Path(f"{beside(result)}.partial")
        with draft.open("wb") as file:
            np.savez(file, allow_pickle=False, best=best, **self.arrays)
        draft.replace(beside(result))

    @classmethod
    def load(cls, result: Path, best: np.ndarray, model: "Discriminator | None") -> "Statistics | None":
        """None if the file is missing, damaged or another result's. The rest of a result does not need it."""
        try:
            with beside(result).open("rb") as file:
                arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            return cls(arrays, model=model) if np.array_equal(arrays.pop("best"), best) else None
        except (OSError, ValueError, KeyError, EOFError, NotImplementedError, BadZipFile, BadCompression):
            return None
