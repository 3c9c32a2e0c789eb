"""Sums, shrinkage and regression summaries alone, against closed forms."""

import numpy as np
import pytest
import torch
from chance import SIGMAS, assert_found, assert_standard, generator
from hypothesis import given
from hypothesis import strategies as st

from advopt import Samples, calibrate
from advopt.data.means import weighted_mean
from advopt.divergence.scaling import Scaler
from advopt.emulators.region import Region
from advopt.simulation.source import Block
from advopt.space import Space
from advopt.summaries.linear import cross_fit, ridge, sparse
from advopt.summaries.pool import Pool
from advopt.summaries.shrinkage import shrink
from advopt.summaries.sums import Sums


def sums_of(values, weights):
    """For blocks of equal size: values (blocks, n, k) and weights (blocks, n)."""
    values, weights = torch.from_numpy(values), torch.from_numpy(weights)
    totals, blocks = (
        (weights[..., None] * values).sum(1),
        torch.arange(len(values)).repeat_interleave(values.shape[1]),
    )
    flat = weights.flatten()
    return Sums(totals, totals, weights.abs().sum(1), values.flatten(0, 1), flat, flat.abs(), blocks)


def test_the_noise_within_tiny_blocks_is_measured_without_their_spread():
    rng, covariance = generator(0), np.array([[1, 0.5], [0.5, 2]])
    values = rng.multivariate_normal([0, 0], covariance, (5000, 2)) + rng.normal(0, 10, (5000, 1, 2))
    measured = sums_of(values, np.ones((5000, 2))).covariance(torch.ones(5000, dtype=bool))
    assert measured.numpy() == pytest.approx(covariance, abs=SIGMAS * 2 * (2 / 5000) ** 0.5)


def test_block_means_with_signed_weights_have_their_variances():
    rng = generator(1)
    sums = sums_of(rng.normal(size=(300, 100, 1)), np.where(rng.random((300, 100)) < 0.2, -1.0, 1.0))
    assert_standard(sums.means[:, 0] / sums.variances(torch.from_numpy(rng.random((300, 1)))).sqrt())


def pool_of(weights):
    points = np.linspace(0, 1, len(weights))[:, None]
    blocks = [Block(point, Samples(np.zeros(len(w)), w)) for point, w in zip(points, weights, strict=True)]
    region = Region.around(Space({"x": (0, 1)}), torch.from_numpy(points))
    return Pool(blocks, region, np.ones(len(blocks), bool), np.arange(len(blocks)))


def test_weights_are_scaled_by_a_cross_section_and_not_by_their_own_noise():
    rng = generator(2)
    sections = np.exp(rng.normal(0, 5, 200))
    assert pool_of(sections[:, None] * np.ones(6)).scales.numpy() == pytest.approx(sections)
    # A parabola through 1,200 weights has at its ends three times the error of their mean.
    logs = pool_of(rng.exponential(1, (200, 6))).scales.log()
    assert logs.abs().max() < SIGMAS * 3 / 1200**0.5


def test_shrinkage_keeps_a_few_large_numbers_and_removes_the_noise():
    truth = torch.cat([torch.full((10,), 10.0), torch.zeros(1000)]).double()
    shrunk = shrink(truth + torch.from_numpy(generator(3).normal(size=1010)))[0]
    assert float(shrunk[:10].mean()) == pytest.approx(10, abs=SIGMAS / 10**0.5)
    assert shrunk[10:].square().mean() < 0.1


@pytest.mark.parametrize("solver", [ridge, sparse])
def test_a_fit_recovers_a_slope_and_its_held_out_values_know_nothing_of_noise(solver):
    rng = generator(4)
    features, noise = (torch.tensor(rng.normal(size=shape)).float() for shape in ((600, 100), 600))
    targets, ones = torch.stack([features[:, 0], noise], dim=1), torch.ones(600)
    folds = torch.arange(600) % 6
    (fit,) = cross_fit(
        features, targets - targets.mean(0), ones, ones / 600, folds, torch.zeros(100), [solver]
    )
    assert float(fit.linear.mean[0, 0]) == pytest.approx(1, abs=0.1)
    # Cross-validation doubles the variance of this correlation. In sample it would be 0.4.
    assert abs(np.corrcoef(fit.held_out[:, 1], noise)[0, 1]) < SIGMAS * (2 / 600) ** 0.5


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6))
def test_scaling_removes_units_and_bounds_outliers(offset, unit):
    events = np.random.default_rng(2).standard_cauchy((500, 2))
    probes = np.vstack([events, [[1e30, -1e30]]])
    plain, moved = (
        Scaler.fit(a + b * events)(torch.tensor(a + b * probes)) for a, b in ((0, 1), (offset, unit))
    )
    assert torch.allclose(plain, moved, atol=1e-3)
    assert plain[-1].tolist() == [plain[:-1, 0].max(), plain[:-1, 1].min()]


@given(st.integers(0, 1000), st.booleans())
def test_a_mean_in_chunks_is_the_weighted_mean_with_its_covariance(seed, weighted):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(3, 1, (48, 2)), rng.normal(1, weighted, 48)
    shares = weights / weights.sum()
    mean, covariance = weighted_mean(
        zip(np.split(values, 3), np.split(shares, 3), strict=True), 1 / (shares @ shares)
    )
    terms = shares[:, None] * (values - shares @ values)
    assert mean == pytest.approx(shares @ values)
    assert covariance == pytest.approx(terms.T @ terms)


def test_events_beyond_the_training_limit_still_count(monkeypatch):
    def simulate(params, n, rng):
        return rng.normal(params["mu"], 1, n)

    monkeypatch.setattr("advopt.summaries.events.MAX_TRAINING", 1000)
    result = calibrate(simulate, generator(5).normal(size=100_000), {"mu": (-2, 2)}, budget=20_000)
    assert_found(result, {"mu": 0}, {"mu": (1 / 20_000 + 1 / 100_000) ** 0.5})
