import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from test_dask import assert_same, assert_same_error, computed, lazy, never_computed, some_lazy

import tercet

BATCHES = [((), ()), ((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,)), ((3,), (3,)), ((0,), (1,))]
METRICS = ["euclidean", "cityblock", "chebyshev", "cosine", "hamming", "jaccard", "canberra", "spearman"]


def sides(rng):
    """Small whole numbers, which have many ties, and some NaN."""
    batches, width = BATCHES[rng.integers(len(BATCHES))], rng.choice([0, 1, 3, 3, 5])
    dtype = rng.choice(["f4", "f8"])
    x, y = (rng.integers(0, 4, (*batch, rng.integers(14), width)).astype(dtype) for batch in batches)
    for side in (x, y):
        side[rng.random(side.shape) < 0.03] = np.nan
    return x, y, {"metric": str(rng.choice(METRICS))}


@pytest.mark.parametrize("seed", range(30))
def test_matrices(seed):
    rng = np.random.default_rng(seed)
    x, y, options = sides(rng)
    tolerance = [2e-5 if x.dtype == "f4" else 2e-13] * 2
    assert_same(tercet.cdist(*some_lazy(rng, x, y), **options), tercet.cdist(x, y, **options), *tolerance)
    with dask.config.set({"array.chunk-size": int(rng.choice([100, 10**6]))}):
        condensed = tercet.pdist(lazy(rng, x), **options)
    assert_same(condensed, tercet.pdist(x, **options), *tolerance)


@pytest.mark.parametrize("seed", range(30))
def test_searches(seed):
    rng = np.random.default_rng(seed)
    x, y, options = sides(rng)
    y = None if seed % 3 == 0 else y
    k = rng.integers(max(1, x.shape[-2] if y is None else y.shape[-2] + 1))
    searches = [lambda x, y: tercet.nearest(x, y, k, largest=bool(seed % 2), **options)]
    if x.ndim == 2 and np.ndim(y) <= 2:
        searches.append(lambda x, y: tercet.within(x, y, [0, 1, 2, np.inf][seed % 4], **options))
    for search in searches:
        found, expected = search(*some_lazy(rng, x, y)), search(x, y)
        assert type(found) is type(expected)
        for part, expected_part in zip(found, expected, strict=True):
            assert_same(part, expected_part)


@pytest.mark.parametrize("seed", range(40))
def test_searches_with_masks_and_a_radius(seed):
    rng = np.random.default_rng(seed)
    x, y, _ = sides(rng)
    x, y = x - 1, None if seed % 3 == 0 else y
    options = [{"metric": "dot"}, {"metric": "dot", "largest": False}, {"p": 1, "boxsize": 3}, {}][seed % 4]
    masks = [rng.random(side.shape[rng.choice([0, -2]) : -1]) < 0.7 for side in (x, x if y is None else y)]
    masks = [None if rng.random() < 0.25 else mask for mask in masks]
    k, radius = (
        rng.integers(max(1, x.shape[-2] if y is None else y.shape[-2] + 1)),
        [None, 1, 2][rng.integers(3)],
    )
    searches = [lambda x, y, a, b: tercet.nearest(x, y, k, radius=radius, x_mask=a, y_mask=b, **options)]
    if x.ndim == 2 and np.ndim(y) <= 2 and "largest" not in options:
        searches.append(lambda x, y, a, b: tercet.within(x, y, 1, x_mask=a, y_mask=b, **options))
    for search in searches:
        for part, expected in zip(search(*some_lazy(rng, x, y, *masks)), search(x, y, *masks), strict=True):
            assert_same(part, expected)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_an_estimate_is_of_the_unmasked_rows(rng, metric, batch):
    x, y, mask = rng.random((2, 5, 3)) + 1e6, rng.random((40, 3)) + 1e6, rng.random((*batch, 40)) < 0.6
    mask[..., :10], y[:5], y[5:10] = False, np.nan, 1e300
    found = tercet.nearest(x, da.from_array(y, 4), 3, metric=metric, y_mask=lazy(rng, mask))
    expected = tercet.nearest(x, y, 3, metric=metric, y_mask=mask)
    assert_same(found.distances, expected.distances, 1e-11, 1e-11)
    assert_same(found.indices, expected.indices)


@pytest.mark.parametrize("seed", range(30))
def test_paired(seed):
    rng = np.random.default_rng(seed)
    shapes = [((9,), (9,)), ((7, 1), (5,)), ((), (8,)), ((2, 6), (6,)), ((0, 4), (4,)), ((), ())][seed % 6]
    x, y = (rng.random((*shape, 3)) for shape in shapes)
    options = [{"metric": "dot"}, {"boxsize": [0.5, 1, np.inf]}, {"metric": "se"}, {"metric": "cos"}, {}][
        seed % 5
    ]
    assert_same(tercet.paired(*some_lazy(rng, x, y), **options), tercet.paired(x, y, **options), 1e-12, 1e-12)


