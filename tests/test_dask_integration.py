import datetime
import math

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_dask import assert_same, assert_same_error, computed, lazy, never_computed, some_lazy

import tercet

RULES = [tercet.trapezoid, tercet.cumulative_trapezoid, tercet.simpson, tercet.cumulative_simpson]


def samples(rng):
    """y, x or None, and dim, in any of the ways that they fit."""
    n = rng.choice([0, 1, 2, 3, 4, 9, 14, 15, 22, 23])
    layouts = [
        ((n,), None, 0),
        ((n,), (n,), -1),
        ((3, n), None, 1),
        ((2, n, 3), (n,), 1),
        ((n, 3), (n, 3), 0),
        ((2, n, 3), (n, 1), -2),
        ((n,), (3, n), 0),
        ((3, 1, n), (2, n), 2),
        ((3, n), (3, 2), 1),
        ((2, 3), (n, 3), 0),
        ((0, n), (n,), 1),
    ]
    y_shape, x_shape, dim = layouts[rng.integers(len(layouts))]
    dtype = rng.choice(["f4", "f8", "f8", "c16"])
    y = (rng.normal(size=y_shape) + (1j * rng.normal(size=y_shape) if dtype == "c16" else 0)).astype(dtype)
    if x_shape is None:
        return y, None, dim
    x = rng.integers(1, 4, x_shape).cumsum(0 if len(x_shape) == 1 else dim % y.ndim - y.ndim)
    return y, [x + 2**62, -x.astype("f4"), (100 - x).astype("u1"), x * (1 + 0.5j)][rng.integers(4)], dim


def with_gaps(rng, array):
    """Runs of them, some as long as several chunks."""
    return (np.cumsum(rng.random(array.size) < 0.25) % 2 == 1).reshape(
        array.shape, order=rng.choice(["C", "F"])
    )


@pytest.mark.parametrize("seed", range(120))
def test_rules(seed):
    rng = np.random.default_rng(seed)
    rule, (y, x, dim) = RULES[[0, 1, 2, 3, 0, 1][seed % 6]], samples(rng)
    options = {"dim": dim}
    if "trapezoid" in rule.__name__:
        options["missing"] = str(rng.choice(["propagate", "drop", "bridge", "bridge"]))
        y[with_gaps(rng, y) & (rng.random() < 0.7)] = np.nan
        y = np.ma.array(y, mask=with_gaps(rng, y)) if rng.random() < 0.3 else y
        if x is not None and x.shape in (y.shape, (y.shape[dim],)) and rng.random() < 0.4:
            x = np.ma.array(x, mask=with_gaps(rng, x))
    dx = np.array(rng.normal()) if x is None else None
    initial = [None, 0, np.array(2.5), 1j][rng.integers(4)] if "cumulative" in rule.__name__ else None

    def integrate(y, x, dx, initial):
        return rule(y, x, dx=dx, **options, **{} if initial is None else {"initial": initial})

    expected = integrate(y, x, dx, initial)
    tolerance = 1e-5 if expected.real.dtype == "f4" else 1e-13
    assert_same(
        integrate(*some_lazy(rng, y, x, dx, initial, most=[5, 12][y.ndim < 2])), expected, atol=tolerance
    )


@pytest.mark.parametrize("count", [6, 7, 12, 13])
@pytest.mark.parametrize("chunk", [1, 2, 3, 5])
def test_simpsons_pairs_ignore_the_chunks(rng, count, chunk):
    y, x = rng.random(count), (0.5 + rng.random(count)).cumsum()
    for rule in RULES[2:]:
        assert_same(rule(da.from_array(y, chunk), x), rule(y, x), 1e-14)


@pytest.mark.parametrize(("dtype", "bound"), [("f4", 2e-7), ("f8", 1e-14)])
def test_many_chunks_do_not_drift(dtype, bound):
    # Each chunk adds less than half of the last place of the running value.
    height = np.finfo(dtype).eps * 0.2
    y = np.r_[2, np.full(999, height)].astype(dtype)
    exact = math.fsum([1, 998.5 * float(height)])
    for rule in RULES[:2]:
        result = rule(da.from_array(y, 2)).compute(scheduler="sync")
        assert result.dtype == dtype
        assert_allclose(float(result.flat[-1]), exact, rtol=bound)


