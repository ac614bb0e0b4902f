import doctest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tercet

CALLS = {
    "cdist": lambda x: tercet.cdist(x, x),
    "pdist": lambda x: tercet.pdist(x, metric="cosine"),
    "nearest": lambda x: tercet.nearest(x, k=2).indices,
    "trapezoid": lambda x: tercet.trapezoid(x, x),
    "cumulative_simpson": lambda x: tercet.cumulative_simpson(x),
    "empty": lambda x: tercet.trapezoid(x, dx=0.5, missing="bridge", empty=-1),
    "multinomial": lambda x: tercet.multinomial(x, 3, seed=1),
    "sample_logits": lambda x: tercet.sample_logits(x, seed=1),
    "filtered_softmax": lambda x: tercet.filtered_softmax(x, top_p=0.9),
}
DRAWS = {
    "with replacement": lambda x, **stream: tercet.multinomial(x, 4, **stream),
    "without replacement": lambda x, **stream: tercet.multinomial(x, 4, False, **stream),
    "tokens": lambda x, **stream: tercet.sample_logits(x, top_p=0.9, num_samples=4, **stream),
}
WAITING_CALLS = {
    "simpson": lambda x: tercet.simpson(x, x),
}


@pytest.fixture
def x(rng):
    return (1 + rng.random((5, 600))).cumsum(1)


def test_info_names_the_gpu():
    assert isinstance(tercet.info()["gpu"], str)


@pytest.mark.parametrize("call", [*CALLS.values(), *WAITING_CALLS.values()], ids=[*CALLS, *WAITING_CALLS])
def test_work_follows_the_current_stream(gpu, x, call):
    expected = gpu.call(call, x)
    assert_allclose(expected, call(x), 1e-9)
    with gpu.side_stream():
        assert_array_equal(gpu.call(call, x), expected)


@pytest.mark.parametrize("name", CALLS)
def test_a_graph_captures_a_call_that_does_not_wait(gpu, x, name):
    on_gpu, expected = gpu.put(x), gpu.call(CALLS[name], x)
    with gpu.captured():
        found = CALLS[name](on_gpu)
    assert_array_equal(gpu.get(found), expected)


@pytest.mark.parametrize("name", WAITING_CALLS)
def test_a_call_that_waits_refuses_to_be_captured(gpu, x, name):
    on_gpu, expected = gpu.put(x), gpu.call(tercet.trapezoid, x)
    with gpu.captured():
        found = tercet.trapezoid(on_gpu)
        with pytest.raises(RuntimeError, match="a CUDA graph can't capture it"):
            WAITING_CALLS[name](on_gpu)
    assert_array_equal(gpu.get(found), expected)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=[*DRAWS])
class TestCapturedDraws:
    def test_each_replay_reads_seed_and_step(self, gpu, rng, draw):
        x = rng.random((3, 300))
        on_gpu, seed, step = gpu.put(x), gpu.put(np.array(5)), gpu.put(np.array(0))
        draw(on_gpu, seed=seed, step=step)
        with gpu.captured() as replay:
            found = draw(on_gpu, seed=seed, step=step)
        for own_seed, own_step in [(5, 0), (5, 1), (6, 1)]:
            seed[...], step[...] = gpu.put(np.array(own_seed)), gpu.put(np.array(own_step))
            replay()
            assert_array_equal(gpu.get(found), draw(x, seed=own_seed, step=own_step))

    def test_a_bad_row_draws_minus_one(self, gpu, rng, draw):
        x = rng.random((4, 300))
        on_gpu, expected = gpu.put(x), gpu.call(draw, x, seed=1)
        with gpu.captured() as replay:
            found = draw(on_gpu, seed=1)
        spoiled = x.copy()
        spoiled[1, 299], spoiled[2, 0] = np.nan, np.inf
        for rows, wanted in [(spoiled, np.where([[1], [0], [0], [1]], expected, -1)), (x, expected)]:
            on_gpu[...] = gpu.put(rows)
            replay()
            assert_array_equal(gpu.get(found), wanted)

    def test_no_fresh_seed_is_frozen(self, gpu, draw):
        on_gpu = gpu.put(np.ones(1000))
        draw(on_gpu)
        with gpu.captured() as replay:
            found = draw(on_gpu, seed=None if gpu.name == "torch" else 1)
            for seed in [np.random.default_rng(0), *([None] if gpu.name == "cupy" else [])]:
                with pytest.raises(RuntimeError, match="a CUDA graph would repeat this draw"):
                    draw(on_gpu, seed=seed)
        first = gpu.get(found)
        replay()
        assert np.array_equal(gpu.get(found), first) == (gpu.name == "cupy")


def test_a_fresh_seed_in_a_list_is_not_frozen(gpu):
    logits = gpu.put(np.ones((2, 9)))
    tercet.sample_logits(logits)
    with gpu.captured():
        tercet.sample_logits(logits, seed=1)
        with pytest.raises(RuntimeError, match="a CUDA graph would repeat this draw"):
            tercet.sample_logits(logits, seed=[None, 3])