def test_a_deep_tree_keeps_ties_and_merges_few_blocks_at_a_time(rng):
    x, y = rng.integers(0, 3, (5, 2)), rng.integers(0, 3, (150, 2))
    found = tercet.nearest(x, da.from_array(y, 2), 40)
    assert_same(found.indices, tercet.nearest(x, y, 40).indices)
    assert max(map(len, found.indices.dask.get_all_dependencies().values())) <= 8
    close = tercet.within(da.from_array(x, 2), da.from_array(y, 2), 1)
    assert np.isnan(close.distances.size)
    assert close.indptr.shape == (6,)
    for part, expected in zip(*dask.compute(close, scheduler="sync"), tercet.within(x, y, 1), strict=True):
        assert_array_equal(part, expected)


def test_blocks_follow_the_rows(rng):
    x, y = da.ones((10, 6), chunks=(4, 2)), da.ones((7, 6), chunks=3)
    assert tercet.cdist(x, y).chunks == ((4, 4, 2), (3, 3, 1))
    assert tercet.nearest(x, y, 5).indices.chunks == ((4, 4, 2), (5,))
    assert tercet.pdist(x).chunks == ((30, 14, 1),)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis"])
def test_equal_sides_give_an_exactly_symmetric_matrix(rng, metric):
    x = rng.random((330, 40), "f4")
    matrix = computed(tercet.cdist(da.from_array(x, 160), da.from_array(x, 160) + 0, metric=metric))
    assert_array_equal(matrix, matrix.T)


def test_parameters_may_be_lazy(rng):
    x, y, weights = rng.random((9, 4), "f4"), rng.random((7, 4), "f4"), rng.random(4)
    for metric, name, value in [("m", "w", weights), ("se", "V", weights), ("mah", "VI", np.cov(x.T))]:
        expected = tercet.cdist(x, y, metric=metric, **{name: value})
        for rows, given in [(x, lazy(rng, value)), (lazy(rng, x), value.tolist())]:
            assert_same(tercet.cdist(rows, y, metric=metric, **{name: given}), expected, 2e-5)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
@pytest.mark.parametrize(
    ("scale", "offset", "batches"),
    [
        (1, 0, ((2, 1), (3,))),
        (1, 0, ((3,), ())),
        (1, 1.7e9, ((), ())),
        ([1e-300, 1e-200, 1e-80], 0, ((), ())),
        ([1e300, 1e200, 1e80], [0, 1e210, 1e90], ((), ())),
    ],
)
def test_default_variances_come_from_the_same_rows(rng, metric, scale, offset, batches):
    x, y = (rng.normal(size=(*batch, 20, 3)) * scale + offset for batch in batches)
    calls = [
        lambda x, y: [tercet.cdist(x, y, metric=metric)],
        lambda x, _: [tercet.pdist(x, metric=metric)],
        lambda x, y: tercet.nearest(x, y, 4, metric=metric),
        lambda x, _: tercet.nearest(x, None, 4, metric=metric),
        lambda x, y: tercet.within(x, y, 1.5, metric=metric) if x.ndim == 2 else [],
    ]
    for call in calls:
        for part, expected in zip(call(lazy(rng, x, 3), lazy(rng, y, 3)), call(x, y), strict=True):
            assert_same(part, expected, 2e-13)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_default_variances_of_many_rows_do_not_drift(rng, metric):
    y = (rng.random((600_000, 2)) < 0.3) * 0.1 + 1e6
    y[0, 0] = 0
    expected = tercet.nearest(y[:1], y, 1, metric=metric, largest=True).distances
    for rows in [400_000, 20_000]:
        found = tercet.nearest(y[:1], da.from_array(y, (rows, 2)), 1, metric=metric, largest=True)
        assert_same(found.distances, expected, 1e-13)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
@pytest.mark.parametrize("side", [10, 13])
def test_columns_of_equal_variance_keep_their_ties(metric, side):
    grid = np.indices((side, side)).reshape(2, -1).T + 1000
    found = tercet.nearest(da.from_array(grid, 37), k=8, metric=metric)
    assert_same(found.indices, tercet.nearest(grid, k=8, metric=metric).indices)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_a_sample_that_is_not_finite_spoils_its_own_batch_item(rng, metric, value):
    x = rng.random((2, 9, 2))
    x[1, 7, 0] = value
    assert_same(tercet.pdist(lazy(rng, x), metric=metric), tercet.pdist(x, metric=metric), 2e-13)
    assert_same(tercet.nearest(lazy(rng, x), k=3, metric=metric)[1], tercet.nearest(x, k=3, metric=metric)[1])


