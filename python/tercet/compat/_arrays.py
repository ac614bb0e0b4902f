"""What the adapters share, so that errors name the peer's arguments."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._carriers import unmasked
from .._convert import as_array


def as_real(value: Any, argument: str) -> NDArray[Any]:
    array, _ = as_array(value, argument)
    if array.dtype.kind == "c":
        raise TypeError(f"{argument} must be real, not {array.dtype}")
    return array


def bare_rows(value: Any, argument: str) -> Any:
    """Without mask or units, and a column of vectors as a matrix. Anything else is left as it is."""
    rows = unmasked(value, argument)
    if hasattr(type(rows), "__array__") and len(getattr(rows, "shape", [0])) == 1:
        column = np.asarray(rows)
        if column.dtype == object and column.ndim == 1:
            return as_array(column, argument)[0]
    return rows


def require_rows(**matrices: NDArray[Any]) -> None:
    """The peers take no batches: each argument is 2-D, and all are equally wide."""
    for argument, matrix in matrices.items():
        if matrix.ndim != 2:
            raise ValueError(f"{argument} must be 2-D, a row for each point, but has shape {matrix.shape}")
    widths = [matrix.shape[1] for matrix in matrices.values()]
    if len(set(widths)) > 1:
        names, counts = " and ".join(matrices), " and ".join(map(str, widths))
        raise ValueError(f"{names} must have the same number of columns, not {counts}")
