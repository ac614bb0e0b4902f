"""What holds for every call on Dask arrays, and helpers for each family's tests."""

import copy
import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tercet


def lazy(rng, array, most=4):
    """With up to `most` ragged chunks along each axis, some of them empty."""
    edges = [np.sort(rng.integers(0, n + 1, rng.integers(most))) for n in np.shape(array)]
    chunks = [np.diff([0, *inner, n]).tolist() for inner, n in zip(edges, np.shape(array), strict=True)]
    blocks = da.from_array(array, tuple(map(tuple, chunks)))
    # Dask fuses such a layer with the ones after it.
    return blocks.map_blocks(copy.copy, meta=blocks._meta) if rng.random() < 0.3 else blocks


def some_lazy(rng, *values, most=4):
    """At least one of the arrays becomes Dask's."""
    arrays = [index for index, value in enumerate(values) if isinstance(value, np.ndarray)]
    chosen = {rng.choice(arrays), *(index for index in arrays if rng.random() < 0.7)}
    return [lazy(rng, value, most) if index in chosen else value for index, value in enumerate(values)]


def computed(array):
    """Also checks that each block is what the array says."""
    assert isinstance(array, da.Array)
    whole, blocks = dask.compute(array, list(array.to_delayed().flat), scheduler="sync")
    for index, block in zip(np.ndindex(*array.numblocks), blocks, strict=True):
        assert type(block) is np.ndarray or isinstance(block, np.generic)
        assert block.dtype == array.dtype
        for along, at, length in zip(array.chunks, index, block.shape, strict=True):
            assert np.isnan(along[at]) or along[at] == length
    return whole


def assert_same(array, expected, rtol=0, atol=0):
    actual = computed(array)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if rtol or atol:
        assert_allclose(actual, expected, rtol, atol)
    else:
        assert_array_equal(actual, expected)


def never_computed(array):
    def fail(_):
        raise AssertionError("a block was computed")

    return da.from_array(array, 2).map_blocks(fail, meta=np.empty((0,) * array.ndim, array.dtype))


def assert_same_error(call, wrap, *, at_once):
    """`call` takes a function that wraps its arrays."""
    with pytest.raises((TypeError, ValueError)) as expected:
        call(lambda array: array)
    result = None if at_once else call(wrap)
    with pytest.raises(expected.type) as actual:
        call(wrap) if at_once else dask.compute(result, scheduler="sync")
    assert str(actual.value) == str(expected.value)


CALLS = [
    lambda x: tercet.cdist(x, x),
    lambda x: tercet.cdist(x, x, 1),
    lambda x: tercet.cdist(x, x, w=[1, 2, 3]),
    lambda x: tercet.cdist(x, x, w=[1, 2, 4]),
    lambda x: tercet.cdist(x, x, metric="seuclidean"),
    lambda x: tercet.cdist(x, x, metric="mahalanobis"),
    lambda x: tercet.cdist(x, [[1, 2, 3]]),
    lambda x: tercet.cdist([[1, 2, 3]], x),
    lambda x: tercet.pdist(x),
    lambda x: tercet.pdist(x, metric="seuclidean"),
    lambda x: tercet.nearest(x).distances,
    lambda x: tercet.nearest(x).indices,
    lambda x: tercet.nearest(x, x).indices,
    lambda x: tercet.nearest(x, k=2).indices,
    lambda x: tercet.nearest(x, largest=True).indices,
    lambda x: tercet.within(x, None, 0.5).indptr,
    lambda x: tercet.within(x, None, 0.7).indptr,
    lambda x: tercet.within(x, x, 0.7).indices,
    lambda x: tercet.multinomial(x, 3, seed=2**63),
    lambda x: tercet.multinomial(x, 3, seed=2**63 + 1),
    lambda x: tercet.multinomial(x, 3, False, seed=1),
    lambda x: tercet.multinomial(x, 3, seed=1),
    lambda x: tercet.multinomial(x, 3, seed=1, step=1),
    lambda x: tercet.multinomial(x, 3, seed=1, first_row=1),
    lambda x: tercet.multinomial(x, 3, seed=1, dtype=np.int64),
    lambda x: tercet.sample_logits(x, seed=1),
    lambda x: tercet.sample_logits(x, seed=1, top_k=1),
    lambda x: tercet.sample_logits(x, seed=list(range(8))),
    lambda x: tercet.trapezoid(x),
    lambda x: tercet.trapezoid(x, dim=0),
    lambda x: tercet.trapezoid(x, dx=2),
    lambda x: tercet.trapezoid(x, dx=2 + 0j),
    lambda x: tercet.trapezoid(x, dx=np.timedelta64(2, "h"), time_unit="s"),
    lambda x: tercet.trapezoid(x, [0, 1, 3]),
    lambda x: tercet.trapezoid(x, missing="bridge"),
    lambda x: tercet.simpson(x),
    lambda x: tercet.cumulative_trapezoid(x),
    lambda x: tercet.cumulative_trapezoid(x, initial=0),
    lambda x: tercet.cumulative_trapezoid(x, initial=1),
    lambda x: tercet.cumulative_simpson(x),
]


