"""The sampling operators. Seeds and steps are operands, so that a compiled program can change them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from .._convert import as_array
from .._native import DeviceArray
from .._per_row import fits_rows, flattened, integers, is_fresh, reals, seed_bits
from .formula import Formula
from .operator import Operator, Options, Spec, float_type, require

_ARRAYS = (np.ndarray, DeviceArray)
# The operands of sample_logits that may have a value for each row. A real one has its neutral value.
_PER_ROW = {"temperature": 1.0, "top_k": None, "top_p": 1.0, "min_p": 0.0, "seed": None, "step": None}
_STREAM = ("seed", "step", "first_row")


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
    if library is not None:
        dtype = options["dtype"]
        try:
            options = options | {"dtype": "" if dtype is None else library.type_name(dtype)}
        except TypeError:
            raise TypeError(f"dtype must be int32 or int64, not {dtype!r}") from None
    return _prepare_stream(library, operands, options)


def _prepare_stream(library: Any, operands: Sequence[Any], options: Options) -> tuple[Sequence[Any], Options]:
    """For operands that end with one seed, step and first row."""
    *others, seed, step, first_row = operands
    if library is None:
        return (*others, seed if seed is None else seed_bits(seed), step, first_row), options
    counters = library.seed(seed, operands), step, first_row
    return (*others, *map(_counter, counters, _STREAM)), options


def _counter(value: Any, argument: str) -> Any:
    """Checks a Python number now: made an array for a compiler, it would get an error about arrays."""
    return integers(value, argument, ()) if isinstance(value, int | float) else value


def _is_whole(spec: Spec | None, rows: tuple[int, ...] = ()) -> bool:
    return spec is not None and "int" in spec.dtype and fits_rows(spec.shape, rows)


def _multinomial_results(specs: Sequence[Any], options: Options) -> list[Spec]:
    shape, count = specs[0].shape, options["num_samples"]
    require(len(shape) >= 1 and count >= 0 and all(map(_is_whole, specs[1:])))
    require(options["dtype"] in ("", "int32", "int64"))
    return [Spec((*shape[:-1], count), options["dtype"] or ("int64" if shape[-1] > 2**31 else "int32"))]


def _resample_results(specs: Sequence[Any], options: Options) -> list[Spec]:
    require(options["method"] in ("systematic", "stratified"))
    return _multinomial_results(specs, options | {"dtype": "int64"})


def _with_rows(library: Any, array: Any, argument: str) -> tuple[Any, tuple[int, ...]]:
    """As an array of the library's or of NumPy's, with the shape of its rows."""
    if library is not None and library.owns(array):
        return array, library.spec(array).shape[:-1]
    array = array if type(array) in _ARRAYS else as_array(array, argument)[0]
    return array, array.shape[:-1]


def _multinomial_counts(native: Any, input: Any, num_samples: Any, *stream: Any, queue: Any = None) -> Any:
    input, rows = _with_rows(None, input, "input")
    totals = num_samples if type(num_samples) is DeviceArray else integers(num_samples, "num_samples", rows)
    return native(input, flattened(totals, rows), *stream, queue=queue)


def _prepare_counts(library: Any, operands: Sequence[Any], options: Options) -> tuple[Sequence[Any], Options]:
    input, num_samples, *stream = operands
    if library is not None and not library.owns(num_samples):
        input, rows = _with_rows(library, input, "input")
        num_samples = integers(num_samples, "num_samples", rows)
        library.require_integers(num_samples, "num_samples")
    return _prepare_stream(library, (input, num_samples, *stream), options)


def _counts_results(specs: Sequence[Any], _: Options) -> list[Spec]:
    shape = specs[0].shape
    require(len(shape) >= 1 and _is_whole(specs[1], shape[:-1]) and all(map(_is_whole, specs[2:])))
    return [Spec(shape, "int64")]


def _checked(value: Any, argument: str, rows: tuple[int, ...]) -> Any:
    if type(value) is DeviceArray:
        return value
    if (off := _PER_ROW[argument]) is not None:
        return reals(value, argument, off, rows)
    return None if value is None and argument == "seed" else integers(value, argument, rows)


def _of_logits(native: Any, logits: Any, *operands: Any, **options: Any) -> Any:
    """The operands are the filters, and for a draw, also the stream."""
    logits, rows = _with_rows(None, logits, "logits")
    per_row = zip(operands, _PER_ROW, strict=False)
    flat = [flattened(_checked(value, argument, rows), rows) for value, argument in per_row]
    return native(logits, *flat, *operands[len(flat) :], **options)


def _row_seeds(library: Any, seed: Any, operands: Sequence[Any]) -> Any:
    """Draws those of a list that are fresh."""
    if isinstance(seed, list | tuple):
        return [_row_seeds(library, item, operands) for item in seed]
    if not is_fresh(seed):
        return seed
    seed = library.seed(seed, operands)
    library.refuse_freezing(operands)
    return seed.item() if library.owns(seed) else seed


def _prepare_filters(
    library: Any, operands: Sequence[Any], options: Options
) -> tuple[Sequence[Any], Options]:
    """Checks as many of the options for each row as there are."""
    if library is None:
        return operands, options
    _, rows = _with_rows(library, operands[0], "logits")
    checked = [
        value if library.owns(value) else _checked(value, argument, rows)
        for value, argument in zip(operands[1:], _PER_ROW, strict=False)
    ]
    return (operands[0], *checked), options


def _prepare_logits(library: Any, operands: Sequence[Any], options: Options) -> tuple[Sequence[Any], Options]:
    if library is None:
        return operands, options
    logits, *filters, seed, step, first_row = operands
    _, rows = _with_rows(library, logits, "logits")
    if isinstance(seed, list | tuple):
        seed = _row_seeds(library, seed, operands)
    elif not isinstance(seed, np.ndarray):
        seed = library.seed(seed, operands, rows)
    checked, _ = _prepare_filters(library, (logits, *filters, seed, step), options)
    return (*checked, _counter(first_row, "first_row")), options


def _rows_of_logits(specs: Sequence[Any]) -> tuple[int, ...]:
    rows: tuple[int, ...] = specs[0].shape[:-1]
    require(len(specs[0].shape) >= 1 and all(map(_is_whole, specs[1 + len(_PER_ROW) :])))
    for spec, argument in zip(specs[1:], _PER_ROW, strict=False):
        is_real = fits_rows(spec.shape, rows) and "complex" not in spec.dtype
        require(_is_whole(spec, rows) if _PER_ROW[argument] is None else is_real)
    return rows


def _tokens_results(specs: Sequence[Any], options: Options) -> list[Spec]:
    require(options["num_samples"] >= 0)
    draws = (options["num_samples"],) if options["has_samples"] else ()
    return [Spec((*_rows_of_logits(specs), *draws), "int64")]


def _logprobs_results(specs: Sequence[Any], options: Options) -> list[Spec]:
    require(options["logprobs"] in ("filtered", "raw"))
    (indices,) = _tokens_results(specs, options)
    return [Spec(indices.shape, float_type(options)), indices]


def _softmax_results(specs: Sequence[Any], options: Options) -> list[Spec]:
    _rows_of_logits(specs)
    return [Spec(specs[0].shape, float_type(options))]


def _no_derivative(*_: Any) -> NoReturn:
    raise ValueError("filtered_softmax and logprobs have no gradient, and no formula")


# Their backward passes refuse only when they run, so logits and a temperature may require a gradient.
NO_DERIVATIVE = Formula(_no_derivative)
_SAMPLE_LOGITS = Operator(
    "sample_logits",
    ("logits", *_PER_ROW, "first_row"),
    {"num_samples": int, "has_samples": bool},
    _tokens_results,
    _prepare_logits,
    may_wait=True,
    wrapper=_of_logits,
)


def _with_floats(name: str, results: Any, options: dict[str, type], **changes: Any) -> Operator:
    changes |= {"name": name, "results": results, "options": options | {"single": bool}}
    return replace(_SAMPLE_LOGITS, promotes=1, variables=2, formula=NO_DERIVATIVE, **changes).with_backward()


OPERATORS = (
    Operator(
        "multinomial",
        ("input", *_STREAM),
        {"num_samples": int, "replacement": bool, "dtype": str},
        _multinomial_results,
        _prepare_multinomial,
        may_wait=True,
        wrapper=_multinomial,
    ),
    Operator(
        "multinomial_counts",
        ("input", "num_samples", *_STREAM),
        {},
        _counts_results,
        _prepare_counts,
        wrapper=_multinomial_counts,
    ),
    Operator(
        "resample",
        ("input", *_STREAM),
        {"num_samples": int, "method": str},
        _resample_results,
        _prepare_stream,
    ),
    _SAMPLE_LOGITS,
    _with_floats("sample_logprobs", _logprobs_results, _SAMPLE_LOGITS.options | {"logprobs": str}, outputs=2),
    _with_floats(
        "filtered_softmax",
        _softmax_results,
        {},
        operands=_SAMPLE_LOGITS.operands[: -len(_STREAM)],
        prepare=_prepare_filters,
    ),
)
