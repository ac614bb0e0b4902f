import inspect

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs, make_s_curve
from sklearn.manifold import TSNE, Isomap
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import tercet
from tercet.compat import sklearn as ours


@parametrize_with_checks([getattr(ours, name)() for name in ours.__all__])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ours.__all__)
def test_signatures_are_scikit_learns(name):
    def arguments(module, method):
        parameters = inspect.signature(getattr(getattr(module, name), method)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    for method in dir(getattr(neighbors, name)):
        if method.startswith(("kneighbors", "radius_neighbors", "transform", "__init__")) or method == "fit":
            assert arguments(ours, method) == arguments(neighbors, method)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 1},
        {"p": 3, "metric_params": {"w": np.array([1, 2, 0.5, 1])}},
        {"metric": "cosine", "p": 1, "radius": 0.1},
        {"metric": "infinity", "algorithm": "kd_tree"},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(4) + 0.2}},
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_results_are_scikit_learns(rng, options, dtype):
    x, y = (rng.normal(size=(rows, 4)).astype(dtype) for rows in (30, 400))
    got, want = (module.NearestNeighbors(**options).fit(y) for module in (ours, neighbors))
    assert got.n_samples_fit_ == want.n_samples_fit_
    for queries in (x, None):
        (distances, indices), expected = (each.kneighbors(queries, 3) for each in (got, want))
        assert_allclose(distances, expected[0], 1e-4, 1e-6)
        assert_array_equal(indices, expected[1], strict=True)
        close, expected = (each.radius_neighbors(queries, sort_results=True) for each in (got, want))
        assert (close[1].dtype, close[1].shape) == (expected[1].dtype, expected[1].shape)
        assert_allclose(np.concatenate(close[0]), np.concatenate(expected[0]), 1e-4, 1e-6)
        assert [*map(set, close[1])] == [*map(set, expected[1])]
        for method in ("kneighbors_graph", "radius_neighbors_graph"):
            for mode in ("connectivity", "distance"):
                graph, expected = (getattr(each, method)(queries, mode=mode) for each in (got, want))
                assert type(graph) is type(expected)
                assert_allclose(graph.toarray(), expected.toarray(), 1e-4, 1e-6)


@pytest.mark.parametrize("has_queries", [True, False])
def test_a_zero_rows_cosine_distances_are_one(rng, has_queries):
    x, y = rng.normal(size=(2, 12, 3))
    x[4] = y[[2, 7]] = 0
    got, want = (
        module.NearestNeighbors(metric="cosine", n_neighbors=11 + has_queries)
        .fit(y)
        .kneighbors_graph(x if has_queries else None, mode="distance")
        for module in (ours, neighbors)
    )
    assert_allclose(got.toarray(), want.toarray(), atol=1e-12)


def test_a_row_is_left_out_of_its_own_neighbours_and_its_duplicates_are_not():
    y = np.repeat([[0.0], [1.0]], 6, axis=0)
    fitted = ours.NearestNeighbors(n_neighbors=3, radius=0).fit(y)
    assert_array_equal(fitted.kneighbors()[1], tercet.nearest(y, k=3).indices)
    assert fitted.radius_neighbors()[1][7].tolist() == [6, 8, 9, 10, 11]


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="an older scikit-learn")
def test_graphs_follow_the_sparse_interface():
    with sklearn.config_context(sparse_interface="sparray"):
        got, want = (m.KNeighborsTransformer().fit_transform(np.eye(9)) for m in (ours, neighbors))
    assert type(got) is type(want)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "precomputed"}, "needs scikit-learn's own"),
        ({"metric": max}, "needs scikit-learn's own"),
        ({"metric": "other"}, "metric must be one of"),
        ({"algorithm": "tree"}, "algorithm must be one of"),
        ({"n_neighbors": 0}, "at least 1"),
        ({"n_neighbors": 4}, "n_neighbors < n_samples_fit"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(ValueError, match=cause):
        ours.NearestNeighbors(**options).fit(np.eye(4)).kneighbors()


def both(steps):
    """The same pipeline on either import."""
    return [make_pipeline(*steps(module)) for module in (ours, neighbors)]


def test_dbscan():
    points = make_blobs(600, 3, centers=4, cluster_std=0.6, random_state=0)[0]
    pipelines = both(lambda m: (m.RadiusNeighborsTransformer(radius=0.6), DBSCAN(0.6, metric="precomputed")))
    got, want = (pipeline.fit_predict(points) for pipeline in pipelines)
    assert_array_equal(got, want)
    assert_array_equal(got, DBSCAN(0.6).fit_predict(points))
    assert got.max() >= 2


def test_isomap():
    points, later = np.split(make_s_curve(330, random_state=0)[0], [300])
    options = {"n_neighbors": 9, "metric": "precomputed", "eigen_solver": "dense"}
    got, want = both(lambda m: (m.KNeighborsTransformer(n_neighbors=9), Isomap(**options)))
    assert_allclose(got.fit_transform(points), want.fit_transform(points), atol=1e-8)
    assert_allclose(got.transform(later), want.transform(later), atol=1e-8)


def test_tsne():
    """It rounds the distances to float32, which hides their last bits."""
    points = make_blobs(120, 5, random_state=0)[0]
    options = {"perplexity": 5, "metric": "precomputed", "init": "random", "max_iter": 250, "random_state": 0}
    pipelines = both(lambda m: (m.KNeighborsTransformer(n_neighbors=16), TSNE(**options)))
    assert_allclose(*(pipeline.fit_transform(points) for pipeline in pipelines), atol=1e-4)
