"""`paired`, dot and periodic boxes. The Rust suite checks their bounds on hard data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree, distance

import tercet
from tercet.compat import matlab, scipy


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "canberra", "seuclidean", "mahalanobis"])
def test_paired_is_part_of_scipys_matrix(rng, metric):
    x, y = rng.normal(size=(2, 90, 5))
    full = distance.cdist(x, y, metric)
    for got, want in [
        (tercet.paired(x, y, metric=metric), full.diagonal()),
        (tercet.paired(x[:, None], y, metric=metric), full),
        (tercet.paired(x, y[:, None], metric=metric), full.T),
        (
            tercet.paired(x.reshape(9, 10, 5), y.reshape(9, 10, 5), metric=metric),
            full.diagonal().reshape(9, 10),
        ),
    ]:
        assert_allclose(got, want, 1e-11, strict=True)


def test_types_and_shapes():
    assert type(tercet.paired([0, 0], [3, 4])) is np.float64
    assert_array_equal(tercet.paired(np.zeros((1, 2), "f2"), [3, 4]), np.float32([5]), strict=True)
    assert_array_equal(tercet.paired(np.uint8([[0]]), np.uint8([[255]]), 1, w=[2]), [510.0], strict=True)
    assert_array_equal(tercet.paired(np.ones((2, 0)), np.ones((3, 1, 0))), np.zeros((3, 2)), strict=True)
    assert tercet.paired(np.ones((0, 2)), [1, 2], metric="seuclidean").shape == (0,)


def test_paired_holds_no_differences(extra_mebibytes):
    setup = "x = np.ones((100_000, 256), 'f4'); tercet.paired(x[:9], x[:9])"
    calls = "tercet.paired(x, x[::-1], metric='cosine'); tercet.paired(x[:500, None], x[:500])"
    assert extra_mebibytes(setup, calls) < 20


def test_dot_ranks_the_greatest_first():
    x, y = [[1]], [[2], [-7], [np.nan], [5]]
    assert_array_equal(tercet.cdist(x, y, metric="IP"), [[2, -7, np.nan, 5]])
    assert tercet.nearest(x, y, 4, metric="dot").indices.tolist() == [[3, 0, 1, 2]]
    assert tercet.nearest(x, y, 4, metric="dot", largest=False).indices.tolist() == [[1, 0, 3, 2]]
    assert tercet.within(x, y, -1, metric="dot").indices.tolist() == [0, 3]
    assert_array_equal(tercet.nearest(x, y, 2, metric="dot", radius=3), [[[5, -np.inf]], [[3, -1]]])


def test_the_peers_signatures_and_dot():
    assert_array_equal(scipy.cdist(np.float32([[1, 2]]), [[3, -4]], "dot"), [[-5.0]], strict=True)
    with pytest.raises(TypeError, match="boxsize is not a parameter"):
        scipy.pdist(np.eye(2), boxsize=1)
    with pytest.raises(ValueError, match="distance must be one of"):
        matlab.pdist2([[1]], [[2]], "dot")


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_a_box_is_scipys(rng, p):
    box = np.array([2.0, 3, 5])
    x, y = rng.random((2, 200, 3)) * box
    want, indices = KDTree(y, boxsize=box).query(x, 5, p=p)
    x = x + box * rng.integers(-4, 5, x.shape)
    assert_array_equal(tercet.nearest(x, y, 5, p=p, boxsize=box).indices, indices)
    assert_allclose(np.sort(tercet.cdist(x, y, p, boxsize=box))[:, :5], want, atol=1e-13)
    assert_allclose(tercet.paired(x[:, None], y[indices], p, boxsize=box), want, atol=1e-13)


def test_masks_and_a_radius_leave_empty_slots():
    x, y = [[0], [np.nan]], [[1], [np.nan], [2], [9]]
    masks = {"x_mask": [True, False], "y_mask": [True, False, True, True]}
    found = tercet.nearest(x, y, 3, radius=5, **masks)
    assert_array_equal(found.distances, [[1, 2, np.inf], [np.inf] * 3])
    assert_array_equal(found.indices, [[0, 2, -1], [-1] * 3])
    assert [part.tolist() for part in tercet.within(x, y, 9, **masks)] == [[1, 2, 9], [0, 2, 3], [0, 3, 3]]


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: tercet.paired(x, None), TypeError, "y must hold numbers, not None"),
        (lambda x: tercet.paired(x, 1), ValueError, "y must have at least 1 dimension"),
        (lambda x: tercet.paired(x, x[:2]), ValueError, "don't broadcast"),
        (lambda x: tercet.paired(x, x * 1j), TypeError, "y must be real"),
        (lambda x: tercet.paired(x, x, "cosine"), TypeError, "a name goes in metric="),
        (lambda x: tercet.cdist(x, x, metric="dot", w=x[0]), TypeError, "w is not a parameter of dot"),
        (lambda x: tercet.cdist(x, x, boxsize=-1), ValueError, "boxsize must be positive"),
        (lambda x: tercet.pdist(x, boxsize="wide"), TypeError, "boxsize must hold numbers"),
        (lambda x: tercet.nearest(x, radius="far"), TypeError, "radius must"),
        (lambda x: tercet.nearest(x, radius=np.nan), ValueError, "radius must be from 0"),
        (lambda x: tercet.nearest(x, metric=3), TypeError, "metric must be a name"),
        (lambda x: tercet.within(x, x, 1, y_mask=[0, 1, 2]), TypeError, "y_mask must be boolean"),
    ],
)
def test_refusals(call, error, cause):
    with pytest.raises(error, match=cause):
        call(np.eye(3))
