"""Upper limits by CLs (Read 2002): the value of μ at which

    CLs = P(q̃ ≥ observed | μ) / P(q̃ ≥ observed | null)

falls to 1 − level. An expected limit puts a quantile of q̃ under the null in place of the observed value.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import special

from advopt import seeds
from advopt.inference.hypotheses import FEW_EVENTS, TIE, Hypotheses
from advopt.inference.laws import Law, importance_sample

BAND = np.arange(-2.0, 3)  # the expected limits' quantiles, in standard deviations
SHARES = (1, 1, 2 / 3, 1 / 3, 0, 0, -0.5, -1.5)  # of the signal, in the laws that toys are drawn from
DEFICITS = np.concatenate(
    [np.linspace(1, 0, 11), -np.geomspace(0.1, 1000, 30)]
)  # shares that data may suggest
TOYS = 200  # from each law; the noise of a limit is then about 1%
MOST_VALUES = 30  # that are tested for one limit; about three are needed


@torch.no_grad()
def upper_limits(tests: Hypotheses, level: float, expected: bool, calculator: str, seed: int) -> list[float]:
    """The observed limit or the five expected ones, in own units; infinite beyond the range."""
    point = tests.background if expected else tests.best
    toys = calculator == "toys" or (calculator == "auto" and tests.events(point) < FEW_EVENTS)

    def test(value: float) -> np.ndarray:
        unit = min(tests.parameter.encode(value), 1.0)
        return _from_toys(tests, unit, seed) if toys else _asymptotic(tests, unit, not expected)

    first = max(tests.value(tests.scale), -math.inf if expected else float(np.quantile(tests.draws, level)))
    scan = _Scan(test, tests.value(tests.null), first, tests.parameter.high)
    columns = range(1, 1 + len(BAND)) if expected else [0]
    return [scan.root(column, 1 - level, 0.1 if toys else 0.01) for column in columns]


def _asymptotic(tests: Hypotheses, value: float, observed: bool = True) -> np.ndarray:
    """log CLs: observed, if that is wanted, and for the band (Cowan and others 2011)."""
    q = tests.observed(value)[0] if observed else 0.0
    asimov = max(tests.asimov.observed(value)[0], 1e-12)
    reach = math.sqrt(asimov)
    deficits = np.array([math.sqrt(q) - reach if q <= asimov else (q - asimov) / (2 * reach), *-BAND])
    return special.log_ndtr(-deficits - reach) - special.log_ndtr(-deficits)


def _from_toys(tests: Hypotheses, value: float, seed: int) -> np.ndarray:
    """The same from toys. Some are drawn near the observed data, however unlikely either hypothesis is."""
    observed, point = tests.observed(value)
    null, signal = Law.at(tests.fitter, tests.background), Law.at(tests.fitter, point)
    logs = np.concatenate([null.towards(signal, share).log_prob(null.observed[None]) for share in DEFICITS])
    nearest = DEFICITS[np.argmax(logs > logs.max() - 0.25)]
    laws = [null.towards(signal, share) for share in (*SHARES, *3 * [nearest])]
    data, inverse = importance_sample(laws, TOYS, seeds.generator(seed, "limit"))
    statistics = tests.exclusion(point, null.split(data)).numpy()
    observed = null.observed_among(data, statistics, observed)
    order = np.argsort(-statistics)
    falling, weights = statistics[order], [(law.log_prob(data) + inverse)[order] for law in (signal, null)]
    tails = np.logaddexp.accumulate(special.log_softmax(weights, axis=1), axis=1)
    thresholds = np.array([observed, *falling[tails[1].searchsorted(special.log_ndtr(BAND))]])
    last = (-falling).searchsorted(TIE - thresholds, "right") - 1
    logs = tails[0, last] - tails[1, last]
    return logs if last.min() >= 0 else np.where(last >= 0, logs, _asymptotic(tests, value))


class _Scan:
    """Values of μ with their log CLs, which are added where a root needs them.

    It interpolates the z at which 2 Φ(−z) = CLs, since that is about proportional to the signal.
    """

    def __init__(self, test: Callable[[float], np.ndarray], null: float, first: float, high: float) -> None:
        self.test, self.null, self.first, self.high = test, null, first, high
        self.heights: dict[float, Sequence[float]] = {null: [0.0] * (1 + len(BAND))}

    def root(self, column: int, size: float, tolerance: float) -> float:
        """Where CLs falls to `size`, from a tested value whose z is within a relative tolerance."""
        target, value = -special.ndtri(size / 2), self.first
        for _ in range(MOST_VALUES):
            if value not in self.heights:
                logs = self.test(value).clip(max=0) - math.log(2)
                self.heights[value] = -special.ndtri_exp(logs)
            values = np.array(sorted(self.heights))
            misses = np.array([self.heights[tested][column] for tested in values]) / target - 1
            if misses[-1] < 0:
                if values[-1] >= self.high:
                    return math.inf
                growth = np.clip(1 / max(1 + misses[-1], 0.1), 1 + tolerance, 3)
                value = min(self.null + growth * (values[-1] - self.null), self.high)
                continue
            pair = np.flatnonzero(misses < 0)[-1] + np.arange(2)
            (low, high), value = values[pair], float(np.interp(0, misses[pair], values[pair]))
            if high - low < tolerance * (value - self.null) or np.abs(misses[pair]).min() < tolerance / 10:
                break
            # A step just past the root closes the bracket from its far side.
            nudge = 0.3 * tolerance * (value - self.null) * np.sign(low + high - 2 * value)
            value = float(np.clip(value + nudge, low + (high - low) / 50, high - (high - low) / 50))
        return value
