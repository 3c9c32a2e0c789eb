"""Stored events and results serve only the simulator that made them."""

import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from advopt import NES, Choice, Constant, Program, Real, Result, Samples, Space, calibrate, pseudo_data
from advopt.errors import StoreError
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.repeats import check_store
from advopt.simulation.source import EventSource
from advopt.simulation.store import Store

SPACE = {"mu": (-3, 3)}
DATA = np.random.default_rng(0).normal(0, 1, 500)


class Shifted:
    """No reading of its source shows its settings."""

    def __init__(self, shift=0.0, seeded=True):
        self.state = SimpleNamespace(shift=shift, seeded=seeded, events=0, rng=np.random.default_rng(5))

    def identity(self):
        return "shifted"

    def __call__(self, params, n, rng):
        self.state.events += n
        return (rng if self.state.seeded else self.state.rng).normal(params["mu"] + self.state.shift, 1, n)


def run(simulator, directory, **options):
    return calibrate(simulator, DATA, SPACE, directory=directory, **{"budget": 600} | options)


def checked(folder, before, after, space=SPACE, **options):
    """What the check makes of `after`, on eight calls of `before`."""
    with closing(Store(folder / "events.sqlite")) as store:
        first = EventSource(before, Space(space), budget=400, seed=0, store=store)
        first.simulate(np.linspace(0.4, 0.6, 8)[:, None].repeat(len(space), 1), [50] * 8)
        with closing(EventSource(after, Space(space), budget=400, seed=0, store=store, **options)) as source:
            return check_store(source, store)


def test_an_edit_that_the_source_hides_is_refused_everywhere_and_the_check_is_reported(tmp_path):
    first, same = run(Shifted(), tmp_path), Shifted()
    again = run(same, tmp_path)
    assert (again.params, again.valid, again.events) == (first.params, first.valid, 600)
    assert again.flags[:-1] == first.flags == Result.load(tmp_path / "result.json").flags
    assert 0 < same.state.events < 60 and f"took {same.state.events} events" in again.flags[-1]

    for directory, options in [(tmp_path, {}), (tmp_path, {"budget": 900}), (None, {"reuse": [tmp_path]})]:
        with pytest.raises(StoreError, match=r"different simulator.*now gives other events"):
            run(Shifted(0.001), directory, **options)
    assert run(waived := Shifted(1), tmp_path, check=False).params == first.params
    assert waived.state.events == 0


def test_a_simulator_that_cannot_repeat_itself_continues_but_is_not_valid_until_vouched_for(tmp_path):
    simulator = Shifted(seeded=False)
    first = run(simulator, tmp_path)
    for budget in (600, 900, 900):
        result = run(simulator, tmp_path, budget=budget)
        assert not result.valid and sum("does not repeat" in flag for flag in result.flags) == 1
        assert result.events == budget and (budget > 600 or result.params == first.params)
    assert not Result.load(tmp_path / "result.json").valid
    before = simulator.state.events
    assert not any("repeat" in flag for flag in run(simulator, tmp_path, budget=900, check=False).flags)
    assert simulator.state.events == before


def test_a_clear_change_shows_even_without_seeds(tmp_path):
    with pytest.raises(StoreError, match="another distribution"):
        checked(tmp_path, Shifted(seeded=False), Shifted(2, seeded=False))


def normal(params, n, rng):
    return rng.normal(params["mu"], 1, n)


@pytest.mark.parametrize(
    "same",
    [lambda *call: normal(*call) * (1 + 1e-7), lambda *call: normal(*call)[::-1]],
    ids=["rounding", "order"],
)
def test_another_machine_is_not_another_simulator(tmp_path, same):
    assert checked(tmp_path, normal, same).confirmed


@pytest.mark.parametrize(
    "other",
    [
        lambda p, n, rng: Samples(normal(p, n, rng), np.full(n, 2.0)),
        lambda p, n, rng: normal(p, n, rng)[:, None].repeat(2, 1),
        lambda p, n, rng: normal(p, n, rng) + (p["kind"] == "a"),
        lambda p, n, rng: normal(p, n, rng) + (p["kind"] == "b"),
        lambda p, n, rng: 1 / 0,
    ],
    ids=["weights", "shape", "one choice", "the other", "failure"],
)
def test_any_difference_in_a_call_is_refused(tmp_path, other):
    with pytest.raises(StoreError, match="different simulator"):
        checked(tmp_path, normal, other, SPACE | {"kind": Choice(["a", "b"])})


def test_a_card_that_a_program_opens_is_covered(tmp_path):
    card = tmp_path / "card"
    code = "import sys; open('events.csv', 'w').write(open(sys.argv[1][7:]).read() * int(sys.argv[2]))"
    program = Program([sys.executable, "-S", "-c", code, f"--card={card}", "{n}", "{mu}", "{seed}"])
    options = program, SPACE, {"mu": 0}, 2
    card.write_text("1\n")
    for _ in range(2):
        assert pseudo_data(*options, path=tmp_path / "data.sqlite").values.tolist() == [[1], [1]]
    card.write_text("2\n")
    with pytest.raises(StoreError, match="different simulator"):
        pseudo_data(*options, path=tmp_path / "data.sqlite")


def test_other_settings_of_nes_are_another_run(tmp_path):
    def stop(step):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(normal, tmp_path, budget=2000, method=NES(), observers=[stop])
    with pytest.raises(StoreError, match="different search strategy"):
        run(normal, tmp_path, budget=2000, method=NES(width=0.1))


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the digests cover a dataclass's bytecode")
def test_parameters_keep_the_digests_that_stored_searches_are_named_by():
    assert fingerprint(Space(SPACE), Real(1, 2, True), Constant()).startswith("4624585405837c25")
