"""Takes masks and units off whatever carries them, without importing the libraries that do."""

import sys
import warnings
from collections import UserList, deque
from collections.abc import Iterable
from itertools import chain
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_] | None

_BARE = (type(None), int, float, complex, bool, str)
_SEQUENCES = (list, tuple, deque, UserList)
_UNIT_LIBRARIES = ("astropy", "pint", "unyt", "quantities")
# Their gaps are NaN, and their own types say more than NumPy's: time zones, and integers with gaps.
TABLE_LIBRARIES = ("pandas", "pyarrow", "polars")
_MAX_DIMENSIONS = 64


def package_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def unmasked(value: Any, argument: str) -> Any:
    """`split_mask`, for an argument that has no use for a mask."""
    value, mask = split_mask(value, argument)
    if mask is not None:
        raise ValueError(f"{argument} has masked entries; fill them or leave them out first")
    return value


def split_mask(value: Any, argument: str) -> tuple[Any, Mask]:
    """The value without mask or units, and the mask if any of it is set. A list stays a list."""
    if type(value) in _BARE or (type(value) is np.ndarray and value.dtype != object):
        return value, None
    if isinstance(value, _SEQUENCES):
        return _split_items(value, argument) if _may_hold_carriers(value) else (value, None)
    if has_units(value):
        warn_of_units(argument)
        value = without_units(value)
    if not _may_carry(type(value)):
        return value, None
    if package_of(value) in TABLE_LIBRARIES and getattr(value, "dtype", None) is not np.dtype(object):
        return value, None
    if package_of(value) == "xarray" and hasattr(type(value), "data"):
        return split_mask(value.data, argument)
    # Dask's own conversion drops masks.
    array = np.asanyarray(value.compute() if package_of(value) == "dask" else value)
    flags = np.asarray(getattr(array, "mask", False))
    mask: Mask = flags if flags.dtype == bool and any(map(np.any, runs(flags))) else None
    array = np.asarray(array)
    if array.dtype == object and mask is None and _may_hold_carriers(array.ravel()):
        items, mask = (
            _split_items(array.tolist(), argument) if array.ndim else split_mask(array.item(), argument)
        )
        array = rectangular(items, argument)
    return array, mask


def _may_carry(kind: type) -> bool:
    return hasattr(kind, "__array__") and not issubclass(kind, np.generic)


def _may_hold_carriers(items: Iterable[Any]) -> bool:
    """Looks at the types of one depth at a time, which costs a fraction of a conversion."""
    for depth in range(_MAX_DIMENSIONS):
        level = items
        for _ in range(depth):
            level = chain.from_iterable(level)
        kinds = set(map(type, level))
        sequences = {kind for kind in kinds if issubclass(kind, _SEQUENCES)}
        if any(map(_may_carry, kinds - {np.ndarray})) or (sequences and kinds - sequences - {*_BARE}):
            return True
        if sequences != kinds or not kinds:  # the last depth, or a ragged one, which is refused later
            break
    return False


def _split_items(items: Iterable[Any], argument: str) -> tuple[list[Any], Mask]:
    """A masked number becomes None, which goes with dates too."""
    parts = [split_mask(item, argument) for item in items]
    values = [
        (value[()] if mask is None else None) if type(value) is np.ndarray and not value.ndim else value
        for value, mask in parts
    ]
    first = next((mask for _, mask in parts if mask is not None), None)
    if first is None:
        return values, None
    clear = np.zeros_like(first)
    return values, rectangular([clear if mask is None else mask for _, mask in parts], argument)


def rectangular(value: Any, argument: str) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{argument} must be rectangular: {error}") from None


def runs(array: NDArray[Any]) -> Any:
    """The values in short runs, so that Ctrl-C can stop a scan."""
    return np.nditer(array, ["external_loop", "buffered", "zerosize_ok"], buffersize=1 << 18)


def has_units(value: Any) -> bool:
    """Text, such as a netCDF attribute, is only a label."""
    if sys.modules.keys().isdisjoint(_UNIT_LIBRARIES):
        return False
    under_mask = value.data if package_of(value) == "numpy" and hasattr(value, "mask") else None
    owners = value, getattr(value, "dtype", None), under_mask
    units = (getattr(owner, name, None) for owner in owners for name in ("unit", "units"))
    return any(package_of(unit) in _UNIT_LIBRARIES for unit in units)


def without_units(value: Any) -> Any:
    """A mask stays on."""
    if package_of(value) == "pandas":  # a column of pint's
        return getattr(value, "array", value).quantity.magnitude
    names = [name for name in ("magnitude", "value") if hasattr(type(value), name)]
    return getattr(value, names[0]) if names else value


def warn_of_units(argument: str) -> None:
    """Once for a public call, however many arguments have units and however often each is converted."""
    frame: FrameType | None = sys._getframe()
    call, depth, level = sys._getframe(), 1, 1
    while frame:
        if frame.f_globals.get("__name__", "").partition(".")[0] == "tercet":
            call, level = frame, depth
        frame, depth = frame.f_back, depth + 1
    # The note lasts as long as the call's frame does, so a call without units pays nothing.
    if "has warned of units" not in call.f_locals:
        call.f_locals["has warned of units"] = True
        message = f"{argument} has units, which tercet ignores; convert the arguments to matching units first"
        warnings.warn(message, UserWarning, stacklevel=level + 1)