def test_a_captured_call_marks_what_it_would_refuse(gpu):
    weights, temperature = (
        gpu.put(np.array([[1.0, 1, 0], [0, 0, 0], [1, 0, 0]])),
        gpu.put(np.array([1.0, -1, 0])),
    )
    calls = [
        lambda rows: tercet.multinomial(rows, 2, False, 1),
        lambda rows: tercet.multinomial(rows, 2, seed=1),
        lambda rows, temperature=1.0: tercet.sample_logits(
            rows, temperature=temperature, seed=1, logprobs="raw"
        ),
        lambda rows, temperature=1.0: tercet.filtered_softmax(rows, temperature=temperature),
    ]
    for call in calls:
        gpu.call(call, np.ones((3, 3)))
    with gpu.captured():
        found = [call(weights) for call in calls[:2]] + [call(weights, temperature) for call in calls[2:]]
    distinct, repeated, tokens, probabilities = map(gpu.get_all, found)
    assert (distinct == -1).tolist() == [[False] * 2, [True] * 2, [True] * 2]
    assert (repeated == -1).tolist() == [[False] * 2, [True] * 2, [False] * 2]
    assert (tokens.indices == -1).tolist() == np.isnan(tokens.logprobs).tolist() == [False, True, False]
    assert np.isnan(probabilities).sum(1).tolist() == [0, 3, 0]


def test_a_copy_from_the_host_refuses_to_be_captured(gpu, x):
    on_gpu, expected = gpu.put(x), gpu.call(tercet.trapezoid, x)
    with gpu.captured():
        found = tercet.trapezoid(on_gpu)
        with pytest.raises(RuntimeError, match=r"an array from the CPU .* a CUDA graph can't capture it"):
            tercet.trapezoid(on_gpu, x)
    assert_array_equal(gpu.get(found), expected)


def test_new_threads_need_no_context(gpu, x):
    on_gpu, expected = gpu.put(x), gpu.call(tercet.pdist, x)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(tercet.pdist, [on_gpu] * 8):
            assert_array_equal(gpu.get(found), expected)


def test_a_host_array_may_change_once_the_call_returns(gpu, x):
    own, on_gpu = x.copy(), gpu.put(x)
    found = tercet.cdist(on_gpu, own)
    own[:] = 0
    litter = [np.full_like(x, 7) for _ in range(8)]
    assert_array_equal(gpu.get(found), gpu.call(tercet.cdist, x, x))
    del litter


def test_host_arrays_join_the_gpu(gpu, x):
    assert_array_equal(
        gpu.get(tercet.cdist(x[::-1, ::2], gpu.put(x[:, ::2]))),
        gpu.call(tercet.cdist, x[::-1, ::2], x[:, ::2]),
    )
    assert gpu.get(tercet.trapezoid([1, 5, 10], gpu.put(np.array([1.0, 3, 6])))) == 28.5


@pytest.mark.parametrize(
    "call",
    [
        lambda x: tercet.cdist(x, x, metric="canberra"),
        lambda x: tercet.nearest(x, metric="seuclidean"),
        lambda x: tercet.pdist(x, w=np.ones(600)),
        lambda x: tercet.within(x, x, 1),
        lambda x: tercet.paired(x, x),
        lambda x: tercet.pdist(x, metric="correlation"),
        lambda x: tercet.cdist(x, x, boxsize=1.0),
        lambda x: tercet.multinomial_counts(x, 5),
        lambda x: tercet.resample(x, 5),
        lambda x: tercet.trapezoid(x, max_gap=2),
        lambda x: tercet.cumulative_trapezoid(x, interpolation="next"),
        lambda x: tercet.binned_trapezoid(x, np.arange(600), [0, 9]),
        lambda x: tercet.grouped_trapezoid(x, np.arange(600), np.arange(600) // 9),
        tercet.WeightedSampler,
    ],
)
def test_anything_else_points_to_the_cpu(gpu, x, call):
    with pytest.raises(ValueError, match=r"move (it|the data) to the CPU"):
        call(gpu.put(x))


def test_checks_are_the_cpus(gpu, x):
    for call in [
        lambda x: tercet.cdist(x, np.ones((2, 3))),
        lambda x: tercet.cdist(x, x, -1),
        lambda x: tercet.cdist(x, x, compute_mode="fast"),
        lambda x: tercet.nearest(x, k=5),
        lambda x: tercet.nearest(x, radius=np.nan),
        lambda x: tercet.nearest(x, x_mask=np.ones(4, bool)),
        lambda x: tercet.nearest(x, x, y_mask=np.ones(5)),
        lambda x: tercet.trapezoid(x, dim=2),
        lambda x: tercet.trapezoid(x, x, dx=1),
        lambda x: tercet.simpson(x, [1, 2]),
        lambda x: tercet.multinomial(x, -1),
    ]:
        with pytest.raises((ValueError, TypeError)) as expected:
            call(x)
        with pytest.raises(expected.type) as found:
            call(gpu.put(x))
        assert str(found.value) == str(expected.value)


def test_progress_is_refused(gpu, x):
    with pytest.raises(ValueError, match="queued on a GPU"):
        tercet.pdist(gpu.put(x), progress=print)


def test_too_little_memory(gpu):
    x = gpu.put(np.broadcast_to(np.ones(1, np.float32), (2**20, 1)))
    with pytest.raises(MemoryError, match=r"too little free memory for an array of 4\.0 TiB"):
        tercet.cdist(x, x)


def test_too_little_memory_for_scratch_space(gpu):
    x = gpu.put(np.broadcast_to(np.ones(1, np.float32), (2**20, 2**20)))
    with pytest.raises(MemoryError, match=r"too little free memory for an array of 4\.0 TiB"):
        tercet.cdist(x, np.ones((1, 2**20), np.float32), metric="cosine")
    assert_array_equal(gpu.call(tercet.pdist, np.eye(2), 1), [2])


def test_the_manual():
    pytest.importorskip("cupy")
    results = doctest.testfile(str(Path(__file__).parents[2] / "docs" / "gpu.md"), module_relative=False)
    assert results.attempted > 0 == results.failed
