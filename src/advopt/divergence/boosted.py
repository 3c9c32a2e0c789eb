"""The family of boosted trees (Eq. 5), whose capacity is their number, and Algorithm 2."""

from typing import Literal

import numpy as np

from advopt import seeds
from advopt.divergence.boosters import BOOSTERS, Enough, Library
from advopt.divergence.capacity import LOG_2, capacity_of, size_at
from advopt.divergence.checks import check_count, check_option, check_share
from advopt.divergence.family import Family, Logits, Member, coin_toss, shares
from advopt.errors import import_extra
from advopt.samples import Samples

Capacity = Literal["log", "linear", "full"]

MAX_DEPTH = 16  # CatBoost's limit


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
        varying = np.flatnonzero(np.ptp(events, axis=0) > 0)
        if not len(varying):
            return coin_toss
        # The libraries take values below 1e-35 for zero, and CatBoost rounds to float32.
        centre = np.median(events[:, varying], axis=0)
        scale = np.abs(events[:, varying] - centre).mean(axis=0)

        def features(values: np.ndarray) -> np.ndarray:
            return (values.reshape(len(values), -1)[:, varying] - centre) / scale

        # In units of one event of the smaller sample, whose noise is what the trees must not fit.
        weights = np.concatenate([shares(p), shares(q)]) * min(p.effective_size, q.effective_size)
        booster = BOOSTERS[self.library](self.trees, self.depth, self.learning_rate)
        labels = np.arange(len(events)) < len(p)
        logits = booster.grow(features(events), labels, weights, enough, seeds.derive(seed, "trees") % 2**31)
        return lambda values: logits(features(values))
