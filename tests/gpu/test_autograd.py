"""PyTorch's gradients, transformations, compiler and streams on a real GPU, against the CPU's."""

import gc

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import tercet
from tercet.compat import torch as compat

GPU = torch.device("cuda", 0)

CALLS = {
    **{f"cdist, p={p}": lambda x, y, p=p: tercet.cdist(x, y, p) for p in (1, 1.5, 2, 3, np.inf)},
    "cosine": lambda x, y: tercet.cdist(x, y, metric="cosine"),
    "pdist": lambda x, y: tercet.pdist(x * y),
    "nearest": lambda x, y: tercet.nearest(x, y, 3).distances,
    "with a host array": lambda x, y: tercet.cdist(np.ones((4, 9)), x * y),
    "trapezoid": lambda y, x: tercet.trapezoid(y, x.cumsum(-1)),
    "cumulative_trapezoid": lambda y, x: tercet.cumulative_trapezoid(y, dx=x.sum(), initial=1),
    "simpson": lambda y, x: tercet.simpson(y, x.cumsum(-1)),
    "cumulative_simpson": lambda y, x: tercet.cumulative_simpson(y, x.cumsum(0), dim=0),
}


@pytest.fixture
def sides(rng):
    return torch.tensor(1 + rng.random((2, 70, 9))).unbind()


def assert_as_on_the_cpu(function, *tensors, tolerance=1e-9):
    found, expected = function(*(tensor.to(GPU) for tensor in tensors)), function(*tensors)
    for own, wanted in zip(found, expected, strict=True):
        assert own.device == GPU
        assert_close(own.cpu(), wanted, rtol=0, atol=tolerance * wanted.abs().max().item())


def with_gradients(call, order=1):
    def run(*tensors):
        tensors = [tensor.clone().requires_grad_() for tensor in tensors]
        results = [call(*tensors)]
        for left in reversed(range(order)):
            loss = sum(result.square().sum() for result in results)
            results += torch.autograd.grad(loss, tensors, create_graph=left > 0)
        return [result.detach() for result in results]

    return run


@pytest.mark.parametrize("name", CALLS)
def test_first_and_second_derivatives(sides, name):
    assert_as_on_the_cpu(with_gradients(CALLS[name], 2), *sides)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 2e-2)])
def test_narrow_types(sides, dtype, tolerance):
    narrow = [side.to(dtype) for side in sides]
    assert_as_on_the_cpu(with_gradients(tercet.cdist), *narrow, tolerance=tolerance)


def test_a_step_on_the_cpu_gets_its_gradient(sides):
    dx = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    tercet.trapezoid(sides[0].to(GPU), dx=dx).sum().backward()
    assert_close(dx.grad, tercet.trapezoid(sides[0]).sum())


@pytest.mark.parametrize("name", ["cdist, p=2", "nearest", "trapezoid"])
def test_compiled_and_mapped(sides, name):
    compiled = torch.compile(CALLS[name], fullgraph=True, backend="aot_eager")
    assert_as_on_the_cpu(with_gradients(compiled), *sides)
    assert_as_on_the_cpu(with_gradients(torch.vmap(CALLS[name])), *(side.view(7, 10, 9) for side in sides))


def test_compiled_draws(sides):
    def draw(weights):
        return tercet.multinomial(weights, 4, seed=3), tercet.sample_logits(weights, top_p=0.8, seed=3)

    assert_as_on_the_cpu(torch.compile(draw, fullgraph=True, backend="aot_eager"), sides[0], tolerance=0)


def test_a_generator_on_the_gpu(sides):
    weights, generator = sides[0].to(GPU), torch.Generator(GPU)
    first, second = (compat.multinomial(weights, 4, generator=generator.manual_seed(1)) for _ in range(2))
    assert torch.equal(first, second)
    assert not torch.equal(first, compat.multinomial(weights, 4, generator=generator))


def test_two_devices_are_an_error(sides):
    for x in (sides[0], sides[0].clone().requires_grad_()):
        with pytest.raises(ValueError, match="must be on one device"):
            tercet.cdist(x, sides[1].to(GPU))


def test_both_passes_queue_behind_a_busy_side_stream(sides):
    run, (x, y) = with_gradients(tercet.cdist), (side.to(GPU) for side in sides)
    expected, late, stream = run(x, y), torch.zeros_like(x), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**8)
        found = run(late.copy_(x), y)
    stream.synchronize()
    assert all(map(torch.equal, found, expected))


def test_memory_is_pytorchs_and_comes_back(sides):
    x = sides[0].to(GPU)
    gc.collect()
    before = torch.cuda.memory_allocated()
    found = tercet.nearest(x, k=5, metric="cosine")
    assert torch.cuda.memory_allocated() > before
    del found
    assert torch.cuda.memory_allocated() == before


def test_too_little_memory_is_pytorchs_error_too():
    x = torch.ones(1, 1, device=GPU).expand(2**20, 1)
    with pytest.raises(torch.cuda.OutOfMemoryError, match="too little free memory"):
        tercet.cdist(x, x)


def test_the_compilers_graphs_keep_the_trapezoidal_rule(sides):
    compiled = torch.compile(lambda y: tercet.trapezoid(y, dx=0.5), fullgraph=True, backend="cudagraphs")
    for scale in range(1, 5):
        assert_as_on_the_cpu(
            lambda y: [compiled(y) if y.is_cuda else tercet.trapezoid(y, dx=0.5)], scale * sides[0]
        )
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == 0


def test_a_compiled_fresh_seed_is_not_frozen_in_a_graph(sides):
    draw, weights = torch.compile(tercet.multinomial, fullgraph=True, backend="aot_eager"), sides[0].to(GPU)
    draw(weights, 4)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        weights * 2
        with pytest.raises(RuntimeError, match="a CUDA graph would repeat this draw"):
            draw(weights, 4)
