import numpy as np
import pytest
from distribution import assert_follows
from numpy.testing import assert_array_equal

import tercet

each_method = pytest.mark.parametrize("method", ["systematic", "stratified"])


def test_draws_are_pinned():
    """The Rust tests pin the same."""
    for method, want in ("systematic", [126, 196, 246, 288]), ("stratified", [126, 180, 232, 271]):
        got = tercet.resample(range(1, 301), 4, 2**63 + 2026, method=method, step=3, first_row=10)
        assert_array_equal(got, np.array(want), strict=True)


@each_method
def test_each_draw_follows_the_weights_in_its_stratum(method):
    weights = np.array([0, 1, 2, 0, 3, 2, 0])
    first, second = tercet.resample(np.broadcast_to(weights, (50_000, 7)), 2, 0, method=method).T
    assert_follows(first, [0, 1, 2, 0, 1, 0, 0])
    assert_follows(second, [0, 0, 0, 0, 2, 2, 0])
    if method == "systematic":
        assert (second[first == 1] == 4).all()
    else:
        assert_follows(second[first == 1], [0, 0, 0, 0, 2, 2, 0])


@pytest.mark.parametrize(("method", "slack"), [("systematic", 1), ("stratified", 2)])
@pytest.mark.parametrize("count", [10, 100_000, 3_000_000])
def test_counts_stay_near_their_expectation(rng, method, slack, count):
    weights = rng.exponential(size=100_000) ** 6
    counts = np.bincount(tercet.resample(weights, count, method=method), minlength=len(weights))
    assert np.abs(counts - count * weights / weights.sum()).max() < slack


@each_method
@pytest.mark.parametrize("weight", [5e-324, 0.1, 1e308])
def test_equal_weights_keep_every_particle(method, weight):
    assert_array_equal(tercet.resample(np.full(70_000, weight), 70_000, 0, method=method), np.arange(70_000))


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"input": [[1, 1], [1, np.nan]], "num_samples": 0}, ValueError, "input row 1 has weight NaN"),
        ({"input": [[1, 1], [0, 0]]}, ValueError, "row 1 has no positive weight"),
        ({"method": "residual"}, ValueError, "method must be one of 'systematic', 'stratified'"),
        ({"num_samples": 2.0}, TypeError, "num_samples must be an integer"),
        ({"num_samples": 2**60}, MemoryError, "allocate"),
    ],
)
def test_refusals(arguments, error, words):
    with pytest.raises(error, match=words):
        tercet.resample(**{"input": np.ones((2, 3)), "num_samples": 5} | arguments)
