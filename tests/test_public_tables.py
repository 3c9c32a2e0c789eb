"""Tables as experiments and their tools publish them: small files of each kind, then the public ones."""

import gzip
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from advopt import Histogram, HistogramFile, Histograms, Samples
from advopt.data.readers.binned.labels import spans
from advopt.errors import InputError

EDGES, VALUES = [[0, 1], [1, 2], [2, 4]], [0.2, 0.3, 0.25]
EXPORT = """\
#: name: Table 7
#: description: A spectrum, in 2 lines.
It goes on, here
#: data_file: seven.yaml
#: SQRT(S) [GeV],,,91.2
M [GeV],M [GeV] LOW,M [GeV] HIGH,Data
0.5,0.0,1.0,4.0
1.5,1.0,2.0,0.0
3.0,2.0,4.0,7.0
inf,4.0,inf,1.0

#: SQRT(S) [GeV],,,91.2
M [GeV],M [GeV] LOW,M [GeV] HIGH,Rate,stat +,stat -,"sys,lumi +","sys,lumi -"
0.5,0.0,1.0,0.2,0.03,-0.03,20%,-20%
1.5,1.0,2.0,0.3,0.04,-0.02,0,0
3.0,2.0,4.0,0.25,0.05,-0.05,0,0
inf,4.0,inf,-,0,0,0,0

"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path, text=None, **table):
    if text is not None:
        Path(path).write_text(text, encoding="utf-8")
    return HistogramFile(path, [{"normalization": "event", "density": False} | table]).read().tables[0]


def hepdata(sources, cells=None, values=VALUES):
    """`sources` has each label's error in each bin: a number, (minus, plus), or None."""

    def error(label, size):
        sides = isinstance(size, tuple)
        return {"label": label} | (
            {"asymerror": {"minus": size[0], "plus": size[1]}} if sides else {"symerror": size}
        )

    rows = [
        {"value": value, "errors": [error(label, e[i]) for label, e in sources.items() if e[i] is not None]}
        for i, value in enumerate(values)
    ]
    cells = cells or [{"low": low, "high": high} for low, high in EDGES]
    return yaml.safe_dump(
        {
            "independent_variables": [{"header": {"name": "x"}, "values": cells}],
            "dependent_variables": [{"header": {"name": "y"}, "values": rows}],
        }
    )


def scatter(rows, annotation=""):
    lines = "".join(" ".join(f"{number:e}" for number in row) + "\n" for row in rows)
    return f"BEGIN YODA_SCATTER2D_V2 /t\n{annotation}\nPath: /t\n---\n{lines}END YODA_SCATTER2D_V2\n"


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ({"stat": 12, "JES": 3, "JER": 4, "Total syst.": 5}, 13),
        ({"stat": 12, "JES": 3, "JER": 4, "syst": 5}, 13),
        ({"stat": 12, "JES": 3, "Lumi.": 4, "Total syst.": 5}, 13),
        ({"stat": 3, "sys,total": 4, "sys,uncorr": 1, "sys,lumi": 12}, 13),
        ({"stat": 12, "total theory": 5, "theory, PDF": 3, "theory, scale": 4}, 13),
        ({"stat": 3, "sys": 4, "Total uncertainty": 5, "total sys": 4}, 5),
        ({"stat": 3, "sys": 4, "JES_TotalStat": 12}, 13),
        ({"stat": 3, "sys": 4, "sys,background": 12}, 13),
        ({"stat": (3, 5)}, 4),
        ({"stat": 3, "model": (4, 4)}, 5),
        ({"stat": 3, "model": (1, 4)}, (3 + 5) / 2),
    ],
)
def test_each_source_of_error_counts_once_and_on_its_own_side(sources, expected):
    found = read("t.yaml", hepdata({label: [size] * 3 for label, size in sources.items()}))
    assert found.errors == pytest.approx([expected] * 3)


def test_a_subtotal_that_cannot_hold_its_parts_is_refused_unless_sources_are_chosen():
    with pytest.raises(InputError, match=r"'total sys' is smaller than the sum of \['JES'\]"):
        read("t.yaml", hepdata({"stat": [3] * 3, "JES": [4] * 3, "total sys": [1] * 3}))
    assert read("t.yaml", errors=["stat", "JES"]).errors == pytest.approx([5] * 3)


