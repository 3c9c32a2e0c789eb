"""How the noise of many bins is correlated, from fewer calls than bins.

    correlations = 1 + share × taper (measured − 1) taper

It is linear shrinkage towards independent bins (Ledoit and Wolf 2004), in each table's cosine waves. An event
that fills several bins moves whole stretches of a table, so the taper trusts long waves more than short ones.
"""

from collections.abc import Sequence

import torch
from scipy.fft import dct
from torch import Tensor

REACHES = (1, 2, 4, 8, 16, torch.inf)  # of the tapers that are tried, in orders of the waves
MOST_TRUSTED = 0.8  # so that no combination of bins looks exact


def waves(values: Tensor, lengths: Sequence[int], inverse: bool = False) -> Tensor:
    """The cosine transform of each table among the bins (n, k)."""
    parts = values.split(list(lengths), dim=1)
    return torch.cat(
        [torch.from_numpy(dct(p.numpy(), 3 if inverse else 2, norm="ortho")) for p in parts], dim=1
    )


class Correlations:
    """Chooses the taper and the share with the least estimated squared error.

    Args:
        residuals, freedoms: As in `Scatter`, with about unit variance in each bin.
        lengths: Of the tables.
    """

    def __init__(self, residuals: Tensor, freedoms: Tensor, lengths: Sequence[int]) -> None:
        self.freedoms, in_waves = freedoms, waves(residuals, lengths)
        measured = in_waves.T @ in_waves / freedoms.sum()
        squares = (measured - torch.eye(len(measured))).square()
        chance = (measured.diagonal().outer(measured.diagonal()) + measured.square()) / (freedoms.sum() + 1)
        orders = torch.cat([torch.arange(length, dtype=torch.float64) for length in lengths])
        tapers = (-orders / torch.tensor(REACHES)[:, None]).exp()
        gains = (tapers @ (squares - chance) * tapers).sum(1)
        costs = (tapers.square() @ squares * tapers.square()).sum(1) + 1e-300
        shares = (gains / costs).clamp(0, MOST_TRUSTED)
        best = (2 * shares * gains - shares.square() * costs).argmax()
        taper = tapers[best] * shares[best].sqrt()
        self._factors = waves(in_waves * taper, lengths, inverse=True)
        trusted = waves(taper.diag(), lengths, inverse=True)
        self._rest = torch.eye(len(measured)) - trusted.T @ trusted

    def of(self, calls: Tensor) -> Tensor:
        """The matrix (k, k) that some of the calls give."""
        factors = self._factors[calls]
        return self._rest + factors.T @ factors / self.freedoms[calls].sum().clamp(min=1e-9)


def larger(first: Tensor, second: Tensor) -> Tensor:
    """A covariance that is as large as both in every direction. The first is positive definite."""
    factor = torch.linalg.cholesky(first + 1e-12 * first.diagonal().diag())
    relative = torch.linalg.solve_triangular(factor, second, upper=False)
    ratios, axes = torch.linalg.eigh(torch.linalg.solve_triangular(factor, relative.T, upper=False))
    return factor @ axes * ratios.clamp(min=1) @ (factor @ axes).T
