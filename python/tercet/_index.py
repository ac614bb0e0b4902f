"""Rows that are kept for many searches."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from functools import partial
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from . import _convert, _native
from ._convert import BFLOAT16, MAX_EXACT, as_array, widened
from ._distance import Nearest, Within
from ._frameworks import Array, ArrayLike, library_of, untranslated, unwrapped
from ._frameworks.library import Library
from ._operators import OPERATORS
from ._progress import Progress, reporting

_NO_GRADIENT = (
    "an Index's distances have no gradient; "
    "for the same ones with a gradient, use tercet.paired(x[..., None, :], index.rows(indices)) "
    "with the index's options"
)
# A named tuple's own constructor is Python code, which the search of one query would notice.
_named = tuple.__new__


class Index:
    """A copy of the rows `y`, `(R, M)`, kept for many exact searches. Rows can be added and removed.

    It gives bit for bit what `nearest` and `within` give for the same rows with the removed ones masked. The
    options are theirs, but a default `V` or `VI` is estimated once, from `y`. Any number of threads may
    search while one makes changes. It pickles and copies.

    >>> index = Index([[0, 0], [3, 4]])
    >>> index.add([[3, 3], [9, 9]])
    array([2, 3])
    >>> index.remove(1)
    >>> index.nearest([3, 5])
    Nearest(distances=array([2.]), indices=array([2]))
    """

    __module__ = "tercet"  # what pickles name, so that the private modules may move
    __slots__ = ("__weakref__", "_kept")

    @untranslated
    def __init__(
        self,
        y: ArrayLike,
        *,
        p: float = 2.0,
        metric: str | None = None,
        w: ArrayLike | None = None,
        V: ArrayLike | None = None,
        VI: ArrayLike | None = None,
        boxsize: ArrayLike | None = None,
    ) -> None:
        def build(_: Library | None, y: Any, **options: Any) -> _native.Index:
            rows, has_own_type = as_array(y, "y")
            if not has_own_type and rows.dtype.kind in "biu":
                rows = rows.astype(np.float64)
            return _native.Index({"y": rows, "metric": metric, **options}, _convert)

        self._kept: _native.Index = _with_values(build, y=y, p=p, w=w, V=V, VI=VI, boxsize=boxsize)

    def nearest(
        self,
        x: ArrayLike,
        k: SupportsIndex = 1,
        *,
        largest: bool | None = None,
        radius: float | None = None,
        y_mask: ArrayLike | None = None,
        progress: Progress = False,
    ) -> Nearest:
        """The `k` rows closest to each row of `x`, `(..., M)`, as distances and row numbers, `(..., k)`.

        `k` may exceed the index's length: a slot with no neighbour has the number -1. The options are those
        of `tercet.nearest`, and `y_mask` has an entry for every row number that has been given out.

        >>> Index([[0], [3], [5]]).nearest([[4]], 3, y_mask=[True, False, True])
        Nearest(distances=array([[ 1.,  4., inf]]), indices=array([[ 2,  0, -1]]))
        """
        if (
            type(x) is ndarray
            and progress is False
            and (y_mask is None or type(y_mask) is ndarray)
            and (radius is None or type(radius) is float)
        ):
            return _named(Nearest, self._kept.nearest(x, y_mask, None, radius, k, largest))
        return Nearest(*self._search("nearest", progress, x, y_mask, radius, k, largest))

    def within(
        self, x: ArrayLike, radius: float, *, y_mask: ArrayLike | None = None, progress: Progress = False
    ) -> Within:
        """The pairs of a row of `x`, `(P, M)` or `(M,)`, and a row of the index that are within `radius`.

        >>> Index([[0], [3], [5]]).within([4], 1)
        Within(distances=array([1., 1.]), indices=array([1, 2]), indptr=array([0, 2]))
        """
        if (
            type(x) is ndarray
            and progress is False
            and (y_mask is None or type(y_mask) is ndarray)
            and type(radius) is float
        ):
            return _named(Within, self._kept.within(x, y_mask, None, radius))
        return Within(*self._search("within", progress, x, y_mask, radius))

    @untranslated
    def _search(
        self, name: str, progress: Progress, x: Any, y_mask: Any, radius: Any, *options: Any
    ) -> Sequence[Any]:
        def search(library: Library | None, **values: Any) -> Sequence[Any]:
            single = library and library.is_single(OPERATORS["cdist"], [x, np.empty(0, self._stored_type())])
            arguments = values["x"], values["y_mask"], single, values["radius"], *options
            results = reporting(progress, name, partial(getattr(self._kept, name), *arguments))
            if library is None:
                return results
            distances, *indices = (library.from_numpy(result, x) for result in results)
            for source in filter(library.owns, (x, radius)):
                distances = library.refusing_gradient(distances, source, _NO_GRADIENT)
            return distances, *indices

        found: Sequence[Any] = _with_values(search, x=x, y_mask=y_mask, radius=radius)
        return found

    @untranslated
    def add(self, rows: ArrayLike) -> Array:
        """Appends `rows`, `(N, M)`, and gives their int64 numbers. One row, `(M,)`, gives one number.

        Values are rounded to the index's type if that is a float type. Any other loss is an error.

        >>> Index([[0, 0]]).add([[1, 1], [2, 2]])
        array([1, 2])
        """

        def add(library: Library | None, **values: Any) -> Array:
            array, width = as_array(values["rows"], "rows")[0], self._kept.shape[1]
            if array.shape == (0,) and width:  # an empty list
                array = array.reshape(0, width)
            if array.dtype == float and self.dtype.kind in "iu":
                _require_unrounded(values["rows"], array)
            matrix = array[None] if array.ndim == 1 else array
            first = self._kept.add(matrix)
            numbers = np.arange(first, first + len(matrix), dtype=np.int64).reshape(array.shape[:-1])
            return numbers[()] if library is None else library.from_numpy(numbers, rows)

        return _with_values(add, rows=rows)

    @untranslated
    def remove(self, numbers: ArrayLike) -> None:
        """Removes the rows with these numbers, or this number. No row is renumbered.

        If one is unknown, removed or repeated, it is a `ValueError`, and none is removed.

        >>> index = Index([[0], [1], [2]])
        >>> index.remove([0, 2])
        >>> len(index), index.shape
        (1, (3, 1))
        """
        _with_values(lambda _, numbers: self._kept.remove(_row_numbers(numbers).ravel()), numbers=numbers)

    def numbers(self) -> NDArray[np.int64]:
        """The numbers of the rows that remain, ascending.

        >>> Index([[7], [8]]).numbers()
        array([0, 1])
        """
        return self._kept.numbers()

    @untranslated
    def rows(self, numbers: ArrayLike) -> Array:
        """Copies of the rows with these numbers, `(...)`, as `(..., M)`, in an array of the numbers' library.

        >>> Index([[7, 7], [8, 9]]).rows(1)
        array([8., 9.])
        """

        def read(library: Library | None, **values: Any) -> Array:
            wanted, stored = _row_numbers(values["numbers"]), self._stored_type()
            rows = self._kept.rows(wanted.ravel()).view(stored).reshape(*wanted.shape, self._kept.shape[1])
            if library is None:
                return widened(rows.view(self.dtype))
            copies = library.from_numpy(widened(rows), numbers)
            if stored != BFLOAT16:
                return copies
            return library.cast(copies, getattr(sys.modules[library.name], "bfloat16", "bfloat16"))

        return _with_values(read, numbers=numbers)

    def save(self, path: str | bytes | os.PathLike[Any]) -> None:
        """Replaces the file, whole or not at all, with the remaining rows, their numbers and the options."""
        self._kept.save(_path(path))

    @classmethod
    def load(cls, path: str | bytes | os.PathLike[Any], mmap: bool = False) -> Self:
        """Reads what `save` wrote. A damaged file, or one of a newer format, is a `ValueError`.

        Args:
            mmap: Whether the rows stay in the file. The index never writes to it, and nothing but `save` may
                change it meanwhile.
        """
        return cls._around(_native.Index.load(_path(path), mmap, _convert))

    @property
    def shape(self) -> tuple[int, int]:
        """How many row numbers have been given out, and how many columns a row has."""
        return self._kept.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that the rows are kept in. bfloat16 is that of `ml_dtypes`, if it is installed."""
        if self._kept.dtype == "bfloat16":
            with suppress(ImportError):
                import ml_dtypes

                named: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
                return named
        return self._stored_type()

    @property
    def metric(self) -> str:
        """The metric's own name, whichever alias was given."""
        return self._kept.metric

    @property
    def p(self) -> float:
        """Minkowski's order. It is 2 under any other metric."""
        return self._kept.p

    def __len__(self) -> int:
        """How many rows remain."""
        return len(self._kept)

    def __repr__(self) -> str:
        metric = f"p={self.p:g}" if self.metric == "minkowski" else self.metric
        rows = f"{len(self)} row{'s' * (len(self) != 1)}"
        return f"<tercet.Index of {rows} of {self.shape[1]} {self._kept.dtype}, {metric}>"

    def __copy__(self) -> Self:
        """The two change apart, and share the memory of the rows that both have."""
        return self._around(self._kept.copy())

    def __deepcopy__(self, memo: Any) -> Self:
        return self.__copy__()

    def __getstate__(self) -> bytes:
        return self._kept.to_bytes()

    def __setstate__(self, state: bytes) -> None:
        self._kept = _native.Index.from_bytes(state, _convert)

    @classmethod
    def _around(cls, kept: _native.Index) -> Self:
        index = cls.__new__(cls)
        index._kept = kept
        return index

    def _stored_type(self) -> np.dtype[Any]:
        return BFLOAT16 if self._kept.dtype == "bfloat16" else np.dtype(self._kept.dtype)


