"""Pairwise distances."""

from typing import Literal, NamedTuple, SupportsIndex

from numpy import ndarray

from ._frameworks import Array, ArrayLike, call
from ._operators import OPERATORS
from ._progress import Progress, call_reporting

_fast_cdist = OPERATORS["cdist"].fast_path()
_run_nearest, _run_within = OPERATORS["nearest"].run, OPERATORS["within"].run

ComputeMode = Literal[
    "use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"
]


class Nearest(NamedTuple):
    """Each query's neighbours, best first: two arrays of shape `(..., P, k)`.

    >>> distances, indices = nearest([[4]], [[0], [3]])
    >>> indices
    array([[1]])
    """

    distances: Array
    indices: Array


class Within(NamedTuple):
    """Pairs of rows, as `scipy.sparse.csr_array` takes them. Query `i` has `indptr[i]:indptr[i + 1]`.

    >>> close = within([[9], [4]], [[0], [3], [5]], 1)
    >>> close.indices[close.indptr[1] : close.indptr[2]]
    array([1, 2])
    """

    distances: Array
    indices: Array
    indptr: Array


Nearest.__module__ = Within.__module__ = "tercet"  # what pickles name


def cdist(
    x: ArrayLike,
    y: ArrayLike,
    p: float = 2.0,
    compute_mode: ComputeMode = "use_mm_for_euclid_dist_if_necessary",
    *,
    metric: str | None = None,
    out: Array | None = None,
    w: ArrayLike | None = None,
    V: ArrayLike | None = None,
    VI: ArrayLike | None = None,
    boxsize: ArrayLike | None = None,
    progress: Progress = False,
) -> Array:
    """The distance from each row of `x`, `(..., P, M)`, to each row of `y`, `(..., R, M)`, as `(..., P, R)`.

    For every `p`, each entry's relative error is at most 1e-5 in float32 and 1e-13 in float64 (`1/p` times
    that for `p < 1`). A NaN in either row gives NaN. The leading dimensions broadcast.

    Args:
        p: The norm's order, from 0 (the number of differing coordinates) to inf (the largest difference).
        compute_mode: Whether Euclidean distances use matrix products. The bound is the same in every mode.
        metric: Any of SciPy's names, or dot, spearman, haversine or nan_euclidean. The default is minkowski.
        out: An array of the result's shape and type to write to, apart from `x` and `y`.
        w: A weight for each coordinate, as in SciPy.
        V: seuclidean's variances. The default is estimated from the rows of `x` and `y`.
        VI: mahalanobis's inverse covariance, with the same default.
        boxsize: Makes space periodic, for every `p` and sqeuclidean: one side, or one for each coordinate.
            An infinite side leaves its axis open.
        progress: True shows a tqdm bar. A function gets `(done, total)` pairs of rows, ten times a second.

    >>> cdist([[0, 0], [1, 1]], [[3, 4]], p=1)
    array([[7.],
           [5.]])
    """
    is_plain = type(x) is type(y) is ndarray and w is V is VI is boxsize is out is None and progress is False
    if is_plain and (type(p) is float or type(p) is int):
        return _fast_cdist(x, y, p=p, metric=metric, compute_mode=compute_mode)
    options = {"p": p, "metric": metric, "compute_mode": compute_mode}
    return call_reporting(progress, "cdist", (x, y, w, V, VI, boxsize), options, out)[0]


def pdist(
    x: ArrayLike,
    p: float = 2.0,
    *,
    metric: str | None = None,
    out: Array | None = None,
    w: ArrayLike | None = None,
    V: ArrayLike | None = None,
    VI: ArrayLike | None = None,
    boxsize: ArrayLike | None = None,
    progress: Progress = False,
) -> Array:
    """The distances between the rows of `x`, `(..., P, M)`, as `(..., P * (P - 1) // 2)`, in SciPy's order.

    The options and bounds are those of `cdist`.

    >>> pdist([[0], [1], [5]])
    array([1., 5., 4.])
    """
    return call_reporting(progress, "pdist", (x, None, w, V, VI, boxsize), {"p": p, "metric": metric}, out)[0]


