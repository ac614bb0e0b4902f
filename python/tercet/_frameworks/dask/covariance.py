"""A default `V` or `VI`, from moments that each block takes of its own rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from ..._convert import as_array, widened
from .graph import Place, each_block, flat_index, from_blocks, merged
from .operands import chunked, common

Floats = NDArray[np.float64]

# A block is halved down to about this many values, which bounds both temporaries and rounding.
_LEAF_VALUES = 1 << 18
_LEAF_ROWS = 256
# The variance of a column below 2 to this power, and above its inverse, is far from the ends of float64.
_MODERATE = 300


@dataclass(frozen=True)
class Estimate:
    """For each batch item of a block. `values` are of the columns divided by 2 to the `exponents`."""

    argument: str
    values: Floats
    exponents: NDArray[np.int32]
    is_nan: NDArray[np.bool_]

    def operands(self, batch: tuple[int, ...], item: tuple[int, ...], x: Any, y: Any) -> tuple[Any, ...]:
        """One item's operands, from its rows."""
        values, exponents, is_nan = (
            np.broadcast_to(array, batch + array.shape[self.is_nan.ndim :])[item]
            for array in (self.values, self.exponents, self.is_nan)
        )
        if is_nan:
            x = np.broadcast_to(np.nan, x.shape)
        elif exponents.any():
            with np.errstate(all="ignore"):
                x, y = (rows if rows is None else np.ldexp(_floats(rows), -exponents) for rows in (x, y))
        return (x, y, None, values, None, None) if self.argument == "V" else (x, y, None, None, values, None)


@dataclass(frozen=True)
class _Moments:
    """Sums of the deviations from a centre, and of their squares, or for `VI` of all their products.

    The centre and the sums are of each column divided by 2 to its exponent.
    """

    place: Place
    # With an axis of length 1 for the columns. Where it is 0, `low` is inf and `high` is -inf.
    count: Any
    low: Floats
    high: Floats
    centre: Floats
    sums: Floats
    squares: Floats

    def pairwise(self, combine: Any, a: Any, b: Any) -> Any:
        """Two values for each column, combined in the shape of `squares`."""
        is_full = self.squares.ndim > self.sums.ndim
        return combine(a[..., :, None], b[..., None, :]) if is_full else combine(a, b)


def estimated(argument: str, sides: dict[str, Any], mask: Any, batch: tuple[int, ...]) -> Any:
    """A grid of `Estimate`, over the batch axes of the sides, whose rows are whole. A lone side may have a
    mask."""
    chunks = common(*(side.chunks[:-2] for side in sides.values()), () if mask is None else mask.chunks[:-1])
    axes = [*range(len(chunks) + 1), None]
    grids = [
        each_block(
            "moments",
            partial(_block_moments, name, argument == "VI"),
            (*chunks, side.chunks[-2]),
            object,
            (chunked(side, (*chunks, *side.chunks[-2:])), axes),
            (None if mask is None else chunked(mask, (*chunks, side.chunks[-2])), axes[:-1]),
        )
        for name, side in sides.items()
    ]
    total = merged("moments", _merge, da.concatenate(grids, -1), -1)
    # Unlike `each_block`'s, these tasks aren't fused into each of the many that read them.
    groups = {index: [(*index, 0)] for index in np.ndindex(*map(len, chunks))}
    return from_blocks("estimate", partial(_estimate, argument, batch), chunks, object, total, groups)


def _floats(rows: Any) -> Floats:
    return widened(rows).astype(float, order="C")


def _exponents(low: Floats, high: Floats) -> Any:
    return np.frexp(np.maximum(high, -low))[1]


def _centre(mean: Floats, low: Floats, high: Floats, count: Any) -> Any:
    """The mean to within a standard deviation, so that little cancels, but with few bits, so that the sums of
    whole numbers are exact: columns of equal variance then keep their ties."""
    exponents = _exponents(low, high)
    spread = (np.ldexp(high, -exponents) - np.ldexp(low, -exponents)) / np.sqrt(2 * count)
    last_place = np.frexp(spread)[1] - 1
    return np.where(spread > 0, np.ldexp(np.ldexp(mean, -last_place).round(), last_place), mean)


def _block_moments(name: str, is_full: bool, place: Place, block: Any, mask: Any) -> _Moments:
    is_live = True if mask is None else as_array(mask, f"{name}_mask")[0][..., None]
    rows, is_live = np.broadcast_arrays(as_array(block, name)[0], is_live)
    return _moments(is_full, place[:-1], rows, is_live[..., :1])


