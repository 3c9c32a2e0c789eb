import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advopt.data.readers import delimited
from advopt.data.readers.events import EventFile
from advopt.data.readers.selection import Selection
from advopt.errors import InputError

CLEAN = "id,kind,mass,pt\n1,G,91.25,10\n2,T,-0.5,20\n3,G,1250.75,30\n"
EXPECTED = [[91.25, 10], [-0.5, 20], [1250.75, 30]]
SAVED = {
    "clean": CLEAN,
    "byte-order mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "    "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "title rows": "Dimuon masses, run 2011,,\nExported,2020,,\n,,,\n" + CLEAN,
    "comments": "# made by hand\n" + CLEAN + "# end\n",
    "blank rows": CLEAN.replace("\n2", "\n\n,,,\n2") + ",,,\n\n",
    "case and stray spaces": CLEAN.replace("mass,pt", " Mass ,PT "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "a hash in a text field": CLEAN.replace(",T,", ",#2,"),
    "a commented header": "# " + CLEAN,
    "a title with an open quotation mark": '"Run 7, 5" pipe "a\n' + CLEAN,
    "a row of units": CLEAN.replace("pt\n", "pt\n-,-,GeV,GeV\n"),
    "a typographic minus": CLEAN.replace("-", "−"),
    "a number among the names": CLEAN.replace("id,", "2011,"),
    "separators after the rows only": CLEAN.replace("0\n", "0,\n"),
    "quoted thousands": CLEAN.replace("1250.75", '"1,250.75"'),
    "points for thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
    "quoted decimal commas": 'mass,pt\n"91,25",10\n"-0,5",20\n"1250,75",30\n',
    "a text key that starts with a hash": "tag,mass,pt\na,91.25,10\n#b,-0.5,20\nc,1250.75,30\n",
}


def read(tmp_path, text, **options):
    (tmp_path / "data.csv").write_bytes(text.encode())
    return EventFile(str(tmp_path / "data.csv"), **options).read()


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it(tmp_path, form):
    events, _ = read(tmp_path, SAVED[form], columns=["mass", "pt"])
    assert events.to_numpy().tolist() == EXPECTED
    assert list(events.columns) == ["mass", "pt"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1.5\n2.5\n", {}, [[1.5], [2.5]]),
        ("1.5,1\n2.5,2\n", {}, [[1.5, 1], [2.5, 2]]),
        ("x\n1,5\n2,5\n", {"decimal": ","}, [[1.5], [2.5]]),
        ("x;y\n1,500;1\n2,250;2\n", {"decimal": ".", "columns": [0]}, [[1500], [2250]]),
        ("x;y\n1.500;0,5\n2.250;2\n", {"columns": ["x"]}, [[1500], [2250]]),
        ("0,1\n0.5,1.5\n", {"header": True}, [[0.5, 1.5]]),
        ("0,1\n0.5,1.5\n", {"header": False}, [[0, 1], [0.5, 1.5]]),
        ("a b,c\n1,2\n3,4\n5,6\n", {"columns": ["c"], "where": "`a b` > 1 && c < 6 || c == 2"}, [[2], [4]]),
        ("x,n\n1,2\n5,0\n7,1\n", {"counts": "n"}, [[1], [1], [7]]),
        (CLEAN, {"columns": ["pt"], "where": "kind == 'G' and 0 < mass < 100"}, [[10]]),
    ],
)
def test_options(tmp_path, text, options, expected):
    assert np.asarray(read(tmp_path, text, **options)[0]).tolist() == expected


