"""Input that another thread writes to gives some result, or a `ValueError`."""

import sys
import threading
from contextlib import suppress

import forked
import numpy as np
import pytest
from cases import IS_THOROUGH

# Rows, their width, and the queries.
SHAPES = [(3000, 4, 30), (6, 20_000, 6)]
CALLS = 100 if IS_THOROUGH else 8


def write_forever(arrays):
    firsts, rng = [array.copy() for array in arrays], np.random.default_rng(0)
    while True:
        for array, first in zip(arrays, firsts, strict=True):
            array[...] = first if rng.random() < 0.5 else first * rng.choice([-1, 0, 50, 1e30, np.nan])


def check(case, rows, width, queries):
    rows = min(rows, 300) if case.forward.name == "pdist" or "y" in case.variant else rows
    width = min(width, 50) if case.variant.get("metric") == "mahalanobis" else width
    arguments = case.completed(case.arguments(rows, width, queries=queries))
    copies = {name: value.copy() for name, value in arguments.items() if isinstance(value, np.ndarray)}
    floats = [array for array in copies.values() if array.dtype.kind == "f"]
    sys.setswitchinterval(1e-4)
    threading.Thread(target=write_forever, args=[floats], daemon=True).start()
    for _ in range(CALLS):
        with suppress(ValueError):
            case.run(arguments | copies)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_no_writer_makes_a_call_panic():
    assert forked.failures(__file__, TERCET_NUM_THREADS="1") == []


if __name__ == "__main__":
    forked.sweep(check, SHAPES, 11)