def paired(
    x: ArrayLike,
    y: ArrayLike,
    p: float = 2.0,
    *,
    metric: str | None = None,
    w: ArrayLike | None = None,
    V: ArrayLike | None = None,
    VI: ArrayLike | None = None,
    boxsize: ArrayLike | None = None,
) -> Array:
    """The distance from each row of `x`, `(..., M)`, to the same row of `y`, `(..., M)`, as `(...)`.

    The leading dimensions broadcast. The options and bounds are those of `cdist`, and a default `V` or `VI`
    is estimated once, from all the rows of both.

    >>> paired([[0, 0], [1, 1]], [[3, 4], [1, 2]])
    array([5., 1.])
    """
    return call("paired", (x, y, w, V, VI, boxsize), {"p": p, "metric": metric})[0]


def nearest(
    x: ArrayLike,
    y: ArrayLike | None = None,
    k: SupportsIndex = 1,
    *,
    p: float = 2.0,
    metric: str | None = None,
    largest: bool | None = None,
    radius: float | None = None,
    x_mask: ArrayLike | None = None,
    y_mask: ArrayLike | None = None,
    w: ArrayLike | None = None,
    V: ArrayLike | None = None,
    VI: ArrayLike | None = None,
    boxsize: ArrayLike | None = None,
    progress: Progress = False,
) -> Nearest:
    """The `k` rows of `y` closest to each row of `x`, exactly, and without holding all the distances.

    Ties go to the lower index, and NaN comes last. A slot with no neighbour has index -1, distance inf (-inf
    when the greatest come first) and no gradient. The other options are those of `cdist`, but `V` and `VI`
    are estimated from the rows of `y` that take part.

    Args:
        y: None searches `x` itself, and leaves out each row's own index.
        largest: Whether the greatest values come first. That is the default for dot alone.
        radius: Leaves out the pairs that `within` would.
        x_mask: Booleans, `(..., P)`. A false row takes no part, whatever it holds. Without `y`, it serves
            both sides.
        y_mask: The same for `y`, `(..., R)`.

    >>> nearest([[4]], [[0], [3], [5]], k=2)
    Nearest(distances=array([[1., 1.]]), indices=array([[1, 2]]))
    """
    if (
        type(x) is type(y) is ndarray
        and largest is radius is x_mask is y_mask is w is V is VI is boxsize is None
        and progress is False
        and type(k) is int
        and (type(p) is float or type(p) is int)
    ):
        return Nearest._make(_run_nearest(x, y, p=p, metric=metric, k=k, has_radius=False))
    options = {"p": p, "metric": metric, "k": k, "largest": largest, "radius": radius}
    return Nearest(*call_reporting(progress, "nearest", (x, y, w, V, VI, boxsize, x_mask, y_mask), options))


def within(
    x: ArrayLike,
    y: ArrayLike | None,
    radius: float,
    *,
    p: float = 2.0,
    metric: str | None = None,
    x_mask: ArrayLike | None = None,
    y_mask: ArrayLike | None = None,
    w: ArrayLike | None = None,
    V: ArrayLike | None = None,
    VI: ArrayLike | None = None,
    boxsize: ArrayLike | None = None,
    progress: Progress = False,
) -> Within:
    """The pairs of a row of `x` and a row of `y`, both 2-D, whose distance is at most `radius`.

    For dot it keeps those of at least `radius`. Indices ascend for each query. `y=None`, the masks and the
    other options are as in `nearest`.

    >>> within([[4], [9]], [[0], [3], [5]], 1)
    Within(distances=array([1., 1.]), indices=array([1, 2]), indptr=array([0, 2, 2]))
    """
    if (
        type(x) is type(y) is ndarray
        and x_mask is y_mask is w is V is VI is boxsize is None
        and progress is False
        and type(radius) is float
        and (type(p) is float or type(p) is int)
    ):
        return Within._make(_run_within(x, y, p=p, metric=metric, radius=radius))
    options = {"p": p, "metric": metric, "radius": radius}
    return Within(*call_reporting(progress, "within", (x, y, w, V, VI, boxsize, x_mask, y_mask), options))
