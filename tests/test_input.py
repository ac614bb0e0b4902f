"""What every function accepts."""

from decimal import Decimal

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import tercet

TABLE = np.arange(1.0, 13).reshape(3, 4) % 7
CALLS = {
    "cdist": lambda a: tercet.cdist(a, TABLE.tolist()),
    "multinomial": lambda a: tercet.multinomial(a, 9, seed=1),
    "trapezoid": tercet.trapezoid,
}
every_function = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
FORMS = {
    "list": TABLE.tolist(),
    "list of rows": list(TABLE),
    "fortran": np.asfortranarray(TABLE),
    "reversed": TABLE[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": np.frombuffer(TABLE.tobytes()).reshape(3, 4),
    "unaligned": np.frombuffer(b"." + TABLE.tobytes(), offset=1).reshape(3, 4),
    "record field": np.rec.fromarrays([TABLE.astype("u1"), TABLE]).f1,
    "nothing masked": np.ma.masked_less(TABLE, 0),
    "frame": pd.DataFrame(TABLE),
    "nullable frame": pd.DataFrame(TABLE).astype({0: "Int64", 1: "Float32"}),
    "decimals": [[Decimal(value) for value in row] for row in TABLE],
    "memoryview": memoryview(TABLE),
} | {
    str(np.dtype(dtype)): TABLE.astype(dtype)
    for dtype in [*"bBhHiIqQefgO", ">f4", ">i2", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
}


@every_function
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_result(call, form):
    assert_allclose(call(FORMS[form]), call(TABLE), rtol=1e-6)


@every_function
@pytest.mark.parametrize(
    ("value", "error", "words"),
    [
        ([["1", "2"]], TypeError, "must hold numbers, not text"),
        (pd.DataFrame({"a": [1], "b": ["2"]}), TypeError, "must hold numbers, not str"),
        ({"a": 1}, TypeError, "must hold numbers, not dict"),
        (scipy.sparse.csr_array(TABLE), TypeError, "sparse"),
        (np.zeros((2, 4), "M8[s]"), TypeError, "must hold numbers, not datetime64"),
        ([[1, 2], [3]], ValueError, "rectangular"),
        ([[10**400] * 4], ValueError, "too large"),
    ],
)
def test_what_is_not_an_array_of_numbers_is_refused(call, value, error, words):
    with pytest.raises(error, match=words):
        call(value)


@pytest.mark.parametrize("name", ["cdist", "multinomial"])
@pytest.mark.parametrize("form", [np.ma.array, list, lambda rows: [list(rows)]])
def test_masked_entries_are_refused(name, form):
    with pytest.raises(ValueError, match="masked"):
        CALLS[name](form(np.ma.masked_equal(TABLE, 3)))


def test_pandas_gaps_are_nan():
    frame = pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": [True, False]})
    assert_array_equal(tercet.trapezoid(frame), [1, np.nan])


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [("e", "e", "f"), ("f", "q", "f"), ("f", list, "f"), ("f", "d", "d"), ("?", "B", "d"), (list, list, "d")],
)
def test_result_type(first, second, result):
    a, b = (TABLE.tolist() if kind is list else TABLE.astype(kind) for kind in (first, second))
    assert tercet.cdist(a, b).dtype == tercet.cdist(b, a).dtype == tercet.trapezoid(a, b).dtype == result


def test_lists_are_not_narrowed_before_they_are_subtracted():
    assert tercet.cdist(np.array([[1e8]], "f4"), [[1e8 + 1]]) == 1


@every_function
def test_as_many_dimensions_as_numpy_allows(call):
    leading = 30 if np.__version__ < "2" else 40
    assert_array_equal(call(TABLE.reshape((1,) * leading + (3, 4))).squeeze(), call(TABLE))
