"""The log likelihood of one observed mean: a synthetic likelihood (Wood 2010).

    observed mean ~ Normal(emulated mean, its own covariance + the emulator's variance)

Near an optimum, its width is the sandwich formula with the noise of both samples. With few events the mean is
skewed. So chi-squared is scaled to follow, to third order, the deviance of the exponential family that has
the statistic's cumulants. For counts, that is Poisson's.
"""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from advopt.emulators.emulator import Emulator
from advopt.emulators.fitted import Fitted
from advopt.inference.term import Term


class MeanTerm(Fitted, Term):
    """Calling it gives the log likelihood (n,) at points (n, d) of the unit cube.

    Attributes:
        emulator: Of k outputs, less their observed means.
        covariance, skew: The observed means' covariance (k, k) and third cumulants (k, k, k).
        offset: The part (k,) of the mismatch that no parameters can remove.
        ceiling: The emulator's variances (k,) excuse a mismatch only up to this. Otherwise any place where
            nothing was simulated would match the data.
    """

    emulator: Emulator
    covariance: Tensor
    skew: Tensor
    offset: Tensor
    ceiling: Tensor

    def _compare(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The whitened mismatch (n, k, 1), its covariance's Cholesky factor, and the log of its volume."""
        means, variances = self.emulator(points)
        trusted = variances.minimum(self.ceiling)
        factor = torch.linalg.cholesky(self.covariance + trusted.diag_embed())
        beyond = ((variances - trusted) / (trusted + self.covariance.diagonal())).log1p()
        volume = (2 * factor.diagonal(dim1=1, dim2=2).log() + beyond).sum(1)
        return (
            torch.linalg.solve_triangular(factor, (means - self.offset)[..., None], upper=False),
            factor,
            volume,
        )

    def normal(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The two parts of −2 log L without the skew: chi-squared, and the covariance's log determinant."""
        pulls, _, volume = self._compare(points)
        return pulls.square().sum((1, 2)), volume

    def forward(self, points: Tensor) -> Tensor:
        pulls, factor, volume = self._compare(points)
        squares, scores = (
            pulls.square().sum((1, 2)),
            torch.linalg.solve_triangular(factor.mT, pulls, upper=True),
        )
        cubes = (torch.tensordot(scores[..., 0], self.skew, 1) * scores * scores.mT).sum((1, 2))
        return -0.5 * (squares * (-2 / 3 * (cubes / (squares + 1e-12)).asinh()).exp() + volume)

    def information(self, points: Tensor) -> Tensor:
        """Fisher's, at each point, shape (n, d, d)."""
        slopes = torch.linalg.solve_triangular(
            self._compare(points)[1], self.emulator.slopes(points), upper=False
        )
        return slopes.mT @ slopes

    def expected(self, points: Tensor) -> Tensor:
        return self.emulator(points)[0]

    def factor(self, points: Tensor) -> Tensor:
        """The Cholesky factor (n, k, k) of the mismatch's covariance."""
        return self._compare(points)[1]

    def draw(self, points: Tensor, rng: np.random.Generator) -> Tensor:
        means = self.expected(points)
        return (
            means + (self.factor(points) @ torch.from_numpy(rng.standard_normal((*means.shape, 1))))[..., 0]
        )

    def observing(self, data: Tensor) -> Self:
        """Other data are normal. Their deviance then has the law that the skew gives to the observed one."""
        return self.replace(offset=data, skew=torch.zeros_like(self.skew))

    def skewness(self, point: Tensor, direction: Tensor) -> Tensor:
        return point.new_zeros(())

    def scores(self, point: Tensor) -> Tensor:
        """The combinations (k, free) of the outputs that a fit at a point matches, each of unit variance."""
        factor, slopes = self._compare(point[None])[1][0], self.emulator.slopes(point[None])[0]
        slopes = torch.linalg.solve_triangular(factor, slopes[:, self.emulator.region.ordered], upper=False)
        return torch.linalg.solve_triangular(factor.T, torch.linalg.qr(slopes).Q, upper=True)
