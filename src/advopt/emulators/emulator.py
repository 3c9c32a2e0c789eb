"""The emulator: a Gaussian process with a polynomial mean, from parameters to the mean of a statistic."""

from collections.abc import Sequence

import torch
from torch import Tensor

from advopt.emulators.features import Features
from advopt.emulators.fitted import Fitted
from advopt.emulators.region import Region
from advopt.emulators.regression import regress


class Emulator(Fitted):
    """Calling it on points (n, d) gives the means (n, k) and their variances (n, k).

    The outputs come in s sets, each with its own `Regression`.

    Attributes:
        weights, roots, amplitudes: Of the regressions, shapes (p, k), (s, rank, p) and (s, kernels).
        sets: Each output's.
        call: The size of the call whose mean is given. It is infinite, as the data's, unless replaced.
    """

    region: Region
    features: Features
    weights: Tensor
    roots: Tensor
    amplitudes: Tensor
    sets: Tensor
    call: Tensor

    @classmethod
    def fit(
        cls,
        region: Region,
        points: Tensor,
        sizes: Tensor,
        means: Sequence[Tensor],
        variances: Sequence[Tensor],
        smooth: bool,
    ) -> tuple["Emulator", Tensor, Tensor]:
        """Fit to n blocks.

        Args:
            points, sizes: Of the calls, shapes (n, d) and (n,).
            means, variances: For each set, uncorrelated block means (n, outputs), and their variance (n,).
            smooth: Whether the kernels need clear evidence.

        Returns:
            The emulator of the means times a matrix that shrinks outputs which scatter too much; that matrix;
            and for each set, the matrix (p, n) from its block means to its weights.
        """
        coordinates = region(points)
        features = Features.on(coordinates, 1 / variances[0])
        design, missed = features(coordinates, sizes)
        fits = [
            regress(design, missed, features.groups, *entry, smooth)
            for entry in zip(means, variances, strict=True)
        ]
        # Most rows of a root belong to kernels that found no evidence, and would only cost time.
        roots = torch.stack([fit.root for fit in fits])
        parts, order = (roots.square() @ design.square().mean(1)).sort(descending=True)
        rank = int((parts > 1e-4 / (1 / variances[0]).sum()).sum(1).max())
        emulator = cls(
            region=region,
            features=features,
            call=torch.tensor(torch.inf),
            weights=torch.cat([fit.weights @ fit.whitening for fit in fits], dim=1),
            roots=roots.take_along_dim(order[:, :rank, None], dim=1),
            amplitudes=torch.stack([fit.amplitudes for fit in fits]),
            sets=torch.arange(len(fits)).repeat_interleave(torch.tensor([part.shape[1] for part in means])),
        )
        return (
            emulator,
            torch.block_diag(*(fit.whitening for fit in fits)),
            torch.stack([fit.influence for fit in fits]),
        )

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        features, missed = self.features(self.region(points), self.call)
        variances = (self.roots @ features).square().sum(1) + self.amplitudes @ missed
        return features.T @ self.weights, variances[self.sets].T

    def slopes(self, points: Tensor) -> Tensor:
        """The means' derivatives (n, k, d) by the unit cube's coordinates."""
        with torch.enable_grad():
            copies = points.repeat_interleave(len(self.sets), dim=0).requires_grad_()
            means = self.features(self.region(copies))[0] * self.weights.repeat(1, len(points))
            (slopes,) = torch.autograd.grad(means.sum() + 0 * copies.sum(), copies)
        return slopes.view(len(points), len(self.sets), points.shape[1])
