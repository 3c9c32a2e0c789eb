"""Tables of bins: what fills them, and their chi-squared."""

import json

import numpy as np
import pytest
from chance import SIGMAS
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from advopt import AVO, Histogram, Histograms, Ragged, Samples, calibrate
from advopt.errors import InputError, SimulatorError

EDGES = np.array([0, 1, 2, 4.0])
WIDTHS = np.diff(EDGES)


def table(name="t", edges=EDGES, values=(0.2, 0.3, 0.4), errors=(0.1, 0.1, 0.1), **settings):
    return Histogram(name, edges, values, errors, **{"normalization": "event", "density": False} | settings)


@given(st.lists(st.lists(st.floats(-1, 3.99), max_size=8), min_size=1, max_size=10))
def test_lists_are_counted_as_numpy_counts_them(events):
    expected = [np.histogram(event, EDGES)[0] for event in events]
    for columns in ({"x": events}, {"n": np.zeros(len(events)), "x": events}):
        assert np.array_equal(Histograms(table("x")).counts(Samples.of(columns)), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_bin_holds_its_lower_edge_only_and_gaps_hold_nothing(dtype):
    tables = Histograms(table(edges=[[0.1, 0.7], [0.7, 2], [3, 4]]))
    counts = tables.counts(Samples(np.array([0.1, 0.7, 2, 2.5, 3, 4], dtype)))
    assert counts.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0], [0, 0, 0], [0, 0, 1], [0, 0, 0]]


def test_a_thinned_list_keeps_its_multiplicity():
    counts = Histograms(table()).counts(Samples.of_lists([np.linspace(0, 3.999, 4000)]))
    assert counts[0] == pytest.approx([1000, 1000, 2000], rel=0.01)


def test_a_mean_is_that_of_the_number_or_of_the_sum_of_the_list():
    tables = Histograms([Histogram(name, [90, 92], [1], [1], normalization="mean") for name in "nx"])
    assert tables.counts(Samples.of({"n": [3, 5], "x": [[1, 2], []]})).tolist() == [[3, 3], [5, 0]]


def test_predictions_are_in_the_tables_units_and_the_jacobian_is_their_derivative():
    tables = Histograms(
        [table("a", density=True), table("b", values=(5, 3, 1), normalization="area", density=True)]
    )
    counts = np.array([1, 2, 4, 0.1, 0.1, 0.3])
    assert tables.predict(counts) == pytest.approx([1, 2, 2, 2, 2, 3])
    steps = (tables.predict(counts + 1e-7 * np.eye(6)) - tables.predict(counts)) / 1e-7
    assert tables.jacobian(counts) == pytest.approx(steps.T, abs=1e-4)
    assert not tables.predict(np.zeros(6)).any()
    assert np.isfinite(tables.jacobian(np.zeros(6))).all()


@pytest.mark.parametrize("spread", ["poisson", "multinomial", "rounded"])
def test_a_shape_gives_neymans_chi_squared_however_its_errors_are_published(spread):
    counts, expected = np.array([230.0, 290, 480]), np.array([0.25, 0.25, 0.5])
    shares = counts / 1000
    covariance = (np.diag(shares) - (spread != "poisson") * np.outer(shares, shares)) / 1000
    covariance /= np.outer(WIDTHS, WIDTHS)
    covariance = covariance.round(7) if spread == "rounded" else covariance
    tables = Histograms(Histogram("t", EDGES, shares / WIDTHS, normalization="area", covariance=covariance))
    comparison = tables.compare(tables.predict(expected), np.zeros((3, 3)))
    assert comparison.chi2 == pytest.approx(((counts - 1000 * expected) ** 2 / counts).sum(), rel=2e-3)
    assert comparison.ndf == 2


def test_chi_squared_of_weighted_events_follows_its_distribution():
    rng, edges = np.random.default_rng(0), np.linspace(0, 1, 6)
    truth = np.full(5, 0.6)
    p_values = []
    for _ in range(300):
        tables = [
            table("x", edges, truth + rng.normal(0, 0.01, 5), [0.01] * 5),
            table("u", edges, 7 + rng.normal(0, 0.2, 5), [0.2] * 5, normalization="area"),
        ]
        sizes = 3 * rng.poisson(1, 2000)  # a list's entries are correlated through its length
        events = {"u": rng.random(2000), "x": Ragged(sizes, rng.random(sizes.sum()))}
        p_values.append(Histograms(tables).compare_events(events, rng.exponential(1, 2000)).p_value)
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_a_bin_that_no_simulated_event_reaches_has_the_noise_of_the_entries_that_the_data_expect():
    tables = Histograms(table(values=[0.46, 0.5, 0.04], errors=[1e-4] * 3, density=False))
    comparison = tables.compare_events(np.repeat([0.5, 1.5], 50))
    assert comparison["t"].prediction_errors[2] == pytest.approx(4**0.5 / 100, rel=0.01)


