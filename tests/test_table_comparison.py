"""The chi-squared of a small simulated sample against far more precise data."""

import numpy as np
import pytest
from chance import SIGMAS, generator
from scipy import stats

from advopt import Histogram, Histograms

TRIALS, EVENTS = 300, 500


@pytest.mark.parametrize(("normalization", "reach"), [("area", 2), ("area", 3.5), ("event", 2)])
def test_a_right_model_is_rejected_no_more_often_than_chance_allows(normalization, reach):
    rng, edges, law = generator(0), np.linspace(-reach, reach, 25), stats.truncnorm(-reach, reach)
    shares = np.diff(law.cdf(edges))
    table = Histogram("x", edges, shares, (shares / 1e7) ** 0.5, normalization=normalization, density=False)
    p_values = np.array(
        [Histograms(table).compare_events(law.rvs(EVENTS, rng)).p_value for _ in range(TRIALS)]
    )
    assert np.mean(p_values < 0.1) < 0.1 + SIGMAS * (0.09 / TRIALS) ** 0.5
    assert Histograms(table).compare_events(law.rvs(EVENTS, rng) / 2).p_value < 1e-6
