"""A learnt statistic t(x): the best guess of some targets from one event.

When the targets are the parameters that made the event, t approximates the score, the locally sufficient
statistic. Each basis, and the network, gets a ridge fit; the fits are then blended target by target.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from advopt.divergence.bases import Basis, bases
from advopt.divergence.neural.crossfit import CrossFit
from advopt.divergence.ridge import Ridge, fit_ridge
from advopt.divergence.scaling import Scaler, in_chunks

BASIS_SAMPLE = 4096  # events from which knots and centres are chosen
MAX_TRAINING = 1 << 19  # later events are only evaluated, which bounds the memory
MIN_SHARE = 0.03  # a fit that adds less than this to every target is not worth evaluating


@dataclass(frozen=True)
class Statistic:
    """Call it on events that it was not fitted to.

    Attributes:
        significance: Per target, by how many standard deviations the held-out guesses beat chance.
    """

    scaler: Scaler
    fits: list[tuple[Basis, Ridge]]
    network: tuple[CrossFit, Ridge] | None
    significance: np.ndarray

    def __call__(self, events: np.ndarray, numbers: np.ndarray | None = None) -> np.ndarray:
        def blend(chunk: Tensor) -> Tensor:
            scaled = self.scaler(chunk)
            zeros = torch.zeros(len(chunk), len(self.significance))
            return sum((ridge(basis(scaled)) for basis, ridge in self.fits), zeros)

        values = in_chunks(blend, events)
        if self.network:
            network, ridge = self.network
            values += ridge(network(events, numbers))
        return values.double().numpy()


def fit_statistic(
    events: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    numbers: np.ndarray,
    network: CrossFit | None,
) -> tuple[Statistic, np.ndarray]:
    """The statistic, and its value (n, targets) for each of these events as if that event had been left out."""
    training, rest = slice(MAX_TRAINING), slice(MAX_TRAINING, None)
    w, y = torch.tensor(weights[training]).float(), torch.tensor(targets[training]).float()
    y -= w[:, None] * (w @ y) / (w @ w)
    scaler = Scaler.fit(events[training])
    scaled = in_chunks(scaler, events[training])
    maps = bases(scaled[:: -(-len(scaled) // BASIS_SAMPLE)])
    fits = [fit_ridge(in_chunks(basis, scaled), y, w) for basis in maps]
    if network:
        fits.append(fit_ridge(network(events[training], numbers[training]), y, w))

    guesses = torch.stack([held_out for _, held_out in fits], dim=2)  # (n, targets, fits)
    shares = torch.stack([_blend(guesses[:, k] * w[:, None], y[:, k]) for k in range(y.shape[1])])
    shares *= (shares > MIN_SHARE * shares.sum(1, keepdim=True)).any(0)
    held_out = (guesses * shares).sum(2)
    products = w[:, None] * held_out * y
    significance = products.sum(0) / products.norm(dim=0).clamp(min=1e-20)

    ridges = [Ridge(r.centre, r.coefficients * share) for (r, _), share in zip(fits, shares.T, strict=True)]
    statistic = Statistic(
        scaler,
        [(basis, ridge) for basis, ridge in zip(maps, ridges, strict=False) if ridge.coefficients.any()],
        (network, ridges[-1]) if network and ridges[-1].coefficients.any() else None,
        significance.numpy(),
    )
    values = held_out.double().numpy()
    if len(events) > MAX_TRAINING:
        values = np.concatenate([values, statistic(events[rest], numbers[rest])])
    return statistic, values


def _blend(guesses: Tensor, target: Tensor) -> Tensor:
    """Non-negative shares of the guesses (n, fits) that best give the target."""
    return torch.from_numpy(nnls(guesses.double().numpy(), target.double().numpy())[0]).float()
