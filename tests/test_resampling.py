"""Simulators that resample a stored sample are flagged, and those with other repeated values are not."""

import numpy as np
import pytest
from chance import flagged, generator

import advopt
from advopt.data.samples import Samples
from advopt.inference.repeats import repetition_flags

STORED = generator(0).normal(size=2500)
ODDS = np.exp(0.3 * STORED) / np.exp(0.3 * STORED).sum()
CONSTANTS = generator(1).exponential(size=30)
SHAPES = [(20, 400), (8, 2000), (3, 20_000)]  # calls, and the events of each

RESAMPLED = {
    "shifted": lambda mu, n, rng: mu + rng.choice(STORED, n),
    "bent": lambda mu, n, rng: np.exp(mu * rng.choice(STORED, n)),
    "float32": lambda mu, n, rng: np.float32(mu) + rng.choice(STORED.astype("f4"), n),
    "five decimals": lambda mu, n, rng: mu + rng.choice(STORED.round(5), n),
    "reweighted": lambda mu, n, rng: mu + rng.choice(STORED, n, p=ODDS),
    "clipped": lambda mu, n, rng: (mu + rng.choice(STORED, n)).clip(0, 2),
    "one column": lambda mu, n, rng: {"x": rng.normal(mu, 1, n), "y": mu * rng.choice(STORED, n)},
    "lists": lambda mu, n, rng: {"x": advopt.Ragged(np.full(n, 2), np.repeat(mu + rng.choice(STORED, n), 2))},
}
FRESH = {
    "continuous": lambda mu, n, rng: rng.normal(mu, 1, n),
    "float32": lambda mu, n, rng: rng.normal(90 * mu, 1, n).astype("f4"),
    "float16": lambda mu, n, rng: rng.normal(mu, 1, n).astype("f2"),
    **{f"{k} decimals": lambda mu, n, rng, k=k: rng.normal(mu, 1, n).round(k) for k in range(1, 7)},
    "rounded, then shifted": lambda mu, n, rng: mu + rng.normal(size=n).round(3),
    "rounded, then scaled": lambda mu, n, rng: mu * rng.standard_cauchy(n).round(2),
    "logarithm of rounded": lambda mu, n, rng: np.log(0.001 + rng.lognormal(mu, 2, n).round(3)),
    "difference of rounded": lambda mu, n, rng: np.subtract(*rng.normal(mu, 1, (2, n)).round(3).astype("f4")),
    "radius of rounded": lambda mu, n, rng: np.hypot(*rng.normal(mu, 1, (2, n)).round(2)),
    "angle of pixels": lambda mu, n, rng: np.arctan2(*rng.normal(mu, 20, (2, n)).round()),
    "product of counts": lambda mu, n, rng: np.multiply(*rng.poisson(100 * mu, (2, n))),
    "counts": lambda mu, n, rng: rng.poisson(1000 * mu, n),
    "heavy counts": lambda mu, n, rng: rng.zipf(0.5 + mu, n),
    "ratio of few": lambda mu, n, rng: rng.poisson(10 * mu, n) / (1 + rng.poisson(10, n)),
    "ratio of many": lambda mu, n, rng: rng.poisson(100 * mu, n) / (1 + rng.poisson(100, n)),
    "efficiency": lambda mu, n, rng: rng.binomial(k := rng.integers(1, 200, n), mu / 2) / k,
    "two kinds of quanta": lambda mu, n, rng: mu * rng.poisson(30, n) + 2**0.5 * rng.poisson(30, n),
    "constants": lambda mu, n, rng: rng.choice(CONSTANTS, n),
    "same in a call": lambda mu, n, rng: np.full(n, mu),
    "zero-inflated": lambda mu, n, rng: rng.exponential(mu, n) * (rng.random(n) < 0.4),
    "clipped": lambda mu, n, rng: rng.normal(mu, 1, n).clip(0, 2),
    "partly rounded": lambda mu, n, rng: np.where(
        rng.random(n) < 0.5, (x := rng.normal(mu, 1, n)).round(2), x
    ),
    "partly counts": lambda mu, n, rng: np.where(
        rng.random(n) < 0.5, rng.poisson(200, n), rng.normal(200, 14, n)
    ),
    "copied in an event": lambda mu, n, rng: {"x": advopt.Ragged(np.full(n, 2), np.repeat(rng.random(n), 2))},
}


def flags(simulate, calls, size, seed=2):
    rng = generator(seed)
    parts = [Samples.of(simulate(rng.normal(1, 0.01), size, rng)) for _ in range(calls)]
    return repetition_flags(parts, lambda part: rng.random((len(part), 1)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", RESAMPLED)
def test_a_resampled_sample_is_recognized(name, shape):
    [flag] = flags(RESAMPLED[name], *shape)
    assert flag.invalidates and "Process(stored, weight=..., transform=...)" in flag.text


@pytest.mark.parametrize("move", [np.add, np.multiply])
def test_so_is_one_drawn_without_replacement(move):
    [flag] = flags(lambda mu, n, rng: move(mu, rng.permutation(STORED)[:n]), 10, 500)
    assert flag.invalidates


def test_resampled_conditions_are_named_but_do_no_harm():
    [flag] = flags(lambda mu, n, rng: {"x": (x := rng.choice(STORED, n)), "y": rng.normal(mu * x)}, 8, 2000)
    assert not flag.invalidates and "'x'" in flag.text


def test_a_vast_sample_is_named_but_does_no_harm():
    vast = generator(3).normal(size=2_000_000)
    [flag] = flags(lambda mu, n, rng: mu + rng.choice(vast, n), 3, 20_000)
    assert not flag.invalidates


@pytest.mark.parametrize("shape", [(30, 10), *SHAPES])
@pytest.mark.parametrize("name", FRESH)
def test_other_repeated_values_raise_no_flag(name, shape):
    assert not flags(FRESH[name], *shape)


@pytest.mark.parametrize("binned", [False, True])
def test_a_fit_with_a_resampled_sample_is_not_valid(binned):
    observed = generator(4).normal(size=5000)
    if binned:
        counts, edges = np.histogram(observed, 3, (-2, 2))
        observed = advopt.Histogram("x", edges, counts, normalization="area")
    result = advopt.calibrate(
        lambda p, n, rng: p["mu"] + rng.choice(STORED, n), observed, {"mu": (-2, 2)}, budget=20_000
    )
    assert not result.valid and "stored sample" in flagged(result, "repeated events")
