"""Joins the integrals of segments, in float64 and without drift, and bridges the gaps between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._convert import as_array, widened
from ..._operators import OPERATORS, Options
from ..._operators.operator import padded


@dataclass(frozen=True)
class Sample:
    """One sample of each line. Its index is -1 where the line has none, and even spacing has no x."""

    index: Any
    y: Any
    x: Any

    def or_else(self, other: "Sample") -> "Sample":
        pairs = [(self.index, other.index), (self.y, other.y), (self.x, other.x)]
        return Sample(*(None if a is None else np.where(self.index >= 0, a, b) for a, b in pairs))


@dataclass(frozen=True)
class Ends:
    """The outermost samples that aren't missing. On even spacing, `step` is the x and dx of any one panel."""

    first: Sample
    last: Sample
    step: tuple[Any, Any] | None
    options: Options


@dataclass(frozen=True)
class Span:
    """Some consecutive segments, from the sample `start`. Its arrays keep the axis, with length 1."""

    axis: int
    start: int
    area: Any
    # What rounding has taken from the area.
    residue: Any = 0.0
    ends: Ends | None = None
    # Whether any panel counts, where that matters.
    has_panel: Any = True


def has_panel(areas: Any, operands: Sequence[Any], options: Options) -> Any:
    """For each line with these `areas`, which have 0 for `empty`."""
    if options["empty"] == 0 or areas.all():
        return np.ones_like(areas, bool)
    (marked,) = OPERATORS["integrate"].run(*operands, None, **options | {"empty": 1.0})
    return (areas != 0) | (marked == 0)


def ends_of(y: Any, x: Any, dx: Any, mask: Any, start: int, is_even: bool, options: Options) -> Ends:
    """Of a segment with these operands."""
    axis, y = options["dim"], widened(as_array(y, "y")[0])
    is_present = ~np.isnan(y) if mask is None else ~np.isnan(y) & ~mask
    points = None if is_even else widened(as_array(x, "x")[0])
    if points is not None and points.ndim == 1:
        points = points.reshape(-1, *[1] * (-1 - axis))
    shape = np.broadcast_shapes(is_present.shape, () if points is None else points.shape)

    def sample(index: Any) -> Sample:
        index = index.reshape(padded(index.shape, len(shape)))
        is_there, *values = (
            None if array is None else np.take_along_axis(np.broadcast_to(array, shape), index, axis)
            for array in (is_present, y, points)
        )
        return Sample(np.where(np.asarray(is_there), start + index, -1), *values)

    first = is_present.argmax(axis, keepdims=True)
    last = shape[axis] - 1 - np.flip(is_present, axis).argmax(axis, keepdims=True)
    return Ends(sample(first), sample(last), (x, dx) if is_even else None, options)


def _bridge(a: Ends, b: Ends) -> tuple[Any, Any]:
    """The area of the panel over the gap between two spans, and whether each line has one."""
    left, right, axis = a.last, b.first, a.options["dim"]
    x, dx = a.step or (np.concatenate([left.x, right.x], axis), None)
    y, panels = np.concatenate([left.y, right.y], axis), right.index - left.index
    options: Options = a.options | {"rule": "trapezoid", "empty": 0.0}
    (area,) = OPERATORS["integrate"].run(y, x, dx, None, None, **options)
    counts = np.expand_dims(has_panel(area, (y, x, dx, None), options | {"empty": a.options["empty"]}), axis)
    area, counts = np.expand_dims(area, axis), counts & (left.index >= 0) & (right.index >= 0) & (panels > 0)
    if a.step:
        # A complex product would make NaN of an infinite part.
        for part in (area.real, area.imag) if np.iscomplexobj(area) else (area,):
            part *= panels
        if options["max_gap"] < np.inf:
            # The integral of ones is the step.
            in_ticks = options | {"max_gap": np.inf, "tick": 1.0, "unit": 1.0}
            (step,) = OPERATORS["integrate"].run(np.ones(y.shape), x, dx, None, None, **in_ticks)
            counts = counts & (np.abs(np.expand_dims(step, axis)) * panels <= options["max_gap"])
    return np.where(counts, area, 0), counts


def join(a: Span, b: Span) -> Span:
    """It rounds as `continued` does, so that a running integral stays level across an edge."""
    more, ends, counts = b.area, None, a.has_panel | b.has_panel
    if a.ends and b.ends:
        bridge, is_bridged = _bridge(a.ends, b.ends)
        more, counts = more + bridge, counts | is_bridged
        first, last = a.ends.first.or_else(b.ends.first), b.ends.last.or_else(a.ends.last)
        ends = Ends(first, last, a.ends.step, a.ends.options)
    more = more + a.residue + b.residue
    area = a.area + more
    # Knuth's two-sum.
    taken = area - a.area
    residue = (a.area - (area - taken)) + (more - taken)
    return Span(a.axis, a.start, area, np.nan_to_num(residue, nan=0, posinf=0, neginf=0), ends, counts)


def continued(before: Span, running: Any, own: Span) -> Any:
    """A segment's running values, after all that is before it."""
    values = running.astype(np.result_type(running, before.area))
    if before.ends and own.ends:
        reached = own.start + 1 + np.arange(running.shape[own.axis]).reshape(-1, *[1] * (-1 - own.axis))
        np.add(values, _bridge(before.ends, own.ends)[0], out=values, where=reached >= own.ends.first.index)
    values += before.residue
    values += before.area
    return values
