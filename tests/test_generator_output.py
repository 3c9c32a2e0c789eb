"""A generator's own YODA and ROOT files, and whole tables."""

import numpy as np
import pytest

from advopt import Histogram, HistogramFile, Histograms
from advopt.data.histograms.paths import matching
from advopt.data.readers.binned.output import read_output
from advopt.errors import InputError


def block(kind, path, *rows):
    return "\n".join([f"BEGIN YODA_{kind} {path}", f"Path: {path}", "---", *rows, f"END YODA_{kind}", "", ""])


# The profiles' first bin holds 1, 2 and 3; the second is empty, and the third holds 5.
YODA_1 = [
    block(
        "HISTO1D_V2", "/A/h", "Total Total 1 1 0 0 1", "0 1 4 4 0 0 4", "1 2 0 0 0 0 0", "2 4 16 16 0 0 16"
    ),
    block("PROFILE1D_V2", "/A/p", "0 1 3 3 0 0 6 14 3", "1 2 0 0 0 0 0 0 0", "2 4 1 1 0 0 5 25 1"),
    block("SCATTER2D_V2", "/A/r", ".5 .5 .5 2 .1 .1", "1.5 .5 .5 nan nan nan", "3 1 1 1 0 0"),
    block("COUNTER_V2", "/A/c", "8 4 20"),
    block("SCATTER1D_V2", "/_XSEC", "7 1 1"),
]
AXIS, NONE = "Edges(A1): [0, 1, 2, 4]", "nan --- ---"
STATS, EMPTY = 'ErrorLabels: ["stats"]', "0 0 0 0 0 0 0 0"
YODA_2 = [
    block("ESTIMATE1D_V3", "/A/h", AXIS, STATS, NONE, "4 -2 2", "0 --- ---", "8 -2 2", NONE),
    block("PROFILE1D_V3", "/A/p", AXIS, EMPTY, "3 3 0 0 6 14 0 3", EMPTY, "1 1 0 0 5 25 0 1", EMPTY),
    block("ESTIMATE1D_V3", "/A/r", AXIS, STATS, NONE, "2 -.1 .1", "-nan nan nan", "1 0 0", NONE),
    block("ESTIMATE0D_V3", "/A/c", STATS, "8 -2 2"),
    block("ESTIMATE0D_V3", "/_XSEC", 'ErrorLabels: [""]', "7 -1 1"),
]
OTHERS = [
    block("COUNTER_V2", "/RAW/_EVTCOUNT", "10 10 20"),
    *(block("COUNTER_V2", path, "1 1 1") for path in ("/RAW/A/h", "/A/h[MUR=2]", "/A/TMP/n")),
    block("HISTO2D_V2", "/A/map", "0 1 0 1 1 1 0 0 0 0 0 1"),
]


@pytest.mark.parametrize("objects", [YODA_1, YODA_2])
def test_both_versions_of_yoda_give_the_same_tables(objects, tmp_path):
    (path := tmp_path / "out.yoda").write_text("".join(objects + OTHERS))
    tables, events = read_output(path)
    expected = {
        "/A/h": ([4, 0, 8], [2, 0, 2]),
        "/A/p": ([2, np.nan, 5], [3**-0.5, 0, 0]),
        "/A/r": ([2, np.nan, 1], [0.1, 0, 0]),
        "/A/c": ([8], [2]),
        "/_XSEC": ([7], [1]),
    }
    assert (list(tables), events) == (list(expected), 20)
    for name, table in tables.items():
        np.testing.assert_allclose([table.values, table.errors], expected[name])
    assert list(read_output(path, ["/REF/A/p", "h", "missing"])[0]) == ["/A/p", "/A/h"]

    whole = HistogramFile(str(path), [{"key": "h"}]).read().tables[0]
    assert (whole.name, whole.normalization, whole.values.tolist()) == ("/A/h", "whole", [4, 8])
    assert whole.given.edges.tolist() == tables["/A/h"].edges.tolist()


