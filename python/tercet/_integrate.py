"""Integration of samples."""

from typing import Any, Literal, SupportsIndex

from numpy import dtype, ndarray

from ._frameworks import Array, ArrayLike, call
from ._operators import OPERATORS

_fast_integrate = OPERATORS["integrate"].fast_path()
_NUMBERS = (float, int)
# Dates, durations and objects.
_UNPREPARED = {type(dtype(kind)) for kind in "MmO"}

Missing = Literal["propagate", "drop", "bridge"]


def _integrate(
    rule: str, y: Any, x: Any, dx: Any, dim: Any, axis: Any, initial: Any, missing: Any, time_unit: Any
) -> Any:
    if axis is not None:
        if dim != -1:
            raise TypeError("axis is another name for dim; pass only one")
        dim = axis
    # `y` comes first, since `torch.compile` can't read a NumPy array's type.
    if (
        type(y) is ndarray
        and (
            (dx is None or type(dx) in _NUMBERS)
            if x is None
            else type(x) is ndarray and type(x.dtype) not in _UNPREPARED
        )
        and time_unit is None
        and (initial is None or type(initial) in _NUMBERS)
    ):
        return _fast_integrate(y, x, dx, None, initial, rule=rule, dim=dim, missing=missing)
    options = {"rule": rule, "dim": dim, "missing": missing, "time_unit": time_unit}
    return call("integrate", (y, x, dx, None, initial), options)[0]


def trapezoid(
    y: ArrayLike,
    x: ArrayLike | None = None,
    *,
    dx: ArrayLike | None = None,
    dim: SupportsIndex = -1,
    missing: Missing = "propagate",
    time_unit: str | None = None,
    axis: SupportsIndex | None = None,
) -> Any:
    """Integrates `y` along `dim` by the trapezoidal rule. One-dimensional NumPy input gives a scalar.

    The error is at most 2e-7 (float32) or 1e-14 (float64) of the integral of `|y| |dx|`, at any length.

    Args:
        x: Where the samples were taken. It isn't sorted: descending `x` gives a negative area. 1-D `x` lies
            along `dim`; otherwise the shapes are aligned from the right, and the differences broadcast.
        dx: The even spacing, in place of `x`: a number, a duration or a 0-D tensor. The default is 1.
        dim: The axis of `y`. `axis` is another name for it.
        missing: Whether a NaN in `y` propagates, drops each panel that touches it, or is bridged by one
            panel between its valid neighbours. Masked entries are dropped, or bridged.
        time_unit: The unit of the steps, such as "s", "h" or "D", if they are dates or durations.

    >>> float(trapezoid([1, 5, 10], [1, 3, 6]))
    28.5
    """
    return _integrate("trapezoid", y, x, dx, dim, axis, None, missing, time_unit)


def cumulative_trapezoid(
    y: ArrayLike,
    x: ArrayLike | None = None,
    *,
    dx: ArrayLike | None = None,
    dim: SupportsIndex = -1,
    initial: ArrayLike | None = None,
    missing: Missing = "propagate",
    time_unit: str | None = None,
    axis: SupportsIndex | None = None,
) -> Array:
    """The `trapezoid` up to the end of each panel: `n - 1` values, or with `initial`, `n` that start from it.

    Over a bridged gap, the running value waits until the far side.

    >>> cumulative_trapezoid([2, 4, float("nan"), 10], initial=0, missing="bridge")
    array([ 0.,  3.,  3., 17.])
    """
    return _integrate("cumulative_trapezoid", y, x, dx, dim, axis, initial, missing, time_unit)


def simpson(
    y: ArrayLike,
    x: ArrayLike | None = None,
    *,
    dx: ArrayLike | None = None,
    dim: SupportsIndex = -1,
    time_unit: str | None = None,
    axis: SupportsIndex | None = None,
) -> Any:
    """Integrates by Simpson's rule, as SciPy does, but a repeated `x` is an error. See `trapezoid`.

    >>> float(simpson([0, 1, 9], [0, 1, 3]))
    9.0
    """
    return _integrate("simpson", y, x, dx, dim, axis, None, "propagate", time_unit)


def cumulative_simpson(
    y: ArrayLike,
    x: ArrayLike | None = None,
    *,
    dx: ArrayLike | None = None,
    dim: SupportsIndex = -1,
    initial: ArrayLike | None = None,
    time_unit: str | None = None,
    axis: SupportsIndex | None = None,
) -> Array:
    """`simpson` up to the end of each panel: `n - 1` values, or with `initial`, `n` that start from it.

    >>> cumulative_simpson([0, 3, 12, 27])
    array([ 1.,  8., 27.])
    """
    return _integrate("cumulative_simpson", y, x, dx, dim, axis, initial, "propagate", time_unit)
