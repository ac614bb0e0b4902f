"""xarray's named dimensions."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from test_dask import never_computed
from xarray.testing import assert_allclose

import tercet

DEPTH, VALUES = [0, 5, 20, 50], np.random.default_rng(0).random((2, 4, 3))
COORDINATES = {"depth": DEPTH, "site": list("abc"), "layer": ("depth", list("uvuv")), "run": 7}
FIELD = xr.DataArray(VALUES, COORDINATES, ["year", "depth", "site"], "heat")
CALLS = {
    "trapezoid": lambda y, x, dim: tercet.trapezoid(y, x, dim=dim, interpolation="next"),
    "simpson": lambda y, x, dim: tercet.simpson(y, x, axis=dim),
    "running": lambda y, x, dim: tercet.cumulative_trapezoid(y, x, dim=dim),
    "from a start": lambda y, x, dim: tercet.cumulative_simpson(y, x, dim=dim, initial=2),
    "bins": lambda y, x, dim: tercet.binned_trapezoid(y, x, [1, 7, 99], dim=dim),
    "groups": lambda y, x, dim: tercet.grouped_trapezoid(y, x, FIELD.layer, dim=dim).areas,
}
LABELS = {"running": ("depth", DEPTH[1:]), "from a start": ("depth", DEPTH), "bins": ("depth", [1, 7])}
LABELS |= {"groups": ("layer", ["u", "v"])}


@pytest.mark.parametrize("name", CALLS)
def test_results_keep_their_labels_and_stay_lazy(name):
    call, (dim, labels) = CALLS[name], LABELS.get(name, (None, None))
    got = call(FIELD, None, "depth")
    np.testing.assert_allclose(got.values, call(VALUES, DEPTH, 1), 1e-13)
    assert (got.name, got.dims, int(got.run)) == ("heat", tuple(filter(None, ["year", dim, "site"])), 7)
    assert dim is None or got[dim].values.tolist() == labels
    assert_allclose(call(FIELD.chunk(2), "depth", "depth"), got)
    assert call(FIELD.copy(data=never_computed(VALUES)), None, "depth").chunks
    both = call(xr.Dataset({"heat": FIELD, "area": ("site", [1, 2, 3])}), FIELD.depth, "depth")
    assert_allclose(both.heat, got)
    assert both.area.values.tolist() == [1, 2, 3]


def test_other_spacing():
    field = FIELD.assign_coords(feet=3 * FIELD.depth)
    assert_allclose(tercet.trapezoid(field, dim="feet"), field.integrate("feet"))
    assert_allclose(tercet.trapezoid(FIELD, dx=2, dim="year"), 2 * FIELD.integrate("year"))
    stretch = xr.DataArray([1, 2, 3], {"site": list("abc")})
    assert_allclose(
        tercet.trapezoid(FIELD, stretch * FIELD.depth, dim="depth"), FIELD.integrate("depth") * stretch
    )


def test_times_with_a_zone_or_a_calendar():
    times = pd.date_range("2027-03-27", periods=3, tz="Europe/Berlin")
    daily = tercet.binned_trapezoid(
        xr.DataArray(np.ones(3), {"t": times}), None, times, dim="t", time_unit="h"
    )
    assert daily.to_series().to_dict() == {times[0]: 24, times[1]: 23}
    model = xr.date_range("2030", periods=2, freq="YS", calendar="360_day", use_cftime=True)
    assert tercet.trapezoid(xr.DataArray([1, 1], {"t": model}), dim="t", time_unit="D") == 360


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"dim": "time"}, ValueError, "dim must be one of y's dimensions"),
        ({"x": "height"}, ValueError, "x is 'height', but y has no coordinate"),
        ({"x": FIELD.site}, ValueError, "x must lie along 'depth' alone"),
        ({"x": FIELD.depth[::-1]}, ValueError, "cannot align"),
        ({"x": VALUES}, TypeError, "must be a DataArray"),
        ({"y": VALUES}, TypeError, "dim must be an integer"),
    ],
)
def test_refusals(arguments, error, words):
    with pytest.raises(error, match=words):
        tercet.trapezoid(**{"y": FIELD, "dim": "depth"} | arguments)


def test_variables_that_are_x_or_groups_are_not_integrated():
    table = pd.DataFrame({"id": [*"aabb"], "t": [0, 1, 0, 2.0], "c": [1, 1, 3, 3.0]}).to_xarray()
    areas = tercet.grouped_trapezoid(table, "t", "id", dim="index").areas
    assert ([*areas.data_vars], areas["c"].to_numpy().tolist()) == (["c"], [1, 6])
    assert [*table.data_vars] == ["id", "t", "c"]
    with pytest.raises(TypeError, match="y's variable 'when' must hold numbers"):
        tercet.trapezoid(table[["c"]].assign(when=("index", np.arange(4).astype("M8[s]"))), dim="index")


def test_other_coordinates_keep_their_attributes():
    y = xr.DataArray(
        np.ones((3, 2)), {"t": [0, 1, 2], "lat": ("lat", [1, 2], {"units": "degrees"})}, ["t", "lat"]
    )
    for found in (
        tercet.trapezoid(y, dim="t"),
        tercet.binned_trapezoid(y.to_dataset(name="a"), None, [0, 1], dim="t"),
    ):
        assert found["lat"].attrs == {"units": "degrees"}


def test_a_chunked_coordinate_of_cftimes():
    days = xr.date_range("2000", periods=4, calendar="noleap", use_cftime=True).to_numpy()
    y = xr.DataArray(np.ones(4), {"t": ("n", days)}, "n").chunk(n=2)
    assert float(tercet.trapezoid(y, dim="t", time_unit="D").compute()) == 3


def test_arrows_edges_keep_their_zone():
    days = pd.date_range("2027-03-27", periods=3, tz="Europe/Berlin")
    y = xr.DataArray(np.ones(3), {"t": days})
    assert (
        tercet.binned_trapezoid(y, None, pa.array(days), dim="t", time_unit="h").indexes["t"].equals(days[:2])
    )