def test_equal_calls_share_their_keys_and_others_never_do(rng):
    x = rng.random((8, 3))
    results, again = ([call(da.from_array(x, (3, 2))) for call in CALLS] for _ in range(2))
    assert [result.name for result in results] == [result.name for result in again]
    assert len({result.name for result in results}) == len(CALLS)
    together = dask.compute(*pickle.loads(pickle.dumps(results)), scheduler="sync")
    for call, result in zip(CALLS, together, strict=True):
        assert_allclose(result, call(x), rtol=1e-12)


@pytest.mark.skipif(dask.__version__ < "2025", reason="its tokens of the same call vary")
def test_keys_are_the_same_in_another_process(fresh_python):
    code = """
        import dask.array as da
        x = da.ones((8, 3), chunks=2)
        print(tercet.nearest(x, metric="se").indices.name, tercet.cumulative_simpson(x, [0, 1, 3]).name)
        print(tercet.multinomial(x, 2, seed=1).name)
    """
    x = da.ones((8, 3), chunks=2)
    names = [tercet.nearest(x, metric="se").indices, tercet.cumulative_simpson(x, [0, 1, 3])]
    assert fresh_python(code).split() == [array.name for array in [*names, tercet.multinomial(x, 2, seed=1)]]


def test_building_a_graph_computes_nothing(rng):
    for call in CALLS:
        assert isinstance(call(never_computed(rng.random((8, 3)))), da.Array)


def test_unknown_chunk_sizes_are_refused(rng):
    x = da.from_array(rng.random((8, 3)), 2)
    some = x[x[:, 0] > 0.5]
    for call in CALLS:
        with pytest.raises(ValueError, match=r"has unknown chunk sizes.*compute_chunk_sizes"):
            call(some)
    with pytest.raises(ValueError, match=r"^temperature has unknown"):
        tercet.sample_logits(x, temperature=some[:, 0])
    assert_same(tercet.pdist(some.compute_chunk_sizes()), tercet.pdist(some.compute()), 2e-13)


def test_out_is_refused():
    x, out = np.ones((2, 3)), np.zeros((2, 2))
    for rows, target in [(da.from_array(x), out), (x, da.from_array(out))]:
        with pytest.raises(ValueError, match=r"out= doesn't go with Dask.*store"):
            tercet.cdist(rows, x, out=target)


def test_a_sampler_refuses_dask_arrays():
    with pytest.raises(ValueError, match=r"weights of a WeightedSampler.*Dask.*multinomial"):
        tercet.WeightedSampler(never_computed(np.ones(4)))
    with pytest.raises(ValueError, match=r"seed of a WeightedSampler.*Dask"):
        tercet.WeightedSampler([1, 2]).sample(1, da.from_array(np.array(1)))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", "g", "i1", "u8", "?", "O"])
def test_types_are_those_in_memory(rng, dtype):
    x = (1 + 9 * rng.random((6, 3))).astype(dtype)
    other = rng.random((6, 3))
    for y in [other.tolist(), other.astype("f4"), other.astype(int), pd.DataFrame(other, dtype="Float64")]:
        assert_same(tercet.cdist(lazy(rng, x), y), tercet.cdist(x, y), 2e-5)
        assert_same(tercet.trapezoid(y, lazy(rng, x), dim=0), tercet.trapezoid(y, x, dim=0), atol=2e-5)
    assert_same(tercet.multinomial(lazy(rng, x), 4, seed=1), tercet.multinomial(x, 4, seed=1))


def test_a_numpy_operand_is_in_the_graph_once(rng):
    x, rows, steps = da.ones((50, 1000), chunks=(1, -1)), rng.random((500, 1000)), rng.random(500_000)
    results = [
        tercet.cdist(x, rows),
        tercet.nearest(rows, x).indices,
        tercet.cdist(x[:, :700], x[:, :700], metric="mahalanobis", VI=np.eye(700)),
        tercet.trapezoid(da.ones((10, 500_000), chunks=(1, 100_000)), steps),
    ]
    for result in results:
        graph = dict(result.dask)
        assert sum(len(pickle.dumps(task)) for task in graph.values()) < 3 * rows.nbytes


def test_no_block_outgrows_both_the_input_and_the_preferred_size(rng):
    x = rng.random((60, 40))
    columns = da.from_array(x, (60, 4))
    calls = [
        lambda x: tercet.cdist(x, x),
        tercet.pdist,
        lambda x: tercet.nearest(x, k=9).indices,
        lambda x: tercet.multinomial(x, 200, seed=1),
        lambda x: tercet.cumulative_trapezoid(x[:, None, :4], x[:6, :4]),
    ]
    for call in calls:
        with dask.config.set({"array.chunk-size": "4KiB"}):
            result = call(columns)
        assert np.prod(result.chunksize) * result.itemsize <= 4096
        assert_allclose(result.compute(scheduler="sync"), call(x), rtol=2e-13)


def test_a_corner_of_a_vast_result_is_cheap():
    x = da.ones((10**7, 2), chunks=(10**6, 2))
    assert_array_equal(tercet.cdist(x, x, 1)[-2:, :2].compute(scheduler="sync"), np.zeros((2, 2)))
    times = da.zeros(10**11, dtype="M8[s]", chunks=10**9)
    assert tercet.cumulative_trapezoid(da.ones(10**11, chunks=10**9), times, time_unit="s").size == 10**11 - 1
