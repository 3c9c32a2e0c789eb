"""A finished fit's model, draws and profiles, as plain arrays."""

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from advopt import seeds
from advopt.errors import InputError, StoreError
from advopt.result.statistics import MISSING, Statistics
from advopt.result.toys import Toys
from advopt.space import Choice, Integer, Real, Space

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch import Tensor

    from advopt.inference.fitter import Fitter
    from advopt.inference.hypotheses import Hypotheses
    from advopt.summaries.score import Score

Calculator = Literal["auto", "asymptotic", "toys"]

RISE = "-2 delta log L"  # the second column of a profile


@dataclass(frozen=True, eq=False)
class Posterior:
    """All points are in the unit cube. Periodic coordinates may leave it, to stay in one piece.

    Attributes:
        draws: Shape (n, d).
        best: The best fit, shape (d,).
        profiles: For each free parameter, rows of a coordinate and −2 Δ log L there, in rising order.
        ends: The fits (d, 2, d) with each parameter held at its lower and at its upper profile error.
        priors: The mean and the standard deviation (d, 2) of each given prior, in own units; or NaN.
        state: The tensors of the `Model`; none if it holds the user's functions.
        live: The model itself, with the constraint. Neither files nor copies hold it.
        statistics: What was learnt from each channel's events. They have a file of their own.
    """

    space: Space
    draws: np.ndarray
    best: np.ndarray
    profiles: list[np.ndarray]
    ends: np.ndarray
    priors: np.ndarray
    state: dict[str, np.ndarray]
    live: "Fitter | None" = field(default=None, repr=False)
    statistics: Statistics | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """Without the user's functions, which may not be picklable."""
        specs = self.space.parameters | self.space.fixed
        space = Space({name: specs[name] for name in self.space.all_names})
        return {part.name: getattr(self, part.name) for part in fields(self)} | {"space": space, "live": None}

    @property
    def mode(self) -> np.ndarray:
        return self.space.wrap(self.best)

    def sample(self, n: int, seed: int) -> "DataFrame":
        from pandas import DataFrame

        if not isinstance(n, int | np.integer) or n < 0:
            raise InputError(f"the number of draws must be a whole number, got {n!r}")
        rows = np.resize(seeds.generator(seeds.checked(seed), "draws").permutation(len(self.draws)), n)
        return DataFrame(self.space.rows(self.space.wrap(self.draws[rows])), columns=self.space.all_names)

    def central(self, name: str, level: float) -> tuple[float, float]:
        draws = self.draws[:, self._column(name, ordered=True)]
        low, high = self._values(name, np.quantile(draws, [(1 - level) / 2, (1 + level) / 2]))
        return low, high

    def profile(self, name: str) -> "DataFrame":
        from pandas import DataFrame

        units, rises = self.profiles[self._column(name)].T
        return DataFrame({name: self._values(name, units), RISE: rises})

    def minos(self, name: str, level: float) -> tuple[float, float]:
        """The outermost values at which the profile reaches the level, or else the ends of the range."""
        column, height = self._column(name, ordered=True), NormalDist().inv_cdf((1 + level) / 2)
        ends = crossings(self.profiles[column], height, bool(self.space.levels[column]))
        bounds = self.best[column] + np.array([-0.5, 0.5]) if self.space.periodic[column] else [0.0, 1.0]
        low, high = self._values(name, np.where(np.isfinite(ends), ends, bounds))
        return low, high

    def pulls(self) -> "DataFrame":
        """Of all ordered parameters."""
        from pandas import DataFrame

        rows = {}
        for name in np.array(self.space.names)[self.space.ordered].tolist():
            column = self._column(name)
            (mean, width), (best,) = self.priors[column], self._values(name, self.mode[[column]])
            rows[name] = (best - mean) / width, np.std(self._values(name, self.draws[:, column])) / width
        table = DataFrame.from_dict(rows, "index", float, ["pull", "constraint"])
        return table.rename_axis("parameter")

    def impacts(self, name: str) -> "DataFrame":
        column, table = self._column(name, ordered=True), self.pulls().drop(name)
        ends = self.ends[[self._column(other) for other in table.index], :, column]
        shifts = np.subtract(self._values(name, ends.ravel()), self._values(name, self.best[[column]]))
        table[["down", "up"]] = shifts = shifts.reshape(-1, 2).astype(float)
        return table.iloc[np.argsort(-np.abs(shifts).max(1), kind="stable")]

    def log_prob(self, params: Mapping[str, Any]) -> "Tensor":
        return self.fitter.model.at(self.space, params)

    def limits(
        self, name: str, level: float, null: float | None, calculator: str, seed: int, expected: bool
    ) -> list[float]:
        from advopt.inference.limits import upper_limits

        return upper_limits(
            self._tests(name, null, calculator), level, expected, calculator, seeds.checked(seed)
        )

    def significance(self, name: str, null: float | None, calculator: str, seed: int) -> float:
        from advopt.inference.significance import significance

        return significance(self._tests(name, null, calculator), calculator, seeds.checked(seed))

    def toys(self, n: int, seed: int, truth: Mapping[str, Any] | None) -> Toys:
        from advopt.inference.toys import run_toys

        if not isinstance(n, int | np.integer) or n < 2:
            raise InputError(f"the number of toys must be a whole number of at least 2, got {n!r}")
        if not isinstance(truth, Mapping | None):
            raise InputError(f"the truth maps parameter names to values, such as {{'mu': 1}}; got {truth!r}")
        rng = seeds.generator(seeds.checked(seed), "toys")
        return run_toys(self.fitter, self.best, truth or {}, int(n), rng)

    def _tests(self, name: str, null: float | None, calculator: str) -> "Hypotheses":
        from advopt.inference.hypotheses import Hypotheses

        column, parameter = self._column(name), self.space.parameters[name]
        if not isinstance(parameter, Real) or parameter.periodic:
            raise InputError(f"{name!r} must be real and not periodic for this; see `profile` or `sample`")
        if calculator not in get_args(Calculator):
            raise InputError(f"the calculator is one of {get_args(Calculator)}, got {calculator!r}")
        low, high = parameter.low, parameter.high
        if null is None:
            null = 0 if low <= 0 < high else low
        if not (isinstance(null, int | float | np.number) and low <= null < high):
            raise InputError(
                f"the null value of {name!r} must lie in its range, from {low:g} to below {high:g}, and is "
                f"{null!r}. Pass another as null=, or widen the range"
            )
        return Hypotheses(self.fitter, self.best, column, parameter.encode(float(null)))

    @cached_property
    def fitter(self) -> "Fitter":
        if self.live is not None:
            return self.live
        if not self.state:
            raise StoreError(
                "this needs the model, which holds your functions and so is not stored or copied with a "
                "result. Repeat the finished call of calibrate, with its directory: that gives the model "
                "back, with no new simulation"
            )
        from advopt.inference.fitter import Fitter  # here, since they import torch
        from advopt.inference.model import Model

        return Fitter(Model.restore(self.state), self.space, self.draws, self.best)

    @cached_property
    def scores(self) -> "list[Score | None]":
        """One for each channel."""
        if self.statistics is None:
            raise StoreError(MISSING)
        from advopt.inference.statistics import restored  # here, since it imports torch

        return self.statistics.live or restored(self.statistics)

    def _column(self, name: str, ordered: bool = False) -> int:
        if name not in self.space.names:
            cause = "is fixed" if name in self.space.fixed else "is unknown"
            raise InputError(f"the parameter {name!r} {cause}; the fit has {self.space.names}")
        if ordered and isinstance(self.space.parameters[name], Choice):
            raise InputError(f"{name!r} is a choice, which has no interval; see `profile` or `sample`")
        return self.space.names.index(name)

    def _values(self, name: str, units: np.ndarray) -> list[Any]:
        parameter = self.space.parameters[name]
        if isinstance(parameter, Real) and parameter.periodic:
            return (parameter.numbers(units % 1) + (parameter.high - parameter.low) * (units // 1)).tolist()
        return parameter.decode(units)

    def stored(self) -> dict[str, Any]:
        """For JSON: the space as a config has it, and the arrays as a NumPy archive in base 64."""
        arrays = {"draws": self.draws, "best": self.best, "ends": self.ends, "priors": self.priors}
        arrays |= {f"profile {index}": rows for index, rows in enumerate(self.profiles)}
        np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays, **self.state)
        specs = self.space.parameters | self.space.fixed
        space = {name: _written(specs[name]) for name in self.space.all_names}
        return {"space": space, "arrays": base64.b64encode(buffer.getvalue()).decode()}

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> "Posterior":
        space, arrays = Space(stored["space"]), dict(np.load(io.BytesIO(base64.b64decode(stored["arrays"]))))
        profiles = [arrays.pop(f"profile {index}") for index in range(len(space))]
        draws, best, ends, priors = map(arrays.pop, ("draws", "best", "ends", "priors"))
        return cls(space, draws, best, profiles, ends, priors, arrays)


def crossings(profile: np.ndarray, height: float, discrete: bool) -> np.ndarray:
    """The two outermost coordinates at which a profile's root reaches a height; infinite if it does not."""
    units, roots, ends = profile[:, 0], np.sqrt(profile[:, 1]), np.array([-np.inf, np.inf])
    for side, way in enumerate((-1, 1)):
        last = np.flatnonzero(roots <= max(height, roots.min()))[::way][-1]
        if 0 <= last + way < len(units):
            pair = [last, last + way * (not discrete)]
            ends[side] = np.interp(height, roots[pair], units[pair])
    return ends


def _written(parameter: Any) -> Any:
    """Without its prior, which the model holds."""
    match parameter:
        case Real(low, high, log, _, periodic):
            return {"low": low, "high": high, "log": log, "periodic": periodic}
        case Integer(low, high):
            return {"integer": [low, high]}
        case Choice(values):
            return {"choice": list(values)}
    return parameter