def test_the_test_of_sparse_counts_has_its_false_alarm_rate():
    rng, edges = np.random.default_rng(0), np.linspace(0, 12, 61)

    def p_value():
        counts = Histogram("x", edges, np.histogram(rng.exponential(1, 200), edges)[0], normalization="area")
        return Histograms(counts).compare_events(rng.exponential(1, 5000)).p_value

    alarms = sum(p_value() < 0.1 for _ in range(400))
    assert 40 - SIGMAS * 6 < alarms < 40 + SIGMAS * 6


def test_theory_weights_and_fitted_parameters_in_the_totals():
    tables = Histograms([table("a", values=[1, 1, 1], errors=[0.3] * 3, weight=5), table("b", weight=0)], 0.4)
    comparison = tables.compare(np.zeros(6), np.diag([0.25] * 6), fitted=1)
    assert (comparison.chi2, comparison.ndf) == (pytest.approx(6), 2)
    assert comparison.p_value == pytest.approx(np.exp(-3))
    assert comparison["a"].errors == pytest.approx([0.5] * 3)
    assert "not fitted" in str(comparison).splitlines()[3]


def test_missing_and_empty_bins_are_left_out_and_asymmetric_errors_averaged():
    kept = table(edges=range(5), values=[1, np.nan, 0, 0], errors=[[-0.1, 0.3], [1, 1], [0, 0], [0, 2]])
    assert kept.edges.tolist() == [[0, 1], [3, 4]]
    assert kept.errors == pytest.approx([0.2, 1])


@pytest.mark.parametrize("scale", [1, 100, 0.01])
def test_correlations_as_fractions_percentages_or_covariances(scale):
    correlations = np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]])
    assert table(covariance=scale * correlations).covariance == pytest.approx(0.01 * correlations)


def test_a_covariance_across_tables_may_cover_part_of_the_errors_and_survives_storing():
    tables = Histograms([table("a", values=[1, np.nan, 2]), table("b")], 0.0, np.full((6, 6), 0.004))
    expected = np.full((5, 5), 0.004) + 0.006 * np.eye(5)
    assert tables.covariance == pytest.approx(expected)
    assert Histograms.restore(json.loads(json.dumps(tables.identity()))).covariance == pytest.approx(expected)


@pytest.mark.parametrize(("values", "density"), [([0.2, 0.3, 0.5], False), ([0.2, 0.3, 0.25], True)])
def test_a_unit_area_shows_whether_values_are_densities(values, density):
    assert table(values=values, normalization="area", density=None).density is density
    with pytest.raises(InputError, match="add up to"):
        table(values=values, normalization="area", density=not density)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"errors": [0.1, 0, 0.1]}, "from 1 to 2 has the error 0"),
        ({"errors": [0.1, np.nan, 0.1]}, "has the error nan"),
        ({"errors": None}, "neither errors nor"),
        ({"edges": [0, 1, 2]}, "need 4 edges"),
        ({"edges": [[0, 1], [0.5, 2], [2, 3]]}, "overlap"),
        ({"edges": [0, 1, 2, np.inf]}, "finite"),
        ({"density": None}, "say with `density`"),
        ({"normalization": "unit"}, "one of"),
        ({"normalization": "mean"}, "single value"),
        ({"weight": -1}, "weight"),
        ({"weight": 0}, "nothing to fit"),
        ({"covariance": np.eye(2)}, "shape"),
        ({"covariance": 4 * np.eye(3)}, "units"),
        ({"covariance": np.ones((3, 3))}, "not positive definite"),
        ({"covariance": np.triu(np.ones((3, 3)))}, "not symmetric"),
    ],
)
def test_unusable_tables_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        Histograms(table(**settings))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"weights": [1]}, "own `weight`"),
        ({"method": AVO()}, "AVO needs observed events"),
        ({"space": dict.fromkeys("abcd", (0, 1))}, "degrees of freedom"),
    ],
)
def test_what_cannot_fit_tables_is_refused_before_simulating(settings, cause):
    with pytest.raises(InputError, match=cause):
        calibrate(pytest.fail, [table()], **{"space": {"mu": (0, 1)}, "budget": 100_000} | settings)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"observable": "mass"}, r"'mass'.*\['x', 'y'\]"),
        ({"observable": 2}, "from 0 to 1"),
        ({"observable": "x", "values": [20, 30, 40]}, "90 entries per event"),
    ],
)
def test_a_table_that_the_simulator_cannot_fill_stops_the_first_block(settings, cause):
    calls = []

    def simulate(params, n, rng):
        calls.append(n)
        return {"x": rng.random(n), "y": rng.random(n)}

    with pytest.raises(SimulatorError, match=cause):
        calibrate(simulate, table(**settings), {"mu": (0, 1)}, budget=5000)
    assert len(calls) == 1
