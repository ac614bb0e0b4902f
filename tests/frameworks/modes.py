"""What holds in every compiled mode. A test class says how to compile, besides what `Framework` asks for."""

import calls
import numpy as np
import pytest
from calls import X, Y
from common import finite_differences
from numpy.testing import assert_allclose, assert_array_equal


def each(functions):
    return pytest.mark.parametrize("function", functions, ids=lambda function: function.__name__)


class Compiled:
    """Subclasses add `compile(function)`, which gives a function of the framework's arrays."""

    @each(calls.WITH_GRADIENTS)
    def test_results_and_gradients(self, rng, function):
        want, compiled = function(X, Y), self.compile(function)
        got = self.values(compiled(self.array(X), self.array(Y)))
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert_allclose(got, want, 1e-12)
        upstream = rng.normal(size=want.shape)
        got = self.gradients(
            lambda x, y: (compiled(x, y) * self.array(upstream)).sum(), self.array(X), self.array(Y)
        )
        for ours, want in zip(got, finite_differences(function, [X, Y], upstream), strict=True):
            assert_allclose(self.values(ours), want, atol=1e-6, rtol=1e-6)

    @each(calls.WITHOUT_GRADIENTS)
    def test_results_are_numpys(self, function):
        x, y = X.astype("f4"), Y.astype("f4")
        for got, want in zip(
            self.compile(function)(self.array(x), self.array(y)), function(x, y), strict=True
        ):
            assert_array_equal(self.values(got), want, strict=True)

    def test_every_draw_is_fresh_and_follows_the_global_seed(self):
        draw, weights = self.compile(calls.fresh_draws), self.array(calls.MANY)
        self.values(draw(weights)[0])

        def run():
            self.seed(3)
            draws = [drawn for _ in range(2) for drawn in draw(weights)]
            return [tuple(drawn if type(drawn) is np.ndarray else self.values(drawn)) for drawn in draws]

        first = run()
        assert len(set(first)) == 6
        # Where the compiler leaves it out, the third is NumPy's own draw.
        assert [drawn for index, drawn in enumerate(run()) if index % 3 < 2] == first[:2] + first[3:5]

    def test_weights_may_be_traced_if_they_need_no_gradient(self):
        compiled = self.compile(calls.weighted)
        (got,) = self.gradients(lambda x: compiled(x, self.array(Y)).sum(), self.array(X))
        (want,) = finite_differences(lambda x: calls.weighted(x, Y), [X], 1)
        assert_allclose(self.values(got), want, atol=1e-6)

    @pytest.mark.parametrize(
        ("function", "cause"),
        [
            (calls.canberra, "canberra has no gradient"),
            (calls.weighted, "no gradient with respect to w"),
            (calls.within, "within has no gradient"),
            (calls.softmax, "logprobs have no gradient"),
            (calls.narrower, "as many columns"),
        ],
    )
    def test_refusals(self, capfd, function, cause):
        def gradients():
            compiled = self.compile(function)
            found = self.gradients(lambda x, y: compiled(x, y).sum(), self.array(X), self.array(Y))
            return [*map(self.values, found)]

        with pytest.raises(Exception, match=r"\w") as error:
            gradients()
        assert cause in str(error.value) + capfd.readouterr().err  # Paddle prints a callback's error
