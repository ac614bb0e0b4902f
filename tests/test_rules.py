"""Running integrals, Simpson's rules, gaps and dates."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
from numpy.testing import assert_allclose, assert_array_equal

import tercet

RULES = ["trapezoid", "cumulative_trapezoid", "simpson", "cumulative_simpson"]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("samples", [2, 3, 4, 5, 130])
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("factor", [1, 1 - 2j])
def test_agrees_with_scipy(rng, rule, samples, axis, factor):
    y, steps = np.moveaxis(rng.random((2, samples, 3, 17)) + 2, 1, axis + 1)
    for options in ({"x": steps.cumsum(axis)}, {"dx": 0.25}):
        want = getattr(scipy.integrate, rule)(y, axis=axis, **options) * factor
        assert_allclose(
            getattr(tercet, rule)(y * factor, axis=axis, **options), want, rtol=1e-13, strict=True
        )


@pytest.mark.parametrize("rule", ["cumulative_trapezoid", "cumulative_simpson"])
def test_initial_and_short_lines(rule):
    running = getattr(tercet, rule)
    assert_array_equal(running(np.ones(3, "f4"), initial=0.5), np.array([0.5, 1.5, 2.5], "f4"), strict=True)
    assert_array_equal(running([1, 1], initial=1j), [1j, 1 + 1j])
    assert_array_equal(running(np.ones((2, 1)), initial=7), [[7], [7]])
    assert running([5.0]).shape == running([], initial=1).shape == (0,)


@pytest.mark.parametrize("dx", [1e-170j, 1e200 + 1e200j, 1 + 0j])
def test_simpson_with_complex_steps_of_any_size(dx):
    for options in ({"dx": dx}, {"x": np.arange(3) * dx}):
        assert_allclose(tercet.simpson([1, 2, 1], **options), np.complex128(10 / 3 * dx), 1e-14, strict=True)


def test_gaps_at_the_ends_and_throughout():
    y = [[np.nan, 2, np.nan, np.nan, 4, 6, np.nan], [np.nan] * 7]
    assert_array_equal(tercet.cumulative_trapezoid(y, missing="drop"), [[0, 0, 0, 0, 5, 5], [0] * 6])
    assert_array_equal(tercet.cumulative_trapezoid(y, missing="bridge"), [[0, 0, 0, 9, 14, 14], [0] * 6])


def test_masked_entries_are_dropped_as_by_numpy(rng):
    y = np.ma.masked_less(rng.random((40, 3)), 0.2)
    x = np.ma.array(np.arange(40.0), mask=np.arange(40) % 9 == 4)
    for samples, points in [(y, None), (y, x), (y.data, x)]:
        want = np.trapezoid(samples, None if points is None else points[:, None], axis=0)
        assert_allclose(tercet.trapezoid(samples, points, dim=0), want)


def test_a_mask_is_bridged_but_hides_no_other_nan():
    y = np.ma.masked_equal([1, 99, 3, np.nan], 99)
    assert_array_equal(tercet.cumulative_trapezoid(y), [0, 0, np.nan])
    assert_array_equal(tercet.cumulative_trapezoid(y, missing="bridge"), [0, 4, 4])


BERLIN = pd.DatetimeIndex(["2026-10-25 01:00", "2026-10-25 04:00"], tz="Europe/Berlin")
FOUR_HOURS = {
    "index": BERLIN,
    "series": pd.Series(BERLIN),
    "timestamps": list(BERLIN),
    "frame": pd.DataFrame([BERLIN]),
    "aware": [dt.datetime(2026, 10, 25, hour, tzinfo=ZoneInfo("Europe/Berlin")) for hour in (1, 4)],
    "naive": [dt.datetime(1, 1, 1), dt.datetime(1, 1, 1, 4)],
    "timedeltas": [dt.timedelta(0), dt.timedelta(hours=4)],
    "pandas durations": pd.to_timedelta(["1h", "5h"]),
    "rows": [BERLIN],
    "mixed units": [np.datetime64("2026-01"), np.datetime64("2026-01-01T04")],
    "big-endian": np.array([0, 240], ">m8[m]"),
    "multiples": np.array([3, 4], "M8[4h]"),
}


@pytest.mark.parametrize("form", FOUR_HOURS)
@pytest.mark.parametrize("rule", RULES)
def test_every_form_of_time(rule, form):
    area = getattr(tercet, rule)(np.ones(2, "f4"), FOUR_HOURS[form], time_unit="m")
    assert (area.dtype, area.item()) == (np.float32, 240)


def test_time_is_exact_to_the_nanosecond():
    times = pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta([1, 2, 8], "ns")
    for x in (times, list(times)):
        assert tercet.trapezoid([1, np.nan, 1], x, missing="bridge", time_unit="ns") == 7


def test_months_and_even_durations():
    assert tercet.trapezoid([1, 1], np.array(["2024-02", "2024-03"], "M8[M]"), time_unit="D") == 29
    assert tercet.trapezoid([1, 1, 1], dx=pd.Timedelta("15min"), time_unit="h") == 0.5
    assert tercet.trapezoid([1, 1, 1], dx=np.timedelta64(1, "D"), time_unit="s") == 172_800


DAYS = np.array([1, 2], "M8[D]")


@pytest.mark.parametrize(
    ("rule", "options", "error", "words"),
    [
        ("trapezoid", {"x": DAYS}, ValueError, "needs a time_unit"),
        ("trapezoid", {"x": DAYS, "time_unit": "days"}, ValueError, "time_unit must be one of W, D, h"),
        ("trapezoid", {"x": [0, 1], "time_unit": "s"}, ValueError, "x holds no dates"),
        ("trapezoid", {"x": np.array([1, 2], "m8[M]"), "time_unit": "s"}, ValueError, "no fixed length"),
        ("simpson", {"x": [BERLIN[0], pd.NaT], "time_unit": "s"}, ValueError, "x has NaT at index 1"),
        ("simpson", {"x": [BERLIN[0], dt.datetime(2027, 1, 1)], "time_unit": "s"}, TypeError, "time zone"),
        ("simpson", {"x": [pd.NA, BERLIN[0]], "time_unit": "s"}, ValueError, "x has NaT at index 0"),
        (
            "simpson",
            {"x": [DAYS[0].astype("M8[ns]"), dt.date(2300, 1, 1)], "time_unit": "s"},
            ValueError,
            "range",
        ),
        ("simpson", {"x": [dt.timedelta(0), dt.timedelta.max], "time_unit": "s"}, ValueError, "out of range"),
        ("simpson", {"x": [DAYS[0], DAYS[1] - DAYS[0]], "time_unit": "s"}, TypeError, "only durations"),
        ("simpson", {"dx": DAYS[0], "time_unit": "s"}, TypeError, "not a date"),
        ("simpson", {"x": [np.ma.array(DAYS, mask=[0, 1])], "time_unit": "s"}, ValueError, "masked"),
        ("simpson", {"x": [3, 3]}, ValueError, "x repeats a value at index 1"),
        ("simpson", {"y": np.ma.masked_equal([1, 2], 1)}, ValueError, "y has masked entries"),
        ("simpson", {"missing": "drop"}, TypeError, "missing"),
        ("cumulative_trapezoid", {"missing": "skip"}, ValueError, "missing must be one of 'propagate'"),
        ("cumulative_trapezoid", {"initial": [0, 1]}, TypeError, "initial must be one number"),
    ],
)
def test_refusals(rule, options, error, words):
    with pytest.raises(error, match=words):
        getattr(tercet, rule)(**{"y": [1, 2]} | options)


@pytest.mark.parametrize(
    "call", ["cumulative_simpson(y, y, dim=0)", "cumulative_trapezoid(y.ravel(), missing='drop')"]
)
def test_only_the_result_is_allocated(extra_mebibytes, call):
    setup = "y = np.arange(1 << 23, dtype='f4').reshape(-1, 128)"
    assert extra_mebibytes(setup, f"tercet.{call}") < 32 + 8
