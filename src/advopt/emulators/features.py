"""Functions of a region's coordinates u, whose weighted sums can follow a statistic's mean.

They are the monomials of low degree, and the Nyström features of a few squared-exponential kernels. What the
latter miss of their kernel is kept as a variance, as in the sparse Gaussian process FITC (Snelson and
Ghahramani 2006). Cosine waves along each coordinate follow, as an additive kernel. The last features
are 1 and u over the size of a call.
"""

from itertools import combinations_with_replacement

import torch
from torch import Tensor

from advopt.emulators.fitted import Fitted

LENGTHS = (1.2, 0.45, 0.15)  # of the kernels, in widths of the region, times the root of its dimension
WAVES = 64  # in all; a mean can be rough along one coordinate, which a round kernel cannot resolve
INDUCING = 32  # points per kernel
MOST_MONOMIALS = 330  # of one degree: the time of a fit grows with the square of their number
MIXED_CUBES = 4  # coordinates; with more, mixed monomials of degree three are left to the kernels

CONSTANT, LINEAR, QUADRATIC, RADIAL, CUBIC, SIZE, KERNEL = range(7)
"""Features of one group share a prior. Each kernel has its own group, from KERNEL on."""


class Features(Fitted):
    """Made for one pool of blocks.

    Attributes:
        factors: Shape (3, monomials): rows of (1, u, |u|²) that are multiplied.
        inducing: Shape (points, coordinates).
        rates: Each kernel is exp(rate × squared distance).
        orders: Of the waves.
        nystroem: Shape (features, kernels × points): from the kernels' values to their features.
        groups: Of all features, in their order.
    """

    factors: Tensor
    inducing: Tensor
    rates: Tensor
    orders: Tensor
    nystroem: Tensor
    groups: Tensor

    @classmethod
    def on(cls, coordinates: Tensor, precisions: Tensor) -> "Features":
        """For blocks at these coordinates (n, c), that measure the mean with these precisions (n,)."""
        size = coordinates.shape[1]
        axes, radial = range(1, size + 1), size + 1
        pairs = sorted(combinations_with_replacement(axes, 2), key=lambda pair: pair[0] != pair[1])
        cubes = combinations_with_replacement(axes, 3) if size <= MIXED_CUBES else ((a, a, a) for a in axes)
        monomials = {
            CONSTANT: [(0, 0, 0)],
            LINEAR: [(a, 0, 0) for a in axes],
            QUADRATIC: [(a, b, 0) for a, b in pairs],
            RADIAL: [(radial, 0, 0)]
            * (size > 1),  # many small curvatures of one sign would add up at the centre
            CUBIC: [*cubes, *((a, radial, 0) for a in axes), (radial, radial, 0)],
        }
        table = torch.tensor([(group, *row) for group, rows in monomials.items() for row in rows])
        # Products across basins, or of two values of one choice, vanish everywhere.
        table = table[_products(coordinates, table[:, 1:].T).any(dim=1)]
        table = torch.cat([table[table[:, 0] == group][:MOST_MONOMIALS] for group in monomials])

        inducing = coordinates[_farthest(coordinates, precisions)]
        rates = -0.5 / (torch.tensor(LENGTHS, dtype=torch.float64) ** 2 * max(size, 1))
        values, vectors = torch.linalg.eigh(_kernels(inducing, inducing, rates))
        kept = values > 1e-7 * values[:, -1:]
        nystroem = torch.block_diag(*(vectors / values.abs().sqrt()[:, None]).mT)[kept.flatten()]
        orders = torch.arange(2, 2 + min(WAVES // max(size, 1), 10), dtype=torch.float64)
        waves = torch.full((len(orders) * size,), KERNEL + len(rates))
        groups = torch.cat([table[:, 0], KERNEL + kept.nonzero()[:, 0], waves, torch.full((1 + size,), SIZE)])
        factors = table[:, 1:].T.contiguous()
        return cls(
            factors=factors, inducing=inducing, rates=rates, orders=orders, nystroem=nystroem, groups=groups
        )

    def forward(self, coordinates: Tensor, sizes: Tensor | float = torch.inf) -> tuple[Tensor, Tensor]:
        """The features (p, n) of calls of these sizes, and the share (kernels, n) of a kernel they miss."""
        smooth = self.nystroem @ _kernels(self.inducing, coordinates, self.rates).flatten(0, 1)
        owners = self.groups[self.factors.shape[1] :][: len(smooth)] - KERNEL
        caught = smooth.new_zeros(len(self.rates), len(coordinates)).index_add(0, owners, smooth.square())
        waves = (
            (torch.pi * self.orders[:, None, None] * torch.special.ndtr(coordinates.T)).cos().flatten(0, 1)
        )
        missed = torch.cat([(1 - caught).clamp(min=0), torch.zeros_like(caught[:1])])
        inverse = torch.cat([torch.ones_like(smooth[:1]), coordinates.T]) / sizes
        return torch.cat(
            [_products(coordinates, self.factors), smooth, waves / max(len(waves), 1) ** 0.5, inverse]
        ), missed


def _products(coordinates: Tensor, factors: Tensor) -> Tensor:
    axes = coordinates.T
    radial = axes.square().sum(0, keepdim=True) / max(len(axes), 1)
    rows = torch.cat([torch.ones_like(radial), axes, radial])
    first, second, third = (rows.index_select(0, factor) for factor in factors)
    return first * second * third


def _kernels(first: Tensor, second: Tensor, rates: Tensor) -> Tensor:
    squares = torch.addmm(
        first.square().sum(1, keepdim=True) + second.square().sum(1), first, second.T, alpha=-2
    )
    return (rates[:, None, None] * squares).clamp(-50, 0).exp()  # denormal numbers would be very slow


def _farthest(coordinates: Tensor, precisions: Tensor) -> list[int]:
    """Rows that leave no precise block far from all of them."""
    chosen, gaps = [int(precisions.argmax())], torch.full_like(precisions, torch.inf)
    for _ in range(min(INDUCING, len(coordinates)) - 1):
        gaps = gaps.minimum((coordinates - coordinates[chosen[-1]]).square().sum(1))
        chosen.append(int((gaps * precisions).argmax()))
    return chosen
