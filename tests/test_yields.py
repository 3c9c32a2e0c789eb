"""Fits of channels, against answers that are known exactly."""

import numpy as np
import pandas as pd
import pytest
import torch
from chance import HIGHEST, LOWEST, SIGMAS, assert_found, flagged, generator
from scipy import optimize, stats
from torch.distributions import Normal

from advopt import Channel, Histogram, Process, Real, Samples, WithCut, calibrate

pytestmark = pytest.mark.usually

SAMPLED = 0.15  # an error comes from about 1,000 independent draws, so its logarithm scatters by 0.03


def frame(values):
    return pd.DataFrame({"m": values})


def shifted(params, events):
    return {"m": events["m"] + params["a"]}


def tilted(params, events):
    return torch.exp(params["a"] * events["m"] - params["a"] ** 2 / 2)


@pytest.mark.parametrize("stored", [1000, 30_000])
@pytest.mark.parametrize(("functions", "reach"), [({"transform": shifted}, 50), ({"weight": tilted}, 5)])
def test_a_stored_sample_gives_the_difference_of_two_means_with_the_noise_of_both(functions, reach, stored):
    rng = generator(0)
    events, observed = rng.normal(size=stored), rng.normal(0.2, 1, 2000)
    channel = Channel("c", [Process(frame(events), **functions)], frame(observed))
    result = calibrate(channels=[channel], space={"a": (-reach, reach)})
    limit = (1 / stored + 1 / 2000) ** 0.5
    assert result.valid and result.events == 0
    assert_found(result, {"a": 0.2}, {"a": limit})
    assert result.errors["a"] == pytest.approx(
        limit, rel=SAMPLED + 0.2 * (stored < 2000)
    )  # whose slope is noisy too


def test_a_fit_that_leans_on_a_few_weights_is_not_valid():
    rng = generator(1)
    channel = Channel(
        "c", [Process(frame(rng.normal(size=20_000)), weight=tilted)], frame(rng.normal(3.5, 1, 2000))
    )
    result = calibrate(channels=[channel], space={"a": (-5, 5)})
    assert flagged(result, "large weights") and not result.valid


def test_a_few_signal_events_give_the_exact_extended_likelihood():
    rng = generator(2)
    observed = np.r_[rng.normal(size=6), rng.uniform(-20, 20, 10)]
    signal = Process(frame(rng.normal(size=30_000)), rate=lambda p: p["s"])
    background = Process(frame(rng.uniform(-20, 20, 30_000)), rate=10)
    result = calibrate(channels=[Channel("c", [signal, background], frame(observed))], space={"s": (0, 40)})

    def deviance(s):
        return 2 * (s - np.log(s * stats.norm.pdf(observed) + 10 / 40).sum())

    best = optimize.minimize_scalar(deviance, bounds=(0, 40))
    ends = [optimize.brentq(lambda s: deviance(s) - best.fun - 1, best.x, end) for end in (0, 40)]
    # The statistic has about 2% of noise, which moves an end by its root, 0.07 of the width.
    assert result.interval("s", kind="profile") == pytest.approx(ends, abs=SIGMAS * 0.07 * np.ptp(ends))
    assert result.channels[0].expected["process 1"] == pytest.approx(result.mode["s"])


def test_a_column_that_says_nothing_leaves_a_counting_experiment():
    rng = generator(3)
    processes = [Process(frame(rng.random(20_000)), rate=rate) for rate in (lambda p: p["s"], 1)]
    result = calibrate(channels=[Channel("c", processes, frame([0.3]))], space={"s": (0, 20)})
    exact = optimize.brentq(lambda s: stats.poisson.cdf(1, s + 1) / stats.poisson.cdf(1, 1) - 0.05, 0, 20)
    assert result.upper_limit("s") == pytest.approx(exact, rel=0.03)


def test_a_simulators_cross_section_and_cut_set_its_count():
    def simulate(params, n, rng):
        x = rng.exponential(params["t"], n)
        return Samples(x[x > 1], np.full(np.sum(x > 1), params["g"] ** 2), ["m"])

    rng = generator(4)
    x = rng.exponential(2, rng.poisson(4000))
    channel = Channel("c", [Process(WithCut(simulate), rate=1000)], frame(x[x > 1]))
    result = calibrate(channels=[channel], space={"g": (0.1, 10), "t": (0.3, 8)}, budget=20_000)
    assert result.valid and result.events == 20_000
    assert_found(result, {"g": 2, "t": 2}, {"g": 0.025, "t": 0.045})


