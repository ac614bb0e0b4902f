import itertools

import numpy as np
import pytest
from distribution import assert_follows
from numpy.testing import assert_array_equal
from scipy import stats

import tercet


def many(weights, total, rows=200_000):
    return tercet.multinomial_counts(np.broadcast_to(weights, (rows, len(weights))), total, seed=1)


def test_counts_are_pinned():
    """The Rust tests pin the same."""
    got = tercet.multinomial_counts(
        [[1, 2, 0, 9], [9, 1, 1, 4]], [30, 2**53], 2**63 + 2026, step=3, first_row=10
    )
    assert_array_equal(
        got,
        np.array([[1, 2, 0, 27], [5404319537516240, 600479949889550, 600479932404182, 2401919834931020]]),
        strict=True,
    )


# Tiny means, both sides of the change of method at a mean of 10 and of a chance of 1/2, and the largest.
@pytest.mark.parametrize(
    ("total", "chance"),
    [
        *[(1, 0.3), (7, 0.5), (19, 0.5), (20, 0.5), (21, 0.5), (21, 0.51), (99, 0.1), (101, 0.1), (101, 0.9)],
        *[(10**6, 1e-9), (10**6, 1e-4), (10**9, 0.3), (2**53, 1e-19), (2**53, 1.1e-15), (2**53, 1.2e-15)],
        *[(2**53, 0.5), (2**53, 0.01), (2**53 - 1, 0.7)],
    ],
)
def test_a_count_is_binomial_into_its_tails(total, chance):
    counts, mean = many([chance, 1 - chance], total)[:, 0], total * chance
    law = stats.binom(total, chance)
    if total > 2**50:
        law = stats.poisson(mean) if mean < 100 else stats.norm(mean, (mean * (1 - chance)) ** 0.5)
    cuts = np.unique(np.floor(law.ppf(stats.norm.cdf(np.linspace(-3.7, 3.7, 60)))))
    cuts = cuts[(cuts < total) & (law.sf(cuts) > 2e-5)]
    assert_follows(np.searchsorted(cuts, counts), np.diff([0, *law.cdf(cuts), 1]))
    if mean > 1e6:
        assert_follows(counts % 16, np.ones(16))


@pytest.mark.parametrize("places", [[0, 1, 2], [3, 255, 256], [0, 300, 599]])
@pytest.mark.parametrize("total", [4, 45])
def test_the_joint_law(total, places):
    chances, weights = np.array([0.3, 0.25, 0.45]), np.zeros(places[-1] + 1)
    weights[places] = chances
    counts = many(weights, total, 30_000)[:, places]
    assert (counts.sum(1) == total).all()
    outcomes = [(a, b, total - a - b) for a, b in itertools.product(range(total + 1), repeat=2)]
    law = np.nan_to_num(stats.multinomial(total, chances).pmf(outcomes))
    cells = np.cumsum(law > 3e-4) * (law > 3e-4)  # the rare ones share cell 0
    assert_follows(cells[counts[:, 0] * (total + 1) + counts[:, 1]], np.bincount(cells, law))


def test_a_tiny_weight_after_a_huge_one():
    counts = many([1, 0, 2.0**-53, 2.0**-52], 2**53, 20_000)
    assert np.abs(counts[:, 1:].mean(0) - [0, 1, 2]).max() < 0.05


def test_only_the_values_and_the_rows_number_count(rng):
    weights = rng.integers(0, 9, (2, 3, 250))
    want = tercet.multinomial_counts(weights, [[10], [10**7]], seed=5)
    assert (want.sum(-1) == [[10], [10**7]]).all()
    padded = np.pad(weights[1].astype("f4"), [(0, 0), (0, 400)])
    assert_array_equal(tercet.multinomial_counts(padded, 10**7, 5, first_row=3)[:, :250], want[1])


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"input": [[1, 1], [1, -1]]}, ValueError, "input row 1 has weight -1.0 at index 1"),
        ({"input": [[1, 1], [0, 0]], "num_samples": 0}, ValueError, "row 1 has no positive weight"),
        ({"input": np.ones((2, 0))}, ValueError, "row 0 has no positive weight"),
        ({"input": 1}, ValueError, "at least 1 dimension"),
        (
            {"num_samples": [1, 2**53 + 1]},
            ValueError,
            r"num_samples must be at most 2\*\*53, not .* in row 1",
        ),
        ({"num_samples": [1, -1]}, ValueError, "num_samples must be from 0 .* in row 1"),
        ({"num_samples": 1e9}, TypeError, "num_samples must be an integer, not float"),
        ({"num_samples": None}, TypeError, "num_samples must be an integer"),
        (
            {"num_samples": [1, 2, 3]},
            ValueError,
            "num_samples must be a scalar or have one value for each row",
        ),
        ({"seed": [1, 2]}, TypeError, "seed"),
    ],
)
def test_refusals(arguments, error, words):
    with pytest.raises(error, match=words):
        tercet.multinomial_counts(**{"input": np.ones((2, 3)), "num_samples": 5} | arguments)
