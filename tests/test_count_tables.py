"""Tables of counts, and the limit on bins. Release 0.2.0 wrote run-of-counts, without its empty bins."""

import json
import shutil
import sqlite3
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advopt import Histogram, HistogramFile, Histograms, calibrate
from advopt.errors import InputError, StoreError
from advopt.problems.counts import poisson
from advopt.simulation.runs import stored_observed

FIXTURES = Path(__file__).parent / "fixtures"
EDGES, COUNTS = [-2, 0, 3, 5, 8, 10, 11, 20], np.array([0, 45, 36, 14, 0, 1, 0])
ROOTS = np.sqrt(COUNTS)
ROWS = list(zip(EDGES, EDGES[1:], COUNTS, strict=False))


def table(values=COUNTS, errors=None, edges=EDGES, name="count", **settings):
    return Histogram(name, edges, values, errors, **{"normalization": "area"} | settings)


def assert_counts(found):
    assert found.poisson and not found.density
    assert found.values.tolist() == COUNTS.tolist()
    assert found.covariance == pytest.approx(np.diag(np.maximum(COUNTS, 1)))


@pytest.mark.parametrize("normalization", ["area", "event"])
@pytest.mark.parametrize(
    "errors",
    [
        None,
        ROOTS,
        ROOTS.round(),
        np.maximum(ROOTS, 1),
        np.where(COUNTS, ROOTS, np.nan),
        [[0, 1.84], [6.68, 7.76], [5.97, 7.06], [3.7, 4.83], [0, 1.84], [0.83, 2.3], [0, 1.84]],
    ],
)
def test_counts_keep_their_empty_bins_and_survive_storing(errors, normalization):
    counts = table(errors=errors, normalization=normalization)
    again = Histogram(**json.loads(json.dumps(counts.arguments(), allow_nan=False)))
    assert_counts(counts)
    assert_counts(again)
    assert Histograms(again).identity() == Histograms(counts).identity()


@given(st.lists(st.integers(1, 10**9), min_size=2), st.sampled_from([".2g", ".3g", ".1f", ".2f", ".6e"]))
def test_roots_are_recognized_at_any_published_precision(counts, digits):
    assert table(counts, [float(format(n**0.5, digits)) for n in counts], range(len(counts) + 1)).poisson


@pytest.mark.parametrize(
    "settings",
    [
        {"errors": np.hypot(ROOTS, 0.03 * COUNTS)},
        {"errors": np.where(COUNTS, ROOTS, 0.1)},
        {"errors": ROOTS, "covariance": np.eye(7)},
        {"values": COUNTS / 2, "errors": np.sqrt(COUNTS / 2)},
        {"values": [4], "errors": [2], "edges": [0, 1], "normalization": "mean"},
    ],
)
def test_other_errors_are_normal(settings):
    assert not table(density=False, **settings).poisson


def test_a_covariance_across_tables_makes_the_errors_of_counts_normal():
    (found,) = Histograms(table(errors=ROOTS), covariance=np.eye(7)).tables
    assert not found.poisson and found.values.tolist() == [45, 36, 14, 1]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"values": COUNTS / 2}, "are not counts"),
        ({"values": COUNTS - 1}, "are not counts"),
        ({"values": 0 * COUNTS}, "positive area"),
        ({"density": True}, "not counts, and need errors"),
        ({"values": [4], "edges": [0, 1], "normalization": "mean"}, "a mean is no count"),
    ],
)
def test_what_cannot_be_counts_needs_errors(settings, cause):
    with pytest.raises(InputError, match=cause):
        table(**settings)


def lines(form):
    return "".join(
        form.format(a=a, b=b, n=n, x=(a + b) / 2, h=(b - a) / 2, e=n**0.5) + "\n" for a, b, n in ROWS
    )


def hepdata(cell):
    edges = "independent_variables:\n- values:\n" + lines("  - {{low: {a}, high: {b}}}")
    return f"{edges}dependent_variables:\n- header: {{name: N}}\n  values:\n{cell}"


def yoda(kind, rows):
    return f"BEGIN YODA_{kind}_V2 /counts\n---\n{rows}END YODA_{kind}_V2\n"


FILES = {
    "bare.txt": lines("{a} {b} {n}"),
    "named.csv": "low,high,counts\n" + lines("{a},{b},{n}"),
    "roots.csv": "low,high,value,error\n" + lines("{a},{b},{n},{e:.2f}"),
    "bare.yaml": hepdata(lines("  - {{value: {n}}}")),
    "roots.yaml": hepdata(lines("  - {{value: {n}, errors: [{{symerror: {e:.3g}, label: stat}}]}}")),
    "histo.yoda": yoda("HISTO1D", lines("{a} {b} {n} {n} 0 0 {n}")),
    "scatter.yoda": yoda("SCATTER2D", lines("{x} {h} {h} {n} 0 0")),
}


@pytest.mark.parametrize("name", [*FILES, "counts.root"])
def test_counts_arrive_alike_from_every_format(name, tmp_path):
    if name in FILES:
        (tmp_path / name).write_text(FILES[name])
    else:
        with pytest.importorskip("uproot").recreate(tmp_path / name) as file:
            file["counts"] = COUNTS.astype(float), np.array(EDGES, float)
    assert_counts(HistogramFile(tmp_path / name, [{"normalization": "area"}]).read().tables[0])


def test_tables_stored_in_format_2_open():
    assert_counts(stored_observed(FIXTURES / "histograms").tables[0])


def stored_blocks(run):
    with closing(sqlite3.connect(run / "events.sqlite")) as store:
        return set(store.execute("SELECT block, arrays FROM events"))


def test_a_run_that_dropped_its_empty_bins_continues_with_them_and_then_holds_to_them(tmp_path):
    run = shutil.copytree(FIXTURES / "run-of-counts", tmp_path / "run")
    before, settings = stored_blocks(run), {"space": {"rate": (1, 6)}, "directory": run}
    assert len(stored_observed(run)) == 4
    assert calibrate(poisson, table(errors=ROOTS), budget=1500, **settings).events == 1500
    assert before < stored_blocks(run)
    assert_counts(stored_observed(run).tables[0])
    for changed in (table(COUNTS[:-1], ROOTS[:-1], EDGES[:-1]), table(COUNTS + 1, np.sqrt(COUNTS + 1))):
        with pytest.raises(StoreError, match="different observed sample"):
            calibrate(poisson, changed, budget=2000, **settings)


@pytest.mark.parametrize(("tables", "bins"), [(1, 30_000), (10, 3000)])
@pytest.mark.parametrize("source", ["python", "file", "file with a matrix"])
def test_too_many_bins_are_refused_before_a_matrix_is_made_or_read(tables, bins, source, tmp_path):
    edges, values, names = np.arange(bins + 1), np.full(bins, 0.5), list(map(str, range(tables)))
    np.savetxt(path := tmp_path / "table.txt", np.c_[edges[:-1], edges[1:], values, values], "%g")
    matrix = {"path": "never read"} if "matrix" in source else None
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="30,000 bins, but at most 3,000"):
            if source == "python":
                Histograms([table(values, values, edges, name) for name in names])
            else:
                HistogramFile(path, [{"name": n, "normalization": "area"} for n in names], 0, matrix).read()
        assert tracemalloc.get_traced_memory()[1] < 8 * 3000**2 / 2
    finally:
        tracemalloc.stop()
