import doctest
import pickle
import runpy
from functools import cache
from pathlib import Path

import calls
import numpy as np
import pytest
import torch
from common import DIFFERENTIABLE, Common, Framework, each_differentiable
from modes import Compiled, each
from torch.autograd import gradcheck, gradgradcheck
from torch.autograd.functional import jacobian
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import tercet
from tercet._operators import OPERATORS

ROOT = Path(__file__).parents[2]
ONE_OF_EACH = [
    "cdist(p=2)",
    "pdist(p=3,w)",
    "nearest(metric=cosine)",
    "nearest(masked)",
    "paired(boxsize=1.5)",
    "simpson(x)",
    "cumulative_trapezoid(dx)",
]
one_of_each = pytest.mark.parametrize("call", [DIFFERENTIABLE[name] for name in ONE_OF_EACH], ids=ONE_OF_EACH)


def leaves(arrays):
    return [torch.tensor(array, requires_grad=True) for array in arrays]


class Torch(Framework):
    kind, array, seed = torch.Tensor, staticmethod(torch.tensor), staticmethod(torch.manual_seed)

    def values(self, result):
        return result.detach().numpy()

    def bfloat16(self, values):
        return torch.tensor(values).bfloat16()

    def gradients(self, loss, *arrays):
        return torch.autograd.grad(loss(*(array.requires_grad_() for array in arrays)), arrays)


class TestEager(Torch, Common):
    pass


compiles = pytest.mark.skipif(torch.__version__ < "2.10", reason="compiling takes PyTorch 2.10")


@compiles
class TestCompile(Torch, Compiled):
    def compile(self, function):
        torch.compiler.reset()
        is_whole = function not in (calls.within, calls.fresh_draws, calls.trapezoid_over_a_gap)
        return torch.compile(function, fullgraph=is_whole, backend="aot_eager")


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arrays):
        return self.function(*arrays)


def exported(function, *arrays):
    return torch.export.export(Module(function), arrays)


@compiles
class TestExport(Torch, Compiled):
    def compile(self, function):
        @cache
        def program(*types):
            return exported(function, *(torch.ones(shape, dtype=dtype) for shape, dtype in types)).module()

        return lambda *arrays: program(*((array.shape, array.dtype) for array in arrays))(*arrays)


@each(calls.WITH_GRADIENTS)
def test_transformations_agree_with_reverse_mode(function):
    x, y = torch.tensor(calls.X), torch.tensor(calls.Y)
    want = jacobian(function, (x, y))
    assert_close(jacobian(function, (x, y), vectorize=True), want)
    assert_close(jacobian(function, (x, y), vectorize=True, strategy="forward-mode"), want)
    assert_close(torch.func.jacfwd(function, (0, 1))(x, y), want)
    assert_close(torch.func.jacrev(torch.func.functionalize(function), (0, 1))(x, y), want)


@compiles
@each([calls.cdist_by_cosine, calls.nearest_among_themselves, calls.simpson])
def test_transformations_of_programs(function):
    torch.compiler.reset()
    x, y = torch.tensor(calls.X), torch.tensor(calls.Y)
    want, program = torch.func.jacfwd(function)(x, y), exported(function, x, y).module()
    assert_close(torch.compile(torch.func.jacfwd(function), backend="aot_eager")(x, y), want)
    assert_close(torch.func.jacfwd(program)(x, y), want)
    assert_close(torch.vmap(program)(x[None], y[None])[0], function(x, y))


@compiles
def test_a_saved_program_loads(fresh_python, tmp_path):
    torch.export.save(exported(tercet.pdist, torch.eye(2)), tmp_path / "program.pt2")
    code = f"""
        import torch, tercet.compat.torch
        print(torch.export.load({str(tmp_path / "program.pt2")!r}).module()(torch.tensor([[0.0, 0], [3, 4]])))
    """
    assert "tensor([5.])" in fresh_python(code)


