"""Fits of z ~ N(θ, 2²) and x ~ N(z, 0.3²), whose two-stage limit is known."""

import logging

import numpy as np
import pytest
import torch
from chance import SIGMAS, assert_found, assert_standard, flagged, generator

from advopt import Bayesian, Channel, Histogram, Process, Result, Samples, Staged, WithCut, calibrate
from advopt.cli import main
from advopt.errors import StoreError
from advopt.simulation.source import Block
from advopt.summaries.staged.control import Control

SPACE, TRUTH, BUDGET, CHEAP, OBSERVED = {"theta": (-4, 4)}, {"theta": 1.0}, 1000, 30, 100_000
DATA = generator(0).normal(1, 4.09**0.5, OBSERVED)
LIMIT = {"theta": (0.09 / BUDGET + 4 / (CHEAP * BUDGET) + 4.09 / OBSERVED) ** 0.5}
ONE_STAGE = (4.09 / BUDGET) ** 0.5  # 3.9 times that


def generate(params, n, rng):
    return rng.normal(params["theta"], 2, n)


def detect(params, z, rng):
    return rng.normal(z, 0.3)


def fitted(first=generate, second=detect, observed=DATA, **options):
    return calibrate(Staged(first, second, CHEAP), observed, SPACE, **{"budget": BUDGET} | options)


def assert_gains(result):
    assert_found(result, TRUTH)
    assert result.valid and result.errors["theta"] < 0.75 * ONE_STAGE


@pytest.mark.parametrize(
    ("detector", "left"), [(lambda z, noise: z + 0.3 * noise, 0.09), (lambda z, noise: noise, 1)]
)
def test_a_control_keeps_the_mean_and_leaves_the_detectors_noise(detector, left):
    rng, staged = generator(1), Staged(generate, lambda p, z, rng: detector(z, rng.normal(size=len(z))))
    blocks = [Block(np.zeros(1), own := staged.both({"theta": 0}, 100, rng), 100, 0, own) for _ in range(36)]
    control, x = Control(blocks), torch.from_numpy(Samples.concatenate([b.samples for b in blocks]).values)
    y = control.by_parent(torch.column_stack([x, torch.ones_like(x)]))
    units = control(y, torch.ones(36), torch.zeros(36, 0))
    variance = left + 0.04 * (left < 1)
    # A variance of 3,600 normal values is known to 2.4%, and the fit of g adds a few percent.
    assert float(units[:, 0].var()) == pytest.approx(variance, rel=SIGMAS * 0.024 + 0.05)
    assert_standard(units[:, 0].view(36, -1).mean(1).numpy() / (variance / 100) ** 0.5)
    assert units[:, 1].numpy() == pytest.approx(1, abs=1e-4)


@pytest.mark.usually
def test_a_fit_comes_near_the_two_stage_limit_and_counts_both_stages():
    counts = {"generated": 0, "detected": 0}

    def first(params, n, rng):
        counts["generated"] += n
        return np.sort(generate(params, n, rng))  # the first events of a call are not typical

    def second(params, z, rng):
        counts["detected"] += len(z)
        return detect(params, z, rng)

    result = fitted(first, second)
    assert_found(result, TRUTH, LIMIT)
    assert [*counts.values()] == [result.cheap_events, result.events] == [CHEAP * BUDGET, BUDGET]
    assert "1,000 simulated events, and 30,000 cheap ones" in str(result)


@pytest.mark.usually
def test_a_generator_that_the_detector_ignores_does_no_harm():
    result = fitted(
        lambda p, n, rng: -generate(p, n, rng), lambda p, z, rng: detect(p, generate(p, len(z), rng), rng)
    )
    assert_found(result, TRUTH, {"theta": ONE_STAGE})


@pytest.mark.usually
def test_weighted_events_and_a_wrong_fast_simulation():
    def first(params, n, rng):
        shifts = rng.normal(0, 2.5, n)
        z = params["theta"] + shifts
        return Samples(np.column_stack([z, np.cos(z)]), np.exp(shifts**2 / 12.5 - shifts**2 / 8))

    assert_gains(fitted(first, lambda p, events, rng: detect(p, events.values[:, 0], rng)))


@pytest.mark.usually
def test_histograms_gain_too():
    edges = np.linspace(-5, 7, 25)
    table = Histogram("x", edges, np.histogram(DATA, edges)[0], normalization="area", density=False)
    assert_gains(fitted(observed=table))


@pytest.mark.usually
@pytest.mark.parametrize("rate", [None, OBSERVED])
def test_a_process_gains_with_and_without_a_rate(rate):
    staged = Staged(
        lambda *call: {"z": generate(*call)}, lambda p, e, rng: {"x": detect(p, e["z"], rng)}, CHEAP
    )
    channel = Channel("all", [Process(WithCut(staged), rate=rate)], {"x": DATA}, where="x > -4")
    assert_gains(calibrate(channels=[channel], space=SPACE, budget=BUDGET))


@pytest.mark.usually
def test_a_silent_cut_is_traced_and_workers_and_a_restart_change_nothing(tmp_path, caplog):
    class Stop(Exception):
        pass

    def stop(step):
        if step.events > BUDGET / 4:
            raise Stop

    options = {  # workers would have to import this file to find its functions
        "first": lambda p, n, rng: rng.normal(p["theta"], 2, n),
        "second": lambda p, z, rng: (x := rng.normal(z, 0.3))[x > -3],
        "observed": DATA[DATA > -3],
    }
    with caplog.at_level(logging.WARNING):
        whole = fitted(**options)
    assert_gains(whole)
    assert caplog.text.count("one at a time") == 1
    with pytest.raises(Stop):
        fitted(**options, directory=tmp_path, workers=2, observers=[stop])
    resumed = fitted(**options, directory=tmp_path)
    assert (resumed.params, resumed.errors, resumed.cheap_events) == (
        whole.params,
        whole.errors,
        CHEAP * BUDGET,
    )
    assert any(flag.startswith("Checked") for flag in resumed.flags)
    assert_gains(fitted(**options, budget=0, reuse=[tmp_path]))
    with pytest.raises(StoreError, match="different simulator"):
        fitted(observed=options["observed"], directory=tmp_path)


@pytest.mark.parametrize("fault", ["fixed seed", "library"])
def test_a_generator_that_repeats_itself_is_flagged(fault):
    def first(params, n, rng):
        noise = generator(2).normal(size=n) if fault == "fixed seed" else rng.choice(DATA[:2000] - 1, n) / 2
        return params["theta"] + 2 * noise

    result = fitted(first, lambda p, z, rng: rng.normal(z, 1), DATA[:5000])
    assert flagged(result, "repeated events") and not result.valid


def test_another_method_makes_no_cheap_events():
    class Stop(BaseException):
        pass

    def first(params, n, rng):
        raise Stop(n)

    with pytest.raises(Stop) as stopped:
        calibrate(Staged(first, detect, 10**6), DATA[:2000], SPACE, budget=20_000, method=Bayesian())
    assert stopped.value.args[0] < 20_000


def test_a_config_names_both_stages(tmp_path):
    (tmp_path / "run.yaml").write_text(f"""
simulator:
  class_path: advopt.Staged
  init_args: {{generate: test_staged_fits.generate, detect: test_staged_fits.detect, cheap: 5}}
observed: {{truth: {{theta: 1}}, events: 2000}}
space: {{theta: [-4, 4]}}
budget: 480
directory: {tmp_path / "run"}
""")
    main(["calibrate", "--config", str(tmp_path / "run.yaml")])
    assert Result.load(tmp_path / "run").cheap_events == 2400
