import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from advopt import BoostedTrees, Family, Samples
from advopt.divergence.family import Divergence, coin_toss, split
from advopt.divergence.sample_size import sized_divergence
from advopt.problems.toys import xor


class Draws:
    def __init__(self, angle=0.0, weights=None):
        self.angle, self.weights, self.sizes, self.rng = angle, weights, [], np.random.default_rng(0)

    def __call__(self, size):
        self.sizes.append(size)
        events = xor({"angle": self.angle}, size, self.rng)
        return Samples(events, self.weights and self.rng.choice(self.weights, size))


def observed(size=40_000):
    rng = np.random.default_rng(1)
    return split(Samples(xor({"angle": 0}, size, rng)), rng)


class Blind(Family):
    def train(self, p, q, capacity, seed):
        return coin_toss


class Needs(Blind):
    """Its losses agree from a known size on."""

    def __init__(self, size):
        self.size = size

    def estimate(self, p, q, seed):
        gap = self.tolerance * (self.size / (len(q[0]) + len(q[1])))
        return Divergence(0.3, 0.01, 0.5, gap, 0.3 + gap)


@pytest.mark.parametrize("sizing", ["growth", "bisection"])
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(needed=st.integers(64, 20_000), most=st.integers(64, 20_000))
def test_the_search_finds_the_size_within_the_budget_and_reuses_events(sizing, needed, most):
    draws = Draws()
    sized = sized_divergence(Needs(needed), observed(), draws, most=most, sizing=sizing)
    assert sized.size <= sized.events == sum(draws.sizes) <= most
    if needed > most:
        assert (sized.status, sized.size) == ("budget", most)
    else:
        assert sized.status == "agreed"
        assert needed <= sized.size <= needed * (1.1 if sizing == "bisection" else 1.31)


def test_distant_distributions_cost_less_than_close_ones_and_less_than_at_full_capacity():
    def cost(capacity, angle):
        draws = Draws(angle)
        runs = [sized_divergence(BoostedTrees(capacity), observed(), draws, most=40_000) for _ in range(5)]
        assert all(run.status == "agreed" and run.divergence.gap <= 0.01 for run in runs)
        return np.mean([run.events for run in runs])

    assert 3 * cost("log", 0.3) < min(cost("log", 0), cost("full", 0.3))


def test_growth_ends_when_the_observed_sample_is_the_limit():
    sized = sized_divergence(BoostedTrees(), observed(200), Draws(), most=10**6)
    assert (sized.status, sized.events) == ("observed", 600)


def test_a_small_sample_that_shows_nothing_is_no_proof_of_a_match():
    sized = sized_divergence(Blind(), observed(), Draws(0.5), most=10**6)
    assert sized.divergence.gap == pytest.approx(0)
    assert sized.size > 1000


def test_weights_that_cancel_give_no_confident_answer():
    sized = sized_divergence(BoostedTrees(), observed(), Draws(weights=[0.0]), most=500)
    assert sized.status == "budget"
    assert sized.divergence.stderr >= sized.divergence.value > 0


def test_events_that_a_cut_removes_are_still_counted():
    draws = Draws()
    sized = sized_divergence(Needs(1000), observed(), lambda size: draws(size)[::4], most=10**5)
    assert (sized.status, sized.events) == ("agreed", sum(draws.sizes))
    assert sized.events / 4 == pytest.approx(sized.size, rel=0.02)
    nothing = sized_divergence(Needs(1000), observed(), lambda size: draws(size)[:0], most=10**5)
    assert (nothing.size, nothing.events) == (0, 64)


def test_signed_weights_need_more_events():
    family = BoostedTrees()
    plain = sized_divergence(family, observed(), Draws(), most=10**5)
    signed = sized_divergence(family, observed(), Draws(weights=[1.0, 1.0, 1.0, -1.0]), most=10**5)
    assert signed.status == "agreed"
    assert signed.size > 2 * plain.size
