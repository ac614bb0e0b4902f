import numpy as np
import pytest
from halves import HALVES
from numpy.testing import assert_allclose, assert_array_equal

import tercet


def assert_same_draws(gpu, function, *arguments, **options):
    found, expected = gpu.call(function, *arguments, **options), function(*arguments, **options)
    assert found.dtype == expected.dtype
    assert_array_equal(found, expected, strict=True)


def assert_same_distribution(gpu, logits, **filters):
    """Every function of the filtered row."""
    tolerance, stream = 1e-5 if logits.itemsize < 8 else 1e-12, {"seed": 3, "step": 1}
    found, expected = (
        gpu.call(tercet.filtered_softmax, logits, **filters),
        tercet.filtered_softmax(logits, **filters),
    )
    assert_allclose(found, expected, tolerance, 0, strict=True)
    assert_same_draws(gpu, tercet.sample_logits, logits, num_samples=9, **filters, **stream)
    for own in [{"logprobs": "raw"}, {"logprobs": "filtered", "num_samples": 3}]:
        options = filters | stream | own
        found, expected = (
            gpu.call(tercet.sample_logits, logits, **options),
            tercet.sample_logits(logits, **options),
        )
        assert_array_equal(found.indices, expected.indices, strict=True)
        assert_allclose(found.logprobs, expected.logprobs, tolerance, tolerance, strict=True)


def assert_same_error(gpu, function, *arguments, **options):
    with pytest.raises((ValueError, TypeError)) as expected:
        function(*arguments, **options)
    with pytest.raises(expected.type) as found:
        gpu.call(function, *arguments, **options)
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("replacement", [True, False])
class TestMultinomial:
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    @pytest.mark.parametrize(
        ("categories", "count"), [(1, 1), (5, 3), (256, 9), (257, 256), (1100, 1030), (9001, 7)]
    )
    def test_sizes(self, gpu, rng, replacement, dtype, categories, count):
        weights = (rng.random((3, categories)) ** 8).astype(dtype) + dtype(1e-30)
        options = {"seed": 2**64 - 5, "step": 2**40, "first_row": 2**64 - 2}
        assert_same_draws(gpu, tercet.multinomial, weights, count, replacement, **options)

    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_hard_weights(self, gpu, rng, replacement, dtype):
        limits, weights = np.finfo(dtype), rng.random((5, 700))
        weights[0] *= float(limits.max)
        weights[1] = rng.integers(0, 5, 700) * float(limits.smallest_subnormal)
        weights[2] = np.exp2(rng.integers(limits.minexp - 20, limits.maxexp, 700).astype(float))
        weights[3, rng.random(700) < 0.9] = -0.0
        weights[4, :600] = 0
        for count in (0, 40, 300)[: 2 + replacement]:
            assert_same_draws(gpu, tercet.multinomial, weights.astype(dtype), count, replacement, 3)

    @pytest.mark.parametrize("dtype", [*HALVES, bool, np.uint8, np.int64])
    def test_types_and_layouts(self, gpu, rng, replacement, dtype):
        weights = rng.integers(0, 99, (2, 3, 300)).astype(dtype)
        for view in (
            weights,
            weights[::-1, :, 1:],
            weights.reshape(300, 3, 2).T,
            weights[0, 0, ::-2],
            weights[:0],
        ):
            assert_same_draws(gpu, tercet.multinomial, view, 4, replacement, 1, dtype=np.int64)

    def test_many_short_rows(self, gpu, rng, replacement):
        assert_same_draws(gpu, tercet.multinomial, rng.random((70, 4)), 2, replacement, 8)

    def test_seeds_on_the_gpu(self, gpu, rng, replacement):
        options = {
            "seed": np.array(2**63 + 1, np.uint64),
            "step": np.array(7, np.int32),
            "first_row": np.array(3),
        }
        assert_same_draws(gpu, tercet.multinomial, rng.random((2, 50)), 9, replacement, **options)
        with pytest.raises(ValueError, match="step must be from 0 to 2\\*\\*64 - 1, not -1"):
            gpu.call(tercet.multinomial, np.ones(3), 1, replacement, step=np.array(-1))

    @pytest.mark.parametrize("bad", [-1e-40, np.nan, np.inf])
    def test_bad_weights(self, gpu, replacement, bad):
        weights = np.ones((4, 300), np.float32)
        weights[[1, 3], [299, 0]] = bad
        for count in (0, 2):
            assert_same_error(gpu, tercet.multinomial, weights, count, replacement)

    def test_too_few_weights(self, gpu, replacement):
        for weights in (np.eye(3, 2), np.ones((2, 0)), np.ones(()), np.ones(3, complex)):
            assert_same_error(gpu, tercet.multinomial, weights, 1, replacement)
        for count in (2, 4):
            assert_same_error(gpu, tercet.multinomial, np.tri(3)[::-1], count + 1, False)


def test_an_unseeded_draw_follows_the_library(gpu):
    draws = []
    for seed in (1, 1, 2):
        gpu.manual_seed(seed)
        draws.append(gpu.call(tercet.multinomial, np.ones(1000), 8).tolist())
    assert draws[0] == draws[1] != draws[2]


