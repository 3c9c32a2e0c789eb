"""The theory of adaptive divergences, on real discriminators and against exact values."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from chance import SIGMAS
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from advopt import (
    BoostedTrees,
    Family,
    GridSearch,
    JensenShannon,
    NestedWidths,
    Neural,
    Samples,
    adaptive_divergence,
)
from advopt.divergence.capacity import LOG_2, capacity_of, size_at
from advopt.divergence.family import Member, halves
from advopt.errors import InputError
from advopt.problems.toys import xor

XOR_EXACT = {0.05: 0.040, 0.1: 0.141, 0.2: 0.382, 0.4: 0.630}
CATBOOST = pytest.mark.skipif(not find_spec("catboost"), reason="needs the catboost extra")

ADAPTIVE = [
    pytest.param(lambda: BoostedTrees("log"), id="log"),
    pytest.param(lambda: BoostedTrees("linear"), id="linear"),
    pytest.param(lambda: BoostedTrees(library="catboost"), id="catboost", marks=CATBOOST),
    pytest.param(lambda: Neural(capacity="dropout"), id="dropout"),
    pytest.param(lambda: Neural(capacity="l2"), id="l2"),
    pytest.param(lambda: NestedWidths(7), id="nested"),
]
every_family = pytest.mark.parametrize("make", ADAPTIVE)


def normals(shift, n=3000, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(0, 1, n), rng.normal(shift, 1, n)


def xors(angle, n=3000):
    rng = np.random.default_rng(1)
    return xor({"angle": 0}, n, rng), xor({"angle": angle}, n, rng)


def exact(shift):
    """The Jensen-Shannon divergence of two unit normals."""

    def loss(x):
        return stats.norm.pdf(x) * np.logaddexp(0, shift * x - shift**2 / 2)

    return LOG_2 - integrate.quad(loss, -10, 10)[0]


class Shrunk(Family):
    """A user's family: the exact log odds of unit normals, times the capacity."""

    def train(self, p, q, capacity, seed):
        a, b = p.values.mean(), q.values.mean()
        return lambda x: capacity * (a - b) * (x[:, 0] - (a + b) / 2)


@every_family
def test_equal_distributions_give_zero_at_nearly_full_capacity(make):
    divergence = adaptive_divergence(*normals(0), family=make())
    assert 0 <= divergence.value < 0.003
    assert divergence.capacity > 0.84  # trees overfit a little, and stop at 0.90 ± 0.012


@every_family
def test_different_distributions_give_more_than_zero_and_no_more_than_jensen_shannon(make):
    divergence = adaptive_divergence(*normals(2), family=make())
    assert 5 * divergence.stderr < divergence.value < exact(2) + 3 * divergence.stderr
    assert divergence.capacity < 1


@every_family
def test_pseudo_divergences_rise_with_capacity(make):
    family, (p, q) = make(), halves(*xors(0.2, 2000), seed=0)
    members = [Member(family.train(p[0], q[0], capacity, 0), capacity) for capacity in (0, 0.4, 0.8, 1)]
    values = [member.measure(p, q).value for member in members]
    assert (np.diff(values) > -0.02).all()
    assert values[0] < values[-1] - 0.05


@pytest.mark.parametrize("family", [BoostedTrees("full"), Neural(capacity="full")], ids=["trees", "network"])
@pytest.mark.parametrize("angle", XOR_EXACT)
def test_full_capacity_matches_the_exact_values_on_xor(family, angle):
    divergence = adaptive_divergence(*xors(angle, 32_768), family=family)
    assert divergence.value == pytest.approx(XOR_EXACT[angle], rel=0.15)
    assert divergence.capacity == 1


@pytest.mark.parametrize("library", ["lightgbm", pytest.param("catboost", marks=CATBOOST)])
def test_algorithm_2_stops_at_the_tree_that_algorithm_1_finds(library):
    family = BoostedTrees("linear", trees=20, library=library)
    fast = adaptive_divergence(*xors(0.15), family=family)
    slow = adaptive_divergence(*xors(0.15), family=GridSearch(family, step=1 / 20))
    assert 0 < fast.capacity < 1
    assert (fast.capacity, fast.value) == pytest.approx((slow.capacity, slow.value), rel=1e-3)


def test_algorithm_2_with_logarithmic_capacity_agrees_with_algorithm_1():
    fast = adaptive_divergence(*xors(0.15), family=BoostedTrees("log"))
    slow = adaptive_divergence(*xors(0.15), family=GridSearch(BoostedTrees("log"), step=0.01))
    assert (fast.capacity, fast.value) == pytest.approx((slow.capacity, slow.value), abs=0.015)