def test_an_eager_call_loads_no_compiler(fresh_python):
    code = """
        import sys, torch
        tercet.trapezoid(torch.ones(5, requires_grad=True)).backward()
        print("loaded:", "torch._dynamo" in sys.modules)
    """
    assert "loaded: False" in fresh_python(code)


def test_a_subclass():
    class Mine(torch.Tensor):
        pass

    x = torch.eye(2).as_subclass(Mine)
    out = torch.empty(1).as_subclass(Mine)
    assert tercet.within(x, x, 1).indices.tolist() == [0, 1]
    assert tercet.pdist(x, 1, out=out) is out
    assert out.item() == 2


@compiles
def test_a_traced_generator_is_not_frozen():
    for draw in [
        lambda w: tercet.multinomial(w, 3, seed=np.random.default_rng()),
        lambda w: w[tercet.WeightedSampler(calls.MANY).sample(3)],
    ]:
        with pytest.raises(ValueError, match="drawn only once"):
            exported(draw, torch.ones(1000))


def test_the_shared_calls_cover_the_table():
    used = set()

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments, options=None):
            used.add(operator.name())
            return operator(*arguments, **options or {})

    with Spy():
        for function in calls.WITH_GRADIENTS:
            function(*leaves([calls.X, calls.Y])).sum().backward()
        for function in calls.WITHOUT_GRADIENTS:
            function(torch.tensor(calls.X), torch.tensor(calls.Y))
    # Groups have tests of their own, since no graph can hold them, and probabilities have no gradient.
    apart = {
        "grouped_trapezoid",
        *(f"{name}_backward" for name in ("grouped_trapezoid", "sample_logprobs", "filtered_softmax")),
    }
    assert {
        f"tercet::{name}" for name, operator in OPERATORS.items() if operator.results and name not in apart
    } <= used


@each_differentiable
def test_forward_mode_and_second_derivatives(call):
    function, *arrays = call
    assert gradcheck(
        function, leaves(arrays), check_forward_ad=True, check_batched_grad=False, fast_mode=True
    )
    assert gradgradcheck(function, leaves(arrays), check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("missing", ["drop", "bridge"])
def test_derivatives_beside_gaps(rng, missing):
    holes = torch.tensor([np.nan, 0, 0, np.nan, np.nan, 0, 0])
    arrays = leaves([rng.random(7), rng.random(7).cumsum()])
    for check in (gradcheck, gradgradcheck):
        assert check(lambda y, x: tercet.cumulative_trapezoid(y + holes, x, missing=missing), arrays)


@pytest.mark.parametrize("max_gap", [None, 2.5, 5.5])
@pytest.mark.parametrize("interpolation", ["linear", "previous", "next"])
@pytest.mark.parametrize("missing", ["drop", "bridge"])
def test_derivatives_of_curves_bins_and_groups_beside_gaps(rng, missing, interpolation, max_gap):
    holes, points = (
        torch.tensor([np.nan, 0, 0, np.nan, 0, 0, np.nan, np.nan, 0]),
        [0, 1, 2, 3, 4, 7, 8, 9, 13],
    )
    options = {"missing": missing, "interpolation": interpolation, "max_gap": max_gap}

    def results(y, x, dx):
        return (
            tercet.cumulative_trapezoid(y + holes, x, **options),
            tercet.trapezoid(y + holes, dx=dx, **options),
            tercet.binned_trapezoid(y + holes, points, [-np.inf, 1.5, 3, 3.5, 5, 10], **options),
            tercet.grouped_trapezoid(y + holes, points, [4, 2, 4, 2, 2, 4, 4, 2, 4], **options).areas,
        )

    arrays = leaves([rng.random((2, 9)), np.array(points, float), np.array(1.0)])
    assert gradcheck(results, arrays, check_forward_ad=True, check_batched_grad=False)


def test_groups_run_outside_a_graph():
    def areas(y, groups):
        return tercet.grouped_trapezoid(2 * y, torch.arange(4), groups)

    labels, got = torch.compile(areas, backend="aot_eager")(torch.ones(4), torch.tensor([5, 3, 5, 5]))
    assert_close((labels, got), (torch.tensor([3, 5]), torch.tensor([0.0, 6])))


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "dot"])
def test_derivatives_of_any_order_pass_over_padding(rng, metric):
    holes = torch.tensor([np.nan, 0, 0, np.nan])[:, None]

    def found(x):
        distances, indices = tercet.nearest(x + holes, k=2, metric=metric, x_mask=holes[:, 0] == 0)
        return distances.masked_fill(indices < 0, 0)

    assert gradcheck(found, leaves([rng.random((4, 3))]), check_forward_ad=True, check_batched_grad=False)
    assert gradgradcheck(found, leaves([rng.random((4, 3))]), check_fwd_over_rev=True)


