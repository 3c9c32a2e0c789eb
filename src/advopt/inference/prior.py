"""The prior on the unit cube.

    log p(u) = sum over i of  log p_i(x_i(u_i)) + log dx_i/du_i

for the parameters that have a prior p_i in their own units x_i. The others are uniform in u_i.
"""

import math
from functools import cached_property

import numpy as np
import torch
from scipy import special
from scipy.stats import qmc
from torch import Tensor, nn

from advopt.space import Real, Space
from advopt.space.density import DEGREE, IMPOSSIBLE, Density

KNOTS = 513  # of a prior's signed root, among its quantiles and again across the range
PEAK = 0.05  # smaller roots would show the table's rounding, so one straight piece spans them


class Prior(nn.Module):
    """Independent priors, as piecewise polynomials. Its whole state is the tensors that it is built from.

    Args:
        owners: The column (k,) of each piece, in rising order.
        starts: Where each piece (k,) begins, in rising order within a column.
        coefficients: Shape (k, DEGREE + 1), as in `Density`.
        slopes: The derivatives (d,) of the log Jacobians: log(high / low) for a prior on a logarithmic range.
        periodic: Which coordinates (d,) wrap.
    """

    owners: Tensor
    starts: Tensor
    coefficients: Tensor
    slopes: Tensor
    periodic: Tensor

    def __init__(
        self, owners: Tensor, starts: Tensor, coefficients: Tensor, slopes: Tensor, periodic: Tensor
    ) -> None:
        super().__init__()
        self.register_buffer("owners", owners.long())
        self.register_buffer("starts", starts.double())
        self.register_buffer("coefficients", coefficients.double().reshape(len(starts), DEGREE + 1))
        self.register_buffer("slopes", slopes.double())
        self.register_buffer("periodic", periodic.bool())

    @classmethod
    def of(cls, space: Space) -> "Prior":
        tables, slopes = [np.empty((0, DEGREE + 3))], np.zeros(len(space))
        for column, parameter in enumerate(space.parameters.values()):
            if isinstance(parameter, Real) and (density := parameter.prior) is not None:
                starts = density.breaks[:-1]
                tables.append(np.column_stack([np.full_like(starts, column), starts, density.coefficients]))
                slopes[column] = math.log(parameter.high / parameter.low) if parameter.log else 0
        table = np.concatenate(tables)
        return cls(*map(torch.tensor, (table[:, 0], table[:, 1], table[:, 2:], slopes, space.periodic)))

    def arguments(self) -> dict[str, Tensor]:
        """`Prior(**prior.arguments())` is the same prior."""
        return dict(self.named_buffers())

    def forward(self, points: Tensor) -> Tensor:
        """The log density (...,) on the unit cube at points (..., d), up to a constant."""
        return self.penalty(points) + self._inside(points) @ self.slopes

    def penalty(self, points: Tensor) -> Tensor:
        """The sum (...,) of the users' log densities, in the parameters' own units."""
        columns, ends = self._layout
        units = self._inside(points)[..., columns]
        pieces = _pieces(self.owners, self.starts, columns, units)
        position = (units - self.starts[pieces]) / (ends - self.starts)[pieces]
        *lower, value = self.coefficients[pieces].unbind(-1)
        for coefficient in reversed(lower):
            value = torch.addcmul(coefficient, value, position)
        return value.sum(-1)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Stratified points (n, d) of the unit cube. They ignore the space's constraint."""
        return self.quantiles(qmc.Sobol(len(self.slopes), rng=rng).random_base2((n - 1).bit_length())[:n])

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """The points (n, d) at which each coordinate's distribution reaches the levels (n, d) or (n, 1)."""
        points = levels * np.ones(len(self.slopes))
        for column in self.owners.unique().tolist():
            points[:, column] = self._density(column).quantiles(points[:, column], self.slopes[column].item())
        return points

    @property
    def given(self) -> Tensor:
        """Which parameters (d,) have a prior of the user's."""
        return torch.isin(torch.arange(len(self.slopes)), self.owners)

    def deviates(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The signed roots z (..., d) of −2 Δ log prior, and their derivatives; zero without a prior.

        A prior is exp(−z²/2), so it stands for an auxiliary measurement of z that gave 0 ± 1. Had that given
        t, the log prior would gain the tilt t z. This is exact for normal and log-normal priors.
        """
        owners, starts, heights, slopes = self._knots
        units = self._inside(points)
        pieces = _pieces(owners, starts, torch.arange(len(self.slopes)), units)
        return heights[pieces] + slopes[pieces] * (units - starts[pieces]), slopes[pieces]

    @cached_property
    def support(self) -> tuple[Tensor, Tensor]:
        """The lowest and the highest coordinates (d,) that the priors allow. A periodic one has no ends."""
        low = torch.where(self.periodic, -torch.inf, torch.zeros_like(self.slopes))
        high, (columns, ends) = 1 - low, self._layout
        for column in columns[~self.periodic[columns]].tolist():
            possible = (self.owners == column) & (self.coefficients[:, 0] > IMPOSSIBLE / 2)
            low[column], high[column] = self.starts[possible].min(), ends[possible].max()
        return low, high

    @cached_property
    def _layout(self) -> tuple[Tensor, Tensor]:
        """The columns that have pieces, and where each piece ends."""
        following = self.starts.roll(-1)
        return self.owners.unique(), following.where(following > 0, 1)

    @cached_property
    def _knots(self) -> tuple[Tensor, ...]:
        """The deviates as linear pieces: their columns, starts, first values and slopes."""
        tables = []
        for column, given in enumerate(self.given.tolist()):
            units, heights = np.array([0.0, 1]), np.zeros(2)
            if given:
                units, heights = _signed_roots(self._density(column), bool(self.periodic[column]))
            slopes = np.diff(heights) / np.diff(units)
            tables.append(np.stack([np.full_like(slopes, column), units[:-1], heights[:-1], slopes]))
        return tuple(torch.from_numpy(np.hstack(tables)))

    def _inside(self, points: Tensor) -> Tensor:
        return torch.where(self.periodic, points % 1, points.clamp(0, 1))

    def _density(self, column: int) -> Density:
        own = self.owners == column
        return Density(np.append(self.starts[own].cpu().numpy(), 1), self.coefficients[own].cpu().numpy())


def _pieces(owners: Tensor, starts: Tensor, columns: Tensor, units: Tensor) -> Tensor:
    """The piece that holds each coordinate (..., c) of some columns (c,), in one search."""
    return torch.bucketize((2 * columns + units.detach()).contiguous(), 2 * owners + starts, right=True) - 1


def _signed_roots(density: Density, periodic: bool) -> tuple[np.ndarray, np.ndarray]:
    """Knots from 0 to 1, close where a prior is, and the signed root of −2 Δ log prior at each."""
    levels = special.ndtr(np.linspace(-6, 6, KNOTS))
    units = np.unique([*density.quantiles(levels), *np.linspace(0, 1, KNOTS), *density.breaks])
    top = int(density(units).argmax())
    near = np.linspace(units[max(top - 1, 0)], units[min(top + 1, len(units) - 1)], KNOTS)
    offsets, logs = units - near[density(near).argmax()], density(units)
    roots = np.sign(offsets - periodic * offsets.round()) * np.sqrt(2 * (density(near).max() - logs).clip(0))
    usable = (logs > IMPOSSIBLE / 2) & ((np.abs(roots) > PEAK) | (units % 1 == 0))
    knots = np.unique([0, *units[usable], 1])
    return knots, np.interp(knots, units[usable], roots[usable]) if usable.any() else 0 * knots
