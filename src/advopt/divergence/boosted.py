"""The family of boosted trees (Eq. 5), whose capacity is their number, and Algorithm 2."""

from typing import Literal

import numpy as np

from advopt import seeds
from advopt.data.samples import Samples
from advopt.divergence.boosters import BOOSTERS, Enough, Library
from advopt.divergence.capacity import LOG_2, capacity_of, size_at
from advopt.divergence.checks import check_count, check_option, check_share
from advopt.divergence.family import Family, Logits, Member, coin_toss, shares
from advopt.errors import import_extra

Capacity = Literal["log", "linear", "full"]

MAX_DEPTH = 16  # CatBoost's limit
UNIT_ROWS = 256  # are enough to find a column's units, where only the order of magnitude matters
SWAMPING = 1e6  # subtracting a number this many times larger leaves a float32 no digits
HUGE = 1e38  # about the largest float32


class BoostedTrees(Family):
    """Trees are added one at a time, until their training loss is low enough for their number.

    Args:
        capacity: How the number of trees sets the capacity: "log" (Eq. 11) or "linear" (Eq. 10). "full"
            always uses all of them, for the Jensen-Shannon divergence.
        trees: At full capacity.
        depth: Of each tree.
        learning_rate: The share of each tree that is added.
        c0: The threshold at capacity zero, as a share of log 2.
        library: "catboost" gives oblivious trees, and needs the extra of that name.
    """

    tolerance = 0.01  # the paper's

    def __init__(
        self,
        capacity: Capacity = "log",
        trees: int = 100,
        depth: int = 3,
        learning_rate: float = 0.1,
        c0: float = 0.25,
        library: Library = "lightgbm",
    ) -> None:
        check_option("capacity", capacity, Capacity)
        check_option("library", library, Library)
        check_count("trees", trees)
        check_count("depth", depth, most=MAX_DEPTH)
        check_share("learning_rate", learning_rate)
        check_share("c0", c0)
        if library == "catboost":
            import_extra("catboost", "catboost")
        self.capacity, self.trees, self.depth = capacity, trees, depth
        self.learning_rate, self.c0, self.library = learning_rate, c0, library

    def threshold(self, capacity: float) -> float:
        return self.c0 * (1 - capacity)

    def train(self, p: Samples, q: Samples, capacity: float, seed: int) -> Logits:
        wanted = size_at(capacity, self.trees, self.capacity == "log")
        return self._boost(p, q, lambda trees, loss: trees >= wanted, seed) if wanted else coin_toss

    def adapt(self, p: Samples, q: Samples, seed: int) -> Member:
        capacity = 1.0  # stays so if the trees run out of splits, since more of them would change nothing

        def enough(trees: int, loss: float) -> bool:
            nonlocal capacity
            reached = capacity_of(trees, self.trees, self.capacity == "log")
            if self.capacity == "full" or not self.suffices(LOG_2 - loss, reached):
                return False
            capacity = reached
            return True

        logits = self._boost(p, q, enough, seed)
        return Member(logits, capacity)

    def _boost(self, p: Samples, q: Samples, enough: Enough, seed: int) -> Logits:
        events = np.concatenate([p.flat, q.flat])
        if not (varying := (events != events[0]).any(axis=0)).any():
            return coin_toss
        centre, scale = _units(events[:, varying])

        @np.errstate(over="ignore")
        def features(values: np.ndarray) -> np.ndarray:
            return ((values.reshape(len(values), -1)[:, varying] - centre) / scale).clip(-HUGE, HUGE)

        # In units of one event of the smaller sample, whose noise is what the trees must not fit.
        weights = np.concatenate([shares(p), shares(q)]) * min(p.effective_size, q.effective_size)
        booster = BOOSTERS[self.library](self.trees, self.depth, self.learning_rate)
        labels = np.arange(len(events)) < len(p)
        logits = booster.grow(features(events), labels, weights, enough, seeds.derive(seed, "trees") % 2**31)
        return lambda values: logits(features(values))


@np.errstate(over="ignore")
def _units(events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and scale: LightGBM takes values below 1e-35 for zero, and CatBoost uses float32.

    A huge code for a missing value must set neither, however common it is, or all other values would merge.
    """
    some, median = events[:: -(-len(events) // UNIT_ROWS)], np.median(events, axis=0)
    ordinary = _middle_value(some)
    centre = np.where(np.abs(median) / SWAMPING > np.abs(ordinary), ordinary, median)
    scale = _middle_value(np.abs(some - centre))
    return centre, np.where(scale > 0, scale, 1)


def _middle_value(events: np.ndarray) -> np.ndarray:
    """Each column's upper median, with every distinct value counted once."""
    ordered = np.sort(events, axis=0)
    ranks = (np.diff(ordered, axis=0, prepend=ordered[:1]) > 0).cumsum(axis=0)
    return ordered[(2 * ranks >= ranks[-1]).argmax(axis=0), np.arange(events.shape[1])]