def test_vmap_over_masks_boxes_and_estimates():
    x, masks = torch.rand(3, 6, 2), torch.rand(3, 6) < 0.6
    for function, items in [
        (lambda mask: tercet.nearest(x[0], x[1], 4, y_mask=mask), [masks]),
        (lambda x, mask: tercet.nearest(x, k=4, x_mask=mask), [x, masks]),
        (lambda mask: (torch.func.grad(lambda x: tercet.nearest(x, x_mask=mask)[0].sum())(x),), [masks]),
        (lambda box: (tercet.pdist(x, boxsize=box),), [x[:, 0]]),
        (lambda rows: (tercet.paired(rows, x[0], metric="seuclidean"),), [x]),
    ]:
        each = zip(*map(function, *items), strict=True)
        assert_close(tuple(torch.vmap(function)(*items)), tuple(map(torch.stack, each)))


def test_a_constant_side_takes_no_memory(extra_mebibytes):
    setup = "import torch; x, y = torch.rand(2, 256, requires_grad=True), torch.rand(100_000, 256)"
    each = "cdist(x, y, metric='correlation')", "nearest(x, y, 3).distances", "paired(x[0], y, metric='dot')"
    passes = ", ".join(f"tercet.{call}.sum().backward()" for call in each)
    assert extra_mebibytes(f"{setup}; (lambda y: ({passes}))(y[:9])", passes) < 40


def test_a_hessian_is_the_plain_formulas(rng):
    x, y = torch.tensor(rng.random((3, 2))), torch.tensor(rng.random((4, 2)))
    ours = torch.func.hessian(lambda x: tercet.cdist(x, y, 3).sum())(x)
    assert_close(ours, torch.func.hessian(lambda x: (x[:, None] - y).norm(3, -1).sum())(x))


@one_of_each
def test_forward_mode_nests(call):
    function, first, *rest = call
    first, rest = torch.tensor(first), [*map(torch.tensor, rest)]

    def slope(x):
        return torch.func.jvp(lambda x: function(x, *rest).square().sum(), (x,), (first.cos(),))[1]

    assert_close(
        torch.func.jvp(slope, (first,), (first.sin(),))[1],
        (torch.func.grad(slope)(first) * first.sin()).sum(),
    )


def sample(x):
    return tercet.multinomial(x.abs(), 2, False, 5), tercet.sample_logits(x, top_p=0.7, seed=6)


@compiles
def test_opcheck():
    seen = []

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments, options=None):
            if operator.namespace == "tercet":
                seen.append((operator, arguments))
            return operator(*arguments, **options or {})

    with Spy():
        for function, *arrays in map(DIFFERENTIABLE.get, ONE_OF_EACH):
            function(*leaves(arrays)).sum().backward()
        sample(torch.rand(3, 4))
    assert len({operator for operator, _ in seen}) == 14
    for operator, arguments in seen:
        is_backward = "backward" in operator.name()
        arguments = [a.detach() if is_backward and torch.is_tensor(a) else a for a in arguments]
        torch.library.opcheck(operator, tuple(arguments))


