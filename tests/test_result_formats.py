"""result.json in each of its formats."""

import json
from pathlib import Path

import pytest

from advopt import Result
from advopt.errors import StoreError

FIXTURES = Path(__file__).parent / "fixtures"


def test_format_1_loads_and_is_saved_as_format_2_with_nothing_lost(tmp_path):
    old, new = FIXTURES / "run-format-1" / "result.json", tmp_path / "result.json"
    Result.load(old).save(new)
    added = {"format_version": 2, "comparison": None, "ranges": {}}
    assert json.loads(new.read_text()) == json.loads(old.read_text()) | added


def test_format_2_keeps_the_tables_and_the_ranges(tmp_path):
    stored = FIXTURES / "run-format-2" / "result.json"
    result = Result.load(stored)
    assert result.ranges == {"mu": (-2, 2)}
    assert result.comparison["mass"].edges.shape == (3, 2)
    assert str(result.comparison) in str(result)
    result.save(tmp_path / "result.json")
    assert (tmp_path / "result.json").read_text() == stored.read_text()


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "result.json").write_text('{"format_version": 3}')
    with pytest.raises(StoreError, match="has format 3"):
        Result.load(tmp_path / "result.json")