def test_a_file_that_a_dying_job_left_is_refused(tmp_path):
    for text, cause in (("".join(YODA_1)[:-40], "cut short"), ("", "no YODA object")):
        (path := tmp_path / "out.yoda").write_text(text)
        with pytest.raises(InputError, match=cause):
            read_output(path, ["h"])


@pytest.mark.parametrize(
    ("labels", "centres"), [("2, 4, 8", [2, 4, 8]), ('"pi", "K", "91.2"', [1, 2, 3]), ("5, 5, 6", [1, 2, 3])]
)
def test_points_and_labels_get_bins_and_are_not_divided_by_their_widths(labels, centres, tmp_path):
    rows = [f"{n} {n} 0 0 {n}" for n in (0, 1, 4, 9)]
    (path := tmp_path / "out.yoda").write_text(
        block("BINNEDHISTO<S>_V3", "/n", f"Edges(A1): [{labels}]", *rows)
    )
    for table in (read_output(path)[0]["/n"], HistogramFile(str(path), [{}]).read().tables[0]):
        assert (table.edges.mean(axis=1).tolist(), table.values.tolist()) == (centres, [1, 4, 9])


def test_root_histograms_and_profiles(tmp_path):
    uproot = pytest.importorskip("uproot")
    writing = uproot.writing.identify
    sums, counts, squares = np.array([[0, 6, 0, 0], [0, 3, 0, 0], [0, 14, 0, 0.0]])
    axis = writing.to_TAxis("xaxis", "", 2, 0, 2)
    with uproot.recreate(path := tmp_path / "out.root") as file:
        file["A/h"] = file["RAW/A/h"] = np.array([4.0, 0, 9]), np.array([0, 1, 2, 4.0])
        file["A/p"] = writing.to_TProfile("p", "", sums, 3, 3, 3, 0, 0, 6, 14, squares, counts, counts, axis)
    tables = read_output(path)[0]
    assert list(tables) == ["A/h", "A/p"]
    np.testing.assert_allclose([tables["A/h"].values, tables["A/h"].errors], [[4, 0, 9], [2, 0, 3]])
    np.testing.assert_allclose(tables["A/p"].values, [2, np.nan])
    assert HistogramFile(str(path), [{"key": "h"}]).read().tables[0].name == "A/h"


@pytest.mark.parametrize(
    ("name", "paths", "found"),
    [
        ("/REF/A/d01", ["/A/d01", "/B/d01"], ["/A/d01"]),
        ("/A/d01", ["/REF/A/d01", "/REF/A/d011"], ["/REF/A/d01"]),
        ("/REF/A/d01", ["/A:MODE=EL/d01"], ["/A:MODE=EL/d01"]),
        ("d01", ["/A/d01", "/B/d01", "/A/xd01"], ["/A/d01", "/B/d01"]),
        ("/REF/A/d01", ["d01", "01"], ["d01"]),
        ("/REF/A/d01", ["/B/d01"], []),
    ],
)
def test_paths_match_with_or_without_ref(name, paths, found):
    assert matching(name, paths) == found


@pytest.mark.parametrize("values", [[np.nan, np.nan], [0.5, 0]])
def test_a_simulators_table_may_be_empty_or_exact_but_a_measured_one_may_not(values):
    tables = Histograms(Histogram("x", [0, 1, 2], values, [0, 0]))
    np.testing.assert_array_equal(tables.tables[0].given.values, values)
    with pytest.raises(InputError, match=r"no bin holds a value|has the error 0"):
        tables.identity()


def test_events_cannot_fill_a_whole_table():
    with pytest.raises(InputError, match="needs a `normalization`"):
        Histograms(Histogram("x", [0, 1, 2], [1, 2], [0.1, 0.1])).compare_events(np.zeros(5))
    with pytest.raises(InputError, match="needs a `normalization`"):
        Histogram("x", [0, 1, 2], [1, 2], [0.1, 0.1], observable="x")