@one_of_each
@compiles
def test_compiled_gradients_of_any_shape(call):
    torch.compiler.reset()
    function, *arrays = call
    arrays = leaves(arrays)
    results = [
        f(*arrays)
        for f in (function, torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager"))
    ]
    assert_close(*([result, *torch.autograd.grad(result.sin().sum(), arrays)] for result in results))


@compiles
def test_inductor_as_the_first_use(fresh_python):
    code = """
        import torch
        x = torch.tensor([[0.0, 0], [3, 4]], requires_grad=True)
        torch.compile(lambda x: tercet.nearest(x.t().t() * 2).distances.sum(), fullgraph=True)(x).backward()
        print(x.grad.round(decimals=4).double().numpy().round(2).tolist())
    """
    assert "[[-2.4, -3.2], [2.4, 3.2]]" in fresh_python(code)


@compiles
def test_a_compiled_loop_changes_its_numbers_without_compiling_again():
    def loop(w, step, scale):
        drawn = tercet.multinomial(w, 4, seed=2**63 + 1, step=step)
        return drawn, tercet.sample_logits(w, temperature=scale, seed=1), tercet.trapezoid(w, dx=scale)

    weights, compiled = torch.rand(1000), torch.compile(loop, fullgraph=True, backend="aot_eager")
    for step in range(2, 20):
        assert_close(compiled(weights, step, 1 / step), loop(weights, step, 1 / step), rtol=0, atol=0)


@compiles
def test_what_a_graph_cant_hold_runs_outside_it():
    def outside(x, generators):
        drawn = [tercet.multinomial(x, 3, seed=generator) for generator in generators]
        return *drawn, *tercet.within(x, x, 1), tercet.pdist(x, np.float64(3), out=torch.empty(3))

    x, runs = torch.rand(3, 4), []
    for function in (outside, torch.compile(outside, backend="aot_eager")):
        generators = torch.Generator().manual_seed(1), np.random.default_rng(1)
        runs.append([function(x, generators) for _ in range(2)])
    assert_close(*runs)


@compiles
def test_compiled_draws_follow_the_global_seed():
    draw = torch.compile(lambda w: tercet.multinomial(w, 8), fullgraph=True, backend="aot_eager")
    runs = [torch.manual_seed(1) and [draw(torch.ones(99)).tolist() for _ in range(2)] for _ in range(2)]
    assert runs[0] == runs[1]
    assert runs[0][0] != runs[0][1]


@each_differentiable
def test_vmap_gives_each_items_gradients(call):
    function, *arrays = call
    gradients = torch.func.grad(lambda *a: function(*a).sin().sum(), tuple(range(len(arrays))))
    for moving in range(len(arrays)):
        items = [
            [torch.tensor(a * (scale if i == moving else 1)) for i, a in enumerate(arrays)]
            for scale in (1, 2)
        ]
        batched = [
            torch.stack([a, b], -1) if i == moving else a for i, (a, b) in enumerate(zip(*items, strict=True))
        ]
        got = torch.vmap(gradients, tuple(-1 if i == moving else None for i in range(len(arrays))))(*batched)
        assert_close(got, tuple(map(torch.stack, zip(*(gradients(*item) for item in items), strict=True))))


def test_vmap_of_draws():
    x = torch.rand(3, 2, 50)
    assert_close(torch.vmap(sample)(x), tuple(map(torch.stack, zip(*map(sample, x), strict=True))))
    for randomness, distinct in [("different", 4), ("same", 1)]:
        drawn = torch.vmap(lambda w: tercet.multinomial(w, 9), randomness=randomness)(torch.ones(4, 99))
        assert len(drawn.unique(dim=0)) == distinct


def test_a_generator_seeds_and_advances():
    first, second = (torch.Generator().manual_seed(2) for _ in range(2))
    drawn = tercet.multinomial(torch.ones(99), 9, seed=first).tolist()
    assert drawn == tercet.multinomial(np.ones(99), 9, seed=second).tolist()
    assert drawn != tercet.multinomial(torch.ones(99), 9, seed=first).tolist()


def test_lazy_signs_out_and_meta_tensors():
    z = torch.tensor([[1 + 2j], [0 + 5j]])
    assert tercet.cdist(z.conj().imag, [[1]]).tolist() == [[3], [6]]
    assert tercet.trapezoid(z.conj(), dim=0).item() == 0.5 - 3.5j
    out = torch.zeros(1, 2).t()
    assert tercet.cdist(z.real, [[4]], out=out) is out
    assert out.tolist() == [[3], [4]]
    assert tercet.nearest(torch.empty(2, 9, 3, device="meta"), k=4).indices.shape == (2, 9, 4)


def test_tensors_pass_without_a_copy(extra_mebibytes):
    setup = "import torch; y = torch.ones(50_000_000); tercet.trapezoid(y[:9])"
    assert extra_mebibytes(setup, "tercet.trapezoid(y)") < 20


def test_a_pickled_sampler_keeps_its_library():
    sampler = tercet.WeightedSampler(torch.arange(9.0))
    assert_close(pickle.loads(pickle.dumps(sampler)).sample(5, 1), sampler.sample(5, 1))


def test_refusals():
    x = torch.eye(3, requires_grad=True)
    for sparse in (x.to_sparse(), x.detach().to_sparse()):
        with pytest.raises(TypeError, match="y must be a dense tensor"):
            tercet.cdist(sparse.to_dense(), sparse)
    with pytest.raises(ValueError, match="on one device, not on cpu and meta"):
        tercet.cdist(x, x.to("meta"))
    with pytest.raises(ValueError, match="out= has no gradient"):
        tercet.pdist(x, out=torch.empty(3))
    with pytest.raises(TypeError, match="y is complex"):
        tercet.trapezoid(x * 1j).sum().real.backward()


def test_two_libraries_dont_mix():
    jnp = pytest.importorskip("jax.numpy")

    with pytest.raises(TypeError, match="torch and jax can't be mixed"):
        tercet.cdist(torch.eye(2), jnp.eye(2))


def test_zeros_without_memory():
    x = torch.eye(3, requires_grad=True)
    assert not torch.autograd.grad(tercet.cdist(x, x + 1).sgn().sum(), x)[0].any()
    assert not tercet.trapezoid(torch._efficientzerotensor((3, 4))).any()


def test_the_chamfer_example_learns():
    first, *_, last = runpy.run_path(str(ROOT / "examples" / "chamfer.py"))["train"](100)
    assert last < first / 10


def test_the_manual():
    pytest.importorskip("jax")
    results = doctest.testfile(str(ROOT / "docs" / "frameworks.md"), module_relative=False)
    assert results.attempted > 0 == results.failed


@compiles
def test_an_index_under_transformations():
    index, x = tercet.Index(torch.eye(3)), torch.tensor([[0.0, 3, 0]])

    def distance(x):
        return index.nearest(2 * x).distances.sum()

    def product(x):
        return (x * index.rows(index.nearest(x).indices[:, 0])).sum()

    assert torch.func.grad(product)(x).tolist() == [[0, 1, 0]]
    assert torch.compile(distance, backend="eager")(x) == 5
    torch.compiler.reset()
    for call, cause in [
        (lambda: torch.func.grad(distance)(x), "have no gradient"),
        (lambda: torch.func.jvp(distance, (x,), (x,)), "have no gradient"),
        (lambda: torch.vmap(distance)(x), "x of an Index can't be compiled"),
        (lambda: exported(distance, x), "x of an Index can't be compiled"),
        (lambda: distance(x.to("meta")), "x of an Index is on meta"),
        (lambda: torch.compile(distance, fullgraph=True)(x), "can't hold tercet's Index"),
    ]:
        with pytest.raises((ValueError, RuntimeError), match=cause):
            call()
