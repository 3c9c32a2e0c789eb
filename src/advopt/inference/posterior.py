"""Points drawn from a likelihood, within the part of the space that is searched."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import softmax
from scipy.stats import chi2

from advopt.inference.likelihood import Likelihood
from advopt.inference.response import has_many
from advopt.search.region import Region
from advopt.search.stretch import log_jacobian, stretch, unstretch
from advopt.search.tempering import Density, temper, wander

PARTICLES = 400
FINAL_SNAPSHOTS = 8  # of the particles, which bring the noise of an error down to about 2%
# The prior's width, relative to the domain's. With many parameters, a narrow one would shrink the weak ones
# a little in every round. For the final errors it is so wide that it narrows them by under 1%.
REACH, WIDE_REACH, FINAL_REACH = 1.2, 3.0, 6.0
SETTLING = 8  # sweeps in which the particles adjust to the response's local variance
SLOPE_POINTS = 16
RIVAL_DOUBT = 2.0  # divides the differences in chi-squared between basins, whose volumes are not measured
LOST = 1e-6  # if no particle has a larger chi-squared probability, they have not found the match
TENSION = 0.003  # a smaller chi-squared probability means that no parameters reproduce the observed mean


def sample(
    likelihood: Likelihood, domain: Region, rng: np.random.Generator, final: bool = False
) -> np.ndarray:
    """Posterior points, for a prior that is the domain's Gaussian made wider.

    Without that prior, the domain's far corners, where nothing was simulated, would count for most.
    """
    reach = FINAL_REACH if final else WIDE_REACH if has_many(domain) else REACH
    snapshots = FINAL_SNAPSHOTS if final else 1
    if likelihood.offsets is not None:
        return _sample_many(likelihood, domain, reach, snapshots, rng)

    def tempered(likelihood: Likelihood) -> np.ndarray:
        density = _density(likelihood, domain, reach)
        return temper(density, domain.contains, domain.points, PARTICLES, snapshots, rng)

    points = tempered(likelihood)
    if likelihood.caution and len(likelihood.covariance) and _match(likelihood, points[:PARTICLES]) < LOST:
        # Where the response is very sharp, its uncertain outskirts can trap every particle on the way in.
        return tempered(likelihood.steady(domain.points))
    return points


def _density(likelihood: Likelihood, domain: Region, reach: float) -> Density:
    return lambda points: likelihood(points) - 0.5 * (domain.distance(points) / reach) ** 2


def _sample_many(
    likelihood: Likelihood, domain: Region, reach: float, snapshots: int, rng: np.random.Generator
) -> np.ndarray:
    """For an expansion. Particles move in its stretched parameters, where valleys are straighter.

    In many dimensions, the uncertain outskirts would always trap them, so they come in with the variance held
    at its lowest. And chance would decide between equal basins, so each is sampled alone.
    """
    offsets = np.full(len(domain.space), np.inf)
    offsets[domain.space.ordered] = likelihood.offsets

    def stretched(likelihood: Likelihood) -> Density:
        density = _density(likelihood, domain, reach)
        return lambda points: density(unstretch(points, offsets)) + log_jacobian(points, offsets)

    def of_basin(basin: int) -> np.ndarray:
        def inside(points: np.ndarray) -> np.ndarray:
            return domain.contains(unstretch(points, offsets), basin=basin)

        start = stretch(domain.points[domain.contains(domain.points, basin=basin)], offsets)
        if not likelihood.caution:
            return temper(stretched(likelihood), inside, start, PARTICLES, snapshots, rng)
        surest = likelihood.predict(likelihood.points)[1].sum(1).argmin()
        points = temper(
            stretched(likelihood.steady(likelihood.points[[surest]])), inside, start, PARTICLES, 1, rng
        )
        local = stretched(_unanchored(likelihood, unstretch(points, offsets)))
        return wander(local, inside, points, SETTLING + snapshots, rng)[SETTLING * PARTICLES :]

    basins = [unstretch(of_basin(basin), offsets).clip(0, 1) for basin in domain.basins]
    squares = np.array([float(likelihood.terms(points[:PARTICLES])[0].median()) for points in basins])
    shares = softmax(-0.5 * squares / RIVAL_DOUBT)
    choices = rng.choice(len(basins), len(basins[0]), p=shares)
    return np.array(basins)[choices, np.arange(len(choices))]


def reconciled(
    likelihood: Likelihood, domain: Region, known: np.ndarray, rng: np.random.Generator
) -> tuple[Likelihood, float]:
    """Made safe for a simulator that cannot match the data, and the probability of such a mismatch.

    A mismatch would pull the posterior to wherever the response is least certain. So the best match is
    found with the uncertainty held at its level near the `known` points, and what remains is set aside.
    """
    if not len(likelihood.covariance):
        return likelihood, 1.0
    steady = likelihood.steady(known)
    points = sample(steady, domain, rng)
    if (probability := _match(steady, points)) < TENSION:
        return replace(likelihood, offset=steady.predict(points)[0].mean(0)), probability
    return likelihood, probability


def _match(likelihood: Likelihood, points: np.ndarray) -> float:
    """The chi-squared probability of the best of some points."""
    return float(chi2.sf(likelihood.terms(points)[0].min(), len(likelihood.covariance)))


def _unanchored(likelihood: Likelihood, points: np.ndarray) -> Likelihood:
    """Counts the volume only of as many statistics as the parameters use up near these points.

    Those cancel against the room that a less certain response gives the parameters. The others would hold a
    weak parameter near the middle of the blocks, where the response is known best, and understate its error.
    """
    slopes, total = likelihood.slopes(points[:: len(points) // SLOPE_POINTS]), likelihood.steady(points)
    strengths = torch.linalg.eigvalsh(slopes @ torch.linalg.solve(total.covariance, slopes.mT))
    pinned = float((strengths / (strengths + 1)).sum(1).mean())
    return replace(likelihood, volume_share=pinned / len(likelihood.covariance))
