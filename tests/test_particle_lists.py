import numpy as np
import pytest
import torch
from chance import HIGHEST, SIGMAS
from hypothesis import given
from hypothesis import strategies as st

import advopt
from advopt import Samples
from advopt.data import lists
from advopt.divergence.scaling import Scaler
from advopt.errors import InputError
from advopt.summaries.bases import bases

pytestmark = pytest.mark.usually

EVENTS = st.lists(
    st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 2)), max_size=9), min_size=1, max_size=5
)


def spray(params, n, rng):
    return [rng.normal([params["shift"], 0], 1, (size, 2)) for size in rng.poisson(params["rate"], n)]


@given(EVENTS, st.randoms())
def test_packing_keeps_every_particle_and_forgets_their_order(events, random):
    packed = Samples.of_lists(events, columns=["a", "b"]).values
    event, counts, particles = lists.unpack(packed)
    assert (counts == 1).all()
    assert [list(map(tuple, particles[event == i])) for i in range(len(events))] == list(map(sorted, events))
    shuffled = [random.sample(particles, len(particles)) for particles in events]
    assert np.array_equal(Samples.of_lists(shuffled, columns=["a", "b"]).values, packed)


@given(EVENTS, st.integers(1, 12))
def test_resizing_keeps_the_multiplicity(events, slots):
    resized = lists.resize(Samples.of_lists(events).values, slots)
    assert resized.shape[3] == slots
    assert lists.multiplicities(resized).tolist() == list(map(len, events))


def test_a_very_long_list_is_thinned_without_bias():
    _, counts, particles = lists.unpack(Samples.of_lists([np.arange(10_000.0)]).values)
    assert len(counts) == lists.MAX_SLOTS
    assert counts @ particles[:, 0] == pytest.approx(np.arange(10_000).sum(), rel=1e-3)


def test_lists_match_by_name_and_take_the_references_slots():
    reference = Samples.of_lists([[[1, 2], [3, 0], [4, 4]]], columns=["a", "b"])
    other = Samples.of_lists([[[0, 9, 3], [2, 9, 1]]], columns=["b", "c", "a"]).matching(reference)
    assert other.values[0, 0, 0].tolist() == [[1, 1, 2], [1, 3, 0], [0, 0, 0]]
    assert other.dimension == Samples.of_lists([np.ones((90, 2))]).dimension
    assert Samples.of(np.ones((4, 2, 2))).matching(reference).event_shape == reference.event_shape
    with pytest.raises(InputError, match="3 features, but 2"):
        Samples.of_lists([np.ones((1, 3))]).matching(reference)
    with pytest.raises(InputError, match="lists of particles"):
        reference.matching(Samples(np.ones((2, 2))))


@pytest.mark.parametrize("features", [1, 2, 12])
def test_neither_order_nor_padding_changes_what_is_learnt_from(features):
    rng = np.random.default_rng(0)
    events = Samples.of_lists([rng.normal(size=(size, features)) for size in rng.poisson(3, 200)]).values
    scaler = Scaler.fit(events)
    scaled = scaler(torch.tensor(events))
    padded = torch.cat([scaled, torch.zeros_like(scaled)], dim=3)
    shuffled = padded[:, :, :, torch.randperm(padded.shape[3])]
    for function in (advopt.ParticleNetwork().build(events.shape[1:], 2), *bases(scaled, None, None)):
        assert function(scaled).std(0).max() > 0
        torch.testing.assert_close(function(shuffled), function(scaled), atol=1e-3, rtol=1e-3)


def test_the_network_refuses_a_table():
    with pytest.raises(InputError, match="needs lists of particles"):
        advopt.ParticleNetwork().build((5,), 1)


def test_a_calibration_on_lists_is_near_the_statistical_limit():
    truth, size = {"rate": 5.0, "shift": 0.3}, 1000
    observed = spray(truth, size, np.random.default_rng(3))
    space = {"rate": (1, 12), "shift": (-1, 1)}
    result = advopt.calibrate(spray, observed, space, budget=5000)
    limits = {"rate": (5 / size) ** 0.5, "shift": (5 * size) ** -0.5}
    assert result.valid
    for name, limit in limits.items():
        assert abs(result.params[name] - truth[name]) < SIGMAS * result.errors[name]
        assert result.errors[name] < HIGHEST * limit


@pytest.mark.parametrize("family", [advopt.Neural(advopt.ParticleNetwork()), advopt.BoostedTrees()])
def test_a_divergence_sees_a_shift_in_lists_of_other_lengths(family):
    rng = np.random.default_rng(4)
    p, q = (spray({"rate": 4, "shift": shift}, 600, rng) for shift in (0, 1))
    assert advopt.adaptive_divergence(p, q, family=family, seed=0).value > 0.1


def test_pythias_lists_hold_the_visible_particles():
    pytest.importorskip("pythia8mc")
    from advopt.problems.z_decays import ZDecays

    listed, measured = (
        ZDecays(features)({}, 50, np.random.default_rng(0))
        for features in (advopt.particle_lists, advopt.tune_observables)
    )
    event, _, particles = lists.unpack(listed.values)
    charged = np.bincount(event, particles[:, listed.columns.index("|charge|")])
    assert np.array_equal(charged, measured.values[:, measured.columns.index("charged multiplicity")])
    momentum, transverse, out_of_plane = particles[:, :3].T
    assert (momentum >= transverse - 1e-5).all() and (transverse >= out_of_plane - 1e-5).all()
