"""MATLAB's `pdist2`, with its distances, defaults and result types. Indices start at 0."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

import tercet

from .._carriers import unmasked
from ._arrays import as_real, require_rows
from ._matlab_parameters import metric_options

__all__ = ["pdist2"]

_Floats = NDArray[np.floating[Any]]
_Found = tuple[_Floats, NDArray[np.int64]]
_Distance = str | Callable[[Any, Any], ArrayLike]
_Measure = Callable[[NDArray[Any], NDArray[Any]], _Floats]

# The "fast" ones trade accuracy for speed in MATLAB. Here they are the plain ones.
_NAMES = (
    *("chebychev", "cityblock", "correlation", "cosine", "euclidean", "fasteuclidean", "fastseuclidean"),
    *("fastsquaredeuclidean", "hamming", "jaccard", "mahalanobis", "minkowski", "seuclidean", "spearman"),
    "squaredeuclidean",
)
_BLOCK_ENTRIES = 2**20


@overload
def pdist2(
    X: ArrayLike,
    Y: ArrayLike,
    distance: _Distance = ...,
    parameter: ArrayLike | None = ...,
    *,
    smallest: None = ...,
    largest: None = ...,
) -> _Floats: ...
@overload
def pdist2(
    X: ArrayLike,
    Y: ArrayLike,
    distance: _Distance = ...,
    parameter: ArrayLike | None = ...,
    *,
    smallest: SupportsIndex | None = ...,
    largest: SupportsIndex | None = ...,
) -> _Found: ...
def pdist2(
    X: ArrayLike,
    Y: ArrayLike,
    distance: _Distance = "euclidean",
    parameter: ArrayLike | None = None,
    *,
    smallest: SupportsIndex | None = None,
    largest: SupportsIndex | None = None,
) -> _Floats | _Found:
    """The distance from each row of `X` to each row of `Y`: float32 if either is, and otherwise float64.

    A 1-D array is one row. With every named distance, a NaN in either row gives NaN.

    Args:
        distance: One of MATLAB's names, or an unambiguous start of one, in any letter case. Or a function
            `f(ZI, ZJ)` of one row of `Y` and all of `X`, which gives a distance for each row of `X`.
        parameter: minkowski's exponent (2), seuclidean's standard deviations, or mahalanobis's covariance.
            The last two default to those of `X`, without its NaN.
        smallest: `K`, to get `(D, I)`, each `K × len(Y)`: for each row of `Y`, its `K` least distances,
            ascending, and their rows in `X`. `K` is cut to `len(X)`. NaN comes last.
        largest: The same for the greatest distances, descending.

    >>> pdist2([[0], [3], [5]], [[4], [0]], smallest=2)
    (array([[1., 0.],
           [1., 3.]]), array([[1, 0],
           [2, 1]]))
    """
    x, y = np.atleast_2d(as_real(X, "X")), np.atleast_2d(as_real(Y, "Y"))
    require_rows(X=x, Y=y)
    count = _count(smallest, largest)
    is_single = any(rows.dtype.kind not in "biu" and rows.itemsize < 8 for rows in (x, y))
    dtype = np.float32 if is_single else np.float64

    measure: _Measure | None
    if callable(distance):
        if parameter is not None:
            raise TypeError("parameter goes only with seuclidean, minkowski or mahalanobis, not a function")
        options, measure = {}, partial(_call, distance)
    else:
        name = _full_name(distance).removeprefix("fast")
        options = metric_options(name, parameter, x)
        # tercet's jaccard is boolean, and to its hamming NaN is a mismatch.
        is_own = name == "jaccard" or (name == "hamming" and (np.isnan(x).any() or np.isnan(y).any()))
        measure = {"jaccard": _jaccard, "hamming": _hamming}[name] if is_own else None

    if count is None:
        distances = measure(x, y) if measure else tercet.cdist(x, y, **options)
        return distances.astype(dtype, copy=False)
    count, descends = min(count, len(x)), largest is not None
    if measure:
        distances, indices = _search(measure, x, y, count, descends, dtype)
    else:
        distances, indices = tercet.nearest(y, x, count, largest=descends, **options)
    return distances.T.astype(dtype, copy=False), indices.T


def _count(smallest: Any, largest: Any) -> int | None:
    if smallest is not None and largest is not None:
        raise TypeError("smallest and largest exclude each other; pass only one")
    argument, count = ("smallest", smallest) if largest is None else ("largest", largest)
    if count is None:
        return None
    count = unmasked(count, argument)
    if isinstance(count, bool | np.bool_) or not hasattr(count, "__index__"):
        raise TypeError(f"{argument} must be an integer, not {type(count).__name__}")
    if operator.index(count) < 1:
        raise ValueError(f"{argument} must be at least 1, not {count}")
    return operator.index(count)


def _full_name(start: Any) -> str:
    if not isinstance(start, str):
        raise TypeError(f"distance must be a name or a function, not {type(start).__name__}")
    names = [name for name in _NAMES if name.startswith(start.lower())]
    if len(names) != 1:
        raise ValueError(f"distance must be one of {', '.join(names or _NAMES)}; not {start!r}")
    return names[0]


def _hamming(x: NDArray[Any], y: NDArray[Any]) -> _Floats:
    shares: _Floats = tercet.cdist(x, y, metric="hamming")
    shares[np.isnan(x).any(axis=1)] = shares[:, np.isnan(y).any(axis=1)] = np.nan
    return shares


def _jaccard(x: NDArray[Any], y: NDArray[Any]) -> _Floats:
    # The shares become counts again, so that equal ratios are real ties. Only float64 keeps a long row's.
    differing = np.rint(_hamming(_doubles(x), _doubles(y)) * x.shape[1])
    not_both_zero = np.rint(tercet.cdist(x == 0, y == 0, metric="russellrao") * x.shape[1])
    with np.errstate(invalid="ignore"):
        return np.asarray(differing / not_both_zero)


def _doubles(rows: NDArray[Any]) -> NDArray[np.float64]:
    return rows.astype(np.float64, copy=False)


def _call(function: Callable[[Any, Any], ArrayLike], x: NDArray[Any], y: NDArray[Any]) -> _Floats:
    x, y = (_doubles(rows) if rows.dtype.kind in "biu" else rows for rows in (x, y))  # integers would wrap
    distances = np.empty((len(y), len(x)))
    for index, query in enumerate(y if len(x) else ()):
        column = as_real(function(query, x), "the result of distance")
        if np.atleast_1d(column.squeeze()).shape != (len(x),):
            raise ValueError(
                f"distance must return {len(x)} values, one for each row of X, not {column.shape}"
            )
        distances[index] = column.ravel()
    return distances.T


def _search(
    measure: _Measure, x: NDArray[Any], y: NDArray[Any], count: int, descends: bool, dtype: type[Any]
) -> _Found:
    """`tercet.nearest` for a distance that it lacks, a block of queries at a time."""
    distances, indices = np.empty((len(y), count), dtype), np.empty((len(y), count), np.int64)
    step = max(_BLOCK_ENTRIES // max(len(x), 1), 1)
    for start in range(0, len(y), step):
        queries = slice(start, start + step)
        block = measure(x, y[queries]).T.astype(dtype, order="C")
        indices[queries] = np.argsort(-block if descends else block, kind="stable")[:, :count]
        distances[queries] = np.take_along_axis(block, indices[queries], axis=1)
    return distances, indices
