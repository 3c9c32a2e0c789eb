import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from advopt import Samples, pseudo_data
from advopt.errors import BudgetError, InputError, StoreError
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.source import EventSource, ReplayError
from advopt.simulation.store import Store
from advopt.space import Space

SPACE = Space({"mu": (0, 10)})
POINTS, SIZES = np.array([[0.1], [0.5], [0.9]]), [3, 4, 5]


def normal(params, n, rng):
    return Samples(rng.normal(params["mu"], 1, (n, 2)), rng.random(n), ["a", "b"])


def source(simulator=normal, budget=100, **options):
    return EventSource(simulator, SPACE, budget=budget, seed=0, **options)


def values(blocks):
    return [(b.samples.values.tolist(), b.samples.weights.tolist(), b.samples.columns) for b in blocks]


def test_events_are_counted_and_a_round_past_the_budget_never_starts():
    calls = []
    events = source(lambda params, n, rng: calls.append(n) or np.zeros(n), budget=20)
    events.simulate(POINTS, SIZES)
    with pytest.raises(BudgetError):
        events.simulate(POINTS, SIZES)
    assert (calls, events.spent, events.remaining) == (SIZES, 12, 8)


def test_workers_give_the_same_events():
    with closing(source(workers=2)) as parallel:
        assert values(parallel.simulate(POINTS, SIZES)) == values(source().simulate(POINTS, SIZES))


def test_a_simulator_may_reuse_its_buffer():
    buffer = np.zeros(5)

    def fill(params, n, rng):
        buffer[:] = params["mu"]
        return buffer[:n]

    assert [block.samples.values[0, 0] for block in source(fill).simulate(POINTS, SIZES)] == [1, 5, 9]


def test_an_interruption_keeps_the_finished_blocks_and_only_the_rest_is_redone(tmp_path):
    def interrupted(params, n, rng):
        if params["mu"] > 8:
            raise KeyboardInterrupt
        return normal(params, n, rng)

    with closing(Store(tmp_path / "events")) as store, pytest.raises(KeyboardInterrupt):
        source(interrupted, store=store).simulate(POINTS, SIZES)
    calls = []
    with closing(Store(tmp_path / "events")) as store:
        blocks = source(lambda *call: calls.append(call[1]) or normal(*call), store=store).recall()
    assert calls == [5]
    assert values(blocks) == values(source().simulate(POINTS, SIZES))


def test_a_store_refuses_another_round_another_run_and_a_second_process(tmp_path):
    with closing(Store(tmp_path / "events")) as store:
        store.claim({"seed": "0", "space": "a"})
        source(store=store).simulate(POINTS, SIZES)
        with pytest.raises(ReplayError):
            source(store=store).simulate(POINTS / 2, SIZES)
        with pytest.raises(StoreError, match="different seed"):
            store.claim({"seed": "1", "space": "a"})
        with pytest.raises(StoreError, match="another process"):
            Store(tmp_path / "events")


def test_a_newer_or_foreign_file_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "newer")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="format 99"):
        Store(tmp_path / "newer")
    (tmp_path / "text").write_text("not a database, though long enough to have a header")
    with pytest.raises(StoreError, match="cannot open"):
        Store(tmp_path / "text")


def test_a_full_disk_leaves_the_store_whole(tmp_path):
    with closing(Store(tmp_path / "events")) as store:
        events = source(store=store, budget=10**6)
        first = events.simulate(POINTS, SIZES)
        store._db.execute("PRAGMA max_page_count = 20")
        with pytest.raises(StoreError, match="full"):
            events.simulate(POINTS, [10**5] * 3)
    with closing(Store(tmp_path / "events")) as store:
        assert values(source(store=store, budget=10**6).recall()) == values(first)


def test_pseudo_data_are_not_the_events_that_a_run_simulates():
    data = pseudo_data(normal, SPACE, {"mu": 5.0}, 5)
    assert not np.isin(data.values, source().sample(np.array([0.5]), 5).values).any()
    with pytest.raises(InputError, match="not in"):
        pseudo_data(normal, SPACE, {"mu": 11.0}, 5)


def make(width, calls):
    def simulate(params, n, rng):
        calls.append(n)
        return rng.normal(0, width, n)

    return simulate


def make_lambda(width):
    calls = []
    return lambda params, n, rng: calls.append(n) or rng.normal(0, width, n)


class Detector:
    def __init__(self, width):
        self.width, self.calls = width, 0

    def __call__(self, params, n, rng):
        self.calls += 1
        return rng.normal(0, self.width, n)


@pytest.mark.parametrize("build", [lambda width: make(width, []), make_lambda, Detector])
def test_a_fingerprint_follows_settings_but_not_counters(build):
    used = build(1.0)
    used({}, 3, np.random.default_rng(0))
    assert fingerprint(used) == fingerprint(build(1.0)) != fingerprint(build(2.0))


def test_a_fingerprint_follows_edits_to_helpers_but_not_comments(tmp_path):
    def printed(helper):
        (tmp_path / "helpers.py").write_text(f"def width(): {helper}")
        lines = ["import helpers", "from advopt.simulation.fingerprint import fingerprint"]
        lines += ["def simulate(params, n, rng): return helpers.width()", "print(fingerprint(simulate))"]
        (tmp_path / "s.py").write_text("\n".join(lines))
        return subprocess.run(
            [sys.executable, "-B", tmp_path / "s.py"], capture_output=True, check=True
        ).stdout

    assert printed("return 1") == printed("return  1  # GeV") != printed("return 2")


def test_what_a_worker_imports_leaves_torch_out():
    code = "import sys, advopt.simulation.source, advopt.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
