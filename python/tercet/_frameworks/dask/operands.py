"""Operands before any of their blocks exists: their types, stand-ins to check them with, and their chunks."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise, zip_longest
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes

from ..._convert import as_array
from ..._operators import Operator, Options, Spec

Chunks = tuple[tuple[int, ...], ...]


def as_operand(value: Any, argument: str) -> tuple[Any, bool]:
    """A Dask array or a NumPy one, and whether its type is the caller's choice."""
    if not isinstance(value, da.Array):
        return as_array(value, argument)
    as_array(da.utils.meta_from_array(value, ndim=1), argument)
    return value, True


def are_single(operands: Iterable[tuple[Any, bool]]) -> bool:
    """Whether the results of `as_operand` call for 32-bit floats."""
    types = [stand_in(array, ()).dtype for array, has_own_type in operands if has_own_type]
    floats = {dtype.name for dtype in types if dtype.kind not in "biu"}
    return bool(floats) and floats.isdisjoint(["float64", "complex128"])


def stand_in(array: Any, shape: Sequence[int] | None = None) -> Any:
    """Ones that take no memory, of the type that the array is read as."""
    one = as_array(np.ones((), float if array.dtype == object else array.dtype), "")[0]
    return np.broadcast_to(one, array.shape if shape is None else shape)


def unless_lazy(value: Any) -> Any:
    return stand_in(value) if isinstance(value, da.Array) else value


def spec(array: Any) -> Spec | None:
    return None if array is None else Spec(array.shape, array.dtype.name)


def typed(operator: Operator, options: Options) -> Options:
    """Checked options as Python's own types, so that equal ones give equal task names."""
    return {name: kind(options[name]) for name, kind in operator.options.items()}


def between(edges: Iterable[int]) -> tuple[int, ...]:
    """The chunks between these edges. Only an empty axis has an empty chunk."""
    return tuple(stop - start for start, stop in pairwise(sorted({0, *edges}))) or (0,)


def chunks_of(array: Any) -> Chunks:
    chunks = array.chunks if isinstance(array, da.Array) else [(length,) for length in array.shape]
    return tuple(between(accumulate(along)) for along in chunks)


def common(*each: Chunks) -> Chunks:
    """The chunks of a broadcast result that has all the operands' edges."""
    chunks = []
    for axis in zip_longest(*map(reversed, each), fillvalue=(1,)):
        spanning = [along for along in axis if along != (1,)] or [(1,)]
        chunks.append(between(edge for along in spanning for edge in accumulate(along)))
    return tuple(reversed(chunks))


def capped(chunks: Chunks, cell_bytes: int, *operands: Any) -> Chunks:
    """Cuts blocks down to Dask's preferred size, or to that of the operands' own blocks if that is more."""
    own = [math.prod(array.chunksize) * array.itemsize for array in operands if isinstance(array, da.Array)]
    limit = max([parse_bytes(dask.config.get("array.chunk-size")), *own])
    sides = [max(along) for along in chunks]
    while math.prod(sides) > max(1, limit // max(1, cell_bytes)):
        longest = sides.index(max(sides))
        sides[longest] = -(-sides[longest] // 2)
    return tuple(
        tuple(part for length in along for part in _even_parts(length, side))
        for along, side in zip(chunks, sides, strict=True)
    )


def _even_parts(length: int, max_length: int) -> list[int]:
    count = -(-length // max_length) if length > max_length else 1
    return [(length + index) // count for index in range(count)]


def row_chunks(array: Any) -> Chunks:
    """The chunks of all axes but the last, once that one is whole."""
    return capped(chunks_of(array)[:-1], array.shape[-1] * array.itemsize, array)


def chunked(array: Any, chunks: Sequence[tuple[int, ...] | None]) -> Any:
    """A Dask array with these chunks, aligned from the right. None and broadcast axes are whole."""
    wanted = tuple(
        along if along and sum(along) == length else (length,)
        for along, length in zip(chunks[len(chunks) - array.ndim :], array.shape, strict=True)
    )
    if not isinstance(array, da.Array):
        return da.from_array(array, wanted)
    if array.size == 0:
        return da.from_array(np.empty(array.shape, array.dtype), wanted)
    # Dask's other method drops masks.
    return array.rechunk(wanted, method="tasks")
