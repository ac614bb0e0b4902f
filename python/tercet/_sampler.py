"""A sampler that builds its table once, and its stored form."""

import pickle
import zlib
from typing import Any, SupportsIndex

import numpy as np

from . import _convert, _native
from ._convert import as_array, copied, widened
from ._frameworks import Array, ArrayLike, library_named, library_of, tracing_library, untranslated
from ._frameworks.library import Library, frozen_seed
from ._operators import OPERATORS
from ._per_row import is_fresh, seed_bits

_FORMAT = 1


def _checksum(state: dict[str, Any]) -> int:
    words = [state["dtype"], *map(str, state["shape"]), *([state["library"]] if "library" in state else [])]
    return zlib.crc32(state["weights"], zlib.crc32(" ".join(words).encode()))


def _to_numpy(library: Library | None, value: Any, argument: str) -> Any:
    if library is None or not library.owns(value):
        return value
    if library.name == "dask.array":
        raise ValueError(
            f"{argument} of a WeightedSampler must be in memory, not a Dask array; "
            "compute it first, or use multinomial, which takes Dask arrays"
        )
    if library.is_recorded(OPERATORS["multinomial"], [value]):
        raise ValueError(f"{argument} of a WeightedSampler can't be compiled or transformed; use multinomial")
    return library.to_numpy(value, argument)


class WeightedSampler:
    """Draws what `multinomial` draws with replacement, from a table that is built once.

    It keeps a copy of the weights, may be shared between threads, and pickles. Its draws belong to the
    weights' library.

    >>> WeightedSampler([1, 0, 3]).sample(5, seed=2)
    array([2, 0, 2, 2, 2])
    """

    __module__ = "tercet"  # what pickles name, so that the private modules may move
    __slots__ = ("_library", "_tables", "_weights")

    def __init__(self, weights: ArrayLike) -> None:
        library = library_of([weights])
        self._library = library and library.name
        array = widened(as_array(_to_numpy(library, weights, "weights"), "weights")[0])
        if array.dtype.kind == "c":
            raise TypeError(f"weights must be real, not {array.dtype}")
        self._weights = copied(array, "<f4" if np.can_cast(array.dtype, "f4") else "<f8")
        self._tables = _native.Tables(self._weights, _convert)

    def sample(self, num_samples: SupportsIndex, seed: Any = None, *, step: SupportsIndex = 0) -> Array:
        """`(..., num_samples)` int64 indices. `seed` and `step` are as in `multinomial`."""
        is_plain = type(seed) is int or (seed is None and tracing_library() is None)
        if is_plain and self._library is None and type(step) is int:
            return self._tables.sample(num_samples, seed, step)
        return self._sample(num_samples, seed, step)

    @untranslated
    def _sample(self, num_samples: SupportsIndex, seed: Any, step: Any) -> Array:
        if type(seed) is not int and tracing_library() and is_fresh(seed):
            raise frozen_seed()
        library = library_named(self._library) if self._library else library_of([seed, step])
        if library is None:
            return self._tables.sample(
                num_samples, seed if seed is None or type(seed) is int else seed_bits(seed), step
            )
        seed, step = _to_numpy(library, library.seed(seed, [seed]), "seed"), _to_numpy(library, step, "step")
        return library.from_numpy(self._tables.sample(num_samples, seed, step))

    def __repr__(self) -> str:
        return f"<tercet.WeightedSampler of weights with shape {self._weights.shape}>"

    def __getstate__(self) -> dict[str, Any]:
        dtype, shape, weights = self._weights.dtype.str, self._weights.shape, self._weights.tobytes()
        state = {"format": _FORMAT, "dtype": dtype, "shape": shape, "weights": weights}
        state |= {"library": self._library} if self._library else {}
        return state | {"crc32": _checksum(state)}

    def __setstate__(self, state: Any) -> None:
        try:
            if state["format"] > _FORMAT:
                raise _Unreadable(
                    f"this WeightedSampler was pickled in format {state['format']}, by a newer tercet; "
                    f"this one reads formats up to {_FORMAT}"
                )
            dtype, shape, weights = state["dtype"], state["shape"], state["weights"]
            if state["format"] != _FORMAT or state["crc32"] != _checksum(state):
                raise ValueError("its format or checksum is wrong")
            WeightedSampler.__init__(self, np.frombuffer(weights, dtype).reshape(shape))
            self._library = state.get("library")
        except _Unreadable:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise _Unreadable(f"this pickled WeightedSampler is damaged: {error!r}") from None


class _Unreadable(pickle.UnpicklingError, ValueError):
    """Callers who guard a load catch one or the other."""
