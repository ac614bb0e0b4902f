"""Under any cap on its memory, every operator gives a `MemoryError` or its result."""

import sys
from pathlib import Path

import forked
import numpy as np
import pytest

# Rows, their width, and the queries.
SHAPES = [(150_000, 3, 2), (3, 150_000, 2), (400, 300, 100)]
# Smaller allocations come from a reserve, and others straight from the system, whatever was freed before.
SMALL = 1 << 16
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(SMALL), "MALLOC_ARENA_MAX": "1", "MALLOC_TOP_PAD_": "0"}


def check(case, rows, width, queries):
    import resource

    is_square = case.forward.name == "pdist" or "y" in case.variant
    rows = min(rows, 1000) if is_square else rows
    width = min(width, 300) if case.variant.get("metric") == "mahalanobis" else width
    arguments = case.completed(case.arguments(rows, width, queries=queries))
    reserve = [bytearray(SMALL - 1024) for _ in range(128)]
    del reserve[::2]

    headroom, results, no_cap = 0, None, resource.getrlimit(resource.RLIMIT_AS)
    while results is None:
        headroom += max(3 * SMALL, headroom // 8)
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + headroom, no_cap[1]))
        try:
            results = case.run(arguments)
        except MemoryError:
            assert headroom < 2**28
        finally:
            resource.setrlimit(resource.RLIMIT_AS, no_cap)
    for got, want in zip(results, case.run(arguments), strict=True):
        assert np.array_equal(got, want, equal_nan=True), f"another result with {headroom} bytes"


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_no_cap_aborts_a_call_or_changes_its_result():
    assert forked.failures(__file__, TERCET_NUM_THREADS="2", **ALLOCATOR) == []


if __name__ == "__main__":
    forked.sweep(check, SHAPES, 3)
