"""`minimize` and its ask/tell form: an optimizer, in the user's own names and units."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from numbers import Real as Number
from pathlib import Path
from typing import Any

import numpy as np

from advopt import seeds
from advopt.dashboard import Dashboard
from advopt.errors import BudgetError, InputError, StoreError
from advopt.progress import Progress
from advopt.result import Observer, Step, format_value
from advopt.search.nes import Strategy
from advopt.search.optimizer import SearchMethod
from advopt.simulation.losses import Loss, evaluate
from advopt.simulation.workers import local_workers
from advopt.space import Choice, Integer, Params, Space

STEP_GROWTH, FEWEST_STEPS = (
    1.1,
    100,
)  # observers hear of every 10% more evaluations, or every 1% of the budget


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
        space: Each parameter's range: `(low, high)`, `Real`, `Integer` or `Choice`.
        seed: With the same seed and losses, the search is the same.
        method: `NES()` by default, or `Bayesian()`.
    """

    def __init__(
        self, space: Mapping[str, Any] | Space, *, seed: int = 0, method: SearchMethod | None = None
    ) -> None:
        method = Strategy() if method is None else method
        if not isinstance(method, SearchMethod):
            raise InputError(f"the method must be an instance such as NES() or Bayesian(), got {method!r}")
        self.space = Space(space)
        self.optimizer = method.optimizer(self.space, seeds.checked(seed))
        self.evaluations = 0
        self._decoder = _Decoder(self.space)
        self._points: np.ndarray | None = None

    def ask(self) -> list[Params]:
        """The next batch, whose size varies. Until `tell`, asking again gives the same one."""
        return self._decoder.rows(self._batch())

    def ask_arrays(self) -> dict[str, np.ndarray]:
        """The same batch, as one array for each parameter."""
        return self._decoder.arrays(self._batch())

    def tell(self, losses: Sequence[float] | np.ndarray) -> None:
        """Give the batch's losses in order, with NaN for a failure.

        To end on an exact budget, give only the first few: they count towards `best`.
        """
        if self._points is None:
            raise InputError("there is no batch to tell the losses of; call ask() first")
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
    def best(self) -> Minimum:
        """The recommendation so far. Its value is infinite until a loss has been finite."""
        point, value = self.optimizer.recommend()
        return Minimum(self.space.decode(point), float(value), self.evaluations, self.optimizer.noisy)

    def step(self) -> Step:
        """The state of the search, for an observer."""
        (point, value), widths, spread = self.optimizer.recommend(), self.optimizer.widths(), {}
        if widths is not None:
            low, high = self.space.numbers(np.array([point - widths, point + widths]))
            spread = dict(zip(self.space.names, ((high - low) / 2).tolist(), strict=True))
        metrics = {"loss": float(value), **self.optimizer.metrics()}
        return Step(self.evaluations, self.space.decode(point), widths=spread, metrics=metrics)

    def _batch(self) -> np.ndarray:
        if self._points is None:
            self._points = self.optimizer.ask()
        return self._points


