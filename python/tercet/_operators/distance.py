"""The distance operators. All take the same operands, and searches two masks too. `y` may be None."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from .. import _native
from .operator import Operator, Options, Part, Shape, Spec, Stacking, broadcast, float_type, padded, require

_OPERANDS = ("x", "y", "w", "V", "VI", "boxsize")
_MASKS = ("x_mask", "y_mask")
# The most differences that a higher derivative holds at a time.
_MAX_PART_VALUES = 1 << 21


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


def _parts(form: str, xp: Any, operands: Sequence[Any], found: Any, options: Options) -> Iterator[Part]:
    """Each part has some rows of x."""
    x, y = operands[0], operands[0] if operands[1] is None else operands[1]
    rows, leading = x.shape[-2], broadcast(x.shape[:-2], y.shape[:-2])
    partners = found.shape[-1] if form == "nearest" else y.shape[-2]
    step = max(1, _MAX_PART_VALUES // max(1, math.prod(leading) * partners * x.shape[-1]))

    def part(start: int, stop: int, operands: Sequence[Any], upstream: Any) -> Any:
        x, y = operands[0], operands[0] if operands[1] is None else operands[1]
        if form == "pdist":
            own, other = xp.triu_indices(stop - start, rows, start + 1, device=x.device)
            first = start * (2 * rows - start - 1) // 2
            a, b, upstream = x[..., own + start, :], x[..., other, :], upstream[..., first : first + len(own)]
        else:
            a, b, upstream = x[..., start:stop, None, :], y[..., None, :, :], upstream[..., start:stop, :]
        if form == "nearest":
            indices = found[..., start:stop, :]
            rows_found = indices.clamp(min=0).flatten(-2)[..., None]
            b = xp.take_along_dim(y.expand(*leading, *y.shape[-2:]), rows_found, -2)
            b = b.unflatten(-2, (stop - start, partners))
            # No derivative of any order passes these for an empty slot, NaN or not.
            a, b = (xp.where(indices[..., None] < 0, 0, side) for side in (a, b))
            upstream = xp.where(indices < 0, 0, upstream)
        return (_between(xp, a, b, operands, options) * upstream).sum()

    return (partial(part, start, min(rows, start + step)) for start in range(0, max(rows, 1), step))


def _paired_parts(xp: Any, operands: Sequence[Any], found: Any, options: Options) -> Iterator[Part]:
    """Each part has some of the result's longest axis."""
    shape = (1, *found.shape)
    length = max(shape)
    axis = shape.index(length)
    step = max(1, _MAX_PART_VALUES * length // max(1, math.prod(shape) * operands[0].shape[-1]))

    def part(start: int, count: int, operands: Sequence[Any], upstream: Any) -> Any:
        a, b = (side.expand(*shape, side.shape[-1]).narrow(axis, start, count) for side in operands[:2])
        return (_between(xp, a, b, operands, options) * upstream[None].narrow(axis, start, count)).sum()

    return (partial(part, start, min(step, length - start)) for start in range(0, length, step))


def _between(xp: Any, a: Any, b: Any, operands: Sequence[Any], options: Options) -> Any:
    metric = _native.Metric(options["metric"])
    if metric.formula is None:
        raise ValueError(f"metric {metric.name} has no gradient")
    p: float = metric.order or options["p"]
    a, b, w, box = (value if value is None else value.double() for value in (a, b, operands[2], operands[5]))
    if w is None:
        w = a.new_ones(a.shape[-1])
    if metric.formula == "dot":
        return (a * b).sum(-1)
    if metric.formula == "correlation":
        a, b = (side - (w * side).sum(-1, keepdim=True) / w.sum() for side in (a, b))
    if metric.formula in ("cosine", "correlation"):
        a, b = (side / (w * side * side).sum(-1, keepdim=True).sqrt() for side in (a, b))
        return 1 - (w * a * b).sum(-1)
    diffs = a - b
    if box is not None:
        diffs = diffs - xp.where(box.isinf(), 0, (diffs / box).round() * box).detach()
    diffs = diffs * (w != 0)
    if metric.formula == "squares" or p == 0 or diffs.shape[-1] == 0:
        return (w * diffs * diffs).sum(-1) * (p != 0)
    largest = diffs.abs().amax(-1, keepdim=True)
    if p == math.inf:
        return largest[..., 0]
    # Powers are taken only where they are smooth, since a masked NaN would still spread.
    ratios = diffs / xp.where(largest == 0, 1, largest).detach()
    powers = ratios * ratios if p == 2 else xp.where(ratios == 0, 1, ratios.abs()) ** p * (ratios != 0)
    return xp.where(largest[..., 0] == 0, 1, (w * powers).sum(-1)) ** (1 / p) * largest[..., 0].detach()


def _operator(name: str, options: dict[str, type], results: Any, **own: Any) -> Operator:
    usual = {
        "operands": _OPERANDS,
        "prepare": _prepare,
        "stack": _stack,
        "keeps": 0,
        "parts": partial(_parts, name),
    }
    options = {"p": float, "metric": str, "single": bool} | options
    operator = Operator(name, options=options, results=results, promotes=2, variables=2, **usual | own)
    return operator.with_backward() if results else operator


OPERATORS = (
    _operator("cdist", {"compute_mode": str}, _cdist_results),
    _operator("pdist", {}, _pdist_results),
    _operator("paired", {}, _paired_results, stack=_stack_paired, parts=_paired_parts),
    _operator(
        "nearest",
        {"k": int, "largest": bool, "has_radius": bool, "radius": float},
        _nearest_results,
        operands=_OPERANDS + _MASKS,
        prepare=_prepare_nearest,
        keeps=1,
    ),
    _operator("within", {"radius": float}, None, operands=_OPERANDS + _MASKS),
)
