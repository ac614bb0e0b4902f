"""Seeds, and the options that may have one value for each row."""

import math
import operator
import os
import random
import sys
from functools import partial
from typing import Any

import numpy as np

from ._carriers import unmasked
from ._convert import as_array, widened

_LIMIT = 2**64

# Asking the system for each seed would take a third of a tiny call's time.
_SEEDS = random.Random()
fresh_seed = partial(_SEEDS.getrandbits, 64)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_SEEDS.seed)


def torch_bits(torch: Any, generator: Any, device: Any = "cpu") -> Any:
    """An int64 tensor. As an operation of PyTorch's, it is compiled, and obeys `vmap`'s `randomness`."""
    device = device if generator is None else generator.device
    return torch.randint(-(2**63), 2**63 - 1, (), generator=generator, device=device)


def is_instance(value: Any, module: str, kind: str) -> bool:
    """Without importing the module."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], kind, ()))


def is_fresh(seed: Any) -> bool:
    """Whether it, or a list's item, gives other bits on every call."""
    if isinstance(seed, list | tuple):
        return any(map(is_fresh, seed))
    if seed is None or isinstance(seed, np.random.Generator | np.random.RandomState):
        return True
    return is_instance(seed, "torch", "Generator") or is_instance(seed, "mindspore", "Generator")


def seed_bits(seed: Any) -> Any:
    """An integer for a generator, which gives up 64 bits."""
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        return int.from_bytes(seed.bytes(8), "little")
    if is_instance(seed, "torch", "Generator"):
        return int(torch_bits(sys.modules["torch"], seed).item()) % _LIMIT
    if is_instance(seed, "mindspore", "Generator"):
        # Its state is a seed and an offset, and on a CPU no public operator draws 64 bits from it.
        state = [int(word) % _LIMIT for word in seed._step(sys.modules["mindspore"].Tensor(1))]
        return int(np.random.SeedSequence(state).generate_state(1, np.uint64)[0])
    seed = unmasked(seed, "seed") if isinstance(seed, np.ndarray) else seed
    if not hasattr(seed, "__index__"):
        raise TypeError(f"seed must be an integer, a generator or None, not {type(seed).__name__}")
    return seed


def reals(value: Any, argument: str, off: float, rows: tuple[int, ...]) -> Any:
    if value is None or type(value) is float:
        return off if value is None else value
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        items = np.array(unmasked(value, argument), object)
        value = np.where(items == np.array(None), off, items)
    array = widened(as_array(value, argument)[0])
    if array.dtype.kind == "c":
        raise TypeError(f"{argument} must be real, not {array.dtype}")
    return float(array) if array.ndim == 0 else _fitted(array.astype(float), argument, rows)


def integers(value: Any, argument: str, rows: tuple[int, ...]) -> Any:
    if type(value) is int and 0 <= value < _LIMIT:
        return value
    value = unmasked(value, argument)
    if type(value) is np.ndarray and value.ndim and value.dtype.kind in "iu":
        value = np.maximum(value, 0) if argument == "top_k" else value
        if value.min(initial=0) >= 0:
            return _fitted(value.astype(np.uint64), argument, rows)
    # NumPy would make floats of a list with both small and large seeds.
    items = np.array(value, dtype=object)
    if items.ndim == 0:
        return _integer(items.item(), argument, "")
    firsts: Any = np.arange(items.size)
    if fits_rows(items.shape, rows) and all(type(length) is int for length in rows):
        places = np.indices((1,) * (len(rows) - items.ndim) + items.shape, sparse=True)
        firsts = sum(place * math.prod(rows[axis + 1 :]) for axis, place in enumerate(places))
    checked = [
        _integer(item, argument, f" in row {row}") for row, item in zip(firsts.flat, items.flat, strict=True)
    ]
    return _fitted(np.array(checked, np.uint64).reshape(items.shape), argument, rows)


def _integer(value: Any, argument: str, place: str) -> int:
    if value is None and argument in ("seed", "top_k"):
        return fresh_seed() if argument == "seed" else 0
    value = seed_bits(value) if argument == "seed" else value
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise TypeError(f"{argument} must be an integer, not {type(value).__name__}{place}")
    number = operator.index(value)
    if argument == "top_k":
        return number if 0 < number < _LIMIT else 0
    if not 0 <= number < _LIMIT:
        most = "2**53" if argument == "num_samples" else "2**64 - 1"
        raise ValueError(f"{argument} must be from 0 to {most}, not {number}{place}")
    return number


def fits_rows(shape: tuple[int, ...], rows: tuple[int, ...]) -> bool:
    """Whether it broadcasts to them. Unlike NumPy, this takes symbolic lengths."""
    pairs = zip(reversed(shape), reversed(rows), strict=False)
    return len(shape) <= len(rows) and all(own == length or own == 1 for own, length in pairs)


def _fitted(values: Any, argument: str, rows: tuple[int, ...]) -> Any:
    if not fits_rows(values.shape, rows):
        raise ValueError(
            f"{argument} must be a scalar or have one value for each row, {rows}, or broadcast to that; "
            f"not {values.shape}"
        )
    return values


def flattened(value: Any, rows: tuple[int, ...]) -> Any:
    """A checked option as the native module takes it: an array has each row's value, in C order."""
    if type(value) is not np.ndarray:
        return value
    return (value if value.shape == rows else np.broadcast_to(value, rows)).ravel()
