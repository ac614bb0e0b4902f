"""The tasks of an integral.

The axis is cut into segments that share their end samples. One lies *inside* each block, and a *seam* of one
panel, or of one of Simpson's pairs, crosses each edge. So only a few samples ever leave their block.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ..._operators import OPERATORS, Options
from .graph import Place, flat_index, replaced
from .joins import Span, continued, ends_of, has_panel, join


@dataclass(frozen=True)
class Integral:
    """What every task knows. The option `dim` counts from the end, and the shapes are y's and x's."""

    options: Options
    time_unit: str | None
    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    panels: int
    dx: complex | None
    initial: complex | None

    @property
    def seam_panels(self) -> int:
        return 2 if self.options["rule"].endswith("simpson") else 1

    @property
    def axes(self) -> list[int | None]:
        """Where y and x have the samples, or None for a side whose one panel serves for all."""
        axes = [self.options["dim"] if len(shape) > 1 else 0 for shape in self.shapes]
        pairs = zip(axes, self.shapes, strict=True)
        return [axis if shape and shape[axis] == self.panels + 1 else None for axis, shape in pairs]

    def inside_end(self, last: int) -> int:
        """Where the segment inside a block ends, given the block's last sample."""
        return last if last == self.panels else last - last % self.seam_panels


@dataclass(frozen=True)
class Segment:
    """Its running values start afresh, and are there only if the rule wants them."""

    span: Span
    running: Any = None

    def __sizeof__(self) -> int:
        """Dask's workers go by this when they spill and move what they hold."""
        return _bytes([self.running, self.span.area, self.span.residue])


@dataclass(frozen=True)
class Block:
    """The head and the tail are the y and x that the seams need."""

    place: Place
    inside: Segment
    head: Sequence[Any]
    tail: Sequence[Any]
    dx: Any

    def __sizeof__(self) -> int:
        return self.inside.__sizeof__() + _bytes([*self.head, *self.tail])


def _bytes(arrays: Sequence[Any]) -> int:
    return sum(getattr(array, "nbytes", 0) for array in arrays)


