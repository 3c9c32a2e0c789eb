"""Fixed feature maps for ridge regression. Each suits one kind of dependence, and costs no training.

A basis maps scaled events (n, ...) to features (n, k). It is built from a sample of the scaled events.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from advopt.data.images import is_image
from advopt.data.lists import is_list
from advopt.divergence.neural.particles import pool, unpack
from advopt.summaries.screening import telling_columns

BASIS_SAMPLE = 4096  # events from which knots and centres are chosen
FEATURES = 320  # per basis, about: a ridge fit costs the square of this per event
MAX_COLUMNS = 1024  # more columns than this are averaged with their neighbours
MAX_KNOTS = 32
MAX_RADIAL_COLUMNS = 8  # beyond, a few hundred bumps cannot tile the space
RADIAL_CENTRES = 192
MAX_PAIRED = 8  # features of a particle that are also binned in pairs
LIST_SAMPLE = 1024  # lists from which bin edges are chosen


class Basis(nn.Module):
    """Its tensors are buffers. With them, its numbers and its other bases are all that is stored of it."""

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Tensor):
            vars(self).pop(name, None)
            self.register_buffer(name, value)
        else:
            super().__setattr__(name, value)


def bases(events: Tensor, targets: Tensor, weights: Tensor) -> list[Basis]:
    """The bases that suit these events."""
    shape = tuple(events.shape[1:])
    if is_image(shape):
        return [Waves(shape, powers=1), Waves(shape, powers=3)]
    if is_list(shape):
        few = events[:: -(-len(events) // LIST_SAMPLE)]
        return [Summaries(few), Spectra(few)]
    sample = events[:: -(-len(events) // BASIS_SAMPLE)].flatten(1)
    found: list[Basis] = [Columns(sample), *_nonlinear(sample)]
    if len(chosen := telling_columns(events, targets, weights, MAX_RADIAL_COLUMNS)):
        found += [OnColumns(chosen, basis) for basis in _nonlinear(sample[:, chosen])]
    return found


def _nonlinear(sample: Tensor) -> list[Basis]:
    columns = sample.shape[1]
    found: list[Basis] = []
    if columns <= MAX_COLUMNS // 2:
        found.append(Ramps(sample))
    if columns * (columns + 3) // 2 <= FEATURES:
        found.append(Products(sample))
    if 2 <= columns <= MAX_RADIAL_COLUMNS:
        found.append(Bumps(sample))
    return found


class OnColumns(Basis):
    """Another basis, on some of the columns."""

    def __init__(self, columns: Tensor, basis: Basis) -> None:
        super().__init__()
        self.columns, self.basis = columns, basis

    def forward(self, events: Tensor) -> Tensor:
        return self.basis(events.flatten(1)[:, self.columns])


class Columns(Basis):
    """The columns themselves, with equal variances."""

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.scale: Tensor | float = 1.0
        self.scale = self(sample).std(0).clamp(min=0.05)

    def forward(self, events: Tensor) -> Tensor:
        flat = events.flatten(1)
        if flat.shape[1] > MAX_COLUMNS:
            flat = functional.adaptive_avg_pool1d(flat, MAX_COLUMNS)
        return flat / self.scale


class Products(Basis):
    """The whitened columns and their products in pairs: means, widths and correlations."""

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.first, self.second = torch.triu_indices(sample.shape[1], sample.shape[1])
        variances, axes = torch.linalg.eigh(torch.atleast_2d(sample.T.double().cov()))
        self.centre, self.whitening = (
            sample.mean(0),
            (axes * (variances.abs() + 1e-4).rsqrt() @ axes.T).float(),
        )

    def forward(self, events: Tensor) -> Tensor:
        flat = (events.flatten(1) - self.centre) @ self.whitening
        return torch.cat([flat, flat[:, self.first] * flat[:, self.second] / 2], dim=1)


class Ramps(Basis):
    """Any function of each column alone, piecewise linear between quantiles that crowd in the tails."""

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        count, columns = sample.shape
        ramps = int(np.clip(FEATURES // columns - 1, 2, min(MAX_KNOTS, max(count**0.5, 2))))
        reach = min(ramps / 4, -float(torch.special.ndtri(torch.tensor(min(4 / count, 0.25)))))
        levels = torch.special.ndtr(torch.linspace(-reach, reach, ramps - 1))
        knots = torch.quantile(sample, functional.pad(functional.pad(levels, (1, 0)), (0, 1), value=1), dim=0)
        widths = knots.diff(dim=0)
        ramp, self.column = torch.nonzero(widths > 1e-5, as_tuple=True)
        self.start, self.slope = knots[ramp, self.column], 1 / widths[ramp, self.column]

    def forward(self, events: Tensor) -> Tensor:
        flat = events.flatten(1)
        ramps = flat.index_select(1, self.column).sub_(self.start).mul_(self.slope).clamp_(0, 1)
        return torch.cat([flat / 2, ramps], dim=1)


class Bumps(Basis):
    """Any smooth function of a few columns together: radial bumps that tile the events."""

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        # A few rounds of k-means spread the centres evenly.
        count = min(RADIAL_CENTRES, max(len(sample) // 4, 2))
        centres = sample[torch.linspace(0, len(sample) - 1, count).long()]
        for _ in range(3):
            nearest = torch.cdist(sample, centres).argmin(1)
            sums = centres.index_add(0, nearest, sample)
            centres = sums / (torch.bincount(nearest, minlength=count)[:, None] + 1)
        neighbours = torch.cdist(centres, centres).sort(dim=1).values[:, min(6, count - 1)]
        self.centres, self.rate = centres, -0.5 / neighbours.clamp(min=0.01) ** 2

    def forward(self, events: Tensor) -> Tensor:
        flat = events.flatten(1)
        squares = torch.addmm(self.centres.square().sum(1), flat, self.centres.T, alpha=-2)
        # The floor keeps denormal numbers, which are very slow, out of the matrix products.
        return squares.add_(flat.square().sum(1, keepdim=True)).mul_(self.rate).clamp_(-15, 0).exp_()


class Waves(Basis):
    """The low frequencies of an image, or of its first few powers."""

    def __init__(self, shape: tuple[int, ...], powers: int) -> None:
        super().__init__()
        self.powers = powers
        side = max(int((FEATURES / powers / math.prod(shape[:-2])) ** 0.5), 1)
        self.rows, self.columns = (self._cosines(length, min(side, length)) for length in shape[-2:])

    @staticmethod
    def _cosines(length: int, count: int) -> Tensor:
        frequency = torch.arange(count)[:, None]
        return torch.cos(torch.pi * frequency * (torch.arange(length) + 0.5) / length) / (1 + frequency / 4)

    def forward(self, events: Tensor) -> Tensor:
        features, power = [], events
        for exponent in range(1, self.powers + 1):
            features.append((self.rows @ (power @ self.columns.T)).flatten(1) / math.factorial(exponent))
            power = power * events
        return torch.cat(features, dim=1)


class Summaries(Basis):
    """Any function of a list's multiplicity, and of each feature's sums, mean and extremes, each alone."""

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        summaries = self._summaries(sample)
        self.centre, self.spread = summaries.mean(0), summaries.std(0).clamp(min=1e-3)
        self.ramps = Ramps((summaries - self.centre) / self.spread)

    @staticmethod
    def _summaries(events: Tensor) -> Tensor:
        event, counts, x = unpack(events)
        powers = torch.cat([x.new_ones(len(x), 1), x, x.square(), x.exp(), (-x).exp()], dim=1)
        sums, features = pool(powers, event, counts, len(events)), x.shape[1]
        plain, soft_extremes = sums.split([1 + 2 * features, 2 * features], dim=1)
        means = plain[:, 1 : 1 + features] / plain[:, :1].clamp(min=1)
        return torch.cat([plain, means, soft_extremes.log1p()], dim=1)

    def forward(self, events: Tensor) -> Tensor:
        return self.ramps((self._summaries(events) - self.centre) / self.spread)


class Spectra(Basis):
    """How many of a list's particles fall in each cell of a grid over each pair of features."""

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        x = functional.pad(unpack(sample)[2], (0, 0, 0, 1))  # with a row of zeros, in case all are empty
        features = x.shape[1]
        if 2 <= features <= MAX_PAIRED:
            self.first, self.second = torch.triu_indices(features, features, 1)
            self.bins = int((FEATURES / len(self.first)) ** 0.5)
        else:  # each feature against itself
            self.first = self.second = torch.arange(features)
            self.bins = int(np.clip(FEATURES // features, 2, MAX_KNOTS))
        self.stride = self.bins if 2 <= features <= MAX_PAIRED else 0
        self.cells = max(self.stride, 1) * self.bins
        reach = min(self.bins / 4, 2.0)
        levels = torch.special.ndtr(torch.linspace(-reach, reach, self.bins - 1))
        self.edges = torch.quantile(x, levels, dim=0).T.contiguous()
        self.scale: Tensor | float = 1.0
        self.scale = self(sample).std(0).clamp(min=0.3)

    def forward(self, events: Tensor) -> Tensor:
        event, counts, x = unpack(events)
        bins = torch.searchsorted(self.edges, x.T.contiguous())
        cells = (bins * self.stride + event * self.cells)[self.first].add_(bins[self.second])
        grids = x.new_zeros(len(cells), len(events) * self.cells).scatter_add_(
            1, cells, counts.expand_as(cells)
        )
        return grids.view(len(cells), len(events), self.cells).transpose(0, 1).flatten(1) / self.scale
