from contextlib import contextmanager

import calls
import numpy as np
import paddle
import pytest
from common import Common, Framework, ReadByNumPy
from modes import Compiled, each
from numpy.testing import assert_allclose

import tercet


class Paddle(Framework):
    kind, array, seed = paddle.Tensor, staticmethod(paddle.to_tensor), staticmethod(paddle.seed)

    def bfloat16(self, values):
        return paddle.to_tensor(values).astype("bfloat16")

    def gradients(self, loss, *arrays):
        for array in arrays:
            array.stop_gradient = False
        return paddle.grad(loss(*arrays), arrays)


class TestDynamic(Paddle, Common, ReadByNumPy):
    pass


class TestBytecode(Paddle, Compiled):
    def compile(self, function):
        return paddle.jit.to_static(function, full_graph=False)


CALLS_PYTHON = hasattr(paddle.static, "register_op")


class TestFullGraph(Paddle, Compiled):
    def compile(self, function):
        compiled = paddle.jit.to_static(function, full_graph=True)
        has_formula = function not in (*calls.WITHOUT_GRADIENTS, calls.fresh_draws, calls.binned_trapezoid)
        if not CALLS_PYTHON and (not has_formula or "nearest" in function.__name__):
            arrays = [calls.MANY] if function is calls.fresh_draws else [calls.X, calls.Y]
            with pytest.raises(ValueError, match=r"use Paddle 3\.3 or later"):
                compiled(*map(self.array, arrays))
            pytest.skip("it takes Paddle 3.3")
        return compiled


class Centres(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.centres = self.create_parameter([1, 2], default_initializer=paddle.nn.initializer.Constant(0))

    def forward(self, x):
        return tercet.cdist(x, self.centres)


@pytest.mark.parametrize("full_graph", [False, True])
def test_a_static_layer_learns(full_graph):
    layer = paddle.jit.to_static(Centres(), full_graph=full_graph)
    for _ in range(2):
        layer(paddle.to_tensor([[3.0, 4]])).sum().backward()
    assert_allclose(layer.centres.grad.numpy(), [[-1.2, -1.6]], 1e-6)


@pytest.mark.skipif(not CALLS_PYTHON, reason="it takes Paddle 3.3")
@each([calls.cdist_by_cosine, calls.nearest_among_themselves, calls.cumulative_trapezoid])
def test_unknown_lengths(function):
    specs = [paddle.static.InputSpec([None, 4], "float64", stop_gradient=False)] * 2
    compiled = paddle.jit.to_static(function, specs, full_graph=True)
    for rows in (4, 6):
        x, y = (paddle.to_tensor(array[:rows], stop_gradient=False) for array in (calls.X, calls.Y))
        got, want = (paddle.grad(f(x, y).sum(), x)[0].numpy() for f in (compiled, function))
        assert_allclose(got, want)


def test_a_static_program():
    with static_mode(), paddle.static.program_guard(paddle.static.Program()):
        x = paddle.static.data("x", [2, 2])
        x.stop_gradient = False
        distances = tercet.cdist(x, [[0, 0]])
        fetched = [distances, *paddle.static.gradients(distances.sum(), x)]
        got = paddle.static.Executor().run(feed={"x": np.array([[3, 4], [0, 1]], "f4")}, fetch_list=fetched)
    assert got[0].tolist() == [[5], [1]]
    assert_allclose(got[1], [[0.6, 0.8], [0, 1]], 1e-6)


def test_a_saved_layer_is_right_or_refused(tmp_path):
    path = str(tmp_path / "layer")
    paddle.jit.save(Centres(), path, [paddle.static.InputSpec([1, 2])])
    assert paddle.jit.load(path)(paddle.to_tensor([[3.0, 4]])).item() == 5
    with pytest.raises(ValueError, match="can't call tercet, and a length is unknown"):
        paddle.jit.save(Centres(), path, [paddle.static.InputSpec([None, 2])])


def test_an_index_and_a_sampler_break_the_graph():
    index, sampler = tercet.Index(np.eye(2, dtype="f4")), tercet.WeightedSampler(paddle.ones([999]))

    def search(x):
        return index.rows(index.nearest(2 * x).indices) + 1, index.add(x), sampler.sample(9)

    compiled = paddle.jit.to_static(search, full_graph=False)
    first, second = (compiled(paddle.to_tensor([x])) for x in ([0.0, 9], [2.0, 0]))
    assert [first[0].tolist(), second[0].tolist()] == [[[[1, 2]]], [[[2, 1]]]]
    assert [first[1].item(), second[1].item()] == [2, 3]
    assert first[2].tolist() != second[2].tolist()
    with pytest.raises(ValueError, match="x of an Index can't be compiled"):
        paddle.jit.to_static(search, full_graph=True)(paddle.ones([1, 2]))


@pytest.mark.parametrize("p", [1, 2, 3.5])
def test_it_stands_in_for_paddles_cdist(rng, p):
    x, y = (paddle.to_tensor(rng.random((2, rows, 5), "f4"), stop_gradient=False) for rows in (3, 4))
    ours, theirs = (
        f(x=x, y=y, p=p, compute_mode="donot_use_mm_for_euclid_dist") for f in (tercet.cdist, paddle.cdist)
    )
    assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-5)
    assert_allclose(*(paddle.grad(result.sum(), x)[0].numpy() for result in (ours, theirs)), atol=1e-4)


def points():
    return [paddle.to_tensor([[value, 0.0]], stop_gradient=False) for value in (5.0, 1.0)]


@pytest.mark.parametrize("side", [0, 1])
def test_a_second_derivative_is_an_error(side):
    sides = points()
    first = paddle.grad(tercet.cdist(*sides).sum(), sides, create_graph=True)[side]
    with pytest.raises((NotImplementedError, OSError), match="second derivatives"):
        paddle.grad((first**2).sum(), sides)


def test_a_retained_graph_runs_again():
    x, y = points()
    loss = tercet.cdist(x, y).sum()
    assert paddle.grad(loss, y, retain_graph=True)[0].tolist() == [[-1, 0]]
    loss.backward(retain_graph=True)
    loss.backward()
    assert x.grad.tolist() == [[2, 0]]


def test_changes_in_place_after_the_call():
    x, y = points()
    distances = tercet.cdist(x, y).scale_(3.0)
    distances.register_hook(lambda upstream: 2 * upstream)
    assert paddle.grad(distances.sum(), x)[0].tolist() == [[6, 0]]
    moved = x * 1
    distances = tercet.cdist(moved, y)
    moved[0, 1] = 3
    with pytest.raises((RuntimeError, OSError), match="x was changed in place"):
        distances.sum().backward()


@contextmanager
def static_mode():
    paddle.enable_static()
    try:
        yield
    finally:
        paddle.disable_static()


def test_refusals():
    with pytest.raises(TypeError, match="x must be a dense tensor"):
        tercet.pdist(paddle.eye(3).to_sparse_coo(2))