FILTERS = [
    {},
    {"temperature": 0.0},
    {"temperature": 0.6, "top_p": 0.4},
    {"top_k": 7},
    {"top_k": 150, "top_p": 0.8, "min_p": 0.2, "temperature": 3.0},
    {"top_p": 0.0},
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("filters", FILTERS, ids=str)
class TestLogits:
    @pytest.mark.parametrize("tokens", [1, 37, 2501])
    def test_sizes(self, gpu, rng, dtype, filters, tokens):
        logits = (3 * rng.normal(size=(4, tokens))).astype(dtype)
        assert_same_draws(gpu, tercet.sample_logits, logits, seed=5, step=9, first_row=2**64 - 1, **filters)
        assert_same_distribution(gpu, logits[:2], **filters)

    def test_hard_logits(self, gpu, rng, dtype, filters):
        limits, logits = np.finfo(dtype), rng.uniform(-1, 1, (7, 600))
        logits[0] *= float(limits.max)
        logits[1] = rng.integers(-1, 2, 600) * float(limits.smallest_subnormal)
        logits[2] = rng.choice([0.0, -0.0], 600)
        logits[3] = rng.integers(-3, 0, 600)
        logits[4, 3:] = -np.inf
        logits[5, :-1] = -np.inf
        logits[6] = 1e4 + logits[6] / 100
        for seed in range(3):
            assert_same_draws(gpu, tercet.sample_logits, logits.astype(dtype), seed=seed, **filters)
        assert_same_distribution(gpu, logits.astype(dtype), **filters)


@pytest.mark.parametrize(
    ("dtype", "filters"),
    [*((np.float32, filters) for filters in FILTERS[1:5]), (np.float64, FILTERS[4])],
    ids=str,
)
def test_a_row_that_is_split_among_blocks(gpu, rng, dtype, filters):
    logits = (3 * rng.normal(size=17_003)).round(1).astype(dtype)
    assert_same_draws(gpu, tercet.sample_logits, logits, seed=8, **filters)
    assert_same_distribution(gpu, logits, **filters)


def test_a_split_row_that_takes_many_rounds_or_is_bad(gpu, rng):
    logits = rng.normal(size=(2, 16_500)).astype(np.float32)
    assert_same_draws(gpu, tercet.sample_logits, logits, top_p=np.array([1e-3, 1]), seed=8)
    for bad in (np.nan, np.inf):
        logits[1, -1] = bad
        assert_same_error(gpu, tercet.sample_logits, logits)


@pytest.mark.parametrize("dtype", [*HALVES, np.int8])
def test_types_and_layouts_of_logits(gpu, rng, dtype):
    logits = (4 * rng.normal(size=(2, 2, 1024))).astype(dtype)
    for view in (logits, logits[::-1, :, 1:], logits.reshape(1024, 2, 2).T, logits[0, 0], logits[:0]):
        assert_same_draws(gpu, tercet.sample_logits, view, top_k=40, top_p=0.9, seed=2)


def test_a_long_row_of_logits(gpu, rng):
    logits = rng.normal(size=530_001).astype(np.float32)
    assert_same_draws(gpu, tercet.sample_logits, logits, top_k=300_000, seed=4)


def test_options_for_each_row(gpu, rng):
    logits = rng.normal(size=(3, 4, 90)).astype(np.float32)
    options = {
        "temperature": rng.choice([0, 1e-300, 0.7, 1e300], (3, 4)),
        "top_k": rng.choice([-1, 0, 1, 5, 89, 90, 2**40], (4, 3)).T,
        "top_p": rng.random((3, 4)).astype(np.float32),
        "min_p": np.array(0.05),
        "seed": rng.integers(0, 2**64, (3, 4), np.uint64),
        "step": rng.integers(0, 9, (3, 4), np.int32),
    }
    assert_same_draws(gpu, tercet.sample_logits, logits, **options)
    assert_same_draws(
        gpu, tercet.sample_logits, logits[1], **{name: v[1] for name, v in options.items() if v.ndim}
    )
    assert_array_equal(
        gpu.get(tercet.sample_logits(gpu.put(logits), **options)), tercet.sample_logits(logits, **options)
    )


def test_options_that_broadcast(gpu, rng):
    logits = rng.normal(size=(3, 2, 50)).astype(np.float32)
    assert_same_distribution(gpu, logits, temperature=np.array([[0.5], [0], [2]]), top_k=np.array([3, 0]))
    assert_same_draws(gpu, tercet.sample_logits, logits, seed=np.array([[1], [2], [3]]), num_samples=0)
    assert_same_distribution(gpu, logits[:0])


def test_bad_logits_and_options(gpu):
    logits = np.zeros((3, 40), np.float32)
    for name, bad in [("temperature", -1), ("top_p", np.nan), ("min_p", 2), ("seed", -4), ("step", -1)]:
        assert_same_error(gpu, tercet.sample_logits, logits, **{name: np.array([1, bad, bad])})
    assert_same_error(gpu, tercet.sample_logits, logits, temperature=np.inf)
    assert_same_error(gpu, tercet.sample_logits, logits[:, :0])
    with pytest.raises(ValueError, match="top_p must broadcast"):
        gpu.call(tercet.sample_logits, logits, top_p=np.ones(2))
    with pytest.raises(TypeError, match="top_k must be an integer, not float64"):
        gpu.call(tercet.sample_logits, logits, top_k=np.ones(3))
    for place, bad in [((2, 39), np.nan), ((1, 0), np.inf), (0, -np.inf)]:
        logits[place] = bad
        assert_same_error(gpu, tercet.sample_logits, logits)
        assert_same_error(gpu, tercet.filtered_softmax, logits)
