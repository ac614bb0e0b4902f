"""Categorical sampling."""

from typing import Any, Literal, SupportsIndex

from numpy import ndarray

from ._frameworks import Array, ArrayLike, call, tracing_library
from ._operators import OPERATORS
from ._per_row import fresh_seed

_fast_multinomial = OPERATORS["multinomial"].fast_path()


def multinomial(
    input: ArrayLike,
    num_samples: SupportsIndex,
    replacement: bool = True,
    seed: Any = None,
    *,
    step: SupportsIndex = 0,
    first_row: SupportsIndex = 0,
    dtype: Any = None,
) -> Array:
    """Draws `(..., num_samples)` indices in proportion to the weights along the last axis of `input`.

    **The default is with replacement**, unlike PyTorch's. Weights need not sum to 1. The same seed gives the
    same draws on every machine, and fewer draws are a prefix of more.

    Args:
        replacement: Whether an index may be drawn again.
        seed: An integer below 2**64, a NumPy or PyTorch generator, or a JAX key. None gives fresh draws, from
            the framework's global generator if `input` is a tensor.
        step: Each `(seed, step)` is an independent stream: in a loop, pass the iteration.
        first_row: The first row's number, so that a slice of rows gets the draws it would get in the whole.
        dtype: int32, or int64. The default is int32 up to 2**31 categories.

    >>> multinomial([0.9, 0.0, 0.1], 2, replacement=False, seed=7)
    array([0, 2], dtype=int32)
    """
    if (
        type(input) is ndarray
        and (type(seed) is int or (seed is None and tracing_library() is None))
        and type(step) is type(first_row) is int
    ):
        seed = fresh_seed() if seed is None else seed
        return _fast_multinomial(
            input, seed, step, first_row, num_samples=num_samples, replacement=replacement, dtype=dtype
        )
    options = {"num_samples": num_samples, "replacement": replacement, "dtype": dtype}
    return call("multinomial", (input, seed, step, first_row), options)[0]


def multinomial_counts(
    input: ArrayLike,
    num_samples: ArrayLike,
    seed: Any = None,
    *,
    step: SupportsIndex = 0,
    first_row: SupportsIndex = 0,
) -> Array:
    """How often each category is drawn with replacement, as int64 in the shape of `input`.

    The time doesn't grow with `num_samples`, which is up to 2**53 and broadcasts against `input.shape[:-1]`.
    Weights and seeds follow the rules of `multinomial`.

    >>> multinomial_counts([[0, 1], [2, 0]], [5, 10**12])
    array([[            0,             5],
           [1000000000000,             0]])
    """
    return call("multinomial_counts", (input, num_samples, seed, step, first_row), {})[0]


def resample(
    input: ArrayLike,
    num_samples: SupportsIndex,
    seed: Any = None,
    *,
    method: Literal["systematic", "stratified"] = "systematic",
    step: SupportsIndex = 0,
    first_row: SupportsIndex = 0,
) -> Array:
    """A particle filter's `(..., num_samples)` ascending int64 indices into the last axis of `input`.

    Draw `j` inverts the cumulative weights at `(j + u) / num_samples`. Weights and seeds follow the rules of
    `multinomial`.

    Args:
        method: Whether a row has one random `u`, "systematic", or one for each draw, "stratified".

    >>> resample([1, 0, 3], 4)
    array([0, 2, 2, 2])
    """
    options = {"num_samples": num_samples, "method": method}
    return call("resample", (input, seed, step, first_row), options)[0]
