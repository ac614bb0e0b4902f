"""The one operator behind the four rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _timeseries
from .._carriers import split_mask
from .._origin import from_origin
from .formula import Formula, Functions
from .operator import Operator, Options, Spec, Stacking, broadcast, float_type, padded, require


def _prepare(library: Any, operands: Sequence[Any], options: Options) -> tuple[Sequence[Any], Options]:
    """Takes masks off, and turns dates into ticks."""
    (y, x, dx, mask, initial), options = operands, options.copy()
    time_unit, takes_masks = options.pop("time_unit"), options["rule"].endswith("trapezoid")
    y, y_mask = (y, None) if not takes_masks or (library and library.owns(y)) else split_mask(y, "y")
    x, x_mask = (x, None) if library and library.owns(x) else split_mask(x, "x")
    if x_mask is not None and not takes_masks:
        raise ValueError("x has masked entries, which only the trapezoidal rules take")
    like_y = y
    if x_mask is not None and library and library.owns(y):
        # The mask broadcasts along a length that a graph doesn't know yet.
        like_y = np.broadcast_to(0, [*map(int, library.spec(y).shape)])
    mask = _timeseries.joined_mask(like_y, y_mask, x_mask, options["dim"])
    is_even = x is None and dx is not None
    spacing, argument = (dx, "dx") if is_even else (x, "x")
    if spacing is None or (library and library.owns(spacing)):
        _, unit = _timeseries.as_ticks(0, argument, time_unit)
    else:
        spacing, unit = _timeseries.as_ticks(spacing, argument, time_unit, x_mask)
        spacing = spacing if is_even else from_origin(spacing, y, options["dim"])
    options["tick"], options["unit"] = unit or (1.0, 1.0)
    return ((y, x, spacing, mask, initial) if is_even else (y, spacing, dx, mask, initial)), options


def _axis(y: Sequence[int], options: Options) -> int:
    """Counted from the end."""
    dim = int(options["dim"])
    require(-len(y) <= dim < len(y))
    return dim - len(y) if dim >= 0 else dim


def _beside_y(x: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return (*x, *[1] * (-1 - axis)) if len(x) == 1 else x


def _results(specs: Sequence[Any], options: Options) -> list[Spec]:
    y, x, dx, _, initial = specs
    axis = _axis(y.shape, options)
    require(not (x and dx) and not (dx and dx.shape) and not (initial and initial.shape))

    def panels(shape: tuple[int, ...]) -> tuple[int, ...]:
        require(len(shape) >= -axis)
        return tuple(n - 1 if at == axis and n >= 1 else n for at, n in enumerate(shape, -len(shape)))

    require(not x or len(x.shape) != 1 or x.shape[0] == y.shape[axis])
    shape = list(broadcast(panels(y.shape), panels(_beside_y(x.shape, axis)) if x else ()))
    if not options["rule"].startswith("cumulative"):
        del shape[axis]
    elif initial and y.shape[axis] >= 1:
        shape[axis] += 1
    return [Spec(tuple(shape), float_type(options, any("complex" in spec.dtype for spec in specs if spec)))]


def _stack(specs: Sequence[Any], options: Options) -> Stacking:
    axis = _axis(specs[0].shape, options)
    y, x = specs[0].shape, specs[1] and _beside_y(specs[1].shape, axis)
    ndim = max(len(y), len(x or ()))
    return [padded(y, ndim), x and padded(x, ndim), None, None, None], options | {"dim": axis}


def _entries(xp: Functions, options: Options, operands: Sequence[Any], _: None, places: Any) -> Any:
    y, x, dx, mask, initial = operands
    axis = _axis(y.shape, options)

    def along_last(array: Any) -> Any:
        return xp.moveaxis(array.reshape(_beside_y(tuple(array.shape), axis)), axis, -1)

    def from_zero(values: Any) -> Any:
        return xp.concatenate([xp.zeros_like(values.sum(-1))[..., None], values.cumsum(-1)], -1)

    y = xp.double(along_last(y))
    if x is None:
        steps = xp.double(xp.ones_like(xp.arange(y.shape[-1])[1:])) * (1 if dx is None else xp.double(dx))
    else:
        x = xp.exact(along_last(x))
        steps = xp.double(x[..., 1:] - x[..., :-1])
    steps = steps * xp.number(options["tick"]) / xp.number(options["unit"])
    is_present = ~xp.isnan(xp.zeros_like(y) if options["missing"] == "propagate" else y)
    is_present = is_present if mask is None else is_present & (along_last(mask) == 0)
    y = xp.where(is_present, y, 0.0)
    areas = xp.where(is_present[..., :-1] & is_present[..., 1:], y[..., :-1] + y[..., 1:], 0.0) / 2 * steps
    steps, panels = xp.broadcast_to(steps, areas.shape), areas.shape[-1]
    if options["missing"] == "bridge" and y.shape[-1] > 2:
        ends = from_zero(steps)
        last = xp.running_max(xp.where(is_present, xp.arange(y.shape[-1]), -1))[..., :-1]
        before = xp.broadcast_to(xp.clip(last, 0, None), areas.shape)
        start, height = (xp.take_along_axis(xp.broadcast_to(v, ends.shape), before, -1) for v in (ends, y))
        is_bridged = is_present[..., 1:] & ~is_present[..., :-1] & (last >= 0)
        areas = areas + xp.double(is_bridged) * (height + y[..., 1:]) / 2 * (ends[..., 1:] - start)
    if options["rule"].endswith("simpson") and min(panels, y.shape[-1] - 1) > 1:
        first = xp.clip(xp.arange(panels) // 2 * 2, 0, panels - 2)
        slopes = (y[..., 1:] - y[..., :-1]) / xp.where(steps == 0, 1.0, steps)
        pairs = xp.take(steps, first, -1) + xp.take(steps, first + 1, -1)
        bends = xp.take(slopes, first + 1, -1) - xp.take(slopes, first, -1)
        areas = areas - bends / xp.where(pairs == 0, 1.0, pairs) * steps**3 / xp.number(6)
    if not options["rule"].startswith("cumulative"):
        return areas.sum(-1).reshape((-1,))[places]
    running = areas.cumsum(-1) if initial is None else from_zero(areas) + xp.double(initial)
    return xp.moveaxis(running, -1, axis).reshape((-1,))[places]


OPERATORS = (
    Operator(
        "integrate",
        ("y", "x", "dx", "mask", "initial"),
        {"rule": str, "dim": int, "missing": str, "tick": float, "unit": float, "single": bool},
        _results,
        _prepare,
        promotes=2,
        stack=_stack,
        variables=3,
        formula=Formula(_entries),
        may_wait=True,
    ).with_backward(),
)
