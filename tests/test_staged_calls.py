"""What one call of a `Staged` simulator gives its stages, and what it keeps."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from chance import SIGMAS, generator
from hypothesis import given
from hypothesis import strategies as st

from advopt import Histogram, Program, Samples, Staged, WithCut, calibrate
from advopt.data.mixed import Ragged
from advopt.errors import InputError, SimulatorError
from advopt.simulation.calling import Fault, call
from advopt.space import Space

CONTAINERS = {
    "array": lambda z: z,
    "tensor": torch.from_numpy,
    "list": list,
    "dict": lambda z: {"z": z},
    "frame": lambda z: pd.DataFrame({"z": z}, index=np.arange(len(z))[::-1]),
    "samples": Samples,
}
DETECTOR = """
import sys, pandas as pd
source, gain, _, output = sys.argv[1:]
events = pd.read_csv(source) if source.endswith(".csv") else pd.read_parquet(source)
events["z"] = [float(gain) * (z if isinstance(z, float) else sum(z)) for z in events.z]
events[events.z > 0].to_csv(output, index=False)
"""


def normal(params, n, rng):
    return rng.normal(size=n)


def doubled(params, events, rng):
    return 2 * Samples.of(events).values


def program(folder, *arguments, **options):
    (folder / "detector.py").write_text(DETECTOR)
    arguments = arguments or ("{input}", "{gain}", "{seed}", "{output}")
    return Program([sys.executable, folder / "detector.py", *arguments], cut=True, **options)


@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("singly", [False, True])
def test_the_detector_gets_a_random_part_in_the_generators_container(kind, singly):
    kinds = set()

    def detect(params, events, rng):
        kinds.add(type(events))
        return doubled(params, events, rng)

    staged = Staged(lambda p, n, rng: CONTAINERS[kind](np.arange(float(n))), detect, 50, singly)
    events = staged.both({}, 20, generator(0))
    assert kinds == {type(CONTAINERS[kind](np.zeros(2)))} and events.cheap.shape == (20, 50, 1)
    assert np.array_equal(np.sort(events.cheap.ravel()), np.arange(1000))
    assert np.array_equal(events.values, 2 * events.cheap[:, 0]) and events.values.max() > 2 * 20


def test_a_plain_call_generates_only_what_it_detects():
    sizes = []
    events = Staged(lambda p, n, rng: sizes.append(n) or np.ones(n), doubled)({}, 7, generator(0))
    assert (sizes, type(events), events.values.sum()) == ([7], Samples, 14)


@given(st.integers(1, 30), st.integers(1, 5), st.floats(-3, 3), st.booleans(), st.booleans())
def test_a_kept_event_knows_its_parent_and_has_its_weight(n, cheap, threshold, named, weighted):
    def generate(params, n, rng):
        z = rng.normal(size=n)
        return Samples(z, np.exp(z) if weighted else None)

    def detect(params, events, rng):
        rows = np.flatnonzero(events.values > threshold)
        return {"x": events.values[rows, 0]} | ({"parent": rows} if named else {})

    singly = None if weighted and not named else not named
    events = Staged(generate, detect, cheap, singly).both({}, n, generator(n))
    z = events.cheap[:, 0, 0]
    assert events.parents.tolist() == np.flatnonzero(z > threshold).tolist()
    assert events.values.ravel().tolist() == z[z > threshold].tolist()
    assert events.event_weights == pytest.approx(np.exp(weighted * z[z > threshold]))


def test_the_generators_own_cut_keeps_the_yield_and_costs_no_detected_event():
    staged = Staged(WithCut(lambda p, n, rng: (z := rng.random(n))[z < 0.25]), doubled)
    events = staged.both({}, 400, generator(0))
    assert len(events) == 400 and abs(events.event_weights.mean() - 0.25) < SIGMAS * (3 / 16 / 40_000) ** 0.5


def test_lists_reach_the_detector_whole_and_are_kept_as_sums():
    def generate(params, n, rng):
        sizes = rng.integers(1, 900, n)
        return {"pt": Ragged(sizes, np.ones(sizes.sum()))}

    events = Staged(generate, lambda p, events, rng: events["pt"].sizes, 3).both({}, 20, generator(0))
    assert events.cheap.shape == (20, 3, 5)
    assert (events.values[:, 0] >= events.cheap[:, 0, 0]).all() and events.values.max() > 512


@pytest.mark.parametrize(
    ("generate", "detect", "cause"),
    [
        (lambda p, n, rng: np.ones(n - 1), doubled, "in `generate`, it was asked for 500"),
        (normal, lambda p, z, rng: np.ones(6), "in `detect`, it was asked for 5 events, but returned 6"),
        (normal, lambda p, z, rng: Histogram("x", [0, 1], [1], [1], normalization="event"), "not histograms"),
        (normal, lambda p, z, rng: z * np.nan, "in `detect`, its output cannot be used"),
        (normal, lambda p, z, rng: {"x": z, "parent": np.zeros(5)}, "distinct positions"),
        (
            lambda p, n, rng: Samples(np.ones(n), rng.random(n)),
            lambda p, z, rng: z[1:],
            "tell which it keeps",
        ),
    ],
)
def test_a_faulty_stage_is_named(generate, detect, cause):
    outcome = call(Staged(generate, detect, singly=False).both, {}, 5, 0)
    assert isinstance(outcome, Fault) and cause in outcome.cause


@pytest.mark.parametrize(
    "arguments", [(1, doubled), (normal, "x"), (normal, doubled, 0.5), (normal, doubled, True)]
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InputError, match="must be a"):
        Staged(*arguments)


def test_a_detector_that_always_fails_stops_the_run():
    with pytest.raises(SimulatorError, match="ZeroDivisionError"):
        calibrate(Staged(normal, lambda p, z, rng: 1 / 0), np.arange(50), {"a": (0, 1)}, budget=1000)


@pytest.mark.parametrize("name", ["input.csv", "input.parquet"])
def test_a_program_detects_and_passes_the_parents_on(name, tmp_path):
    def generate(params, n, rng):
        z = rng.normal(size=n)
        return {"z": z if name.endswith("csv") else Ragged(np.ones(n, int), z)}

    staged = Staged(generate, program(tmp_path, generated=name), 4)
    staged.check_space(Space({"gain": (1, 4), "other": (0, 1)}))
    events = staged.both({"gain": 3.0, "other": 0.5}, 30, generator(0))
    z = events.cheap[:, 0, name.endswith("parquet") * 1]
    assert events.columns == ("z",) and events.values[:, 0] == pytest.approx(3 * z[z > 0])
    assert events.parents.tolist() == np.flatnonzero(z > 0).tolist()


def test_programs_must_be_told_their_events_and_between_them_every_parameter(tmp_path):
    space, first = Space({"mass": (0, 1), "gain": (1, 4)}), program(tmp_path, "{mass}", "{n}", "{seed}")
    Staged(first, program(tmp_path)).check_space(space)
    with pytest.raises(InputError, match=r"neither stage is told the parameters \['gain'\]"):
        Staged(first, program(tmp_path, "{input}", "{seed}")).check_space(space)
    with pytest.raises(InputError, match=r"never told \{input\}"):
        Staged(first, program(tmp_path, "{gain}", "{seed}")).check_space(space)


def test_pythia_is_told_only_its_own_parameters_and_hands_on_records():
    pytest.importorskip("pythia8mc")
    import awkward

    from advopt.problems.z_decays import ZDecays

    def features(particles):
        final = particles[particles.final]
        return {"e": Ragged(final.sum(), final.e)}

    staged = Staged(ZDecays(features), lambda p, events, rng: p["gain"] * awkward.sum(events.e, axis=1), 3)
    staged.check_space(Space({"TimeShower:alphaSvalue": (0.1, 0.2), "gain": (1, 3)}))
    events = staged.both({"TimeShower:alphaSvalue": 0.13, "gain": 2.0}, 5, generator(0))
    assert events.values.ravel() == pytest.approx(2 * 91.2) and events.cheap.shape[:2] == (5, 3)
