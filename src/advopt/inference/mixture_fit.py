"""A channel's templates and its data, put together as a term."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from advopt.data.samples import Samples
from advopt.inference.ascent import Density
from advopt.inference.learner import Fit
from advopt.inference.observations import Observation, ObservedEvents
from advopt.inference.templates import Template
from advopt.inference.yields import YieldTerm
from advopt.summaries.generated import Generated
from advopt.summaries.integrals import Integrals
from advopt.summaries.summary import FitTest

FEW_WEIGHTS = 10  # a noise that comes from fewer events is not measured: larger ones may be yet to come
LOOKS = 7  # posterior draws at which that is counted
MATTERS = 0.01  # the share of a variance from which a process's noise does


class MixtureFit(Fit):
    """The noise is measured at one point, and scaled from there with each process's size.

    Args:
        sources: Each process's simulator; None for stored events.
        centre, draws: That point, and the posterior around it.
    """

    term: YieldTerm

    def __init__(
        self,
        observation: Observation,
        parts: Sequence[Generated],
        integrals: Sequence[Integrals],
        templates: Sequence[Template],
        sources: Sequence[int | None],
        centre: Tensor,
        draws: Tensor,
    ) -> None:
        self.observation, self.parts, self.templates, self.sources = observation, parts, templates, sources
        rates = [part.rates(centre[None])[0] / part.total for part in parts]
        self.spread = torch.stack(
            [rate * own.spread for rate, own in zip(rates, integrals, strict=True)]
        ).sum(0)
        sums, noise = self._sums(centre)
        readout, counts = observation.readout, observation.readout.counts
        slopes = readout.slopes(sums)
        covariance = observation.covariance(sums, self.spread)
        whitening = torch.linalg.cholesky(covariance).inverse()
        normal = whitening @ slopes[counts:]
        readout = readout.replace(rotation=whitening.T @ torch.linalg.eigh(normal @ noise @ normal.T)[1])
        slopes = readout.rotated(slopes.T).T
        noises = [
            _variances(*entry, slopes, counts) for entry in zip(parts, integrals, templates, strict=True)
        ]

        emulated = [bool(template.response) for template in templates]
        observed = readout.rotated(observation.values)
        self.term = YieldTerm(templates, noises, readout, observed, torch.ones_like(observed), emulated)
        (slopes,), (variances,), shares = self.term.linearized(centre[None])
        self.term.scatter = (variances - shares[emulated, 0].sum(0)).clamp(min=1)
        if (
            isinstance(observation, ObservedEvents)
            and observation.size == 1
            and parts[0].view.channel.has_rates
            and not any(emulated)
        ):
            self.term.events = self._toy

        influence = (draws.T.cov().reshape(len(centre), -1) @ slopes * slopes).sum(0) / variances
        shares = (shares[:, 0] / variances) @ influence / influence.sum().clamp(min=1e-300)
        self.responses, self.warnings = {}, []
        for part, own, template, owner, share in zip(
            parts, integrals, templates, sources, shares.tolist(), strict=True
        ):
            if template.response and owner is not None:
                matched = template.response.observed * share / max(1 - share, 1e-9)
                self.responses[owner] = replace(template.response, observed=matched)
            # Wild weights may also be why nothing was learnt.
            noisy = _noisy_events(part, draws) if share > MATTERS or influence.sum() < MATTERS else np.inf
            if noisy < min(FEW_WEIGHTS, own.passing / FEW_WEIGHTS**2):
                self.warnings.append(
                    f"large weights: the noise of {part.view.channel.title(part.view.process)} "
                    f"comes from about {noisy:.0f} of its {own.passing:,} events, so the errors may be far "
                    "too small. Generate events nearer to the estimate"
                )

    def _sums(self, point: Tensor) -> tuple[Tensor, Tensor]:
        """Of all processes together (m,), and their covariance (m, m)."""
        found = [(*template(point[None])[:2], template.covariances) for template in self.templates]
        noises = [torch.tensordot(levels[0], covariances, 1) for _, levels, covariances in found]
        return torch.cat([sums for sums, _, _ in found]).sum(0), torch.stack(noises).sum(0)

    def counts(self, point: Tensor) -> Tensor:
        """Each process's expected events at a point."""
        return torch.stack([template(point[None])[0][0, -1] for template in self.templates])

    def cautious(self, points: Tensor, caution: float) -> Density:
        return lambda points: self.term(points) / caution

    def noise(self, point: Tensor) -> list[tuple[int | None, Tensor]]:
        """With that of an emulator's slopes: in any output, they pass for information."""
        (slopes,), (variances,), parts = self.term.linearized(point[None])
        scores, found = slopes / variances, []
        for owner, part, template, noise, own in zip(
            self.sources, self.parts, self.templates, self.term.noises, parts[:, 0], strict=True
        ):
            false = part.rates(point[None]) ** 2 * (template.wander @ noise / variances).sum()
            found.append((owner, scores * (own + false * variances) @ scores.T))
        return found

    def chi_squared(self, point: Tensor) -> tuple[float, int]:
        """For counts, it is the deviance."""
        return float(self.term.deviances(point[None])[0]), self.term.observed.shape[-1]

    def expected_sums(self, points: Tensor) -> Tensor:
        """Of all processes together, shape (n, m)."""
        return torch.stack([template(points)[0] for template in self.templates]).sum(0)

    def test(self, point: Tensor, fitted: float) -> FitTest:
        sums, noise = self._sums(point)
        return self.observation.test(sums, self.spread, noise, fitted)

    def _toy(self, point: Tensor, rng: np.random.Generator) -> Tensor:
        """Data drawn from the events themselves. Random weights give those the noise of another sample."""
        assert isinstance(self.observation, ObservedEvents)
        sums = torch.zeros(self.observation.width, dtype=torch.float64)
        for part in self.parts:
            seen = part.at(point, np.inf, rng)
            weights, lots = seen.event_weights, rng.exponential(size=len(seen))
            rows = np.arange(len(seen)).repeat(
                rng.poisson(np.abs(weights) * lots / max(lots.sum(), 1e-300) * len(lots))
            )
            sums += self.observation.summed(Samples(seen.values[rows], np.sign(weights[rows])))[0]
        outputs = self.term.readout(sums)
        outputs[: self.term.readout.counts].clamp_(min=0)
        return outputs


