import ml_dtypes
import numpy as np
import pytest
from distribution import assert_follows
from numpy.testing import assert_array_equal

import tercet


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ml_dtypes.bfloat16])
def test_tokens_are_pinned(dtype):
    """The Rust tests pin the same tokens."""
    logits = np.tile(np.arange(1000) * 37 % 101 / 16, (6, 1)).astype(dtype)
    tokens = tercet.sample_logits(logits, temperature=0.7, top_k=300, top_p=0.8, min_p=0.1, seed=2026, step=4)
    assert_array_equal(tokens, np.array([794, 199, 90, 352, 161, 715]), strict=True)


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "min_p"),
    [(1, 0, 1, 0), (2, 100, 1, 0), (1.5, 0, 0.3, 0), (1, 0, 1, 0.2), (2, 60, 0.9, 0.45), (1, 999, 0.1, 0)],
)
def test_filters_keep_what_a_sort_would_keep(rng, temperature, top_k, top_p, min_p):
    logits = rng.standard_normal(400).round(1)
    order = np.argsort(-logits, kind="stable")[: top_k or None]
    chances = np.exp((logits[order] - logits.max()) / temperature)
    survives = (chances.cumsum() - chances < top_p * chances.sum()) & (chances >= min_p)
    want = np.zeros(400)
    want[order[survives]] = chances[survives]
    options = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
    assert_follows(tercet.sample_logits(np.broadcast_to(logits, (60_000, 400)), seed=1, **options), want)


def test_a_request_gets_the_token_it_would_get_alone(rng):
    logits = rng.standard_normal((4, 3000), "f4")
    options = {
        "temperature": [0, 0.5, 1, 2],
        "top_k": [None, -1, 40, 2**70],
        "top_p": [None, 0.5, 1, 0.9],
        "min_p": np.array([0, 0, 0.1, 0.01], "f4"),
        "seed": [1, 2**64 - 1, 2**63 + 1, 1],
        "step": np.arange(4),
    }
    alone = [tercet.sample_logits(logits[row], **{k: v[row] for k, v in options.items()}) for row in range(4)]
    assert_array_equal(tercet.sample_logits(logits, **options), alone)
    assert type(alone[0]) is np.int64


def test_a_slice_of_rows_can_be_drawn_alone(rng):
    logits = rng.standard_normal((2, 5, 99))
    assert_array_equal(
        tercet.sample_logits(logits, seed=3)[1], tercet.sample_logits(logits[1], seed=3, first_row=5)
    )


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"temperature": -1}, ValueError, "temperature must be finite and not negative, not -1.0"),
        ({"temperature": "hot"}, TypeError, "temperature must hold numbers"),
        ({"top_p": [1, 1.5]}, ValueError, "top_p must be from 0 to 1, not 1.5 in row 1"),
        ({"min_p": np.nan}, ValueError, "min_p must be from 0 to 1"),
        ({"top_k": 2.5}, TypeError, "top_k must be an integer"),
        ({"top_k": [1, 2, 3]}, ValueError, "top_k must be a scalar or have one value for each row"),
        ({"seed": [1, -1]}, ValueError, "seed must be from 0 .* in row 1"),
        ({"seed": np.ma.array([1, 2], mask=[0, 1])}, ValueError, "seed has masked entries"),
        ({"seed": True}, TypeError, "seed"),
        ({"step": None}, TypeError, "step must be an integer"),
        ({"logits": [[0, 0], [-np.inf, -np.inf]]}, ValueError, "row 1 has no token that isn't masked"),
        ({"logits": [[0, 0], [1, np.nan]], "temperature": 0}, ValueError, "row 1 has NaN at index 1"),
        ({"logits": np.ones((2, 0))}, ValueError, "row 0 has no token"),
    ],
)
def test_refusals(options, error, words):
    with pytest.raises(error, match=words):
        tercet.sample_logits(**{"logits": np.zeros((2, 5))} | options)


@pytest.mark.parametrize("tokens", [4, 4000])
def test_a_mass_that_equals_top_p_has_reached_it(tokens):
    logits = np.broadcast_to(np.where(np.arange(tokens) < 4, 0, -np.inf), (200, tokens))
    assert set(tercet.sample_logits(logits, top_p=0.5, seed=0)) == {0, 1}


@pytest.mark.parametrize("tokens", [4, 4000])
@pytest.mark.parametrize("options", [{"temperature": 0}, {"top_k": 2}, {"top_p": 1e-9}])
def test_the_two_zeros_tie(tokens, options):
    zeros = np.zeros((200, tokens))
    signed = np.where(np.arange(tokens) < 2, -zeros, zeros)
    assert_array_equal(*(tercet.sample_logits(logits, seed=0, **options) for logits in (signed, zeros)))


@pytest.mark.parametrize("top_k", [3, 300_000])
def test_a_row_that_is_taken_in_parts(rng, top_k):
    logits = rng.random(3_000_001, "f4")
    logits[1_100_000] = 99
    assert tercet.sample_logits(logits, top_k=top_k) == 1_100_000
    logits[2_399_999] = np.nan
    with pytest.raises(ValueError, match="NaN at index 2399999"):
        tercet.sample_logits(logits, top_k=top_k)
