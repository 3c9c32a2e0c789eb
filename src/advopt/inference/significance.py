"""The significance of an excess: Z = Φ⁻¹(1 − p), where p = P(q₀ ≥ observed | null).

Asymptotically Z = √q₀. With few events, it takes toys. Most are drawn with a signal about as significant as
the observed one, and reweighted to the null, so that a few thousand resolve a far tail.

Z is local: a parameter that means nothing under the null, such as a mass, stays at its best fit. A summary is
learnt for the peak that was found, so toys would see too little of one elsewhere to give a global Z.
"""

import math

import numpy as np
import torch
from scipy import special

from advopt import seeds
from advopt.inference.hypotheses import FEW_EVENTS, TIE, Hypotheses
from advopt.inference.laws import Law, importance_sample

TOYS = 2400  # the noise of p is then about 5%, and that of Z about 0.02
SIGNALS = 3  # toys with a signal for each without, which bounds the weights
FEWEST = 10  # effective toys in the tail, without which it is not resolved


@torch.no_grad()
def significance(tests: Hypotheses, calculator: str, seed: int) -> float:
    observed = tests.excess
    root = math.sqrt(observed) if observed > TIE else 0.0
    if calculator == "asymptotic" or not root:
        return root
    if calculator == "auto" and tests.events(tests.background) >= FEW_EVENTS:
        return root
    null = Law.at(tests.fitter, tests.background)
    laws = [null, *SIGNALS * [_matched(null, Law.at(tests.fitter, tests.best), observed)]]
    data, inverse = importance_sample(laws, TOYS // len(laws), seeds.generator(seed, "significance"))
    weights = special.log_softmax(null.log_prob(data) + inverse)
    statistics = tests.discovery(null.split(data)).numpy()
    beyond = statistics >= null.observed_among(data, statistics, observed) - TIE
    if not beyond.any():
        return root
    tail = special.logsumexp(weights[beyond])
    # Toys that repeat are those of counts, whose tail is exact however few distinct ones it has.
    effective = np.exp(2 * tail - special.logsumexp(2 * weights[beyond]))
    resolved = effective >= FEWEST or len(data) < TOYS / 2
    return max(-float(special.ndtri_exp(min(tail, 0))), 0.0) if resolved else root


def _matched(null: Law, signal: Law, statistic: float) -> Law:
    """The law with as much of the signal as gives its mean data this likelihood ratio to the null."""
    low, high = -3.0, 3.0
    for _ in range(12):
        law = null.towards(signal, 10 ** (middle := (low + high) / 2))
        (ratio,) = 2 * (law.log_prob(law.means[None]) - null.log_prob(law.means[None]))
        low, high = (middle, high) if ratio < statistic else (low, middle)
    return law