class _Decoder:
    """`Space.decode` for a batch. For speed, all choices convert together, and so do equal ranges."""

    def __init__(self, space: Space) -> None:
        self.names, self.ranges, values = space.names, defaultdict(list), []
        for column, parameter in enumerate(space.parameters.values()):
            if isinstance(parameter, Choice):
                values += list(parameter.values)
            else:
                self.ranges[parameter].append(column)
        self.choices, self.table = np.flatnonzero(~space.ordered), np.fromiter(values, object)
        self.levels = space.levels[self.choices]
        self.starts = self.levels.cumsum() - self.levels

    def _values(self, points: np.ndarray) -> np.ndarray:
        values = np.empty(points.shape, object)
        for parameter, columns in self.ranges.items():
            numbers = parameter.numbers(points.take(columns, 1))
            values[:, columns] = numbers.astype(int) if isinstance(parameter, Integer) else numbers
        if len(self.choices):
            cells = np.minimum((points.take(self.choices, 1) * self.levels).astype(int), self.levels - 1)
            values[:, self.choices] = self.table.take(self.starts + cells)
        return values

    def rows(self, points: np.ndarray) -> list[Params]:
        return [dict(zip(self.names, row)) for row in self._values(points).tolist()]  # noqa: B905 - it is slow

    def arrays(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Numbers, flags and text get their NumPy type, and a mixture stays an array of objects."""
        arrays = {}
        for name, column in zip(self.names, self._values(points).T, strict=True):
            types = set(map(type, column))
            arrays[name] = column.astype(types.pop()) if types in ({float}, {int}, {bool}, {str}) else column
        return arrays


def minimize(
    loss: Loss,
    space: Mapping[str, Any] | Space,
    *,
    evaluations: int,
    seed: int = 0,
    method: SearchMethod | None = None,
    target: float | None = None,
    vectorized: bool = False,
    workers: int = 1,
    directory: str | Path | None = None,
    progress: bool = False,
    observers: Sequence[Observer] = (),
) -> Minimum:
    """Find the parameters with the lowest loss, without gradients.

    Args:
        loss: Takes a dict of parameters and returns a number. It may be noisy, NaN or infinite.
        space: Each parameter's range: `(low, high)`, `Real`, `Integer` or `Choice`.
        evaluations: Of the loss, at most.
        seed: With the same seed, and a loss without noise, the result is the same.
        method: `NES()` by default, or `Bayesian()`.
        target: Stop once the loss is this low.
        vectorized: The loss takes a dict of arrays, and returns an array.
        workers: Processes that evaluate; 1 means this one. The result does not depend on it.
        directory: Where to write TensorBoard logs and result.json. By default, nothing is written.
        progress: Show a progress bar.
        observers: Functions that are called with a `Step` as the search goes on.
    """
    if not callable(loss):
        raise InputError(f"the loss must be a function of a dict of parameters, got {loss!r}")
    if (
        isinstance(evaluations, bool)
        or not isinstance(evaluations, Number)
        or evaluations % 1
        or evaluations < 1
    ):
        raise BudgetError(f"evaluations must be a positive whole number, got {evaluations!r}")
    if target is not None and not (isinstance(target, Number) and math.isfinite(target)):
        raise InputError(f"the target must be a finite number, got {target!r}")
    pool = local_workers(workers)
    search, budget = Minimizer(space, seed=seed, method=method), int(evaluations)

    with ExitStack() as stack:
        stack.enter_context(pool)
        watchers = list(observers)
        if directory is not None:
            watchers.append(stack.enter_context(_dashboard(Path(directory))))
        if progress:
            watchers.append(stack.enter_context(Progress(budget, "evaluations")))
        ask: Callable[[], Any] = search.ask_arrays if vectorized else search.ask
        due, done = 0.0, False
        while not done:
            first = not search.evaluations  # one batch can't show whether a low loss is luck
            search.tell(evaluate(loss, ask(), budget - search.evaluations, pool))
            reached = target is not None and not first and search.optimizer.recommend()[1] <= target
            done = reached or search.evaluations >= budget or search.optimizer.finished
            if watchers and (done or search.evaluations >= due):
                due = min(STEP_GROWTH * search.evaluations, search.evaluations + budget / FEWEST_STEPS)
                step = search.step()
                for watcher in watchers:
                    watcher(step)

    if not math.isfinite((best := search.best).value):
        raise InputError(
            f"the loss was NaN or infinite at all {best.evaluations:,} points; check it and the ranges"
        )
    if directory is not None:
        best.save(Path(directory) / "result.json")
    return best


def _dashboard(directory: Path) -> Dashboard:
    if (directory / "events.sqlite").exists():
        raise StoreError(
            f"{directory} holds a calibration, whose result would be overwritten; choose another"
        )
    try:
        return Dashboard(directory)
    except OSError as error:
        raise StoreError(f"cannot keep a run in {directory}: {error}") from None
