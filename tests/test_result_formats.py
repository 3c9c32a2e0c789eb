"""result.json in each of its formats."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from chance import SIGMAS

from advopt import Histogram, Result, calibrate, write_report
from advopt.errors import StoreError
from advopt.problems.counts import poisson
from advopt.simulation.store import Store

FIXTURES = Path(__file__).parent / "fixtures"
SINCE_FORMAT_2 = {"format_version": 4, "posterior": None, "channels": [], "cheap_events": 0}


def test_format_1_loads_and_is_saved_in_the_latest_with_nothing_lost(tmp_path):
    old, new = FIXTURES / "run-format-1" / "result.json", tmp_path / "result.json"
    Result.load(old).save(new)
    added = SINCE_FORMAT_2 | {"comparison": None, "ranges": {}}
    assert json.loads(new.read_text()) == json.loads(old.read_text()) | added


def test_format_2_keeps_the_tables_and_the_ranges(tmp_path):
    stored = FIXTURES / "run-format-2" / "result.json"
    result = Result.load(stored)
    assert result.ranges == {"rate": (1, 6)}
    assert result.comparison["count"].edges.shape == (3, 2)
    assert str(result.comparison) in str(result)
    result.save(tmp_path / "result.json")
    assert (
        json.loads((tmp_path / "result.json").read_text()) == json.loads(stored.read_text()) | SINCE_FORMAT_2
    )


def test_format_3_keeps_the_posterior_and_its_model():
    result = Result.load(FIXTURES / "result-format-3.json")
    draws = result.sample(4000)
    assert (set(draws.offset), set(draws.law)) == ({0.5}, {"normal"})
    assert draws.mu.std() == pytest.approx(result.errors["mu"], rel=0.01)
    for end in result.interval("mu", kind="profile"):
        rise = 2 * (result.log_prob(result.mode) - result.log_prob(result.mode | {"mu": end}))
        assert float(rise) == pytest.approx(1, abs=0.02)


def test_format_4_and_its_store_keep_the_cheap_events():
    result = Result.load(FIXTURES / "run-format-4")
    with closing(Store(FIXTURES / "run-format-4" / "events.sqlite", read_only=True)) as store:
        blocks = [samples for _, samples in store.blocks()]
    assert sum(block.cheap.size for block in blocks) == result.cheap_events == 3 * result.events == 1440
    assert all((block.values == 2 * block.cheap[block.parents, 0]).all() for block in blocks)


def test_a_fit_to_tables_stored_in_format_2_opens_and_can_be_extended(tmp_path):
    run = shutil.copytree(FIXTURES / "run-format-2", tmp_path / "run")
    assert 'alt="Data and simulation in count"' in write_report(run).read_text(encoding="utf-8")
    table = Histogram("count", [0, 2, 4, 9], [0.2, 0.45, 0.35], [0.01] * 3, normalization="area")
    extended = calibrate(poisson, table, {"rate": (1, 6)}, budget=2000, directory=run)
    assert abs(extended.params["rate"] - 3) < SIGMAS * extended.errors["rate"]
    assert extended.errors["rate"] < 0.11


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "result.json").write_text('{"format_version": 5}')
    with pytest.raises(StoreError, match="has format 5"):
        Result.load(tmp_path / "result.json")
