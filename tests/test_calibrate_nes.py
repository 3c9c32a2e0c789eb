"""`calibrate(method=NES())` on a simulator with a real, an integer and a switch."""

import numpy as np
import pytest
from chance import SIGMAS

from advopt import NES, Choice, Integer, calibrate
from advopt.errors import InputError

pytestmark = pytest.mark.usually

SPACE = {"mu": (-3, 3), "trials": Integer(1, 12), "mirrored": Choice([False, True])}
TRUTH = {"mu": 1.7, "trials": 3, "mirrored": True}


def simulate(params, n, rng):
    tail = rng.exponential(size=n) * (-1 if params["mirrored"] else 1)
    return np.stack([rng.normal(params["mu"], 1, n), rng.binomial(params["trials"], 0.5, n), tail], axis=1)


def test_it_recovers_all_three_within_the_budget():
    observed = simulate(TRUTH, 10_000, np.random.default_rng(0))
    result = calibrate(simulate, observed, SPACE, budget=20_000, method=NES())
    assert result.events <= 20_000
    assert (result.params["trials"], result.params["mirrored"]) == (3, True)
    assert abs(result.params["mu"] - 1.7) < SIGMAS * result.errors["mu"]
    assert result.errors["mu"] < 0.05
    searched = [step.params for step in result.history if "lowest divergence" in step.metrics]
    assert searched[-1]["mirrored"]
    assert searched[-1]["mu"] > 0  # on so few events, the search alone scatters by about 0.4


@pytest.mark.parametrize("options", [{"family": "trees"}, {"reserve": 1.5}])
def test_bad_settings_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        NES(**options)
