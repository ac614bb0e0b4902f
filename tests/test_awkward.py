"""Data that takes a path of its own, so as not to be slow, gives what ordinary data gives."""

import numpy as np
import pytest
import tercet
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance

TOLERANCE = {"f4": 1e-5, "f8": 1e-13}
# Each with the power of the units that its distances are in.
HOMOGENEOUS = [
    ({"p": 1.5}, 1),
    ({"p": 2}, 1),
    ({"p": 3}, 1),
    ({"p": 8}, 1),
    ({"p": 2, "w": np.linspace(0, 3, 24)}, 1),
    ({"metric": "nan_euclidean"}, 1),
    ({"metric": "sqeuclidean"}, 2),
]


@pytest.mark.parametrize(("options", "degree"), HOMOGENEOUS)
@pytest.mark.parametrize(("dtype", "exponent"), [("f4", -60), ("f4", 60), ("f8", -500), ("f8", 500)])
def test_very_small_and_large_units(rng, dtype, exponent, options, degree):
    x, y, unit = rng.random((70, 24), dtype), rng.random((300, 24), dtype), 2.0**exponent
    y[:5] = x[:5]
    want = tercet.cdist(x, y, **options) * unit**degree
    assert_allclose(tercet.cdist(x * unit, y * unit, **options), want, 2 * TOLERANCE[dtype])
    found = tercet.nearest(x * unit, y * unit, 4, **options)
    assert_allclose(found.distances, np.sort(want)[:, :4], 2 * TOLERANCE[dtype])


@pytest.mark.parametrize("options", [{}, {"p": 4}, {"metric": "dot"}, {"metric": "nan_euclidean"}])
@pytest.mark.parametrize("unit", [1e-25, 1e18])
def test_a_few_rows_in_other_units(rng, unit, options):
    x = rng.standard_normal((200, 20), "f4") * np.float32(unit)
    x[7::16] = rng.standard_normal((13, 20)) * 10.0 ** rng.integers(-40, 38, (13, 1))
    x[40], x[41, 3], x[42, 3], x[43] = x[23], np.nan, np.inf, 0
    with np.errstate(over="ignore"):
        want = tercet.cdist(x.astype(float), x.astype(float), **options).astype("f4")
    got = tercet.cdist(x, x[::-1], **options)[:, ::-1]
    if options.get("metric") == "dot":
        lengths = np.linalg.norm(x.astype(float), axis=1)
        with np.errstate(invalid="ignore"):
            assert not (np.abs(got - want) > 1e-5 * np.outer(lengths, lengths) + 2e-45).any()
        assert_array_equal(np.isnan(got), np.isnan(want))
    else:
        assert_allclose(got, want, 1e-5, 2e-45)
    ranking = tercet.nearest(x, x, len(x), **options)
    for few, every in zip(tercet.nearest(x, x, 3, **options), ranking, strict=True):
        assert_array_equal(few, every[:, :3])


@pytest.mark.parametrize("metric", ["cityblock", "euclidean", "braycurtis", "canberra", "cosine", "hamming"])
@pytest.mark.parametrize("filler", [0, np.nan, np.inf])
@pytest.mark.parametrize("w", [None, np.arange(1, 13) / 4, np.arange(12) / 4])
def test_padding_leaves_each_pair_its_own_distance(rng, metric, filler, w):
    x = rng.random((90, 12))
    x[rng.random(90) < 0.4], x[3, 0], x[4, 5] = filler, filler, filler
    want = [[tercet.cdist([a], [b], metric=metric, w=w).item() for b in x[::-1]] for a in x[:25]]
    assert_allclose(tercet.cdist(x, x[::-1], metric=metric, w=w)[:25], want, 1e-12, 1e-14)
    ranking = tercet.nearest(x, x, len(x), metric=metric, w=w)
    assert_array_equal(tercet.nearest(x, x, 70, metric=metric, w=w).indices, ranking.indices[:, :70])


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_a_nan_spreads_through_an_estimate(rng, metric):
    x = rng.random((50, 3))
    x[9, 1] = np.nan
    assert np.isnan(tercet.pdist(x, metric=metric)).all()
    found = tercet.nearest(x[:2], x, 3, metric=metric)
    assert np.isnan(found.distances).all()
    assert_array_equal(found.indices, [[0, 1, 2]] * 2)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_very_wide_angles(rng, metric, dtype, is_weighted):
    x, y = rng.random((30, 9001), dtype), np.asfortranarray(rng.random((70, 9001), dtype))
    w = rng.integers(0, 3, 9001) if is_weighted else None
    x[0] = y[0]
    want = distance.cdist(x, y, metric, w=w)
    assert_allclose(tercet.cdist(x, y, metric=metric, w=w), want, atol=TOLERANCE[dtype])
    found = tercet.nearest(x, y, 2, metric=metric, w=w)
    assert_allclose(found.distances, np.sort(want)[:, :2], atol=TOLERANCE[dtype])
    assert found.distances[0, 0] == 0


