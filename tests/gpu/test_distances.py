import numpy as np
import pytest
from halves import HALVES
from numpy.testing import assert_allclose, assert_array_equal

import tercet

ORDERS = [0, 1e-4, 0.3, 0.5, 1, 1.5, 2, 3, 4, 12.5, 2000, np.inf]
METRICS = [{"p": p} for p in ORDERS] + [{"metric": "sqeuclidean"}, {"metric": "cosine"}]
FLOATS = [np.float32, np.float64]


def assert_within_bound(found, function, *sides, **metric):
    expected = function(*(side.astype(np.float64) for side in sides), **metric)
    tol = {"float32": 1e-5, "float64": 1e-13}[found.dtype.name] / min(metric.get("p", 1) or 1, 1)
    assert found.shape == expected.shape
    if metric.get("metric") == "cosine":
        assert_array_equal(np.isnan(found), np.isnan(expected))
        assert not (abs(found - expected) > tol * np.sqrt(expected) + tol**2).any()
    else:
        with np.errstate(over="ignore"):
            rounded = expected.astype(found.dtype)
        expected = np.where(np.isinf(rounded), rounded, expected)
        assert_allclose(found, expected, tol, np.finfo(found.dtype).smallest_subnormal)


def hard_rows(rng, dtype, width):
    """Far from the origin, huge, tiny, equal, zero and not finite."""
    limits, rows = np.finfo(dtype), rng.normal(size=(24, width))
    rows[:4] = 1e4 + rows[:4] / 100
    rows[4:7] *= float(limits.max) / 8 / width
    rows[7:10] *= float(limits.tiny)
    rows[10:12] = rng.integers(0, 9, (2, width)) * float(limits.smallest_subnormal)
    rows[12:14] *= float(limits.tiny) ** 0.5
    rows[14], rows[15], rows[16, 1:] = rows[17], 0, rows[17, 1:]
    rows[18, 0], rows[19, -1], rows[20, -1] = np.nan, np.inf, -np.inf
    rows[21, 0], rows[22, 0] = limits.max, -limits.max
    return rows.astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", METRICS, ids=str)
def test_hard_values(gpu, rng, dtype, metric):
    x = hard_rows(rng, dtype, 7)
    found = gpu.call(tercet.cdist, x, x.copy(), **metric)
    assert found.dtype == dtype
    assert_within_bound(found, tercet.cdist, x, x, **metric)
    assert_array_equal(found, found.T)
    assert_array_equal(gpu.call(tercet.pdist, x, **metric), found[np.triu_indices(len(x), 1)])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", [{"p": p} for p in (0, 1, 2, 2.5, 3, np.inf)] + METRICS[-2:], ids=str)
def test_every_tile_gives_the_same_bits(gpu, rng, dtype, metric):
    # A GPU takes its largest tiles once it has one for each multiprocessor.
    large, medium = ((131, 70), (67, 37)) if gpu.is_emulated else ((1801, 1670), (901, 770))
    x, y = (rng.normal(size=(rows, 11)).astype(dtype) for rows in large)
    x[-24:], y[3:27] = hard_rows(rng, dtype, 11), hard_rows(rng, dtype, 11)
    whole = gpu.call(tercet.cdist, x, y, **metric)
    assert_within_bound(whole, tercet.cdist, x, y, **metric)
    for rows, columns in (medium, (30, 9)):
        assert_array_equal(gpu.call(tercet.cdist, x[-rows:], y[:columns], **metric), whole[-rows:, :columns])


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_whole_tiles_of_aligned_rows(gpu, rng, p):
    x = rng.normal(size=(128 if gpu.is_emulated else 2048, 20)).astype(np.float32)
    x[-24:] = hard_rows(rng, np.float32, 20)
    assert_within_bound(gpu.call(tercet.cdist, x, x, p), tercet.cdist, x, x, p=p)


@pytest.mark.parametrize("dtype", FLOATS)
def test_dot_products(gpu, rng, dtype):
    x, y = (
        rng.normal(size=(rows, 11)).astype(dtype) for rows in ((131, 70) if gpu.is_emulated else (1801, 1670))
    )
    x[-24:], y[3:27] = hard_rows(rng, dtype, 11), hard_rows(rng, dtype, 11)
    found, limits = gpu.call(tercet.cdist, x, y, metric="dot"), np.finfo(dtype)
    with np.errstate(all="ignore"):
        expected, scale = (
            tercet.cdist(a.astype(float), b.astype(float), metric="dot")
            for a, b in [(x, y), (abs(x), abs(y))]
        )
        bound = (1e-5 if dtype is np.float32 else 1e-13) * abs(scale) + 11 * limits.smallest_subnormal
        assert (
            (abs(found - expected) <= bound) | (found == expected.astype(dtype)) | np.isnan(expected)
        ).all()
    assert_array_equal(np.isnan(found), np.isnan(expected))
    assert_array_equal(gpu.call(tercet.cdist, x[-30:], y[:9], metric="dot"), found[-30:, :9])
    matrix = gpu.call(tercet.cdist, y[:30], y[:30], metric="dot")
    assert_array_equal(gpu.call(tercet.pdist, y[:30], metric="dot"), matrix[np.triu_indices(30, 1)])


