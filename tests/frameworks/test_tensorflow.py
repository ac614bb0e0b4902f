import doctest

import calls
import numpy as np
import pytest
import tensorflow as tf
from common import Common, Framework, ReadByNumPy
from modes import Compiled, each
from numpy.testing import assert_allclose

import tercet
from tercet.compat import tensorflow as always


@pytest.fixture(autouse=True)
def methods(monkeypatch):
    """Those that the shared tests use. TensorFlow's own switch for them would change its types' rules too."""
    for name, method in {
        "sum": tf.reduce_sum,
        "reshape": tf.reshape,
        "cumsum": tf.cumsum,
        "T": property(tf.transpose),
    }.items():
        monkeypatch.setattr(tf.Tensor, name, method, raising=False)


class TensorFlow(Framework):
    kind, array, seed = tf.Tensor, staticmethod(tf.constant), staticmethod(tf.random.set_seed)

    def bfloat16(self, values):
        return tf.constant(values, tf.bfloat16)

    def gradients(self, loss, *arrays):
        with tf.GradientTape() as tape:
            tape.watch(arrays)
            value = loss(*arrays)
        return [*map(tf.convert_to_tensor, tape.gradient(value, arrays))]


class TestEager(TensorFlow, Common, ReadByNumPy):
    kind = (tf.Tensor, np.ndarray, np.generic)
    test_an_index_keeps_bfloat16 = None  # NumPy's index has no such type


class TestFunction(TensorFlow, Compiled):
    compile = staticmethod(tf.function)

    def test_weights_may_be_traced_if_they_need_no_gradient(self):
        """A tape outside a function asks it for the gradients of all its arguments."""
        x, y = tf.constant(calls.X), tf.constant(calls.Y)
        stopped = tf.function(lambda x, y: calls.weighted(x, tf.stop_gradient(y)))
        inside = tf.function(lambda x, y: self.gradients(lambda x: calls.weighted(x, y).sum(), x))
        want = self.gradients(lambda x: calls.weighted(x, y).sum(), x)
        assert_allclose([self.gradients(lambda x: stopped(x, y).sum(), x), inside(x, y)], [want, want])


class TestUnknownLengths(TensorFlow):
    test_results_and_gradients = Compiled.test_results_and_gradients

    def compile(self, function):
        return tf.function(function, input_signature=[tf.TensorSpec([None, None], tf.float64)] * 2)


@each(calls.WITH_GRADIENTS)
def test_a_tape_inside_a_function(function):
    def gradients(x, y):
        return TensorFlow().gradients(lambda x, y: function(x, y).sum(), x, y)

    x, y = tf.constant(calls.X), tf.constant(calls.Y)
    assert_allclose(tf.function(gradients)(x, y), gradients(x, y), 1e-12, 1e-12)


def test_results_are_numpys_until_something_records_them():
    x, variable = tf.eye(2), tf.Variable([[3.0, 4]])
    assert isinstance(tercet.cdist(x, variable), np.ndarray)
    assert tf.is_tensor(always.cdist(x, variable))
    assert all(map(tf.is_tensor, always.within(x=np.eye(2), y=None, radius=2)))
    with tf.GradientTape() as tape:
        distances = tercet.cdist([[0, 0]], variable)
    assert_allclose(tape.gradient(distances, variable), [[0.6, 0.8]], 1e-6)


def test_jacobians_and_maps():
    x = tf.constant(calls.X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        areas = tercet.trapezoid(x)
    assert_allclose(tape.jacobian(areas, x)[0, 0], [0.5, 1, 1, 0.5])
    assert_allclose(tf.vectorized_map(tercet.trapezoid, x), areas)
    assert_allclose([*tf.data.Dataset.from_tensor_slices(x).map(tercet.trapezoid)], areas)


def test_a_second_derivative_and_forward_mode_are_errors():
    x = tf.constant(calls.X)

    def first(x):
        return TensorFlow().gradients(lambda x: tercet.pdist(x).sum(), x)[0].sum()

    def forward():
        with tf.autodiff.ForwardAccumulator(x, x) as accumulator:
            return accumulator.jvp(tercet.pdist(x))

    for call in [
        lambda: TensorFlow().gradients(first, x),
        lambda: TensorFlow().gradients(tf.function(first), x),
        forward,
    ]:
        with pytest.raises(Exception, match="second derivatives and forward mode"):
            call()


def test_what_cannot_call_python_says_so(tmp_path):
    with pytest.raises(ValueError, match="pass jit_compile=False"):
        tf.function(calls.cdist, jit_compile=True)(tf.constant(calls.X), tf.constant(calls.Y))
    module = tf.Module()
    module.distances = tf.function(calls.cdist, input_signature=[tf.TensorSpec([6, 4])] * 2)
    with pytest.raises(ValueError, match="a SavedModel can't hold"):
        tf.saved_model.save(module, str(tmp_path))


def test_a_function_refuses_what_it_would_freeze():
    index = tercet.Index(np.eye(2))
    for call, cause in [
        (lambda x: tercet.multinomial(x, 1, seed=np.random.default_rng()), "drawn only once"),
        (lambda x: tercet.WeightedSampler([1, 2]).sample(1), "drawn only once"),
        (lambda x: index.nearest(x), "x of an Index can't be compiled"),
    ]:
        with pytest.raises(ValueError, match=cause):
            tf.function(call, autograph=False)(tf.ones(2))


def test_the_examples():
    assert doctest.DocTestRunner().run(doctest.DocTestFinder(recurse=False).find(always)[0]) == (0, 1)