def is_time(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", "O") in "mM"


def inside(integral: Integral, place: Place, y: Any, x: Any, dx: Any, initial: Any) -> Block:
    """`place` has the panels that end in the block."""
    panels = place[integral.options["dim"]]
    first = panels.start + 1 if panels.start else 0
    start = integral.inside_end(panels.start) + integral.seam_panels if first else 0
    end = integral.inside_end(panels.stop)

    def samples(start: int, end: int) -> list[Any]:
        span = slice(start - first, end + 1 - first)
        pairs = zip((y, x), integral.axes, strict=True)
        return [
            side if at is None else side[replaced([slice(None)] * side.ndim, at, span)] for side, at in pairs
        ]

    dx = integral.dx if dx is None else dx
    initial = None if first else integral.initial if initial is None else initial
    segment = _segment(integral, place, start, samples(start, end), dx, initial)
    # A view would keep the whole block alive.
    head, tail = (
        [None if side is None else side.copy() for side in samples(*ends)] if is_needed else []
        for ends, is_needed in [((first, start), first > 0), ((end, panels.stop), end < integral.panels)]
    )
    return Block(place, segment, head, tail, dx)


def outline(_: Place, block: Block) -> Block:
    return replace(block, inside=Segment(block.inside.span))


def seam(integral: Integral, blocks: Sequence[Block]) -> tuple[Segment, ...]:
    """The last block's segments: the seam to the one before it, if there is one, and its inside."""
    if len(blocks) == 1:
        return (blocks[0].inside,)
    before, block = blocks
    sides = [
        tail if axis is None else _concatenate([tail, head], axis)
        for tail, head, axis in zip(before.tail, block.head, integral.axes, strict=True)
    ]
    start = block.inside.span.start - integral.seam_panels
    return _segment(integral, block.place, start, sides, block.dx, None), block.inside


def _concatenate(arrays: Sequence[Any], axis: int) -> Any:
    library: Any = np.ma if any(isinstance(array, np.ma.MaskedArray) for array in arrays) else np
    return library.concatenate(arrays, axis)


def _segment(
    integral: Integral, place: Place, start: int, sides: Sequence[Any], dx: Any, initial: Any
) -> Segment:
    operator, options, axis, (y, x) = OPERATORS["integrate"], integral.options, integral.options["dim"], sides
    public = options | {
        "time_unit": integral.time_unit if is_time(x) or is_time(dx) else None,
        "max_gap": None,
    }
    try:
        (y, x, dx, mask, _), _ = operator.prepare(None, (y, x, dx, None, None), public)
        (areas,) = operator.run(y, x, dx, mask, initial, **options | {"empty": 0.0})
    except ValueError as error:
        own = replaced(place, axis, slice(start, None))
        raise ValueError(_renumbered(str(error), own, axis, integral.shapes[1], np.shape(x))) from None

    is_cut = place[axis] != slice(0, integral.panels)
    y_axis, x_axis = integral.axes
    needs_ends = options["missing"] == "bridge" and is_cut and y_axis is not None
    ends = ends_of(y, x, dx, mask, start, x_axis is None, options) if needs_ends else None
    if not options["rule"].startswith("cumulative"):
        counts = np.expand_dims(has_panel(areas, (y, x, dx, mask), options), axis)
        return Segment(Span(axis, start, np.expand_dims(areas, axis), ends=ends, has_panel=counts))
    # The last value, or zero.
    area = areas[replaced([slice(None)] * areas.ndim, axis, slice(-1, None))].sum(axis, keepdims=True)
    return Segment(Span(axis, start, area, ends=ends), areas)


def _renumbered(message: str, place: Place, axis: int, shape: tuple[int, ...], own: tuple[int, ...]) -> str:
    """Turns a place in a block of x, whose shape is `own`, into one in all of x."""
    spans = (place[axis],) if len(shape) == 1 else place[len(place) - len(shape) :]
    corner = [0 if part == whole else span.start for span, part, whole in zip(spans, own, shape, strict=True)]
    if found := re.fullmatch(r"(x has NaT at index )(.*)", message):
        index = [int(at) + start for at, start in zip(re.findall(r"\d+", found[2]), corner, strict=True)]
        return f"{found[1]}{index[0] if len(index) == 1 else tuple(index)}"
    if found := re.fullmatch(r"x (?:row (\d+) )?(repeats a value at index )(\d+)(.*)", message):
        axis = axis if len(shape) > 1 else 0
        line = np.unravel_index(int(found[1] or 0), replaced(own, axis, 1))
        lines = tuple(slice(start, None) for start in replaced(corner, axis, 0))
        row = f"row {flat_index([*map(int, line)], lines, replaced(shape, axis, 1))} " if found[1] else ""
        return f"x {row}{found[2]}{int(found[3]) + corner[axis]}{found[4]}"
    return message


def joined(groups: Sequence[Sequence[Segment]]) -> tuple[Segment, ...]:
    with np.errstate(all="ignore"):
        return (Segment(reduce(join, (segment.span for group in groups for segment in group))),)


def _refuse_undeclared_complex(span: Span, dtype: Any) -> None:
    """The result's type was fixed before any block existed, and a cast would drop the imaginary part."""
    if np.iscomplexobj(span.area) and dtype.kind != "c":
        raise TypeError(
            "a Dask array holds complex numbers, but its dtype isn't complex; call its astype(complex) first"
        )


def total(dtype: Any, empty: float, _: Place, segments: Sequence[Segment]) -> Any:
    whole = segments[0].span
    _refuse_undeclared_complex(whole, dtype)
    with np.errstate(all="ignore"):
        return np.where(whole.has_panel, whole.area, empty).squeeze(whole.axis).astype(dtype)[()]


def running(
    dtype: Any, _: Place, before: Sequence[Segment] | None, seams: Sequence[Segment], block: Block
) -> Any:
    for segment in (*(before or ()), *seams):
        _refuse_undeclared_complex(segment.span, dtype)
    with np.errstate(all="ignore"):
        if before is None:
            return block.inside.running.astype(dtype, copy=False)
        carry, across, own = before[0].span, seams[0], block.inside
        parts = [
            continued(carry, across.running, across.span),
            continued(join(carry, across.span), own.running, own.span),
        ]
        return np.concatenate(parts, carry.axis, dtype=dtype)
