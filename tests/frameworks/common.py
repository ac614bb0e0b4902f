"""What holds in every framework. Each one's test class says how to make its arrays and take its gradients."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tercet

WEIGHTS = np.array([0.5, 0, 2, 1])
METRICS = [{"p": p} for p in (0, 0.5, 1, 2, 3, np.inf)] + [{"metric": "sqeuclidean"}, {"metric": "cosine"}]
METRICS += [{"p": 3, "w": WEIGHTS}, {"metric": "cosine", "w": WEIGHTS}]
METRICS += [{"metric": "correlation"}, {"metric": "correlation", "w": WEIGHTS}, {"metric": "dot"}]
METRICS += [{"boxsize": 1.5}, {"p": 1, "boxsize": [1, np.inf, 2, 0.7]}]
RULES = ["trapezoid", "cumulative_trapezoid", "simpson", "cumulative_simpson"]


def _with_dx(rule, y, dx):
    return rule(y, dx=dx)


def _with_x(rule, y, x):
    return rule(y, x, dim=0)


def _areas(y, **options):
    return tercet.grouped_trapezoid(y, **options).areas


def _closest(x, y=None, **options):
    return tercet.nearest(x, y, 2, **options).distances


def _row_with_row(x, y, **options):
    return tercet.paired(x[:, :, None], y, **options) * tercet.paired(x, y[:3], **options)[:, :, None]


def _differentiable():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 3, 4)), rng.normal(size=(5, 4))
    for options in METRICS:
        name = ",".join(f"{key}={value}" if key != "w" else key for key, value in options.items())
        yield f"cdist({name})", (partial(tercet.cdist, **options), x, y)
        yield f"pdist({name})", (partial(tercet.pdist, **options), x)
        yield f"paired({name})", (partial(_row_with_row, **options), x, y)
        yield f"nearest({name})", (partial(_closest, **options), x, y)
    yield "nearest among themselves", (_closest, y)
    yield "nearest(masked)", (partial(_closest, y_mask=np.array([1, 0, 1, 1, 0], bool), radius=50), x, y)
    yield "paired(one pair)", (tercet.paired, x[0, 0], y[0])
    for rule in RULES:
        yield f"{rule}(x)", (partial(_with_x, getattr(tercet, rule)), y, np.array([0, 1, 2.5, 3, 4.5]))
        yield f"{rule}(dx)", (partial(_with_dx, getattr(tercet, rule)), y, np.array(0.3))
    x = np.array([0, 1, 2.5, 3, 6.5])
    for curve in ("linear", "previous"):
        options = {"dim": 0, "interpolation": curve, "missing": "drop", "max_gap": 3}
        yield (
            f"{curve} bins",
            (partial(tercet.binned_trapezoid, x=x, edges=[-1, 0.5, 2, 2.2, 5], **options), y),
        )
        yield f"{curve} groups", (partial(_areas, x=x, groups=list("baaba"), **options), y)
    yield "held over gaps", (partial(tercet.trapezoid, **options), y, x)
    yield "initial", (partial(tercet.cumulative_simpson, initial=2.0), y)


DIFFERENTIABLE = dict(_differentiable())
each_differentiable = pytest.mark.parametrize("call", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)


def finite_differences(function, arrays, upstream):
    for array in arrays:
        gradient = np.zeros_like(array)
        for index in np.ndindex(array.shape):
            step = np.zeros_like(array)
            step[index] = 1e-6
            above, below = (function(*(a + s if a is array else a for a in arrays)) for s in (step, -step))
            gradient[index] = ((above - below) * upstream).sum() / 2e-6
        yield gradient


class Framework:
    """Subclasses add `kind`, `array(values)`, `bfloat16(values)`, `seed(n)`, `gradients(loss, *arrays)`."""

    def values(self, result):
        assert isinstance(result, self.kind)
        return np.asarray(result)


class Common:
    @pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
    def test_results_are_numpys(self, rng, dtype):
        x, y = rng.random((7, 4)).astype(dtype), rng.random((4, 30)).astype(dtype)
        for call in [
            lambda x, y: [tercet.cdist(x, y.T, metric="canberra"), tercet.pdist(x), tercet.cdist(x[:0], x)],
            lambda x, y: [*tercet.nearest(x, y.T, 3), *tercet.within(x, None, 0.7)],
            lambda x, y: [
                tercet.paired(x[:, None], y.T, metric="se"),
                tercet.paired(x[0], x[1], boxsize=0.5),
            ],
            lambda x, y: [*tercet.nearest(x, y.T, 9, metric="dot", radius=1, x_mask=x[:, 0] > 0.3)],
            lambda x, y: [*tercet.within(x, y.T, 0.4, y_mask=y[0] > 0.5, boxsize=x[0])],
            lambda x, _: [tercet.multinomial(x, 3, False, 2**64 - 1), tercet.WeightedSampler(x).sample(3, 1)],
            lambda _, y: [tercet.sample_logits(y, top_k=[1, 2, 3, 0], top_p=0.9, seed=[1, 2, 3, 2**63])],
            lambda x, _: [*tercet.sample_logits(x, seed=1, num_samples=2, logprobs="raw")],
            lambda x, _: [tercet.filtered_softmax(x, top_p=0.7), tercet.multinomial_counts(x, 99, 1)],
            lambda x, _: [tercet.resample(x, 5, 1), tercet.binned_trapezoid(x, range(4), [0.5, 9])],
            lambda x, _: [*tercet.grouped_trapezoid(x, range(4), [8, 1, 8, 8], empty=np.nan)],
            lambda x, y: [getattr(tercet, rule)(y, x[0], dim=0) for rule in RULES] + [tercet.simpson(x[0])],
        ]:
            for got, want in zip(call(self.array(x), self.array(y)), call(x, y), strict=True):
                assert_array_equal(self.values(got), want, strict=True)

    def test_bfloat16_gives_float32(self):
        got = tercet.cdist(self.bfloat16([[100.0, 0]]), self.bfloat16([[103.0, 4]]))
        assert_array_equal(self.values(got), np.array([[5]], "f4"), strict=True)

    def test_plain_input_mixes_in_without_losing_bits(self):
        y, times = np.array([1, 2, 3], "f4"), [10**18, 10**18 + 1, 10**18 + 3]
        assert self.values(tercet.trapezoid(self.array(y), times)) == np.float32(6.5)
        (gradient,) = self.gradients(lambda y: tercet.trapezoid(y, times), self.array(y))
        assert_array_equal(self.values(gradient), np.array([0.5, 1.5, 1], "f4"), strict=True)

    @each_differentiable
    def test_gradients(self, rng, call):
        function, *arrays = call
        upstream = rng.normal(size=function(*arrays).shape)
        got = self.gradients(lambda *a: (function(*a) * self.array(upstream)).sum(), *map(self.array, arrays))
        for ours, want in zip(got, finite_differences(function, arrays, upstream), strict=True):
            assert_allclose(self.values(ours), want, atol=1e-6, rtol=1e-6)

    @pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "dot"])
    def test_padding_and_empty_slots_have_no_gradient(self, rng, metric):
        x, y, upstream = rng.normal(size=(3, 4, 3))
        x[3] = y[2:] = upstream[3] = upstream[:, 2] = np.nan
        masks = {"x_mask": self.array(~np.isnan(x[:, 0])), "y_mask": self.array(~np.isnan(y[:, 0]))}

        def gradients(x, y, upstream, **masks):
            def loss(x, y):
                found = tercet.nearest(x, y, upstream.shape[1], metric=metric, **masks)
                return (found.distances * self.array(upstream)).sum()

            return map(self.values, self.gradients(loss, self.array(x), self.array(y)))

        trimmed = gradients(x[:3].copy(), y[:2].copy(), upstream[:3, :2].copy())
        for got, want in zip(gradients(x, y, upstream, **masks), trimmed, strict=True):
            assert_array_equal(got, np.pad(want, [(0, 4 - len(want)), (0, 0)]))

    @pytest.mark.parametrize("name", ["cdist(p=1)", "paired(metric=cosine)", "nearest(metric=correlation)"])
    def test_either_side_may_be_constant(self, name):
        function, x, y = DIFFERENTIABLE[name]
        both = self.gradients(lambda x, y: function(x, y).sum(), self.array(x), self.array(y))
        (of_x,) = self.gradients(lambda x: function(x, self.array(y)).sum(), self.array(x))
        (of_y,) = self.gradients(lambda y: function(self.array(x), y).sum(), self.array(y))
        for got, want in zip((of_x, of_y), both, strict=True):
            assert_array_equal(self.values(got), self.values(want))

    @pytest.mark.parametrize("p", [0.5, 1, 2, 3, np.inf])
    def test_equal_rows_have_a_zero_gradient(self, p):
        (gradient,) = self.gradients(lambda x: tercet.cdist(x, x, p).sum(), self.array(np.ones((3, 2), "f4")))
        assert_array_equal(self.values(gradient), np.zeros((3, 2), "f4"), strict=True)

    @pytest.mark.parametrize(
        ("loss", "cause"),
        [
            (lambda x: tercet.cdist(x, x, metric="canberra").sum(), "canberra has no gradient"),
            (lambda x: tercet.cdist(x, x, w=x[0]).sum(), "no gradient with respect to w"),
            (lambda x: tercet.paired(x, x, boxsize=x[0]).sum(), "no gradient with respect to boxsize"),
            (lambda x: tercet.within(x, x, 1).distances.sum(), "within has no gradient"),
            (lambda x: tercet.filtered_softmax(x)[0, 0], "logprobs have no gradient"),
            (lambda x: tercet.sample_logits(x, seed=0, logprobs="raw")[1][0], "logprobs have no gradient"),
            (lambda x: tercet.trapezoid(x, interpolation="log-down").sum(), "log-down has no gradient"),
            (lambda x: tercet.binned_trapezoid(x, [0, 1, 2], x[1, :2]).sum(), "respect to edges"),
            (lambda x: tercet.cumulative_trapezoid(x, initial=x[0, 0]).sum(), "respect to initial"),
        ],
    )
    def test_a_missing_gradient_is_an_error(self, loss, cause):
        with pytest.raises((ValueError, OSError, RuntimeError), match=cause):
            self.gradients(loss, self.array(np.eye(3, dtype="f4") + 1))

    @pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
    def test_an_index_gives_numpys_results(self, rng, dtype):
        def results(x, y, mask):
            index = tercet.Index(y, metric="cosine")
            added, found = index.add(x), index.nearest(x, 3, y_mask=mask)
            index.remove(added)
            return added, *found, *index.within(x[0], 0.1), index.rows(index.nearest(x).indices)

        arrays = rng.random((7, 4)).astype(dtype), rng.random((30, 4)).astype(dtype), rng.random(37) < 0.5
        for got, want in zip(results(*map(self.array, arrays)), results(*arrays), strict=True):
            assert_array_equal(self.values(got), want, strict=True)

    def test_an_index_keeps_bfloat16(self):
        index = tercet.Index(self.bfloat16([[100.0, 0], [1, 1]]))
        distances, indices = index.nearest(self.bfloat16([[103.0, 4]]))
        assert_array_equal(self.values(distances), np.array([[5]], "f4"), strict=True)
        assert index.rows(indices).dtype == self.bfloat16([0.0]).dtype
        assert index.rows(0).astype(float).tolist() == [100, 0]

    def test_an_index_refuses_a_gradient_only_in_the_backward_pass(self):
        index, x = tercet.Index(np.array([[0, 0], [9, 9]], "f4")), np.array([[3, 4]], "f4")

        def by_rows(x):
            assert len(tercet.Index(x)) == 1
            return tercet.paired(x[:, None], index.rows(index.nearest(x).indices)).sum()

        assert_allclose(self.values(self.gradients(by_rows, self.array(x))[0]), [[0.6, 0.8]], 1e-6)
        with pytest.raises((ValueError, OSError, RuntimeError), match="Index's distances have no gradient"):
            self.gradients(lambda x: index.nearest(x).distances.sum(), self.array(x))

    def test_draws_from_weights_that_need_a_gradient(self):
        def loss(w):
            assert tercet.filtered_softmax(w).shape[0] == 3
            assert int(tercet.sample_logits(w, top_k=1, seed=0, logprobs="raw").indices) == 1
            return w[int(tercet.multinomial(w, 1, seed=0)[0])]

        (gradient,) = self.gradients(loss, self.array(np.array([0, 3, 0], "f4")))
        assert self.values(gradient).tolist() == [0, 1, 0]

    def test_the_global_seed_repeats_a_run(self):
        def run(seed):
            self.seed(seed)
            weights = self.array(np.ones(1000, "f4"))
            draws = [tercet.multinomial(weights, 8) for _ in range(2)]
            draws.append(tercet.sample_logits(self.array(np.ones((3, 1000), "f4")), seed=[None, 1, None]))
            return [self.values(drawn).tolist() for drawn in draws]

        first = run(3)
        assert first[0] != first[1]
        assert run(3) == first != run(4)


class ReadByNumPy:
    """For a framework that lets NumPy read a tensor that needs a gradient."""

    @pytest.mark.parametrize(
        ("loss", "cause"),
        [
            (lambda x: tercet.cdist([x[0], x[1]], x).sum(), "x is a sequence of tensors"),
            (lambda x: tercet.trapezoid([[1, x[0, 0]]]).sum(), "y is a sequence of tensors"),
            (lambda x: tercet.pdist(np.eye(3), x[0, 0]).sum(), "p must be a constant"),
        ],
    )
    def test_it_is_not_silently_detached(self, loss, cause):
        with pytest.raises(TypeError, match=cause):
            self.gradients(loss, self.array(np.eye(3, dtype="f4")))