def _with_values(function: Callable[..., Any], **arguments: Any) -> Any:
    """Calls `function` with the arguments' library, or None, and with NumPy's views of its arrays."""
    library = library_of(arguments.values())
    if library is None:
        return function(None, **arguments)
    arguments = {argument: unwrapped(library, value) for argument, value in arguments.items()}
    return library.call_outside("an Index", function, arguments)


def _require_unrounded(rows: Any, array: NDArray[np.float64]) -> None:
    """A list or a table of mixed types has become float64 on the way."""
    if getattr(rows, "dtype", object) != array.dtype and (np.abs(array) >= MAX_EXACT).any():
        raise ValueError(
            "rows has mixed types and values past 2**53, which may have been rounded; "
            "give it one integer type first"
        )


def _row_numbers(numbers: Any) -> NDArray[np.uintp]:
    array, _ = as_array(list(numbers) if isinstance(numbers, Set) else numbers, "numbers")
    if array.size == 0:
        return np.empty(array.shape, np.uintp)
    if array.dtype.kind not in "iu":
        advice = "; numpy.flatnonzero gives those of a mask" * (array.dtype.kind == "b")
        raise TypeError(f"numbers must be integers of up to 64 bits, not {array.dtype}{advice}")
    if (least := array.min()) < 0:
        cause = "marks a slot with no neighbour" if least == -1 else "is negative"
        raise ValueError(f"numbers must be those of the index's rows, but {least} {cause}")
    return array.astype(np.uintp, order="C")


def _path(path: Any) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path must be a string or a path, not {type(path).__name__}")
    return os.fsdecode(path)
