import doctest

import calls
import mindspore
import numpy as np
import pytest
from common import Common, Framework, ReadByNumPy
from mindspore.graph.api import _pynative_executor
from modes import Compiled

import tercet
import tercet.compat.mindspore


@pytest.fixture(autouse=True)
def fresh_executor(monkeypatch, tmp_path):
    """After any exception under `grad`, MindSpore takes the next `grad` for a nested one."""
    monkeypatch.chdir(tmp_path)  # where a failed compilation leaves files
    yield
    _pynative_executor.clear_res()


class MindSpore(Framework):
    kind, array, seed = mindspore.Tensor, staticmethod(mindspore.Tensor), staticmethod(mindspore.set_seed)

    def values(self, result):
        assert isinstance(result, self.kind)
        return result.asnumpy()

    def bfloat16(self, values):
        return mindspore.Tensor(values, mindspore.bfloat16)

    def gradients(self, loss, *arrays):
        found = mindspore.grad(loss, tuple(range(len(arrays))))(*arrays)
        return found if isinstance(found, tuple) else [found]


class TestPyNative(MindSpore, Common, ReadByNumPy):
    pass


class TestGraph(MindSpore, Compiled):
    compile = staticmethod(mindspore.jit)


class TestBytecode(MindSpore, Compiled):
    def compile(self, function):
        return mindspore.jit(function, capture_mode="bytecode")


class Centres(mindspore.nn.Cell):
    def __init__(self):
        super().__init__()
        self.centres = mindspore.Parameter(mindspore.Tensor([[0.0, 0]]), "centres")

    def construct(self, x):
        return tercet.compat.mindspore.cdist(x=x, y=self.centres).sum()


def test_a_compiled_training_step():
    cell = Centres()
    step = mindspore.jit(mindspore.value_and_grad(cell, None, cell.trainable_params()))
    for dtype in (mindspore.float32, mindspore.float16, mindspore.bfloat16, mindspore.int32):
        loss, (gradient,) = step(mindspore.Tensor([[3, 4]], dtype))
        assert loss.item() == 5
        assert gradient.asnumpy()[0] == pytest.approx([-0.6, -0.8])


def test_a_graph_refuses_a_sequence_of_tensors():
    def listed(x):
        return tercet.pdist([x[0], x[1]])

    with pytest.raises(TypeError, match="no sequence of tensors"):
        mindspore.jit(listed)(mindspore.Tensor(calls.X))


def test_a_graph_refuses_forward_mode_and_unknown_shapes():
    def total(x):
        return tercet.pdist(x).sum()

    def of_some_rows(x):
        return tercet.pdist(x[x[:, 0] > 0])

    x = mindspore.Tensor(calls.X)
    with pytest.raises(ValueError, match="second derivatives and forward mode"):
        mindspore.jvp(total, x, x)
    with pytest.raises(ValueError, match="whose shapes are known"):
        mindspore.jit(of_some_rows)(x)


def test_an_export_is_refused():
    with pytest.raises(ValueError, match="an exported graph can't hold"):
        mindspore.export(Centres(), mindspore.ops.ones((1, 2)), file_name="centres", file_format="MINDIR")


def test_graph_mode_names_the_import_that_it_needs(tmp_path, fresh_python):
    (tmp_path / "model.py").write_text(
        "import tercet\n"
        "def cdist(x): return tercet.cdist(x, x)\n"
        "def simpson(x): return tercet.simpson(x)\n"
        "def binned(x): return tercet.binned_trapezoid(x, x[0], x[0])\n"
        "def multinomial(x): return tercet.multinomial(x, 1)\n"
    )
    code = """
        import mindspore, model
        for function in model.cdist, model.simpson, model.binned, model.multinomial:
            try:
                mindspore.jit(function)(mindspore.ops.ones((2, 2)))
            except TypeError as error:
                print("named:", "import tercet.compat.mindspore" in str(error))
    """
    assert fresh_python(code).count("named: True") == 4


def test_vmap():
    def areas(y):
        return tercet.trapezoid(y)

    assert mindspore.vmap(areas)(mindspore.Tensor(calls.X)).asnumpy().tolist() == areas(calls.X).tolist()


def test_a_generator_seeds_and_advances():
    def draws():
        generator = mindspore.Generator()
        generator.manual_seed(2)
        return [tercet.multinomial(mindspore.ops.ones(999), 9, seed=generator).tolist() for _ in range(2)]

    first, second = draws()
    assert first != second
    assert draws() == [first, second]


def test_the_examples():
    results = doctest.testmod(tercet.compat.mindspore)
    assert results.attempted > 0 == results.failed


def test_it_stands_in_for_mindspores_multinomial():
    weights = mindspore.Tensor([[0, 9, 0, 0], [0, 0, 0, 2]], mindspore.float32)
    ours, theirs = (
        f(input=weights, num_samples=3, replacement=True, seed=1)
        for f in (tercet.multinomial, mindspore.ops.multinomial)
    )
    assert ours.dtype == theirs.dtype
    assert ours.tolist() == theirs.tolist() == [[1] * 3, [3] * 3]


def test_a_parameter_gets_its_gradient():
    centre = mindspore.Parameter(mindspore.Tensor([[3.0, 4.0]]), "centre")
    (gradient,) = mindspore.grad(lambda x: tercet.cdist(centre, x).sum(), None, [centre])(
        mindspore.Tensor([[0.0, 0.0]])
    )
    assert gradient.asnumpy()[0] == pytest.approx([0.6, 0.8])


def test_a_second_derivative_is_an_error():
    first = mindspore.grad(lambda x: tercet.pdist(x).sum())
    with pytest.raises(NotImplementedError, match="second derivatives"):
        mindspore.grad(lambda x: (first(x) ** 2).sum())(mindspore.Tensor(np.eye(3)))
