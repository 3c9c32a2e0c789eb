"""A learnt statistic t(x): the best guess of some targets from one event.

When the targets are the parameters that made the event, t approximates the score, the locally sufficient
statistic. Each basis, and the network, gets a linear fit. The fits are then stacked (Breiman 1996).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from advopt.divergence.scaling import Scaler, in_chunks
from advopt.summaries.bases import FEATURES, Basis, Columns, Products, bases
from advopt.summaries.crossfit import CrossFit
from advopt.summaries.examples import Examples
from advopt.summaries.linear import CrossFitted, Linear, Solver, cross_fit, ridge, sparse

FOLDS = 6
MIN_SHARE = 0.03  # a fit that adds less than this to every target is not worth evaluating


@dataclass(frozen=True)
class Statistic:
    """Call it on events (n, ...) that it was not fitted to. It gives (n, outputs) in float64."""

    scaler: Scaler
    fits: list[tuple[Basis, Linear]]
    network: tuple[CrossFit, Linear] | None
    outputs: int

    def __call__(self, events: np.ndarray, fold: int | None = None) -> Tensor:
        """If its examples' groups were the folds 0, 1, …, it can also give the fit that left one out."""

        def blend(chunk: Tensor) -> Tensor:
            scaled = self.scaler(chunk)
            zeros = torch.zeros(len(chunk), self.outputs)
            return sum((fit(basis(scaled), fold) for basis, fit in self.fits), zeros)

        values = in_chunks(blend, events)
        if self.network:
            network, fit = self.network
            values += fit(network(events, fold), fold)
        return values.double()

    def __matmul__(self, matrix: Tensor) -> "Statistic":
        """Linear combinations of the outputs."""

        def combined(fit: Linear) -> Linear:
            return Linear(fit.origin, fit.coefficients @ matrix.float())

        network = self.network and (self.network[0], combined(self.network[1]))
        return Statistic(
            self.scaler, [(basis, combined(fit)) for basis, fit in self.fits], network, matrix.shape[1]
        )


def fit_statistic(examples: Examples, network: CrossFit | None) -> tuple[Statistic, Tensor, Tensor]:
    """The statistic, and its values (n, targets) on the examples: without each one's group, and with."""
    events, groups = examples.events, examples.groups
    w, y = (torch.tensor(array, dtype=torch.float32) for array in (examples.weights, examples.targets))
    masses = w.square() if examples.masses is None else torch.from_numpy(examples.masses).float()
    masses /= masses.sum()
    y -= w[:, None] * (w @ y) / (w @ w)
    folds = torch.from_numpy(np.unique(groups, return_inverse=True)[1] % FOLDS)
    scaler = Scaler.fit(events)
    scaled, reference = in_chunks(scaler, events), in_chunks(scaler, examples.reference)
    members: list[tuple[Basis | CrossFit, CrossFitted]] = []
    for basis in bases(scaled, y, w):
        features, origin = in_chunks(basis, scaled), in_chunks(basis, reference).mean(0)
        fits = cross_fit(features, y, w, masses, folds, origin, _solvers(basis, features))
        members += [(basis, fit) for fit in fits]
    if network:
        features = network(events, groups)
        (fit,) = cross_fit(features, y, w, masses, folds, torch.zeros(features.shape[1]), [ridge])
        members.append((network, fit._replace(seen=fit.linear(network(events)))))

    held_out = torch.stack([fit.held_out for _, fit in members], dim=2)  # (n, targets, members)
    shares = torch.stack([_stacked(held_out[:, k], y[:, k], w, masses) for k in range(y.shape[1])])
    shares *= (shares > MIN_SHARE * shares.sum(1, keepdim=True)).any(0)
    used: dict[Any, Linear] = {}
    for (owner, fit), share in zip(members, shares.T, strict=True):
        if share.any():
            earlier = used[owner].coefficients if owner in used else 0
            used[owner] = Linear(fit.linear.origin, earlier + fit.linear.coefficients * share)
    trained = (network, used.pop(network)) if network and network in used else None
    seen = torch.stack([fit.seen for _, fit in members], dim=2)
    statistic = Statistic(scaler, list(used.items()), trained, y.shape[1])
    return statistic, (held_out * shares).sum(2).double(), (seen * shares).sum(2).double()


def _solvers(basis: Basis, features: Tensor) -> list[Solver]:
    """A parameter often moves few of many columns, or of their products."""
    return (
        [ridge, sparse]
        if isinstance(basis, Columns | Products) and 4 < features.shape[1] <= FEATURES
        else [ridge]
    )


def _stacked(guesses: Tensor, target: Tensor, weights: Tensor, masses: Tensor) -> Tensor:
    """Non-negative shares of the guesses (n, fits) that best give the target."""
    centred = guesses - masses @ guesses
    return torch.from_numpy(
        nnls((weights[:, None] * centred).double().numpy(), target.double().numpy())[0]
    ).float()
