"""Input in another form gives what its clean form gives. `sweeps/` has masks and units in each argument."""

import astropy.table
import astropy.units
import dask.array
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray
from astropy.utils.masked import Masked
from numpy.testing import assert_array_equal

import tercet
from tercet.compat import matlab, sklearn
from tercet.compat import scipy as compat

ROWS = np.array([[3.0, 1, 4], [1, 5, 9], [2, 6, 5]])
# The functions that aren't operators of the table.
OTHERS = {
    "Index": lambda rows: tercet.Index(rows).nearest(ROWS),
    "Index.nearest": lambda rows: tercet.Index(ROWS).nearest(rows),
    "Index.within": lambda rows: tercet.Index(ROWS).within(rows, 3).distances,
    "Index.add": lambda rows: tercet.Index(ROWS).add(rows),
    "WeightedSampler": lambda rows: tercet.WeightedSampler(rows).sample(5, 1),
    "scipy.cdist": lambda rows: compat.cdist(ROWS, rows),
    "scipy.pdist": lambda rows: compat.pdist(rows, lambda a, b: a @ b),
    "scipy.simpson": compat.simpson,
    "matlab.pdist2": lambda rows: matlab.pdist2(rows, ROWS),
    "sklearn.fit": lambda rows: sklearn.NearestNeighbors(n_neighbors=1).fit(rows).kneighbors(ROWS),
}
TICKS = [1_800_000_000_000_000_003 + offset for offset in (0, 50, 130)]


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.parametrize(
    "carry", [np.ma.array, Masked, lambda rows, mask: list(np.ma.array(rows, mask=mask))]
)
def test_masks_count_outside_the_table(name, carry):
    assert_array_equal(OTHERS[name](carry(ROWS, mask=ROWS < 0)), OTHERS[name](ROWS))
    with pytest.raises(ValueError, match="masked"):
        OTHERS[name](carry(ROWS, mask=ROWS == 9))


@pytest.mark.parametrize("name", OTHERS)
def test_units_warn_outside_the_table(name):
    with pytest.warns(UserWarning, match="has units") as seen:
        assert_array_equal(OTHERS[name](ROWS * astropy.units.km), OTHERS[name](ROWS))
    assert len(seen) == 1


@pytest.mark.parametrize(
    "carry",
    [
        lambda y: [np.ma.masked if hidden else value for value, hidden in zip(y.data, y.mask, strict=True)],
        lambda y: pd.Series(list(y), dtype=object),
        lambda y: dask.array.from_array(y, 2),
        lambda y: xarray.DataArray(Masked(y.data, y.mask)),
        astropy.table.MaskedColumn,
    ],
)
def test_a_masked_reading_is_dropped(carry):
    y = carry(np.ma.masked_equal([1.0, 3, 50, 4, 6], 50))
    assert float(tercet.trapezoid(y)) == float(compat.trapezoid(y)) == 7


@pytest.mark.parametrize("other", [range(3), np.arange(3), (0, 1, 2)])
def test_a_mask_counts_beside_any_other_row(other):
    assert_array_equal(tercet.trapezoid([other, [1, 3, np.ma.masked]]), [2, 2])


def test_a_mask_under_units_counts():
    with pytest.warns(UserWarning, match="y has units"):
        assert tercet.trapezoid(Masked([1.0, 3, 50, 4, 6] * astropy.units.kW, [0, 0, 1, 0, 0])) == 7


def test_a_masked_date_is_dropped():
    days = [*np.arange("2026-01-01", "2026-01-06", dtype="M8[D]")]
    days[2] = np.ma.masked
    assert tercet.trapezoid([1, 3, 50, 4, 6], days, time_unit="D") == 7


@pytest.mark.parametrize("none", [[], (), np.array([]), pd.Series([]), pa.array([])], ids=type)
def test_no_readings_integrate_to_nothing(none):
    assert tercet.trapezoid(none, none, time_unit="h") == tercet.simpson(none, none, time_unit="h") == 0
    assert tercet.cumulative_trapezoid(none, none, time_unit="h").shape == (0,)


@pytest.mark.parametrize(
    "x",
    [
        pd.Series([*TICKS, None], dtype="Int64"),
        pd.Series([*TICKS, None], dtype="UInt64"),
        pd.Series([*TICKS, None], dtype="int64[pyarrow]"),
        pd.DataFrame({"a": pd.array([*TICKS, None], "Int64"), "b": [0.0, 50, 130, 131]}),
        pa.array([*TICKS, None]),
        [*TICKS, None],
        [*TICKS, np.nan],
        [np.uint64(TICKS[0]), *TICKS[1:], TICKS[0]],
        np.array([*TICKS, 2e18], object),
    ],
    ids=lambda x: str(getattr(x, "dtype", type(x))),
)
def test_large_integers_are_differenced_before_they_are_rounded(x):
    running = tercet.cumulative_trapezoid(np.ones(np.shape(x)), x, dim=0)
    assert (running[:2].T == [50, 130]).all()


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(list(ROWS)),
        pd.Series(ROWS.tolist()),
        pa.array(ROWS.tolist()),
        pa.chunked_array([ROWS[:1].tolist(), ROWS[1:].tolist()], pa.list_(pa.float64(), 3)),
        pd.Series(ROWS.tolist(), dtype=pd.ArrowDtype(pa.list_(pa.int32()))),
    ],
)
def test_a_column_of_vectors_is_a_matrix(column):
    tokens = [lambda rows: tercet.sample_logits(rows, temperature=[1, 2, 3], seed=1)]
    integrals = [tercet.trapezoid, lambda rows: tercet.cumulative_trapezoid(ROWS, rows)]
    for call in [tercet.pdist, *tokens, *integrals, *OTHERS.values()]:
        assert_array_equal(call(column), call(ROWS))


def test_a_column_of_vectors_keeps_their_type():
    assert tercet.pdist(pa.array(ROWS.tolist(), pa.list_(pa.float32(), 3))).dtype == np.float32


@pytest.mark.parametrize(("second", "words"), [([1, 2, 3], "3 values"), (None, "no vector")])
def test_an_uneven_column_names_its_row(second, words):
    with pytest.raises(
        ValueError, match=f"x must be rectangular, but row 0 has 2 values and row 1 has {words}"
    ):
        tercet.pdist(pd.Series([[1, 2], second]))