ROWS = np.random.default_rng(1).random((6, 3))
WRONG_AT_ONCE = [
    lambda a: tercet.cdist(a(ROWS), ROWS[:, :2]),
    lambda a: tercet.cdist(a(ROWS[0]), ROWS),
    lambda a: tercet.cdist(a(ROWS), None),
    lambda a: tercet.cdist(None, a(ROWS)),
    lambda a: tercet.cdist(a(np.ones((2, 4, 3))), a(np.ones((3, 4, 3)))),
    lambda a: tercet.cdist(a(ROWS + 0j), ROWS),
    lambda a: tercet.cdist(a(ROWS.astype(str)), ROWS),
    lambda a: tercet.cdist(a(ROWS), ROWS, -1),
    lambda a: tercet.cdist(a(ROWS), ROWS, "cosine"),
    lambda a: tercet.cdist(a(ROWS), ROWS, 2, "fast"),
    lambda a: tercet.cdist(a(ROWS), ROWS, metric="nearby"),
    lambda a: tercet.cdist(a(ROWS), ROWS, metric="haversine"),
    lambda a: tercet.cdist(a(ROWS), ROWS, w=[1, -1, 1]),
    lambda a: tercet.cdist(ROWS, ROWS, w=a(np.ones(4))),
    lambda a: tercet.cdist(ROWS, ROWS, V=a(np.ones(3))),
    lambda a: tercet.cdist(a(ROWS), ROWS, metric="mahalanobis", VI=-np.eye(3)),
    lambda a: tercet.cdist(a(ROWS[:2]), ROWS[:1], metric="mahalanobis"),
    lambda a: tercet.pdist(a(ROWS), 3, metric="cosine"),
    lambda a: tercet.nearest(a(ROWS), ROWS, 7),
    lambda a: tercet.nearest(a(ROWS), None, 6),
    lambda a: tercet.nearest(a(ROWS), k=1.0),
    lambda a: tercet.nearest(a(ROWS), k=-1),
    lambda a: tercet.nearest(a(ROWS), largest="yes"),
    lambda a: tercet.nearest(a(ROWS), ROWS[:1], metric="seuclidean"),
    lambda a: tercet.nearest(a(ROWS), radius=-1),
    lambda a: tercet.nearest(ROWS, x_mask=a(np.ones(5, bool))),
    lambda a: tercet.nearest(ROWS, y_mask=a(np.ones((2, 6), bool))),
    lambda a: tercet.within(ROWS, None, 1, x_mask=a(np.arange(6))),
    lambda a: tercet.pdist(a(ROWS), boxsize=0),
    lambda a: tercet.paired(a(ROWS), None),
    lambda a: tercet.paired(a(ROWS), ROWS[:4]),
    lambda a: tercet.paired(a(ROWS), ROWS[0, :2]),
    lambda a: tercet.paired(a(ROWS), 1.0),
    lambda a: tercet.paired(a(ROWS), ROWS, -1),
    lambda a: tercet.paired(a(ROWS[:2]), ROWS[0], metric="mahalanobis"),
    lambda a: tercet.within(a(ROWS), ROWS, -1),
    lambda a: tercet.within(a(ROWS[None]), None, 1),
    lambda a: tercet.within(a(ROWS), ROWS[None], 1),
]
WRONG_VALUES = [
    lambda a: tercet.pdist(a(ROWS * [1, 0, 1]), metric="seuclidean"),
    lambda a: tercet.nearest(ROWS, a(np.stack([ROWS, ROWS, ROWS, ROWS * [1, 1, 0]])), metric="seuclidean"),
    lambda a: tercet.cdist(a(ROWS[:, [0, 1, 0]]), ROWS[:, [0, 1, 0]], metric="mahalanobis"),
    lambda a: tercet.cdist(ROWS, ROWS, w=a(np.array([1, -1, 1]))),
    lambda a: tercet.cdist(ROWS, a(np.ma.masked_equal(ROWS, ROWS[4, 1]))),
    lambda a: tercet.nearest(a(ROWS), metric="mahalanobis", x_mask=np.arange(6) < 3),
    lambda a: tercet.nearest(a(ROWS), ROWS, metric="seuclidean", y_mask=np.zeros(6, bool)),
    lambda a: tercet.nearest(a(np.ma.masked_equal(ROWS, ROWS[4, 1]))),
]


@pytest.mark.parametrize("call", WRONG_AT_ONCE)
def test_shapes_and_options_are_refused_at_once(call):
    assert_same_error(call, never_computed, at_once=True)


@pytest.mark.parametrize("call", WRONG_VALUES)
def test_values_are_refused_when_they_are_computed(call):
    assert_same_error(call, lambda array: da.from_array(array, 2), at_once=False)
