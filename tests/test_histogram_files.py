"""Tables in YODA, HEPData, ROOT and text files. YODA 2.1.4 itself wrote the fixture."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from advopt import HistogramFile
from advopt.data.readers.binned.root import graph_bins
from advopt.data.readers.binned.uncertainties import combined
from advopt.errors import InputError

YODA_2 = Path(__file__).parent / "fixtures" / "histograms" / "yoda-2.1.yoda"
EDGES, VALUES, ERRORS = [[0, 1], [1, 2], [2, 4]], [0.2, 0.3, 0.25], [0.05, 0.03, 0.05]
CORRELATIONS = np.array([[1, 0.5, 0], [0.5, 1, -0.2], [0, -0.2, 1]])
YODA_1 = """\
# BEGIN YODA_SCATTER2D /REF/TOY/d01-x01-y01
Path=/REF/TOY/d01-x01-y01
# xval xerr- xerr+ yval yerr- yerr+
3.0 1.0 1.0 0.25 0.04 0.06
0.7 0.7 0.3 0.2 0.05 0.05
1.5 0.5 0.5 0.3 0.03 0.03
# END YODA_SCATTER2D

BEGIN YODA_HISTO1D_V2 /TOY/d01-x01-y01
Title: 'a title that goes on for
  2 lines'
---
# ID ID sumw sumw2 sumwx sumwx2 numEntries
Total Total 41 59 0 0 32
Underflow Underflow 1 1 0 0 1
Overflow Overflow 2 2 0 0 2
# xlow xhigh sumw sumw2 sumwx sumwx2 numEntries
0 1 4 4 0 0 4
1 2 18 36 0 0 9
2 4 16 16 0 0 16
END YODA_HISTO1D_V2
"""
HEPDATA = """\
independent_variables:
- header: {name: x}
  values: [{low: 0, high: 1}, {low: 1, high: 2, value: 1.4}, {low: 2, high: 4}, {low: 4, high: .inf}]
dependent_variables:
- header: {name: (1/N) dN/dx}
  values:
  - {value: 2e-1, errors: [{symerror: 0.03, label: stat}, {symerror: 20%, label: sys}]}
  - {value: 0.3, errors: [{symerror: 0.03, label: stat}]}
  - {value: 0.25, errors: [{asymerror: {minus: -0.04, plus: 0.06}, label: stat}]}
  - {value: '-'}