def _noisy_events(part: Generated, draws: Tensor) -> float:
    """From how many events a process's noise comes at the worse draws: Kish's number for w²."""
    points = draws[:: -(-len(draws) // (LOOKS if part.view.process.weight else 1))]
    squares = [np.square(part.view.at(point, part.events)[0].event_weights) for point in points]
    return float(np.quantile([own.sum() ** 2 / max(own @ own, 1e-300) for own in squares], 0.25))


def _variances(
    part: Generated, integrals: Integrals, template: Template, slopes: Tensor, counts: int
) -> Tensor:
    """Of the outputs (s, k), for each kind of the template's noise.

    The counts of a fixed number of events are anticorrelated. Taken as independent, each has Poisson's
    variance, or twice its own if that is less. One that the process left empty is not known to be empty.
    """
    variances = (slopes @ template.covariances * slopes).sum(2).clamp(min=0)
    poisson = (slopes[:counts] @ integrals.noise * slopes[:counts]).sum(1) / part.total**2
    own = (slopes[:counts] @ (integrals.sums[:, 0, :-1].sum(0) / part.total)).square() / part.total
    variances[:, :counts] *= (poisson / (poisson - own).clamp(min=1e-300)).clamp(1, 2)
    if integrals.controlled is not None:  # a control's gain lies in the correlations, which counts ignore
        left = (slopes[:counts] @ integrals.controlled * slopes[:counts]).sum(1) / part.total
        variances[:, :counts] *= ((poisson - own) / left).nan_to_num(1, 1).clamp(1, 1e6)
    entry = integrals.squares.sum() / max(integrals.passing, 1) * slopes[:counts].amax(1).square()
    variances[0, :counts] += (poisson == 0) * entry / (part.total if template.response else part.total**2)
    return variances
