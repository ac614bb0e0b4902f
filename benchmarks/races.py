"""Races tercet against the fastest peer on the same work, and prints a Markdown table."""

import argparse
import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import blas  # noqa: F401
import searches
import workloads

import tercet

RACES = workloads.RACES | searches.RACES
ROUNDS = 3


def median_seconds(call: Callable[[], object]) -> float:
    time.sleep(0.15)  # the last contender's threads may still be spinning
    call()
    times: list[float] = []
    while sum(times) < 0.15:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(name: str) -> str:
    if sys.platform == "linux":
        # A young process hands freed memory back at once, which would slow the peers' temporaries.
        m_trim_threshold, m_mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(m_trim_threshold, 1 << 30)
        ctypes.CDLL(None).mallopt(m_mmap_threshold, 32 << 20)
    calls = RACES[name]()
    best = {contender: median_seconds(call) for contender, call in calls.items()}
    peers = [contender for contender in calls if contender != "tercet"]
    close = [peer for peer in peers if best[peer] < 2 * min(best[other] for other in peers)]
    for contender in ["tercet", *close] * (ROUNDS - 1):
        best[contender] = min(best[contender], median_seconds(calls[contender]))
    ours, peer = best["tercet"], min(peers, key=best.__getitem__)
    return f"| {name} | {ours * 1e3:.3g} | {peer} | {best[peer] * 1e3:.3g} | {best[peer] / ours:.1f}× |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="parts of the races' names")
    parser.add_argument("--save", type=Path, help="a file for the table")
    options = parser.parse_args()
    lines = ["| Work | tercet, ms | Fastest peer | ms | Ratio |", "|---|---|---|---|---|"]
    print(tercet.info(), "", *lines, sep="\n", flush=True)
    for name in RACES:
        if not options.words or any(word in name for word in options.words):
            # Thread pools that an earlier race leaves behind would slow this one.
            with ProcessPoolExecutor(1) as process:
                lines.append(process.submit(race, name).result())
            print(lines[-1], flush=True)
    if options.save:
        options.save.write_text("\n".join([*lines, ""]), encoding="utf-8")


if __name__ == "__main__":
    main()