@pytest.mark.parametrize(("width", "rank"), [(3, 3), (20, 1), (32, 32), (70, 40), (100, 100)])
def test_mahalanobis_of_far_clusters(rng, width, rank):
    x = rng.standard_normal((150, width)) + 1e6 * rng.standard_normal((3, width))[rng.integers(0, 3, 150)]
    whitener = np.linalg.qr(rng.standard_normal((width, width)))[0][:rank] * rng.uniform(1, 2, width)
    diffs = x[:, None] - x[::-1]
    got = tercet.cdist(x, x[::-1], metric="mahalanobis", VI=whitener.T @ whitener)
    errors = np.abs(got - np.linalg.norm(diffs @ whitener.T, axis=-1))
    assert (errors <= 1e-12 * np.linalg.norm(diffs, axis=-1)).all()


@pytest.mark.parametrize("width", [1, 31, 64, 210])
def test_a_default_vi_of_any_width(rng, width):
    x = rng.standard_normal((4 * width + 9, width)) * rng.uniform(0.01, 100, width)
    want = distance.cdist(x[:5], x[:40], "mahalanobis", VI=np.linalg.inv(np.atleast_2d(np.cov(x.T))))
    assert_allclose(tercet.nearest(x[:5], x, len(x), metric="mahalanobis").distances[:, 0], 0)
    found = tercet.within(x[:5], x, np.inf, metric="mahalanobis")
    assert_allclose(found.distances.reshape(5, -1)[:, :40], want, 1e-10)


@pytest.mark.parametrize(("width", "rank"), [(3, 1), (10, 4), (150, 60)])
def test_a_low_rank_vi_may_be_rounded(rng, width, rank):
    x, whitener = rng.random((20, width)), rng.standard_normal((rank, width))
    got = tercet.pdist(x, metric="mahalanobis", VI=(whitener.T @ whitener).astype("f4"))
    assert_allclose(got**2, tercet.pdist(x @ whitener.T) ** 2, 1e-4, 1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_batches_of_one_row_that_broadcast(rng, metric):
    x, y = rng.random((70, 3)), rng.random((9, 3))
    got = tercet.cdist(x[:, None, None], y[None, :, None], metric=metric)
    assert_allclose(got[..., 0, 0], distance.cdist(x, y, metric), atol=1e-14)


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({"p": 1, "w": [0.4] * 100}, 40),
        ({"p": 2, "w": [0.16] * 100}, 4),
        ({"p": 0.999, "w": [0.4] * 100}, 40),
        ({"metric": "seuclidean", "V": [6.25] * 100}, 4),
    ],
)
def test_weighted_subnormal_differences(options, want):
    assert tercet.cdist([[0.0] * 100], [[5e-324] * 100], **options).item() == want * 5e-324


def test_subnormal_weights():
    assert tercet.cdist([[3.0] * 100], [[7.0] * 100], metric="canberra", w=[5e-324] * 100) == 40 * 5e-324
    assert_allclose(
        tercet.cdist([[0.0]], [[1e300]], 1.01, w=[2.0**-1070]),
        2.0 ** (-1070 / 1.01 + 500) * 1e300 / 2**500,
        3e-13,
    )
