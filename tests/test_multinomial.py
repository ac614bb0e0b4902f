import itertools
from functools import partial

import numpy as np
import pytest
from distribution import assert_follows
from numpy.testing import assert_array_equal
from scipy.stats import chi2_contingency

import tercet


def test_draws_are_pinned():
    """The Rust tests pin the same draws."""
    weights, stream = [[1, 2, 0, 3, 4, 5], [9, 1, 1, 1, 0, 9]], {"step": 3, "first_row": 10}
    assert tercet.multinomial(weights, 5, True, 2**63 + 2026, **stream).tolist() == [
        [4, 3, 5, 5, 4],
        [0, 5, 0, 5, 0],
    ]
    assert tercet.multinomial(weights, 5, False, 2**63 + 2026, **stream).tolist() == [
        [4, 1, 3, 5, 0],
        [5, 3, 0, 2, 1],
    ]


def test_draws_from_many_blocks_are_pinned():
    weights = np.arange(100_000) % 997 / 7
    assert tercet.multinomial(weights, 4, True, 1).tolist() == [98907, 78397, 48244, 47649]
    assert tercet.multinomial(weights, 4, False, 1).tolist() == [39794, 80594, 93697, 6446]


@pytest.mark.parametrize("scale", [1, 5e-324, 1e307])
@pytest.mark.parametrize("categories", [7, 700])
def test_distribution_over_draws_and_over_rows(scale, categories):
    weights = np.arange(categories) % 5 * scale
    assert_follows(tercet.multinomial(weights, 200_000, seed=1), weights)
    rows = np.broadcast_to(weights, (20_000, categories))
    assert_follows(tercet.multinomial(rows, 1, seed=2), weights)
    assert_follows(tercet.multinomial(rows, 1, False, seed=3), weights)


def test_without_replacement_is_one_at_a_time():
    weights = np.array([5.0, 1, 0, 2, 3])
    drawn = tercet.multinomial(np.tile(weights, (100_000, 1)), 2, False, seed=4)
    chances = np.zeros((5, 5))
    for first, second in itertools.permutations(range(5), 2):
        chances[first, second] = weights[first] * weights[second] / (weights.sum() - weights[first])
    assert_follows(drawn @ [5, 1], chances.ravel())


@pytest.mark.parametrize("other", [{"seed": 6}, {"seed": 5 + 2**63}, {"step": 1}, {"first_row": 1}])
def test_streams_are_independent(other):
    a, b = (tercet.multinomial(np.ones(6), 50_000, **{"seed": 5} | more) for more in ({}, other))
    assert chi2_contingency(np.bincount(6 * a + b).reshape(6, 6)).pvalue > 1e-4


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_generator_moves_on(make):
    generator = make(1)
    first, second, again = (
        tercet.multinomial(np.ones(99), 20, seed=g) for g in (generator, generator, make(1))
    )
    assert_array_equal(first, again)
    assert (first != second).any()


def test_shapes_and_types():
    weights = np.ones((2, 6, 3))[:, :5]
    drawn = tercet.multinomial(weights, 4, seed=1, dtype=np.int64)
    assert (drawn.shape, drawn.dtype) == ((2, 5, 4), np.int64)
    assert_array_equal(
        drawn.reshape(10, 4), tercet.multinomial(np.ones((10, 3)), np.int8(4), seed=np.uint64(1))
    )
    assert tercet.multinomial(weights, 0).shape == (2, 5, 0)
    assert tercet.multinomial(np.ones((0, 0)), 3, False).shape == (0, 3)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"input": 1.0}, ValueError, "input must have at least 1 dimension"),
        ({"input": []}, ValueError, "row 0 has no positive weight"),
        ({"input": [[1], [0]], "num_samples": 0}, ValueError, "row 1 has no positive weight"),
        (
            {"input": [[1, 1], [1, 0]], "replacement": False},
            ValueError,
            "row 1 has 1 positive.*num_samples=2",
        ),
        ({"num_samples": 10**18, "replacement": False}, ValueError, "too few"),
        ({"num_samples": 10**18}, MemoryError, "allocate"),
        ({"num_samples": True}, TypeError, "num_samples must be an integer, not bool"),
        ({"replacement": 42}, TypeError, "replacement must be True or False"),
        ({"seed": True}, TypeError, "seed"),
        ({"seed": 1.0}, TypeError, "seed"),
        ({"seed": 2**64}, ValueError, "seed"),
        ({"step": -1}, ValueError, "step"),
        ({"first_row": 0.0}, TypeError, "first_row"),
        ({"dtype": "u1"}, ValueError, "dtype must be int32 or int64"),
    ],
)
def test_refusals(arguments, error, words):
    with pytest.raises(error, match=words):
        tercet.multinomial(**{"input": [1, 2], "num_samples": 2} | arguments)


@pytest.mark.parametrize("shape", [(70, 3), (300, 600), (9, 70_000), (3, 5, 4000)])
@pytest.mark.parametrize("scale", [1, 1e-310, 1e307])
def test_fortran_order_changes_no_draw(rng, shape, scale):
    weights = rng.random(shape) * scale
    calls = [
        *(partial(tercet.multinomial, num_samples=count, seed=1) for count in (1, 200)),
        partial(tercet.multinomial, num_samples=2, replacement=False, seed=1),
        partial(tercet.sample_logits, top_p=0.5, seed=1),
        lambda weights: tercet.WeightedSampler(weights).sample(3, 1),
    ]
    for call in calls:
        assert_array_equal(call(np.asfortranarray(weights)), call(weights))
    weights[2, ..., -1] = -1
    with pytest.raises(ValueError, match=f"row {2 * np.prod(shape[1:-1], dtype=int)} has weight -1"):
        calls[0](np.asfortranarray(weights))
