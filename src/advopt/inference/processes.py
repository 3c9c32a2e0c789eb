"""The response to a few parameters: a Gaussian process per statistic.

Kernel, amplitude and extra noise are chosen on a grid, by evidence. So the blocks themselves decide how far
away a block may be and still say something about the estimate. Statistics that choose the same kernel
share one eigendecomposition, which makes the whole grid cost a few matrix products.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

# Smooth or with kinks, and the length in widths of the region, times the root of its dimension.
SHAPES = [(True, 0.15), (True, 0.4), (True, 0.9), (True, 2.0), (True, 5.0), (False, 2.0)]
MAX_POINTS = 400  # a fit costs the cube of this; more blocks, as other methods leave behind, are merged
AMPLITUDES = torch.logspace(-2, 11, 40, dtype=torch.float64)  # relative to the variance of the overall mean
EXTRA_NOISE = torch.tensor([1, 1.5, 2.5, *(4.0**k for k in range(1, 12))], dtype=torch.float64)
EXTRA_NOISE_COST = 4.0  # nats; the noise is measured, so more needs evidence
MIN_EVIDENCE = 3.0  # nats over a constant, below which a statistic is dropped
TREND = 0.5  # the prior variance of a slope, relative to the amplitude; far away, the mean does not level off
TOTAL_TREND = 2.0
OFFSET = 10.0  # the prior variance of a constant, relative to the amplitude


def _trend(coordinates: Tensor) -> float:
    """In many dimensions, the slopes together must not drown the curved part of the kernel."""
    return min(TREND, TOTAL_TREND / max(coordinates.shape[1], 1))


def _kernels(first: Tensor, second: Tensor, shapes: list[tuple[bool, float]]) -> Iterator[Tensor]:
    """For each shape, a squared-exponential or a Matern 3/2 kernel, plus a linear trend."""
    products = first @ second.T
    squares = (first.square().sum(1, keepdim=True) + second.square().sum(1)).sub_(products, alpha=2)
    squares = squares.clamp_(min=0).div_(max(first.shape[1], 1))
    trend = products.mul_(_trend(first)).add_(OFFSET)
    for smooth, length in shapes:
        if smooth:
            yield (squares * (-0.5 / length**2)).clamp_(min=-50).exp_().add_(trend)
        else:
            r = squares.sqrt().mul_(3**0.5 / length)
            yield (r + 1).mul_(r.neg_().clamp_(min=-50).exp_()).add_(trend)


@dataclass(frozen=True)
class _Group:
    """The statistics that share a kernel."""

    shape: tuple[bool, float]
    outputs: Tensor
    amplitudes: Tensor  # (outputs,)
    basis: Tensor  # (blocks, modes)
    coefficients: Tensor  # (blocks, outputs)
    reductions: Tensor  # (modes, outputs), of the variance


class Processes:
    """A `Response`.

    Args:
        enough: With this many smoother statistics, those that need the shortest length are dropped. Their
            wiggles are mostly noise, and their slopes would pass for information.
    """

    def __init__(
        self, coordinates: np.ndarray, means: np.ndarray, variances: np.ndarray, enough: int | None = None
    ) -> None:
        if len(means) > MAX_POINTS:
            coordinates, means, variances = _merged(coordinates, means, variances)
        self.coordinates = torch.from_numpy(coordinates)
        precisions = torch.from_numpy(1 / variances)
        root = precisions.sqrt()[:, None]
        centre = precisions @ torch.from_numpy(means) / precisions.sum()
        values = (torch.from_numpy(means) - centre) * root
        amplitudes = AMPLITUDES / precisions.sum()

        spectra, evidences = [], []
        for kernel in _kernels(self.coordinates, self.coordinates, SHAPES):
            eigenvalues, vectors = torch.linalg.eigh(kernel * root * root.T)
            spectra.append((eigenvalues.clamp_(min=0), vectors))
            evidences.append(_evidence(amplitudes[:, None] * eigenvalues + 1, vectors.T @ values))
        evidence = torch.stack(evidences)  # (shapes, amplitudes, extra noise, k)
        best, choice = evidence.flatten(0, 2).max(0)
        constant = _evidence(torch.ones(1, len(values), dtype=torch.float64), values)[0].amax(0)
        kept = best - constant > MIN_EVIDENCE
        smooth = kept & (choice >= len(AMPLITUDES) * len(EXTRA_NOISE))
        if enough is not None and smooth.sum() >= enough:
            kept = smooth
        self.kept, self.centre = kept.numpy(), centre[kept]

        which, amplitude, extra = torch.unravel_index(choice[kept], evidence.shape[:3])
        self.groups = []
        for index in which.unique().tolist():
            outputs = torch.nonzero(which == index)[:, 0]
            eigenvalues, vectors = spectra[index]
            signal, noise = amplitudes[amplitude[outputs]], EXTRA_NOISE[extra[outputs]]
            modes = eigenvalues * signal.max() > 1e-3  # the data say nothing about the others
            gains = signal / (eigenvalues[modes, None] * signal + 1)
            basis = vectors[:, modes] * root
            coefficients = basis @ (gains * (vectors[:, modes].T @ values[:, kept][:, outputs]))
            self.groups.append(
                _Group(SHAPES[index], outputs, signal * noise, basis, coefficients, gains * signal * noise)
            )

    def __call__(self, coordinates: np.ndarray, with_variances: bool) -> tuple[Tensor, Tensor]:
        where = torch.from_numpy(coordinates)
        kernels = _kernels(where, self.coordinates, [group.shape for group in self.groups])
        means = self.centre.repeat(len(coordinates), 1)
        variances = torch.zeros_like(means)
        for group, kernel in zip(self.groups, kernels, strict=True):
            means[:, group.outputs] += kernel @ group.coefficients
            if with_variances:
                prior = group.amplitudes * (1 + OFFSET + _trend(where) * where.square().sum(1, keepdim=True))
                explained = (kernel @ group.basis).square_() @ group.reductions
                variances[:, group.outputs] = (prior - explained).maximum(1e-14 * prior)
        return means, variances

    def differences(self, first: np.ndarray, second: np.ndarray) -> tuple[Tensor, Tensor]:
        """The response at n coordinates minus that at n others (n, kept), and its covariance (kept, n, n)."""
        where, count = torch.from_numpy(np.concatenate([first, second])), len(first)
        signs = torch.cat([torch.eye(count), -torch.eye(count)], dim=1).double()
        shapes = [group.shape for group in self.groups]
        covariances = torch.zeros(len(self.centre), count, count, dtype=torch.float64)
        kernels = zip(_kernels(where, where, shapes), _kernels(where, self.coordinates, shapes), strict=True)
        for group, (own, cross) in zip(self.groups, kernels, strict=True):
            modes = signs @ cross @ group.basis
            explained = torch.einsum("im,mk,jm->kij", modes, group.reductions, modes)
            covariances[group.outputs] = group.amplitudes[:, None, None] * (signs @ own @ signs.T) - explained
        return signs @ self(where.numpy(), with_variances=False)[0], covariances


def _merged(coordinates: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, ...]:
    """Half of the points go to the most precise blocks. The others each stand for a few neighbours."""
    precise, others = np.split(np.argsort(variances, kind="stable"), [MAX_POINTS // 2])
    centres = coordinates[others[np.linspace(0, len(others) - 1, MAX_POINTS // 2).astype(int)]]
    labels = np.empty(len(means), dtype=int)
    labels[precise] = np.arange(len(precise))
    labels[others] = len(precise) + KDTree(centres).query(coordinates[others])[1]
    members = (np.unique(labels)[:, None] == labels) / variances
    totals = members.sum(axis=1)
    return members @ coordinates / totals[:, None], members @ means / totals[:, None], 1 / totals


def _evidence(spectra: Tensor, projections: Tensor) -> Tensor:
    """Log evidence (amplitudes, extra noise, k) for covariances with eigenvalues (amplitudes, blocks)."""
    squares = (1 / spectra) @ projections.square()
    volume = spectra.log().sum(1)[:, None] + spectra.shape[1] * EXTRA_NOISE.log()
    cost = EXTRA_NOISE_COST * (EXTRA_NOISE > 1)
    return -0.5 * squares[:, None] / EXTRA_NOISE[:, None] - (0.5 * volume + cost)[:, :, None]
