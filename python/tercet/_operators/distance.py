"""The distance operators. All take the same operands, and searches two masks too. `y` may be None."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from .. import _native
from .formula import Formula, Functions
from .operator import Operator, Options, Shape, Spec, Stacking, broadcast, float_type, padded, require

_OPERANDS = ("x", "y", "w", "V", "VI", "boxsize")
_MASKS = ("x_mask", "y_mask")


def _prepare(_: Any, operands: Sequence[Any], options: Options) -> tuple[Sequence[Any], Options]:
    return operands, options | {"metric": "minkowski"} if options["metric"] is None else options


def _prepare_nearest(_: Any, operands: Sequence[Any], options: Options) -> tuple[Sequence[Any], Options]:
    """An operator's options are never None."""
    metric, largest, radius = options["metric"], options["largest"], options["radius"]
    if largest is None:
        largest = isinstance(metric, str) and _native.Metric(metric).is_greater_nearer
    return operands, options | {
        "metric": "minkowski" if metric is None else metric,
        "largest": largest,
        "has_radius": radius is not None,
        "radius": 0.0 if radius is None else radius,
    }


def sizes(specs: Sequence[Any]) -> tuple[tuple[int, ...], int, int]:
    """The leading dimensions, and each side's rows."""
    x, y = specs[0].shape, (specs[1] or specs[0]).shape
    require(len(x) >= 2 and len(y) >= 2 and x[-1] == y[-1])
    leading = broadcast(x[:-2], y[:-2])
    for mask, rows in zip(specs[len(_OPERANDS) :], (x[-2], y[-2]), strict=False):
        if mask:
            require(mask.dtype == "bool" or 0 in mask.shape)
            require(mask.shape[-1:] == (rows,) and broadcast(mask.shape[:-1], leading) == leading)
    return leading, x[-2], y[-2]


def _cdist_results(specs: Sequence[Any], options: Options) -> list[Spec]:
    require(specs[1] is not None)
    leading, rows, columns = sizes(specs)
    return [Spec((*leading, rows, columns), float_type(options))]


