"""The ask/tell form of `minimize`: an optimizer, in the user's own names and units."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from advopt import seeds
from advopt.errors import InputError
from advopt.result import Step, format_value
from advopt.search.decoding import Decoder
from advopt.search.nes import Evolution
from advopt.search.optimizer import SearchMethod
from advopt.search.strategy import Strategy
from advopt.space import Constraint, Params, Space


@dataclass(frozen=True)
class Minimum:
    """The recommendation of a search.

    Attributes:
        params: The best values found, by name.
        value: Their loss; under noise, a mean of repeated evaluations there or close by.
        evaluations: Of the loss, all of them.
        noisy: Whether the loss gave different values for the same parameters.
    """

    params: Params
    value: float
    evaluations: int
    noisy: bool = False

    def __repr__(self) -> str:
        width = max(len("parameter"), *map(len, self.params))
        return "\n".join(
            [
                f"{'parameter':<{width}}  value",
                f"{'-' * width}  {'-' * 12}",
                *(f"{name:<{width}}  {format_value(value, None)}" for name, value in self.params.items()),
                "",
                f"loss  {self.value:.6g}{' (noisy, so this is an average)' if self.noisy else ''}",
                f"cost  {self.evaluations:,} evaluations",
            ]
        )

    def save(self, path: str | Path) -> None:
        Path(path).write_text(json.dumps(asdict(self), indent=1, default=repr) + "\n", encoding="utf-8")


class Minimizer:
    """Ask for parameters, evaluate them anywhere, and tell their losses. It can be pickled at any time.

    Args:
        space: Each parameter's range: `(low, high)`, `Real`, `Integer` or `Choice`; or a number, to fix it.
        constraint: A function of the parameters that returns whether they may be asked for.
        seed: With the same seed and losses, the search is the same.
        method: `NES()` by default, or `Bayesian()`.
    """

    def __init__(
        self,
        space: Mapping[str, Any] | Space,
        *,
        constraint: Constraint | None = None,
        seed: int = 0,
        method: SearchMethod | None = None,
    ) -> None:
        if not isinstance(method, SearchMethod | None):
            raise InputError(f"the method must be an instance such as NES() or Bayesian(), got {method!r}")
        self.space = space = Space(space, constraint)
        seed = seeds.checked(seed)
        self.optimizer = method.optimizer(space, seed) if method else Evolution(Strategy(), space, seed)
        self.evaluations = 0
        self._decoder = Decoder(self.space)
        self._points: np.ndarray | None = None

    def ask(self) -> list[Params]:
        """The next batch, whose size varies. Until `tell`, asking again gives the same one."""
        rows = self._decoder.rows(self.points())
        return [self._completed(row, self.space.fixed) for row in rows] if self.space.fixed else rows

    def ask_arrays(self) -> dict[str, np.ndarray]:
        """The same batch, as one array for each parameter."""
        fixed = {name: np.full(len(self.points()), value) for name, value in self.space.fixed.items()}
        return self._completed(self._decoder.arrays(self.points()), fixed)

    def _completed(self, free: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
        return dict.fromkeys(self.space.all_names) | free | fixed

    def tell(self, losses: Sequence[float] | np.ndarray) -> None:
        """Give the batch's losses in order, with NaN for a failure.

        To end on an exact budget, give only the first few: they count towards `best`.
        """
        if self._points is None:
            raise InputError("there is no batch to tell the losses of; call ask() first")
        if not len(self._points):
            raise InputError("every point of the space is known; stop asking once `finished` is true")
        try:
            values = np.asarray(losses, dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"the losses must be a list of numbers, got {losses!r}") from None
        if values.ndim != 1 or not 0 < len(values) <= len(self._points):
            raise InputError(f"expected a list of {len(self._points)} losses, got shape {values.shape}")
        self.optimizer.tell(values)
        self.evaluations += len(values)
        self._points = None

    @property
    def finished(self) -> bool:
        """Whether to stop asking: NES has converged and may not restart, or every point is known."""
        return self.optimizer.finished

    @property
    def best(self) -> Minimum:
        """The recommendation so far. Its value is infinite until a loss has been finite."""
        point, value = self._recommendation()
        return Minimum(self.space.decode(point), float(value), self.evaluations, self.optimizer.noisy)

    def step(self) -> Step:
        """The state of the search, for an observer."""
        (point, value), widths = self._recommendation(), self.optimizer.widths()
        spread = {} if widths is None else self.space.spread(point, widths)
        metrics = {"loss": float(value), **self.optimizer.metrics()}
        return Step(self.evaluations, self.space.decode(point), widths=spread, metrics=metrics)

    def _recommendation(self) -> tuple[np.ndarray, float]:
        point, value = self.optimizer.recommend()
        return self.space.repair(self.space.wrap(point)[None])[0], value

    def points(self) -> np.ndarray:
        """The current batch (n, d) in the unit cube."""
        if self._points is None:
            self._points = self.space.repair(self.space.wrap(self.optimizer.ask()))
        return self._points
