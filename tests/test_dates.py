"""Every library's dates, as x, dx, edges and max_gap."""

import datetime

import cftime
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import tercet

# The clocks go forward on the second day.
DAYS = pd.date_range("2027-03-27", periods=3, tz="Europe/Berlin")
FORMS = {
    "index": lambda days: days,
    "series": lambda days: pd.Series(days).dt.as_unit("s"),
    "another zone": lambda days: days.tz_convert("Asia/Tokyo").as_unit("ns"),
    "list": list,
    "Python's": lambda days: days.to_pydatetime(),
    "Arrow": pa.array,
    "Arrow in pandas": lambda days: pd.Series(days, dtype=pd.ArrowDtype(pa.timestamp("ms", "UTC"))),
}


@pytest.mark.parametrize("edges", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("x", FORMS.values(), ids=FORMS)
def test_time_zones(x, edges):
    assert_allclose(
        tercet.binned_trapezoid([1, 1], x(DAYS[::2]), edges(DAYS), time_unit="h"), [24, 23], 1e-14
    )
    with pytest.raises(TypeError, match="with a time zone, but edges holds dates without"):
        tercet.binned_trapezoid([1, 1], x(DAYS[::2]), DAYS.tz_localize(None), time_unit="h")


def test_edges_in_other_units():
    def areas(x, edges):
        return pytest.approx(tercet.binned_trapezoid([1, 1], x, edges, time_unit="s").tolist(), 1e-14, 0)

    seconds = np.array(["2030-01-01", "2030-01-02"], "M8[s]")
    assert areas(seconds, seconds[0] + np.array([1, 3], "m8[ns]")) == [2e-9]
    assert areas(seconds.astype("M8[ns]"), np.array(["1000", "2030", "9000"], "M8[Y]")) == [0, 86_400]
    assert areas(seconds, [-np.inf, np.inf]) == [86_400]
    assert areas(seconds, [-np.inf, datetime.datetime(2030, 1, 1, 1), np.inf]) == [3600, 82_800]


def test_calendars():
    months = [cftime.datetime(2030, month, 1, calendar="360_day") for month in (1, 2, 3)]
    areas = tercet.binned_trapezoid(
        [1, 1], months[::2], months, time_unit="D", max_gap=datetime.timedelta(60)
    )
    assert areas.tolist() == [30, 30]
    other = [cftime.datetime(2030, 1, 1, calendar="noleap")]
    with pytest.raises(TypeError, match="360_day calendar, but edges holds dates of the noleap"):
        tercet.binned_trapezoid([1, 1, 1], months, other, time_unit="D")
    with pytest.raises(TypeError, match="360_day calendar and dates of the noleap"):
        tercet.trapezoid([1, 1], months[:1] + other, time_unit="D")


def test_offsets():
    assert tercet.trapezoid([1, 1], dx=pd.offsets.Day(2), time_unit="h") == 48
    assert tercet.trapezoid([1] * 3, DAYS, max_gap=pd.offsets.Hour(23), missing="drop", time_unit="h") == 23
    with pytest.raises(ValueError, match=r"dx is <MonthEnd>, which has no fixed length"):
        tercet.trapezoid([1, 1], dx=pd.offsets.MonthEnd(), time_unit="h")
    with pytest.raises(TypeError, match="to_timestamp"):
        tercet.trapezoid([1, 1], pd.period_range("2030-01", periods=2, freq="M"), time_unit="D")


def test_cftimes_own_python_dates():
    days = cftime.num2pydate([0, 1, 3], "days since 2000-01-01")
    assert tercet.binned_trapezoid([1, 1, 1], days, days[::2], time_unit="D").tolist() == [3]


def test_arrows_scalars_and_dictionaries():
    x, day = pa.array(DAYS), pa.scalar(datetime.timedelta(hours=23.5))
    assert tercet.binned_trapezoid([1, 1, 1], x, [x[0], x[2]], time_unit="h").tolist() == [47]
    assert tercet.trapezoid([1, 1, 1], x, max_gap=day, missing="drop", time_unit="h") == 23
    assert tercet.trapezoid([1, 1, 1], dx=day, time_unit="h") == 47
    with pytest.raises(TypeError, match="x holds dates with a time zone"):
        tercet.binned_trapezoid([1, 1, 1], x.dictionary_encode(), DAYS.tz_localize(None), time_unit="h")


def test_a_duration_out_of_range():
    with pytest.raises(ValueError, match="dx holds a date or duration that is out of"):
        tercet.trapezoid([1, 1], dx=pd.offsets.Day(200_000), time_unit="D")
