import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advopt.errors import InputError
from advopt.readers.events import EventFile
from advopt.readers.selection import Selection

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
