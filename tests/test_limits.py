"""Limits, significances, impacts and toys, on models whose answers are known."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from binned import counting, fitted, vector
from chance import SIGMAS, generator
from scipy import optimize, special, stats

from advopt import Channel, Choice, Process, Real, Result, calibrate
from advopt.errors import InputError, StoreError
from advopt.result.yields import Yields

BAND = np.arange(-2, 3)
NUISANCE = Real(-5, 5, prior=stats.norm())


def exact_limit(observed, background, size=0.05):
    def log_cls(signal):
        return np.subtract(*stats.poisson.logcdf(observed, [background + signal, background]))

    return optimize.brentq(lambda signal: log_cls(signal) - np.log(size), 0, 100)


@pytest.fixture(scope="module")
def normal():
    """A million events, so that mu = 2 ± 1 (statistics) ± 2 (wide) ± 1 (narrow, after its control bin)."""

    def counts(p):
        return 1e6 + 1e3 * torch.cat([p["mu"] + 2 * p["wide"] - 2**0.5 * p["narrow"], p["narrow"]], dim=1)

    observed = [1e6 + 1e3 * (2 - 2**0.5 / 2), 1e6 + 1e3]
    return fitted(counts, observed, {"mu": (-20, 20), "narrow": NUISANCE, "wide": NUISANCE}, snapshots=10)


@pytest.mark.parametrize(("observed", "background"), [(0, 0), (1, 0), (3, 0.5), (10, 3), (0, 10), (2, 20)])
def test_a_counting_experiment_gets_the_exact_cls_limit(observed, background):
    limit = counting(observed, background).upper_limit("s")
    assert limit == pytest.approx(exact_limit(observed, background), rel=0.02)


def test_so_does_a_channel_of_stored_events_and_its_toys_cover():
    events = generator(1).random((3, 2000))
    processes = [Process(events[0], rate=lambda p: p["s"]), Process(events[1], rate=3)]
    result = calibrate(channels=[Channel("all", processes, events[2, :2])], space={"s": (0, 80)}, budget=0)
    assert result.upper_limit("s") == pytest.approx(exact_limit(2, 3), rel=0.03)
    assert abs(result.toys(truth={"s": 40}).summary["pull rms"]["s"] - 1) < SIGMAS / 600**0.5


def test_the_band_another_level_and_the_significance_of_counts_are_exact():
    result, counts = counting(14, 3), stats.poisson.ppf(stats.norm.cdf(BAND), 3)
    assert result.expected_limits("s") == pytest.approx([exact_limit(n, 3) for n in counts], rel=0.02)
    assert result.upper_limit("s", 0.9) == pytest.approx(exact_limit(14, 3, 0.1), rel=0.02)
    assert result.significance("s") == pytest.approx(stats.norm.isf(stats.poisson.sf(13, 3)), abs=0.02)
    assert result.significance("s", calculator="asymptotic") ** 2 == pytest.approx(28 * np.log(14 / 3) - 22)
    assert counting(1, 3).significance("s") == 0


@pytest.mark.parametrize(("calculator", "tolerance"), [("asymptotic", 0.003), ("toys", 0.01 * SIGMAS)])
def test_a_normal_measurement_with_nuisances_gets_the_closed_forms(normal, calculator, tolerance):
    error = 6**0.5
    limits = [z + stats.norm.isf(0.05 * stats.norm.cdf(z)) for z in (2 / error, *BAND)]
    found = [
        normal.upper_limit("mu", calculator=calculator),
        *normal.expected_limits("mu", calculator=calculator),
    ]
    assert found == pytest.approx(error * np.array(limits), rel=tolerance)
    assert normal.significance("mu", -10, calculator=calculator) == pytest.approx(12 / error, rel=tolerance)


def test_asymptotic_limits_with_noisy_templates_are_those_of_pyhf():
    """pyhf 0.7.6 gave these numbers, with a staterror on the background."""
    result = fitted(
        lambda p: p["mu"] * vector(12, 11) + vector(50, 52), [65, 60], {"mu": (0, 10)}, vector(3, 7) ** 2
    )
    pyhf = [2.0397, 0.5754, 0.779, 1.095, 1.5507, 2.1234]
    assert [result.upper_limit("mu"), *result.expected_limits("mu")] == pytest.approx(pyhf, rel=0.002)


@pytest.mark.parametrize("log", [False, True])
def test_a_log_normal_prior_is_a_normal_measurement_of_the_logarithm(log):
    prior = stats.lognorm(0.2, scale=np.exp(0.2**2))  # its mode is 1
    factor = fitted(lambda p: p["s"] + 100 * p["k"], [130], {"s": (0, 200), "k": Real(0.3, 3, log, prior)})
    power = fitted(lambda p: p["s"] + 100 * (0.2 * p["a"]).exp(), [130], {"s": (0, 200), "a": NUISANCE})
    assert factor.expected_limits("s") == pytest.approx(power.expected_limits("s"), rel=0.003)
    assert factor.upper_limit("s", calculator="toys") == pytest.approx(
        power.upper_limit("s"), rel=0.01 * SIGMAS
    )


def test_the_significance_of_a_peak_of_unknown_mass_is_local():
    places, width = torch.linspace(0, 1, 25, dtype=float), 0.05

    def counts(p):
        return 1000 + p["s"] * (-0.5 * ((places - p["mass"]) / width) ** 2).exp()

    result = fitted(counts, counts({"s": 90, "mass": 0.4}).round(), {"s": (0, 300), "mass": (0.1, 0.9)})
    local = float(np.sqrt(2 * special.kl_div(counts({"s": 90, "mass": 0.4}).numpy(), 1000).sum()))
    assert result.significance("s") == pytest.approx(local, abs=0.03)  # the counts are rounded
    assert result.significance("s", calculator="toys") == pytest.approx(local, abs=0.1)


def test_a_limit_beyond_the_range_is_never_its_bound():
    result = counting(3, 3, high=5)
    with pytest.raises(InputError, match="Raise the upper end"):
        result.upper_limit("s")
    assert np.isinf(result.expected_limits("s")).tolist() == [False, False, True, True, True]


def test_a_logarithmic_range_takes_its_lower_end_as_the_null_and_a_constraint_holds():
    space = {"s": Real(1e-3, 100, log=True), "b": (1, 5)}
    result = fitted(lambda p: p["s"] + p["b"], [0], space, constraint=lambda p: p["b"] > 3)
    assert result.upper_limit("s") == pytest.approx(exact_limit(0, 3), rel=0.02)
    assert result.mode["b"] == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("observed", [0, 1, 4])
@pytest.mark.parametrize("height", [1, 1.645])
def test_profile_intervals_of_counts_hold_at_a_bound_and_across_a_kink(observed, height):
    def mean(s):
        return 0.5 + s + 2 * abs(s - 1.5) + 2 * (s - 1.5)

    values = np.linspace(0, 10, 100_001)
    deviances = -2 * stats.poisson.logpmf(observed, mean(values))
    exact = values[deviances - deviances.min() < height**2][[0, -1]]
    result = fitted(lambda p: mean(p["s"]), [observed], {"s": (0, 10)})
    found = result.interval("s", 2 * stats.norm.cdf(height) - 1, "profile")
    assert found == pytest.approx(exact, abs=0.01 * np.ptp(exact))


def test_a_prior_narrower_than_its_range_acts_as_bounds():
    def fit(k):
        return fitted(lambda p: p["s"] + 100 * p["k"], [110], {"s": (0, 200), "k": k})

    prior, bounds = fit(Real(0.2, 3, prior=stats.uniform(0.7, 0.6))), fit((0.7, 1.3))
    assert prior.upper_limit("s") == pytest.approx(bounds.upper_limit("s"), rel=0.002)
    for name in ("s", "k"):
        assert prior.interval(name, kind="profile") == pytest.approx(
            bounds.interval(name, kind="profile"), rel=0.002
        )


def test_thirty_nuisance_parameters_are_profiled():
    effects = torch.from_numpy(generator(0).normal(size=(31, 40)))
    space = {"mu": (-10, 10)} | {f"a{index}": NUISANCE for index in range(30)}
    result = fitted(lambda p: 1e8 + 1e4 * torch.cat([*p.values()], dim=1) @ effects, [1e8] * 40, space)
    covariance = np.linalg.inv((effects @ effects.T).numpy() + np.diag([0] + [1] * 30))
    errors = covariance.diagonal() ** 0.5
    assert result.interval("mu", kind="profile") == pytest.approx((-errors[0], errors[0]), rel=0.01)
    shifts = result.impacts("mu").up[list(space)[1:]].to_numpy()
    assert shifts == pytest.approx(covariance[0, 1:] / errors[1:], abs=0.01 * errors[0])


def test_impacts_and_pulls(normal):
    impacts = normal.impacts("mu")
    assert list(impacts.index) == ["wide", "narrow"] and list(impacts) == ["pull", "constraint", "down", "up"]
    assert impacts[["pull", "down", "up"]].to_numpy() == pytest.approx(
        np.array([[0, 2, -2], [0.5, -1, 1]]), abs=0.02
    )
    assert impacts.constraint.to_numpy() == pytest.approx([1, 0.5**0.5], rel=SIGMAS / 2000**0.5)
    assert normal.pulls.equals(impacts.iloc[::-1, :2]) and np.isnan(normal.impacts("wide").pull["mu"])


def test_toys_draw_the_nuisances_and_cover(normal):
    toys = normal.toys(1000, truth={"mu": 5})
    truths, summary = toys.fits.pivot(index="toy", columns="parameter", values="truth"), toys.summary
    assert truths.mu.to_numpy() == pytest.approx(5) and abs(truths.wide.std() - 1) < SIGMAS / 2000**0.5
    assert summary.error.to_numpy() == pytest.approx([6**0.5, 0.5**0.5, 1], rel=0.01)
    for column, exact in {"bias": 0, "pull rms": 1, "68%": 0.683, "95%": 0.95}.items():
        assert (abs(summary[column] - exact) < SIGMAS * summary[f"{column} error"]).all()
    assert "1,000 toys" in str(toys) and normal.toys(5).fits.equals(normal.toys(5).fits)


@pytest.mark.parametrize("way", ["file", "pickle", "copy"])
def test_a_stored_or_copied_result_keeps_its_tables_and_says_how_to_get_the_model(normal, way, tmp_path):
    normal.save(tmp_path / "result.json")
    other = {
        "file": lambda: Result.load(tmp_path / "result.json"),
        "pickle": lambda: pickle.loads(pickle.dumps(normal)),
        "copy": lambda: copy.deepcopy(normal),
    }[way]()
    assert other.impacts("mu").equals(normal.impacts("mu")) and other.profile("mu").equals(
        normal.profile("mu")
    )
    for ask in (other.toys, lambda: other.upper_limit("mu"), lambda: other.log_prob(other.mode)):
        with pytest.raises(StoreError, match="no new simulation"):
            ask()


def test_a_fit_of_shapes_answers_too_even_from_its_file(tmp_path):
    def simulate(params, n, rng):
        return rng.normal(params["mu"], {"narrow": 1, "wide": 3}[params["law"]], n)

    data = 0.2 + stats.norm.ppf(np.arange(0.5, 100) / 100)
    space = {"mu": (0, 2), "law": Choice(["wide", "narrow"])}
    live = calibrate(simulate, data, space, budget=10_000, directory=tmp_path)
    result, best = Result.load(tmp_path / "result.json"), live.mode["mu"]
    error = live.interval("mu", kind="profile")[1] - best
    limit = best + error * stats.norm.isf(0.05 * stats.norm.cdf(best / error))
    for calculator in ("asymptotic", "toys"):
        assert result.upper_limit("mu", calculator=calculator) == pytest.approx(limit, rel=0.1)
        assert result.significance("mu", calculator=calculator) == pytest.approx(best / error, abs=0.3)
    assert abs(result.toys(truth={"mu": 0.3}).summary["68%"]["mu"] - 0.683) < SIGMAS * (0.22 / 300) ** 0.5
    with pytest.raises(InputError, match="must be real"):
        result.upper_limit("law")


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda result: result.upper_limit("nu"), "is unknown"),
        (lambda result: result.upper_limit("mu", 95), "probability"),
        (lambda result: result.expected_limits("mu", calculator="exact"), "calculator is one of"),
        (lambda result: result.significance("mu", null=20), "must lie in its range"),
        (lambda result: result.toys(1), "at least 2"),
        (lambda result: result.toys(truth={"mu": 100}), "outside the range"),
        (lambda result: result.toys(truth={"nu": 1}), "no parameter 'nu'"),
        (lambda result: result.toys(truth=1), "maps parameter names"),
    ],
)
def test_bad_questions_get_their_cause(normal, ask, cause):
    with pytest.raises(InputError, match=cause):
        ask(normal)


def test_a_result_prints_its_channels_and_without_a_simulator_advises_more_stored_events(normal):
    channel = Yields("peak", 1234, {"signal": 20.04, "other": 1200.0}, {}, 0.5, [])
    result = replace(normal, channels=[channel], simulation_share=0.38)
    for text in (repr(result), result._repr_html_()):
        assert "peak  1,234 observed, 1,220 expected (signal 20 + other 1,200)" in text
        assert "twice the stored events would shrink the errors by about 10%" in text
