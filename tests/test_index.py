"""An index against the functions, as its rows change."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tercet
from tercet import Index

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses signals or /proc")
TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", ml_dtypes.bfloat16, "f4", "f8"]
NAMES = (
    "euclidean sqeuclidean cityblock chebyshev canberra braycurtis hamming nan_euclidean cosine correlation "
    "spearman jensenshannon dot jaccard dice yule kulczynski1"
)
METRICS = [lambda _, name=name: {"metric": name} for name in NAMES.split()] + [
    lambda _: {"p": 0},
    lambda _: {"p": 0.5},
    lambda width: {"p": 3, "w": np.arange(width) % 3},
    lambda width: {"metric": "cosine", "w": np.arange(width) + 1},
    lambda width: {"metric": "seuclidean", "V": np.arange(width) + 1},
    lambda width: {"metric": "mahalanobis", "VI": np.eye(width) + 0.5},
    lambda _: {"boxsize": 7},
    lambda width: {"p": 1, "boxsize": np.resize([5, np.inf], width)},
]


def assert_same(got, want):
    for ours, theirs in zip(got, want, strict=True):
        assert_array_equal(ours, theirs, strict=True)


def some_rows(rng, count, width, dtype):
    """With ties, and each lot in a place and a scale of its own."""
    values = abs(rng.normal(rng.choice([0, 20]), rng.choice([0.5, 3, 20]), (count, width))).clip(0, 127)
    return (values * (rng.random(values.shape) < 0.8)).astype(dtype)


@pytest.mark.parametrize("seed", range(3 * len(METRICS)))
def test_a_random_life_against_the_functions(tmp_path, seed):
    rng, dtype, path = np.random.default_rng(seed), TYPES[seed % len(TYPES)], tmp_path / "index"
    width = rng.choice([0, 1, 2, 3, 3, 7, 24, 65])
    options = METRICS[seed % len(METRICS)](width)
    y = some_rows(rng, rng.choice([0, 5, 900]), width, dtype)
    index, live = Index(y, **options), np.ones(len(y), bool)
    for step in rng.choice(["add", "add", "remove", "remove", "load", "map", "pickle", "copy"], 12):
        if step == "add":
            rows = some_rows(rng, rng.choice([0, 1, 1, 40, 1500]), width, dtype)
            assert_same([index.add(rows)], [len(y) + np.arange(len(rows))])
            y, live = np.concatenate([y, rows]), np.r_[live, np.ones(len(rows), bool)]
        elif step == "remove":
            gone = np.flatnonzero(live & (rng.random(len(y)) < rng.choice([0.01, 0.3, 0.7, 1])))
            index.remove(rng.permutation(gone))
            live[gone] = False
        elif step in ("load", "map"):
            index.save(path)
            index = Index.load(path, mmap=step == "map" and sys.platform != "win32")
        else:
            index = pickle.loads(pickle.dumps(index)) if step == "pickle" else copy.copy(index)

        assert (len(index), index.shape, index.dtype) == (live.sum(), y.shape, y.dtype)
        assert_same([index.numbers(), index.rows(index.numbers())], [np.flatnonzero(live), y[live]])
        x = some_rows(rng, rng.choice([1, 3, 70]), width, [dtype, "f4", "f8"][rng.integers(3)])
        mask = rng.random(len(y)) < rng.choice([0.02, 0.8]) if rng.random() < 0.4 else None
        given = {"y_mask": live if mask is None else live & mask, **options}
        k, largest = min(rng.choice([1, 6, 50]), len(y)), [None, None, True, False][rng.integers(4)]
        found = index.nearest(x, k, largest=largest, y_mask=mask)
        assert_same(found, tercet.nearest(x, y, k, largest=largest, **given))
        radius = np.nan_to_num(found.distances[0, -1], posinf=1, neginf=1) if k else 1
        assert_same(index.within(x, radius, y_mask=mask), tercet.within(x, y, radius, **given))
        assert_same(
            index.nearest(x, k, radius=radius, y_mask=mask), tercet.nearest(x, y, k, radius=radius, **given)
        )


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_a_default_parameter_is_estimated_once(rng, metric):
    x, y = rng.normal(size=(2, 800, 3)) * [1, 10, 100]
    index, want = Index(y, metric=metric), tercet.nearest(x, y, 3, metric=metric)
    index.add(1e6 + rng.normal(size=(2000, 3)))
    for each in index, pickle.loads(pickle.dumps(index)):
        assert_same(each.nearest(x, 3), want)
    with pytest.raises(ValueError, match="can't be estimated from 1 rows"):
        Index(y[:1], metric=metric)


def test_queries_of_any_rank_and_layout(rng):
    x, y = rng.random((2, 3, 5, 4)), rng.random((20, 4))
    index = Index(np.asfortranarray(y.astype(">f8")))
    for queries in x, x[::-1, :, ::2], x.swapaxes(0, 2), x[:, :0], np.broadcast_to(x[0, 0, 0], (3, 2, 4)):
        assert_same(index.nearest(queries, 2), tercet.nearest(queries, y, 2))
    assert_same(index.nearest(x[0, 0, 0].tolist(), 2), [part[0] for part in tercet.nearest(x[0, 0], y, 2)])
    assert_same(Index(pd.DataFrame(y)).within(pd.DataFrame(x[0, 0]), 0.5), tercet.within(x[0, 0], y, 0.5))
    assert index.nearest(x, 0).indices.shape == (2, 3, 5, 0)
    assert type(index.nearest(x)) is tercet.Nearest


def test_k_may_exceed_the_length():
    assert_same(Index([[1]]).nearest([3], 3), [[2, np.inf, np.inf], [0, -1, -1]])
    assert_same(Index(np.empty((0, 1)), metric="dot").nearest([3]), [[-np.inf], [-1]])


@pytest.mark.parametrize("rows", ["?", "i8", "f2", "f4", "f8"])
def test_result_types_are_the_functions(rows):
    y = np.eye(2, dtype=rows)
    for x in [[[1.5, 0]], *(np.eye(2, dtype=dtype) for dtype in ("u1", "f2", "f4", "f8"))]:
        assert_same(Index(y).nearest(x), tercet.nearest(x, y))


def test_what_it_says_of_itself():
    index = Index([[1, 2], [3, 4]], metric="L1")
    index.remove(0)
    assert (index.dtype, index.metric, index.p) == (np.float64, "cityblock", 2)
    assert repr(index) == "<tercet.Index of 1 row of 2 float64, cityblock>"
    assert repr(Index(np.eye(3, dtype="f2"), p=1.5)) == "<tercet.Index of 3 rows of 3 float16, p=1.5>"


def test_one_row_and_one_number():
    index = Index([[0, 0]])
    assert_same([index.add([1, 2]), index.add([]), index.add([[3, 4]])], [np.int64(1), np.arange(0), [2]])
    assert_same([index.rows(1), index.rows([[2], [1]])], [[1.0, 2], [[[3.0, 4]], [[1, 2]]]])
    assert index.rows([]).shape == (0, 2)
    for numbers in np.uint8(1), [], {2}:
        index.remove(numbers)
    assert index.numbers().tolist() == [0]


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_added_rows_are_rounded_as_numpy_rounds(rng, dtype):
    index, rows = Index(np.empty((0, 50), dtype)), rng.normal(size=(1000, 50))
    assert_same([index.rows(index.add(rows))], [rows.astype(dtype)])


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("i1", 128),
        ("u8", -1),
        ("i8", 2**63),
        ("i4", 0.5),
        ("i4", np.nan),
        ("?", 2),
        ("f2", 1e5),
        ("f4", 1e39),
    ],
)
def test_any_other_loss_is_refused(dtype, value):
    index = Index(np.ones((1, 1), dtype))
    with pytest.raises(ValueError, match=r"rows has .* in row 1, column 0, which the index's"):
        index.add([[1], [value]])
    assert index.shape == (1, 1)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda index: index.remove([0, 1]), ValueError, "1 has been removed"),
        (lambda index: index.remove([0, 3]), ValueError, "3 has not been given out"),
        (lambda index: index.remove([0, 2, 0]), ValueError, "0 comes twice"),
        (lambda index: index.remove([0, -2]), ValueError, "-2 is negative"),
        (lambda index: index.rows(-1), ValueError, "-1 marks a slot with no neighbour"),
        (lambda index: index.rows(2**64 - 1), ValueError, "has not been given out"),
        (lambda index: index.remove([0.5]), TypeError, "numbers must be integers"),
        (lambda index: index.remove([True, False, True]), TypeError, "flatnonzero"),
        (lambda index: index.remove("0"), TypeError, "numbers must hold numbers"),
        (lambda index: index.add([1, 2]), ValueError, "rows must have as many columns"),
        (lambda index: index.add(np.ones((1, 1, 3))), ValueError, "rows must have 2 dimensions"),
        (lambda index: index.add([1j, 0, 0]), TypeError, "rows must be real"),
        (lambda index: index.add(np.ma.masked_all((1, 3))), ValueError, "rows has masked entries"),
        (lambda index: index.nearest([1, 2]), ValueError, "x must have as many columns"),
        (lambda index: index.nearest(1), ValueError, "x must have at least 1 dimension"),
        (lambda index: index.nearest(np.ones(3), -1), ValueError, "k must be"),
        (lambda index: index.nearest(np.ones(3), 2**60), MemoryError, "can't allocate"),
        (lambda index: index.nearest(np.ones(3), largest=1), TypeError, "largest must be"),
        (lambda index: index.nearest(np.ones(3), y_mask=[True] * 2), ValueError, "each of the 3 rows"),
        (lambda index: index.nearest(np.ones(3), y_mask=[0, 1, 2]), TypeError, "y_mask must be boolean"),
        (lambda index: index.within(np.ones(3), -1.0), ValueError, "radius must be"),
        (lambda index: index.within(np.ones(3), None), TypeError, "radius must"),
        (lambda index: index.within(np.ones((1, 1, 3)), 1), ValueError, "x must have 1 or 2 dimensions"),
        (lambda index: index.save(3), TypeError, "path must be"),
        (lambda _: Index([1, 2]), ValueError, "y must have 2 dimensions"),
        (lambda _: Index([[1]], metric="haversine"), ValueError, "y must have 2 columns"),
        (lambda _: Index([[1]], p="cosine"), TypeError, "metric="),
        (lambda _: Index([[1]], w=[1, 2]), ValueError, "to match y's columns"),
    ],
)
def test_a_refusal_changes_nothing(call, error, cause):
    index = Index(np.eye(3))
    index.remove(1)
    before = pickle.dumps(index)
    with pytest.raises(error, match=cause):
        call(index)
    assert pickle.dumps(index) == before


def test_dask_arrays_are_refused():
    import dask.array as da

    for call in Index, Index(np.eye(3)).nearest, Index(np.eye(3)).add:
        with pytest.raises(ValueError, match="of an Index must be in memory, not a Dask array"):
            call(da.eye(3))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_changes_apart(duplicate):
    y = np.eye(5)
    index = Index(y)
    other, y[:] = duplicate(index), 7
    index.remove(0)
    other.remove(1)
    other.add(y[0])
    assert (index.numbers().tolist(), other.numbers().tolist()) == ([1, 2, 3, 4], [0, 2, 3, 4, 5])
    assert_array_equal(other.rows(0), [1, 0, 0, 0, 0])


def test_progress_ends_at_the_number_of_pairs(rng):
    index, x, seen = Index(rng.random((50, 3))), rng.random((4, 3)), []
    assert_same(index.nearest(x, progress=lambda *report: seen.append(report)), index.nearest(x))
    assert_same(index.within(x, 0.5, progress=lambda *report: seen.append(report)), index.within(x, 0.5))
    assert seen.count((200, 200)) == 2


@pytest.mark.parametrize("width", [3, 40])
def test_searches_see_whole_changes_from_several_writers(rng, width):
    y = 100 + rng.random((3000, width))
    index, want = Index(y), tercet.nearest(y[:5], y, 3)

    def change():
        numbers = []
        for _ in range(100):
            numbers.append(index.add(np.zeros((10, width))))
            index.remove(numbers[-1])
        return numbers

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(change) for _ in range(2)]
        while not all(writer.done() for writer in writers):
            assert len(index.within(np.zeros(width), 1.0).indices) in (0, 10, 20)
            assert_same(index.nearest(y[:5], 3), want)
    assert_array_equal(np.sort([writer.result() for writer in writers], None), 3000 + np.arange(2000))
    assert len(index) == 3000


@on_linux
@pytest.mark.parametrize("call", ["nearest(many, 5)", "within(many, 0.0)", "add(many)"])
def test_ctrl_c_stops_a_call_and_changes_nothing(fresh_python, call):
    """The signal comes from a thread, which shows too that the GIL is free."""
    code = f"""
        import os, signal, threading
        rng = np.random.default_rng(0)
        index = tercet.Index(rng.random((20_000, 64)).astype("f2"), p=1.5)
        many = np.broadcast_to(rng.random(64), (2 * 10**7, 64))
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            index.{call}
        except KeyboardInterrupt:
            print(len(index), index.add(many[0]), index.nearest(many[0]).indices)
    """
    assert fresh_python(code, TERCET_NUM_THREADS="2") == "20000 20000 [20000]"


@on_linux
@pytest.mark.parametrize(("width", "most"), [(3, 4), (256, 1.5)])
def test_memory_is_within_its_limit_and_is_given_back(fresh_python, tmp_path, width, most):
    code = f"""
        import ctypes
        def held():
            getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
            return int(open("/proc/self/status").read().partition("RssAnon:")[2].split()[0]) * 1024 / y.nbytes
        y = np.random.default_rng(0).random((6_000_000 // {width}, {width}), "f4")
        path = {str(tmp_path / "a")!r}
        before = held()
        index = tercet.Index(y)
        index.save(path)
        print(held() - before)
        for start in range(9):
            index.remove(np.arange(start, len(y), 10))
        print(held() - before)
        index = tercet.Index.load(path, mmap=True)
        index.nearest(y[0])
        print(held() - before)
    """
    whole, tenth, mapped = map(float, fresh_python(code, TERCET_NUM_THREADS="2").split())
    assert 1 < whole < most
    assert tenth < 0.3 * most
    assert mapped < most - 1


def test_add_refuses_large_integers_that_mixed_types_would_round():
    index = tercet.Index(np.zeros((1, 2), np.int64))
    with pytest.raises(ValueError, match="mixed types"):
        index.add([[2**53 + 1, 1.0]])
    for exact in ([[2**53 + 1, 1]], np.array([[2.0**60, 1]]), [[5, 1.0]]):
        index.add(exact)
    assert index.rows(index.numbers())[:, 0].tolist() == [0, 2**53 + 1, 2**60, 5]
