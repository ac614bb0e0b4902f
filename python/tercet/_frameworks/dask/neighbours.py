"""`nearest` and `within`. Each pair of blocks is searched, and what they find is merged in a tree."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ..._operators import Options
from .graph import FAN_IN, Place, each_block, merged
from .operands import Chunks, capped
from .pairs import Pairs, Run

Found = tuple[Any, ...]


def nearest(operands: Sequence[Any], options: Options) -> list[Any]:
    pairs = Pairs("nearest", operands, options)
    k, largest = pairs.options["k"], pairs.options["largest"]
    queries = capped((*pairs.batch, pairs.rows), FAN_IN * k * (pairs.dtype.itemsize + 8), pairs.x)
    chunks = (*queries, pairs.columns if pairs.has_y else queries[-1])
    own = {name: pairs.options[name] for name in ("largest", "has_radius", "radius")}
    found = pairs.each("nearest", partial(_best, k, own, pairs.has_y), chunks, object)
    found = merged("best", partial(_merge_best, k, largest), found, -1)
    return [_field(found, index, (*queries, (k,)), dtype) for index, dtype in enumerate([pairs.dtype, "i8"])]


def _best(k: int, options: Options, has_y: bool, run: Run, place: Place, x: Any, y: Any) -> Found:
    is_own = not has_y and place[-2] == place[-1]
    k = min(k, max(0, y.shape[-2] - is_own))
    distances, indices = run("nearest", x, None if is_own else y, k=k, **options)
    return distances, np.where(indices < 0, -1, indices + place[-1].start)


def _merge_best(k: int, largest: bool, parts: Sequence[Found]) -> Found:
    distances, indices = (np.concatenate(each, -1) for each in zip(*parts, strict=True))
    # The parts come by ascending index, so a stable sort gives ties to the lower one. It puts NaN after the
    # numbers, and the empty slots last.
    order = np.lexsort((-distances if largest else distances, indices < 0))[..., :k]
    return np.take_along_axis(distances, order, -1), np.take_along_axis(indices, order, -1)


def within(operands: Sequence[Any], options: Options) -> list[Any]:
    """The distances and indices have a block of unknown size for each block of queries."""
    pairs = Pairs("within", operands, options)
    block = partial(_close, pairs.options["radius"], pairs.has_y)
    found = merged("close", _merge_close, pairs.each("within", block, (pairs.rows, pairs.columns), object), 1)
    unknown: Any = ((math.nan,) * len(pairs.rows),)
    counts = _field(found, 2, (pairs.rows,), "i8")
    indptr = da.concatenate([np.zeros(1, "i8"), counts.cumsum(0)])
    return [_field(found, 0, unknown, pairs.dtype), _field(found, 1, unknown, "i8"), indptr]


def _close(radius: float, has_y: bool, run: Run, place: Place, x: Any, y: Any) -> Found:
    is_own = not has_y and place[0] == place[1]
    distances, indices, indptr = run("within", x, None if is_own else y, radius=radius)
    return distances, indices + place[1].start, np.diff(indptr)


def _merge_close(parts: Sequence[Found]) -> Found:
    distances, indices, counts = zip(*parts, strict=True)
    queries = np.concatenate([np.repeat(np.arange(len(each)), each) for each in counts])
    order = np.argsort(queries, kind="stable")
    return np.concatenate(distances)[order], np.concatenate(indices)[order], sum(counts)


def _field(found: Any, index: int, chunks: Chunks, dtype: Any) -> Any:
    axes = [*range(found.ndim - 1), None]
    return each_block("found", partial(_item, index), chunks, dtype, (found, axes))


def _item(index: int, _: Place, found: Found) -> Any:
    return found[index]
