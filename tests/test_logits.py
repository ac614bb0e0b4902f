import ml_dtypes
import numpy as np
import pytest
from distribution import assert_follows
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

import tercet


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ml_dtypes.bfloat16])
def test_tokens_are_pinned(dtype):
    """The Rust tests pin the same tokens."""
    logits = np.tile(np.arange(1000) * 37 % 101 / 16, (6, 1)).astype(dtype)
    options = {"temperature": 0.7, "top_k": 300, "top_p": 0.8, "min_p": 0.1, "seed": 2026, "step": 4}
    tokens = tercet.sample_logits(logits, **options)
    assert_array_equal(tokens, np.array([794, 199, 90, 352, 161, 715]), strict=True)
    assert tercet.sample_logits(logits[0], num_samples=4, **options).tolist() == [794, 573, 30, 704]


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
    assert_allclose(tercet.filtered_softmax(logits, **options), want / want.sum(), 1e-5)
    assert_follows(tercet.sample_logits(logits, seed=1, num_samples=60_000, **options), want)


def test_the_draws_of_a_row_are_independent():
    chances = np.array([0.5, 0.3, 0.15, 0.05])
    logits = np.broadcast_to(np.log(chances), (100_000, 4))
    drawn, kept = tercet.sample_logits(logits, top_p=0.9, seed=0, num_samples=3), chances * [1, 1, 1, 0]
    assert_follows(drawn @ [16, 4, 1], np.einsum("i,j,k->ijk", kept, kept, kept).ravel())


@pytest.mark.parametrize(("dtype", "result"), [("f2", "f4"), ("f4", "f4"), ("f8", "f8"), ("i4", "f8")])
def test_shapes_and_types(dtype, result):
    logits = np.zeros((2, 3, 5), dtype)
    assert_array_equal(tercet.filtered_softmax(logits), np.full((2, 3, 5), 0.2, result), strict=True)
    for count, shape in (None, (2, 3)), (0, (2, 3, 0)), (1, (2, 3, 1)):
        indices, logprobs = tercet.sample_logits(logits, num_samples=count, logprobs="raw")
        assert (indices.shape, indices.dtype, logprobs.shape, logprobs.dtype) == (shape, "i8", shape, result)
    assert tercet.filtered_softmax(logits[:0]).shape == (0, 3, 5)


def test_a_rare_tokens_logprob_comes_from_its_logit():
    logits = np.array([0, -900, -5000], "f4")
    indices, logprobs = tercet.sample_logits(logits, temperature=1e4, seed=0, num_samples=50, logprobs="raw")
    assert set(indices) == {0, 1, 2}
    assert_allclose(logprobs, logits[indices], 1e-6)


def test_tokens_too_rare_to_draw_still_count_in_the_softmax():
    logits = np.full(2**25, -28.5, "f4")
    logits[5] = 0
    got = tercet.filtered_softmax(logits)
    assert got.nonzero()[0].tolist() == [5]
    assert_allclose(got[5], np.exp(log_softmax([0, 25 * np.log(2) - 28.5])[0]), 1e-6)


def test_options_broadcast_against_the_rows(rng):
    logits = rng.standard_normal((2, 3, 50))
    options = {"temperature": [[0.5], [2]], "top_k": [3, None, 9], "top_p": np.array([0.9]), "min_p": 0.01}
    stream = {"seed": [[4], [2**64 - 1]], "step": range(3)}
    each = {
        name: np.broadcast_to(np.array(value, object), (2, 3)) for name, value in (options | stream).items()
    }
    assert_array_equal(
        tercet.sample_logits(logits, **options, **stream), tercet.sample_logits(logits, **each)
    )
    assert_array_equal(
        tercet.filtered_softmax(logits, **options),
        tercet.filtered_softmax(logits, **{name: each[name] for name in options}),
    )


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
        ({"top_p": [[1], [1]]}, ValueError, "top_p must .* broadcast to that; not .2, 1."),
        ({"num_samples": -1}, ValueError, "num_samples must be from 0"),
        ({"num_samples": True}, TypeError, "num_samples must be an integer"),
        ({"num_samples": 2**60}, MemoryError, "allocate"),
        ({"logprobs": True}, TypeError, "logprobs must be one of 'filtered', 'raw'"),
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
    if options.keys().isdisjoint(["seed", "step", "num_samples", "logprobs"]):
        with pytest.raises(error, match=words):
            tercet.filtered_softmax(**{"logits": np.zeros((2, 5))} | options)
        with pytest.raises(error, match=words):
            tercet.sample_logits(**{"logits": np.zeros((2, 5))} | options, num_samples=0, logprobs="raw")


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


@pytest.mark.parametrize("name", ["temperature", "seed"])
def test_an_option_that_broadcasts_names_the_first_row_it_spoils(name):
    with pytest.raises(ValueError, match="in row 3"):
        tercet.sample_logits(np.zeros((2, 3, 4)), **{name: [[1], [-2]]})
