import numpy as np
import pytest
from halves import HALVES
from numpy.testing import assert_allclose, assert_array_equal

import tercet
from tercet._operators import OPERATORS

TRAPEZOIDS = [tercet.trapezoid, tercet.cumulative_trapezoid]
RULES = [*TRAPEZOIDS, tercet.simpson, tercet.cumulative_simpson]


def widened(array):
    is_float = isinstance(array, np.ndarray) and array.dtype.kind not in "biu"
    return array.astype(complex if array.dtype.kind == "c" else float) if is_float else array


def assert_agrees(gpu, rule, y, x=None, **options):
    """The samples and steps are positive, so the result is its own scale."""
    found, expected = gpu.call(rule, y, x, **options), rule(widened(y), widened(x), **options)
    assert found.dtype == rule(y, x, **options).dtype
    assert found.shape == expected.shape
    assert_allclose(found, expected, 2e-7 if found.dtype in ("f4", "c8") else 1e-14)


def points(rng, shape, axis=-1):
    return (1 + rng.random(shape) / 2).cumsum(axis)


@pytest.mark.parametrize("rule", RULES)
class TestRules:
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    @pytest.mark.parametrize("samples", [0, 1, 2, 3, 4, 34, 129, 1300])
    def test_lengths(self, gpu, rng, rule, dtype, samples):
        y, x = (1 + rng.random((2, samples))).astype(dtype), points(rng, samples).astype(dtype)
        assert_agrees(gpu, rule, y, x)
        assert_agrees(gpu, rule, y, dx=0.1, **{"initial": 2.5} if "cumulative" in rule.__name__ else {})

    def test_axes_and_broadcasts(self, gpu, rng, rule):
        y = 1 + rng.random((3, 70, 9))
        for dim in range(3):
            assert_agrees(gpu, rule, y, points(rng, y.shape, dim), dim=dim)
            assert_agrees(gpu, rule, y[::-1, ::2].T, points(rng, y[:, ::2].T.shape[dim])[::-1], dim=dim)
        assert_agrees(gpu, rule, y[:, :, :1], points(rng, (70, 9), 0), dim=1)
        assert_agrees(gpu, rule, y[:, :1, :2], points(rng, (4, 7)))
        assert_agrees(gpu, rule, y, points(rng, (70, 2)))
        assert_agrees(gpu, rule, y[:0])

    @pytest.mark.parametrize("dtype", [*HALVES, np.complex64, np.complex128])
    def test_types(self, gpu, rng, rule, dtype):
        y = 1 + rng.random(600)
        y = (y + 1j * y[::-1] if np.dtype(dtype).kind == "c" else y).astype(dtype)
        assert_agrees(gpu, rule, y, 2**62 + 3 * np.arange(600))
        assert_agrees(gpu, rule, y, np.arange(600, dtype=np.uint64)[::-1])
        assert_agrees(gpu, rule, y, points(rng, 600) + 1j * points(rng, 600))
        assert_agrees(gpu, rule, y, dx=np.array(1 + 2j))

    def test_hard_values(self, gpu, rule):
        for y, x in [
            ([np.inf, 1, 1], [0, 1, 2]),
            ([1, np.nan, 1], [0, 1, 2]),
            ([1e308, 1e308, 1e308], [0, 0.5, 1]),
            ([1e-10, 1e-10, 1e-10], [-1.5e308, 1e308, 1.5e308]),
            ([1e300, 1e300, 1e300], [0, 5e-324, 1e-323]),
        ]:
            assert_agrees(gpu, rule, np.array(y), np.array(x, float))

    def test_dates(self, gpu, rng, rule):
        y, times = 1 + rng.random(9), np.datetime64("2026-01-01", "ns") + np.arange(9) * 7
        assert_allclose(
            gpu.get(rule(gpu.put(y), times, time_unit="us")), rule(y, times, time_unit="us"), 1e-14
        )


def test_a_long_line_keeps_its_bound(gpu):
    y = np.full(280_001, 0.1)
    assert_allclose(gpu.call(tercet.trapezoid, y), 28_000, 1e-15)
    assert_allclose(gpu.call(tercet.cumulative_trapezoid, y), 0.1 * np.arange(1, len(y)), 1e-15)


def test_a_running_integral_stays_level_and_never_falls(gpu, rng):
    y = rng.random(3000) * (np.arange(3000) % 700 < 300)
    rises = np.diff(gpu.call(tercet.cumulative_trapezoid, y, initial=np.array(0.1)))
    assert_array_equal(np.sign(rises), np.sign(y[1:] + y[:-1]))


