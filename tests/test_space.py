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
    assert Real(1, 100, log=True).decode(0.5) == pytest.approx(10)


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
    ],
)
def test_a_bad_range_names_the_parameter_and_the_cause(spec, cause):
    with pytest.raises(InputError, match=f"'mu'.*{cause}"):
        Space({"mu": spec})
