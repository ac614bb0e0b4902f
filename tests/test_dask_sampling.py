import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from test_dask import assert_same, assert_same_error, computed, lazy, never_computed, some_lazy

import tercet

ROWS = [(), (9,), (4, 5), (3, 1, 4), (2, 3, 4), (3, 0)]


@pytest.mark.parametrize("seed", range(24))
def test_multinomial(seed):
    rng = np.random.default_rng(seed)
    weights = rng.random((*ROWS[seed % 6], 7))
    count, replacement = rng.integers(8), bool(rng.integers(2))
    numbers = [np.array(value, "u8") for value in (2**64 - 1 - seed, seed, [0, 11, 2**64 - 3][seed // 8])]

    def draw(weights, seed, step, first_row):
        return tercet.multinomial(weights, count, replacement, seed, step=step, first_row=first_row)

    assert_same(draw(*some_lazy(rng, weights, *numbers)), draw(weights, *numbers))


@pytest.mark.parametrize("seed", range(24))
def test_logits(seed):
    rng = np.random.default_rng(seed)
    rows = ROWS[seed % 6]
    shapes = [rows if rng.random() < 0.5 else () for _ in range(6)]
    values = [
        rng.normal(size=(*rows, 20)).astype("f4"),
        rng.choice([0, 0.5, 2], shapes[0]),
        rng.integers(-1, 9, shapes[1]),
        rng.random(shapes[2]),
        rng.random(shapes[3]) / 4,
        rng.integers(2**64, size=shapes[4], dtype="u8"),
        rng.integers(9, size=shapes[5]),
    ]
    values = [*map(np.asarray, values)]

    def draw(logits, *values):
        names = ["temperature", "top_k", "top_p", "min_p", "seed", "step"]
        return tercet.sample_logits(logits, **dict(zip(names, values, strict=True)), first_row=seed)

    assert_same(draw(*some_lazy(rng, *values, most=3)), draw(*values))


@pytest.mark.parametrize("seed", range(12))
def test_more_than_a_token_and_options_that_broadcast(seed):
    rng = np.random.default_rng(seed)
    rows = ROWS[seed % 6]
    shape = [length if rng.random() < 0.5 else 1 for length in rows[rng.integers(2) :]]
    values = rng.random((*rows, 20), "f4"), np.asarray(rng.integers(1, 9, shape))
    for call in [
        lambda w, k: tercet.sample_logits(w, top_k=k, seed=1, num_samples=3),
        lambda w, k: tercet.sample_logits(w, step=k, seed=1, logprobs="raw").logprobs,
        lambda w, k: tercet.sample_logits(w, seed=k, num_samples=2, logprobs="filtered").indices,
        lambda w, k: tercet.filtered_softmax(w, top_k=k, top_p=0.8),
        lambda w, k: tercet.multinomial_counts(w, k, 1, first_row=seed),
        lambda w, k: tercet.resample(w, 5, 1, step=k.sum()),
    ]:
        assert_same(call(*some_lazy(rng, *values)), call(*values))


def test_options_for_each_row_may_be_lists_or_series(rng):
    logits = rng.normal(size=(4, 30))
    options = {
        "top_k": [None, 3, 0, 5],
        "top_p": pd.Series([0.5, 1, 0.9, 0.7]),
        "seed": pd.Series([7, 5, 3, 1]),
    }
    assert_same(tercet.sample_logits(lazy(rng, logits), **options), tercet.sample_logits(logits, **options))


@pytest.mark.parametrize(
    "draw",
    [
        lambda x, seed: tercet.multinomial(x, 9, seed=seed),
        lambda x, seed: tercet.sample_logits(x, seed=seed),
        lambda x, seed: tercet.sample_logits(x, seed=[seed] * 8),
    ],
)
def test_the_seed_is_fixed_when_the_graph_is_built(draw):
    x = np.ones((8, 1000))
    first, second = (draw(da.from_array(x, 4), None) for _ in range(2))
    assert first.name != second.name
    assert_array_equal(computed(first), computed(first))
    assert not np.array_equal(computed(first), computed(second))
    ours, theirs = np.random.default_rng(5), np.random.default_rng(5)
    drawn, expected = draw(da.from_array(x, 500), ours), draw(x, theirs)
    assert ours.random() == theirs.random()
    assert_same(drawn, expected)


ONES = np.ones((3, 4, 5))


def ones_but(index, value):
    array = ONES.copy()
    array[index] = value
    return array


WRONG_AT_ONCE = [
    lambda a: tercet.multinomial(a(np.array(1.0)), 1),
    lambda a: tercet.multinomial(a(ONES + 0j), 1),
    lambda a: tercet.multinomial(a(ONES[..., :0]), 1),
    lambda a: tercet.multinomial(a(ONES), 6, False),
    lambda a: tercet.multinomial(a(ONES), -1),
    lambda a: tercet.multinomial(a(ONES), True),
    lambda a: tercet.multinomial(a(ONES), 1, "no"),
    lambda a: tercet.multinomial(a(ONES), 1, seed=2**64),
    lambda a: tercet.multinomial(a(ONES), 1, seed=1.5),
    lambda a: tercet.multinomial(a(ONES), 1, first_row=-1),
    lambda a: tercet.multinomial(a(ONES), 1, step=None),
    lambda a: tercet.multinomial(a(ONES), 1, dtype="f4"),
    lambda a: tercet.sample_logits(a(np.array(1.0))),
    lambda a: tercet.sample_logits(a(ONES[..., :0])),
    lambda a: tercet.sample_logits(a(ONES), top_p=2),
    lambda a: tercet.sample_logits(a(ONES), temperature=ones_but((2, 1), -1)[..., 0]),
    lambda a: tercet.sample_logits(a(ONES), temperature=a(np.ones(3))),
    lambda a: tercet.sample_logits(a(ONES), top_k=a(ONES[..., 0])),
    lambda a: tercet.sample_logits(a(ONES), seed=[1, 2]),
    lambda a: tercet.sample_logits(a(ONES), first_row=1.0),
]
WRONG_VALUES = [
    lambda a: tercet.multinomial(a(ones_but((1, 3, 4), -1)), 1, first_row=100),
    lambda a: tercet.multinomial(a(ones_but((2, 2), 0)), 0),
    lambda a: tercet.multinomial(a(ones_but((2, 1, slice(3)), 0)), 3, False),
    lambda a: tercet.multinomial(a(np.ma.masked_less(ones_but((2, 2, 2), 0), 1)), 1),
    lambda a: tercet.multinomial(ONES, 1, step=a(np.array(-1))),
    lambda a: tercet.sample_logits(a(ones_but((1, 2, 0), np.nan))),
    lambda a: tercet.sample_logits(ONES, min_p=a(ones_but((1, 3), 2)[..., 0])),
    lambda a: tercet.sample_logits(ONES, seed=a(ones_but((1, 3), -1)[..., 0].astype(int))),
]


@pytest.mark.parametrize("call", WRONG_AT_ONCE)
def test_shapes_and_options_are_refused_at_once(call):
    assert_same_error(call, never_computed, at_once=True)


@pytest.mark.parametrize("call", WRONG_VALUES)
def test_errors_name_the_row_in_the_whole_array(call):
    assert_same_error(call, lambda array: da.from_array(array, 2), at_once=False)