@pytest.mark.parametrize("width", [0, 1, 3, 8, 32, 128, 129, 263])
def test_widths(gpu, rng, width):
    x = rng.normal(size=(66, width)).astype(np.float32)
    assert_within_bound(gpu.call(tercet.cdist, x, x[:65]), tercet.cdist, x, x[:65])
    assert_within_bound(gpu.call(tercet.pdist, x[:5], metric="cosine"), tercet.pdist, x[:5], metric="cosine")


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_errors_that_line_up(gpu, rng, dtype):
    x = np.repeat(rng.random((3, 1)), 3000, 1).astype(dtype)
    found = gpu.call(tercet.cdist, x, np.zeros_like(x[:1]), p=1)
    assert_allclose(found, 3000 * x[:, :1].astype(float), 1e-5 if dtype is np.float32 else 1e-13)


def test_pdist_over_several_tiles(gpu, rng):
    x = rng.normal(size=(2, 150, 5)).astype(np.float32)
    assert_within_bound(gpu.call(tercet.pdist, x), tercet.pdist, x)


@pytest.mark.parametrize("dtype", [*HALVES, bool, *"bBhHiIlL"], ids=lambda t: np.dtype(t).name)
def test_types(gpu, rng, dtype):
    x, y = rng.integers(-99, 99, (9, 8)).astype(dtype), rng.normal(size=(5, 8)).astype(np.float32)
    if "float" in x.dtype.name:
        x[0, :4] = [np.inf, 6e-8, -3e-5, 6e4]
    found = gpu.call(tercet.cdist, x, y, p=1)
    assert found.dtype == np.float32
    assert_within_bound(found, tercet.cdist, x, y, p=1)
    assert_within_bound(gpu.call(tercet.cdist, x, y.astype(float)), tercet.cdist, x, y)


def test_integers_are_subtracted_before_they_are_rounded(gpu):
    found = gpu.call(tercet.pdist, np.array([[2**52], [2**52 + 3]]))
    assert found.dtype == (np.float32 if gpu.name == "torch" else np.float64)
    assert_array_equal(found, [3])


def test_layouts_and_batches(gpu, rng):
    x, y = (
        rng.normal(size=(2, 1, 12, 17)).astype(np.float32),
        rng.normal(size=(17, 10, 3)).astype(np.float32).T,
    )
    for a, b in [(x, y), (x[..., 1:], y[..., :0:-1]), (x[::-1, :, ::-3], np.broadcast_to(y[0, 0], (4, 17)))]:
        for metric in ({}, {"metric": "cosine"}):
            assert_within_bound(gpu.call(tercet.cdist, a, b, **metric), tercet.cdist, a, b, **metric)
    assert gpu.call(tercet.cdist, x[:0], y).shape == (0, 3, 12, 10)
    assert gpu.call(tercet.pdist, x[..., :1, :]).shape == (2, 1, 0)


def assert_nearest_by_own_matrix(gpu, x, y, k, largest=False, **metric):
    matrix = gpu.call(tercet.cdist, x, x if y is None else y, **metric)
    order = np.argsort(-matrix if largest else matrix, kind="stable")
    if y is None:
        order = order[order != np.arange(x.shape[-2])[:, None]].reshape(*order.shape[:-1], -1)
    found = gpu.call(tercet.nearest, x, y, k, largest=largest, **metric)
    assert found.indices.dtype == np.int64
    assert_array_equal(found.indices, order[..., :k])
    assert_array_equal(found.distances, np.take_along_axis(matrix, order[..., :k], -1))


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
def test_nearest_among_hard_values(gpu, rng, dtype, largest):
    x = hard_rows(rng, dtype, 4)
    assert_nearest_by_own_matrix(gpu, x, None, 23, largest)
    assert_nearest_by_own_matrix(gpu, x[:5], x, 24, largest, p=1.5)


@pytest.mark.parametrize("k", [0, 1, 40, 256, 257, 700, 1100, 2500])
def test_nearest_for_any_k(gpu, rng, k):
    x, y = rng.integers(0, 9, (2, 2)).astype(np.float32), rng.integers(0, 9, (2500, 2)).astype(np.float32)
    assert_nearest_by_own_matrix(gpu, x, y, k, p=1)