@pytest.mark.parametrize("rule", TRAPEZOIDS)
@pytest.mark.parametrize("missing", ["propagate", "drop", "bridge"])
def test_gaps(gpu, rng, rule, missing):
    y, x = 1 + rng.random((3, 700)), points(rng, 700)
    y[0, rng.random(700) < 0.3] = y[1, :5] = y[1, 90:650] = y[1, -1] = y[2] = np.nan
    assert_agrees(gpu, rule, y, x, missing=missing)
    assert_agrees(gpu, rule, y + 1j, missing=missing)
    masked = np.ma.array(x, mask=rng.random(700) < 0.2)
    assert_allclose(
        gpu.get(rule(gpu.put(y), masked, missing=missing)), rule(y, masked, missing=missing), 1e-14
    )


def test_long_gaps_are_bridged(gpu, rng):
    y, x = 1 + rng.random((4, 5000)), points(rng, 5000)
    y[0, 3:4990] = y[1, :4000] = y[2, 1100:] = y[3, 1:-1] = y[0, 1] = np.nan
    for rule in TRAPEZOIDS:
        assert_agrees(gpu, rule, y, x, missing="bridge")
        assert_gradients_agree(gpu, rng, rule, y[:2], x, missing="bridge")


@pytest.mark.parametrize("missing", ["propagate", "drop", "bridge"])
@pytest.mark.parametrize("samples", [0, 1, 3, 1500])
def test_a_line_without_a_panel_is_empty(gpu, missing, samples):
    y = np.full((5, samples), np.nan)
    y[1, :1] = y[2, :1] = y[2, -1:] = 1
    y[3, -2:] = y[4] = 0
    assert_agrees(gpu, tercet.trapezoid, y, missing=missing, empty=-7)
    assert_agrees(gpu, tercet.trapezoid, y.T.astype("c8"), dim=0, missing=missing, empty=np.nan)


@pytest.mark.parametrize("rule", RULES[2:])
@pytest.mark.parametrize("x", [[0, 1, 1, 2], [0, 1, 2, 2], [0, 1, 0, 2], [0, 1, 2, 1]])
def test_a_repeated_point_is_an_error(gpu, rule, x):
    y, x = np.ones((2, 4)), np.array([[0, 1, 2, 3], x], float)
    with pytest.raises(ValueError, match="x row 1 repeats a value at index") as expected:
        rule(y, x)
    with pytest.raises(ValueError, match=str(expected.value)):
        gpu.call(rule, y, x)


def assert_gradients_agree(gpu, rng, rule, y, x=None, dx=None, initial=None, dim=-1, missing="propagate"):
    own = {"initial": initial} if initial else {"missing": missing} if missing != "propagate" else {}
    result = rule(y, x, dx=dx, dim=dim, **own)
    operands = y, x, dx, None, initial, None, np.asarray(rng.normal(size=result.shape), result.dtype)
    options = {"rule": rule.__name__, "dim": dim, "missing": missing, "tick": 3.0, "unit": 2.0}
    options |= {"single": result.dtype == np.float32, "wanted": 0b101 if x is None else 0b011}
    found, expected = (
        gpu.backward("integrate", *operands, **options),
        OPERATORS["integrate"].backward.run(*operands, **options),
    )
    for gradient, wanted in zip(found, expected, strict=True):
        tolerance = (1e-6 if options["single"] else 1e-12) * abs(wanted).max(initial=0)
        assert_allclose(gradient, wanted, 0, tolerance, strict=True)


@pytest.mark.parametrize("rule", RULES)
def test_gradients(gpu, rng, rule):
    for samples in (1, 2, 3, 6, 601):
        y = rng.normal(size=(2, samples))
        assert_gradients_agree(gpu, rng, rule, y, points(rng, y.shape))
        assert_gradients_agree(gpu, rng, rule, y.astype(np.float32), dx=np.array(0.3))
    y = rng.normal(size=(3, 7, 4))
    assert_gradients_agree(
        gpu, rng, rule, y, points(rng, 7), dim=1, initial=1.0 if "cumulative" in rule.__name__ else None
    )
    assert_gradients_agree(gpu, rng, rule, y[:, :, :1], points(rng, (2, 1, 7, 4), 2), dim=1)
    assert_gradients_agree(gpu, rng, rule, y[:, :1, :2], points(rng, (7, 5)))
    assert_gradients_agree(gpu, rng, rule, y, points(rng, (7, 2)))
    assert_gradients_agree(gpu, rng, rule, y[:0], points(rng, 4))


@pytest.mark.parametrize("rule", TRAPEZOIDS)
@pytest.mark.parametrize("missing", ["drop", "bridge"])
def test_gradients_with_gaps(gpu, rng, rule, missing):
    y = np.where(rng.random((4, 30)) < 0.4, np.nan, rng.normal(size=(4, 30)))
    assert_gradients_agree(gpu, rng, rule, y, points(rng, 30), missing=missing)
    assert_gradients_agree(gpu, rng, rule, y, dx=np.array(2.0), missing=missing)
