"""Simulators that return histograms, against the errors of an unbinned fit."""

from functools import partial

from chance import SEED, assert_found, generator
from tabulating import SPACE, TRUTH, filled, limits

import advopt

OBSERVED, BUDGET = 20_000, 200_000


def test_tables_of_the_same_events_do_not_shrink_the_errors():
    observed = filled(TRUTH, OBSERVED, generator(0), copies=9, prefix="/REF/TOY/")
    result = advopt.calibrate(partial(filled, copies=9), observed, SPACE, budget=BUDGET, seed=SEED)
    assert_found(result, TRUTH, limits(OBSERVED, BUDGET))