@pytest.mark.parametrize(
    ("x", "y"), [((9, 1), (9000, 1)), ((5, 1, 4, 3), (3, 20, 3)), ((7, 2, 1), (7, 2400, 1))]
)
def test_nearest_over_windows_and_batches(gpu, rng, x, y):
    x, y = rng.normal(size=x), rng.normal(size=y)
    found, expected = gpu.call(tercet.nearest, x, y, 3), tercet.nearest(x, y, 3)
    assert_array_equal(found.indices, expected.indices)
    assert_allclose(found.distances, expected.distances, 1e-13)


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
def test_equal_angles_tie(gpu, rng, dtype, largest):
    x, y = rng.integers(-3, 4, (2, 3, 3)).astype(dtype), rng.integers(-6, 7, (700, 3)).astype(dtype)
    options = {"k": 60, "metric": "cosine", "largest": largest}
    found, expected = gpu.call(tercet.nearest, x, y, **options), tercet.nearest(x, y, **options)
    assert_array_equal(found.indices, expected.indices)
    assert_array_equal(found.distances, expected.distances)


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("metric", ["cityblock", "dot", "cosine"])
def test_masks_and_radius(gpu, rng, metric, largest):
    x, y = rng.integers(1, 6, (2, 5, 3)).astype(np.float32), rng.integers(-6, 7, (300, 3)).astype(np.float32)
    few, radius = np.arange(300) % 100 == 7, {"cityblock": 3.0, "dot": -20.0, "cosine": 0.021}[metric]
    cases = [
        (y, {"y_mask": rng.random((2, 300)) < 0.5}),
        (y, {"y_mask": few, "x_mask": rng.random(5) < 0.6}),
        (y, {"y_mask": np.arange(300) > 200, "x_mask": np.zeros((2, 5), bool)}),
        (None, {"x_mask": rng.random((2, 5)) < 0.6}),
        *([] if largest else [(y, {"radius": radius}), (y, {"radius": radius, "y_mask": ~few})]),
    ]
    for other, own in cases:
        options = {"k": 4, "metric": metric, "largest": largest} | own
        found, expected = gpu.call(tercet.nearest, x, other, **options), tercet.nearest(x, other, **options)
        assert_array_equal(found.indices, expected.indices)
        assert_allclose(found.distances, expected.distances, 1e-6, 1e-9)
    found = tercet.nearest(gpu.put(x), y, 5, y_mask=few)
    assert_array_equal(gpu.get(found.indices), tercet.nearest(x, y, 5, y_mask=few).indices)


def test_out(gpu, rng):
    x = rng.normal(size=(6, 6)).astype(np.float32)
    on_gpu, expected = gpu.put(x), gpu.call(tercet.cdist, x, x[:4])
    for out in map(gpu.put, (np.zeros((6, 4), np.float32), np.zeros((4, 6), np.float32).T)):
        assert tercet.cdist(on_gpu, x[:4], out=out) is out
        assert_array_equal(gpu.get(out), expected)
    for out, message in [
        (gpu.put(np.zeros((6, 5), np.float32)), r"out must be float32 of shape \(6, 6\)"),
        (gpu.put(np.zeros((6, 6))), "not float64"),
        (gpu.put(np.broadcast_to(np.zeros(6, np.float32), (6, 6))), "keep its entries apart"),
        (on_gpu, "must not share memory"),
    ]:
        before = gpu.get(out)
        with pytest.raises(ValueError, match=message):
            tercet.cdist(on_gpu, on_gpu, out=out)
        assert_array_equal(gpu.get(out), before)
    with pytest.raises(TypeError, match="on the GPU, like the input"):
        tercet.cdist(on_gpu, on_gpu, out=np.zeros((6, 6), np.float32))


