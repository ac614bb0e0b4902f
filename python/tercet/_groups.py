"""Numbers the labels of a long table's groups, unless they are integers already."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._carriers import package_of, rectangular, unmasked
from ._dates import is_missing


def coded(groups: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """An integer for each row, and unless these are the labels, the label that each stands for."""
    codes, names = _categories(unmasked(groups, "groups"))
    if codes.ndim != 1:
        raise ValueError(f"groups must have 1 dimension, not shape {codes.shape}")
    if names is not None and codes.min(initial=0) < 0:
        raise ValueError(
            f"groups has a missing label at index {codes.argmin()}; fill it or leave the row out"
        )
    return codes, names


def _categories(groups: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """With names, a missing label has the code -1."""
    dtype: Any = getattr(groups, "dtype", None)
    if hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type"):
        groups = getattr(groups, "array", groups).__arrow_array__()
    if hasattr(getattr(groups, "type", None), "index_type"):  # Arrow's dictionaries
        whole = groups.unify_dictionaries().combine_chunks() if hasattr(groups, "chunks") else groups
        return _distinct(np.asarray(whole.indices.cast("int64").fill_null(-1)), np.asarray(whole.dictionary))
    if type(dtype).__name__ == "Enum":  # Polars's
        return np.asarray(groups.to_physical().cast(int).fill_null(-1)), np.asarray(dtype.categories)
    if package_of(dtype) == package_of(groups) == "pandas":
        codes, names = sys.modules["pandas"].factorize(groups, sort=True)
        codes, names = np.asarray(codes), np.asarray(names)
        return _distinct(codes, names) if hasattr(dtype, "pyarrow_dtype") else (codes, names)

    array = rectangular(groups, "groups")
    if isinstance(groups, list | tuple) and array.dtype.kind not in "biu":
        items = np.array(groups, object)  # NumPy makes text of a NaN among text, and floats of huge integers
        array = (
            items
            if array.ndim == 1 and len(array)
            else array.astype(np.int64 if not array.size else array.dtype)
        )
    if (
        array.ndim != 1
        or array.dtype.kind in "bi"
        or (array.dtype.kind == "u" and array.max(initial=0) < 2**63)
    ):
        return array, None
    if array.dtype == object or hasattr(array.dtype, "na_object"):
        return _of_objects(array.astype(object, copy=False))
    names, codes = np.unique(array, return_inverse=True)
    return np.where(array == array, codes, -1), names


def _distinct(codes: NDArray[Any], names: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Arrow's categories may repeat, or be missing."""
    firsts: dict[Any, int] = {}
    own = [
        -1 if is_missing(name) or name != name else firsts.setdefault(name, code)
        for code, name in enumerate(names)
    ]
    return codes if len(firsts) == len(names) else np.array([*own, -1])[codes], names


def _of_objects(array: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Only the distinct ones are sorted."""
    try:
        codes = dict.fromkeys(array, -1)
        names = sorted(label for label in codes if not is_missing(label) and label == label)
    except TypeError as error:
        raise TypeError(f"groups must hold labels of one kind, which can be sorted: {error}") from None
    codes.update(zip(names, range(len(names)), strict=True))
    return np.fromiter(map(codes.__getitem__, array), np.int64, len(array)), np.fromiter(
        names, object, len(names)
    )


@contextmanager
def naming(names: NDArray[Any] | None) -> Iterator[None]:
    """Puts a group's label in the place of its code, in the native module's errors."""
    try:
        yield
    except ValueError as error:
        if names is None or not (found := re.fullmatch(r"(x .* in group )(\d+)(;.*)", str(error))):
            raise
        raise ValueError(f"{found[1]}{str(names[int(found[2])])!r}{found[3]}") from None
