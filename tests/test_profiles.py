"""Profiles, weights per entry and cuts per table."""

import numpy as np
import pytest
from chance import assert_found, assert_standard, flagged, generator

from advopt import Channel, Histogram, Histograms, Process, Ragged, Samples, calibrate
from advopt.errors import InputError

EVENTS = {
    "n": np.array([2, 1, 3, 0]),
    "pt": Ragged(np.array([2, 1, 3, 0]), np.array([1.0, 3, 5, 1, 1, 4])),
    "eta": Ragged(np.array([2, 1, 3, 0]), np.array([0.5, 1.5, 0.5, 0.5, 1.5, 1.5])),
    "jets": Ragged(np.array([1, 1, 0, 0]), np.array([9.0, 8])),
}


def table(observable, edges, normalization, **settings):
    values = np.full(len(edges) - 1, 0.25)
    return Histogram(
        "t",
        edges,
        values,
        0.1 * values,
        observable=observable,
        normalization=normalization,
        density=False,
        **settings,
    )


@pytest.mark.parametrize(
    ("observable", "edges", "normalization", "settings", "expected"),
    [
        ("n", [1, 3, 4], "profile", {"averaged": "pt"}, [(1 + 3 + 2 * 5) / 4, 2]),
        ("eta", [0, 1, 2], "profile", {"averaged": "pt"}, [3, 8 / 3]),
        ("eta", [0, 1, 2], "profile", {"averaged": "n"}, [7 / 4, 8 / 3]),
        ("eta", [0, 1, 2], "profile", {"averaged": "n", "entry_weight": "pt"}, [15 / 12, 21 / 8]),
        ("eta", [0, 1, 2], "event", {"entry_weight": "pt"}, [12 / 5, 8 / 5]),
        ("eta", [0, 1, 2], "event", {"where": "pt > 2"}, [2 / 5, 2 / 5]),
        ("eta", [0, 1, 2], "event", {"where": "n >= 2"}, [2 / 2, 3 / 2]),
        ("eta", [0, 1, 2], "event", {"where": "n >= 1 and pt > 2 and n < 3"}, [2 / 3, 1 / 3]),
        ("eta", [0, 1, 2], "area", {"where": "n >= 2"}, [0.2, 0.3]),
        ("pt", [0, 1], "mean", {"where": "n >= 2"}, [5]),
    ],
)
def test_what_four_events_give(observable, edges, normalization, settings, expected):
    tables = Histograms(table(observable, edges, normalization, **settings))
    assert tables.compare_events(EVENTS, [1, 2, 1, 1])["t"].prediction == pytest.approx(expected)


@pytest.mark.parametrize(
    ("observable", "normalization", "settings", "cause"),
    [
        ("n", "profile", {}, "go together"),
        ("n", "event", {"averaged": "pt"}, "go together"),
        (None, "whole", {"where": "n > 1"}, "needs a `normalization`"),
        ("n", "event", {"where": "n >"}, "cannot read the selection"),
        ("n", "event", {"where": "n + 1"}, "not a condition"),
        ("n", "event", {"where": "mass > 1"}, "needs the observable 'mass'"),
        ("n", "event", {"where": "pt > 1"}, "one entry per event"),
        ("pt", "event", {"entry_weight": "jets"}, "lengths differ"),
        ("pt", "event", {"entry_weight": 0.5}, "name or position"),
    ],
)
def test_mistakes_are_named(observable, normalization, settings, cause):
    with pytest.raises(InputError, match=cause):
        Histograms(table(observable, [0, 1, 2], normalization, **settings)).check(Samples.of(EVENTS))


def collisions(params, n, rng):
    """The mean pt is `scale` (1 + n / 10), and the particles of an event share a factor."""
    sizes = rng.poisson(params["rate"], n)
    means = params["scale"] * (1 + sizes / 10) * rng.gamma(4, 1 / 4, n)
    return {"n": sizes, "pt": Ragged(sizes, rng.exponential(means.repeat(sizes)))}


def profile(multiplicities, rng=None):
    means = 2 * (1 + multiplicities / 10)
    values = means if rng is None else rng.normal(means, 0.05 * means)
    edges = multiplicities[:, None] + [-0.5, 0.5]
    return Histogram("p", edges, values, 0.05 * means, normalization="profile", observable="n", averaged="pt")


def test_a_profiles_errors_allow_for_entries_of_one_event_and_for_bins_that_few_reach():
    tables, rng = Histograms(profile(np.arange(1, 16))), generator(0)
    found = [tables.compare_events(collisions({"rate": 3, "scale": 2}, 2000, rng))["p"] for _ in range(40)]
    assert_standard([((t.prediction - t.data) / t.prediction_errors)[:5] for t in found])
    assert all(np.all(np.abs(t.prediction - t.data) < 5 * t.prediction_errors) for t in found)


@pytest.mark.usually
def test_a_fit_to_a_profile_and_a_cut_mean_says_that_it_divides_by_the_event_weights():
    def weighted(params, n, rng):
        return Samples.of(collisions(params, n, rng), np.full(n, 3.0))

    passing = Histogram(
        "m", [0, 1], [3 / (1 - np.exp(-3))], [0.1], normalization="mean", observable="n", where="n > 0"
    )
    tables = Histograms([profile(np.arange(1, 16), generator(1)), passing])
    result = calibrate(weighted, tables, {"rate": (1, 6), "scale": (1, 4)}, budget=20_000)
    assert_found(result, {"rate": 3, "scale": 2}, {"rate": 0.11, "scale": 0.036})
    assert result.valid and "average 3" in flagged(result, "event weights")


@pytest.mark.usually
def test_a_channel_fits_a_profile_of_transformed_events():
    rng = generator(2)
    n = rng.poisson(3, 20_000)
    stored = {"n": n, "pt": rng.exponential(1 + n / 10)}
    process = Process(stored, transform=lambda p, events: {"pt": p["scale"] * events["pt"]})
    channel = Channel("c", process, profile(np.arange(1, 16), rng))
    result = calibrate(channels=[channel], space={"scale": (1, 4)}, budget=0)
    assert_found(result, {"scale": 2}, {"scale": 0.042})
    (stack,) = result.channels[0].stacks
    assert stack.after[0, :5] == pytest.approx(2 * (1 + np.arange(1, 6) / 10), rel=0.2)
    assert result.valid
