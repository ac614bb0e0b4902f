"""`cdist`, `pdist` and `squareform` of `scipy.spatial.distance`."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

import tercet

from .._carriers import unmasked
from .._convert import require_writable
from ._arrays import as_real, bare_rows, require_rows

Doubles = NDArray[np.float64]
Metric = str | Callable[..., Any]

_PARAMETERS = {"p", "w", "V", "VI"}
_MINKOWSKI = {"minkowski", "mi", "m", "pnorm"}


def cdist(
    XA: ArrayLike, XB: ArrayLike, metric: Metric = "euclidean", *, out: Doubles | None = None, **kwargs: Any
) -> Doubles:
    """The distance from each row of `XA` to each row of `XB`, in float64.

    Args:
        metric: A name that `tercet.cdist` takes, or a function of two rows.
        out: A C-contiguous float64 array to write to.
        kwargs: A named metric's `p`, `w`, `V` or `VI`, or further arguments of the function.

    >>> cdist([[0, 0], [1, 1]], [[3, 4]], "minkowski", p=1)
    array([[7.],
           [5.]])
    """
    metric = _resolve(metric, kwargs)
    x, y = _rows(XA, "XA", metric), _rows(XB, "XB", metric)
    require_rows(XA=x, XB=y)
    shape = (len(x), len(y))
    _check_out(out, shape)
    if isinstance(metric, str):
        return cast(Doubles, tercet.cdist(x, y, metric=metric, out=out, **_options(kwargs)))
    return _call_on(itertools.product(x, y), metric, kwargs, shape, out)


def pdist(
    X: ArrayLike, metric: Metric = "euclidean", *, out: Doubles | None = None, **kwargs: Any
) -> Doubles:
    """The distances between the rows of `X`, condensed, in float64. The options are those of `cdist`.

    >>> pdist([[0], [1], [5]], lambda u, v: v[0] - u[0])
    array([1., 5., 4.])
    """
    metric = _resolve(metric, kwargs)
    x = _rows(X, "X", metric)
    require_rows(X=x)
    shape = (math.comb(len(x), 2),)
    _check_out(out, shape)
    if isinstance(metric, str):
        return cast(Doubles, tercet.pdist(x, metric=metric, out=out, **_options(kwargs)))
    return _call_on(itertools.combinations(x, 2), metric, kwargs, shape, out)


def _resolve(metric: Metric, kwargs: dict[str, Any]) -> Metric:
    """A name whose parameters tercet may be given, or a function to call."""
    unknown = sorted(kwargs.keys() - _PARAMETERS)
    if callable(metric):
        # SciPy's own functions stand for their names, and so get a default V or VI, as they do there.
        if unknown or getattr(metric, "__module__", None) != "scipy.spatial.distance":
            return metric
        metric = metric.__name__
    if not isinstance(metric, str):
        raise TypeError(f"metric must be a name or a function, not {type(metric).__name__}")
    if "p" in kwargs and metric.lower() not in _MINKOWSKI:
        unknown.append("p")
    if unknown:
        raise TypeError(f"{unknown[0]} is not a parameter of {metric}")
    return metric


def _options(kwargs: dict[str, Any]) -> dict[str, Any]:
    if kwargs.get("VI") is None:
        return kwargs
    return kwargs | {"VI": np.atleast_2d(as_real(kwargs["VI"], "VI"))}  # one column's may be a number


def _rows(value: ArrayLike, argument: str, metric: Metric) -> NDArray[Any]:
    if callable(metric):  # it may compare anything, such as text
        return np.asarray(bare_rows(value, argument))
    array = as_real(value, argument)
    return array if array.dtype.kind in "biu" else array.astype(np.float64, copy=False)


def _check_out(out: Any, shape: tuple[int, ...]) -> None:
    if out is None:
        return
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != shape or out.dtype != np.float64:
        raise ValueError(f"out must be float64 of shape {shape}, not {out.dtype} of shape {out.shape}")
    if not out.flags.c_contiguous:
        raise ValueError(f"out must be C-contiguous, but has strides {out.strides}")
    require_writable(out, "out")


def _call_on(
    pairs: Iterable[tuple[Any, Any]],
    metric: Callable[..., Any],
    kwargs: dict[str, Any],
    shape: tuple[int, ...],
    out: Doubles | None,
) -> Doubles:
    # Apart from `out`, which may overlap the rows, and stays untouched if the function raises.
    distances = np.empty(math.prod(shape))
    for index, (u, v) in enumerate(pairs):
        distance = metric(u, v, **kwargs)
        try:
            distances[index] = float(distance)
        except (TypeError, ValueError):
            raise TypeError(f"metric must return one real number, not {distance!r}") from None
    if out is None:
        return distances.reshape(shape)
    out[...] = distances.reshape(shape)
    return out


def squareform(X: ArrayLike, force: str = "no", checks: bool = True) -> NDArray[Any]:
    """Turns condensed distances into a square matrix, or the reverse, and keeps their type.

    Args:
        force: "tomatrix" or "tovector" refuses input that would go the other way.
        checks: Whether a matrix must be symmetric with a zero diagonal. Only its upper triangle is kept.

    >>> squareform([1, 5, 4])
    array([[0, 1, 5],
           [1, 0, 4],
           [5, 4, 0]])
    """
    distances = np.asarray(unmasked(X, "X"))
    ranks = {"tomatrix": (1,), "tovector": (2,)}.get(force.lower(), (1, 2))
    if distances.ndim not in ranks:
        expected = " or ".join(f"{rank}-D" for rank in ranks)
        raise ValueError(f"X must be {expected} with force={force!r}, but has shape {distances.shape}")
    return _expand(distances) if distances.ndim == 1 else _condense(distances, checks)


def _expand(condensed: NDArray[Any]) -> NDArray[Any]:
    side = math.isqrt(2 * len(condensed)) + 1
    if math.comb(side, 2) != len(condensed):
        raise ValueError(f"X must hold n(n - 1)/2 distances for some n, not {len(condensed)}")
    square = np.zeros((side, side), condensed.dtype)
    for row in range(side - 1):
        later, condensed = condensed[: side - 1 - row], condensed[side - 1 - row :]
        square[row, row + 1 :] = square[row + 1 :, row] = later
    return square


def _condense(square: NDArray[Any], checks: bool) -> NDArray[Any]:
    if square.shape[0] != square.shape[1]:
        raise ValueError(f"X must be square, but has shape {square.shape}")
    if checks and not np.array_equal(square, square.T):
        row, column = divmod(int(np.argmax(square != square.T)), len(square))
        raise ValueError(
            f"X must be symmetric, but has {square[row, column]} at {(row, column)} "
            f"and {square[column, row]} at {(column, row)}"
        )
    if checks and square.diagonal().any():
        raise ValueError(f"X must have a zero diagonal, but row {square.diagonal().nonzero()[0][0]} hasn't")
    pieces = [row[index + 1 :] for index, row in enumerate(square)]
    return np.concatenate(pieces, dtype=square.dtype) if pieces else np.empty(0, square.dtype)
