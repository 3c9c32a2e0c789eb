"""The sampler and the optimizer alone, against closed forms."""

import numpy as np
import pytest
import torch
from chance import SIGMAS, generator
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from advopt.emulators.basins import find_basins
from advopt.inference.ascent import ascend
from advopt.inference.sampler import Particles

COUNT = 400  # particles. Their snapshots are worth at least as many independent draws


def draws(log_density, dimension, snapshots=8):
    def path(points):
        return torch.stack([0 * points[:, 0], log_density(points)], dim=1)

    rng = generator(0)
    particles = Particles(path, torch.from_numpy(rng.random((COUNT, dimension))), rng)
    particles.temper()
    return particles.draws(snapshots).numpy()


def test_a_gaussian_in_fifty_dimensions_keeps_its_width():
    points = draws(lambda points: -0.5 * ((points - 0.4) / 0.03).square().sum(1), 50)
    assert np.sqrt(np.mean((points - 0.4) ** 2)) == pytest.approx(0.03, rel=SIGMAS / (2 * 50 * COUNT) ** 0.5)


def test_free_parameters_stay_uniform_beside_pinned_ones():
    points = draws(lambda points: -0.5 * ((points[:, :10] - 0.3) / 0.01).square().sum(1), 20)
    tolerance = SIGMAS / (2 * 10 * COUNT) ** 0.5
    assert np.sqrt(np.mean((points[:, :10] - 0.3) ** 2)) == pytest.approx(0.01, rel=tolerance)
    assert points[:, 10:].std() == pytest.approx(12**-0.5, rel=tolerance)


def test_two_narrow_basins_get_their_shares():
    def log_density(points):
        first, second = (-0.5 * ((points - centre) / 0.01).square().sum(1) for centre in (0.2, 0.7))
        return torch.logaddexp(first, second + np.log(3))

    points = draws(log_density, 2)
    small, large = sorted(find_basins(points), key=len)[-2:]
    assert len(small) / len(points) == pytest.approx(0.25, abs=SIGMAS * (0.25 * 0.75 / COUNT) ** 0.5)
    assert points[large].mean(axis=0) == pytest.approx(0.7, abs=SIGMAS * 0.01 / (0.75 * COUNT) ** 0.5)


def test_a_density_that_falls_from_a_bound_and_ends_at_a_wall():
    points = draws(lambda points: -50 * points[:, 0] + (points[:, 1] < 0.4).double().log(), 2)
    for column, law in zip(points.T, (stats.expon(0, 1 / 50), stats.uniform(0, 0.4)), strict=True):
        assert column.mean() == pytest.approx(law.mean(), abs=SIGMAS * law.std() / COUNT**0.5)
    assert points[:, 1].max() < 0.4


@given(st.integers(0, 1000), st.integers(1, 8), st.sampled_from(["normal", "uniform"]))
def test_one_cloud_is_one_basin(seed, dimension, law):
    assert len(find_basins(getattr(np.random.default_rng(seed), law)(size=(400, dimension)))) == 1


@given(st.integers(0, 1000), st.integers(2, 6))
def test_ascent_finds_the_conditional_maximum_of_a_gaussian(seed, dimension):
    rng = np.random.default_rng(seed)
    root = torch.from_numpy(0.01 * (np.eye(dimension) + 0.5 * np.tril(rng.normal(size=(dimension,) * 2), -1)))
    covariance, cloud = root @ root.T, 0.5 + torch.from_numpy(rng.normal(size=(200, dimension))) @ root.T
    law = torch.distributions.MultivariateNormal(torch.full((dimension,), 0.5).double(), covariance)
    ends, logs = ascend(law.log_prob, cloud[:5], (torch.arange(dimension) > 0).expand(5, -1), cloud)
    exact = 0.5 + (cloud[:5, :1] - 0.5) * covariance[0] / covariance[0, 0]
    assert torch.equal(ends[:, 0], cloud[:5, 0])
    assert torch.allclose(logs, law.log_prob(exact), atol=1e-3)


def test_ascent_ends_on_a_bound():
    cloud = torch.from_numpy(generator(1).exponential(0.01, (100, 1)))
    ends, _ = ascend(lambda points: -100 * points[:, 0], cloud[:5], torch.ones(5, 1, dtype=bool), cloud)
    assert ends.max() < 1e-4