def test_a_running_integral_stays_level_and_never_falls(rng):
    y = rng.random(300) * 10.0 ** rng.integers(-18, 1, 300)
    y[with_gaps(rng, y)] = 0
    rises = np.diff(computed(tercet.cumulative_trapezoid(da.from_array(y, 7), initial=0.1)))
    assert (rises >= 0).all()
    assert (rises[y[1:] + y[:-1] == 0] == 0).all()


@pytest.mark.parametrize("missing", ["propagate", "bridge"])
def test_infinities_stay_infinite(missing):
    for y in [
        [np.inf, 1, 1, 1, 1],
        [1, 1, np.inf, 1, 1],
        [1, np.inf, 1, 1, -np.inf],
        [1, np.inf, np.nan, 1, 1],
        [1j, complex(np.inf, 1), np.nan, 1, 1],
    ]:
        for rule in RULES[:2]:
            assert_same(rule(da.from_array(y, 1), missing=missing), rule(y, missing=missing))


def test_a_running_integral_keeps_the_chunks():
    y = da.ones((4, 10), chunks=(3, 4))
    assert tercet.cumulative_trapezoid(y, initial=0).chunks == y.chunks
    assert tercet.cumulative_trapezoid(y).chunks == ((3, 1), (3, 4, 2))
    assert tercet.trapezoid(y).chunks == ((3, 1),)


@pytest.mark.parametrize("rule", RULES)
def test_dates(rng, rule):
    times = np.datetime64("2026-03-29", "ns") + rng.integers(1, 9, 30).cumsum()
    y, options = rng.random(30), {"time_unit": "us"}
    if "trapezoid" in rule.__name__:
        y[8:21], options["missing"] = np.nan, "bridge"
    expected = rule(y, times, **options)
    zoned = pd.Series(times).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    for x in [da.from_array(times, 7), da.from_array(times - times[0], 4), times, zoned, list(zoned)]:
        assert_same(rule(da.from_array(y, 5), x, **options), expected, 1e-13)
    months = np.arange("2024-01", "2026-07", dtype="M8[M]")
    assert_same(rule(y, lazy(rng, months), **options), rule(y, months, **options), 1e-13)
    for dx in [datetime.timedelta(seconds=2), da.from_array(np.array(2, "m8[s]"))]:
        expected = rule(y, dx=np.timedelta64(2, "s"), **options)
        assert_same(rule(da.from_array(y, 5), dx=dx, **options), expected, 1e-13)


def test_masked_dates_are_bridged(rng):
    y, times = rng.random(12), np.arange(12).astype("M8[s]")
    times[3:8] = np.datetime64("NaT")
    times = np.ma.array(times, mask=np.isnat(times))
    expected = tercet.trapezoid(y, times, missing="bridge", time_unit="s")
    for x in [times, da.from_array(times, 2)]:
        assert_same(
            tercet.trapezoid(da.from_array(y, 3), x, missing="bridge", time_unit="s"), expected, 1e-14
        )


Y = np.ones((3, 9, 4))
X = Y.cumsum(1)


def but(array, index, value):
    array = array.copy()
    array[index] = value
    return array


