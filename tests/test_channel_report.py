"""The report of a fit to channels: stacks, profiles and the ranking."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from test_report import MARKUP, page

import advopt
from advopt import Channel, Histogram, Histograms, Process, Real, Samples
from advopt.analysis.view import View
from advopt.inference.stacks import stacks
from advopt.report import channels, figures
from advopt.report.profiles import profile
from advopt.report.ranking import ranking
from advopt.result.posterior import Posterior
from advopt.result.yields import Stack
from advopt.space import Space
from advopt.summaries.generated import Generated

MU, NORM, SIGNAL, SEARCH, COLUMN = (
    f"{word} {MARKUP}" for word in ("mu", "norm", "_signal", "search", "質量")
)
EDGES = np.column_stack([np.arange(4.0), np.arange(1.0, 5)])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("run"), np.random.default_rng(0)
    signal = Process({COLUMN: rng.normal(2, 0.2, 2000)}, rate=lambda p: 20 * p[MU], name=SIGNAL)
    falling = Process({COLUMN: rng.exponential(1, 5000)}, rate=lambda p: 300 * p[NORM], name="falling")
    observed = {COLUMN: np.r_[rng.normal(2, 0.2, 20), rng.exponential(1, 300)]}
    table = Histogram("sideband", [0, 1, 2], [185, 72], normalization="absolute", observable=COLUMN)
    declared = [
        Channel(SEARCH, [signal, falling], observed),
        Channel("control", [falling], Histograms(table)),
    ]
    space = {MU: (0, 5), NORM: Real(0.5, 1.5, prior=stats.norm(1, 0.1)), "held": 2.0}
    return directory, advopt.calibrate(channels=declared, space=space, directory=directory)


def pictures(directory):
    return [attributes["alt"] for tag, attributes in page(directory).tags if tag == "img"]


def test_the_page_has_each_channel_and_what_a_review_asks_for(run):
    directory, result = run
    stacked = [f"{COLUMN} in {SEARCH}", f"{COLUMN} (sideband) in control"]
    expected = [f"{name}, {when} the fit" for name in stacked for when in ("before", "after")]
    assert pictures(directory) == [*expected, f"Profile of {MU}", f"Posterior of {MU}, {NORM}"]
    text, (pull, constraint) = page(directory).text, result.pulls.loc[NORM]
    words = [
        SIGNAL,
        "observed320",
        "observed257",
        "5,000",
        f"impact on {MU}",
        f"{pull:+.2f} ± {constraint:.2f}",
    ]
    assert [word for word in words if word not in text] == []
    assert "held2 (fixed)" in text and text.count("(fixed)") == 1
    assert not {"script", "link"} & {tag for tag, _ in page(directory).tags}


def test_with_nothing_simulated_there_is_no_convergence_and_no_budget_to_double(run):
    text = page(run[0]).text
    assert "Nothing was simulated." in text
    assert [word for word in ("Convergence", "budget", "Failures") if word in text] == []


def test_the_stacks_hold_all_data_and_the_fitted_counts(run):
    channel = run[1].channels[0]
    (stack,) = channel.stacks
    assert stack.data.sum() == 320
    assert stack.after.sum(1) == pytest.approx([*channel.expected.values()], rel=0.01)
    assert stack.before.sum(1) == pytest.approx([50, 300], rel=0.03)


def test_the_result_and_the_history_suffice(run, tmp_path):
    for name in ("result.json", "history.jsonl"):
        shutil.copy(run[0] / name, tmp_path)
    assert pictures(advopt.write_report(tmp_path).parent) == pictures(run[0])


def test_an_unfinished_run_shows_its_rounds(tmp_path):
    def simulate(params, n, rng):
        if not (tmp_path / "report.html").exists():
            assert "no estimate yet" in page(advopt.write_report(tmp_path).parent).text
        return rng.normal(params["mass"], 1, n)

    def stop(step):
        if (tmp_path / "history.jsonl").read_text():
            raise KeyboardInterrupt

    declared = [Channel("search", [Process(simulate, ["mass"], lambda p: p["n"])], np.linspace(-2, 2, 50))]
    space = {"mass": (-1, 1), "n": (10, 100), "held": 2.0}
    with pytest.raises(KeyboardInterrupt):
        advopt.calibrate(channels=declared, space=space, budget=4000, directory=tmp_path, observers=[stop])
    text = page(advopt.write_report(tmp_path).parent).text
    assert "Unfinished." in text and "drawn once the run has finished" in text
    assert pictures(tmp_path) == ["Convergence of mass", "Convergence of n"]


def stacked(events, observed, weights=None):
    """At n = 30, with no uncertainty in it."""
    channel = Channel("c", [Process(events, rate=lambda p: p["n"])], observed, weights=weights)
    space = Space({"n": (0, 100)})
    view = View(channel, channel.processes[0], space, {})
    part = Generated.of(view, [stored := channel.processes[0].stored], [len(stored)])
    point = torch.tensor([0.3], dtype=torch.float64)
    return stacks(channel, [part], [part], point, point, point[None])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observed", [0, 1, 40])
@pytest.mark.parametrize(
    "make",
    [
        lambda n: np.r_[1e9, np.linspace(0, 1, 3000)][:n],
        lambda n: np.arange(n) % 3,
        lambda n: np.full(n, 1e20),
        lambda n: np.ones((n, 8, 8)),
        lambda n: Samples.of_lists([[1.0, 2.0], [], [3.0]] * 1000, columns=["E"])[:n],
    ],
    ids=["outlier", "whole", "constant", "image", "list"],
)
def test_any_events_are_stacked_whole_and_can_be_drawn(make, observed):
    first = stacked(make(3000), make(observed))[0]
    assert (first.data.sum(), first.after.sum()) == pytest.approx((observed, 30), rel=1e-5)
    assert figures.address(channels.figure(first, ["r"], fitted=True)).startswith("data:image/svg+xml")


def test_an_outlier_does_not_set_the_scale_and_weights_set_the_errors():
    (stack,) = stacked(np.linspace(0, 1, 3000), np.array([0.5, 1e9]), weights=[0.5, 1.5])
    assert stack.edges[-1, 1] == 1 and stack.unit == "weighted events"
    assert channels.error_bars(stack)[:, -1] == pytest.approx([1.5, 1.5])


def of_parts(*parts):
    parts = np.array(parts, float)
    data = parts.sum(0).round().clip(0)
    return Stack("x", "events", EDGES, data, np.sqrt(data), parts, parts, 0.01 * data)


@pytest.mark.parametrize(
    ("parts", "scale"),
    [
        ([[100, 90, 80, 70], [0, 30, 10, 0]], "linear"),
        ([[100, 90, 80, 70], [0, 0.2, 0.1, 0]], "log"),
        ([[9000, 900, 90, 9], [0, 0, 0, 0]], "log"),
        ([[100, 90, 80, 1], [0, 0, 0, -5]], "linear"),
    ],
)
def test_the_scale_keeps_every_bin_and_process_in_sight(parts, scale):
    top = channels.figure(of_parts(*parts), ["r", "b"], fitted=True).axes[0]
    low, high = top.get_ylim()
    assert top.get_yscale() == scale and low < np.sum(parts, 0).min() < np.sum(parts, 0).max() < high
    assert all(max(part) > low for part in parts if any(part))


def test_counts_have_garwoods_intervals():
    down, up = channels.error_bars(of_parts([0, 1, 4, 100]))
    assert down[:3] == pytest.approx([0, 0.827, 1.914], abs=1e-3)
    assert up[:3] == pytest.approx([1.841, 2.300, 3.163], abs=1e-3)


def many(result, count):
    """A normal posterior in which each nuisance parameter moves `mu` further than the one before."""
    names, rng = (
        ["mu", *(f"nuisance_parameter_{number}" for number in range(count))],
        np.random.default_rng(0),
    )
    space, grid = Space(dict.fromkeys(names, (-5, 5))), np.linspace(0.1, 0.9, 33)
    best = 0.5 + np.r_[0, rng.normal(0, 0.05, count)]
    draws = best + rng.normal(0, 0.08, (4000, count + 1))
    ends = np.tile(best, (count + 1, 2, 1))
    ends[:, :, 0] += np.outer(np.arange(count + 1), [-1e-3, 1e-3])
    profiles = [np.column_stack([grid, ((grid - centre) / 0.08) ** 2]) for centre in best]
    priors = np.array([[np.nan, np.nan]] + [[0, 1]] * count)
    return replace(
        result,
        params=space.decode(best),
        errors=dict.fromkeys(names, 0.8),
        covariance=100 * np.cov(draws.T),
        ranges=dict.fromkeys(names, (-5, 5)),
        posterior=Posterior(space, draws, best, profiles, ends, priors, {}),
    )


def test_of_many_nuisance_parameters_the_thirty_with_most_impact_are_ranked(run, tmp_path):
    result = many(run[1], 32)
    ranked = ranking(result, "mu")
    assert [row.name[-2:] for row in ranked.rows[:2]] == ["31", "30"] and ranked.omitted == 2
    assert 50 < ranked.impacts.place(ranked.rows[1].up) < ranked.impacts.place(ranked.rows[0].up) < 100
    result.save(tmp_path / "result.json")
    (tmp_path / "history.jsonl").touch()
    assert "2 more rank lower" in page(advopt.write_report(tmp_path).parent).text
    assert pictures(tmp_path)[-2] == "Profile of mu" and pictures(tmp_path)[-1].startswith(
        "Posterior of mu, "
    )


def test_impacts_that_are_only_rounding_noise_have_no_bars(run):
    result = many(run[1], 2)
    result.posterior.ends[:, :, 0] = 0.5 - 1e-9
    ranked = ranking(result, "mu")
    assert {ranked.impacts.place(row.up) for row in ranked.rows} == {50}


def test_if_all_parameters_have_priors_there_are_only_pulls(run, tmp_path):
    result = many(run[1], 3)
    result.posterior.priors[0] = 0, 1
    result.save(tmp_path / "result.json")
    (tmp_path / "history.jsonl").touch()
    text = page(advopt.write_report(tmp_path).parent).text
    assert "Pulls" in text and "impact" not in text and "Profiles" not in text


def test_a_profile_states_its_interval(run):
    assert profile(many(run[1], 1), "mu").words == "best 0.00; 68%: -0.80 to 0.80"
