"""The noise of many numbers per call, measured by their scatter about a smooth function of the parameters.

    value = a plane + a Gaussian process with a polynomial kernel + noise / √events

The kernel's shape and amplitude maximize the restricted likelihood (Patterson and Thompson 1971). Bins move
together, so each principal component that stands out from the noise gets its own, and the rest share one.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

DECAYS = (0.02, 0.1, 0.5)  # of the kernel's terms, from one degree to the next
DEGREES = range(2, 7)
AMPLITUDES = 10 ** torch.arange(-3, 10, 0.25, dtype=torch.float64)  # over the noise's variance
SPARE = 3  # calls that the plane leaves for measuring noise
QUIETEST = (
    0.5  # a component's noise is at least this share of the others', or few calls would be interpolated
)


@dataclass(frozen=True)
class Scatter:
    """For b calls and k numbers, in units of each call's noise.

    Attributes:
        misses: Shape (b, k): each call, less what the others predict for it.
        residuals, freedoms: Shapes (b, k) and (b,). Over any calls, the sum of the residuals' outer products
            divided by that of the freedoms is the noise's covariance.
        maker: The matrix (b, b) from values to residuals, for all but the principal components.
    """

    misses: Tensor
    residuals: Tensor
    freedoms: Tensor
    maker: Tensor

    @classmethod
    def of(cls, pulls: Tensor, coordinates: Tensor, events: Tensor) -> "Scatter":
        """From values (b, k) times the roots of the events (b,), at coordinates (b, c)."""
        roots = (events / events.mean()).sqrt()[:, None]
        axes = _whitened(coordinates)[:, : max(len(pulls) - 1 - SPARE, 0)]
        plane = torch.cat([roots, roots * axes], dim=1)
        beyond = torch.linalg.qr(plane, mode="complete").Q[:, plane.shape[1] :]
        products, kernels = axes @ axes.T / max(axes.shape[1], 1), []
        for decay in DECAYS:
            kernel = (
                sum(decay ** (n - 2) * products**n / math.factorial(n) for n in DEGREES) * roots * roots.T
            )
            strengths, modes = torch.linalg.eigh(beyond.T @ kernel @ beyond)
            kernels.append((beyond @ modes, 1 / (1 + AMPLITUDES[:, None] * strengths.clamp(min=0))))

        centred = pulls - roots * (roots.T @ pulls) / len(pulls)
        _, sizes, directions = torch.linalg.svd(centred, full_matrices=False)
        edge = sum(side**0.5 for side in pulls.shape)  # Marchenko and Pastur's, for unit noise
        directions = directions[sizes > edge][: min(pulls.shape) // 2]
        strong = centred @ directions.T
        rest = centred - strong @ directions
        maker = _residual_maker(kernels, rest, 0.0)
        residuals, freedoms = maker @ rest, maker.diagonal().clamp(min=1e-9)
        misses, floor = (
            residuals / freedoms[:, None],
            QUIETEST * (rest * residuals).sum(0).mean() / beyond.shape[1],
        )
        for column, direction in zip(strong.T, directions, strict=True):
            own = _residual_maker(kernels, column[:, None], float(floor))
            misses += torch.outer(own @ column / own.diagonal().clamp(min=1e-9), direction)
            residuals += torch.outer(own @ column * (freedoms.sum() / own.trace()).sqrt(), direction)
        return cls(misses, residuals, freedoms, maker)

    def step(self, pattern: Tensor) -> Tensor:
        """By how many standard deviations (k,) each number follows a pattern (b,) over the calls."""
        return pattern @ self.residuals / (pattern @ self.maker @ pattern).clamp(min=1e-9).sqrt()


def _whitened(coordinates: Tensor) -> Tensor:
    """With unit variance in each direction in which they vary."""
    axes, sizes, _ = torch.linalg.svd(coordinates - coordinates.mean(0), full_matrices=False)
    return axes[:, sizes > 1e-9 * sizes.max()] * len(axes) ** 0.5


def _residual_maker(kernels: list[tuple[Tensor, Tensor]], columns: Tensor, floor: float) -> Tensor:
    """The matrix (b, b) from columns (b, m) to their residuals, under the likeliest kernel and amplitude.

    Args:
        kernels: Each one's modes (b, freedom), and the share of each that is noise (amplitudes, freedom).
        floor: Of the noise's variance.
    """
    costs = []
    for modes, shares in kernels:
        squares = (shares * (modes.T @ columns).square().mean(1)).mean(1)
        noise = squares.clamp(min=floor + 1e-300)
        costs.append(noise.log() + squares / noise - shares.log().mean(1))
    kernel, amplitude = divmod(int(torch.cat(costs).argmin()), len(AMPLITUDES))
    modes, shares = kernels[kernel]
    return modes * shares[amplitude] @ modes.T