def test_a_weight_column_is_not_a_feature(tmp_path):
    events, weights = read(tmp_path, "x,w\n1,0.5\n2,-1\n", weights="w")
    assert (list(events.columns), weights.tolist()) == (["x"], [0.5, -1])


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "no numbers"),
        ("mass\n", {}, "no numbers"),
        (CLEAN, {}, r"\['id'\] may not be features"),
        (CLEAN, {"columns": ["kind"]}, "holds text, such as 'G'"),
        (CLEAN.replace("-0.5", "?"), {"columns": ["mass"]}, r"such as '\?'"),
        (CLEAN, {"columns": ["energy"]}, "no column 'energy'"),
        (CLEAN.replace("-0.5", "-0,5"), {"columns": ["mass"]}, "fields"),
        ("x\n1,5\n2,5\n", {}, "decimal"),
        ("x;y\n1,500;1\n2,250;2\n", {}, "thousands"),
        ("x;y\n1.500;1\n2.250;2\n", {}, "thousands"),
        ("x;y\n1,5;1\n2,25;2\n3.25;3\n", {}, "decimal"),
        ("0,1\n0.5,1.5\n", {}, "header or an event"),
        (CLEAN + "Total,,1341.5,60\n", {"columns": ["mass"]}, "labelled 'Total'"),
        (CLEAN[:-6], {"columns": ["mass"]}, "line 4 has 3 fields"),
        ("a  b c\n1  2 3\n4  5\n7  8 9\n", {"columns": ["b"]}, "line 3 has 2 fields"),
        ("k,x\n" + "".join(f"{k},0.5\n" for k in range(5, 30)), {}, "'k' counts the rows"),
        ("Event_ID,x\n7,0.5\n", {}, "may not be features"),
        ("x,w\n1,2\n", {"columns": ["x", "w"], "weights": "w"}, "chosen twice"),
        ("x\n1\n".encode("utf-16-le").decode(), {}, "not UTF-8"),
        ("x,n\n1,0.5\n", {"counts": "n"}, "whole numbers"),
        ("x,n\n1,1e15\n", {"counts": "n"}, "the limit is"),
        (CLEAN, {"columns": ["pt"], "where": "mass > 1e9"}, "no row passes"),
        (CLEAN, {"columns": ["pt"], "where": "kind > 1"}, "text as a number"),
    ],
)
def test_what_is_ambiguous_or_wrong_names_the_cause(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=f"data.csv.*{cause}"):
        read(tmp_path, text, **options)


def test_a_missing_value_is_not_dropped(tmp_path):
    events, _ = read(tmp_path, CLEAN.replace("-0.5", ""), columns=["mass"])
    assert np.isnan(events.mass).tolist() == [False, True, False]


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20),
    st.sampled_from(",;\t"),
)
def test_numbers_survive_exactly(tmp_path_factory, numbers, separator):
    text = f"x{separator}y\n" + "".join(f"{number!r}{separator}1\n" for number in numbers)
    assert read(tmp_path_factory.mktemp("table"), text)[0].x.tolist() == numbers


def test_numpy_files(tmp_path):
    images, weights = np.arange(24.0).reshape(2, 3, 4), np.array([1.0, 2.0])
    np.save(tmp_path / "images.npy", images)
    np.savez(tmp_path / "both.npz", images=images, w=weights)
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    assert np.array_equal(EventFile(str(tmp_path / "images.npy")).read()[0], images)
    events, read_weights = EventFile(str(tmp_path / "both.npz"), weights="w").read()
    assert np.array_equal(events, images) and np.array_equal(read_weights, weights)
    with pytest.raises(InputError, match="objects"):
        EventFile(str(tmp_path / "pickled.npy")).read()


@pytest.mark.parametrize(
    "text", ["__import__('os').getcwd() == x", "x.real > 0", "x ** 2 > 1", "x + 1", "x >"]
)
def test_a_selection_is_never_executed(text):
    with pytest.raises(InputError):
        Selection(text)({"x": np.ones(2)})


def test_a_spreadsheets_error_is_not_a_comment(tmp_path):
    assert np.isnan(read(tmp_path, "x,y\n1,2\n#N/A,3\n4,5\n")[0].x).tolist() == [False, True, False]


def test_chunks_give_the_same_table_and_the_true_line_number(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK", 64)
    text = "title\n\nkind;x\n" + "".join(f"{i if i < 50 else 'G'};{i},5\n\n" for i in range(60))
    assert read(tmp_path, text, columns=["x"])[0].x.tolist() == [i + 0.5 for i in range(60)]
    assert len(read(tmp_path, text, columns=["x"], where="kind == '7' or kind == 'G'")[0]) == 11
    with pytest.raises(InputError, match="line 124 has 3 fields"):
        read(tmp_path, text + "G;1;2\n", columns=["x"])


def test_text_past_the_limits_is_refused_unread(tmp_path):
    with pytest.raises(InputError, match="a line is longer"):
        read(tmp_path, "1," * 5_000_000)
    with (tmp_path / "data.csv").open("wb") as file:
        file.truncate(delimited.MAX_BYTES + 1)  # takes no room on disk
    with pytest.raises(InputError, match="the limit for text"):
        EventFile(str(tmp_path / "data.csv")).read()


def test_small_integers_do_not_overflow_in_a_selection():
    assert Selection("a - b < 0")({"a": np.uint8([1]), "b": np.uint8([2])}).tolist() == [True]
