"""Which combinations of a statistic's outputs are worth matching."""

import numpy as np

from advopt.divergence.examples import Examples

SIGNIFICANT = 4.0  # standard deviations by which a guess must beat chance
MIN_VARIANCE = 0.1  # a combination of targets that varies less than this is not magnified further
MAX_EXTRA = 6
CERTAIN = 0.01  # if one event leaves less variance in each main target, others could only add false roots


def learnt_directions(
    examples: Examples, guesses: np.ndarray, main: int, columns: np.ndarray | None = None
) -> np.ndarray:
    """Combinations (targets, k) that the held-out guesses clearly predict, the clearest first.

    Those of the first `main` targets come before a few of the others. Matching a combination that was not
    learnt would add noise, and could pass for information.

    Args:
        columns: Statistics (n, k) that are matched anyway. Only what the guesses add to them counts.
    """
    targets = examples.targets
    guesses = (guesses - guesses.mean(axis=0)) * examples.weights[:, None]
    if columns is not None:
        known = (columns - columns.mean(axis=0)) * examples.weights[:, None]
        guesses = guesses - known @ np.linalg.lstsq(known.T @ known, known.T @ guesses)[0]
    identity = np.eye(targets.shape[1])
    extra = identity[:, main:] - identity[:, :main] @ np.linalg.lstsq(targets[:, :main], targets[:, main:])[0]
    misses = guesses[:, :main] - targets[:, :main]
    extras = 0 if np.all(misses.var(axis=0) < CERTAIN) else MAX_EXTRA
    found = []
    for span, most in ((identity[:, :main], main), (extra, extras)):
        variances, axes = np.linalg.eigh(span.T @ (targets.T @ targets / len(targets)) @ span)
        whitened = span @ axes / np.sqrt(np.maximum(variances, MIN_VARIANCE))
        explained = whitened.T @ (guesses.T @ targets) @ whitened
        directions = whitened @ np.linalg.eigh(explained + explained.T)[1][:, ::-1]
        products = (guesses @ directions) * (targets @ directions)
        clear = products.sum(axis=0) > SIGNIFICANT * np.linalg.norm(products, axis=0)
        if columns is not None:
            # What remains of a guess also differs between the folds, alike for all events of a block.
            squares = (targets @ directions) ** 2
            scatter = products - squares * products.sum(axis=0) / np.maximum(squares.sum(axis=0), 1e-300)
            blocks = np.add.reduceat(scatter, np.flatnonzero(np.diff(examples.groups, prepend=-1)))
            clear &= products.sum(axis=0) > SIGNIFICANT * np.linalg.norm(blocks, axis=0)
        found.append(directions[:, clear][:, :most])
    return np.hstack(found)
