import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from certify.base import limits
from certify.base.errors import InputError
from certify.files.values import as_integer, as_labels, as_number, as_rows, as_text


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [("?", "f4"), ("u1", "f4"), (">i2", "f4"), ("f2", "f4"), (">f4", "f4"), ("i4", "f8")],
)
def test_rows_get_the_narrowest_type_that_holds_them(dtype, expected):
    rows = as_rows(np.eye(3, dtype=dtype, order="F"), "support")
    assert rows.dtype == expected
    assert rows.flags.c_contiguous
    np.testing.assert_array_equal(rows, np.eye(3))


@pytest.mark.parametrize(
    ("shape", "width", "expected"),
    [
        ((5,), None, (1, 5)),
        ((5,), 1, (5, 1)),
        ((4, 1, 5), 5, (4, 5)),
        ((2, 28, 28), None, (2, 784)),
        ((0,), 5, (0, 5)),
        ((0, 5), 5, (0, 5)),
    ],
)
def test_there_is_a_row_per_leading_index(shape, width, expected):
    assert as_rows(np.ones(shape), "new", width).shape == expected


@pytest.mark.parametrize(
    "value",
    [
        pd.DataFrame({"a": [1, 0], "b": [False, True]}),
        pd.DataFrame({"a": [1, 0], "b": [0, 1]}, dtype="Float64"),
        pd.Series([[1, 0], [0, 1]]),
        sparse.eye(2).tocsr(),
    ],
)
def test_other_containers_are_read(value):
    assert as_rows(value, "new").tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([[1, 2], [3, np.nan], [np.nan, 1]], "NaN .* row 1, feature 1"),
        ([[np.inf, 2]], "infinity in row 0"),
        ([[1, 2], [3]], "equal length"),
        (np.ones((2, 3)), "3 features .* have 2. Transpose"),
        (np.ones((2, 0)), "no features"),
        (None, "Python objects"),
        ({"a": 1}, "Python objects"),
        (3.0, "single value"),
        ([["1", "2"]], "text"),
        ([[1j, 2]], "complex"),
        (np.zeros((1, 2), "V2"), "bfloat16. Save it as float32"),
        (np.zeros(2, "f4,f4"), "structured"),
        (np.ma.masked_equal([[1, 2]], 2), "masked"),
    ],
)
def test_bad_rows_are_refused_by_name(value, cause):
    with pytest.raises(InputError, match=f"new.* {cause}"):
        as_rows(value, "new", 2)


def test_too_many_features_are_refused():
    with pytest.raises(InputError, match="above the limit"):
        as_rows(np.ones(limits.FEATURES + 1), "new")


def test_scalars_are_read_in_the_forms_that_numpy_saves():
    assert as_number(np.array([[0.5]]), "theta") == as_number(b" 0.5", "theta") == 0.5
    assert as_number(np.float32(0.99), "theta") == float(np.float32(0.99))
    assert as_number(np.float32(0.99), "min_recall", as_typed=True) == 0.99
    assert as_integer(np.array([3.0]), "degree") == as_integer("3", "degree") == 3
    assert as_text(np.array([b" RBF "]), "kernel") == "RBF"


@pytest.mark.parametrize(
    ("read", "value", "cause"),
    [
        (as_number, "scale", "give the number"),
        (as_number, np.nan, "not a finite number"),
        (as_number, None, "not a finite number"),
        (as_number, True, "not a finite number"),
        (as_number, [1, 2], "single value"),
        (as_integer, 2.5, "whole number"),
        (as_text, 3, "must be text"),
    ],
)
def test_bad_scalars_are_refused(read, value, cause):
    with pytest.raises(InputError, match=f"gamma.*{cause}"):
        read(value, "gamma")


def test_a_label_is_the_same_however_it_is_spelled():
    labels = as_labels(pd.Series(["b", 3, 3.0, "3", b"3", "3.000e+00", "03"]), "y")
    assert labels.names == ("03", "3", "b")
    assert labels.codes.tolist() == [2, 1, 1, 1, 1, 1, 0]


def test_classes_that_first_appear_late_are_sorted_too():
    values = np.repeat(["z", "m", "a"], 50_000)
    labels = as_labels(values[:, None], "y")
    np.testing.assert_array_equal(np.array(labels.names)[labels.codes], values)
    assert labels.names == ("a", "m", "z")


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (["a", np.nan], "no label in row 1"),
        (pd.Series([1, None], dtype="Int64"), "no label in row 1"),
        (np.eye(2), "argmax"),
        ([1, 2, 3], "3 labels for 2 rows"),
        (np.arange(limits.CLASSES + 1), "above the limit"),
    ],
)
def test_bad_labels_are_refused(value, cause):
    with pytest.raises(InputError, match=cause):
        as_labels(value, "y", 2)