@pytest.mark.parametrize("capacity", ["dropout", "l2"])
def test_algorithms_3_and_4_agree_with_algorithm_1(capacity):
    family = Neural(capacity=capacity)
    fast = adaptive_divergence(*xors(0.2), family=family)
    slow = adaptive_divergence(*xors(0.2), family=GridSearch(family, step=0.1))
    assert fast.capacity == pytest.approx(slow.capacity - 0.05, abs=0.12)  # the grid rounds up to its step
    assert fast.value == pytest.approx(slow.value, abs=0.04)
    assert fast.training == pytest.approx((1 - fast.capacity) * LOG_2, abs=0.04)  # Eq. 9


def test_boosting_really_stops(monkeypatch):
    import lightgbm

    calls, update = [], lightgbm.Booster.update
    monkeypatch.setattr(lightgbm.Booster, "update", lambda *a, **k: calls.append(1) or update(*a, **k))
    divergence = adaptive_divergence(*normals(5), family=BoostedTrees("linear"))
    assert len(calls) == round(100 * divergence.capacity) < 10


def test_a_users_family_meets_the_threshold_that_it_is_given():
    found = []
    for tau in (lambda c: 1 - c, lambda c: (1 - c) ** 3):
        divergence = adaptive_divergence(*normals(2), family=GridSearch(Shrunk(), 0.002, tau))
        assert divergence.training == pytest.approx(tau(divergence.capacity) * LOG_2, abs=0.005)
        found.append(divergence.capacity)
    assert (
        found[1]
        < found[0]
        == pytest.approx(adaptive_divergence(*normals(2), family=Shrunk()).capacity, abs=0.05)
    )


def test_the_standard_error_is_the_scatter_around_the_exact_value():
    runs = [
        adaptive_divergence(*normals(1, seed=seed), family=JensenShannon(Shrunk())) for seed in range(200)
    ]
    pulls = [(run.value - exact(1)) / run.stderr for run in runs]
    assert np.mean(pulls) == pytest.approx(0, abs=0.25)
    assert np.std(pulls) == pytest.approx(1, abs=0.15)


def signed(mean, n, rng):
    """A unit normal, written as itself plus a bump minus that bump."""
    kind = rng.choice(3, n, p=[0.6, 0.2, 0.2])
    values = np.where(kind == 0, rng.normal(mean, 1, n), rng.normal(mean + 1, 0.5, n))
    return Samples(values, np.where(kind == 2, -1.0, 1.0))


@pytest.mark.parametrize("make", [ADAPTIVE[0], ADAPTIVE[2], ADAPTIVE[3]])
def test_weights_decide_the_distribution(make):
    family, rng = JensenShannon(make()), np.random.default_rng(2)
    p, q = normals(0.7, 6000)
    assert adaptive_divergence(p, Samples(q, 1e-9 * np.exp(-0.7 * q)), family=family).value < 0.003
    assert adaptive_divergence(p, signed(0, 6000, rng), family=family).value < 0.003
    assert adaptive_divergence(p, signed(1, 6000, rng), family=family).value == pytest.approx(
        exact(1), abs=0.025
    )


@pytest.mark.parametrize("family", [BoostedTrees("full"), Neural(capacity="full")], ids=["trees", "network"])
class TestAwkwardSamples:
    def test_twenty_events_far_apart_do_not_look_equal(self, family):
        assert adaptive_divergence(*normals(8, n=20), family=family).value > 0.3

    def test_units_do_not_matter(self, family):
        p, q = normals(1)
        values = [
            adaptive_divergence(p * u + c, q * u + c, family=family).value for u, c in [(1e-40, 0), (1, 1e9)]
        ]
        assert values == pytest.approx([exact(1)] * 2, abs=0.025)

    def test_unequal_sizes_are_no_difference(self, family):
        p, q = normals(0, 5000)
        found = adaptive_divergence(p[:200], q, family=family)
        assert found.value <= SIGMAS * found.stderr
        assert found.stderr < 0.5 / 100**0.5  # a loss scatters by less than 0.5, and 100 events are held out

    def test_constant_events(self, family):
        assert adaptive_divergence(np.ones(50), np.ones(50), family=family).value < 1e-4
        assert adaptive_divergence(np.ones(50), np.zeros(50), family=family).value > 0.5

    def test_images(self, family):
        p, q = np.random.default_rng(0).normal(size=(2, 600, 8, 8))
        q[:, 2:4, 2:4] += 1  # a shift of 2 in all
        assert 0.5 * exact(2) < adaptive_divergence(p, q, family=family).value < exact(2) + 0.06

    def test_the_seed_decides_the_result(self, family):
        first, again, other = (
            adaptive_divergence(*normals(1, 200), family=family, seed=s) for s in (1, 1, 2)
        )
        assert first == again != other


