"""The update rules against the formulas of the paper, and the utilities that they are given."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from advopt.search.discrete import Bernoulli, Categorical
from advopt.search.ranking import rank_weights, utilities
from advopt.search.rules import RULES

P = np.array([[0.7, 0.2, 0.1], [0.25, 0.25, 0.5]])
DRAWS, FITNESS = np.array([[0, 2], [2, 1]]), np.array([0.5, -2.0])
SCORES = np.eye(3)[DRAWS] - P  # Eq. 6: (draw, variable, value)
OWN = P[[0, 1], DRAWS][..., None]


@pytest.mark.parametrize(
    ("rule", "terms"),
    [("search", SCORES), ("natural", SCORES / P), ("equation7", SCORES * P), ("variational", SCORES * OWN)],
)
def test_each_rule_on_a_categorical(rule, terms):
    distribution = Categorical([3, 3])
    distribution.assign(P)
    (direction,) = RULES[rule](distribution, torch.from_numpy(DRAWS).double(), torch.from_numpy(FITNESS))
    np.testing.assert_allclose(direction, np.tensordot(FITNESS, terms, 1))


@pytest.mark.parametrize(("rule", "expected"), [("search", 0.5), ("equation7", 2), ("variational", 0.25)])
def test_each_rule_on_a_fair_switch(rule, expected):
    one = torch.ones(1, dtype=torch.float64)
    assert RULES[rule](Bernoulli(1), one[None], one)[0].item() == pytest.approx(expected)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([-3.0, 0.0, 1.0, 2.5, 1e300, np.inf]), min_size=4, max_size=30))
def test_utilities_add_up_to_zero_and_follow_only_the_order(values):
    losses = np.array(values)
    weights = utilities(losses)
    assert weights.sum() == pytest.approx(0, abs=1e-12)
    np.testing.assert_array_equal(weights[:, None] > weights, losses[:, None] < losses)
    np.testing.assert_array_equal(weights, utilities(np.cbrt(losses) - 7))


def test_distinct_losses_get_the_rank_weights():
    np.testing.assert_allclose(
        utilities(np.array([3.0, 1, 4, 2, 5])), rank_weights(5)[[2, 0, 3, 1, 4]], atol=1e-15
    )