"""
MATRIX = """\
independent_variables:
- {header: {name: bin}, values: [{value: 3}, {value: 3}, {value: 2}, {value: 2}, {value: 1}]}
- {header: {name: bin}, values: [{value: 3}, {value: 2}, {value: 2}, {value: 1}, {value: 1}]}
dependent_variables:
- {header: {name: correlation}, values: [{value: 1}, {value: -0.2}, {value: 1}, {value: 0.5}, {value: 1}]}
"""


def read(path, text=None, **table):
    if text is not None:
        Path(path).write_text(text, encoding="utf-8")
    return HistogramFile(str(path), [{"normalization": "area"} | table]).read().tables[0]


def assert_standard(table):
    assert (table.edges.tolist(), table.values.tolist(), table.density) == (EDGES, VALUES, True)
    assert table.errors == pytest.approx(ERRORS, rel=0.01)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("key", ["estimate", "/REF/TOY/scatter"])
def test_yoda_2_estimates_and_scatters(key):
    Path("toy.yoda.gz").write_bytes(gzip.compress(YODA_2.read_bytes()))
    assert_standard(read(YODA_2, key=key))
    assert_standard(read("toy.yoda.gz", key=key))


def test_yoda_1_scatters_in_any_order_and_ambiguous_keys():
    assert_standard(read("old.yoda", YODA_1, key="REF/TOY/d01-x01-y01"))
    with pytest.raises(InputError, match=r"choose one of \['/REF/TOY/d01-x01-y01', '/TOY/d01-x01-y01'\]"):
        read("old.yoda", key="d01-x01-y01")


def test_yoda_histograms_are_sums_per_bin_without_their_overflow():
    for table in (read(YODA_2, key="histo"), read("old.yoda", YODA_1, key="/TOY/d01-x01-y01")):
        assert (table.edges.tolist(), table.values.tolist()) == (EDGES, [4, 18, 16])
        assert (table.errors.tolist(), table.density) == ([2, 6, 4], False)
    with pytest.raises(InputError, match="sums per bin"):
        read(YODA_2, key="histo", density=True)


@pytest.mark.parametrize("key", ["gap", "masked"])
def test_yodas_masked_bins_are_gaps(key):
    assert read(YODA_2, key=key, density=False).edges.tolist() == [[0, 1], [2, 4]]


def test_points_are_as_wide_as_their_spacing_unless_a_width_is_given_or_they_are_a_mean():
    assert read(YODA_2, key="int").edges.tolist() == [[3, 5], [5, 7], [7, 9]]
    assert read(YODA_2, key="int", width=1).edges.tolist() == [[3.5, 4.5], [5.5, 6.5], [7.5, 8.5]]
    assert read(YODA_2, key="int", normalization="mean", range=(5, 7)).values.tolist() == [0.2]
    assert [read(YODA_2, key=key, normalization="mean").values[0] for key in ("str", "zero")] == [0.1, 3]


def test_a_hepdata_table_and_its_sources_of_error():
    assert_standard(read("table.yaml", HEPDATA))
    assert read("table.yaml", errors=["stat"]).errors == pytest.approx([0.03, 0.03, 0.05])
    assert read("table.yaml", HEPDATA.replace("stat", "Total")).errors == pytest.approx([0.03, 0.03, 0.05])


@pytest.mark.parametrize(
    "path", ["record", "record/submission.yaml", "record.zip", "record.tar.gz", "one.yaml"]
)
def test_a_hepdata_submission_with_a_correlation_table(path):
    Path("record").mkdir()
    index = "comment: toy\n---\nname: Table 1\ndata_file: a.yaml\n---\nname: Table 2\ndata_file: b.yaml\n"
    for name, text in {"submission": index, "a": HEPDATA, "b": MATRIX}.items():
        Path(f"record/{name}.yaml").write_text(text)
    for form in ("zip", "gztar"):
        shutil.make_archive("record", form, base_dir="record")
    Path("one.yaml").write_text(f"comment: toy\n---\nname: Table 1\n{HEPDATA}---\nname: Table 2\n{MATRIX}")
    table = read(path, key="Table 1", covariance={"key": "Table 2"})
    assert_standard(table)
    assert table.covariance == pytest.approx(CORRELATIONS * np.outer(ERRORS, ERRORS))


def test_root_histograms_and_matrices():
    uproot = pytest.importorskip("uproot")
    edges = np.array([0, 1, 2, 4.0])
    with uproot.recreate("toy.root") as file:
        file["folder/counts"] = np.array([4.0, 9, 16]), edges
        file["matrix"] = CORRELATIONS, edges, edges
    counts = read("toy.root", key="folder/counts", covariance={"key": "matrix"})
    assert (counts.edges.tolist(), counts.density) == (EDGES, False)
    assert counts.covariance == pytest.approx(CORRELATIONS * np.outer([2, 3, 4], [2, 3, 4]))


@pytest.mark.parametrize("sides", [[""], ["_low", "_high"]])
def test_root_graphs_which_uproot_can_make_but_not_write(sides):
    graph = {"x": [0.5, 1.5, 3], "y": VALUES}
    for side in sides:
        graph |= {f"x_errors{side}": [0.5, 0.5, 1], f"y_errors{side}": ERRORS}
    bins = graph_bins(pytest.importorskip("uproot").as_TGraph(pd.DataFrame(graph)))
    assert (bins.edges.tolist(), bins.values.tolist()) == (EDGES, VALUES)
    assert combined(bins.shifts) == pytest.approx(np.transpose([ERRORS, ERRORS]))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("0 1 0.2 0.05\n1 2 0.3 0.03\n2 4 0.25 0.05\n", None),
        ("Spectrum\n\nError;Value;x low;x high\n0,05;0,2;0;1\n0,03;0,3;1;2\n0,05;0,25;2;4\n", None),
        ("low,high,value,stat,sys +,sys -\n0,1,.2,.03,.04,-.04\n1,2,.3,.03,0,0\n2,4,.25,0,.06,-.04\n", None),
        ("low,high,value,stat,total\n0,1,.2,.01,.05\n1,2,.3,.01,.03\n2,4,.25,.01,.05\n", None),
        ("low,high,value,error,\n0,1,.2,.05,\n1,2,.3,.03,\n2,4,.25,.05,\n", None),
        ("n,a,b,c,d\n1,0,1,.2,.05\n2,1,2,.3,.03\n3,2,4,.25,.05\n", ["a", "b", 3, "d"]),
    ],
)
def test_text_tables(text, columns):
    assert_standard(read("table.csv", text, columns=columns))


def test_text_tables_in_several_files_with_one_covariance():
    for name in "ab":
        Path(f"{name}.txt").write_text("0 1 0.2 0.1\n1 2 0.3 0.1\n")
    np.savetxt("all.txt", expected := 0.006 * np.eye(4) + 0.004)
    tables = [{"path": f"{name}.txt", "normalization": "event"} for name in "ab"]
    both = HistogramFile(tables=tables, covariance={"path": "all.txt"}).read()
    assert [table.name for table in both.tables] == ["a", "b"]
    assert both.covariance == pytest.approx(expected)


@pytest.mark.parametrize(
    ("path", "text", "settings", "cause"),
    [
        ("t.csv", "x,dx,y,dy\n1,1,.2,.1\n3,1,.3,.1\n", {}, "with `columns`"),
        ("t.csv", "low,high,value,error %\n0,1,.2,10\n1,2,.3,10\n", {}, "absolute errors"),
        ("t.csv", "low,high,value,error +\n0,1,.2,.1\n1,2,.3,.1\n", {}, "each of"),
        ("t.csv", "low,high,value,error\n0,1,.2,.1\n1,2,.3,\n", {}, "has the error nan"),
        ("t.csv", "low,high,value,error\n0,1,.2,.1\n1,2,.3,5%\n", {}, "text, such as '5%'"),
        ("t.csv", "0,1,.2,.1\n1,2,.3,.1\n", {"wieght": 2}, "wieght"),
        ("t.yaml", HEPDATA, {"errors": ["lumi"]}, r"\['stat', 'sys'\]"),
        ("t.yaml", HEPDATA, {"columns": ["mass"]}, "dN/dx"),
        ("t.yaml", HEPDATA, {"normalization": "event"}, "say with `density`"),
        ("t.yaml", MATRIX, {}, "but has 2"),
        ("t.yaml", HEPDATA.replace("symerror", "size"), {}, "not laid out"),
        ("t.yaml", "budget: 5", {}, "no HEPData table"),
        ("t.yoda", YODA_1[:150], {}, "cut short"),
        ("t.yoda", YODA_1, {"key": "d02"}, "no YODA object 'd02'"),
        ("t.yoda", None, {}, "No such file"),
    ],
)
def test_what_cannot_be_read_is_refused(path, text, settings, cause):
    with pytest.raises(InputError, match=cause):
        read(path, text, **settings)