def _moments(is_full: bool, place: Place, rows: Any, is_live: Any) -> _Moments:
    if rows.shape[-2] > _LEAF_ROWS and rows.size > _LEAF_VALUES:
        halves = zip(np.array_split(rows, 2, -2), np.array_split(is_live, 2, -2), strict=True)
        return _merge([_moments(is_full, place, *half) for half in halves])
    # NumPy sums pairwise only along the last axis.
    columns, is_live = _floats(rows.swapaxes(-1, -2)), is_live.swapaxes(-1, -2)
    count = is_live.sum(-1)
    # A copy of a row that takes part changes neither the extremes nor the sum of offsets from that row.
    pivots = is_live.argmax(-1, keepdims=True)
    np.copyto(columns, np.where(count[..., None], np.take_along_axis(columns, pivots, -1), 0), where=~is_live)
    with np.errstate(all="ignore"):
        low, high = np.where(count, columns.min(-1), np.inf), np.where(count, columns.max(-1), -np.inf)
        np.ldexp(columns, -_exponents(low, high)[..., None], out=columns)
        pivot = np.take_along_axis(columns, pivots, -1)
        mean = pivot[..., 0] + (columns - pivot).sum(-1) / np.maximum(count, 1)
        centre = _centre(mean, low, high, count)
        columns -= centre[..., None]
        np.copyto(columns, 0, where=~is_live)
        squares = columns @ columns.swapaxes(-1, -2) if is_full else (columns * columns).sum(-1)
        return _Moments(place, count, low, high, centre, columns.sum(-1), squares)


def _merge(parts: Sequence[_Moments]) -> _Moments:
    with np.errstate(all="ignore"):
        return reduce(_join, parts)


def _join(a: _Moments, b: _Moments) -> _Moments:
    low, high, count = np.minimum(a.low, b.low), np.maximum(a.high, b.high), a.count + b.count
    a, b = (_rescaled(part, low, high) for part in (a, b))
    mean = a.centre + (a.sums + b.sums + b.count * (b.centre - a.centre)) / np.maximum(count, 1)
    a, b = (_recentred(part, _centre(mean, low, high, count)) for part in (a, b))
    return replace(a, count=count, sums=a.sums + b.sums, squares=a.squares + b.squares)


def _rescaled(part: _Moments, low: Floats, high: Floats) -> _Moments:
    shift = _exponents(part.low, part.high) - _exponents(low, high)
    centre, sums = np.ldexp(part.centre, shift), np.ldexp(part.sums, shift)
    squares = np.ldexp(part.squares, part.pairwise(np.add, shift, shift))
    return replace(part, low=low, high=high, centre=centre, sums=sums, squares=squares)


def _recentred(part: _Moments, centre: Floats) -> _Moments:
    diff = part.centre - centre
    sums = part.sums + part.count * diff
    more = part.pairwise(np.multiply, diff, sums) + part.pairwise(np.multiply, part.sums, diff)
    return replace(part, centre=centre, sums=sums, squares=part.squares + more)


def _estimate(argument: str, batch: tuple[int, ...], blocks: Sequence[_Moments]) -> Estimate:
    (moments,) = blocks
    is_nan = np.asarray(~(np.isfinite(moments.low) & np.isfinite(moments.high)).all(-1))
    with np.errstate(all="ignore"):
        excess = moments.pairwise(np.multiply, moments.sums, moments.sums / moments.count)
        freedom = moments.count - 1
        values = (moments.squares - excess) / (freedom if argument == "V" else freedom[..., None])
    exponents = _exponents(moments.low, moments.high)
    own = np.where(np.abs(exponents) < _MODERATE, exponents, 0)
    for item in np.ndindex(*is_nan.shape):
        number = flat_index(item, moments.place, batch[len(batch) - len(item) :])
        refusal = argument + f" of batch item {number}" * (math.prod(batch) > 1) + " can't be estimated"
        count, least = moments.count[item][0], 2 if argument == "V" else moments.low.shape[-1] + 1
        if count < least:
            raise ValueError(
                f"{refusal} from {count} rows: with fewer than {least}, the covariance is singular"
            )
        constant = np.flatnonzero(moments.low[item] == moments.high[item])
        if constant.size:
            raise ValueError(f"{refusal} while column {constant[0]} is constant: the covariance is singular")
        if is_nan[item]:
            values[item] = 1
        elif argument == "V":
            values[item] = np.ldexp(values[item], 2 * own[item])
        else:
            values[item] = np.ldexp(_inverse(values[item], refusal), -np.add.outer(own[item], own[item]))
    return Estimate(argument, values, exponents - own, is_nan)


def _inverse(covariance: Floats, refusal: str) -> Any:
    """With the native module's test for a covariance that is singular but for rounding."""
    sizes = np.sqrt(covariance.diagonal())
    try:
        factor = np.linalg.cholesky(covariance / np.outer(sizes, sizes))
    except np.linalg.LinAlgError:
        factor = np.zeros_like(covariance)
    if factor.diagonal().min() ** 2 <= 64 * len(sizes) * np.finfo(float).eps:
        raise ValueError(f"{refusal}: the covariance is singular, since a column depends on others")
    whitener = np.linalg.inv(factor) / sizes
    return whitener.T @ whitener
