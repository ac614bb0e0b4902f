"""A language model's next token."""

from typing import Any, Literal, NamedTuple, SupportsIndex

from numpy import ndarray

from ._frameworks import Array, ArrayLike, call, tracing_library
from ._operators import OPERATORS

_fast_sample_logits = OPERATORS["sample_logits"].fast_path()


class Tokens(NamedTuple):
    """Drawn tokens, and their log-probabilities in the same shape.

    >>> sample_logits([[0.0, 5.0]], top_k=1, logprobs="filtered")
    Tokens(indices=array([1]), logprobs=array([0.]))
    """

    indices: Array
    logprobs: Array


Tokens.__module__ = "tercet"  # what pickles name


def sample_logits(
    logits: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    seed: ArrayLike = None,
    step: ArrayLike = 0,
    first_row: SupportsIndex = 0,
    num_samples: SupportsIndex | None = None,
    logprobs: Literal["filtered", "raw"] | None = None,
) -> Array:
    """Draws one int64 index from each row of `logits`: after temperature, then top-k, top-p and min-p.

    Each option, `seed` and `step` too, broadcasts against `logits.shape[:-1]`. Ties go to the lower index,
    and `-inf` masks a token. The same seed and the same logits give the same tokens on every machine.

    Args:
        temperature: Divides the logits. 0 gives the first maximum.
        top_k: Keeps this many of the most likely tokens. 0 or less keeps all.
        top_p: Of those, keeps the fewest most likely whose renormalised probability reaches this.
        min_p: Of those, keeps the ones with at least this share of the greatest probability.
        seed: As in `multinomial`. With an array, a row gets the token that it would get alone, so rows with
            the same seed and step share their random numbers.
        step: Each `(seed, step)` is an independent stream: pass the position in the sequence.
        first_row: The first row's number, so that a slice of rows gets the tokens it would get in the whole.
        num_samples: Adds a last axis of so many independent draws. The first is the lone draw.
        logprobs: Gives `(indices, logprobs)`: under the "filtered" distribution that was drawn from, or under
            the "raw" softmax of the logits. They have no gradient.

    >>> sample_logits([[1, 3, 2], [5, 0, 5]], temperature=[0.8, 0], top_p=0.5, seed=1)
    array([1, 0])
    """
    operands = (logits, temperature, top_k, top_p, min_p, seed, step, first_row)
    is_lone = num_samples is None
    if (
        is_lone
        and logprobs is None
        and type(logits) is ndarray
        and _are_plain(temperature, top_k, top_p, min_p, seed, step)
    ):
        return _fast_sample_logits(*operands)
    options = {"num_samples": 1 if is_lone else num_samples, "has_samples": not is_lone}
    if logprobs is None:
        return call("sample_logits", operands, options)[0]
    values, indices = call("sample_logprobs", operands, options | {"logprobs": logprobs})
    return Tokens(indices, values)


def filtered_softmax(
    logits: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
) -> Array:
    """The distribution that `sample_logits` draws from with these options, in the shape of `logits`.

    It is exactly 0 where a token can't be drawn, and has no gradient.

    >>> filtered_softmax([4, 1, 4, 2], top_k=2)
    array([0.5, 0. , 0.5, 0. ])
    """
    return call("filtered_softmax", (logits, temperature, top_k, top_p, min_p), {})[0]


def _are_plain(temperature: Any, top_k: Any, top_p: Any, min_p: Any, seed: Any, step: Any) -> bool:
    """Whether the options are scalars that the native module takes as they are."""
    return (
        (type(temperature) is float or (type(temperature) is int and 0 <= temperature < 2**53))
        and (top_k is None or (type(top_k) is int and 0 <= top_k < 2**63))
        and (top_p is None or type(top_p) is float)
        and (min_p is None or type(min_p) is float)
        and ((type(seed) is int and 0 <= seed < 2**64) or (seed is None and tracing_library() is None))
        and (type(step) is int and 0 <= step < 2**64)
    )
