"""Turns what users pass into what the native module reads. Each native function is handed this module."""

import numbers
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy has no such type, and the native module takes this record for it.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)], align=True)
_HAS_NO_TYPE = (list, tuple, range, int, float, complex)


def as_array(value: Any, argument: str) -> tuple[NDArray[Any], bool]:
    """An aligned array of a native type, and whether that type is the caller's choice."""
    if value is None:
        raise TypeError(f"{argument} must hold numbers, not None")
    if hasattr(type(value), "tocsr") or hasattr(type(value), "todense"):
        raise TypeError(f"{argument} must be a dense array, not {type(value).__name__}, which is sparse")
    refuse_masked(value, argument)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{argument} must be rectangular: {error}") from None
    has_own_type = not isinstance(value, _HAS_NO_TYPE) or isinstance(value, np.generic)
    if not has_own_type and array.dtype == float and array.max(initial=0) >= 2.0**63:
        array = np.array(value, object)  # NumPy makes floats of integers on both sides of 2**63
    if array.dtype == object:
        array = _from_objects(array, argument)
    return np.require(array, _native_type(array.dtype, argument), "A"), has_own_type


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """With float32 for `BFLOAT16`, which NumPy can't convert."""
    if array.dtype != BFLOAT16:
        return array
    return np.asarray(array.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)


def refuse_masked(value: Any, argument: str) -> None:
    if _has_masked_entry(value):
        raise ValueError(f"{argument} has masked entries; fill them or leave them out first")


def _has_masked_entry(value: Any) -> bool:
    masked = sys.modules.get("numpy.ma")  # slow to import, and nothing is masked without it
    if masked is None:
        return False
    if isinstance(value, list | tuple):  # numpy.asarray would drop the masks of its rows
        return bool(value) and not np.isscalar(value[0]) and any(map(_has_masked_entry, value))
    return isinstance(value, masked.MaskedArray) and is_any_set(value.mask)


def is_any_set(mask: NDArray[Any]) -> bool:
    return any(map(np.any, runs(mask)))


def runs(array: NDArray[Any]) -> Any:
    """The values in short runs, so that Ctrl-C can stop a scan."""
    return np.nditer(array, ["external_loop", "buffered", "zerosize_ok"], buffersize=1 << 18)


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
    missing = {kind for kind in kinds if kind.__name__ in ("NoneType", "NAType")}
    for kind in kinds - missing:
        if not issubclass(kind, numbers.Number | np.bool_) or issubclass(kind, np.timedelta64):
            raise TypeError(f"{argument} must hold numbers, not {kind.__name__}")
    if missing:
        array = np.where(np.vectorize(lambda item: type(item) in missing)(array), np.nan, array)
    elif all(issubclass(kind, numbers.Integral) for kind in kinds):
        low, high = array.min(initial=0), array.max(initial=0)
        for exact in map(np.iinfo, (np.int64, np.uint64)):
            if exact.min <= low and high <= exact.max:
                return array.astype(exact.dtype)
    is_complex = any(issubclass(kind, complex | np.complexfloating) for kind in kinds)
    try:
        return array.astype(complex if is_complex else float)
    except OverflowError:
        raise ValueError(f"{argument} holds a number too large for float64") from None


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


def require_apart(out: Any, argument: str) -> None:
    extent = out.itemsize
    for stride, length in sorted(zip(map(abs, out.strides), out.shape, strict=True)):
        if 0 not in out.shape and length > 1 and stride < extent:
            raise ValueError(f"{argument} must keep its entries apart, but has strides {out.strides}")
        extent += stride * (length - 1)


def overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Exact for ordinary layouts, and true where finding out would take long."""
    return bool(np.may_share_memory(a, b, max_work=10_000))  # type: ignore[arg-type, unused-ignore]
