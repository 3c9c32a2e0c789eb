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
from advopt.divergence.examples import Examples
from advopt.divergence.neural.crossfit import CrossFit
from advopt.divergence.ridge import Ridge, fit_ridge
from advopt.divergence.scaling import Scaler, in_chunks

FOLDS = 6
MIN_SHARE = 0.03  # a fit that adds less than this to every target is not worth evaluating


@dataclass(frozen=True)
class Statistic:
    """Call it on events that it was not fitted to."""

    scaler: Scaler
    fits: list[tuple[Basis, Ridge]]
    network: tuple[CrossFit, Ridge] | None
    outputs: int

    def __call__(self, events: np.ndarray) -> np.ndarray:
        def blend(chunk: Tensor) -> Tensor:
            scaled = self.scaler(chunk)
            zeros = torch.zeros(len(chunk), self.outputs)
            return sum((ridge(basis(scaled)) for basis, ridge in self.fits), zeros)

        values = in_chunks(blend, events)
        if self.network:
            network, ridge = self.network
            values += ridge(network(events))
        return values.double().numpy()


def fit_statistic(examples: Examples, network: CrossFit | None) -> tuple[Statistic, np.ndarray]:
    """The statistic, and its value (n, targets) for each example as fitted without that example's group."""
    events, groups = examples.events, examples.groups
    w, y = (torch.tensor(array, dtype=torch.float32) for array in (examples.weights, examples.targets))
    y -= w[:, None] * (w @ y) / (w @ w)
    folds = torch.from_numpy(np.unique(groups, return_inverse=True)[1] % FOLDS)
    scaler = Scaler.fit(events)
    scaled, reference = in_chunks(scaler, events), in_chunks(scaler, examples.reference)
    maps = bases(scaled, y, w)
    fits = [
        fit_ridge(in_chunks(basis, scaled), y, w, folds, in_chunks(basis, reference).mean(0))
        for basis in maps
    ]
    if network:
        features = network(events, groups)
        fits.append(fit_ridge(features, y, w, folds, torch.zeros(features.shape[1])))

    guesses = torch.stack([held_out for _, held_out in fits], dim=2)  # (n, targets, fits)
    shares = torch.stack([_blend(guesses[:, k], y[:, k], w) for k in range(y.shape[1])])
    shares *= (shares > MIN_SHARE * shares.sum(1, keepdim=True)).any(0)
    ridges = [Ridge(r.origin, r.coefficients * share) for (r, _), share in zip(fits, shares.T, strict=True)]
    statistic = Statistic(
        scaler,
        [(basis, ridge) for basis, ridge in zip(maps, ridges, strict=False) if ridge.coefficients.any()],
        (network, ridges[-1]) if network and ridges[-1].coefficients.any() else None,
        y.shape[1],
    )
    return statistic, (guesses * shares).sum(2).double().numpy()


def _blend(guesses: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """Non-negative shares of the guesses (n, fits) that best give the target."""
    centred = guesses - weights.square() @ guesses / weights.square().sum()
    return torch.from_numpy(
        nnls((weights[:, None] * centred).double().numpy(), target.double().numpy())[0]
    ).float()