def test_columns_are_matched_by_name():
    p, q = (pd.DataFrame({"a": x, "b": x[::-1] + 9}) for x in normals(0))
    assert adaptive_divergence(p, q[["b", "a"]], family=BoostedTrees()).value < 0.003


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    sizes=st.tuples(st.integers(20, 200), st.integers(20, 200)),
    shift=st.floats(0, 100),
    decimals=st.integers(-1, 3),
    capacity=st.sampled_from(["log", "linear", "full"]),
)
def test_any_estimate_is_within_its_bounds(sizes, shift, decimals, capacity):
    rng = np.random.default_rng(0)
    p, q = rng.normal(size=(sizes[0], 2)), rng.standard_cauchy((sizes[1], 2)) + shift
    weighted = Samples(q.round(decimals), rng.exponential(size=len(q)))
    divergence = adaptive_divergence(p.round(decimals), weighted, family=BoostedTrees(capacity))
    assert 0 <= divergence.value <= LOG_2
    assert 0 <= divergence.capacity <= 1
    assert np.isfinite([divergence.stderr, divergence.gap]).all()


@settings(derandomize=True, database=None)
@given(size=st.integers(0, 500), logarithmic=st.booleans())
def test_sizes_and_capacities_convert_both_ways(size, logarithmic):
    assert size_at(capacity_of(size, 500, logarithmic), 500, logarithmic) == size


class Broken(Family):
    def train(self, p, q, capacity, seed):
        return lambda events: events


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BoostedTrees("dropout"), "capacity must be one of"),
        (lambda: BoostedTrees(trees=0), "trees must be"),
        (lambda: BoostedTrees(c0=2), "c0 must be"),
        (lambda: Neural(capacity="log"), "capacity must be one of"),
        (lambda: Neural("l2"), "Discriminator"),
        (lambda: NestedWidths(1.5), "width must be"),
        (lambda: GridSearch(Shrunk(), step=0), "step must be"),
        (lambda: GridSearch(Shrunk(), tau=lambda c: c), "tau must be"),
        (lambda: adaptive_divergence(*normals(0), family=BoostedTrees), "an instance"),
        (lambda: adaptive_divergence(*normals(0), family=Broken()), "one number for each"),
        (lambda: adaptive_divergence(*normals(0), seed=-1), "seed"),
        (lambda: adaptive_divergence(*normals(0, n=19)), "at least 20"),
        (lambda: adaptive_divergence(np.ones((30, 2)), np.ones((30, 3))), "shape"),
        (lambda: adaptive_divergence(np.ones(30), Samples(np.ones(30), -np.ones(30))), "positive"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("library", ["lightgbm", pytest.param("catboost", marks=CATBOOST)])
class TestTreeLibraries:
    @pytest.mark.parametrize(("code", "dtype"), [(3.4e38, np.float32), (-1e300, np.float64)])
    @pytest.mark.parametrize("share", [0.01, 0.6])
    def test_a_huge_code_for_missing_values_hides_nothing(self, library, code, dtype, share):
        p, q = np.array(normals(2), dtype)
        p[: int(share * len(p))] = q[: int(share * len(q))] = code
        divergence = adaptive_divergence(p, q, family=BoostedTrees("full", library=library))
        assert divergence.value == pytest.approx((1 - share) * exact(2), abs=0.035)

    def test_tiny_units_and_large_offsets_do_not_matter(self, library):
        (p, q), family = normals(1), BoostedTrees("full", library=library)
        for unit, offset in [(1e-50, 0), (1, 1e9)]:
            divergence = adaptive_divergence(p * unit + offset, q * unit + offset, family=family)
            assert divergence.value == pytest.approx(exact(1), abs=0.025)

    def test_twenty_events_are_enough_to_learn_from(self, library):
        assert (
            adaptive_divergence(*normals(8, n=20), family=BoostedTrees("full", library=library)).value > 0.3
        )

    def test_a_region_of_negative_weights_overflows_nothing(self, library):
        p, q = normals(0)
        weighted = Samples(q, np.where(q > 1, -1.0, 1.0))
        divergence = adaptive_divergence(p, weighted, family=BoostedTrees("full", library=library))
        assert np.isfinite([divergence.value, divergence.gap]).all()

    def test_nothing_is_written_or_printed(self, library, tmp_path, monkeypatch, capfd):
        monkeypatch.chdir(tmp_path)
        adaptive_divergence(*normals(1, n=100), family=BoostedTrees(library=library))
        assert (list(tmp_path.iterdir()), *capfd.readouterr()) == ([], "", "")


def test_deep_trees_reserve_no_more_leaves_than_there_are_events(monkeypatch):
    """LightGBM keeps a histogram of every column for each: 2**16 of them take 110 MB a column."""
    import lightgbm

    leaves, booster = [], lightgbm.Booster
    monkeypatch.setattr(
        lightgbm, "Booster", lambda s, data: leaves.append(s["num_leaves"]) or booster(s, data)
    )
    assert adaptive_divergence(*normals(5, n=200), family=BoostedTrees(depth=16)).value > 0.1
    assert leaves == [200]