def _pdist_results(specs: Sequence[Any], options: Options) -> list[Spec]:
    leading, rows, _ = sizes(specs)
    return [Spec((*leading, rows * (rows - 1) // 2), float_type(options))]


def _paired_results(specs: Sequence[Any], options: Options) -> list[Spec]:
    require(specs[1] is not None)
    x, y = specs[0].shape, specs[1].shape
    require(len(x) >= 1 and len(y) >= 1 and x[-1] == y[-1])
    return [Spec(broadcast(x[:-1], y[:-1]), float_type(options))]


def _nearest_results(specs: Sequence[Any], options: Options) -> list[Spec]:
    (leading, rows, columns), k = sizes(specs), options["k"]
    require(k == 0 or 0 < k <= columns - int(specs[1] is None))
    return [Spec((*leading, rows, k), dtype) for dtype in (float_type(options), "int64")]


def _stack(specs: Sequence[Any], options: Options) -> Stacking:
    ndim = max(len(spec.shape) for spec in specs[:2] if spec)
    shapes: list[Shape | None] = [spec and padded(spec.shape, ndim) for spec in specs[:2]]
    shapes += [None] * (len(_OPERANDS) - 2)
    return shapes + [mask and padded(mask.shape, ndim - 1) for mask in specs[len(_OPERANDS) :]], options


def _stack_paired(specs: Sequence[Any], options: Options) -> Stacking:
    """A default `V` or `VI` would be estimated from all the items together."""
    is_estimated = _native.Metric(options["metric"]).estimated and not any(specs[2:])
    return ([None] * len(specs), options) if is_estimated else _stack(specs, options)


def _entries(
    form: str, xp: Functions, options: Options, operands: Sequence[Any], found: Any, places: Any
) -> Any:
    x, y = operands[0], operands[0] if operands[1] is None else operands[1]
    if form == "paired":
        x, y = x[..., None, :], y[..., None, :]
    rows, partners = x.shape[-2], found.shape[-1] if form == "nearest" else y.shape[-2]
    count = max(1, rows * (rows - 1) // 2 if form == "pdist" else rows * partners)
    item, place = places // count, places % count
    if form == "pdist":
        numbers = xp.arange(rows)
        starts = numbers * (2 * rows - 1 - numbers) // 2
        own = xp.searchsorted(starts, place + 1) - 1
        other = place - starts[own] + own + 1
    else:
        own, other = place // max(1, partners), place % max(1, partners)

    def rows_of(side: Any, numbers: Any) -> Any:
        *leading, length, width = side.shape
        items = xp.arange(math.prod(leading)).reshape((1, *leading))
        items = xp.broadcast_to(items, (1, *broadcast(tuple(x.shape[:-2]), tuple(y.shape[:-2]))))
        matrix = side.reshape((math.prod(leading) * length, width))
        return xp.double(xp.take(matrix, items.reshape((-1,))[item] * length + numbers, 0))

    if form != "nearest":
        return _between(xp, rows_of(x, own), rows_of(y, other), operands, options)
    # No derivative of any order passes these for an empty slot, NaN or not.
    other = found.reshape((-1,))[places]
    sides = rows_of(x, own), rows_of(y, xp.clip(other, 0, None))
    a, b = (xp.where(other[:, None] < 0, 0.0, side) for side in sides)
    return xp.where(other < 0, 0.0, _between(xp, a, b, operands, options))


def _between(xp: Functions, a: Any, b: Any, operands: Sequence[Any], options: Options) -> Any:
    """The distance from each row of `a` to the same row of `b`."""
    metric = _native.Metric(options["metric"])
    if metric.formula is None:
        raise ValueError(f"metric {metric.name} has no gradient")
    p: float = metric.order or options["p"]
    w, box = (value if value is None else xp.double(value) for value in (operands[2], operands[5]))

    def total(terms: Any) -> Any:
        return (terms if w is None else w * terms).sum(-1)

    if metric.formula == "dot":
        return total(a * b)
    if metric.formula == "correlation":
        count = xp.number(a.shape[-1]) if w is None else w.sum()
        a, b = (side - total(side)[:, None] / count for side in (a, b))
    if metric.formula in ("cosine", "correlation"):
        a, b = (side / xp.sqrt(total(side * side))[:, None] for side in (a, b))
        return total((a - b) * (a - b)) / 2
    diffs = a - b
    if box is not None:
        diffs = diffs - xp.constant(xp.where(xp.isinf(box), 0.0, xp.round(diffs / box) * box))
    if w is not None:
        diffs = xp.where(w == 0, 0.0, diffs)
    if metric.formula == "squares" or diffs.shape[-1] == 0:
        return total(diffs * diffs)
    if p in (0, math.inf):
        sizes = xp.where(diffs == 0, 0.0, xp.abs(diffs))
        result = xp.amax(sizes, -1) if p else total(xp.sign(sizes))
        return result + xp.constant(xp.where(xp.isnan(diffs), diffs, 0.0).sum(-1))
    # Powers are taken only where they are smooth, since a masked NaN would still spread.
    largest = xp.constant(xp.amax(xp.abs(diffs), -1))
    ratios = diffs / xp.where(largest == 0, 1.0, xp.where(xp.isinf(largest), 1.0, largest))[:, None]
    if p == 2:
        powers = ratios * ratios
    else:
        powers = xp.where(ratios == 0, 0.0, xp.where(ratios == 0, 1.0, xp.abs(ratios)) ** p)
    sums = total(powers)
    return xp.where(sums == 0, 1.0, sums) ** (1 / p) * largest


def _operator(name: str, options: dict[str, type], results: Any, **own: Any) -> Operator:
    usual: dict[str, Any] = {
        "operands": _OPERANDS,
        "prepare": _prepare,
        "stack": _stack,
        "keeps": 0,
        "formula": Formula(partial(_entries, name), is_by_rows=True),
    }
    options = {"p": float, "metric": str, "single": bool} | options
    operator = Operator(name, options=options, results=results, promotes=2, variables=2, **usual | own)
    return operator.with_backward() if results else operator


OPERATORS = (
    _operator("cdist", {"compute_mode": str}, _cdist_results),
    _operator("pdist", {}, _pdist_results),
    _operator("paired", {}, _paired_results, stack=_stack_paired),
    _operator(
        "nearest",
        {"k": int, "largest": bool, "has_radius": bool, "radius": float},
        _nearest_results,
        operands=_OPERANDS + _MASKS,
        prepare=_prepare_nearest,
        outputs=2,
        keeps=1,
    ),
    _operator("within", {"radius": float}, None, operands=_OPERANDS + _MASKS, outputs=3),
)