def test_a_total_counts_in_the_bins_that_have_it():
    sources = {"total": [7, None, 6], "stat": [None, 3, 3], "sys": [None, 4, 4]}
    text = "low,high,value,total,stat,sys\n0,1,.2,7,,\n1,2,.3,,3,4\n2,4,.25,6,3,4\n"
    assert (
        read("t.yaml", hepdata(sources)).errors.tolist() == read("t.csv", text).errors.tolist() == [7, 5, 6]
    )


@pytest.mark.parametrize(("own", "expected"), [(0, 13), (12, 13), (13, 13), (194**0.5, 13), (20, 20)])
@pytest.mark.parametrize("sign", [-1, 1])
def test_yoda_1_keeps_the_sources_of_a_scatter_in_an_annotation(own, expected, sign):
    sizes = {"stat": 12, "JES": 3, "JER": 4, "total syst": 5}
    points = {i: {label: {"dn": sign * size, "up": size} for label, size in sizes.items()} for i in range(2)}
    annotation = yaml.safe_dump({"ErrorBreakdown": points}, default_flow_style=None)
    text = scatter([[x, 0.5, 0.5, 0.2, own, own] for x in (0.5, 1.5)], annotation)
    assert read("t.yoda", text).errors == pytest.approx([expected] * 2)
    assert read("t.yoda", errors=["JES", "JER"]).errors == pytest.approx([5, 5])


@pytest.mark.parametrize("one", [0.9999999, 1.0000001, 0.999, 99.99])
def test_correlations_with_a_rounded_diagonal(one):
    matrix = one * np.array([[1, 0.9], [0.9, 1]])
    table = Histogram("t", [0, 1, 2], [90, 250], [10, 20], normalization="area", covariance=matrix)
    assert table.covariance == pytest.approx(np.array([[100, 180], [180, 400]]))


def test_hepdatas_root_export_keeps_its_errors_beside_the_values():
    uproot = pytest.importorskip("uproot")
    writing = uproot.writing.identify

    def filled(title, values):
        values = np.r_[0, values, 0].astype(np.float32)
        x, y = writing.to_TAxis("xaxis", "", 3, 0, 3), writing.to_TAxis("yaxis", title, 1, 0, 1)
        return writing.to_TH1x("", "", values, 3, 0, 0, 0, 0, values.astype(float) ** 2, x, y)

    with uproot.recreate("t.root") as file:
        file["T/Hist1D_y1"], file["T/Hist1D_y1_e1"] = filled("y", [70, 0, 50]), filled("stat", [3, 0, 12])
        file["T/Hist1D_y1_e2plus"] = filled("sys_plus", [4, 0, 5])
        file["T/Hist1D_y1_e2minus"] = filled("sys_minus", [-4, 0, 0])
        file["T/Hist1D_y2"], file["T/Hist1D_y3"] = filled("n", [9, 0, 2]), filled("m", [0.5, 0.2, 0.1])
    found = read("t.root", key="T/Hist1D_y1")
    assert (found.edges.tolist(), found.errors.tolist()) == ([[0, 1], [2, 3]], [5, 12.5])
    assert read("t.root", key="T/Hist1D_y1", errors=["stat"]).errors.tolist() == [3, 12]
    assert read("t.root", key="T/Hist1D_y2").poisson
    with pytest.raises(InputError, match="neither errors"):
        read("t.root", key="T/Hist1D_y3")


@pytest.mark.parametrize("form", ["plain", "semicolons", "spreadsheet"])
def test_hepdatas_csv_has_a_block_for_each_variable(form):
    text = EXPORT.replace(",", ";") if form == "semicolons" else EXPORT
    if form == "spreadsheet":
        text = "\ufeff" + "".join(line + "," * (7 - line.count(",")) + "\r\n" for line in text.splitlines())
    for columns in ([0], ["Data"], [1, 2, 3]):
        counts = read("t.csv", text, columns=columns)
        assert (counts.edges.tolist(), counts.values.tolist(), counts.poisson) == (EDGES, [4, 0, 7], True)
    assert read("t.csv", columns=["Rate"]).errors == pytest.approx([0.05, 0.03, 0.05])
    with pytest.raises(InputError, match=r"choose one of \['Data', 'Rate'\]"):
        read("t.csv")


