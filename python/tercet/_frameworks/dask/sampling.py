"""The sampling operators. A block's rows keep the numbers that they have in the whole array."""

import math
import numbers
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ..._operators import OPERATORS, Operator, Options
from ..._per_row import fits_rows, integers
from .graph import Place, each_block, flat_index
from .operands import (
    Chunks,
    are_single,
    as_operand,
    capped,
    chunked,
    chunks_of,
    common,
    row_chunks,
    stand_in,
    typed,
    unless_lazy,
)

# The operators with operands that broadcast against the rows, and those operands.
_BY_ROW = {"multinomial_counts": ("num_samples",)} | dict.fromkeys(
    ("sample_logits", "sample_logprobs", "filtered_softmax"), OPERATORS["sample_logits"].operands[1:-1]
)


def _draws_from_weights(name: str, operands: Sequence[Any], options: Options) -> list[Any]:
    operator, (input, *others) = OPERATORS[name], operands
    input = as_operand(input, "input")[0]

    def try_rows(count: int) -> Any:
        shape = (count, input.shape[-1]) if input.ndim else ()
        return operator.run(stand_in(input, shape), *map(unless_lazy, others), **options)[0]

    dtype, options = try_rows(0).dtype, typed(operator, options)
    count = options["num_samples"]
    if input.shape[-1] < max(1, 0 if options.get("replacement", True) else count):
        try_rows(min(1, math.prod(input.shape[:-1])))
    rows = capped(row_chunks(input), count * dtype.itemsize, input)
    return _drawn(operator, input, others, options, (*rows, (count,)), [dtype])


def _with_options_by_row(name: str, operands: Sequence[Any], options: Options) -> list[Any]:
    operator, (input, *others) = OPERATORS[name], operands
    input, has_own_type = as_operand(input, operator.operands[0])
    options, rows = options | {"single": are_single([(input, has_own_type)])}, input.shape[:-1]
    options = {option: options[option] for option in operator.options}
    # One row is enough to try, unless an option has values to check or a shape to refuse.
    has_each = [
        isinstance(value, da.Array) and argument in _BY_ROW[name] and fits_rows(value.shape, rows)
        for value, argument in zip(others, operator.operands[1:], strict=True)
    ]
    is_one_enough = all(each or np.ndim(value) == 0 for each, value in zip(has_each, others, strict=True))
    tried = tuple(min(length, 1) for length in rows) if is_one_enough else rows
    count = options.get("num_samples")
    is_long = isinstance(count, numbers.Integral) and int(count) > 1
    results = operator.run(
        stand_in(input, (*tried, min(input.shape[-1], 1)) if input.ndim else ()),
        *(
            stand_in(value, tried) if each else unless_lazy(value)
            for each, value in zip(has_each, others, strict=True)
        ),
        **options | ({"num_samples": 1} if is_long else {}),
    )
    options, dtypes = typed(operator, options), [result.dtype for result in results]
    # Dask can't broadcast an array with empty chunks.
    others = [chunked(value, chunks_of(value)) if isinstance(value, da.Array) else value for value in others]
    others = [np.broadcast_to(value, rows) if np.ndim(value) else value for value in others]
    chunks = common(row_chunks(input), *(chunks_of(value) for value in others if np.ndim(value)))
    if "has_samples" not in options or options["has_samples"]:
        length = options.get("num_samples", input.shape[-1])
        chunks = (*capped(chunks, length * dtypes[0].itemsize, input), (length,))
    return _drawn(operator, input, others, options, chunks, dtypes)


def _drawn(
    operator: Operator,
    input: Any,
    others: Sequence[Any],
    options: Options,
    chunks: Chunks,
    dtypes: Sequence[Any],
) -> list[Any]:
    rows, axes, label = chunks[: input.ndim - 1], range(input.ndim - 1), operator.name.replace("_", "-")
    arrays = [
        chunked(value, rows) if isinstance(value, da.Array) or np.ndim(value) else None for value in others
    ]
    scalars = [
        np.asarray(value, object).item() if array is None else None
        for value, array in zip(others, arrays, strict=True)
    ]
    drawn = each_block(
        label,
        partial(_draw, operator.name, options, input.shape[:-1], dtypes, scalars),
        chunks,
        dtypes[0] if len(dtypes) == 1 else object,
        (chunked(input, (*rows, None)), [*axes, None]),
        *((array, axes) for array in arrays),
    )
    if len(dtypes) == 1:
        return [drawn]
    every = drawn, range(len(chunks))
    return [each_block(label, partial(_pick, at), chunks, dtype, every) for at, dtype in enumerate(dtypes)]


def _pick(index: int, _: Place, results: Sequence[Any]) -> Any:
    return results[index]


def _draw(
    name: str,
    options: Options,
    rows: tuple[int, ...],
    dtypes: Sequence[Any],
    scalars: Sequence[Any],
    place: Place,
    block: Any,
    *arrays: Any,
) -> Any:
    """One call for each run of rows with consecutive numbers. Several results come as a tuple."""
    operator = OPERATORS[name]
    others = [scalar if array is None else array for scalar, array in zip(scalars, arrays, strict=True)]

    def run(outer: tuple[int, ...]) -> Any:
        start = flat_index(outer + (0,) * (len(rows) - len(outer)), place[: len(rows)], rows)
        own = [value[outer] if np.ndim(value) else value for value in others]
        if operator.operands[-1] == "first_row":
            own[-1] = (integers(own[-1], "first_row", ()) + start) % 2**64
        try:
            return operator.run(block[outer], *own, **options)
        except ValueError as error:
            message = re.sub(r"(?<=\brow )\d+", lambda row: str(start + int(row[0])), str(error))
            raise ValueError(message) from None

    last_cut = max((axis for axis, length in enumerate(rows) if block.shape[axis] < length), default=0)
    if last_cut == 0:
        results = run(())
    else:
        results = [np.empty([span.stop - span.start for span in place], dtype) for dtype in dtypes]
        for outer in np.ndindex(*block.shape[:last_cut]):
            for result, part in zip(results, run(outer), strict=True):
                result[outer] = part
    return results[0] if len(results) == 1 else tuple(results)


GRAPHS = {name: partial(_draws_from_weights, name) for name in ("multinomial", "resample")}
GRAPHS |= {name: partial(_with_options_by_row, name) for name in _BY_ROW}
