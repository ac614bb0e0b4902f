"""The one operator behind the four rules."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from .. import _timeseries
from .._carriers import split_mask
from .._origin import from_origin
from .operator import Operator, Options, Part, Spec, Stacking, broadcast, float_type, padded, require


def _prepare(library: Any, operands: Sequence[Any], options: Options) -> tuple[Sequence[Any], Options]:
    """Takes masks off, and turns dates into ticks."""
    (y, x, dx, mask, initial), options = operands, options.copy()
    time_unit, takes_masks = options.pop("time_unit"), options["rule"].endswith("trapezoid")
    y, y_mask = (y, None) if not takes_masks or (library and library.owns(y)) else split_mask(y, "y")
    x, x_mask = (x, None) if library and library.owns(x) else split_mask(x, "x")
    if x_mask is not None and not takes_masks:
        raise ValueError("x has masked entries, which only the trapezoidal rules take")
    mask = _timeseries.joined_mask(y, y_mask, x_mask, options["dim"])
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
        return tuple(n - 1 if at == axis and n > 0 else n for at, n in enumerate(shape, -len(shape)))

    require(not x or len(x.shape) != 1 or x.shape[0] == y.shape[axis])
    shape = list(broadcast(panels(y.shape), panels(_beside_y(x.shape, axis)) if x else ()))
    if not options["rule"].startswith("cumulative"):
        del shape[axis]
    elif initial and y.shape[axis] > 0:
        shape[axis] += 1
    return [Spec(tuple(shape), float_type(options, any("complex" in spec.dtype for spec in specs if spec)))]


def _stack(specs: Sequence[Any], options: Options) -> Stacking:
    axis = _axis(specs[0].shape, options)
    y, x = specs[0].shape, specs[1] and _beside_y(specs[1].shape, axis)
    ndim = max(len(y), len(x or ()))
    return [padded(y, ndim), x and padded(x, ndim), None, None, None], options | {"dim": axis}


def _parts(xp: Any, _: Sequence[Any], __: None, options: Options) -> Iterator[Part]:
    yield partial(_weighted_sum, xp, options)


def _weighted_sum(xp: Any, options: Options, operands: Sequence[Any], upstream: Any) -> Any:
    y, x, dx, mask, _ = operands
    axis = _axis(y.shape, options)
    y = y.movedim(axis, -1)
    mask = mask if mask is None else mask.reshape(_beside_y(mask.shape, axis)).movedim(axis, -1)
    if x is None:
        steps = y.new_ones(max(y.shape[-1] - 1, 0), dtype=xp.float64) * (1 if dx is None else dx.double())
    else:
        x = x.reshape(_beside_y(x.shape, axis)).movedim(axis, -1)
        steps = (x.double() if x.is_floating_point() else x.long()).diff().double()
    y, steps = y.double(), steps * options["tick"] / options["unit"]
    is_present = ~y.isnan() if options["missing"] != "propagate" else xp.ones_like(y, dtype=xp.bool)
    is_present = is_present if mask is None else is_present & ~mask
    y = xp.where(is_present, y, 0)
    heights = xp.where(is_present[..., :-1] & is_present[..., 1:], y[..., :-1] + y[..., 1:], 0) / 2
    areas = heights * steps
    if options["missing"] == "bridge" and y.shape[-1] > 2:
        places = xp.arange(y.shape[-1], device=y.device)
        ends = xp.cat([areas.new_zeros(*areas.shape[:-1], 1), steps.expand(areas.shape).cumsum(-1)], -1)
        last = xp.where(is_present, places, -1).cummax(-1).values[..., :-1].expand(areas.shape)
        start, height = (v.expand(ends.shape).gather(-1, last.clamp(0)) for v in (ends, y))
        is_bridged = is_present[..., 1:] & ~is_present[..., :-1] & (last >= 0)
        areas = areas + is_bridged * (height + y[..., 1:]) / 2 * (ends[..., 1:] - start)
    if options["rule"].endswith("simpson") and min(areas.shape[-1], y.shape[-1] - 1) > 1:
        first = (xp.arange(areas.shape[-1], device=y.device) // 2 * 2).clamp(max=areas.shape[-1] - 2)
        steps = steps.expand(areas.shape)
        slopes = y.diff() / xp.where(steps == 0, 1, steps)
        pairs = steps[..., first] + steps[..., first + 1]
        areas = (
            areas
            - (slopes[..., first + 1] - slopes[..., first]) / xp.where(pairs == 0, 1, pairs) * steps**3 / 6
        )
    if not options["rule"].startswith("cumulative"):
        return (areas.sum(-1) * upstream).sum()
    upstream = upstream.movedim(axis, -1)
    return (areas.cumsum(-1) * upstream[..., upstream.shape[-1] - areas.shape[-1] :]).sum()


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
        parts=_parts,
        may_wait=True,
    ).with_backward(),
)
