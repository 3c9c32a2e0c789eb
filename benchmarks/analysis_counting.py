"""Counting a few events over a known background, where CLs (Read 2002) is a ratio of Poisson sums.

CLs(s) = P(N ≤ n | s + b) / P(N ≤ n | b)
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, stats

import advopt

BACKGROUNDS = (0.5, 3, 10)
FORMS = ("table", "events")
COUNTS = 11  # from 0 to 10 observed events
HIGHEST = 40  # of s; the largest limit is 16.5
STORED = 50_000


class Count(NamedTuple):
    observed: int
    background: float

    def upper_limit(self):
        def excess(s):
            both, alone = stats.poisson.cdf(self.observed, [s + self.background, self.background])
            return both / alone - 0.05

        return optimize.brentq(excess, 0, HIGHEST)

    def expected_limits(self):
        """The limits at the background's quantiles, from −2 to 2 sigma."""
        counts = stats.poisson.ppf(stats.norm.cdf(np.arange(-2, 3)), self.background)
        return [Count(int(count), self.background).upper_limit() for count in counts]


def counting(seed, background=3, form="table"):
    """`seed % 11` events: in a table of one bin, or as "events" whose only column tells nothing."""
    rng, count = np.random.default_rng(seed), seed % COUNTS

    def events(n):
        return pd.DataFrame({"x": rng.random(n)})

    processes = [
        advopt.Process(events(STORED), rate=lambda p: p["s"], name="signal"),
        advopt.Process(events(STORED), rate=background, name="background"),
    ]
    if form == "table":
        table = advopt.Histogram("count", [0, 1], [count], normalization="absolute", observable="x")
        observed = advopt.Histograms(table)
    else:
        observed = events(count)
    channel = advopt.Channel("count", processes, observed)
    arguments = {"channels": [channel], "space": {"s": (0, HIGHEST)}, "budget": 0, "seed": seed}
    return arguments, Count(count, background)
