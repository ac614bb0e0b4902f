"""Bins, groups, wide gaps and other curves. The Rust tests hold them to their bounds."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tercet

inf, nan = np.inf, np.nan


def test_repeated_x_is_a_jump():
    y, x = [1, 1, nan, 5, 5], [0, 1, 1, 1, 2]
    assert tercet.binned_trapezoid(y, x, [0, 1, 1, 2], empty=-1).tolist() == [1, -1, 5]
    assert tercet.binned_trapezoid([1, 2], [3, 3], [0, 9], empty=-1).tolist() == [-1]


@pytest.mark.parametrize("kind", ["i8", "u8"])
def test_integer_edges_are_exact(kind):
    start = 2**62 + 1
    x = np.array([start, start + 4], kind)
    assert tercet.binned_trapezoid([0, 4], x, [start + 1, start + 3]).tolist() == [4]
    assert tercet.binned_trapezoid([0, 4], x, [-inf, start + 2, inf]).tolist() == [2, 6]


def test_widths_and_areas_that_overflow_on_the_way():
    assert_allclose(
        tercet.binned_trapezoid([1e-3, 1e-3], [-1.5e308, 1.5e308], [-inf, 1e308]), [2.5e305], 1e-14
    )
    assert_allclose(tercet.binned_trapezoid([1.6e308, 0], [0, 2], [0.25, 2]), [1.225e308], 1e-14)
    assert_allclose(tercet.grouped_trapezoid([1.5e308] * 2, [0, 1], [0, 0]).areas, [1.5e308], 1e-14)


@pytest.mark.parametrize("lines", [(), (2,)])
@pytest.mark.parametrize("place", [1, 70_000, 100_000, 100_001, 150_000, 299_999])
def test_x_is_checked_inside_the_limits_and_outside(lines, place):
    x, y = np.arange(300_000.0), np.ones((*lines, 300_000))
    x[place] -= 1.5
    with pytest.raises(ValueError, match=f"x descends at index {place};"):
        tercet.binned_trapezoid(y, x, [100_000, 200_000])
    with pytest.raises(ValueError, match=f"x descends at index {place}, in group 0"):
        tercet.grouped_trapezoid(y, x, np.zeros(300_000, bool))


def test_types_and_shapes():
    y, x = np.ones((2, 3, 4), "f4"), [0, 1, 2]
    assert_array_equal(
        tercet.binned_trapezoid(y, x, np.array([0.5, 2]), dim=1), np.full((2, 1, 4), 1.5, "f4"), strict=True
    )
    assert tercet.binned_trapezoid(y, x, [1], axis=1).shape == (2, 0, 4)
    assert tercet.binned_trapezoid([], [], [0, 1], empty=7).tolist() == [7]
    assert [part.tolist() for part in tercet.grouped_trapezoid([], [], [])] == [[], []]
    labels, areas = tercet.grouped_trapezoid(y, x, np.array([9, 2, 9], "u1"), dim=1, empty=5)
    assert (labels.dtype, areas.dtype, areas[0, :, 0].tolist()) == ("u1", "f4", [5, 2])


def test_complex_samples():
    y, x, options = [1 + 2j, complex(1, nan), 3j, 1], [0, 1, 2, 3], {"missing": "drop", "empty": 9}
    assert tercet.binned_trapezoid(y, x, [0, 2, 3], **options).tolist() == [9, 0.5 + 1.5j]
    assert tercet.grouped_trapezoid(y, x, [0, 1, 0, 1], **options).areas.tolist() == [1 + 5j, 9]
    assert tercet.trapezoid([y[:2], y[2:]], dx=2j, **options).tolist() == [9, -3 + 1j]


def test_max_gap_with_dx_and_in_either_direction():
    y = [2, nan, nan, 2, nan, 2, 2]
    assert tercet.trapezoid(y, dx=-0.5, missing="bridge", max_gap=1) == -3
    assert tercet.trapezoid([1, 1, 1], [9, 1, 2], missing="drop", max_gap=1) == 1
    assert np.isnan(tercet.trapezoid([1, 1], [0, 2e-320], max_gap=1e-320))
    ten = np.timedelta64(10, "m")
    assert_allclose(tercet.trapezoid(y, dx=ten, missing="bridge", max_gap=3 * ten, time_unit="h"), 2)


def test_a_masked_panel_is_dropped_however_wide():
    assert tercet.trapezoid(np.ma.masked_equal([1, 1, 0], 0), [0, 1, 9], max_gap=2) == 1


@pytest.mark.parametrize("curve", ["linear", "previous", "next", "log-down"])
def test_one_panel_broadcasts_against_many(curve):
    one = tercet.trapezoid([4, 1], interpolation=curve)
    assert_allclose(tercet.trapezoid([[4, 1]], [[0, 1, 3]], interpolation=curve), [3 * one], 1e-15)


LABELS = ["b", "a", "c", "a", "b"]
OWN_ORDER = pd.Categorical(LABELS, ["z", "c", "b", "a"])


@pytest.mark.parametrize(
    ("groups", "labels"),
    [
        *((form(LABELS), ["a", "b", "c"]) for form in (list, np.array, pd.Series, pd.Index, pa.array)),
        (np.array(LABELS, object), ["a", "b", "c"]),
        *((form(OWN_ORDER), ["c", "b", "a"]) for form in (pd.Categorical, pd.Series, pa.array)),
        (pd.Series([5, 3, 9, 3, 5], dtype="Int64"), [3, 5, 9]),
        ([0.5, -1, 7, -1, 0.5], [-1, 0.5, 7]),
        ([2**63, 1, 2**64 - 1, 1, 2**63], [1, 2**63, 2**64 - 1]),
        ([0, -(2**63), 2**63 - 1, -(2**63), 0], [-(2**63), 0, 2**63 - 1]),
    ],
)
def test_kinds_of_labels(groups, labels):
    found = tercet.grouped_trapezoid(np.ones(5), range(5), groups)
    assert found.labels.tolist() == labels
    assert found.areas.tolist() == ([0, 4, 2] if labels[0] == "c" else [2, 4, 0])


DATES = pd.date_range("2030-01-01", periods=3)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"x": [0, 2, 1]}, ValueError, "x descends at index 2"),
        ({"x": [0, nan, 1]}, ValueError, "x has NaN at index 1"),
        ({"x": [0, 1, inf]}, ValueError, "x has inf at index 2"),
        ({"x": np.ones((2, 3))}, ValueError, "x must have 1 dimension"),
        ({"x": None}, TypeError, "x must be given"),
        ({"x": np.ma.masked_equal([0, 1, 2], 1)}, ValueError, "x has masked entries"),
        ({"edges": [0, inf, 5]}, ValueError, "edges descends at index 2"),
        ({"edges": [-inf, -inf, nan, 1]}, ValueError, "edges has NaN at index 2"),
        ({"edges": []}, ValueError, "edges must have at least one value"),
        ({"edges": 3}, ValueError, "edges must have 1 dimension"),
        ({"edges": DATES}, TypeError, "edges holds dates or durations, so x must too"),
        ({"x": DATES, "time_unit": "h"}, TypeError, "x holds dates or durations, so edges must too"),
        ({"x": DATES, "edges": DATES - DATES[0], "time_unit": "h"}, TypeError, "but edges holds durations"),
        (
            {"x": DATES, "edges": DATES.tz_localize("UTC"), "time_unit": "h"},
            TypeError,
            "edges .* with a time zone",
        ),
        (
            {"x": DATES, "edges": DATES, "time_unit": "h", "max_gap": 2},
            TypeError,
            "max_gap must be one duration",
        ),
        ({"max_gap": pd.Timedelta("1h")}, TypeError, "max_gap must be a number"),
        ({"max_gap": -1}, ValueError, "max_gap must be 0 or more"),
        ({"max_gap": nan}, ValueError, "max_gap must be 0 or more"),
        ({"empty": "none"}, TypeError, "empty must hold numbers"),
        ({"interpolation": "cubic"}, ValueError, "interpolation must be one of 'linear', 'previous'"),
        ({"y": [1j, 1, 1], "interpolation": "log-down"}, TypeError, "y must be real"),
        ({"groups": ["a", "b", "a"], "x": [5, 0, 4]}, ValueError, "x descends at index 2, in group 'a'"),
        (
            {"groups": [7, 7, 3], "x": [[0, 1, 0], [1, 0, 0]]},
            ValueError,
            "x row 1 descends at index 1, in group 7",
        ),
        *(
            ({"groups": groups}, ValueError, "groups has a missing label at index 1")
            for groups in (
                ["a", nan, "a"],
                [1, None, 2],
                np.array([1, nan, 2]),
                pd.Categorical(["a", None, "a"]),
                pa.array(["a", None, "a"]).dictionary_encode(null_encoding="encode"),
                pd.Series(pd.arrays.ArrowExtensionArray(pa.array([1, nan, 2]))),
            )
        ),
        ({"groups": [1, 1, 1], "x": [5, nan, 3]}, ValueError, "x descends at index 2, in group 1"),
        ({"empty": None}, TypeError, "empty must be a number"),
        ({"groups": ["a", 1, "a"]}, TypeError, "groups must hold labels of one kind"),
        ({"groups": [1, 2]}, ValueError, "groups must have a value for each of y's 3 samples, not 2"),
        ({"groups": [[1, 2, 3]]}, ValueError, "groups must have 1 dimension"),
    ],
)
def test_refusals(arguments, error, words):
    function = tercet.grouped_trapezoid if "groups" in arguments else tercet.binned_trapezoid
    usual = {"y": [1, 2, 3], "x": [0, 1, 2]} | ({} if "groups" in arguments else {"edges": [0, 1]})
    with pytest.raises(error, match=words):
        function(**usual | arguments)


def test_a_blank_x_spoils_only_its_group():
    found = tercet.grouped_trapezoid(np.ones(5), [0, nan, 2, 0, 3], [1, 1, 1, 2, 2])
    np.testing.assert_array_equal(found.areas, [nan, 3])


def test_repeated_categories_are_one_group():
    groups = pa.DictionaryArray.from_arrays([0, 1, 0], ["a", "a"])
    labels, areas = tercet.grouped_trapezoid([1, 1, 1], [0, 1, 3], groups)
    assert (labels.tolist(), areas.tolist()) == (["a"], [3])


@pytest.mark.parametrize(
    ("x", "edges", "expected"),
    [
        ([0, 2e19, 4e19], [10**16, np.inf], [4e19 - 1e16]),
        (np.array([2, 4, 6], "u8") + 2**63, [-np.inf, 2**63 + 3, np.inf], [1, 3]),
        (np.array([0, 500, 1000]) + 2**60, [0.0, 2**60 + 100, 2**60 + 300, 2**70], [100, 200, 700]),
    ],
)
def test_huge_integers_among_float_edges(x, edges, expected):
    np.testing.assert_allclose(tercet.binned_trapezoid([1, 1, 1], x, edges), expected, 1e-15)
