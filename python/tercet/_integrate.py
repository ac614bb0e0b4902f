"""Integration of samples."""

from typing import Any, Literal, SupportsIndex

from numpy import dtype, ndarray

from ._frameworks import Array, ArrayLike, call
from ._frameworks.rewriters import refusing_graph_mode
from ._labelled import Axis, is_labelled
from ._operators import OPERATORS

_fast_integrate = OPERATORS["integrate"].fast_path()
_NUMBERS = (float, int)
# Dates, durations and objects.
_UNPREPARED = {type(dtype(kind)) for kind in "MmO"}

Missing = Literal["propagate", "drop", "bridge"]
Interpolation = Literal["linear", "previous", "next", "log-down"]
_NO_CURVE = {"max_gap": None, "interpolation": "linear", "empty": 0.0}


def one_dim(dim: Any, axis: Any) -> Any:
    if axis is not None and dim != -1:
        raise TypeError("axis is another name for dim; pass only one")
    return dim if axis is None else axis


@refusing_graph_mode
def _integrate(
    rule: str,
    y: Any,
    x: Any,
    dx: Any,
    dim: Any,
    axis: Any,
    initial: Any,
    missing: Any,
    time_unit: Any,
    curve: dict[str, Any] = _NO_CURVE,
) -> Any:
    if axis is not None:
        dim = one_dim(dim, axis)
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
        and curve is _NO_CURVE
    ):
        return _fast_integrate(y, x, dx, None, initial, rule=rule, dim=dim, missing=missing)
    if is_labelled(y, dim):
        return _by_name(Axis(y, dim), rule, x, dx, (initial, missing, time_unit, curve))
    options = {"rule": rule, "dim": dim, "missing": missing, "time_unit": time_unit} | curve
    return call("simpson" if rule.endswith("simpson") else "integrate", (y, x, dx, None, initial), options)[0]


def _by_name(axis: Axis, rule: str, x: Any, dx: Any, others: tuple[Any, ...]) -> Any:
    is_running = rule.startswith("cumulative")
    result = axis.integrated(
        lambda y, x: _integrate(rule, y, x, dx, -1, None, *others), x, dx is not None, is_running
    )
    return axis.with_sample_labels(result) if is_running else result


def trapezoid(
    y: ArrayLike,
    x: ArrayLike | None = None,
    *,
    dx: ArrayLike | None = None,
    dim: SupportsIndex | str = -1,
    missing: Missing = "propagate",
    max_gap: Any = None,
    interpolation: Interpolation = "linear",
    empty: float = 0.0,
    time_unit: str | None = None,
    axis: SupportsIndex | str | None = None,
) -> Any:
    """Integrates `y` along `dim` by the trapezoidal rule. One-dimensional NumPy input gives a scalar.

    The error is at most 2e-7 (float32) or 1e-14 (float64) of the integral of `|y| |dx|`, at any length.

    Args:
        x: Where the samples were taken. It isn't sorted: descending `x` gives a negative area. 1-D `x` lies
            along `dim`; otherwise the shapes are aligned from the right, and the differences broadcast.
        dx: The even spacing, in place of `x`: a number, a duration or a 0-D tensor. The default is 1.
        dim: The axis of `y`, also called `axis`. With xarray it may be a name: `x` then defaults to that
            coordinate, and the result keeps its labels.
        missing: Whether a NaN in `y` propagates, drops each panel that touches it, or is bridged by one
            panel between its valid neighbours. Masked entries are dropped, or bridged.
        max_gap: A panel or bridge that is wider is a missing one. It is in the units of `x`, or a duration.
        interpolation: The curve between samples: "linear", the "previous" or "next" sample's value, or
            "log-down", which is exponential where positive samples fall.
        empty: The result where no panel counts.
        time_unit: The unit of the steps, such as "s", "h" or "D", if they are dates or durations.

    >>> float(trapezoid([1, 5, 10], [1, 3, 6]))
    28.5
    """
    curve = _NO_CURVE
    if max_gap is not None or interpolation != "linear" or type(empty) is not float or empty != 0:
        curve = {"max_gap": max_gap, "interpolation": interpolation, "empty": empty}
    return _integrate("trapezoid", y, x, dx, dim, axis, None, missing, time_unit, curve)


def cumulative_trapezoid(
    y: ArrayLike,
    x: ArrayLike | None = None,
    *,
    dx: ArrayLike | None = None,
    dim: SupportsIndex | str = -1,
    initial: ArrayLike | None = None,
    missing: Missing = "propagate",
    max_gap: Any = None,
    interpolation: Interpolation = "linear",
    time_unit: str | None = None,
    axis: SupportsIndex | str | None = None,
) -> Array:
    """The `trapezoid` up to the end of each panel: `n - 1` values, or with `initial`, `n` that start from it.

    Over a bridged gap, the running value waits until the far side.

    >>> cumulative_trapezoid([2, 4, float("nan"), 10], initial=0, missing="bridge")
    array([ 0.,  3.,  3., 17.])
    """
    curve = _NO_CURVE
    if max_gap is not None or interpolation != "linear":
        curve = _NO_CURVE | {"max_gap": max_gap, "interpolation": interpolation}
    return _integrate("cumulative_trapezoid", y, x, dx, dim, axis, initial, missing, time_unit, curve)


def simpson(
    y: ArrayLike,
    x: ArrayLike | None = None,
    *,
    dx: ArrayLike | None = None,
    dim: SupportsIndex | str = -1,
    time_unit: str | None = None,
    axis: SupportsIndex | str | None = None,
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
    dim: SupportsIndex | str = -1,
    initial: ArrayLike | None = None,
    time_unit: str | None = None,
    axis: SupportsIndex | str | None = None,
) -> Array:
    """`simpson` up to the end of each panel: `n - 1` values, or with `initial`, `n` that start from it.

    >>> cumulative_simpson([0, 3, 12, 27])
    array([ 1.,  8., 27.])
    """
    return _integrate("cumulative_simpson", y, x, dx, dim, axis, initial, "propagate", time_unit)
