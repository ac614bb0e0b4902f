"""Integrals of the bins of a series, and of the groups of a long table."""

from contextlib import suppress
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from ._carriers import package_of
from ._dates import clock_of
from ._frameworks import Array, ArrayLike, call, library_of, untranslated
from ._frameworks.library import Library, not_traceable
from ._frameworks.rewriters import refusing_graph_mode
from ._groups import coded, naming
from ._integrate import Interpolation, Missing, one_dim
from ._labelled import Axis, is_labelled
from ._operators.series import GROUP_LABELS

_labels_of = GROUP_LABELS.fast_path()


class Grouped(NamedTuple):
    """The groups' labels, and an integral for each of them along the axis.

    >>> grouped_trapezoid([1, 1, 2, 2], [0, 1, 0, 1], [7, 7, 3, 3])
    Grouped(labels=array([3, 7]), areas=array([2., 1.]))
    """

    labels: Array
    areas: Array


Grouped.__module__ = "tercet"  # what pickles name


def binned_trapezoid(
    y: ArrayLike,
    x: ArrayLike,
    edges: ArrayLike,
    *,
    dim: SupportsIndex | str = -1,
    missing: Missing = "propagate",
    max_gap: Any = None,
    interpolation: Interpolation = "linear",
    empty: float = 0.0,
    time_unit: str | None = None,
    axis: SupportsIndex | str | None = None,
) -> Array:
    """Integrates `y` between each two neighbouring `edges`: `len(edges) - 1` values along `dim`.

    A panel is cut where an edge falls inside it, so two edges are limits, and the bins add up to the whole.
    Nothing counts outside the range of `x`. See `trapezoid` for the other arguments.

    Args:
        x: 1-D, and never descending. With a named `dim`, None stands for that coordinate.
        edges: Likewise. They may be infinite, and are dates if `x` is.
        empty: The result for a bin in which no width of a panel counts.

    >>> binned_trapezoid([0, 4, 4], [0, 2, 3], [0, 1, float("inf")])
    array([1., 7.])
    """
    dim = one_dim(dim, axis)
    options = {
        "missing": missing,
        "max_gap": max_gap,
        "interpolation": interpolation,
        "empty": empty,
        "time_unit": time_unit,
    }
    return _binned(y, x, edges, dim, options)


@refusing_graph_mode
def _binned(y: Any, x: Any, edges: Any, dim: Any, options: dict[str, Any]) -> Any:
    if is_labelled(y, dim):
        return _bins_by_name(Axis(y, dim), x, edges, options)
    return call("binned_trapezoid", (y, x, None, edges), options | {"dim": dim})[0]


def _bins_by_name(axis: Axis, x: Any, edges: Any, options: dict[str, Any]) -> Any:
    edges = edges.to_index() if package_of(edges) == "xarray" and hasattr(edges, "to_pandas") else edges
    if package_of(edges) in ("pyarrow", "polars") and hasattr(edges, "to_pandas"):
        edges = edges.to_pandas().array if clock_of(edges) == "dates with a time zone" else edges
    areas = axis.integrated(lambda y, x: binned_trapezoid(y, x, edges, **options), x, False, True)
    starts = edges[:-1] if package_of(edges) == "pandas" else np.asarray(edges)[:-1]
    return axis.with_labels(areas, starts, axis.name)


def grouped_trapezoid(
    y: ArrayLike,
    x: ArrayLike,
    groups: ArrayLike,
    *,
    dim: SupportsIndex | str = -1,
    missing: Missing = "propagate",
    max_gap: Any = None,
    interpolation: Interpolation = "linear",
    empty: float = 0.0,
    time_unit: str | None = None,
    axis: SupportsIndex | str | None = None,
) -> Grouped:
    """Integrates each group of a long table. See `trapezoid` for the other arguments.

    Args:
        x: It never descends within a group. With a named `dim`, None stands for that coordinate.
        groups: 1-D integers, text or categories. A group's rows may be scattered.

    Returns:
        The `labels`, sorted or in the categories' own order, and `areas` with a value for each along `dim`.

    >>> labels, areas = grouped_trapezoid([1, 4, 3, 4], [0, 0, 2, 5], ["b", "a", "b", "a"])
    >>> labels.tolist(), areas
    (['a', 'b'], array([20.,  4.]))
    """
    options = {
        "missing": missing,
        "max_gap": max_gap,
        "interpolation": interpolation,
        "empty": empty,
        "time_unit": time_unit,
    }
    return _grouped(y, x, groups, one_dim(dim, axis), options)


@refusing_graph_mode
@untranslated
def _grouped(y: Any, x: Any, groups: Any, dim: Any, options: dict[str, Any]) -> Grouped:
    """The result's shape depends on the labels, so no compiler can hold it."""
    if is_labelled(y, dim):
        return _groups_by_name(Axis(y, dim), x, groups, options)
    options, library = options | {"dim": dim}, library_of((y, x, groups))

    def integrate(library: Library, groups: Any) -> Grouped:
        if library.is_tracing():
            raise not_traceable("grouped_trapezoid")
        table = _Table(groups)
        # The labels alone may have made the call the library's.
        codes = table.codes if library_of((y, x)) else library.from_numpy(table.codes.astype(np.int64))
        labels, areas = table.integrated(y, x, codes, options, _labels_of(table.codes))
        if library.name != "dask.array" and labels.dtype.kind in "biu":
            with suppress(ValueError):  # JAX may lack integers that are wide enough
                library.require_integers(np.abs(labels), "labels")
                labels = library.from_numpy(labels, areas)
        return Grouped(labels, areas)

    if library is None:
        table = _Table(groups)
        return table.integrated(y, x, table.codes, options)
    if package_of(groups) == "dask":
        return integrate(library, groups)
    found: Grouped = library.call_outside("grouped_trapezoid", integrate, {"groups": groups})
    return found


def _groups_by_name(axis: Axis, x: Any, groups: Any, options: dict[str, Any]) -> Grouped:
    groups = axis.lookup(groups, "groups")
    table = _Table(axis.values(groups, "groups"))
    distinct, options = _labels_of(table.codes), options | {"dim": -1}
    areas = axis.integrated(
        lambda y, x: table.integrated(y, x, table.codes, options, distinct).areas, x, False, True
    )
    labels = table.labels(distinct)
    return Grouped(labels, axis.with_labels(areas, labels, getattr(groups, "name", None)))


class _Table:
    def __init__(self, groups: Any) -> None:
        self.codes, self.names = coded(groups)

    def labels(self, distinct: Any) -> Any:
        return distinct.astype(self.codes.dtype, copy=False) if self.names is None else self.names[distinct]

    def integrated(
        self, y: Any, x: Any, codes: Any, options: dict[str, Any], distinct: Any = None
    ) -> Grouped:
        """A framework must know the `distinct` codes beforehand. NumPy's call finds them on its way."""
        options = options | {"count": None if distinct is None else len(distinct), "names": self.names}
        with naming(self.names):
            areas, *found = call("grouped_trapezoid", (y, x, None, codes), options)
        return Grouped(self.labels(found[0] if found else distinct), areas)