def assert_gradients_agree(
    gpu, rng, name, x, y, upstream=None, p=2.0, metric="minkowski", sides_alone=False, **own
):
    """Against the CPU's in float64, within the bound on each row."""
    function, sides = getattr(tercet, name), [x] if y is None else [x, y]
    found = gpu.call(function, *sides, p=p, metric=metric, **own)
    kept, result = (found.indices, found.distances) if name == "nearest" else (found, found)
    upstream = rng.normal(size=result.shape).astype(result.dtype) if upstream is None else upstream
    options = {"p": float(p), "metric": metric, "wanted": 2 ** len(sides) - 1} | own
    options |= {"has_radius": True} if "radius" in own else {}
    single, backward = result.dtype == np.float32, tercet._operators.OPERATORS[name].backward
    absent = [None] * (len(backward.operands) - 4)
    gradients = gpu.backward(name, x, y, *absent, kept, upstream, single=single, **options)

    wide = [None if side is None else side.astype(float) for side in (x, y)]
    kept = kept if name == "nearest" else function(*wide[: len(sides)], p=p, metric=metric)
    expected = backward.run(*wide, *absent, kept, upstream, single=False, **options)
    if y is not None and sides_alone:
        for side, gradient in enumerate(gradients):
            own = options | {"wanted": 1 << side, "single": single}
            assert_allclose(gpu.backward(name, x, y, *absent, kept, upstream, **own), [gradient], 0, 1e-13)
    for gradient, wanted, side in zip(gradients, expected, sides, strict=True):
        assert (gradient.shape, gradient.dtype) == (side.shape, result.dtype)
        with np.errstate(over="ignore"):
            wanted = np.where(np.isinf(wanted.astype(result.dtype)), wanted * np.inf, wanted)
        # A row's net size is at most the summed ones, so this is the stricter test.
        size = np.where(np.isfinite(wanted), abs(wanted), 0).max(-1, keepdims=True, initial=0)
        tiniest = np.finfo(result.dtype).smallest_subnormal * upstream.size
        close = np.isclose(gradient, wanted, 0, size * (1e-4 if single else 1e-12) + tiniest, equal_nan=True)
        assert close.all(), (gradient[~close], wanted[~close])


@pytest.mark.filterwarnings("ignore:invalid value encountered in multiply")
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", METRICS[:1] + METRICS[2:], ids=str)
class TestGradients:
    def test_of_each_function(self, gpu, rng, dtype, metric):
        origin = 0 if metric.get("metric") == "cosine" else 1e4
        x, y = (
            (origin + rng.integers(0, 40, shape) / 8).astype(dtype) for shape in [(2, 1, 7, 3), (2, 5, 3)]
        )
        y[0, 0] = x[0, 0, 0]
        assert_gradients_agree(gpu, rng, "cdist", x, y, **metric)
        assert_gradients_agree(gpu, rng, "nearest", x[0], y, k=2, largest=False, **metric)
        assert_gradients_agree(gpu, rng, "pdist", rng.normal(size=(9, 21)).astype(dtype), None, **metric)

    def test_of_hard_values(self, gpu, rng, dtype, metric):
        x = hard_rows(rng, dtype, 5)
        # Each pair is an item of its own, so that one's NaN hides no other's share.
        first, second = np.array(
            [[0, 1], [4, 5], [7, 8], [10, 11], [12, 13], [14, 17], [16, 17], [18, 0], [19, 0], [21, 22]]
        ).T
        upstream = np.array([[[1.5], [0]]] * len(first), dtype)
        if metric.get("metric") == "cosine":
            first, second, upstream = first[[1, 2, 4, 6, 7]], second[[1, 2, 4, 6, 7]], upstream[:5]
        assert_gradients_agree(
            gpu,
            rng,
            "cdist",
            np.stack([x[first], x[[18] * len(first)]], 1),
            x[second, None],
            upstream,
            **metric,
        )


@pytest.mark.filterwarnings("ignore:invalid value encountered in multiply")
def test_gradients_over_several_tiles_and_slices(gpu, rng):
    x, y = rng.normal(size=(70, 67)).astype(np.float32), rng.normal(size=(67, 290)).astype(np.float32).T
    assert_gradients_agree(gpu, rng, "cdist", x, y[:20], p=3)
    assert_gradients_agree(gpu, rng, "cdist", x[:3, :5], y[:, :5], np.broadcast_to(np.ones(1), (3, 290)))
    assert_gradients_agree(gpu, rng, "pdist", x[:, :6].astype(np.float16), None, p=1)
    assert_gradients_agree(gpu, rng, "nearest", x[:40, :2], None, k=30, largest=True)
    assert_gradients_agree(gpu, rng, "cdist", x[:0], y)


@pytest.mark.filterwarnings("ignore:invalid value encountered in multiply")
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_gradients_of_one_side_and_of_empty_slots(gpu, rng, metric):
    x, y = rng.normal(size=(6, 4)), rng.normal(size=(9, 4))
    assert_gradients_agree(gpu, rng, "cdist", x, y, metric=metric, sides_alone=True)
    assert_gradients_agree(gpu, rng, "pdist", x, None, metric=metric)
    options = {"k": 8, "largest": False, "radius": float(np.median(tercet.cdist(x, y, metric=metric)))}
    assert_gradients_agree(gpu, rng, "nearest", x, y, metric=metric, sides_alone=True, **options)
