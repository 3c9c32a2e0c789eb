"""Results of Poisson models whose templates are formulas."""

import numpy as np
import torch

from advopt import Result
from advopt.emulators.region import Region
from advopt.inference.domain import Domain
from advopt.inference.estimate import Estimate
from advopt.inference.model import Model
from advopt.inference.prior import Prior
from advopt.inference.profiles import posterior_of
from advopt.inference.yields import Readout, YieldTerm
from advopt.space import Space


class Formula(torch.nn.Module):
    def __init__(self, space, counts):
        super().__init__()
        self.space, self.counts = space, counts

    def forward(self, points):
        params = {
            name: p.low * (p.high / p.low) ** unit if p.log else p.low + (p.high - p.low) * unit
            for (name, p), unit in zip(self.space.parameters.items(), points.T[..., None], strict=True)
        }
        return self.counts(params), torch.ones_like(points[:, :1]), torch.zeros_like(points[:, 0])


def vector(*values):
    return torch.tensor(values, dtype=float)


def fitted(counts, observed, space, variances=0.0, constraint=None, snapshots=3):
    """`counts` takes parameters of shape (n, 1), and returns the expected counts (n, k)."""
    space, observed, rng = Space(space, constraint), vector(*observed), np.random.default_rng(0)
    ones = torch.ones_like(observed)
    readout = Readout(
        divisors=0 * ones[:, None],
        rows=torch.arange(len(ones)),
        groups=0 * ones.long(),
        scales=ones,
        rotation=torch.zeros(0, 0, dtype=float),
    )
    term = YieldTerm([Formula(space, counts)], [ones[None] * variances], readout, observed, ones, [False])
    model = Model([term], Prior.of(space))
    points = model.prior.sample(1000, rng)
    points = torch.from_numpy(points[space.allowed(points)])
    domain = Domain(space, Region.around(space, points), points, space.allowed)
    with torch.no_grad():
        estimate = Estimate.of(space, model, domain.sample(model, 100, snapshots, rng))
        posterior = posterior_of(model, domain, estimate, rng)
    return Result(
        estimate.params, estimate.errors, estimate.covariance, 1, 0, True, [], [], 0, posterior=posterior
    )


def counting(observed, background, high=40):
    return fitted(lambda p: p["s"] + background, [observed], {"s": (0, high)})
