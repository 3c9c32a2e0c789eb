"""The classifier two-sample test (Lopez-Paz and Oquab 2017): can a discriminator tell data from simulation?

It trains on half of each sample. On the other halves, its mean output is compared between the two. If the
distributions are the same, that difference is normal around zero, whatever the discriminator learnt. The part
of the output that a small change of the parameters would move is taken out first, since those were fitted.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.stats import norm

from advopt import seeds
from advopt.data.samples import Samples
from advopt.divergence.neural.data import balanced_weights
from advopt.divergence.neural.discriminator import Discriminator
from advopt.divergence.scaling import in_chunks
from advopt.summaries.crossfit import CrossFit
from advopt.summaries.examples import REFERENCE_EVENTS, Examples
from advopt.summaries.pool import scattered
from advopt.summaries.statistic import fit_statistic
from advopt.summaries.summary import FitTest

MAX_RATIO = 3  # more events on one side than this times the other's add little power
MAX_EVENTS = 200_000  # per side
MATCH_SHARE = 0.02  # of the test's false alarms; small, since the probability of a mismatch is approximate
TELLING = 3.5  # standard deviations by which a column alone must differ to be named
MAX_NAMED = 5


def two_sample_test(
    observed: Samples,
    blocks: Sequence[Samples],
    model: Discriminator,
    scores: Callable[[np.ndarray], np.ndarray],
    match: float,
    seed: int,
) -> FitTest:
    """Compare the data with events simulated close to the estimate.

    Args:
        scores: Gives for some events the statistics (n, k) whose means the fit has matched.
        match: The probability of the mismatch that remains in them, as at a bound. It joins the p-value.
    """
    rng = seeds.generator(seed, "fit test")
    simulated = Samples.concatenate([b[scattered(len(b), -(-MAX_EVENTS // len(blocks)))] for b in blocks])
    limit = min(MAX_RATIO * min(len(observed), len(simulated)), MAX_EVENTS)
    (p_train, p_test), (q_train, q_test) = (
        side[rng.choice(len(side), min(limit, len(side)), replace=False)].split(rng)
        for side in (observed, simulated)
    )
    events = np.concatenate([p_train.values, q_train.values])
    numbers = np.arange(len(events))
    labels = np.where(numbers < len(p_train), 1.0, -1.0)[:, None]
    weights = balanced_weights(p_train, q_train)
    examples = Examples(events, labels, weights, numbers, reference=events[:REFERENCE_EVENTS])
    network = CrossFit(model, examples, seeds.derive(seed, "fit test network"))
    statistic, *_ = fit_statistic(examples, network)
    tested = np.concatenate([p_test.values, q_test.values])
    outputs = statistic(tested).numpy()
    if not np.ptp(outputs):  # nothing was learnt, but the network's own output still makes a valid test
        outputs = network(tested).double().numpy()
    fitted = np.column_stack([np.ones(len(tested)), scores(tested)])
    remainder = outputs - fitted @ np.linalg.lstsq(fitted, outputs, rcond=1e-6)[0]
    # With few distinct events, the scores can span every function. Then nothing is left to test.
    left = remainder.std() > 1e-3 * outputs.std()
    separation = _separation(p_test, q_test, remainder)[0] if left else -np.inf
    p_value = float(min(norm.sf(separation) / (1 - MATCH_SHARE), match / MATCH_SHARE, 1))

    def shapes(chunk: torch.Tensor) -> torch.Tensor:
        scaled = statistic.scaler(chunk).flatten(1)
        return torch.cat([scaled, scaled.abs(), (scaled.abs() - 1).abs()], dim=1)

    if len(observed.event_shape) > 1:
        return FitTest(p_value, [])
    differences = _separation(p_test, q_test, in_chunks(shapes, tested).double().numpy())
    telling = np.abs(differences).reshape(3, -1).max(axis=0)
    return FitTest(
        p_value, [observed.label(c) for c in np.argsort(-telling)[:MAX_NAMED] if telling[c] > TELLING]
    )


def _separation(p: Samples, q: Samples, values: np.ndarray) -> np.ndarray:
    """The difference of weighted means in standard deviations, per column of values for p, then q.

    A small sample, or one with a few heavy weights, may lack the very events that make its mean noisy. So
    each side has at least the variance that both together show, for events as heavy as its heavier ones.
    """
    shares = [side.event_weights / side.event_weights.sum() for side in (p, q)]
    pooled = np.concatenate([np.abs(own) / (own @ own) for own in shares])
    values = values - pooled @ values / pooled.sum()
    common, difference, variance = pooled @ values**2 / pooled.sum(), 0, np.finfo(float).tiny
    for sign, side, own, part in zip((1, -1), (p, q), shares, np.split(values, [len(p)]), strict=True):
        heavy = np.abs(own).sum() * np.abs(own) @ own**2 / (own @ own)
        measured = own**2 @ part**2 * (side.weights is not None)
        difference, variance = difference + sign * own @ part, variance + np.maximum(heavy * common, measured)
    return difference / np.sqrt(variance)
