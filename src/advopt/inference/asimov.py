"""Asimov data: every measurement equals its mean at one point (Cowan, Cranmer, Gross and Vitells 2011).

That includes the auxiliary measurements behind the priors, and those behind the noise of predicted counts.
"""

import torch
from torch import Tensor

from advopt.inference.fitter import Fitter
from advopt.inference.model import Model
from advopt.inference.term import Term
from advopt.inference.yields import Readout, YieldTerm, poisson_deviance


def asimov(fitter: Fitter, point: Tensor) -> Fitter:
    """A fitter whose observed data are the Asimov data at a point (d,)."""
    prior = fitter.model.prior
    model = Model([_term(term, fitter.wrap(point[None])) for term in fitter.model.channels], prior)
    centre = (fitter.low + 0.5).numpy()
    return Fitter(model, fitter.space, fitter.draws.numpy(), centre, fitter.barrier, prior.deviates(point)[0])


class _Shifted(Readout):
    shifts: Tensor

    def forward(self, sums: Tensor) -> Tensor:
        return super().forward(sums) + self.shifts


def _term(term: Term, points: Tensor) -> Term:
    """A predicted count moves to the true mean that fits the observed count best, as a nuisance would."""
    if not isinstance(term, YieldTerm):
        return term.observing(term.expected(points)[0])
    (means,), parts = term.predict(points)
    variances, b = parts.sum(0)[0], term.readout.counts
    with torch.enable_grad():  # the deviance's slope is −2 (true mean − prediction) / variance
        deviance = poisson_deviance(term.observed[:b], means.requires_grad_()[:b], variances[:b])
        shifts = -variances / 2 * torch.autograd.grad(deviance.sum(), means)[0]
    moved = term.observing(term.observed)
    moved.readout = _Shifted(**dict(term.readout.named_buffers()), shifts=shifts)
    return moved.observing(moved.expected(points)[0])
