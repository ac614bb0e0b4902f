"""xarray's named dimensions. It keeps the labels, and tercet's functions get its arrays, lazy ones too."""

import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ._per_row import is_instance


def is_labelled(y: Any, dim: Any) -> bool:
    return isinstance(dim, str) and (
        is_instance(y, "xarray", "DataArray") or is_instance(y, "xarray", "Dataset")
    )


class Axis:
    """The dimension of `y` that `name` names, or that a coordinate of that name lies along."""

    def __init__(self, y: Any, name: Hashable) -> None:
        along: Any = (name,) if name in y.dims else y.coords[name].dims if name in y.coords else ()
        if len(along) != 1:
            raise ValueError(
                f"dim must be one of y's dimensions, {tuple(y.dims)}, or a coordinate along one; not {name!r}"
            )
        self.y, self.name, self.dim = y, name, along[0]

    def lookup(self, value: Any, argument: str) -> Any:
        """A coordinate or a variable may be given by name. Such a variable isn't integrated."""
        if not isinstance(value, str):
            return value
        if value not in self.y.coords and value not in getattr(self.y, "data_vars", ()):
            raise ValueError(f"{argument} is {value!r}, but y has no coordinate or variable of that name")
        self.y = self.y if value in self.y.coords else self.y.set_coords(value)
        return self.y[value]

    def values(self, value: Any, argument: str) -> Any:
        """Of something that lies along the dimension alone."""
        if not is_instance(value, "xarray", "DataArray"):
            return value
        if value.dims != (self.dim,):
            raise ValueError(f"{argument} must lie along {self.dim!r} alone, not along {value.dims}")
        sys.modules["xarray"].align(self.y, value, join="exact", copy=False)
        # An index keeps its time zone and its categories.
        if value.dtype == object:
            return value.to_numpy()  # Dask can't tell what its objects are
        return value.data if isinstance(value.dtype, np.dtype) else value.to_index()

    def integrated(self, rule: Callable[[Any, Any], Any], x: Any, has_dx: bool, keeps_axis: bool) -> Any:
        """`rule` takes arrays of y and x, and works along the last axis."""
        x = self.y[self.name] if x is None and not has_dx else self.lookup(x, "x")
        xarray, y, dim = sys.modules["xarray"], self.y, self.dim
        for name, variable in getattr(y, "data_vars", {}).items():
            if dim in variable.dims and variable.dtype.kind in "mMSUT":
                raise TypeError(
                    f"y's variable {name!r} must hold numbers, not {variable.dtype}; leave it out"
                )
        if is_instance(x, "xarray", "DataArray") and x.ndim > 1 and dim in x.dims:
            arrays = [y, x]
        elif is_instance(x, "xarray", "DataArray") or np.ndim(x) <= 1:
            arrays, x = [y], self.values(x, "x")
        else:
            raise TypeError("with a named dim, an x of several dimensions must be a DataArray")
        result = xarray.apply_ufunc(
            lambda own, points=x: rule(own, points),
            *arrays,
            input_core_dims=[[dim]] * len(arrays),
            output_core_dims=[[dim] if keeps_axis else []],
            exclude_dims={dim},
            dask="allowed",
            on_missing_core_dim="copy",
            keep_attrs=False,
        )
        for name in result.coords.keys() & y.coords.keys():
            result.coords[name].attrs.update(y.coords[name].attrs)

        def in_order(array: Any, source: Any) -> Any:
            return array.transpose(*source.dims, ..., missing_dims="ignore")

        if is_instance(y, "xarray", "Dataset"):
            return result.assign({name: in_order(result[name], y[name]) for name in y.data_vars})
        return in_order(result, y).rename(y.name)

    def with_sample_labels(self, running: Any) -> Any:
        """Running values belong to the last so many samples."""
        if self.dim not in running.dims:
            return running
        skipped = self.y.sizes[self.dim] - running.sizes[self.dim]
        return running.assign_coords(self.y.isel({self.dim: slice(skipped, None)}).coords)

    def with_labels(self, areas: Any, labels: Any, name: Hashable | None = None) -> Any:
        """The dimension gets the new name, unless that is taken."""
        if self.dim not in areas.dims:
            return areas
        areas = (
            areas.drop_vars([name], errors="ignore") if name is not None and name not in areas.dims else areas
        )
        name = self.dim if name is None or name in areas.dims else name
        return (areas if name == self.dim else areas.rename({self.dim: name})).assign_coords(
            {name: (name, labels)}
        )
