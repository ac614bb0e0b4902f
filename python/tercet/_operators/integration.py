"""The operators behind the four rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _timeseries
from .._carriers import split_mask
from .._origin import from_origin
from .formula import Formula, Functions
from .operator import Operator, Options, Spec, Stacking, broadcast, float_type, padded, require

OPTIONS: dict[str, type] = {
    "dim": int,
    "missing": str,
    "max_gap": float,
    "interpolation": str,
    "empty": float,
}
OPTIONS |= {"tick": float, "unit": float, "single": bool}


def prepare(library: Any, operands: Sequence[Any], options: Options) -> tuple[Sequence[Any], Options]:
    """Takes masks off, and turns dates into ticks."""
    y, x, dx, mask, initial = operands
    time_unit, takes_masks = options["time_unit"], options["rule"].endswith("trapezoid")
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
        _, tick = _timeseries.as_ticks(0, argument, time_unit)
    else:
        spacing, tick = _timeseries.as_ticks(spacing, argument, time_unit, x_mask)
        spacing = spacing if is_even else from_origin(spacing, y, options["dim"])
    options = _timeseries.with_tick(options, tick)
    return ((y, x, spacing, mask, initial) if is_even else (y, spacing, dx, mask, initial)), options


def axis_from_end(y: Sequence[int], options: Options) -> int:
    """Counted from the end."""
    dim = int(options["dim"])
    require(-len(y) <= dim < len(y))
    return dim - len(y) if dim >= 0 else dim


def beside_y(x: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return (*x, *[1] * (-1 - axis)) if len(x) == 1 else x


def _results(specs: Sequence[Any], options: Options) -> list[Spec]:
    y, x, dx, _, initial = specs
    axis = axis_from_end(y.shape, options)
    require(not (x and dx) and not (dx and dx.shape) and not (initial and initial.shape))

    def panels(shape: tuple[int, ...]) -> tuple[int, ...]:
        require(len(shape) >= -axis)
        return tuple(n - 1 if at == axis and n >= 1 else n for at, n in enumerate(shape, -len(shape)))

    require(not x or len(x.shape) != 1 or x.shape[0] == y.shape[axis])
    shape = list(broadcast(panels(y.shape), panels(beside_y(x.shape, axis)) if x else ()))
    if not options["rule"].startswith("cumulative"):
        del shape[axis]
    elif initial and y.shape[axis] >= 1:
        shape[axis] += 1
    return [Spec(tuple(shape), float_type(options, any("complex" in spec.dtype for spec in specs if spec)))]


def _stack(specs: Sequence[Any], options: Options) -> Stacking:
    axis = axis_from_end(specs[0].shape, options)
    y, x = specs[0].shape, specs[1] and beside_y(specs[1].shape, axis)
    ndim = max(len(y), len(x or ()))
    return [padded(y, ndim), x and padded(x, ndim), None, None, None], options | {"dim": axis}


class Samples:
    """The operands with the axis last, for a formula. Those that are missing are 0."""

    def __init__(self, xp: Functions, options: Options, y: Any, x: Any, mask: Any) -> None:
        self.xp, self.options, self.axis = xp, options, axis_from_end(y.shape, options)
        y, self.x = xp.double(self._along_last(y)), None if x is None else xp.exact(self._along_last(x))
        is_present = ~xp.isnan(xp.zeros_like(y) if options["missing"] == "propagate" else y)
        self.is_present = is_present if mask is None else is_present & (self._along_last(mask) == 0)
        self.y = xp.where(self.is_present, y, 0.0)

    def _along_last(self, array: Any) -> Any:
        return self.xp.moveaxis(array.reshape(beside_y(tuple(array.shape), self.axis)), self.axis, -1)

    def at(self, values: Any, indices: Any) -> Any:
        """Both broadcast, but for their last axes."""
        lines = broadcast(tuple(values.shape[:-1]), tuple(indices.shape[:-1]))
        values, indices = (self.xp.broadcast_to(v, (*lines, v.shape[-1])) for v in (values, indices))
        return self.xp.take_along_axis(values, indices, -1)

    def last_present(self) -> Any:
        """For each panel: the last sample at or before its start, or -1."""
        return self.xp.running_max(self.xp.where(self.is_present, self.xp.arange(self.y.shape[-1]), -1))[
            ..., :-1
        ]

    def area(
        self, left: Any, right: Any, whole: Any, counts: Any, start: Any = None, width: Any = None
    ) -> Any:
        """Over panels or bridges, or over the `width` that lies `start` into each, where one `counts`."""
        xp, options = self.xp, self.options
        if options["interpolation"] == "log-down":
            raise ValueError("interpolation log-down has no gradient, and no formula")
        share = 0.5 if start is None else (start + width / 2) / xp.where(whole == 0, 1.0, whole)
        height = {"previous": left, "next": right}.get(
            options["interpolation"], left * (1 - share) + right * share
        )
        area = (
            height
            * (whole if width is None else width)
            * xp.number(options["tick"])
            / xp.number(options["unit"])
        )
        if options["max_gap"] < np.inf:
            area = xp.where(
                xp.abs(whole) > xp.number(options["max_gap"]),
                np.nan if options["missing"] == "propagate" else 0.0,
                area,
            )
        return xp.where(counts, area, 0.0)


def _entries(xp: Functions, options: Options, operands: Sequence[Any], _: None, places: Any) -> Any:
    y, x, dx, mask, initial = operands
    samples = Samples(xp, options, y, x, mask)
    y, x, is_present, axis = samples.y, samples.x, samples.is_present, samples.axis

    def from_zero(values: Any) -> Any:
        return xp.concatenate([xp.zeros_like(values.sum(-1))[..., None], values.cumsum(-1)], -1)

    if x is None:
        steps = xp.double(xp.ones_like(xp.arange(y.shape[-1])[1:])) * (1 if dx is None else xp.double(dx))
    else:
        steps = xp.double(x[..., 1:] - x[..., :-1])
    areas = samples.area(y[..., :-1], y[..., 1:], steps, is_present[..., :-1] & is_present[..., 1:])
    steps, panels = xp.broadcast_to(steps, areas.shape), areas.shape[-1]
    if options["missing"] == "bridge" and y.shape[-1] > 2:
        ends, last = from_zero(steps), samples.last_present()
        start, height = (samples.at(values, xp.clip(last, 0, None)) for values in (ends, y))
        is_bridged = is_present[..., 1:] & ~is_present[..., :-1] & (last >= 0)
        areas = areas + samples.area(height, y[..., 1:], ends[..., 1:] - start, is_bridged)
    steps = steps * xp.number(options["tick"]) / xp.number(options["unit"])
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


# On a GPU, only Simpson's rules wait, to report a repeated point.
OPERATORS = tuple(
    Operator(
        name,
        ("y", "x", "dx", "mask", "initial"),
        {"rule": str} | OPTIONS,
        _results,
        prepare,
        promotes=2,
        stack=_stack,
        variables=3,
        formula=Formula(_entries),
        may_wait=name == "simpson",
    ).with_backward()
    for name in ("integrate", "simpson")
)
