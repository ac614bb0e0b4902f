"""The sampling operators. Seeds and steps are operands, so that a compiled program can change them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._convert import as_array
from .._native import DeviceArray
from .._per_row import integers, is_fresh, reals, seed_bits
from .operator import Operator, Options, Spec, require

_ARRAYS = (np.ndarray, DeviceArray)
# The operands of sample_logits that may have a value for each row. A real one has its neutral value.
_PER_ROW = {"temperature": 1.0, "top_k": None, "top_p": 1.0, "min_p": 0.0, "seed": None, "step": None}


def _multinomial(
    native: Any, *operands: Any, num_samples: Any, replacement: Any, dtype: Any, queue: Any = None
) -> Any:
    """A compiler's options are typed, so there "" stands for None."""
    input, seed, step, first_row = operands
    dtype = None if isinstance(dtype, str) and not dtype else dtype
    return native(
        input,
        seed,
        step,
        first_row,
        num_samples=num_samples,
        replacement=replacement,
        dtype=dtype,
        queue=queue,
    )


def _prepare_multinomial(
    library: Any, operands: Sequence[Any], options: Options
) -> tuple[Sequence[Any], Options]:
    input, seed, step, first_row = operands
    if library is None:
        return (input, seed if seed is None else seed_bits(seed), step, first_row), options
    dtype = options["dtype"]
    try:
        options = options | {"dtype": "" if dtype is None else library.type_name(dtype)}
    except TypeError:
        raise TypeError(f"dtype must be int32 or int64, not {dtype!r}") from None
    counters = library.seed(seed, operands), step, first_row
    return (input, *map(_counter, counters, ("seed", "step", "first_row"))), options


def _counter(value: Any, argument: str) -> Any:
    """Checks a Python number now: made an array for a compiler, it would get an error about arrays."""
    return integers(value, argument, ()) if isinstance(value, int | float) else value


def _is_whole(spec: Spec | None, rows: tuple[int, ...] = ()) -> bool:
    return spec is not None and "int" in spec.dtype and spec.shape in ((), rows)


def _multinomial_results(specs: Sequence[Any], options: Options) -> list[Spec]:
    shape, count = specs[0].shape, options["num_samples"]
    require(len(shape) >= 1 and count >= 0 and all(map(_is_whole, specs[1:])))
    require(options["dtype"] in ("", "int32", "int64"))
    return [Spec((*shape[:-1], count), options["dtype"] or ("int64" if shape[-1] > 2**31 else "int32"))]


def _checked(value: Any, argument: str, rows: tuple[int, ...]) -> Any:
    if type(value) is DeviceArray:
        return value
    if (off := _PER_ROW[argument]) is not None:
        return reals(value, argument, off, rows)
    return None if value is None and argument == "seed" else integers(value, argument, rows)


def _sample_logits(native: Any, logits: Any, *operands: Any, queue: Any = None) -> Any:
    logits = logits if type(logits) in _ARRAYS else as_array(logits, "logits")[0]
    rows = logits.shape[:-1]
    checked = [_checked(value, argument, rows) for value, argument in zip(operands, _PER_ROW, strict=False)]
    flat = [value.ravel() if type(value) is np.ndarray else value for value in checked]
    return native(logits, *flat, operands[-1], queue=queue)


def _row_seeds(library: Any, seed: Any, operands: Sequence[Any]) -> Any:
    """Draws those of a list that are fresh."""
    if isinstance(seed, list | tuple):
        return [_row_seeds(library, item, operands) for item in seed]
    if not is_fresh(seed):
        return seed
    seed = library.seed(seed, operands)
    library.refuse_freezing()
    return seed.item() if library.owns(seed) else seed


def _prepare_logits(library: Any, operands: Sequence[Any], options: Options) -> tuple[Sequence[Any], Options]:
    if library is None:
        return operands, options
    logits, *per_row, seed, step, first_row = operands
    logits = logits if library.owns(logits) else as_array(logits, "logits")[0]
    rows = (library.spec(logits) if library.owns(logits) else logits).shape[:-1]
    if isinstance(seed, list | tuple):
        seed = _row_seeds(library, seed, operands)
    elif not isinstance(seed, np.ndarray):
        seed = library.seed(seed, operands, rows)
    checked = [
        value if library.owns(value) else _checked(value, argument, rows)
        for value, argument in zip([*per_row, seed, step], _PER_ROW, strict=True)
    ]
    return (logits, *checked, _counter(first_row, "first_row")), options


def _logits_results(specs: Sequence[Any], _: Options) -> list[Spec]:
    rows = specs[0].shape[:-1]
    require(len(specs[0].shape) >= 1 and _is_whole(specs[-1]))
    for spec, argument in zip(specs[1:], _PER_ROW, strict=False):
        is_real = spec.shape in ((), rows) and "complex" not in spec.dtype
        require(_is_whole(spec, rows) if _PER_ROW[argument] is None else is_real)
    return [Spec(rows, "int64")]


OPERATORS = (
    Operator(
        "multinomial",
        ("input", "seed", "step", "first_row"),
        {"num_samples": int, "replacement": bool, "dtype": str},
        _multinomial_results,
        _prepare_multinomial,
        may_wait=True,
        wrapper=_multinomial,
    ),
    Operator(
        "sample_logits",
        ("logits", *_PER_ROW, "first_row"),
        {},
        _logits_results,
        _prepare_logits,
        may_wait=True,
        wrapper=_sample_logits,
    ),
)
