"""The four rules: checks a call, cuts its axis, and builds its graph."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np

from ... import _timeseries
from ..._carriers import split_mask
from ..._convert import as_number
from ..._operators import OPERATORS, Options
from ..._operators.operator import ShapeMismatch
from ..._origin import from_origin
from . import segments
from .graph import each_block, from_blocks, merged, preceding, replaced
from .operands import (
    Chunks,
    are_single,
    as_operand,
    between,
    capped,
    chunked,
    chunks_of,
    common,
    spec,
    stand_in,
    typed,
    unless_lazy,
)
from .segments import Integral, is_time

_OPERATOR = OPERATORS["integrate"]


def integrate(operands: Sequence[Any], options: Options) -> list[Any]:
    y, x, dx, initial, options, time_unit = _converted(operands, options)
    dtype = _checked_type(y, x, dx, initial, options)
    options = typed(_OPERATOR, options)
    axis = options["dim"] = options["dim"] % y.ndim - y.ndim
    is_cumulative = options["rule"].startswith("cumulative")

    # Two samples are one panel, which broadcasts.
    sides = [y] if x is None else [y, x]
    panels = common(*(_panel_chunks(side, axis) for side in sides))
    if is_cumulative or not all(isinstance(side, da.Array) for side in sides):
        panels = capped(panels, dtype.itemsize, *sides)
    if options["rule"].endswith("simpson"):
        panels = replaced(panels, axis, _fit_for_pairs(panels[axis]))

    is_cut, axes = len(panels[axis]) > 1, range(len(panels))
    integral = Integral(
        options | {"single": options["single"] and not is_cut},
        time_unit,
        (y.shape, () if x is None else x.shape),
        sum(panels[axis]),
        _number(dx, "dx"),
        _number(initial, "initial"),
    )
    insides = each_block(
        options["rule"].replace("_", "-"),
        partial(segments.inside, integral),
        panels,
        object,
        *(_samples(side, panels, axis) for side in (y, x)),
        *((value if isinstance(value, da.Array) else None, ()) for value in (dx, initial)),
    )
    outlines = each_block("outline", segments.outline, panels, object, (insides, axes))
    neighbours = {
        index: [replaced(index, axis, index[axis] - 1), index] if index[axis] else [index]
        for index in np.ndindex(*outlines.numblocks)
    }
    seams = from_blocks("seam", partial(segments.seam, integral), panels, object, outlines, neighbours)

    if is_cumulative:
        first, *rest = between(map(integral.inside_end, accumulate(panels[axis])))
        chunks = replaced(panels, axis, (first + (initial is not None and y.shape[axis] > 0), *rest))
        before = preceding("carry", segments.joined, seams, axis)
        grids = [(grid, axes) for grid in (before, seams, insides)]
        return [each_block("running", partial(segments.running, dtype), chunks, dtype, *grids)]
    at = len(panels) + axis
    whole = merged("join", segments.joined, seams, axis), [*axes[:at], None, *axes[at:-1]]
    return [
        each_block(
            "total",
            partial(segments.total, dtype, options["empty"]),
            panels[:at] + panels[at + 1 :],
            dtype,
            whole,
        )
    ]


def _converted(operands: Sequence[Any], options: Options) -> tuple[Any, Any, Any, Any, Options, Any]:
    """Arrays that keep their masks. Dates in memory become ticks here, and Dask's in their tasks."""
    y, x, dx, _, initial = operands
    time_unit, takes_masks = options["time_unit"], options["rule"].endswith("trapezoid")
    y, y_mask = (y, None) if isinstance(y, da.Array) or not takes_masks else split_mask(y, "y")
    x, x_mask = (x, None) if isinstance(x, da.Array) else split_mask(x, "x")
    is_even = x is None and dx is not None
    spacing, argument = (dx, "dx") if is_even else (x, "x")
    if isinstance(spacing, da.Array):
        if spacing.dtype == object and time_unit is not None:
            raise TypeError(f"{argument} must be of type datetime64 or timedelta64 in Dask, not object")
        tick = _timeseries.as_ticks(np.zeros(min(spacing.size, 1), spacing.dtype), argument, time_unit)[1]
    elif not takes_masks and x_mask is not None:
        raise ValueError("x has masked entries, which only the trapezoidal rules take")
    else:
        spacing, tick = _timeseries.as_ticks(0 if spacing is None else spacing, argument, time_unit, x_mask)
        x, dx = (
            (x, spacing) if is_even else (None if x is None else from_origin(spacing, y, options["dim"]), dx)
        )
    options = _timeseries.with_tick(options, tick)

    typed_y, typed_x = as_operand(y, "y"), (x, False) if x is None or is_time(x) else as_operand(x, "x")
    options["single"] = are_single([typed_y, typed_x])
    y, x = (
        array if mask is None else np.ma.array(array, mask=mask)
        for (array, _), mask in [(typed_y, y_mask), (typed_x, x_mask)]
    )
    return y, x, dx, initial, options, time_unit


def _checked_type(y: Any, x: Any, dx: Any, initial: Any, options: Options) -> Any:
    """Has the native module try stand-ins: first of one sample, then, to refuse them, of the wrong shapes."""
    x, dx = (np.broadcast_to(0, value.shape) if is_time(value) else value for value in (x, dx))

    def run(shape: tuple[int, ...] | None) -> Any:
        sides = [None if side is None else stand_in(side, shape) for side in (y, x)]
        return _OPERATOR.run(*sides, unless_lazy(dx), None, unless_lazy(initial), **options)[0]

    dtype = run((1,) * y.ndim).dtype
    _timeseries.joined_mask(y, None, split_mask(unless_lazy(x), "x")[1], options["dim"])
    try:
        _OPERATOR.results([spec(y), spec(x), None, None, None], options)  # type: ignore[misc]
    except ShapeMismatch:
        run(None)
        raise
    return dtype


def _number(value: Any, argument: str) -> complex | None:
    if value is None or isinstance(value, da.Array):
        return None
    number, is_complex = as_number(value, argument)
    return number if is_complex else number.real


def _panel_chunks(side: Any, axis: int) -> Chunks:
    """A panel goes with the block of its second sample. A 1-D side lies along the axis."""
    chunks = chunks_of(side) + ((1,),) * (-1 - axis if side.ndim == 1 else 0)
    return replaced(chunks, axis, between(max(0, edge - 1) for edge in accumulate(chunks[axis])))


def _fit_for_pairs(panels: tuple[int, ...]) -> tuple[int, ...]:
    """Leaves at most one edge in each of Simpson's pairs. There is none in the first, nor in the last if a
    panel that is left over needs it."""
    count = sum(panels)
    edges = {edge // 2: edge for edge in accumulate(panels)}
    return between(
        [count, *(edge for pair, edge in edges.items() if pair and count - 2 * pair not in (1, 3))]
    )


def _samples(side: Any, panels: Chunks, axis: int) -> tuple[Any, Sequence[int]]:
    """The blocks of y or x, and the axes that they follow."""
    axes = range(len(panels))
    if side is None:
        return None, axes
    if side.ndim == 1:
        panels, axes, axis = (panels[axis],), range(axes[axis], axes[axis] + 1), -1
    first, *rest = panels[axis]
    return chunked(side, replaced(panels, axis, (first + 1, *rest))), axes
