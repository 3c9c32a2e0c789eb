"""How the mean of each statistic depends on the parameters: a Gaussian process per statistic.

Length, amplitude and extra noise are chosen on a grid, by evidence. So the blocks themselves decide how far
away a block may be and still say something about the estimate. Statistics that choose the same length
share one eigendecomposition, which makes the whole grid cost a few matrix products.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

LENGTHS = (0.2, 0.5, 1.2, 3.0, 8.0, 20.0)  # in widths of the region, times the root of its dimension
AMPLITUDES = torch.logspace(-1, 11, 37, dtype=torch.float64)  # relative to the variance of the overall mean
EXTRA_NOISE = torch.tensor([1, 1.5, 2.5, *(4.0**k for k in range(1, 12))], dtype=torch.float64)
EXTRA_NOISE_COST = 4.0  # nats; the noise is measured, so more needs evidence
MIN_EVIDENCE = 3.0  # nats over a constant, below which a statistic is dropped
OFFSET = 10.0  # the prior variance of a constant, relative to the amplitude


def _kernel(distances: Tensor, length: float) -> Tensor:
    """Matern 5/2 plus a constant."""
    r = distances * (5**0.5 / length)
    return (r / 3).add_(1).mul_(r).add_(1).mul_(r.neg_().clamp_(min=-50).exp_()).add_(OFFSET)


def _distances(first: Tensor, second: Tensor) -> Tensor:
    return torch.cdist(first, second, compute_mode="use_mm_for_euclid_dist")


@dataclass(frozen=True)
class _Group:
    """The statistics that share a length."""

    length: float
    outputs: Tensor
    amplitudes: Tensor  # (outputs,)
    basis: Tensor  # (blocks, modes)
    coefficients: Tensor  # (modes, outputs)
    reductions: Tensor  # (modes, outputs), of the variance


class Response:
    """Fitted to block means (blocks, k), with variances (blocks,), at coordinates (blocks, d).

    Attributes:
        kept: Which statistics depend on the parameters at all. Calling gives only these.
    """

    def __init__(self, coordinates: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
        self.coordinates = torch.from_numpy(coordinates)
        precisions = torch.from_numpy(1 / variances)
        root = precisions.sqrt()[:, None]
        centre = precisions @ torch.from_numpy(means) / precisions.sum()
        values = (torch.from_numpy(means) - centre) * root
        distances = _distances(self.coordinates, self.coordinates).fill_diagonal_(0)
        amplitudes = AMPLITUDES / precisions.sum()
        lengths = [length * max(coordinates.shape[1], 1) ** 0.5 for length in LENGTHS]

        spectra, evidences = [], []
        for length in lengths:
            eigenvalues, vectors = torch.linalg.eigh(_kernel(distances, length) * root * root.T)
            spectra.append((eigenvalues.clamp_(min=0), vectors))
            evidences.append(_evidence(amplitudes[:, None] * eigenvalues + 1, vectors.T @ values))
        evidence = torch.stack(evidences)  # (lengths, amplitudes, extra noise, k)
        best, choice = evidence.flatten(0, 2).max(0)
        constant = _evidence(torch.ones(1, len(values), dtype=torch.float64), values)[0].amax(0)
        kept = best - constant > MIN_EVIDENCE
        self.kept, self.centre = kept.numpy(), centre[kept]

        which, amplitude, extra = torch.unravel_index(choice[kept], evidence.shape[:3])
        self.groups = []
        for index in which.unique().tolist():
            outputs = torch.nonzero(which == index)[:, 0]
            eigenvalues, vectors = spectra[index]
            signal, noise = amplitudes[amplitude[outputs]], EXTRA_NOISE[extra[outputs]]
            modes = eigenvalues * signal.max() > 1e-3  # the data say nothing about the others
            gains = signal / (eigenvalues[modes, None] * signal + 1)
            coefficients = gains * (vectors[:, modes].T @ values[:, kept][:, outputs])
            basis = vectors[:, modes] * root
            self.groups.append(
                _Group(lengths[index], outputs, signal * noise, basis, coefficients, gains * signal * noise)
            )

    def __call__(self, coordinates: np.ndarray) -> tuple[Tensor, Tensor]:
        """The expected means (n, kept) at some coordinates, and the variances of that knowledge."""
        distances = _distances(torch.from_numpy(coordinates), self.coordinates)
        means = self.centre.repeat(len(coordinates), 1)
        variances = torch.zeros_like(means)
        for group in self.groups:
            modes = _kernel(distances, group.length) @ group.basis
            means[:, group.outputs] += modes @ group.coefficients
            prior = group.amplitudes * (1 + OFFSET)
            variances[:, group.outputs] = (prior - modes.square_() @ group.reductions).maximum(1e-14 * prior)
        return means, variances


def _evidence(spectra: Tensor, projections: Tensor) -> Tensor:
    """Log evidence (amplitudes, extra noise, k) for covariances with eigenvalues (amplitudes, blocks)."""
    squares = (1 / spectra) @ projections.square()
    volume = spectra.log().sum(1)[:, None] + spectra.shape[1] * EXTRA_NOISE.log()
    cost = EXTRA_NOISE_COST * (EXTRA_NOISE > 1)
    return -0.5 * squares[:, None] / EXTRA_NOISE[:, None] - (0.5 * volume + cost)[:, :, None]
