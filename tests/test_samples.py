import numpy as np
import pandas as pd
import pytest
import torch

from advopt import Samples
from advopt.errors import InputError

VALUES = np.arange(6.0).reshape(3, 2)


@pytest.mark.parametrize(
    "data",
    [
        VALUES,
        VALUES.tolist(),
        VALUES.astype(int),
        torch.tensor(VALUES, requires_grad=True),
        pd.DataFrame(VALUES),
        {"a": VALUES[:, 0], "b": torch.tensor(VALUES[:, 1])},
        np.rec.fromarrays(VALUES.T, names="a,b"),
    ],
)
def test_containers_give_the_same_events(data):
    assert np.array_equal(Samples.of(data).values, VALUES)


def test_named_columns_match_by_name():
    reference = Samples.of(pd.DataFrame(VALUES, columns=["a", "b"]))
    other = Samples(np.array([[9.0, 2.0, 1.0]]), columns=["c", "b", "a"])
    assert other.matching(reference).values.tolist() == [[1, 2]]
    with pytest.raises(InputError, match=r"\['c'\] are missing"):
        reference.matching(other)


def test_case_and_stray_spaces_in_names_do_not_matter():
    reference = Samples(VALUES, columns=["Mass ", "pT"])
    assert Samples(VALUES, columns=["pt", "mass"]).matching(reference).values[0].tolist() == [1, 0]


def test_an_identifier_is_not_matched_by_position():
    with pytest.raises(InputError, match=r"Event.*identifiers"):
        Samples(VALUES).matching(Samples(VALUES, columns=["Event", "M"]))


def test_effective_size_counts_negative_weights_against_it():
    assert Samples(np.zeros(4), np.array([1, 1, 1, -1])).effective_size == 1


@pytest.mark.parametrize(
    ("data", "weights", "cause"),
    [
        ([], None, "empty"),
        (pd.DataFrame({"a": [1.0, np.nan]}), None, "non-finite.*event 1, column 'a'"),
        (pd.DataFrame({"kind": ["x", "y"]}), None, "column 'kind' must be real numbers"),
        (pd.DataFrame({"code": ["001", "002"]}), None, "column 'code' must be real numbers"),
        ({"a": [1, 2], "b": [1]}, None, "one number per event"),
        ([[1, 2], [3]], None, "rectangular"),
        (np.array([1j]), None, "complex"),
        (np.ma.array([1, 2], mask=[0, 1]), None, "masked"),
        ([1, 2], [1], "weights have shape"),
        ([1, 2], [1, np.inf], "weights are non-finite"),
    ],
)
def test_unusable_events_are_refused(data, weights, cause):
    with pytest.raises(InputError, match=cause):
        Samples.of(data, weights)
