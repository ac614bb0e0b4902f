"""No operator works for long without looking for Ctrl-C. Work is counted in CPU time, not by the clock."""

import os
import signal
import sys
from contextlib import suppress

import forked
import pytest
from cases import IS_THOROUGH

# Rows, their width, and the queries.
SHAPES = [(2_000_000, 3, 5000), (40, 4_000_000, 40), (20_000, 2000, 5000)]
# How long each call is watched, and the most work between two looks. It is a tenth of a second by design.
WATCHED, MAX_GAP = (1.5, 0.5) if IS_THOROUGH else (0.02, 1.0)


def work_done():
    """Without the system's time: a virtual machine can take a second to supply one tile's huge pages."""
    return os.times().user


def check(case, rows, width, queries):
    rows = min(rows, 20_000) if case.forward.name == "pdist" else rows
    queries = min(queries, 2**29 // rows) if case.forward.name == "cdist" else queries
    arguments = case.completed(case.arguments(rows, width, queries=queries))
    looks = [work_done()]

    def look(*_):
        looks.append(work_done())
        if looks[-1] - looks[0] > WATCHED:
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_PROF, 0.005)

    signal.signal(signal.SIGPROF, look)
    with suppress(KeyboardInterrupt, MemoryError):
        signal.setitimer(signal.ITIMER_PROF, 0.005)
        case.run(arguments)
        signal.signal(signal.SIGPROF, lambda *_: None)
    gap, start = max((b - a, a) for a, b in zip(looks, [*looks[1:], work_done()], strict=True))
    assert gap < MAX_GAP, f"no look for {gap:.1f} s, from {start - looks[0]:.1f} s on"


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and uses timers")
def test_every_long_call_looks_for_ctrl_c():
    assert forked.failures(__file__, TERCET_NUM_THREADS="1") == []


if __name__ == "__main__":
    forked.sweep(check, SHAPES, 11)
