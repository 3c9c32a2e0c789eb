"""Events in which some columns hold a list."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advopt import Ragged, Samples, adaptive_divergence, calibrate, pseudo_data
from advopt.errors import InputError, SimulatorError
from advopt.simulation.store import load_samples, save_samples

TABLE = {"thrust": [0.9, 0.8, 0.7], "x": [[0.1, 0.2], [], [0.3]], "photons": [[5.0], [6.0, 7.0], []]}
LISTS = st.lists(st.floats(-1e6, 1e6), max_size=6)


def plain(samples):
    return {
        name: [part.tolist() for part in np.split(column.entries, np.cumsum(column.sizes))[:-1]]
        if isinstance(column, Ragged)
        else column.tolist()
        for name, column in samples.observables().items()
    }


def showers(params, n, rng):
    sizes = rng.poisson(params["rate"], n)
    return {"n": sizes, "x": Ragged(sizes, rng.random(sizes.sum()))}


@pytest.mark.parametrize("library", ["dict", "pandas", "awkward", "pyarrow"])
def test_containers_give_the_same_mixture(library):
    makers = {"dict": dict, "pandas": pd.DataFrame}
    make = makers.get(library) or getattr(
        pytest.importorskip(library), "Array" if library == "awkward" else "table"
    )
    assert plain(Samples.of(make(TABLE))) == TABLE


@given(st.lists(st.tuples(st.floats(-1e6, 1e6), LISTS, LISTS), min_size=2, max_size=12), st.randoms())
def test_cutting_joining_and_storing_keep_each_events_entries(events, random):
    table = dict(zip("abc", map(list, zip(*events, strict=True)), strict=True))
    order = np.array(random.sample(range(len(events)), len(events)))
    shuffled = Samples.of(table, np.arange(len(events)))[order]
    file = io.BytesIO()
    save_samples(file, Samples.concatenate([*shuffled.chunks(3), shuffled[:0]]))
    file.seek(0)
    stored = load_samples(file)
    assert plain(stored) == {name: [column[i] for i in order] for name, column in table.items()}
    assert stored.weights.tolist() == order.tolist()


def test_one_long_list_does_not_pad_the_others():
    sizes = np.r_[1000, np.ones(999, int)]
    table = {"n": sizes.astype(np.float32), "x": Ragged(sizes, np.zeros(1999, np.float32))}
    assert Samples.of(table).values.nbytes == 4 * 4 * 1000


def test_a_mixture_passes_through_the_event_source():
    events = pseudo_data(showers, {"rate": (1, 5)}, {"rate": 3}, 10_000).observables()
    assert np.array_equal(events["n"], events["x"].sizes)
    assert events["n"].mean() == pytest.approx(3, abs=0.06)


def test_a_mixture_is_not_compared_with_events():
    mixture, space = showers({"rate": 3}, 100, np.random.default_rng(0)), {"rate": (1, 5)}
    with pytest.raises(InputError, match=r"\['x'\] hold lists, and others do not.*histograms"):
        calibrate(showers, mixture, space, budget=2000)
    with pytest.raises(SimulatorError, match="hold lists, and others do not"):
        calibrate(showers, {"n": mixture["n"]}, space, budget=2000)
    with pytest.raises(InputError, match="hold lists, and others do not"):
        adaptive_divergence(mixture, mixture)


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([[1.0], [np.nan]], "non-finite.*event 1"),
        (Ragged(np.array([1, 2]), np.zeros(2)), "add up"),
        ([[1.0]], "lengths"),
        ([[[1.0]], [[2.0]]], "flat list"),
    ],
)
def test_unusable_lists_are_refused(column, cause):
    with pytest.raises(InputError, match=cause):
        Samples.of({"n": [1, 2], "x": column})
