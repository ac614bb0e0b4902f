"""Keeps the steps between large integers that must become floats, because of gaps or floats among them."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._carriers import TABLE_LIBRARIES, package_of
from ._convert import MAX_EXACT, as_array, shape_of

# In pandas, Arrow and Polars.
_DROP_GAPS = ("dropna", "drop_null", "drop_nulls")


def from_origin(x: Any, y: Any, dim: Any) -> Any:
    """`x`, with each line counted from its value nearest to zero if rounding would change a step."""
    if not _may_mix(x):
        return x
    rounded, has_own_type = as_array(x, "x")
    is_large = rounded.dtype == float and np.fmax.reduce(np.abs(rounded), None, initial=0) >= MAX_EXACT
    if is_large and (lost := _lost(x, rounded)).any():
        finite, axis = np.where(np.isfinite(rounded), rounded, np.nan), _axis(rounded, y, dim)
        low, high = (end.reduce(finite, axis, keepdims=True) for end in (np.fmin, np.fmax))
        counted = (rounded - np.nan_to_num(np.clip(0, low, high))) + lost
        # A list has no type to widen the result with.
        return counted if has_own_type else counted.tolist()
    return rounded if has_own_type else x


def _may_mix(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return set(map(type, x)) != {float}
    dtype = getattr(x, "dtype", None)
    return dtype.kind == "O" if isinstance(dtype, np.dtype) else package_of(x) in TABLE_LIBRARIES


def _axis(x: NDArray[Any], y: Any, dim: Any) -> int | None:
    """`None` for the whole of `x`, also where `dim` is wrong: the native module words that error."""
    if x.ndim == 1 or not hasattr(dim, "__index__"):
        return None
    axis = int(dim) if dim < 0 else int(dim) - len(shape_of(y, "y"))
    return axis if -x.ndim <= axis < 0 else None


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
    elif exact.dtype == object and exact.size in (rounded.size, is_present.sum()):
        places = is_present | (exact.size == rounded.size)
        lost[places] = [*map(_lost_of_one, exact.flat, rounded[places])]
    return lost


def _lost_of_one(exact: Any, rounded: float) -> int:
    return int(exact) - int(rounded) if isinstance(exact, numbers.Integral) else 0


def _columns(table: Any) -> Any:
    if package_of(table) == "pandas":
        return [column for _, column in table.items()]
    return table.columns if package_of(table) == "pyarrow" else table
