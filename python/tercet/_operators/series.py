"""The binned and grouped rules, whose gradients are with respect to y."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _timeseries
from .._carriers import split_mask, unmasked
from .formula import Formula, Functions
from .integration import OPTIONS, Samples, axis_from_end, beside_y, prepare
from .operator import Operator, Options, Spec, Stacking, broadcast, float_type, padded, require


def _bare(library: Any, value: Any, argument: str) -> Any:
    if value is None:
        raise TypeError(f"{argument} must be given; only a named dim has a default x")
    return value if library and library.owns(value) else unmasked(value, argument)


def _prepare_groups(library: Any, operands: Sequence[Any], options: Options) -> tuple[Sequence[Any], Options]:
    y, x, _, groups = operands
    (y, x, _, mask, _), options = prepare(
        library, (y, _bare(library, x, "x"), None, None, None), options | {"rule": "trapezoid"}
    )
    del options["rule"], options["names"]
    return (y, x, mask, groups), options


def _prepare_bins(library: Any, operands: Sequence[Any], options: Options) -> tuple[Sequence[Any], Options]:
    y, x, _, edges = operands
    x, edges = _bare(library, x, "x"), _bare(library, edges, "edges")
    # A library's own arrays hold numbers.
    owned = [library is not None and library.owns(value) for value in (x, edges)]
    name = library.spec(x).dtype if owned[0] else ""
    like_x = np.zeros((), name if "int" in name else float) if owned[0] else x
    converted = _timeseries.comparable(like_x, 0 if owned[1] else edges)
    x, edges = (value if own else new for own, value, new in zip(owned, (x, edges), converted, strict=True))
    ticks, tick = _timeseries.as_ticks(0 if owned[0] else x, "x", options["time_unit"])
    x = x if owned[0] else ticks
    if tick and getattr(getattr(edges, "dtype", None), "kind", "O") in "mM":
        x, edges, tick = _timeseries.on_one_scale(
            x, tick, *_timeseries.as_ticks(edges, "edges", options["time_unit"])
        )
    y, mask = (y, None) if library and library.owns(y) else split_mask(y, "y")
    return (y, x, mask, edges), _timeseries.with_tick(options, tick)


def _results(specs: Sequence[Any], options: Options) -> list[Spec]:
    y, x, _, cuts = specs
    axis = axis_from_end(y.shape, options)
    points = beside_y(x.shape, axis)
    require(len(cuts.shape) == 1 and len(points) >= -axis and points[axis] == y.shape[axis])
    require("complex" not in x.dtype + cuts.dtype)
    shape = list(broadcast(y.shape, points))
    if "count" in options:
        require(cuts.shape[0] == y.shape[axis])
        shape[axis] = options["count"]
    else:
        require(len(x.shape) == 1 and cuts.shape[0] >= 1)
        shape[axis] = cuts.shape[0] - 1
    return [Spec(tuple(shape), float_type(options, "complex" in y.dtype))]


def _stack(specs: Sequence[Any], options: Options) -> Stacking:
    y, x = specs[0].shape, specs[1].shape
    return [padded(y, len(x)), None, None, None], options | {"dim": axis_from_end(y, options)}


def _starts(samples: Samples) -> Any:
    """For each panel: where the panel or bridge that covers it starts, or -1."""
    xp, is_present = samples.xp, samples.is_present
    if samples.options["missing"] == "bridge":
        return samples.last_present()
    return xp.where(is_present[..., :-1], xp.arange(is_present.shape[-1])[:-1], -1)


def _group_entries(xp: Functions, options: Options, operands: Sequence[Any], _: None, places: Any) -> Any:
    y, x, mask, groups = operands
    samples, order = Samples(xp, options, y, x, mask), xp.argsort(xp.exact(groups), stable=True)
    labels, y, x, samples.is_present = (
        xp.take(values, order, -1) for values in (xp.exact(groups), samples.y, samples.x, samples.is_present)
    )
    numbers = (labels != xp.concatenate([labels[:1], labels[:-1]], -1)).cumsum(-1)
    starts = _starts(samples)
    first = xp.clip(starts, 0, None)
    counts = (starts >= 0) & samples.is_present[..., 1:] & (samples.at(numbers, first) == numbers[1:])
    areas = samples.area(
        samples.at(y, first), y[..., 1:], xp.double(x[..., 1:] - samples.at(x, first)), counts
    )
    return xp.moveaxis(xp.sum_at(areas, numbers[1:], options["count"]), -1, samples.axis).reshape((-1,))[
        places
    ]


def _bin_entries(xp: Functions, options: Options, operands: Sequence[Any], _: None, places: Any) -> Any:
    """Samples and edges together cut the axis into pieces, each within one panel and one bin."""
    y, x, mask, edges = operands
    samples, edges = Samples(xp, options, y, None, mask), xp.exact(edges)
    x, last, bins = xp.exact(x), samples.y.shape[-1] - 1, edges.shape[0] - 1
    if last < 1:
        return samples.y.sum() * xp.double(places * 0)
    x, edges = (x, edges) if x.dtype == edges.dtype else (xp.double(x), xp.double(edges))
    points = xp.concatenate([x, xp.minimum(xp.maximum(edges, x[0]), x[-1])], -1)
    points = xp.take(points, xp.argsort(points, stable=True), -1)
    low, width = points[:-1], xp.double(points[1:] - points[:-1])
    panels, numbers = (xp.searchsorted(values, low, side="right") - 1 for values in (x, edges))
    panels = xp.clip(panels, 0, last - 1)

    starts = xp.take(_starts(samples), panels, -1)
    samples.is_present = xp.flip(samples.is_present, (-1,))
    ends = last - xp.take(xp.flip(_starts(samples), (-1,)), panels, -1)
    counts = (starts >= 0) & (ends <= last) & (width > 0) & (numbers >= 0) & (numbers < bins)
    (left, start), (right, end) = (
        (samples.at(samples.y, at), x[at]) for at in (xp.clip(starts, 0, None), xp.clip(ends, 0, last))
    )
    areas = samples.area(left, right, xp.double(end - start), counts, xp.double(low - start), width)
    sums = xp.sum_at(areas, xp.clip(numbers, 0, bins), bins + 1)[..., :-1]
    return xp.moveaxis(sums, -1, samples.axis).reshape((-1,))[places]


# The distinct labels, which give the other operator's `count`. Only NumPy's arrays come here.
GROUP_LABELS = Operator(
    "group_labels", ("groups",), {}, None, lambda _, operands, options: (operands, options)
)
OPERATORS = tuple(
    Operator(
        name,
        ("y", "x", "mask", cuts),
        OPTIONS | options,
        _results,
        own_prepare,
        promotes=2,
        stack=_stack,
        variables=1,
        formula=formula,
    ).with_backward()
    for name, cuts, options, own_prepare, formula in [
        ("binned_trapezoid", "edges", {}, _prepare_bins, Formula(_bin_entries)),
        ("grouped_trapezoid", "groups", {"count": int}, _prepare_groups, Formula(_group_entries)),
    ]
)