WRONG_AT_ONCE = [
    lambda a: tercet.trapezoid(a(np.array(1.0))),
    lambda a: tercet.trapezoid(a(Y), dim=3),
    lambda a: tercet.trapezoid(a(Y), dim="time"),
    lambda a: tercet.trapezoid(a(Y), a(np.ones(5))),
    lambda a: tercet.trapezoid(a(Y), a(np.ones((2, 9, 4)))),
    lambda a: tercet.trapezoid(a(Y), a(np.ones((9, 4))), dim=0),
    lambda a: tercet.trapezoid(a(Y), 2.0),
    lambda a: tercet.trapezoid(a(Y), X, dx=1),
    lambda a: tercet.trapezoid(Y, dx=a(np.ones(3))),
    lambda a: tercet.trapezoid(a(Y), missing="skip"),
    lambda a: tercet.trapezoid(a(Y), time_unit="s"),
    lambda a: tercet.trapezoid(Y, a(X), time_unit="s"),
    lambda a: tercet.trapezoid(Y, a(X.astype("M8[s]"))),
    lambda a: tercet.trapezoid(Y, a(X.astype("M8[s]")), time_unit="year"),
    lambda a: tercet.trapezoid(a(Y.astype("M8[s]"))),
    lambda a: tercet.trapezoid(None, a(X)),
    lambda a: tercet.cumulative_trapezoid(a(Y), initial=[1, 2]),
    lambda a: tercet.simpson(a(Y), np.ma.masked_equal(X, 2)),
]
WRONG_VALUES = [
    lambda a: tercet.simpson(Y, a(but(X, (2, 6, 3), 6)), dim=1),
    lambda a: tercet.simpson(a(Y), but(X[0, :, :1], 6, 5), dim=1),
    lambda a: tercet.cumulative_simpson(a(Y), but(X[0, :, 0], 7, 7), dim=1),
    lambda a: tercet.trapezoid(Y, a(but(X.astype("M8[s]"), (2, 6, 3), "NaT")), dim=1, time_unit="s"),
    lambda a: tercet.trapezoid(Y, a(but(X[0, :, 0].astype("M8[s]"), 5, "NaT")), dim=1, time_unit="s"),
    lambda a: tercet.simpson(a(np.ma.masked_equal(X, 7)), dim=1),
    lambda a: tercet.simpson(Y, a(np.ma.masked_equal(X, 7)), dim=1),
]


@pytest.mark.parametrize("call", WRONG_AT_ONCE)
def test_shapes_and_options_are_refused_at_once(call):
    assert_same_error(call, never_computed, at_once=True)


@pytest.mark.parametrize("call", WRONG_VALUES)
def test_errors_name_the_place_in_the_whole_array(call):
    assert_same_error(call, lambda array: da.from_array(array, 2), at_once=False)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("chunk", [3, 9])
def test_complex_objects_never_lose_their_imaginary_part(rule, chunk):
    values = np.array([1, 2, 3, 4, 5 + 2j, 6, 7, 8, 9], object)
    objects = da.from_array(values, chunk)
    for result in [rule(objects), rule(np.ones(9), objects), rule(np.ones(9), dx=objects[4:5].sum())]:
        with pytest.raises(TypeError, match=r"holds complex numbers.*astype\(complex\)"):
            result.compute(scheduler="sync")
    assert_same(rule(objects.astype(complex)), rule(values), 1e-14)


@pytest.mark.parametrize("seed", range(36))
def test_curves_gaps_bins_and_groups(seed):
    rng = np.random.default_rng(seed)
    y = np.where(rng.random((3, 30, 2)) < [0.1, 0.5, 0.9][seed % 3], np.nan, rng.integers(-1, 3, (3, 30, 2)))
    x, groups = rng.integers(1, 4, 30).cumsum(), rng.choice(list("abc"), 30)
    options = {
        "dim": 1,
        "missing": ["bridge", "drop", "bridge", "propagate"][seed % 4],
        "max_gap": rng.choice([None, 2, 6]),
    }
    options["interpolation"] = str(rng.choice(["linear", "previous", "next", "log-down"]))
    if seed % 5 == 0:
        x, options["time_unit"] = x.astype("M8[s]"), "min"
        options["max_gap"] = options["max_gap"] and np.timedelta64(options["max_gap"] * 1000, "ms")
    dx = x[1] - x[0]
    for call in [
        lambda y, x: tercet.trapezoid(y, x, empty=-7, **options),
        lambda y, _: tercet.trapezoid(y, dx=dx, empty=np.nan, **options),
        lambda y, x: tercet.cumulative_trapezoid(y, x, **options),
        lambda y, own: tercet.binned_trapezoid(y, own, x[::7] + 1, empty=-7, **options),
        lambda y, x: tercet.grouped_trapezoid(y, x, groups, empty=-7, **options).areas,
    ]:
        got = call(lazy(rng, y), lazy(rng, x) if seed % 2 else x)
        assert isinstance(got, da.Array)
        got, want = computed(got), call(y, x)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert_allclose(got, want, 1e-13, 1e-13)


def test_a_group_out_of_order_is_named_at_compute():
    found = tercet.grouped_trapezoid(da.ones(3), [1, 5, 0], da.from_array(np.array(["a", "b", "a"])))
    assert found.labels.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="index 2, in group 'a'"):
        found.areas.compute()
