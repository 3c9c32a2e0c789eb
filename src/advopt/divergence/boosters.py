"""LightGBM and CatBoost behind one interface: add trees until told that there are enough."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

from advopt.divergence.family import Logits, coin_toss
from advopt.errors import import_extra

Library = Literal["lightgbm", "catboost"]

Enough = Callable[[int, float], bool]
"""Called after each tree with their number and the training loss."""

LEAF_L2 = 3.0  # shrinks leaves of a dozen events by half; CatBoost's default
MIN_LEAF = 2  # LightGBM's default of 20 learns nothing from 40 events, which would look like a perfect match
FEW_COLUMNS, FINE_BINS, COARSE_BINS = 8, 255, 63  # with more columns, fine bins cost time and fit noise
BINNING_ROWS = 65_536  # place the bins; LightGBM's 200,000 take longer to sort than the trees take to grow
MAX_SCORE = 80.0  # negative weights can push log odds up without end, and exp overflows a float32 at 88


@dataclass(frozen=True)
class Booster(ABC):
    """Both libraries run on one thread: results then repeat exactly, and do not fight torch for OpenMP."""

    trees: int
    depth: int
    learning_rate: float

    @abstractmethod
    def grow(
        self, events: np.ndarray, labels: np.ndarray, weights: np.ndarray, enough: Enough, seed: int
    ) -> Logits:
        """Fit events (n, d) with boolean labels (n,) and signed weights (n,)."""


class LightGBM(Booster):
    """The gradients are computed here: the built-in loss has negative curvature for negative weights."""

    def grow(
        self, events: np.ndarray, labels: np.ndarray, weights: np.ndarray, enough: Enough, seed: int
    ) -> Logits:
        import lightgbm

        settings = {
            "objective": "none",
            "max_depth": self.depth,
            "num_leaves": min(2**self.depth, len(events)),  # each has a histogram in memory, used or not
            "learning_rate": self.learning_rate,
            "lambda_l2": LEAF_L2,
            "min_data_in_leaf": MIN_LEAF,
            "max_bin": _bins(events),
            "bin_construct_sample_cnt": BINNING_ROWS,
            "force_col_wise": True,
            "deterministic": True,
            "num_threads": 1,
            "seed": seed,
            "verbosity": -1,
        }
        data = lightgbm.Dataset(events, params=settings).construct()
        if not any(data.feature_num_bin(column) for column in range(events.shape[1])):
            return coin_toss
        booster = lightgbm.Booster(settings, data)
        signs = np.where(labels, -1, 1).astype(np.float32)
        weights = weights.astype(np.float32)
        signed, sizes, total = signs * weights, np.abs(weights), weights.sum()
        wrong = np.full_like(weights, 0.5)  # the probability that the trees give to the other label

        def gradients(scores: np.ndarray, data: Any) -> tuple[np.ndarray, np.ndarray]:
            return signed * wrong, sizes * wrong * (1 - wrong)

        def loss(scores: np.ndarray, data: Any) -> tuple[str, float, bool]:
            odds = np.exp(np.minimum(signs * scores.astype(np.float32), MAX_SCORE))
            np.divide(odds, 1 + odds, out=wrong)
            return "loss", float(weights @ np.log1p(odds) / total), False

        for trees in range(1, self.trees + 1):
            if booster.update(fobj=gradients) or enough(trees, booster.eval_train(loss)[0][2]):
                break
        return lambda values: np.asarray(booster.predict(values, raw_score=True, num_threads=1))


class CatBoost(Booster):
    """Oblivious trees. CatBoost refuses negative weights, so such an event trains as one of the other sample.

    That keeps the sign of the log odds and shrinks their size, so the divergence comes out somewhat low.
    """

    def grow(
        self, events: np.ndarray, labels: np.ndarray, weights: np.ndarray, enough: Enough, seed: int
    ) -> Logits:
        model = import_extra("catboost", "catboost").CatBoostClassifier(
            iterations=self.trees,
            depth=self.depth,
            learning_rate=self.learning_rate,
            l2_leaf_reg=LEAF_L2,
            border_count=_bins(events) - 1,
            thread_count=1,
            random_seed=seed,
            allow_writing_files=False,
            logging_level="Silent",
        )
        stopper = SimpleNamespace(
            after_iteration=lambda info: not enough(info.iteration, info.metrics["learn"]["Logloss"][-1])
        )
        targets = (labels ^ (weights < 0)).astype(int)
        model.fit(events, targets, sample_weight=np.abs(weights), callbacks=[stopper])
        return lambda values: model.predict(values, prediction_type="RawFormulaVal", thread_count=1)


BOOSTERS: dict[str, Callable[[int, int, float], Booster]] = {"lightgbm": LightGBM, "catboost": CatBoost}


def _bins(events: np.ndarray) -> int:
    return FINE_BINS if events.shape[1] <= FEW_COLUMNS else COARSE_BINS
