"""The distance operators. All take the same operands, and `y` may be None."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from .. import _native
from .operator import Operator, Options, Part, Spec, Stacking, broadcast, float_type, padded, require

# The most differences that a higher derivative holds at a time.
_MAX_PART_VALUES = 1 << 21


def _prepare(_: Any, operands: Sequence[Any], options: Options) -> tuple[Sequence[Any], Options]:
    return operands, options | {"metric": "minkowski"} if options["metric"] is None else options


def _sizes(specs: Sequence[Any]) -> tuple[tuple[int, ...], int, int]:
    """The leading dimensions, and each side's rows."""
    x, y = specs[0].shape, (specs[1] or specs[0]).shape
    require(len(x) >= 2 and len(y) >= 2 and x[-1] == y[-1])
    return broadcast(x[:-2], y[:-2]), x[-2], y[-2]


def _cdist_results(specs: Sequence[Any], options: Options) -> list[Spec]:
    require(specs[1] is not None)
    leading, rows, columns = _sizes(specs)
    return [Spec((*leading, rows, columns), float_type(options))]


def _pdist_results(specs: Sequence[Any], options: Options) -> list[Spec]:
    leading, rows, _ = _sizes(specs)
    return [Spec((*leading, rows * (rows - 1) // 2), float_type(options))]


def _nearest_results(specs: Sequence[Any], options: Options) -> list[Spec]:
    (leading, rows, columns), k = _sizes(specs), options["k"]
    require(k == 0 or 0 < k <= columns - int(specs[1] is None))
    return [Spec((*leading, rows, k), dtype) for dtype in (float_type(options), "int64")]


def _stack(specs: Sequence[Any], options: Options) -> Stacking:
    ndim = max(len(spec.shape) for spec in specs[:2] if spec)
    return [*(spec and padded(spec.shape, ndim) for spec in specs[:2]), None, None, None], options


def _parts(form: str, xp: Any, operands: Sequence[Any], found: Any, options: Options) -> Iterator[Part]:
    """Each part has some rows of x."""
    x, y = operands[0], operands[0] if operands[1] is None else operands[1]
    rows, leading = x.shape[-2], broadcast(x.shape[:-2], y.shape[:-2])
    partners = found.shape[-1] if form == "nearest" else y.shape[-2]
    step = max(1, _MAX_PART_VALUES // max(1, math.prod(leading) * partners * x.shape[-1]))

    def part(start: int, stop: int, operands: Sequence[Any], upstream: Any) -> Any:
        x, y, w = operands[0], operands[0] if operands[1] is None else operands[1], operands[2]
        if form == "pdist":
            own, other = xp.triu_indices(stop - start, rows, start + 1, device=x.device)
            first = start * (2 * rows - start - 1) // 2
            a, b, upstream = x[..., own + start, :], x[..., other, :], upstream[..., first : first + len(own)]
        else:
            a, b, upstream = x[..., start:stop, None, :], y[..., None, :, :], upstream[..., start:stop, :]
        if form == "nearest":
            indices = found[..., start:stop, :].flatten(-2)[..., None]
            b = xp.take_along_dim(y.expand(*leading, *y.shape[-2:]), indices, -2).unflatten(
                -2, (stop - start, partners)
            )
        return (
            _between(xp, a.double(), b.double(), 1 if w is None else w.double(), options) * upstream
        ).sum()

    return (partial(part, start, min(rows, start + step)) for start in range(0, max(rows, 1), step))


def _between(xp: Any, a: Any, b: Any, w: Any, options: Options) -> Any:
    metric = _native.Metric(options["metric"])
    if metric.formula is None:
        raise ValueError(f"metric {metric.name} has no gradient")
    p: float = metric.order or options["p"]
    if metric.formula == "cosine":
        a, b = (side / (w * side * side).sum(-1, keepdim=True).sqrt() for side in (a, b))
        return 1 - (w * a * b).sum(-1)
    diffs = (a - b) * (w != 0)
    if metric.formula == "squares" or p == 0 or diffs.shape[-1] == 0:
        return (w * diffs * diffs).sum(-1) * (p != 0)
    largest = diffs.abs().amax(-1, keepdim=True)
    if p == math.inf:
        return largest[..., 0]
    # Powers are taken only where they are smooth, since a masked NaN would still spread.
    ratios = diffs / xp.where(largest == 0, 1, largest).detach()
    powers = ratios * ratios if p == 2 else xp.where(ratios == 0, 1, ratios.abs()) ** p * (ratios != 0)
    return xp.where(largest[..., 0] == 0, 1, (w * powers).sum(-1)) ** (1 / p) * largest[..., 0].detach()


def _operator(name: str, options: dict[str, type], results: Any, keeps: int = 0) -> Operator:
    operands, options = ("x", "y", "w", "V", "VI"), {"p": float, "metric": str, "single": bool} | options
    parts = partial(_parts, name)
    operator = Operator(
        name, operands, options, results, _prepare, 2, _stack, variables=2, keeps=keeps, parts=parts
    )
    return operator.with_backward() if results else operator


OPERATORS = (
    _operator("cdist", {"compute_mode": str}, _cdist_results),
    _operator("pdist", {}, _pdist_results),
    _operator("nearest", {"k": int, "largest": bool}, _nearest_results, keeps=1),
    _operator("within", {"radius": float}, None),
)
