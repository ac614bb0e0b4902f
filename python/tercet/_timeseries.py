"""Time series: joins the masks of samples and times, and turns dates and durations into whole ticks."""

import math
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._carriers import Mask, runs, unmasked
from ._convert import MAX_EXACT, as_array, copied, shape_of
from ._dates import as_times, clock_of

_FARTHEST = 2**63 - 1
_SECOND = 10**18
_ATTOSECONDS = {
    "W": 604_800 * _SECOND,
    "D": 86_400 * _SECOND,
    "h": 3600 * _SECOND,
    "m": 60 * _SECOND,
    "min": 60 * _SECOND,
} | {name: _SECOND // 1000**index for index, name in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])}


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


def as_ticks(value: Any, argument: str, time_unit: Any, mask: Any = None) -> tuple[Any, Fraction | None]:
    """Dates or durations as int64, and a tick's length in `time_unit`. Numbers pass.

    `x` comes apart from its `mask`.
    """
    value = unmasked(value, argument) if argument == "dx" else value
    times = as_times(value, argument)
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

    times = _in_fixed_units(times)
    ticks = times.view(np.dtype(np.int64).newbyteorder(times.dtype.byteorder))
    if any(run.min() == np.iinfo(np.int64).min for run in runs(ticks)):
        _refuse_nat(np.isnat(times) if mask is None else np.isnat(times) & ~mask, argument)
    name, count = np.datetime_data(times.dtype)
    if name not in _ATTOSECONDS and ticks.size:
        raise ValueError(f"{argument} has type {times.dtype}, whose unit has no fixed length")
    return ticks, Fraction(count * _ATTOSECONDS.get(name, _SECOND), _ATTOSECONDS[time_unit])


def _in_fixed_units(times: NDArray[Any]) -> NDArray[Any]:
    is_by_calendar = times.dtype.kind == "M" and np.datetime_data(times.dtype)[0] in ("Y", "M")
    return copied(times, "M8[D]") if is_by_calendar else times


def with_tick(options: dict[str, Any], tick: Fraction | None) -> dict[str, Any]:
    """The options that an operator takes, in place of `time_unit` and the public `max_gap`."""
    options = options.copy()
    for name in ("empty", "interpolation"):
        if options[name] is None:
            raise TypeError(f"{name} must be {'a number' if name == 'empty' else 'a name'}, not None")
    options["max_gap"] = in_ticks(options["max_gap"], tick, options.pop("time_unit"))
    options["tick"], options["unit"] = (
        (float(tick.numerator), float(tick.denominator)) if tick else (1.0, 1.0)
    )
    return options


def _refuse_nat(is_nat: NDArray[np.bool_], argument: str) -> None:
    if is_nat.any():
        place = np.argwhere(np.atleast_1d(is_nat))[0].tolist()
        raise ValueError(f"{argument} has NaT at index {place[0] if len(place) == 1 else tuple(place)}")


def in_ticks(max_gap: Any, tick: Fraction | None, time_unit: Any) -> Any:
    """`max_gap` as a number. A `tick` says that x or dx holds dates or durations."""
    if max_gap is None or (isinstance(max_gap, float) and max_gap == math.inf):
        return math.inf
    if tick is None and getattr(getattr(max_gap, "dtype", None), "kind", "O") in "iuf":
        return max_gap  # it may be traced
    max_gap = unmasked(max_gap, "max_gap")
    times = as_times(max_gap, "max_gap")
    if tick is None and times is None:
        return max_gap
    if tick is None or times is None or times.ndim or times.dtype.kind != "m":
        expected = "one duration, since the samples have times" if tick else "a number, like x or dx"
        raise TypeError(f"max_gap must be {expected}; not {type(max_gap).__name__}")
    ticks, own = as_ticks(times, "max_gap", time_unit)
    assert own
    if ticks < 0:
        raise ValueError(f"max_gap must be 0 or more, not {max_gap}")
    return float(int(ticks) * own / tick)


def comparable(x: Any, edges: Any) -> tuple[Any, Any]:
    """Numbers as they are, or NumPy's times of one sort."""
    is_list = isinstance(edges, list | tuple)
    finite = [edge for edge in edges if not _is_infinite(edge)] if is_list else edges
    x_times, times = as_times(x, "x"), as_times(finite, "edges")
    if x_times is not None and times is None and np.isinf(as_array(edges, "edges")[0]).all():
        return x_times, edges
    if (x_times is None) != (times is None) and np.size(x if x_times is None else edges):
        having, lacking = ("x", "edges") if times is None else ("edges", "x")
        raise TypeError(f"{having} holds dates or durations, so {lacking} must too")
    if x_times is not None and times is not None and clock_of(x) != clock_of(finite):
        raise TypeError(f"x holds {clock_of(x)}, but edges holds {clock_of(finite)}; convert one of them")
    x = x if x_times is None else x_times
    if times is None:
        return x, _exact_edges(x, edges, finite) if is_list else edges
    if not is_list or len(finite) == len(edges):
        return x, times
    times = _in_fixed_units(times)
    return x, _with_farthest(edges, times.view(np.int64).tolist(), np.int64).view(times.dtype)


def _exact_edges(x: Any, edges: Any, finite: list[Any]) -> Any:
    """Beside a float, NumPy would round huge integers. That matters where x has such integers too."""
    is_whole = (isinstance(edge, Integral) or (isinstance(edge, float) and edge % 1 == 0) for edge in finite)
    if not all(is_whole) or all(abs(edge) <= MAX_EXACT or isinstance(edge, float) for edge in finite):
        return edges
    whole, dtype = [*map(int, finite)], as_array(x, "x")[0].dtype
    if dtype.kind not in "iu":
        return edges
    return _with_farthest(edges, whole, np.uint64 if dtype.kind == "u" else np.int64)


def _is_infinite(edge: Any) -> bool:
    return isinstance(edge, float) and math.isinf(edge)


def _with_farthest(edges: Any, finite: list[int], dtype: type[np.integer[Any]]) -> NDArray[Any]:
    """The `finite` ones, with the type's farthest values for what lies beyond it. The least int64 is NaT."""
    ticks, limits = iter(finite), np.iinfo(dtype)
    own = (edge if _is_infinite(edge) else next(ticks) for edge in edges)
    least = limits.min if limits.min in finite else max(limits.min, -_FARTHEST)
    return np.array([min(max(edge, least), limits.max) for edge in own], dtype)


def on_one_scale(x: Any, tick: Fraction, edges: Any, edge_tick: Any) -> tuple[Any, Any, Fraction]:
    """x and the edges in the same ticks, and their length. x is copied only if an edge needs finer ones."""
    up, down = (edge_tick / tick).as_integer_ratio()
    is_finite = np.abs(edges) < _FARTHEST
    if down < _FARTHEST and not (edges[is_finite] % down).any():
        edges = np.where(is_finite, edges // down, edges)
    elif max(-int(x.min(initial=0)), int(x.max(initial=1))) * down < _FARTHEST:
        x, tick = x * np.int64(down), tick / down
    else:
        raise ValueError("x is out of range for the finer unit of the edges; round the edges")
    is_near = is_finite & (np.abs(edges) <= _FARTHEST // up)
    return x, np.where(is_near, edges * np.int64(min(up, _FARTHEST)), np.sign(edges) * _FARTHEST), tick
