"""Keeps the steps between large integers that have to become floats, because gaps or floats lie among them."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._carriers import TABLE_LIBRARIES, package_of
from ._convert import MAX_EXACT, as_array

# In pandas, Arrow and Polars.
_DROP_GAPS = ("dropna", "drop_null", "drop_nulls")


def from_origin(x: Any) -> Any:
    """`x`, counted from its value nearest to zero if rounding would otherwise change a step."""
    is_list, dtype = isinstance(x, list | tuple), getattr(x, "dtype", None)
    if isinstance(dtype, np.dtype):
        may_mix = dtype.kind == "O"
    else:
        may_mix = is_list or package_of(x) in TABLE_LIBRARIES
    if not may_mix:
        return x
    rounded = as_array(x, "x")[0]
    if rounded.dtype == float and np.fmax.reduce(np.abs(rounded), None, initial=0) >= MAX_EXACT:
        lost = _lost(x, rounded)
        if lost.any():
            finite = rounded[np.isfinite(rounded)]
            counted = (rounded - np.clip(0, finite.min(), finite.max())) + lost
            return counted.tolist() if is_list else counted
    # A list has no type to widen the result with.
    return x if is_list else rounded


def _lost(x: Any, rounded: NDArray[np.float64]) -> NDArray[np.float64]:
    """What rounding took from each integer."""
    if package_of(x) in TABLE_LIBRARIES and len(getattr(x, "shape", ())) == 2:
        return np.stack([*map(_lost, _columns(x), rounded.T)], 1)
    drop_gaps = next((getattr(x, name) for name in _DROP_GAPS if hasattr(type(x), name)), None)
    exact = np.asarray(drop_gaps()) if drop_gaps else np.array(x, object)
    lost, is_present = np.zeros(rounded.shape), ~np.isnan(rounded)
    if exact.dtype.kind in "iu":
        # No 64-bit integer moves by more than 1024, so its low bits tell.
        moved = exact.astype(np.int64) % 4096 - rounded[is_present].reshape(exact.shape) % 4096
        lost[is_present] = ((moved + 2048) % 4096 - 2048).ravel()
    elif exact.dtype == object and exact.shape == rounded.shape:
        lost.flat = [*map(_lost_of_one, exact.flat, rounded.flat)]
    elif exact.dtype == object and exact.shape == (is_present.sum(),):
        lost[is_present] = [*map(_lost_of_one, exact, rounded[is_present])]
    return lost


def _lost_of_one(exact: Any, rounded: float) -> int:
    return int(exact) - int(rounded) if isinstance(exact, numbers.Integral) else 0


def _columns(table: Any) -> Any:
    if package_of(table) == "pandas":
        return [column for _, column in table.items()]
    return table.columns if package_of(table) == "pyarrow" else table
