"""The parts of the default method, each against a closed form."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from advopt import Samples, calibrate
from advopt.divergence.ridge import fit_ridge
from advopt.divergence.scaling import Scaler
from advopt.inference.moments import Mean
from advopt.inference.processes import Processes
from advopt.methods import rounds
from advopt.search.basins import find_basins
from advopt.search.tempering import temper
from advopt.space import Space


@given(st.integers(1, 20), st.integers(0, 10**6))
def test_rounds_spend_any_allowed_budget_exactly_and_end_narrow(parameters, surplus):
    space = Space({f"p{i}": (0, 1) for i in range(parameters)})
    budget, spent, plans = rounds.smallest_budget(space) + surplus, 0, []
    while spent < budget:
        plans.append(rounds.next_round(space, spent, budget, observed=1000))
        spent += plans[-1].events
    assert spent == budget and len(plans) >= 3 and plans[-1].width == 0
    assert all(plan.events >= rounds.MIN_BLOCK * plan.points for plan in plans)


def test_tempering_gives_two_narrow_basins_their_shares_and_widths():
    def log_density(points):
        parts = [
            np.log(share) + stats.norm.logpdf(points, centre, 0.01).sum(1)
            for share, centre in ((0.25, 0.2), (0.75, 0.7))
        ]
        return np.logaddexp(*parts)

    rng = np.random.default_rng(0)
    points = temper(log_density, lambda p: np.ones(len(p), bool), rng.random((500, 2)), 1000, 4, rng)
    small, large = sorted(find_basins(points), key=len)[-2:]
    assert len(small) / len(points) == pytest.approx(0.25, abs=0.05)
    assert points[large].mean(axis=0) == pytest.approx(0.7, abs=0.001)
    assert points[large].std(axis=0) == pytest.approx(0.01, rel=0.08)


@given(st.integers(0, 1000), st.integers(1, 8), st.sampled_from(["normal", "uniform"]))
def test_one_cloud_is_one_basin(seed, dimension, law):
    assert len(find_basins(getattr(np.random.default_rng(seed), law)(size=(400, dimension)))) == 1


def test_the_response_to_a_line_has_the_precision_of_least_squares_and_drops_noise():
    rng = np.random.default_rng(1)
    where = rng.normal(size=(200, 1))
    means = np.hstack([2 * where, 0 * where]) + rng.normal(0, 0.1, (200, 2))
    response = Processes(where, means, np.full(200, 0.01))
    mean, variance = response(np.zeros((1, 1)), with_variances=True)
    assert response.kept.tolist() == [True, False]
    assert 1 <= float(variance) / (0.01 / 200) < 1.6
    assert abs(float(mean)) < 3 * float(variance) ** 0.5


def test_ridge_recovers_a_slope_and_its_held_out_values_know_nothing_of_noise():
    features = torch.randn(600, 100, generator=torch.manual_seed(0))
    targets = torch.stack([3 * features[:, 0], torch.randn(600)], dim=1)
    ridge, held_out = fit_ridge(
        features, targets - targets.mean(0), torch.ones(600), torch.arange(600) % 6, torch.zeros(100)
    )
    assert float(ridge.coefficients[0, 0]) == pytest.approx(3, abs=0.01)
    assert abs(np.corrcoef(held_out[:, 1], targets[:, 1])[0, 1]) < 0.15  # in sample it would be 0.4


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6))
def test_scaling_removes_units_and_bounds_outliers(offset, unit):
    events = np.random.default_rng(2).standard_cauchy((500, 2))
    probes = np.vstack([events, [[1e30, -1e30]]])
    plain, moved = (
        Scaler.fit(a + b * events)(torch.tensor(a + b * probes)) for a, b in ((0, 1), (offset, unit))
    )
    assert torch.allclose(plain, moved, atol=1e-3)
    assert plain[-1].tolist() == [plain[:-1, 0].max(), plain[:-1, 1].min()]


def test_merging_many_small_blocks_keeps_the_responses_precision():
    rng = np.random.default_rng(1)
    where = rng.normal(size=(3000, 2))
    means = where[:, :1] + 0.2 * where[:, 1:] ** 2 + rng.normal(size=(3000, 1))
    mean, variance = Processes(where, means, np.ones(3000))(np.zeros((1, 2)), with_variances=True)
    assert abs(float(mean)) < 3 * float(variance) ** 0.5
    assert 1 / 3000 < float(variance) < 4 / 3000


@given(st.integers(0, 1000), st.booleans())
def test_a_mean_in_chunks_is_the_weighted_mean_with_its_covariance(seed, weighted):
    rng = np.random.default_rng(seed)
    values, weights = 1e6 + rng.normal(size=(50, 2)), rng.normal(1, weighted, 50)
    with patch("advopt.inference.moments.CHUNK", 16):
        mean = Mean.of(lambda events: events, Samples(values, weights), 50)
    shares = weights / weights.sum()
    terms = shares[:, None] * (values - shares @ values)
    assert mean.value == pytest.approx(shares @ values, abs=1e-6)
    assert mean.covariance == pytest.approx(terms.T @ terms, abs=1e-7)


def test_events_beyond_the_training_limit_still_count(monkeypatch):
    def simulate(params, n, rng):
        return rng.normal(params["mu"], 1, n)

    monkeypatch.setattr("advopt.inference.pool.MAX_TRAINING", 2000)
    result = calibrate(
        simulate, simulate({"mu": 0}, 100_000, np.random.default_rng(0)), {"mu": (-2, 2)}, budget=20_000
    )
    assert abs(result.params["mu"]) < 3 * result.errors["mu"] < 3 * 1.5 * (1 / 20_000 + 1 / 100_000) ** 0.5
