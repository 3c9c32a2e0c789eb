"""The emulator, its region and its warping alone, against closed forms."""

import numpy as np
import pytest
import torch
from chance import SIGMAS, assert_standard, generator
from hypothesis import given
from hypothesis import strategies as st

from advopt import Real
from advopt.emulators.emulator import Emulator
from advopt.emulators.region import Region
from advopt.emulators.warping import fit_bends, unwarp, warp
from advopt.space import Space

NOISE = 0.02


def emulated(exact, dimension, rng, count=200, sizes=None, smooth=True):
    """Fitted to noisy values of a function, at uniform points."""
    points = torch.from_numpy(rng.random((count, dimension)))
    region = Region.around(Space({f"p{i}": (0, 1) for i in range(dimension)}), points)
    means = exact(points)
    means = means + NOISE * torch.from_numpy(rng.normal(size=means.shape))
    sizes = torch.full((count,), 1e6).double() if sizes is None else sizes
    emulator, whitening, _ = Emulator.fit(
        region, points, sizes, [means], [torch.full((count,), NOISE**2).double()], smooth
    )
    return emulator, whitening.inverse()


def test_a_line_is_known_at_least_as_well_as_by_a_free_polynomial():
    rng, centre = generator(0), torch.full((1, 1), 0.5).double()
    fits = [emulated(lambda points: 2 * points, 1, rng)[0](centre) for _ in range(20)]
    means, variances = torch.tensor(fits).T.numpy()
    # Between a known line and an unknown quartic, whose variance at the centre is 225/64 of the line's.
    assert 1 <= np.median(variances) / (NOISE**2 / 200) < 225 / 64
    assert np.abs((means - 1) / variances**0.5).max() < SIGMAS + 0.5  # the largest of twenty


@pytest.mark.parametrize(
    ("exact", "dimension"),
    [
        (lambda p: torch.stack([5 * p[:, 1] * p[:, 2], p[:, 0] ** 2], dim=1), 8),
        (lambda p: (12 * p).sin(), 1),
    ],
    ids=["products among many", "waves"],
)
def test_a_curved_mean_is_followed_to_below_the_noise_and_within_its_error(exact, dimension):
    rng = generator(1)
    emulator, colouring = emulated(exact, dimension, rng, count=400, smooth=False)
    probes = torch.from_numpy(rng.random((200, dimension)))
    means, variances = emulator(probes)
    misses = means @ colouring - exact(probes)
    assert misses.std() < NOISE / 2
    assert (misses / variances.sqrt()).std() < 2.2  # a fit's misses have about ten degrees of freedom


def test_what_a_call_gets_wrong_once_is_extrapolated_away():
    rng, sizes, pulls = generator(2), torch.tensor([10.0, 20, 40, 80] * 50).double(), []
    for _ in range(10):
        emulator, _ = emulated(lambda points: points + 3 / sizes[:, None], 1, rng, sizes=sizes)
        mean, variance = emulator(torch.full((1, 1), 0.5).double())
        pulls.append(float((mean - 0.5) / variance.sqrt()))
        assert variance.sqrt() < 3 / 80 / 5
    assert_standard(pulls)


def test_slopes_are_the_derivatives_and_a_stored_emulator_is_the_same():
    emulator, _ = emulated(lambda points: (3 * points).sin(), 2, generator(3))
    probes, step = torch.from_numpy(generator(4).random((5, 2))), 1e-6 * torch.eye(2).double()
    differences = [(emulator(probes + s)[0] - emulator(probes - s)[0]) / 2e-6 for s in step]
    assert torch.allclose(emulator.slopes(probes), torch.stack(differences, dim=2), atol=1e-5)
    assert torch.equal(Emulator.restore(emulator.state_dict())(probes)[1], emulator(probes)[1])


@given(st.floats(-6, 6), st.floats(0, 1))
def test_a_warp_keeps_the_interval_and_has_its_inverse(bend, unit):
    bends, units = torch.tensor([bend], dtype=float), torch.tensor([[0], [unit], [1]], dtype=float)
    assert warp(units, bends)[[0, 2], 0].tolist() == pytest.approx([0, 1], abs=1e-12)
    assert torch.allclose(unwarp(warp(units, bends), bends), units, atol=1e-12)


def test_the_bend_of_a_logarithm_is_found():
    rng = generator(5)
    units, variances = torch.from_numpy(rng.random((300, 2))), torch.full((300,), NOISE**2).double()
    means = (
        (units[:, :1] + 1 / np.expm1(3)).log()
        + 3 * units[:, 1:]
        + NOISE * torch.tensor(rng.normal(size=(300, 1)))
    )
    bends = torch.zeros(2).double()
    for _ in range(2):
        bends = fit_bends(units, bends, torch.ones(2, dtype=bool), means, variances)
    assert bends.tolist() == pytest.approx([3, 0], abs=0.25)


def test_a_region_across_the_ends_of_a_period_is_one_small_basin():
    points = torch.from_numpy(generator(6).normal(0, 0.01, (400, 1)) % 1)
    region = Region.around(Space({"phase": Real(0, 1, periodic=True)}), points)
    assert region.contains(torch.tensor([[0.99], [0.01], [0.5]]).double()).tolist() == [True, True, False]
    assert len(region.centres) == 1 and torch.allclose(region.roll(region.unroll(points)), points)
