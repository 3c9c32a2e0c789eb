from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import advopt
from advopt.divergence.scaling import ALIKE, Scaler


def scaled(events, probes=None):
    return Scaler.fit(events)(torch.tensor(events if probes is None else probes)).numpy()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.sampled_from([(8, 8), (9, 30), (2, 8, 8)]), st.sampled_from([-1, -2, None]), st.integers(0, 2**32))
def test_every_cell_of_a_matrix_shows_whatever_its_unit_and_offset(shape, axis, seed):
    """The units go by column, by row or by cell."""
    rng = np.random.default_rng(seed)
    layout = {-1: (1, shape[-1]), -2: (shape[-2], 1), None: shape}[axis]
    units = 10 ** rng.uniform(-6, 6, layout)
    events = (rng.normal(size=(1000, *shape)) + rng.choice([0, 1e5], layout)) * units
    below, above = np.quantile(scaled(events), [0.25, 0.75], axis=0)
    assert (above - below > 0.5 / ALIKE).all()
    assert np.abs([below, above]).max() < 3 * ALIKE


def test_a_sparse_image_keeps_one_scale_even_in_cells_that_were_never_hit():
    rng = np.random.default_rng(0)
    occupancy = np.geomspace(1e-5, 0.5, 16)[:, None]
    images = (rng.random((2000, 16, 16)) < occupancy) * rng.exponential(3, (2000, 16, 16))
    assert not images.any(axis=0).all()
    empty, even, far = scaled(images, np.array([0, 2.0, 1e9])[:, None, None] * np.ones((16, 16)))
    assert not empty.any()
    assert even == pytest.approx(np.full((16, 16), 2 / np.median(images[images > 0])), rel=0.1)
    assert np.ptp(even) == 0
    assert far == pytest.approx(np.full((16, 16), scaled(images).max()))


def test_a_checkpoint_with_one_scale_per_channel_gives_the_outputs_that_it_gave():
    path = Path(__file__).parents[1] / "fixtures" / "image-0.2.ckpt"
    model = advopt.CNN.load_from_checkpoint(path, map_location="cpu", weights_only=True).eval()
    outputs = model(torch.linspace(-3, 12, 384).reshape(3, 2, 8, 8))
    assert outputs.flatten().tolist() == pytest.approx([-0.418605, -0.427493, 0.437874], abs=1e-4)
