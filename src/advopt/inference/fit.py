"""From simulated blocks to a term: learn a statistic, emulate its mean, and compare that with the data's."""

from dataclasses import dataclass, replace

import torch
from scipy.stats import chi2
from torch import Tensor

from advopt.emulators.emulator import Emulator
from advopt.emulators.warping import fit_bends
from advopt.inference.ascent import ascend
from advopt.inference.terms import MeanTerm
from advopt.summaries.pool import Pool
from advopt.summaries.selection import responsive
from advopt.summaries.summary import AtFit, Summary

NEAR = 0.3  # the share of the events, the closest to the data, that show the data's noise
TENSION = 0.003  # a smaller chi-squared probability means that no parameters reproduce the observed mean
CEILING = 4.0  # times the emulator's variance in the least certain parts of the region
SETS = 4  # with their own priors, into which the main outputs are divided: strong ones are more curved
STARTS = 8  # of the search for the best match


@dataclass(frozen=True)
class Fit:
    """A term, and what went into it.

    Attributes:
        projection: From the summary's guesses to the term's outputs, shape (q, k).
        precision: Of one event's outputs, shape (k, k).
        influence: From the pool's block means to the emulator's weights.
        bends: The input warping that these blocks suggest for the next region.
        loss: The share of the statistic's variance that more training events would remove.
        match: The probability of the mismatch that no parameters can remove.
    """

    term: MeanTerm
    pool: Pool
    projection: Tensor
    precision: Tensor
    influence: Tensor
    bends: Tensor
    loss: float
    match: float = 1.0

    @classmethod
    def of(
        cls,
        summary: Summary,
        pool: Pool,
        outline: Tensor,
        network_seed: int | None,
        steering: int | None,
        wide: bool,
    ) -> "Fit | None":
        """None if nothing is seen to respond to the parameters.

        Args:
            outline: Points that fill the pool's region.
            network_seed, steering: As for `Summary.learn`.
            wide: Whether the last round was. If not, the search has closed in, and the means are smooth.
        """
        targets, main = pool.targets()
        if not main:
            return None
        guesses = summary.learn(pool, targets, network_seed, steering)
        found, loss = responsive(guesses, targets, main, bool(steering))
        if not found:
            return None
        # A triangular whitening keeps the first outputs, whose means are smoothest, free of the later ones.
        directions, first = torch.cat(found, dim=1), found[0].shape[1]
        noise = (guesses @ directions).covariance(pool.recent)
        directions = directions @ torch.linalg.cholesky(noise).inverse().T
        sets = [*directions[:, :first].tensor_split(min(first, SETS), dim=1), directions[:, first:]]
        parts = [guesses @ part for part in sets if part.numel()]
        means, variances = (
            [part.means for part in parts],
            [part.variances(pool.coordinates) for part in parts],
        )
        region = pool.region
        emulator, whitening, influence = Emulator.fit(
            region, pool.points, pool.generated, means, variances, not wide
        )
        if steering:  # the search need not wait until the effect of a call's size is known
            emulator = emulator.replace(call=2 * pool.generated[pool.recent].median())
        free = (region.levels == 0) & ~region.periodic
        units = torch.where(region.periodic, region.unroll(pool.points), pool.points)
        bends = fit_bends(units, region.bends, free, torch.cat(means, dim=1)[:, :first], variances[0])

        directions, emulated = directions @ whitening, emulator(pool.points)[0]
        near = _nearness(emulated.square().sum(1), guesses.exposures)
        covariance, skew = summary.cumulants(directions, guesses @ directions, emulated, near)
        ceiling = CEILING * emulator(outline)[1].quantile(0.9, dim=0)
        term = MeanTerm(
            emulator=emulator,
            covariance=covariance,
            skew=skew,
            offset=torch.zeros_like(ceiling),
            ceiling=ceiling,
        )
        precision = (whitening @ whitening).inverse() * guesses.unevenness
        return cls(term, pool, directions, precision, influence, bends, loss)

    @property
    def observed_events(self) -> float:
        """How many simulated events would be as precise as the data."""
        return float((1 / ((self.precision @ self.term.covariance).diagonal() + 1e-18)).median())

    def reconciled(self, points: Tensor) -> "Fit":
        """Made safe for a simulator that cannot match the data.

        A mismatch would pull the posterior to wherever the emulator is least certain. So the best match is
        sought from some points with the uncertainty held fixed, and what chance cannot explain is set aside.
        """
        emulator, region = self.term.emulator, self.term.emulator.region
        variances = emulator(self.pool.points[self.pool.recent])[1].median(0).values
        whitening = torch.linalg.cholesky(self.term.covariance + variances.diag()).inverse().T

        def density(unrolled: Tensor) -> Tensor:
            return -0.5 * (emulator(region.roll(unrolled))[0] @ whitening).square().sum(1)

        cloud = region.unroll(points)
        starts = cloud[density(cloud).topk(STARTS).indices]
        ends, logs = ascend(density, starts, (region.levels == 0).expand_as(starts), cloud, tolerance=0.1)
        squares, limit = -2 * float(logs.max()), chi2.isf(TENSION, len(variances))
        excess = 1 - (limit / max(squares, limit)) ** 2
        offset = excess * emulator(region.roll(ends[logs.argmax()][None]))[0][0]
        return replace(
            self, term=self.term.replace(offset=offset), match=float(chi2.sf(squares, len(variances)))
        )

    def at(self, point: Tensor) -> AtFit:
        emulator = self.term.emulator
        shares = emulator.features(emulator.region(point[None]))[0][:, 0] @ self.influence
        return AtFit(self.projection @ self.term.scores(point), shares, self.match)


def _nearness(distances: Tensor, exposures: Tensor) -> Tensor:
    """A weight for each block, which falls off beyond the share of the events that is nearest the data."""
    distances, order = distances - distances.min(), distances.argsort()
    reach = distances[order[(exposures[order].cumsum(0) < NEAR * exposures.sum()).sum()]]
    return (-distances / (reach + 1e-12)).exp()
