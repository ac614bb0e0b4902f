"""Turns the dates and durations of pandas, Arrow, Polars, Python and cftime into NumPy's."""

import datetime
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._carriers import package_of

_TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


def as_times(value: Any, argument: str) -> NDArray[Any] | None:
    """None for numbers. Dates with a time zone come in UTC, and cftime's as days of their own calendar."""
    dtype: Any = getattr(value, "dtype", None)
    if hasattr(dtype, "pyarrow_dtype") and dtype.kind in "mM":
        return np.asarray(getattr(value, "array", value).__arrow_array__())
    if getattr(dtype, "tz", None) is not None:
        return np.asarray(value, f"M8[{dtype.unit}]")
    kind = getattr(dtype, "kind", "O")
    if kind != "O":
        return np.asarray(value) if kind in "mM" else None
    if not isinstance(value, list | tuple):
        array = np.asarray(_unwrapped(value))
        if array.dtype != object:
            return array if array.dtype.kind in "mM" else None
        value = array.tolist()
    first = _first(value)
    if not _is_time(first) and getattr(getattr(first, "dtype", None), "kind", "O") not in "mM":
        return None
    return _join(value, argument)


def clock_of(value: Any) -> str:
    """What sort of dates or durations it holds, in words. Only those of one sort can be compared."""
    dtype: Any = getattr(value, "dtype", None)
    owners = [dtype, getattr(dtype, "pyarrow_dtype", None), getattr(value, "type", None)]
    owners += [getattr(owner, "value_type", None) for owner in owners]  # of Arrow's dictionaries
    if any(getattr(owner, name, None) is not None for owner in owners for name in ("tz", "time_zone")):
        return "dates with a time zone"
    if _is_time(value):
        value = _unwrapped(value)
        if hasattr(value, "calendar"):
            return f"dates of the {value.calendar} calendar"
        if getattr(value, "tzinfo", None) is not None:
            return "dates with a time zone"
        dtype = _as_numpy(value, "").dtype
    elif getattr(dtype, "kind", "O") == "O":
        items = value if isinstance(value, list | tuple) else np.asarray(value)
        if isinstance(items, list | tuple) or items.dtype == object:
            return clock_of(_first([*items]))
        dtype = items.dtype
    return "durations" if dtype.kind == "m" else "dates without a time zone"


def _is_time(item: Any) -> bool:
    is_pandas = package_of(item) == "pandas" and (hasattr(type(item), "nanos") or hasattr(item, "ordinal"))
    return isinstance(_unwrapped(item), _TIMES) or is_pandas or package_of(item) == "cftime"


def _unwrapped(item: Any) -> Any:
    """Python's value, for one of Arrow's scalars."""
    return item.as_py() if hasattr(item, "as_py") else item


def _first(value: Any) -> Any:
    return next((leaf for leaf in _leaves(value) if not is_missing(leaf)), None)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for part in value:
            yield from _leaves(part)
    else:
        yield value


def is_missing(item: Any) -> bool:
    item = _unwrapped(item)
    is_nan = isinstance(item, float) and math.isnan(item)
    return is_nan or type(item).__name__ in ("NoneType", "NAType", "NaTType")


def _join(value: Any, argument: str) -> NDArray[Any]:
    """One array of nested times. NumPy alone would mix dates with durations, and wrap what doesn't fit."""
    present = [leaf for leaf in _leaves(value) if not is_missing(leaf)]
    try:
        parts = {id(leaf): _as_numpy(_unwrapped(leaf), argument) for leaf in present}
    except OverflowError:
        raise ValueError(f"{argument} holds a date or duration that is out of NumPy's range") from None
    examples = {
        (
            type(leaf),
            getattr(_unwrapped(leaf), "tzinfo", None) is None,
            getattr(leaf, "calendar", 0),
            parts[id(leaf)].dtype,
        ): leaf
        for leaf in present
    }
    if len(clocks := sorted({*map(clock_of, examples.values())})) > 1:
        raise TypeError(
            f"{argument} must hold only durations, only dates with a time zone, or only dates without; "
            f"it has {' and '.join(clocks)}"
        )
    finest = np.result_type(*{part.dtype for part in parts.values()})
    for part in parts.values():
        if (
            part.dtype != finest
            and (part.astype(finest).astype(part.dtype).view("i8") != part.view("i8")).any()
        ):
            raise ValueError(f"{argument} holds {part}, which is out of range for its finest type, {finest}")

    def rebuild(item: Any) -> Any:
        return [*map(rebuild, item)] if isinstance(item, list | tuple) else parts.get(id(item), "NaT")

    try:
        return np.array(rebuild(value), finest)
    except ValueError as error:
        raise ValueError(f"{argument} must be rectangular: {error}") from None


def _as_numpy(item: Any, argument: str) -> Any:
    if isinstance(item, _TIMES) and hasattr(item, "asm8"):
        return item.asm8  # pandas's own value, which keeps its nanoseconds
    if isinstance(item, datetime.datetime) and item.tzinfo is not None:
        return np.datetime64(item.astimezone(datetime.UTC).replace(tzinfo=None))
    if isinstance(item, datetime.date):
        return np.datetime64(item)
    if isinstance(item, datetime.timedelta):
        if abs(item.days) > 10**8:
            raise ValueError(f"{argument} holds {item}, which is out of range for timedelta64[us]")
        return np.timedelta64(item)
    if package_of(item) == "cftime":
        seconds = ((item.toordinal() * 24 + item.hour) * 60 + item.minute) * 60 + item.second
        return np.datetime64(seconds * 10**6 + item.microsecond, "us")
    if package_of(item) == "pandas" and hasattr(item, "ordinal"):
        raise TypeError(
            f"{argument} holds periods, which have a start and an end; pick one with to_timestamp()"
        )
    if package_of(item) == "pandas" and hasattr(type(item), "nanos"):
        try:
            return np.timedelta64(item.nanos, "ns")
        except ValueError:
            advice = "; pass the dates as x" if argument == "dx" else ""
            raise ValueError(f"{argument} is {item!r}, which has no fixed length{advice}") from None
    if getattr(getattr(item, "dtype", None), "kind", "O") not in "mM":
        raise TypeError(f"{argument} must not mix dates or durations with {type(item).__name__}")
    return as_times(item, argument)
