"""Finds real parameters that can move far without changing anything that was measured.

Along a flat valley, and above all a curved one, the search drifts and narrows by chance. The posterior then
covers only the stretch that was simulated. The response's slopes tell: none is measured along the valley.
"""

import numpy as np
import torch
from scipy.linalg import eigh

from advopt import seeds
from advopt.inference import posterior
from advopt.inference.likelihood import Likelihood
from advopt.inference.processes import Processes

MEASURED = 40.0  # the squared slope over its variance that a posterior as wide as the region must show
CONTRAST = 5.0  # a valley has walls: some other direction is this much better measured
PINNED = 0.28  # a posterior narrower than this share of the region was confined by the data, not by drift
NO_SLOPE = 0.2  # below this squared slope over its variance, the response is flat beyond doubt
ROAMING = 0.56  # otherwise, released draws must span this share of the region; a weak slope holds them closer
INVOLVED = 0.05  # a parameter takes part if it moves this much, as the fastest one crosses its range


def adrift(likelihood: Likelihood, point: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Which parameters lie along a flat direction. Along a curved one, the draws may not reach its ends."""
    region = likelihood.region
    found, steps = np.zeros(len(point), dtype=bool), region.real_axes(point)
    # An expansion's posterior is not held near the blocks, and spreads along a valley by itself.
    if not (len(steps) and len(likelihood.covariance) and isinstance(likelihood.response, Processes)):
        return found
    slopes, covariances = likelihood.response.differences(
        *(region.coordinates(point + s) for s in (steps, -steps))
    )
    precision = 1 / (likelihood.covariance.diagonal() + likelihood.predict(point[None])[1][0])
    signal, noise = (slopes * precision) @ slopes.T, torch.einsum("k,kij->ij", precision, covariances)
    noise += 1e-9 * (noise.trace() + 1e-6 * signal.trace()) * torch.eye(len(steps))
    ratios, vectors = eigh(signal.numpy(), noise.numpy())
    for ratio, direction in zip(ratios, vectors.T @ steps, strict=True):
        direction /= np.abs(direction).max()
        fastest = np.abs(direction).argmax()
        width = np.linalg.norm(steps[:, fastest])
        filled = draws[:, fastest].std() / width
        doubtful = filled > PINNED and ratio < min(MEASURED * filled**2, ratios.max() / CONTRAST)
        if doubtful and (ratio < NO_SLOPE or _released(likelihood)[:, fastest].std() > ROAMING * width):
            found |= np.abs(direction) > INVOLVED
    return found


def _released(likelihood: Likelihood) -> np.ndarray:
    """Draws over the whole region, with nothing to hold them where the response is known best."""
    region = likelihood.region
    return posterior.sample(likelihood.steady(region.points), region, seeds.generator(0, "flat"), final=True)