def test_a_cross_section_may_span_ten_orders_of_magnitude():
    def simulate(params, n, rng):
        return Samples(
            rng.normal(params["a"], 1, n), np.full(n, np.exp(-params["a"]) * params["g"] ** 4), ["m"]
        )

    rng = generator(11)
    channel = Channel("c", [Process(simulate, rate=10_000)], frame(rng.normal(3, 1, rng.poisson(498))))
    result = calibrate(channels=[channel], space={"g": (0.1, 5), "a": (0, 8)}, budget=10_000)
    assert_found(result, {"g": 1, "a": 3}, {"g": 0.016, "a": 0.045})


def test_few_events_of_a_simulator_give_the_exact_interval():
    observed = generator(10).exponential(1.5, 20)
    process = Process(lambda p, n, rng: frame(rng.exponential(p["t"], n)), ["t"], lambda p: p["n"])
    result = calibrate(
        channels=[Channel("c", [process], frame(observed))],
        space={"t": (0.2, 8), "n": (1, 60)},
        budget=16_000,
    )
    ends = [optimize.brentq(lambda t: 40 * (np.log(t) + 1 / t - 1) - 1, 1, end) for end in (0.1, 10)]
    ends = observed.mean() * np.array(ends)
    assert result.interval("t", kind="profile") == pytest.approx(
        ends, abs=0.25 * np.ptp(ends)
    )  # typically 0.1


def test_two_shapes_together_measure_what_neither_does_alone():
    rng = generator(5)
    channels = [
        Channel(
            name,
            [Process(lambda p, n, rng, sign=sign: rng.normal(p["a"] + sign * p["b"], 1, n))],
            rng.normal(mean, 1, 4000),
        )
        for name, sign, mean in (("sum", 1, 1), ("difference", -1, 0))
    ]
    result = calibrate(channels=channels, space={"a": (-3, 3), "b": (-3, 3)}, budget=8000)
    assert_found(result, {"a": 0.5, "b": 0.5}, dict.fromkeys("ab", (1 / 4000) ** 0.5))


def test_events_that_serve_two_channels_do_not_count_twice():
    rng = generator(6)
    process, edges = Process(frame(rng.random(400)), rate=lambda p: p["n"]), [0, 0.1]
    tables = Histogram("m", edges, [100_000], normalization="absolute")
    errors = [
        calibrate(
            channels=[Channel(name, [process], tables) for name in names], space={"n": (1e5, 1e7)}
        ).errors["n"]
        for names in ("a", "abcd")
    ]
    assert errors[1] == pytest.approx(errors[0], rel=2 * SAMPLED)


def test_the_budget_goes_to_the_process_whose_noise_matters_for_its_cost():
    observed = frame(generator(7).normal(size=1000))

    def simulated(cost):
        large = Process(
            lambda p, n, rng: frame(rng.normal(size=n)), [], lambda p: p["n"], cost=cost, name="large"
        )
        small = Process(lambda p, n, rng: frame(rng.normal(size=n)), [], 100, name="small")
        channel = Channel("c", [large, small], observed, where="m > 0")
        return calibrate(channels=[channel], space={"n": (500, 1500)}, budget=10_000).channels[0].simulated

    assert simulated(1)["large"] > 8000  # nine to one, but for the share that is even
    assert simulated(81)["large"] == pytest.approx(5000, rel=0.2)


def test_a_scale_that_a_mass_can_undo_keeps_its_prior():
    def scaled(params, events):
        return {"m": events["m"] * params["scale"]}

    peak = Process(lambda p, n, rng: frame(rng.normal(p["mass"], 2, n)), ["mass"], 300, transform=scaled)
    space = {"mass": (115, 135), "scale": Real(0.95, 1.05, prior=Normal(1, 0.01))}
    channel = Channel("c", [peak], frame(generator(8).normal(125, 2, 300)))
    result = calibrate(channels=[channel], space=space, budget=6000)
    assert abs(result.params["scale"] - 1) < 0.01  # the peak's width says little, to 4%
    assert LOWEST < result.errors["scale"] / 0.01 < 1 + SAMPLED
    assert LOWEST < result.errors["mass"] / 1.25 < HIGHEST


def test_a_wrong_shape_and_a_wrong_count_fail_the_test():
    rng = generator(9)
    for width, count in ((1.3, 2000), (1, 2600)):
        process = Process(frame(rng.normal(size=20_000)), rate=2000, transform=shifted)
        result = calibrate(
            channels=[Channel("c", [process], frame(rng.normal(0, width, count)))], space={"a": (-1, 1)}
        )
        assert flagged(result, "poor fit") and not result.valid
