"""The ask/tell interface of every optimizer. Points lie in the unit cube of a `Space`."""

from abc import ABC, abstractmethod

import numpy as np

from advopt.space import Space

ROUNDING = 1e-10  # a relative change in a loss below this is arithmetic, not noise or progress


class Optimizer(ABC):
    """Minimizes a loss that the caller evaluates. Each `ask` is followed by one `tell`."""

    @abstractmethod
    def ask(self) -> np.ndarray:
        """The next points to evaluate, shape (n, d). The optimizer chooses n."""

    @abstractmethod
    def tell(self, losses: np.ndarray, errors: np.ndarray | None = None) -> None:
        """Take the losses of the last `ask`, in order.

        There may be fewer than n, for the first points only, when a budget runs out. A failed
        evaluation is NaN or infinite. Give their standard errors every time, or never; an optimizer that
        ranks losses has no use for them.
        """

    @abstractmethod
    def recommend(self) -> tuple[np.ndarray, float]:
        """The best point (d,) so far and an estimate of its loss. Under noise, not the luckiest draw."""

    @property
    def noisy(self) -> bool:
        """Whether the loss is known to differ between evaluations of one point."""
        return False

    @property
    def finished(self) -> bool:
        """Whether more evaluations would be wasted."""
        return False

    def widths(self) -> np.ndarray | None:
        """The spread (d,) of the search in the unit cube, where the optimizer has one."""
        return None

    def metrics(self) -> dict[str, float]:
        """Diagnostics for the dashboard."""
        return {}


class SearchMethod(ABC):
    """Settings from which `minimize` can build an optimizer."""

    @abstractmethod
    def optimizer(self, space: Space, seed: int) -> Optimizer:
        """A new optimizer. Raises InputError if the settings don't suit the space."""
