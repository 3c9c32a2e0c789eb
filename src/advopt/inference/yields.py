"""The log likelihood of a channel whose processes add up: Poisson's for counts, and normal for other sums.

    prediction = sum over processes of  rate × mean of the sums per generated event

Each count has a nuisance parameter for the noise of its prediction (Barlow and Beeston 1993). With a normal
constraint, as in HistFactory, it is maximized in closed form (Conway 2011).
"""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from advopt.emulators.fitted import Fitted
from advopt.inference.term import Term

TINY = 1e-12  # of an expected count, so that its logarithm is finite


class Readout(Fitted):
    """From the sums (n, m) over all processes to k independent outputs: b counts, then normal ones.

    Attributes:
        divisors: Shape (m, groups): the combination of the sums that each group is divided by, if not zero.
        rows, groups, scales: Shape (k,): each output's sum, its group, and the factor that gives its units.
        rotation: Shape (k − b, k − b): gives the normal outputs independent noise, of variance 1 in the data.
    """

    divisors: Tensor
    rows: Tensor
    groups: Tensor
    scales: Tensor
    rotation: Tensor

    @property
    def counts(self) -> int:
        return len(self.rows) - len(self.rotation)

    def unrotated(self, sums: Tensor) -> Tensor:
        totals = torch.where(self.divisors.any(0), (sums @ self.divisors).clamp(min=1e-100), 1)
        return sums[..., self.rows] * self.scales / totals[..., self.groups]

    def slopes(self, sums: Tensor) -> Tensor:
        """The derivatives (k, m) of the unrotated outputs at some sums (m,)."""
        return torch.func.jacrev(self.unrotated)(sums)

    def rotated(self, outputs: Tensor) -> Tensor:
        return torch.cat([outputs[..., : self.counts], outputs[..., self.counts :] @ self.rotation], dim=-1)

    def forward(self, sums: Tensor) -> Tensor:
        return self.rotated(self.unrotated(sums))


class YieldTerm(Term):
    """For p processes and k outputs.

    Args:
        templates: Each gives, for points (n, d), its process's sums (n, m), the levels (n, s) of s kinds of
            noise in them, and what it adds (n,) to −2 log L where it cannot be trusted.
        noises: For each template, the outputs' variances (s, k) at the level 1.
        observed: Shape (k,) or (n, k).
        scatter: The outputs' variances (k,) at the best fit, apart from the emulators' errors.
        emulated: Which templates are emulated from simulated blocks.

    Attributes:
        events: Draws data (k,) at a point (d,) from the events themselves, if they serve at any point.
    """

    def __init__(
        self,
        templates: Sequence[nn.Module],
        noises: Sequence[Tensor],
        readout: Readout,
        observed: Tensor,
        scatter: Tensor,
        emulated: Sequence[bool],
    ) -> None:
        super().__init__()
        self.templates, self.noises, self.readout = nn.ModuleList(templates), noises, readout
        self.observed, self.scatter, self.emulated = observed, scatter, emulated
        self.events: Callable[[Tensor, np.random.Generator], Tensor] | None = None

    def predict(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs' means (n, k), and their variances (p, n, k) from each process's finite sample."""
        return self._predict(points)[:2]

    def _predict(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        sums, levels, penalties = zip(*(template(points) for template in self.templates), strict=True)
        variances = [level @ noise for level, noise in zip(levels, self.noises, strict=True)]
        return self.readout(sum(sums)), torch.stack(variances), torch.stack(penalties).sum(0)

    def deviances(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The two parts (n,) of −2 log L: the deviance, and what the emulators' errors add."""
        means, parts, penalties = self._predict(points)
        b, variances = self.readout.counts, parts.sum(0)
        squares = (self.observed[..., b:] - means[:, b:]).square() / (1 + variances[:, b:])
        counts = poisson_deviance(self.observed[..., :b], means[:, :b], variances[:, :b])
        volume = (parts[list(self.emulated)].sum(0) / self.scatter).log1p()
        return counts.sum(1) + squares.sum(1), volume.sum(1) + penalties

    def forward(self, points: Tensor) -> Tensor:
        return -0.5 * torch.add(*self.deviances(points))

    def linearized(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The outputs' slopes (n, d, k), their whole variances (n, k), and each process's part (p, n, k)."""
        with torch.enable_grad():  # a derivative by the cotangent gives one parameter's slopes per pass
            copies = points.detach().repeat_interleave(points.shape[1], dim=0).requires_grad_()
            means = self.predict(copies)[0] + 0 * copies.sum()
            cotangent = torch.zeros_like(means, requires_grad=True)
            (pulled,) = torch.autograd.grad(means, copies, cotangent, create_graph=True)
            (slopes,) = torch.autograd.grad(
                pulled.view(-1, *2 * points.shape[1:]).diagonal(dim1=1, dim2=2).sum(), cotangent
            )
        means, parts = self.predict(points.detach())
        means[:, self.readout.counts :] = 1
        slopes = slopes.nan_to_num(0, 0, 0).view(*points.shape, -1)
        return slopes, means.clamp(min=TINY) + parts.sum(0), parts

    def information(self, points: Tensor) -> Tensor:
        slopes, variances, _ = self.linearized(points)
        return slopes / variances[:, None] @ slopes.mT

    def expected(self, points: Tensor) -> Tensor:
        means, b = self.predict(points)[0], self.readout.counts
        return torch.cat([means[:, :b].clamp(min=0), means[:, b:]], dim=1)

    def draw(self, points: Tensor, rng: np.random.Generator) -> Tensor:
        means, parts = self.predict(points)
        true, b = rng.normal(means.numpy(), parts.sum(0).sqrt().numpy()), self.readout.counts
        return torch.from_numpy(np.hstack([rng.poisson(true[:, :b].clip(0)), rng.normal(true[:, b:])]))

    def resample(self, points: Tensor, rng: np.random.Generator) -> Tensor:
        return torch.stack([self.events(p, rng) for p in points]) if self.events else self.draw(points, rng)

    def observing(self, data: Tensor) -> Self:
        return type(self)(list(self.templates), self.noises, self.readout, data, self.scatter, self.emulated)

    def skewness(self, point: Tensor, direction: Tensor) -> Tensor:
        (slopes,), (variances,), _ = self.linearized(point[None])
        cubes = self.expected(point[None])[0] * (direction @ slopes / variances) ** 3
        return cubes[: self.readout.counts].sum()


def poisson_deviance(counts: Tensor, means: Tensor, variances: Tensor) -> Tensor:
    """Of counts whose true means are normal around `means`, and are those that fit best.

    A mean below zero is an error of the prediction, and no evidence. It counts as zero.
    """
    means = means.clamp(min=0)
    gap, product = means - variances, counts * variances
    root = (gap.square() + 4 * product + TINY**2).sqrt()
    # The same root of a quadratic, in the form that does not cancel.
    true = torch.where(gap > 0, (gap + root) / 2, 2 * product / (root - gap).clamp(min=TINY)).clamp(min=TINY)
    shift = (true - means).square() / (variances + TINY)
    return 2 * (true - counts + counts * (counts.clamp(min=TINY) / true).log()) + shift
