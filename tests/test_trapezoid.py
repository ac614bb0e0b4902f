import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tercet

numpys = getattr(np, "trapz" if np.__version__ < "2" else "trapezoid")


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("y_factor", [1, 1 + 2j])
@pytest.mark.parametrize("x_factor", [1, 3 - 1j])
def test_agrees_with_numpy(rng, dim, y_factor, x_factor):
    y, x = rng.random((9, 20, 70)) * y_factor, rng.random((9, 20, 70)).cumsum(dim) * x_factor
    for points in (x, np.moveaxis(x, dim, -1)[0, 0]):
        want = numpys(y, points, axis=dim)
        got = tercet.trapezoid(y, points, dim=dim)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert_allclose(got, want, rtol=1e-13)
    assert_allclose(tercet.trapezoid(y, dx=x_factor, axis=dim), numpys(y, dx=x_factor, axis=dim), rtol=1e-13)


def test_one_dimension_gives_a_numpy_scalar():
    assert type(tercet.trapezoid(np.ones(3, "f4"), dx=np.float64(2))) is np.float32
    assert type(tercet.trapezoid(np.ones(3, "c8"), [0.0, 1, 2])) is np.complex64
    assert type(tercet.trapezoid([])) is np.float64


def test_small_integers_do_not_wrap():
    assert tercet.trapezoid(np.array([255, 255], "u1"), np.array([200, 0], "u1")) == -51_000


def test_a_list_of_large_integers_stays_exact():
    assert tercet.trapezoid([1, 1, 1], [2**63 - 1, 2**63, 2**63 + 2]) == 3


def test_x_may_have_more_dimensions_than_y():
    assert_array_equal(
        tercet.trapezoid([[1], [3]], np.arange(12).reshape(2, 2, 3), dim=0), np.full((2, 3), 6)
    )


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"x": [0, 1]}, ValueError, "x has shape .2.*3 samples"),
        ({"x": np.ones((2, 4))}, ValueError, "broadcast"),
        ({"x": np.ones((5, 3))}, ValueError, "broadcast"),
        ({"x": 2.0}, ValueError, "x must have that axis"),
        ({"x": [0, 1, 2], "dx": 1}, TypeError, "x and dx"),
        ({"dx": [1, 2]}, TypeError, "dx must be one number"),
        ({"dx": "1"}, TypeError, "dx must hold numbers"),
        ({"dim": -3}, np.exceptions.AxisError, "-3"),
        ({"dim": 1.0}, TypeError, "dim must be an integer"),
        ({"dim": 0, "axis": 1}, TypeError, "axis is another name for dim"),
        ({"y": 1.0}, np.exceptions.AxisError, "dimension 0"),
    ],
)
def test_refusals(arguments, error, words):
    with pytest.raises(error, match=words):
        tercet.trapezoid(**{"y": np.ones((2, 3))} | arguments)


@pytest.mark.parametrize("shape", [(700, 100, 2), (3, 333, 41, 3), (5, 9001, 2), (2500, 2, 5)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_few_interleaved_lines_in_many_batches(rng, shape, dtype):
    y = rng.integers(100, size=shape).astype(dtype)
    want = ((y[..., 1:, :] + y[..., :-1, :]) / 2).cumsum(-2)
    assert_array_equal(tercet.cumulative_trapezoid(y, dim=-2), want)
    assert_array_equal(tercet.trapezoid(y, dim=-2), want[..., -1, :])
