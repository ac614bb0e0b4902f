"""Turns what users pass into what the native module reads. Each native function is handed this module."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._carriers import TABLE_LIBRARIES, has_units, package_of, rectangular, unmasked, warn_of_units

# NumPy has no such type, and the native module takes this record for it.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)], align=True)
_HAS_NO_TYPE = (list, tuple, range, int, float, complex)
# float64 holds every integer up to this.
MAX_EXACT = 2.0**53
_RUN = 1 << 18


def as_array(value: Any, argument: str) -> tuple[NDArray[Any], bool]:
    """An aligned array of a native type, and whether that type is the caller's choice."""
    if value is None:
        raise TypeError(f"{argument} must hold numbers, not None")
    if hasattr(type(value), "tocsr") or hasattr(type(value), "todense"):
        raise TypeError(f"{argument} must be a dense array, not {type(value).__name__}, which is sparse")
    has_own_type = not isinstance(value, _HAS_NO_TYPE) or isinstance(value, np.generic)
    value = unmasked(value, argument)
    array = rectangular(value, argument)
    if not has_own_type and array.dtype == float and _may_be_rounded_integers(value, array):
        array = np.array(value, object)
    if array.dtype == object:
        array = _from_objects(array, argument)
    dtype = _native_type(array.dtype, argument)
    return array if array.dtype == dtype and array.flags.aligned else copied(array, dtype), has_own_type


def shape_of(value: Any, argument: str) -> Any:
    """Of the array that `value` is or stands for. A column of vectors has a shape of its own."""
    dtype = getattr(value, "dtype", None)
    is_own = (
        hasattr(value, "shape") and package_of(value) not in TABLE_LIBRARIES and dtype is not np.dtype(object)
    )
    return tuple(value.shape) if is_own else as_array(value, argument)[0].shape


def _may_be_rounded_integers(value: Any, array: NDArray[Any]) -> bool:
    """NumPy makes floats of signed and unsigned integers together."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return np.asarray(value).dtype.kind in "iu" and bool(np.abs(array).max(initial=0) >= MAX_EXACT)


def copied(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """A copy in the same order of memory, made in short runs so that Ctrl-C can stop it."""
    if array.size <= _RUN:
        return array.astype(dtype)
    copy = np.empty_like(array, dtype)
    with np.nditer(
        [array, copy], ["external_loop", "buffered"], [["readonly"], ["writeonly"]], buffersize=_RUN
    ) as pairs:
        for run, place in pairs:
            place[...] = run
    return copy


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """With float32 for `BFLOAT16`, which NumPy can't convert."""
    if array.dtype != BFLOAT16:
        return array
    return np.asarray(array.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)


def _native_type(dtype: np.dtype[Any], argument: str) -> np.dtype[Any]:
    if dtype.name == "bfloat16" or dtype == BFLOAT16:
        return dtype
    if dtype.kind in "biufc" and dtype.isbuiltin != 2:
        widest = np.dtype(complex if dtype.kind == "c" else float)
        return dtype.newbyteorder("=") if dtype.itemsize <= widest.itemsize else widest
    if dtype.isbuiltin == 2 and np.can_cast(dtype, np.float32):  # such as 8-bit floats
        return np.dtype(np.float32)
    raise TypeError(f"{argument} must hold numbers, not {'text' if dtype.kind in 'SUT' else dtype}")


def _from_objects(array: NDArray[np.object_], argument: str) -> NDArray[Any]:
    """NumPy alone would parse text, and refuse pandas's NA."""
    kinds = set(map(type, array.flat))
    if array.ndim == 1 and any(issubclass(kind, np.ndarray | list | tuple) for kind in kinds):
        return _from_vectors(array, argument)
    missing = {kind for kind in kinds if kind.__name__ in ("NoneType", "NAType")}
    for kind in kinds - missing:
        if not issubclass(kind, numbers.Number | np.bool_) or issubclass(kind, np.timedelta64):
            raise TypeError(f"{argument} must hold numbers, not {kind.__name__}")
    if missing:
        array = np.where(np.vectorize(lambda item: type(item) in missing)(array), np.nan, array)
    elif all(issubclass(kind, numbers.Integral) for kind in kinds):
        array = np.asarray(np.frompyfunc(int, 1, 1)(array), object)  # NumPy 1 compares its own as floats
        low, high = array.min(initial=0), array.max(initial=0)
        for exact in map(np.iinfo, (np.int64, np.uint64)):
            if exact.min <= low and high <= exact.max:
                return array.astype(exact.dtype)
    is_complex = any(issubclass(kind, complex | np.complexfloating) for kind in kinds)
    try:
        return array.astype(complex if is_complex else float)
    except OverflowError:
        raise ValueError(f"{argument} holds a number too large for float64") from None


def _from_vectors(column: NDArray[np.object_], argument: str) -> NDArray[Any]:
    lengths = [
        len(vector) if isinstance(vector, list | tuple) or np.ndim(vector) else None for vector in column
    ]
    if len(set(lengths)) > 1:
        row = next(row for row, length in enumerate(lengths) if length != lengths[0])
        first, other = (
            "no vector" if length is None else f"{length} values" for length in (lengths[0], lengths[row])
        )
        raise ValueError(f"{argument} must be rectangular, but row 0 has {first} and row {row} has {other}")
    # Arrow's lists of lists are columns themselves.
    rows = [
        _from_objects(row, argument) if getattr(row, "dtype", None) == np.dtype(object) else row
        for row in column
    ]
    return as_array(rows, argument)[0]


def as_number(value: Any, argument: str) -> tuple[complex, bool]:
    """The number, and whether its type is complex."""
    array, _ = as_array(value, argument)
    if array.ndim:
        raise TypeError(f"{argument} must be one number, not {type(value).__name__}")
    return complex(widened(array)), array.dtype.kind == "c"


def require_writable(out: NDArray[Any], argument: str) -> None:
    if hasattr(out, "mask"):
        raise TypeError(f"{argument} must be a plain array, not a masked one")
    if not out.flags.writeable:
        raise ValueError(f"{argument} must be writable, but is read-only")
    require_apart(out, argument)
    if has_units(out):
        warn_of_units(argument)


def require_apart(out: Any, argument: str) -> None:
    extent = out.itemsize
    for stride, length in sorted(zip(map(abs, out.strides), out.shape, strict=True)):
        if 0 not in out.shape and length > 1 and stride < extent:
            raise ValueError(f"{argument} must keep its entries apart, but has strides {out.strides}")
        extent += stride * (length - 1)


def overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Exact for ordinary layouts, and true where finding out would take long."""
    return bool(np.may_share_memory(a, b, max_work=10_000))  # type: ignore[arg-type, unused-ignore]
