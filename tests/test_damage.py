"""Run directories that were cut short, broken or partly deleted."""

import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from chance import SIGMAS
from hypothesis import given, settings
from hypothesis import strategies as st

from advopt import Result, calibrate, write_report
from advopt.errors import StoreError
from advopt.simulation import database
from advopt.simulation.source import EventSource
from advopt.simulation.store import Store
from advopt.space import Space

SPACE = {"mu": (-3, 3)}
DATA = np.random.default_rng(0).normal(0, 1, 500)
CALLS = []


def normal(params, n, rng):
    CALLS.append(n)
    return rng.normal(params["mu"], 1, n)


def run(directory, data=DATA, **options):
    CALLS.clear()
    return calibrate(normal, data, SPACE, budget=600, directory=directory, check=False, **options)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run(directory := tmp_path_factory.mktemp("finished"))
    return directory


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def cut(path):
    os.truncate(path, path.stat().st_size * 3 // 4)


def test_a_truncated_store_keeps_its_readable_calls_and_only_the_rest_is_simulated(copy):
    cut(copy / "events.sqlite")
    with closing(Store(copy / "events.sqlite", read_only=True)) as store:
        kept = sum(len(samples) for _, samples in store.blocks())
    result = run(copy)
    assert 0 < sum(CALLS) == 600 - kept < 600
    assert (
        abs(result.params["mu"]) < 5 * result.errors["mu"]
        and "events.sqlite was cut short" in result.flags[-1]
    )
    assert (copy / "events.sqlite.damaged").exists()


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A store, and the source that filled it. Some calls fill several pages."""
    path = tmp_path_factory.mktemp("stored") / "events.sqlite"
    with closing(Store(path)) as store:
        store.claim({"seed": "0"})
        source = EventSource(normal, Space(SPACE), budget=10**5, seed=0, store=store)
        for size in (5, 5, 5, 700):
            source.simulate(np.linspace(0, 1, 20)[:, None], [size] * 20)
    return path, source


@settings(max_examples=10)
@given(st.floats(0.15, 0.999), st.sampled_from([None, 10, 4096]))
def test_whatever_is_lost_no_event_is_wrong_and_the_run_can_go_on(stored, tmp_path_factory, where, zeros):
    whole, events = stored[0].read_bytes(), [block.samples.values.tobytes() for block in stored[1].blocks]
    path = tmp_path_factory.mktemp("damaged") / "events.sqlite"
    at = int(where * len(whole))
    path.write_bytes(whole[:at] + (bytes(zeros) + whole[at + zeros :] if zeros else b""))
    with closing(Store(path)) as store:
        kept = {request.block: samples.values.tobytes() for request, samples in store.blocks()}
        assert kept.items() <= dict(enumerate(events)).items()
        if not zeros and where > 0.5:  # the short calls and their requests lie in the first half
            assert set(range(60)) <= set(kept)
        source = EventSource(normal, Space(SPACE), budget=10**5, seed=0, store=store)
        while source.recall():
            pass
        source.simulate(np.array([[0.5]]), [5])
        assert len({block.samples.values.tobytes() for block in source.blocks}) == len(source.blocks)


@pytest.mark.unshifted
def test_half_a_result_is_named_and_made_again_without_simulating(copy):
    before = Result.load(copy / "result.json")
    cut(copy / "result.json")
    with pytest.raises(StoreError, match=r"result\.json is damaged"):
        write_report(copy)
    result = run(copy)
    assert not CALLS and "result.json was unreadable" in result.flags[-1]
    assert result.params == before.params == Result.load(copy / "result.json").params


def test_the_result_of_a_deleted_store_is_never_returned_for_new_data(copy, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (copy / "events.sqlite").unlink()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Result, "save", interrupt)
        run(copy, DATA + 2)
    result = run(copy, DATA + 2)
    assert abs(result.params["mu"] - 2) < SIGMAS * result.errors["mu"]


@pytest.mark.parametrize("spoil", [os.unlink, cut, lambda path: os.utime(path, (0, 0))])
def test_a_missing_cut_or_outdated_report_is_written_again(copy, spoil):
    spoil(report := copy / "report.html")
    run(copy)
    written = report.stat().st_mtime_ns
    assert written > (copy / "result.json").stat().st_mtime_ns and "</html>" in report.read_text("utf-8")
    run(copy)
    assert report.stat().st_mtime_ns == written


def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch):
    def busy(path):
        error = sqlite3.OperationalError("database is locked")
        error.sqlite_errorcode = sqlite3.SQLITE_BUSY
        raise error

    monkeypatch.setattr(database, "lock", busy)
    with pytest.raises(StoreError, match="has no file locks"):
        Store(tmp_path / "events.sqlite")