def test_hepdatas_csv_holds_a_matrix_as_pairs_of_bins():
    Path("m.csv").write_text("#: name: Table 8\nBin,Bin,Correlation\n1,1,1\n2,1,0.5\n2,2,1\n3,3,1\n")
    found = read("t.yaml", hepdata({"stat": [1, 2, 3]}), covariance={"path": "m.csv"})
    assert found.covariance.tolist() == [[1, 1, 0], [1, 4, 0], [0, 0, 9]]


def test_open_bins_and_missing_values_are_left_out_of_compressed_yaml():
    edges = [-np.inf, 0, 1, 2, 4, 5, np.inf]
    cells = [{"low": low, "high": high} for low, high in pairwise(edges)]
    text = hepdata({"stat": [1, 1, 2, 3, np.nan, 1]}, cells, [9, *VALUES, np.nan, 9])
    Path("t.yaml.gz").write_bytes(gzip.compress(text.encode()))
    found = read("t.yaml.gz")
    assert (found.edges.tolist(), found.values.tolist(), found.errors.tolist()) == (EDGES, VALUES, [1, 2, 3])


@pytest.mark.parametrize(
    ("labels", "edges"),
    [
        (["-2 - -1", "-1-1e-1", "0.1 to 3", "[3, 4)", "4–5 GeV"], [-2, -1, 0.1, 3, 4, 5]),
        (["< 0", "0 - 10", "> 10"], [-np.inf, 0, 10, np.inf]),
        (["0", "1-2", "3-5", r"$\geq 6$"], [-0.5, 0.5, 2.5, 5.5, np.inf]),
        (["0", "1", ">1"], [-0.5, 0.5, 1.5, np.inf]),
    ],
)
def test_labels_that_are_ranges(labels, edges):
    assert spans(labels).tolist() == np.c_[edges[:-1], edges[1:]].tolist()


def test_ranges_are_read_from_every_format_that_has_labels_and_other_labels_are_refused():
    labels = ["0 - 1", "1 - 2", "2 - 4"]
    rows = "nan --- ---\n" + "".join(f"{value} -1 1\n" for value in VALUES)
    kind = "YODA_BINNEDESTIMATE<S>_V3"
    for path, text in {
        "t.yaml": hepdata({"stat": [1] * 3}, [{"value": label} for label in labels]),
        "t.csv": "mass,value,error\n" + "".join(f"{a},{b},1\n" for a, b in zip(labels, VALUES, strict=True)),
        "t.yoda": f'BEGIN {kind} /t\n---\nEdges(A1): {labels}\nErrorLabels: [""]\n{rows}END {kind}\n',
    }.items():
        assert read(path, text).edges.tolist() == EDGES
        with pytest.raises(InputError, match=r"two edges"):
            read(path, text.replace("1 - 2", "barrel"))


def test_unevenly_spaced_points_need_a_width():
    with pytest.raises(InputError, match="give their `width`"):
        read("t.yaml", hepdata({"stat": [1] * 3}, [{"value": x} for x in (1, 2, 4)]))


@pytest.mark.parametrize(
    "text",
    [
        "low,high,value,error,MC\n0,1,.2,1,5\n1,2,.3,2,5\n2,4,.25,3,5\n",
        "bin,low,centre,high,value,stat,note\n1,0,.5,1,.2,1,\n2,1,1.5,2,.3,2,rerun\n3,2,3,4,.25,3,\n",
        ",low,high,value,stat,sys\n0,0,1,.2,1,\n1,1,2,.3,2,\n2,2,4,.25,3,\n",
        "low,high,,value,entries,error\n0,1,,.2,4,1\n1,2,,.3,6,2\n2,4,,.25,5,3\n",
        ",0,1,.2,1,\n,1,2,.3,2,\n,2,4,.25,3,\n",
        "low,high,value,error\n-inf,0,9,1\n0,1,.2,1\n1,2,.3,2\n2,4,.25,3\n4,5,-,-\n5,6,.nan,.nan\n6,,9,1\n",
        "low;high;value;error\n0;1;0,2;1\n1;2;0,3;2\n2;4;0,25;3\n4;overflow;0,1;1\n",
    ],
)
def test_spare_columns_and_open_bins_in_a_text_table(text):
    found = read("t.csv", text)
    assert (found.edges.tolist(), found.values.tolist(), found.errors.tolist()) == (EDGES, VALUES, [1, 2, 3])


