"""Profile likelihood ratios of one parameter μ, which is at least its null value μ₀.

    q(μ) = 2 (max over μ' ≥ μ₀ of log L(μ') − log L(μ)),    with the other parameters at their best

For a discovery this is q₀ = q(μ₀). For a limit it is q̃, which is q(μ) where the best fit lies below μ, and
zero elsewhere (Cowan, Cranmer, Gross and Vitells 2011).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

import numpy as np
import torch
from torch import Tensor

from advopt import seeds
from advopt.inference.asimov import asimov
from advopt.inference.fitter import Fitter
from advopt.inference.profiles import starts_at
from advopt.space import Real

TIE = 1e-3  # values of q closer than this are equal, as those of equal counts must be
FEW_EVENTS = 25.0  # below this many, the asymptotic limit of a counting experiment is too low by over 4%
UNIDENTIFIED = 0.05  # a parameter keeps less than this share of its information when the signal is gone
SPREAD = 48  # starts across the ranges of such parameters
TRIES = 3  # of those, each data set is fitted from this many, the best for it


class Hypotheses:
    """Values of μ are its coordinates in the unit cube.

    Attributes:
        background: The best fit (d,) at the null.
        best: The best fit (d,) at or above the null.
        excess: The observed q₀.
        draws: Of μ from the posterior, in its own units.
        scale: A value of μ that the data can just tell from the null.
    """

    def __init__(self, fitter: Fitter, best: np.ndarray, axis: int, null: float) -> None:
        self.fitter, self.axis, self.null, self.best = fitter, axis, null, torch.tensor(best)
        self.floor = self._moved(fitter.low, null)
        self.parameter = cast(Real, fitter.space.parameters[fitter.space.names[axis]])
        self.draws = self.parameter.numbers(fitter.draws[:, axis].numpy())
        self.scale = min(self.parameter.encode(self.value(null) + 2 * self.draws.std()), 1.0)
        starts = torch.cat(
            [self._start(null), self._moved(fitter.draws[:: len(fitter.draws) // TRIES], null)]
        )
        (self.background,), bottom = fitter.highest(starts[:, None], fitter.others(axis))
        (self.best,), self._top = self._free(self.best[None] if best[axis] > null else self.background[None])
        self.excess = max(2 * float(self._top - bottom), 0.0)

    def value(self, unit: float) -> float:
        """μ in its own units."""
        return float(self.parameter.numbers(np.array(unit)))

    def discovery(self, data: Sequence[Tensor]) -> Tensor:
        """q₀ (n,) of other data, with what means nothing under the null held at the best fit."""
        nulls, logs = self._held(self.null, self.background[None], data)
        starts = self._moved(self.best.where(self.unidentified, nulls), self.scale)
        tops = self.fitter.highest(starts[None], self.fitter.real & ~self.unidentified, data, self.floor)[1]
        return 2 * (tops - logs).clamp(min=0)

    def observed(self, value: float) -> tuple[float, Tensor]:
        """q̃ of the observed data, and their best fit (d,) at the value."""
        (point,), logs = self._held(value, self._start(value))
        return max(2 * float(self._top - logs), 0.0) * bool(self.best[self.axis] < value), point

    def exclusion(self, point: Tensor, data: Sequence[Tensor]) -> Tensor:
        """q̃ (n,) of other data, for the μ of a point (d,) at which their fits may start."""
        value = float(point[self.axis])
        points, logs = self._held(value, torch.stack([point, self.background]), data)
        bests, tops = self._free(points, data)
        return 2 * (tops - logs).clamp(min=0) * (bests[:, self.axis] < value)

    @cached_property
    def asimov(self) -> "Hypotheses":
        """The same, had the background's Asimov data been observed."""
        return Hypotheses(asimov(self.fitter, self.background), self.background.numpy(), self.axis, self.null)

    def events(self, point: Tensor) -> float:
        """How many events of a counting experiment would have a score as near to normal as μ's is here.

        That is its variance³ / third cumulant². It is taken with the other parameters profiled and with them
        held, and no channel's skew may cancel another's.
        """
        # With no background, the null itself has neither events nor a skew.
        point = self._moved(point, max(float(point[self.axis]), self.null + 0.01 * (self.scale - self.null)))
        information, wrapped = self.fitter.information(point[None], ridge=0)[0], self.fitter.wrap(point)
        alone = torch.eye(len(point), dtype=torch.float64)[self.axis]
        numbers = []
        for direction in (alone, torch.linalg.solve(information + torch.eye(len(point)), alone)):
            direction = direction / (direction @ information @ direction).clamp(min=1e-100).sqrt()
            skew = sum(abs(float(term.skewness(wrapped, direction))) for term in self.fitter.model.channels)
            numbers.append(1 / max(skew, 1e-9) ** 2)
        return min(numbers)

    @cached_property
    def unidentified(self) -> Tensor:
        """Which parameters (d,), such as a signal's mass, mean nothing under the null."""
        information = self.fitter.information(self.background[None], ridge=0)[0].diagonal()
        return self.fitter.others(self.axis) & (information * self.fitter.draws.var(0) < UNIDENTIFIED)

    @cached_property
    def alternatives(self) -> Tensor:
        """Signals (m, d) that a fit would not find from the best fit; none if there are no such."""
        fitter, rng = self.fitter, seeds.generator(0, "alternatives")
        draws = fitter.draws[rng.integers(len(fitter.draws), size=SPREAD)]
        if not (self.unidentified.any() or (draws != draws[0])[:, ~fitter.real].any()):
            return draws[:0]
        strata = rng.permuted(np.tile(np.arange(0.5, SPREAD)[:, None], len(self.best)), axis=0) / SPREAD
        spread = torch.from_numpy(fitter.model.prior.quantiles(strata)) + fitter.low
        points = torch.where(self.unidentified, spread, torch.where(fitter.real, self.background, draws))
        points = self._moved(points, self.scale)
        return points[fitter.density(points).isfinite()]

    def _held(self, value: float, starts: Tensor, data: Sequence[Tensor] = ()) -> tuple[Tensor, Tensor]:
        if value > self.null or not self.fitter.real.all():
            starts = torch.cat([starts, self.alternatives])
        starts = self.fitter.promising(self._moved(starts, value), data, TRIES if len(starts) > TRIES else 1)
        return self.fitter.highest(starts, self.fitter.others(self.axis), data)

    def _free(self, starts: Tensor, data: Sequence[Tensor] = ()) -> tuple[Tensor, Tensor]:
        starts = torch.cat([starts[None], self.fitter.promising(self.alternatives, data, TRIES)])
        return self.fitter.highest(starts, self.fitter.real, data, self.floor)

    def _start(self, value: float) -> Tensor:
        return starts_at(self.fitter, self.best, self.axis, self.best.new_tensor([value]))

    def _moved(self, points: Tensor, value: float) -> Tensor:
        return points.index_fill(-1, torch.tensor(self.axis), value)
