"""Searches that are large enough for a filter give the head of a full ranking, which can pass over no row."""

import numpy as np
import pytest
import tercet
from numpy.testing import assert_array_equal

CHECKED = 12


def normal(rows, width, dtype="f4"):
    return np.random.default_rng(rows).standard_normal((rows, width)).astype(dtype)


def check(x, y, k, **options):
    """Compares the last few queries."""
    among = x if y is None else y
    ranking = tercet.nearest(x[-CHECKED:], among, len(among), **options)
    if y is None:
        others = ranking.indices != np.arange(len(x))[-CHECKED:, None]
        ranking = [part[others].reshape(CHECKED, -1) for part in ranking]
    for got, want in zip(tercet.nearest(x, y, k, **options), ranking, strict=True):
        assert_array_equal(got[-CHECKED:], want[:, :k], strict=True)
    distances, indices = ranking
    radius = distances[0, k - 1]
    if np.isfinite(radius) and (distances[0] == radius).sum() < 100:
        inside = distances >= radius if options.get("metric") == "dot" else distances <= radius
        close = tercet.within(x, y, radius, **options)
        want = np.concatenate([np.sort(row[kept]) for row, kept in zip(indices, inside, strict=True)])
        assert_array_equal(close.indices[close.indptr[-CHECKED - 1] :], want)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "dot", "seuclidean", "chebyshev"])
@pytest.mark.parametrize(("width", "dtype"), [(2, "f8"), (3, "f4"), (40, "f2"), (90, "f8"), (130, "f4")])
def test_many_queries(metric, width, dtype):
    y = normal(9000, width, dtype)
    check(normal(700, width, dtype), y, 7, metric=metric)
    check(y, None, 3, metric=metric)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra"])
@pytest.mark.parametrize("width", [3, 64])
@pytest.mark.parametrize("filler", [0, 1, np.nan, np.inf, 3e38])
def test_padding_and_copies(filler, width, metric):
    y = normal(8000, width)
    y[np.random.default_rng(0).random(len(y)) < 0.6] = filler
    check(y[-600:], y, 5, metric=metric)
    check(y[:3000], None, 5, metric=metric)


def test_clusters_that_the_codes_give_up_on():
    y = normal(30_000, 48) + 1e4 * normal(2, 48)[np.arange(30_000) % 2]
    check(y[:300] + np.float32(0.5), y, 10)


@pytest.mark.parametrize("queries", [100, 4500])
def test_rows_that_are_coded_a_piece_at_a_time(queries):
    # Their codes take 36 MB, and these queries are searched in one group or in two.
    y = np.random.default_rng(0).integers(-100, 100, (1_000_000, 12), "i1")
    x = normal(queries, 12) * 50
    found = tercet.nearest(x, y, 120, metric="dot")
    ranking = tercet.nearest(x[-2:], y, len(y), metric="dot")
    for got, want in zip(found, ranking, strict=True):
        assert_array_equal(got[-2:], want[:, :120])


@pytest.mark.parametrize("width", [3, 50])
def test_masks_give_the_search_of_the_rows_that_remain(width):
    x, y, rng = normal(900, width), normal(20_000, width), np.random.default_rng(0)
    x_mask, y_mask = rng.random(len(x)) < 0.8, rng.random(len(y)) < 0.4
    x[~x_mask], y[~y_mask] = np.nan, 0
    found, want = (
        tercet.nearest(x, y, 4, x_mask=x_mask, y_mask=y_mask),
        tercet.nearest(x[x_mask], y[y_mask], 4),
    )
    assert_array_equal(found.distances[x_mask], want.distances)
    assert_array_equal(found.indices[x_mask], np.flatnonzero(y_mask)[want.indices])
    assert (found.indices[~x_mask] == -1).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_one_cosine_query(dtype):
    y = normal(30_000, 100, dtype) * 10.0 ** np.random.default_rng(0).integers(-25, 25, (30_000, 1)).astype(
        dtype
    )
    x = normal(1, 100, dtype)
    ranking = tercet.nearest(x, y, len(y), metric="cosine")
    for got, want in zip(tercet.nearest(x, y, 9, metric="cosine"), ranking, strict=True):
        assert_array_equal(got, want[:, :9])