def test_a_spare_column_that_may_be_a_source_of_error_is_named():
    with pytest.raises(InputError, match="'lumi' may be a source of error"):
        read("t.csv", "low,high,value,stat,lumi\n0,1,.2,1,5\n1,2,.3,2,5\n")


@pytest.mark.parametrize("form", ["scatter", "text", "root", "root from floats"])
@given(start=st.integers(-40, 40), parts=st.sampled_from([3, 7, 10, 20, 100, 1000]))
def test_a_value_on_an_edge_falls_in_the_bin_above_it_whatever_the_file(form, start, parts):
    edges, half = np.arange(start, start + 13) / parts, np.full(12, 0.5)
    if form == "scatter":
        rows = np.c_[edges[:-1] + half / parts, half / parts, half / parts, half, half, half]
        found = read("t.yoda", scatter(rows))
    elif form == "text":
        np.savetxt("t.txt", np.c_[edges[:-1], edges[1:], half, half])
        found = read("t.txt")
    else:
        stored = np.linspace(edges[0], edges[-1], 13) if form == "root" else edges.astype(np.float32)
        with pytest.importorskip("uproot").recreate("t.root") as file:
            file["t"] = np.ones(12), stored.astype(float)
        found = read("t.root")
    assert np.array_equal(Histograms(found).counts(Samples(edges)), np.eye(13, 12))
    assert np.array_equal(Histograms(found).counts(Samples(edges - 0.01 / parts)), np.eye(13, 12, -1))


@pytest.mark.parametrize(
    ("name", "table", "bins", "edges", "value", "error"),
    [
        ("hepdata-full.root", {"key": "Table 3/Hist1D_y1"}, 4, [0, 60], 7000, [1100, 79, 15]),
        ("hepdata-full.root", {"key": "Table 3/Graph1D_y1"}, 4, [0, 60], 7000, [1100, 79, 15]),
        ("hepdata-full.root", {"key": "Table 9/Hist1D_y1"}, 12, [200, 225], 0, [1]),
        ("hepdata-full.root", {"key": "Table 9/Hist1D_y2"}, 11, [225, 250], 0.95, [0.46]),
        ("hepdata-Table3.csv", {}, 4, [0, 60], 7000, [1100, 79, 15]),
        ("table_9_unpacked.csv", {"columns": [1, 2, 3]}, 12, [200, 225], 0, [1]),
        ("table_9_unpacked.csv", {"columns": [1]}, 11, [225, 250], 0.95, [0.46]),
        (
            "ALEPH_1991_I319520.yoda.gz",
            {"key": "d01-x01-y01", "range": (3, 99)},
            24,
            [3, 5],
            2e-5,
            [2e-4, 3e-4],
        ),
        ("ALEPH_1996_I428072.yoda.gz", {"key": "d18-x01-y01"}, 26, [3, 5], 0.002, [0.002, 0.0025]),
        ("JADE_1998_I447560.yoda.gz", {"key": "d02-x01-y01"}, 16, [0, 0.02], 0.989, [0.061, 0.192]),
        ("CMS_2021_I1963239.yoda.gz", {"key": "d01-x01-y01"}, 13, [0, 1], 0, [(12.86 + 13.766) / 2]),
        ("1512299.yaml.gz", {"key": "Table 1"}, 10, [1, 1.05], 1.320076, [0.1149973]),
        ("figure-aux_001.yaml", {"columns": [0]}, 10, [1200, 1220], 0.064024, [6.503e-5]),
    ],
)
def test_the_first_bin_of_public_files(real_data, name, table, bins, edges, value, error):
    found = read(real_data / "formats" / name, **table)
    assert (len(found), found.edges[0].tolist()) == (bins, edges)
    assert (found.values[0], found.errors[0]) == pytest.approx((value, np.linalg.norm(error)), rel=1e-4)


def test_belles_correlations_across_four_tables(real_data):
    tables = [{"key": f"Table {n}", "normalization": "event", "density": False} for n in range(1, 5)]
    found = HistogramFile(real_data / "formats" / "1512299.zip", tables, 0, {"key": "Table 5"}).read()
    assert found.errors[0] == pytest.approx(0.1149973)
    assert found.covariance[0, 1] / found.errors[:2].prod() == pytest.approx(0.9198639)
