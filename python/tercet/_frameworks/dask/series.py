"""The binned and grouped rules. A task takes whole lines, and converts its own dates and masks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ... import _timeseries
from ..._carriers import split_mask, unmasked
from ..._dates import as_times
from ..._groups import naming
from ..._operators import OPERATORS, Options
from ..._operators.integration import beside_y
from ..._origin import from_origin
from .graph import Place, each_block, replaced
from .operands import are_single, as_operand, capped, chunked, chunks_of, common, spec, stand_in, typed
from .segments import is_time


def integrate(name: str, operands: Sequence[Any], options: Options) -> list[Any]:
    operator, (y, x, _, cuts) = OPERATORS[name], operands
    y, mask = (y, None) if isinstance(y, da.Array) else split_mask(y, "y")
    x, cuts = _converted(x, cuts, operator.operands[-1], y, options["dim"])
    typed_y, typed_x = as_operand(y, "y"), (x, False) if is_time(x) else as_operand(x, "x")
    options = options | {"single": are_single([typed_y, typed_x])}
    y, x = typed_y[0] if mask is None else np.ma.array(typed_y[0], mask=mask), typed_x[0]

    # One sample is enough to check the options.
    ones = [
        np.zeros([1] * a.ndim, a.dtype) if is_time(a) else stand_in(a, [1] * a.ndim) for a in (y, x, cuts)
    ]
    tried, checked = operator.prepare(None, (*ones[:2], None, ones[2]), options)
    dtype = operator.run(*tried, **checked)[0].dtype
    specs = [spec(np.broadcast_to(0, a.shape) if is_time(a) else stand_in(a)) for a in (y, x, cuts)]
    checked = typed(operator, checked)
    ((shape, _),) = operator.plan([*specs[:2], None, specs[2]], checked)

    axis = checked["dim"] % y.ndim - y.ndim
    points = tuple((length,) for length in beside_y(x.shape, axis)) if x.ndim == 1 else chunks_of(x)
    lines = capped(
        replaced(common(chunks_of(y), points), axis, (1,)), max(y.shape[axis], shape[axis]) * 8, y, x
    )
    axes = replaced(range(len(shape)), axis, None)
    sides = [
        (chunked(side, replaced(lines, axis, None)), axes) if side.ndim > 1 else _whole(side)
        for side in (y, x)
    ]
    task = partial(_areas, name, options | {"dim": axis})
    chunks = replaced(lines, axis, (shape[axis],))
    return [each_block(name.replace("_", "-"), task, chunks, dtype, *sides, _whole(cuts))]


def _converted(x: Any, cuts: Any, argument: str, y: Any, dim: Any) -> tuple[Any, Any]:
    """Arrays of NumPy's types. Time zones are compared while they are still known."""
    if x is None:
        raise TypeError("x must be given; only a named dim has a default x")
    x, cuts = (
        v if isinstance(v, da.Array) else unmasked(v, name) for v, name in [(x, "x"), (cuts, argument)]
    )
    if argument == "edges":
        known = [np.zeros(1, v.dtype) if isinstance(v, da.Array) else v for v in (x, cuts)]
        converted = _timeseries.comparable(*known)
        x, cuts = (v if isinstance(v, da.Array) else new for v, new in zip((x, cuts), converted, strict=True))
    elif not isinstance(x, da.Array):
        x = from_origin(x, y, dim) if (times := as_times(x, "x")) is None else times
    return x, cuts if is_time(cuts) else as_operand(cuts, argument)[0]


def _whole(line: Any) -> tuple[Any, Sequence[None]]:
    return chunked(line, [None]), [None]


def _areas(name: str, options: Options, _: Place, y: Any, x: Any, cuts: Any) -> Any:
    operator = OPERATORS[name]
    with naming(options.get("names")):
        operands, options = operator.prepare(None, (y, x, None, cuts), options)
        return operator.run(*operands, **options)[0]
