"""On the back end that `KERAS_BACKEND` names."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tercet


class Layer(keras.layers.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def build(self, shape):
        self.centres = self.add_weight(shape=(1, 2), initializer="zeros")

    def compute_output_shape(self, shape):
        return (shape[0], 1)

    def call(self, x):
        return self.function(x, self.centres)


@pytest.mark.parametrize("run_eagerly", [False, True])
@pytest.mark.parametrize(
    ("function", "want"),
    [
        (tercet.cdist, [0.6, 0.8]),
        (lambda x, centres: tercet.nearest(x, centres, p=1).distances, [1, 1]),
        (lambda x, centres: tercet.paired(x[:, None], centres), [0.6, 0.8]),
        (lambda x, centres: keras.ops.add(tercet.cumulative_trapezoid(centres, dx=-2), x[:, :1]), [1, 1]),
    ],
)
def test_one_step_follows_the_gradient(function, want, run_eagerly):
    model = keras.Sequential([keras.Input((2,)), Layer(function)])
    model.compile(keras.optimizers.SGD(1.0), "mae", run_eagerly=run_eagerly)
    model.fit(np.array([[3, 4]] * 2, "f4"), np.zeros((2, 1), "f4"), verbose=0)
    assert_allclose(model.get_weights()[0], [want], 1e-6)


def test_a_variable_that_nothing_records_gives_numpys_result():
    variable = keras.Variable([[3.0, 4]], trainable=False)
    assert isinstance(tercet.cdist(variable, [[0, 0]]), np.ndarray)
