"""`cdist`, `pdist` and `paired`."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ..._operators import Options
from .graph import Place, from_blocks
from .operands import capped, common
from .pairs import ANY_MODE, Pairs, Run


def cdist(operands: Sequence[Any], options: Options) -> list[Any]:
    pairs = Pairs("cdist", operands, options)
    chunks = capped((*pairs.batch, pairs.rows, pairs.columns), pairs.dtype.itemsize, pairs.x, pairs.y)
    is_square = pairs.rows == pairs.columns
    if is_square:
        chunks = chunks[:-2] + common(chunks[-2:-1], chunks[-1:]) * 2
    block = partial(_matrix, pairs.options["compute_mode"], is_square)
    return [pairs.each("cdist", block, chunks, pairs.dtype)]


def _matrix(compute_mode: str, is_square: bool, run: Run, place: Place, x: Any, y: Any) -> Any:
    if is_square and place[-2].start > place[-1].start:
        # If the sides are equal, this is the very call of the mirrored block, with the same rounding.
        return run("cdist", y, x, compute_mode=compute_mode)[0].swapaxes(-1, -2)
    return run("cdist", x, y, compute_mode=compute_mode)[0]


def pdist(operands: Sequence[Any], options: Options) -> list[Any]:
    """A block of the result is a run of rows, each against all later ones."""
    pairs = Pairs("pdist", operands, options)
    count, edges = sum(pairs.rows), [0, *accumulate(pairs.rows)]
    batch = capped((*pairs.batch, pairs.rows), count * pairs.dtype.itemsize, pairs.x)[:-1]
    items = math.prod(map(max, batch))
    row_blocks = tuple(
        rows
        for start, stop in pairwise(edges)
        for rows in capped(((stop - start,),), items * (count - start) * pairs.dtype.itemsize, pairs.x)[0]
    )
    pieces = pairs.each("pdist", _piece, (*batch, row_blocks, pairs.rows), object)

    starts = [0, *accumulate(row_blocks)]
    before = [start * (2 * count - start - 1) // 2 for start in starts]
    # The last row has no pairs.
    lengths = tuple(stop - start for start, stop in pairwise(before) if stop > start) or (0,)
    groups = {
        index: [
            (*index, column)
            for column in range(bisect_right(edges[:-1], starts[index[-1]]) - 1, len(pairs.rows))
        ]
        for index in np.ndindex(*map(len, batch), len(lengths))
    }
    return [from_blocks("condense", _condense, (*batch, lengths), pairs.dtype, pieces, groups)]


def _piece(run: Run, place: Place, rows: Any, block: Any) -> tuple[Any, Any]:
    """The pairs inside `rows`, if they lie in the block, and those with the block's later rows."""
    passed = max(0, place[-2].stop - place[-1].start)
    (later,) = run("cdist", rows, block[..., passed:, :], compute_mode=ANY_MODE)
    return run("pdist", rows, None)[0] if place[-2].start >= place[-1].start else None, later


def _condense(pieces: Sequence[tuple[Any, Any]]) -> Any:
    inside, later = pieces[0][0], np.concatenate([later for _, later in pieces], -1)
    rows = np.split(inside, np.cumsum(np.arange(later.shape[-2] - 1, 0, -1)), -1)
    parts = [part for row in zip(rows, np.moveaxis(later, -2, 0), strict=False) for part in row]
    return np.concatenate(parts, -1) if parts else inside


def paired(operands: Sequence[Any], options: Options) -> list[Any]:
    """Each pair is a batch item of one row and one column."""
    pairs = Pairs("paired", operands, options)
    chunks = capped((*pairs.batch, (1,), (1,)), pairs.dtype.itemsize, pairs.x, pairs.y)
    return [pairs.each("paired", _row_with_row, chunks, pairs.dtype)[..., 0, 0]]


def _row_with_row(run: Run, _: Place, x: Any, y: Any) -> Any:
    return run("paired", x, y)[0][..., None]
