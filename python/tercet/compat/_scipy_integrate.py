"""The rules for samples of `scipy.integrate`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import tercet

from .._carriers import Mask, split_mask, unmasked
from .._convert import as_array
from .._origin import from_origin


def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1) -> Any:
    """Integrates along `axis` by the trapezoidal rule, in the float type of `y`.

    Without `x`, the spacing is `dx`: a number, or an array that broadcasts with the panels.

    >>> float(trapezoid([1, 5, 10], None, 2))
    21.0
    """
    samples = _Samples(y, x, dx, axis)
    dtype = samples.result_type(_float_type(samples.y))
    if samples.has_many_steps():
        return samples.areas().sum(axis=samples.axis).astype(dtype)
    return samples.integrate(tercet.trapezoid, dtype).astype(dtype, copy=False)


def cumulative_trapezoid(
    y: ArrayLike,
    x: ArrayLike | None = None,
    dx: ArrayLike = 1.0,
    axis: int = -1,
    initial: float | None = None,
) -> NDArray[Any]:
    """The `trapezoid` up to the end of each panel. `initial=0` puts a zero first.

    >>> cumulative_trapezoid([1, 5, 10], [1, 3, 6], initial=0)
    array([ 0. ,  6. , 28.5])
    """
    initial = unmasked(initial, "initial")
    if initial is not None and (np.ndim(initial) or initial != 0):
        raise ValueError(f"initial must be None or 0, not {initial!r}; tercet.cumulative_trapezoid takes any")
    samples = _Samples(y, x, dx, axis)
    samples.require_some()
    is_weak = x is None and type(dx) in (int, float, complex)  # as in NumPy's promotion
    dtype = samples.result_type(
        _float_type(samples.y) if is_weak else _float_type(samples.y, samples.spacing)
    )
    if samples.has_many_steps():
        running = samples.areas().cumsum(axis=samples.axis)
        running = running if initial is None else np.insert(running, 0, 0, samples.axis)
    else:
        running = samples.integrate(tercet.cumulative_trapezoid, dtype, initial=initial)
    return np.asarray(running, dtype)


def simpson(y: ArrayLike, x: ArrayLike | None = None, *, dx: ArrayLike = 1.0, axis: int = -1) -> Any:
    """Integrates along `axis` by Simpson's rule: in float64 with `x`, and else in the float type of `y`.

    Without `x`, the spacing is `dx`: a number, or an array that broadcasts with the result.

    >>> float(simpson([0, 1, 9], [0, 1, 3]))
    9.0
    """
    samples = _Samples(y, x, dx, axis)
    dtype = samples.result_type(_float_type(samples.y) if x is None else np.dtype(np.float64))
    if samples.has_many_steps():
        return samples.times_dx(samples.on_unit_steps(tercet.simpson), "result").astype(dtype, copy=False)
    return samples.integrate(tercet.simpson, dtype).astype(dtype, copy=False)


def cumulative_simpson(
    y: ArrayLike,
    *,
    x: ArrayLike | None = None,
    dx: ArrayLike = 1.0,
    axis: int = -1,
    initial: ArrayLike | None = None,
) -> NDArray[Any]:
    """`simpson` up to the end of each panel, or with `initial`, one more value, all starting from it.

    `dx` and `initial` are numbers, or have the shape of `y` but for a length of 1 along `axis`.

    >>> cumulative_simpson([[0, 3, 12], [1, 1, 1]], initial=[[10], [20]])
    array([[10., 11., 18.],
           [20., 21., 22.]])
    """
    samples = _Samples(y, x, dx, axis)
    samples.require_some()
    dtype = samples.result_type(np.result_type(_float_type(samples.y), _float_type(samples.spacing)))
    start = None if initial is None else as_array(initial, "initial")[0]
    if start is not None:
        samples.require_one_for_each_line(start, "initial")
        dtype = _complex_if(dtype, start)
    zero = None if start is None else 0
    if samples.has_many_steps():
        samples.require_one_for_each_line(samples.spacing, "dx")
        running = samples.on_unit_steps(tercet.cumulative_simpson, initial=zero) * samples.spacing
    else:
        # `initial` may be an array, so it is added here, before the one rounding to `dtype`.
        running = samples.integrate(tercet.cumulative_simpson, np.dtype(np.float64), initial=zero)
    return np.asarray(running if start is None else running + start, dtype)


class _Samples:
    """`y` along an axis, and its spacing, which is `x` if that is given and `dx` otherwise."""

    def __init__(self, y: ArrayLike, x: ArrayLike | None, dx: ArrayLike, axis: int) -> None:
        self.y = _as_numbers(*split_mask(y, "y"), "y")
        if not hasattr(unmasked(axis, "axis"), "__index__"):
            raise TypeError(f"axis must be an integer, not {type(axis).__name__}")
        if not -self.y.ndim <= axis < self.y.ndim:
            raise np.exceptions.AxisError(axis, self.y.ndim)
        self.axis = axis % self.y.ndim - self.y.ndim  # from the right, where broadcasting leaves it
        self.spacing_name = "dx" if x is None else "x"
        if x is None:
            self.spacing = as_array(dx, "dx")[0]
        else:
            x, mask = split_mask(x, "x")
            self.spacing = _as_numbers(from_origin(x, self.y, axis), mask, "x")

    def has_many_steps(self) -> bool:
        """Whether `dx` is an array, which tercet doesn't take."""
        return self.spacing_name == "dx" and self.spacing.ndim > 0

    def require_some(self) -> None:
        if not self.y.shape[self.axis]:
            raise ValueError(f"y must have at least one sample along axis, but has shape {self.y.shape}")

    def require_one_for_each_line(self, values: NDArray[Any], argument: str) -> None:
        shape = list(self.y.shape)
        shape[self.axis] = 1
        if values.shape not in ((), tuple(shape)):
            raise ValueError(f"{argument} must be a number or have shape {tuple(shape)}, not {values.shape}")

    def result_type(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return _complex_if(dtype, self.y, self.spacing)

    def integrate(self, rule: Callable[..., Any], dtype: np.dtype[Any], **options: Any) -> Any:
        """The rule's result, at least as precise as `dtype`."""
        y = self._doubles() if _is_double(dtype) and not self._gives_double() else self.y
        return rule(y, axis=self.axis, **{self.spacing_name: self.spacing}, **options)

    def _gives_double(self) -> bool:
        arrays = [self.y, self.spacing] if self.spacing_name == "x" else [self.y]
        floats = [array.dtype for array in arrays if array.dtype.kind not in "biu"]
        return not floats or any(map(_is_double, floats))

    def on_unit_steps(self, rule: Callable[..., Any], **options: Any) -> Any:
        return rule(self._doubles(), axis=self.axis, **options)

    def areas(self) -> Any:
        """Each panel's own trapezoid. Masked panels have none."""
        y = np.moveaxis(self._doubles(), self.axis, -1)
        stack = np.ma.stack if np.ma.isMaskedArray(y) else np.stack
        heights = np.moveaxis(tercet.trapezoid(stack([y[..., :-1], y[..., 1:]]), axis=0), -1, self.axis)
        return self.times_dx(heights, "panels")

    def times_dx(self, values: Any, what: str) -> Any:
        try:
            return values * self.spacing
        except ValueError:
            raise ValueError(
                f"dx must broadcast with the {what}, {values.shape}, but has shape {self.spacing.shape}"
            ) from None

    def _doubles(self) -> NDArray[Any]:
        return self.y.astype(np.result_type(self.y, np.float64), copy=False)


def _as_numbers(value: Any, mask: Mask, argument: str) -> NDArray[Any]:
    """Masks stay on, for tercet to honour or refuse."""
    array = as_array(value, argument)[0]
    return array if mask is None else np.ma.array(array, mask=mask)


def _float_type(*arrays: NDArray[Any]) -> np.dtype[Any]:
    dtype = np.result_type(*(array.dtype for array in arrays))
    return np.dtype(np.float64) if dtype.kind in "biu" else dtype


def _complex_if(dtype: np.dtype[Any], *arrays: NDArray[Any]) -> np.dtype[Any]:
    return np.result_type(dtype, np.complex64) if any(map(np.iscomplexobj, arrays)) else dtype


def _is_double(dtype: np.dtype[Any]) -> bool:
    return dtype in (np.float64, np.complex128)
