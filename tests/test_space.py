import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advopt import Choice, Integer, Real
from advopt.errors import InputError
from advopt.space import Space

SPACE = Space(
    {"a": (-1e-6, 3e-6), "b": Real(0.1, 1e6, log=True), "k": Integer(-2, 5), "c": Choice(["x", None, 3])}
)


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_points_decode_in_range_with_their_own_types_and_encode_back(point):
    params = SPACE.decode(np.array(point))
    assert [type(params[name]) for name in "abk"] == [float, float, int]
    assert -1e-6 <= params["a"] <= 3e-6 and 0.1 <= params["b"] <= 1e6 and -2 <= params["k"] <= 5
    assert SPACE.encode(params) == pytest.approx(SPACE.snap(np.array(point)), abs=1e-12)


def test_a_logarithmic_range_has_its_geometric_mean_in_the_middle():
    assert Real(1, 100, log=True).decode(np.array([0.5])) == pytest.approx([10])


def test_config_forms_equal_the_classes():
    written = {
        "a": [0, 1],
        "b": {"low": 1, "high": 2, "log": True},
        "k": {"integer": [1, 3]},
        "c": {"choice": [1, 2]},
    }
    assert [*Space(written).parameters.values()] == [
        Real(0, 1),
        Real(1, 2, True),
        Integer(1, 3),
        Choice([1, 2]),
    ]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ((2, 1), "reversed"),
        ((1, 1), "fixed value"),
        ((0, np.inf), "finite"),
        (("a", "b"), "finite numbers"),
        ({"low": 0, "high": 1, "log": True}, "positive"),
        ({"low": 0, "hihg": 1}, "cannot read"),
        ({"integer": [0.5, 3]}, "whole"),
        ({"choice": ["a", "a"]}, "twice"),
        ((1, 2, 3), "cannot read"),
        ("0,5", "cannot read"),
        (np.nan, "cannot read"),
        ((-1e308, 1e308), "too wide"),
        ({"integer": [0, 10**20]}, "at most"),
        ({"low": 0, "high": 1, "periodic": "yes"}, "true or false"),
        ({"low": 0, "high": 1, "prior": 3}, "continuous distribution"),
        ({"low": 0, "high": 1, "prior": {"class_path": "scipy.stats.nrom"}}, "cannot build"),
    ],
)
def test_a_bad_range_names_the_parameter_and_the_cause(spec, cause):
    with pytest.raises(InputError, match=f"'mu'.*{cause}"):
        Space({"mu": spec})


def test_a_plain_space_is_written_as_stored_runs_know_it():
    assert repr(SPACE) == (
        "Space({'a': Real(low=-1e-06, high=3e-06, log=False), 'b': Real(low=0.1, high=1000000.0, log=True), "
        "'k': Integer(low=-2, high=5), 'c': Choice(values=('x', None, 3))})"
    )


def test_a_fixed_parameter_is_decoded_in_its_place_but_has_no_coordinate():
    space = Space({"a": 2, "x": (0, 4), "b": np.float64(0.5), "phase": Real(0, 8, periodic=True)})
    assert (space.names, space.fixed, len(space)) == (["x", "phase"], {"a": 2, "b": 0.5}, 2)
    assert repr(space.decode(np.array([0.25, 0.5]))) == "{'a': 2, 'x': 1.0, 'b': 0.5, 'phase': 4.0}"
    assert space.wrap(np.array([[1.25, 1.25], [-0.5, -0.25]])).tolist() == [[1.25, 0.25], [-0.5, 0.75]]
    assert space.locate({"x": 1, "phase": 4}).tolist() == [0.25, 0.5]
    assert space.locate({"x": 1, "phase": 4, "a": 3}) is None
    assert repr(Space(space)) == repr(space)
    with pytest.raises(InputError, match="every parameter is fixed"):
        Space({"a": 1})
