"""scikit-learn's unsupervised neighbour estimators for dense rows, on an `Index`. Needs scikit-learn 1.6.

`algorithm`, `leaf_size` and `n_jobs` are taken and play no part: tercet has its own ways and threads.
"""

import numbers
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import Index, _native
from ._arrays import bare_rows

__all__ = ["KNeighborsTransformer", "NearestNeighbors", "RadiusNeighborsTransformer"]

# scikit-learn's names that tercet doesn't have.
_ALIASES = {"p": "minkowski", "infinity": "chebyshev"}
_CHOICES = {"algorithm": ("auto", "ball_tree", "kd_tree", "brute"), "mode": ("connectivity", "distance")}


def _choice(name: str, value: Any) -> None:
    if not isinstance(value, str) or value not in _CHOICES[name]:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, _CHOICES[name]))}, not {value!r}")


def _count(value: Any) -> int:
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"n_neighbors must be an integer, not {type(value).__name__}")
    if value < 1:
        raise ValueError(f"n_neighbors must be at least 1, not {value}")
    return int(value)


class _Neighbors(BaseEstimator):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Builds an index of a copy of `X`. `y` is ignored."""
        for name in _CHOICES.keys() & vars(self).keys():
            _choice(name, getattr(self, name))
        if getattr(self, "n_neighbors", None) is not None:
            _count(self.n_neighbors)
        if callable(self.metric) or self.metric == "precomputed":
            raise ValueError(
                f"metric must be a metric's name, not {self.metric!r}; that needs scikit-learn's own"
            )
        metric, options = _ALIASES.get(self.metric, self.metric), dict(self.metric_params or {})
        if metric == "minkowski" and self.p is not None:
            options.setdefault("p", self.p)
        self.index_ = Index(self._checked(X, reset=True), metric=metric, **options)
        self.effective_metric_, self.effective_metric_params_ = metric, dict(options)
        if metric == "minkowski" and options.get("w") is None:
            named = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}.get(self.index_.p)
            if named:
                self.effective_metric_ = named
                self.effective_metric_params_.pop("p", None)
        self.n_samples_fit_ = self._n_features_out = len(self.index_)
        return self

    def _checked(self, X: Any, reset: bool) -> Any:
        finite = "allow-nan" if self.metric == "nan_euclidean" else True
        rows = validate_data(self, bare_rows(X, "X"), reset=reset, ensure_all_finite=finite)
        return self._without_zero_rows(rows, is_query=not reset)

    def _without_zero_rows(self, rows: Any, is_query: bool) -> Any:
        """A zero row's cosine distances are 1 in scikit-learn, so each side's get an axis of their own."""
        if self.metric != "cosine" or self.metric_params:
            return rows
        axes = np.zeros((len(rows), 2), rows.dtype)
        axes[:, int(is_query)] = ~rows.any(axis=1)
        return np.hstack([rows, axes])

    def _queries(self, X: Any) -> Any:
        check_is_fitted(self)
        if X is not None:
            return self._checked(X, reset=False)
        fitted = self.index_.rows(self.index_.numbers())[:, : self.n_features_in_]
        return self._without_zero_rows(fitted, is_query=True)

    def _graph(self, mode: str, distances: Any, indices: Any, indptr: Any) -> Any:
        _choice("mode", mode)
        values = distances if mode == "distance" else np.ones(len(indices))
        kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        return kind((values, indices, indptr), shape=(len(indptr) - 1, self.n_samples_fit_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


class _KNeighbors(_Neighbors):
    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Each query's distances and indices, nearest first. Without `X`, the fitted rows' own."""
        queries, skips_own = self._queries(X), X is None
        k = _count(self.n_neighbors if n_neighbors is None else n_neighbors)
        if k + skips_own > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if skips_own else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, n_samples = {len(queries)}"
            )
        distances, indices = self.index_.nearest(queries, k + skips_own)
        if skips_own:
            is_other = indices != np.arange(len(queries))[:, None]
            is_other[is_other.all(1), -1] = False  # its duplicates have crowded a row out
            distances, indices = (found[is_other].reshape(-1, k) for found in (distances, indices))
        return (distances.astype(float, copy=False), indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """What `kneighbors` finds, as a sparse matrix of ones or of distances."""
        distances, indices = self.kneighbors(X, n_neighbors)
        indptr = np.arange(0, indices.size + 1, indices.shape[1])
        return self._graph(mode, distances.ravel(), indices.ravel(), indptr)


class _RadiusNeighbors(_Neighbors):
    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Each query's distances and indices within `radius`. Without `X`, the fitted rows' own."""
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True")
        distances, indices, indptr = self._within(X, radius, sort_results)

        def split(values: NDArray[Any]) -> NDArray[np.object_]:
            return np.fromiter((values[a:b] for a, b in pairwise(indptr.tolist())), object, len(indptr) - 1)

        return (split(distances), split(indices)) if return_distance else split(indices)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """What `radius_neighbors` finds, as a sparse matrix of ones or of distances."""
        return self._graph(mode, *self._within(X, radius, sort_results and mode == "distance"))

    def _within(self, X: Any, radius: float | None, is_sorted: bool) -> tuple[Any, Any, Any]:
        queries = self._queries(X)
        distances, indices, indptr = self.index_.within(queries, self.radius if radius is None else radius)
        rows = np.repeat(np.arange(len(queries)), np.diff(indptr))
        if X is None:
            is_other = indices != rows
            indptr[1:] -= np.bincount(rows[~is_other], minlength=len(queries)).cumsum()
            distances, indices, rows = distances[is_other], indices[is_other], rows[is_other]
        if is_sorted:
            keys = -distances if _native.Metric(self.index_.metric).is_greater_nearer else distances
            order = np.lexsort((keys, rows))
            distances, indices = distances[order], indices[order]
        return distances.astype(float, copy=False), indices, indptr


class NearestNeighbors(_KNeighbors, _RadiusNeighbors):
    """Like `sklearn.neighbors.NearestNeighbors`. Once fitted, `index_` is its `Index`.

    >>> NearestNeighbors(n_neighbors=1).fit([[0], [3], [5]]).kneighbors(return_distance=False).ravel()
    array([1, 2, 1])
    """

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.radius, self.metric, self.p = n_neighbors, radius, metric, p
        self.metric_params, self.algorithm = metric_params, algorithm
        self.leaf_size, self.n_jobs = leaf_size, n_jobs


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _KNeighbors):
    """Like `sklearn.neighbors.KNeighborsTransformer`: gives a graph for a `"precomputed"` metric.

    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [5]]).toarray()
    array([[0., 3., 0.],
           [0., 0., 2.],
           [0., 2., 0.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int | None = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.n_neighbors, self.metric, self.p = mode, n_neighbors, metric, p
        self.metric_params, self.algorithm = metric_params, algorithm
        self.leaf_size, self.n_jobs = leaf_size, n_jobs

    def transform(self, X: Any) -> Any:
        """A graph of distances has one more neighbour, since a fitted row finds itself."""
        return self.kneighbors_graph(X, _count(self.n_neighbors) + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _RadiusNeighbors):
    """Like `sklearn.neighbors.RadiusNeighborsTransformer`: gives a graph for a `"precomputed"` metric.

    >>> RadiusNeighborsTransformer(radius=2, mode="connectivity").fit_transform([[0], [3], [5]]).toarray()
    array([[1., 0., 0.],
           [0., 1., 1.],
           [0., 1., 1.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.radius, self.metric, self.p = mode, radius, metric, p
        self.metric_params, self.algorithm = metric_params, algorithm
        self.leaf_size, self.n_jobs = leaf_size, n_jobs

    def transform(self, X: Any) -> Any:
        """Each row of the graph is sorted by distance."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)
