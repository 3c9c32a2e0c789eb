"""The prior on the unit cube.

    log p(u) = sum over i of  log p_i(x_i(u_i)) + log dx_i/du_i

for the parameters that have a prior p_i in their own units x_i. The others are uniform in u_i.
"""

import math

import numpy as np
import torch
from scipy.stats import qmc
from torch import Tensor, nn

from advopt.space import Real, Space
from advopt.space.density import DEGREE, Density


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
        points, total = self._inside(points), points.new_zeros(points.shape[:-1])
        for column in self.owners.unique().tolist():
            breaks, coefficients = self._table(column)
            unit = points[..., column].contiguous()
            pieces = torch.bucketize(unit.detach(), breaks[1:-1], right=True)
            position = (unit - breaks[pieces]) / breaks.diff()[pieces]
            *lower, value = coefficients[pieces].unbind(-1)
            for coefficient in reversed(lower):
                value = torch.addcmul(coefficient, value, position)
            total = total + value
        return total

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Stratified points (n, d) of the unit cube. They ignore the space's constraint."""
        return self.quantiles(qmc.Sobol(len(self.slopes), rng=rng).random_base2((n - 1).bit_length())[:n])

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """The points (n, d) at which each coordinate's distribution reaches the levels (n, d) or (n, 1)."""
        points = levels * np.ones(len(self.slopes))
        for column in self.owners.unique().tolist():
            density = Density(*(tensor.cpu().numpy() for tensor in self._table(column)))
            points[:, column] = density.quantiles(points[:, column], self.slopes[column].item())
        return points

    @property
    def given(self) -> Tensor:
        """Which parameters (d,) have a prior of the user's."""
        return torch.isin(torch.arange(len(self.slopes)), self.owners)

    def linear(self, points: Tensor) -> Tensor:
        """Coordinates (..., d) that are linear in the own units of the parameters with priors."""
        return torch.where(self.slopes > 0, (points * self.slopes).exp(), points)

    def stretch(self, points: Tensor) -> Tensor:
        """The derivatives (..., d) of `linear`."""
        return torch.where(self.slopes > 0, self.slopes * self.linear(points), 1)

    def scores(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the variance (..., d) of the tilts, if a point (..., d) is the truth.

        A prior stands for an auxiliary measurement. Another outcome of it adds tilts × `linear` to the log
        prior. The whole slope at the truth is a score, so its mean is zero and its variance is the curvature.
        That is exact for a normal prior. Where a prior has no curvature, its squared slope stands in.
        """
        with torch.enable_grad():
            points = points.detach().requires_grad_()
            total = self.penalty(points[None]).sum() + 0 * points.square().sum()
            slopes = torch.autograd.grad(total, points, create_graph=True)[0] / self.stretch(points)
            curvatures = -torch.autograd.grad(slopes.sum(), points)[0] / self.stretch(points.detach())
        squares = slopes.detach().square()
        return -slopes.detach(), torch.where(curvatures > 1e-3 * squares, curvatures, squares)

    def _inside(self, points: Tensor) -> Tensor:
        return torch.where(self.periodic, points % 1, points.clamp(0, 1))

    def _table(self, column: int) -> tuple[Tensor, Tensor]:
        """The breaks and the coefficients of one column."""
        own = self.owners == column
        return torch.cat([self.starts[own], self.starts.new_ones(1)]), self.coefficients[own]
