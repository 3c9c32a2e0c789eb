"""The parts of a sum of processes, each alone, against closed forms."""

import numpy as np
import pandas as pd
import pytest
import torch
from chance import generator
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

from advopt import Channel, Histogram, Process, Space
from advopt.analysis.analysis import Analysis
from advopt.analysis.view import View
from advopt.emulators.interpolation import Interpolator
from advopt.inference.observations import ObservedTables
from advopt.inference.yields import poisson_deviance
from advopt.methods.allocation import allocate
from advopt.methods.rounds import MIN_BLOCK, Round
from advopt.summaries.generated import Generated, thinning
from advopt.summaries.integrals import Integrals


@given(st.integers(0, 300), st.floats(0, 300), st.floats(1e-4, 100))
def test_a_count_with_an_uncertain_mean_has_the_deviance_of_the_best_mean(count, mean, variance):
    def deviance(true):
        return 2 * special.kl_div(count, true) + (true - mean) ** 2 / variance

    best = optimize.minimize_scalar(
        lambda log: deviance(np.exp(log)), bounds=(-40, 7), options={"xatol": 1e-12}
    )
    found = poisson_deviance(*torch.tensor([count, mean, variance], dtype=float))
    assert float(found) == pytest.approx(best.fun, rel=1e-5, abs=1e-5)


def test_sums_are_exact_in_weights_with_kinks_and_products_even_for_one_rare_event():
    rng, space = generator(0), Space(dict.fromkeys("abc", (-1, 1)))
    x = np.r_[rng.random(30_000), 2.5, rng.random(30_000)]

    def weight(p, e):
        return (
            (1 + 0.5 * p["a"].abs() * e["x"])
            * torch.exp(p["b"] * e["x"])
            * torch.where(e["x"] > 2, 2 + p["c"], 1)
        )

    process = Process(pd.DataFrame({"x": x}), rate=1, weight=weight)
    channel = Channel("c", [process], Histogram("x", [0, 0.5, 1, 3], [1, 1, 1], normalization="absolute"))
    view = View(channel, process, space, Analysis([channel], space).reads(process))
    part, tables = Generated.of(view, [process.stored], [len(x)]), ObservedTables(channel.observed)
    nodes, points = (torch.from_numpy(rng.random((n, 3))) for n in (60, 20))
    integrals = Integrals.of(part, tables.features, tables.width, nodes, 1, 1, rng)
    probes, sums = part.events[integrals.probes], integrals.sums[0, :, :3]
    interpolator = Interpolator(nodes, lambda at: view.weights(at, probes), lambda at: at[:, :0])
    solve, _ = interpolator.fit(sums / sums.mean(0), 0 * sums, torch.ones(len(nodes)).double())
    exact = view.weights(points, part.events) @ tables.features(part.events, part.folds)[:, :3]
    assert (interpolator(points) @ solve(sums)).numpy() == pytest.approx(exact.numpy(), rel=1e-4)


def test_noise_that_nearby_nodes_share_is_not_taken_for_a_shape():
    rng = generator(1)
    nodes = torch.from_numpy(np.sort(rng.random((80, 1)), axis=0))
    noise, wobble = torch.from_numpy(rng.normal(size=(2, 80, 30)).cumsum(1) / 80**0.5)
    interpolator = Interpolator(nodes, lambda at: at[:, :0], lambda at: at)
    solve, _ = interpolator.fit(3 * nodes + noise, wobble, torch.ones(80).double())
    fitted = interpolator(nodes) @ solve(3 * nodes + noise)
    # The walk's steps have squares that add up to 1, and following a tenth of them would show.
    assert (fitted - 3 * nodes).diff(dim=0).square().sum(0).mean() < 0.3


def test_thinning_keeps_sums():
    rng = generator(2)
    weights = rng.exponential(size=20_000) ** 2
    rows, chances = thinning(weights, 4000, rng)
    assert len(rows) < 4400
    assert (weights[rows] / chances).sum() == pytest.approx(weights.sum(), rel=4.4 / 4000**0.5)


@given(st.data(), st.integers(1, 5), st.integers(1, 200), st.integers(MIN_BLOCK, 10_000))
def test_a_round_is_divided_whole(data, simulators, points, each):
    def some(values):
        return np.array(data.draw(st.lists(values, min_size=simulators, max_size=simulators)))

    usual, spent = some(st.integers(2, 90)), some(st.integers(0, 10**7))
    counts, events = allocate(
        Round(points, points * each, 1), usual, spent, some(st.floats(0, 1)), some(st.floats(1e-3, 1e3))
    )
    assert (counts.sum(), events.sum()) == (points, points * each)
    assert (events >= counts).all() and ((events > 0) == (counts > 0)).all() and (counts >= 0).all()


def test_events_follow_the_root_of_variance_over_cost():
    twice = np.array([1000, 1000])
    _, events = allocate(Round(40, 10**6, 1), twice, twice, np.array([0.4, 0.1]), np.array([1.0, 4.0]))
    assert events[0] / events.sum() == pytest.approx(0.9 * 0.8 + 0.1 * 0.5, abs=0.002)
