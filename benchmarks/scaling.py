"""Prints each family's time and extra peak memory at one and ten times a size, and then an index's, as
Markdown tables. With the argument `functions` or `index`, it prints only that one.

Each call runs in a process of its own, on float32 input that is already in memory. Needs Linux.
"""

import multiprocessing
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tercet

# The input's shape at 1×, whose first axis grows, and the call.
JOBS: dict[str, tuple[tuple[int, ...], Callable[[np.ndarray], object]]] = {
    "`cdist`, 2000 against 20,000 × 128": ((20_000, 128), lambda y: tercet.cdist(y[-2000:], y)),
    "`nearest`, 2000 in 200,000 × 128, k=10": ((200_000, 128), lambda y: tercet.nearest(y[-2000:], y, 10)),
    "`within`, 2000 in 200,000 × 128": ((200_000, 128), lambda y: tercet.within(y[-2000:], y, 3.6)),
    "`multinomial`, 100 of 5·10⁷": ((5 * 10**7,), lambda w: tercet.multinomial(w, 100)),
    "The same, without replacement": ((5 * 10**7,), lambda w: tercet.multinomial(w, 100, False)),
    "`sample_logits`, 400 × 128,256, top-p": ((400, 128_256), lambda z: tercet.sample_logits(z, top_p=0.9)),
    "`trapezoid`, 5·10⁷": ((5 * 10**7,), tercet.trapezoid),
    "`cumulative_simpson`, 5·10⁷": ((5 * 10**7,), tercet.cumulative_simpson),
}
# Each index's rows and columns, and whether the rows are added one at a time. The largest needs 12 GiB.
INDEXES = [(rows, width, False) for width in (3, 128) for rows in (10**6, 10**7)]
INDEXES += [(10**5, width, True) for width in (3, 128)]


def mebibytes(field: str = "VmHWM") -> float:
    """By default the peak."""
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


def milliseconds(call: Callable[[], object], repeats: int = 3) -> float:
    return 1e3 * min(timeit.repeat(call, number=1, repeat=repeats))


def measure(name: str, scale: int) -> str:
    (rows, *rest), call = JOBS[name]
    values = np.random.default_rng(0).random((rows * scale, *rest), "f4")
    before = mebibytes()
    return f"{milliseconds(lambda: call(values)):.0f} | {mebibytes() - before:.0f}"


def measure_index(rows: int, width: int, is_one_by_one: bool) -> str:
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal((count, width), "f4") for count in (1000, rows))
    before, start = mebibytes("VmRSS"), time.perf_counter()
    index = tercet.Index(y[:0] if is_one_by_one else y)
    for row in y if is_one_by_one else ():
        index.add(row)
    build, held, peak = time.perf_counter() - start, mebibytes("VmRSS") - before, mebibytes() - before
    # Different queries, so that their rows aren't in the cache.
    one = milliseconds(lambda: [index.nearest(query, 10) for query in x[:100]], 1) / 100
    name = f"{rows:,} × {width}{', added one by one' * is_one_by_one}"
    return (
        f"{name} | {y.nbytes / 2**20:.0f} | {build * 1e3:.0f} | {held:.0f} | {peak:.0f} | "
        f"{one:.3g} | {milliseconds(lambda: index.nearest(x, 10)):.1f}"
    )


if __name__ == "__main__":
    tables = sys.argv[1:] or ["functions", "index"]
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        if "functions" in tables:
            print("| Work at 1× | ms | MiB | ms at 10× | MiB at 10× |\n|---|---|---|---|---|")
            for name in JOBS:
                print("|", name, *(f"| {pool.apply(measure, (name, scale))}" for scale in (1, 10)), "|")
        if "index" in tables:
            print("\n| Rows | Their MiB | Build, ms | MiB held | Peak MiB | 1 query, k=10, ms | 1000, ms |")
            print("|---" * 7 + "|")
            for case in INDEXES:
                print("|", pool.apply(measure_index, case), "|", flush=True)
