"""Time series: joins the masks of samples and times, and turns dates and durations into whole ticks."""

import datetime
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._carriers import Mask, runs, unmasked
from ._convert import copied, shape_of

Unit = tuple[float, float]

_SECOND = 10**18
_ATTOSECONDS = {
    "W": 604_800 * _SECOND,
    "D": 86_400 * _SECOND,
    "h": 3600 * _SECOND,
    "m": 60 * _SECOND,
    "min": 60 * _SECOND,
} | {name: _SECOND // 1000**index for index, name in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])}
_TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


def joined_mask(y: Any, y_mask: Mask, x_mask: Mask, dim: Any) -> Mask:
    """Where either `y` or `x` is masked, laid out beside `y`."""
    if x_mask is None:
        return y_mask
    x_shape, y_shape = x_mask.shape, shape_of(y, "y")
    if not hasattr(dim, "__index__") or not -len(y_shape) <= dim < len(y_shape):
        return y_mask
    after = len(y_shape) - 1 - dim % len(y_shape)
    x_mask = x_mask.reshape(-1, *[1] * after) if x_mask.ndim == 1 else x_mask
    try:
        shape = np.broadcast_shapes(y_shape, x_mask.shape)
    except ValueError:
        raise ValueError(f"a masked x must broadcast with y's shape {y_shape}, but has {x_shape}") from None
    return np.broadcast_to(x_mask, shape) if y_mask is None else y_mask | x_mask


def as_ticks(value: Any, argument: str, time_unit: Any, mask: Any = None) -> tuple[Any, Unit | None]:
    """Dates or durations as int64, and a tick's length in `time_unit` as a fraction. Numbers pass.

    `x` comes apart from its `mask`.
    """
    value = unmasked(value, argument) if argument == "dx" else value
    times = _as_times(value, argument)
    if times is None and time_unit is None:
        return value, None
    if times is None and np.asarray(value, object if isinstance(value, list | tuple) else None).size == 0:
        times = np.empty(np.shape(value), "m8[s]")  # no readings have no type
    if times is None:
        raise ValueError(f"time_unit is {time_unit!r}, but {argument} holds no dates or durations")
    if argument == "dx" and times.dtype.kind == "M":
        raise TypeError("dx must be a number or a duration, not a date")
    if time_unit is None:
        raise ValueError(f"{argument} holds dates or durations, so it needs a time_unit, such as 's' or 'h'")
    if not isinstance(time_unit, str) or time_unit not in _ATTOSECONDS:
        error = ValueError if isinstance(time_unit, str) else TypeError
        raise error(f"time_unit must be one of {', '.join(_ATTOSECONDS)}; not {time_unit!r}")

    if times.dtype.kind == "M" and np.datetime_data(times.dtype)[0] in ("Y", "M"):
        times = copied(times, "M8[D]")
    ticks = times.view(np.dtype(np.int64).newbyteorder(times.dtype.byteorder))
    if any(run.min() == np.iinfo(np.int64).min for run in runs(ticks)):
        _refuse_nat(np.isnat(times) if mask is None else np.isnat(times) & ~mask, argument)
    name, count = np.datetime_data(times.dtype)
    if name not in _ATTOSECONDS and ticks.size:
        raise ValueError(f"{argument} has type {times.dtype}, whose unit has no fixed length")
    tick, unit = count * _ATTOSECONDS.get(name, _SECOND), _ATTOSECONDS[time_unit]
    common = math.gcd(tick, unit)
    return ticks, (float(tick // common), float(unit // common))


def _refuse_nat(is_nat: NDArray[np.bool_], argument: str) -> None:
    if is_nat.any():
        place = np.argwhere(np.atleast_1d(is_nat))[0].tolist()
        raise ValueError(f"{argument} has NaT at index {place[0] if len(place) == 1 else tuple(place)}")


def _as_times(value: Any, argument: str) -> NDArray[Any] | None:
    dtype: Any = getattr(value, "dtype", None)
    if getattr(dtype, "tz", None) is not None:
        return np.asarray(value, f"M8[{dtype.unit}]")  # pandas gives UTC
    kind = getattr(dtype, "kind", "O")
    if kind != "O":
        return np.asarray(value) if kind in "mM" else None
    if not isinstance(value, list | tuple):
        array = np.asarray(value)
        if array.dtype != object:
            return array if array.dtype.kind in "mM" else None
        value = array.tolist()
    first = next((leaf for leaf in _leaves(value) if not _is_missing(leaf)), None)
    if not isinstance(first, _TIMES) and getattr(getattr(first, "dtype", None), "kind", "O") not in "mM":
        return None
    return _join(value, argument)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for part in value:
            yield from _leaves(part)
    else:
        yield value


def _is_missing(item: Any) -> bool:
    is_nan = isinstance(item, float) and math.isnan(item)
    return is_nan or type(item).__name__ in ("NoneType", "NAType", "NaTType")


def _join(value: Any, argument: str) -> NDArray[Any]:
    """One array of nested times. NumPy alone would mix dates with durations, and wrap what doesn't fit."""
    present = [leaf for leaf in _leaves(value) if not _is_missing(leaf)]
    parts = {id(leaf): _as_numpy(leaf, argument) for leaf in present}
    kinds = {(parts[id(leaf)].dtype.kind, getattr(leaf, "tzinfo", None) is None) for leaf in present}
    if len(kinds) > 1:
        raise TypeError(
            f"{argument} must hold only durations, only dates with a time zone, or only dates without"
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
    if getattr(getattr(item, "dtype", None), "kind", "O") not in "mM":
        raise TypeError(f"{argument} must not mix dates or durations with {type(item).__name__}")
    return _as_times(item, argument)
