"""Races tercet against PyTorch, and CuPy if it is installed, on one GPU, and prints a Markdown table.

Usage: python gpu.py [part of a name ...]
"""

import math
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from multiprocessing import get_context

import torch
from torch import Tensor

import tercet

HAS_CUPY = find_spec("cupy") is not None
if HAS_CUPY:
    import cupy

# The GPU spins for about a millisecond while the host queues the work.
HEAD_START_CYCLES = 2_000_000
VOCABULARIES = 128, 131_072


@dataclass
class Race:
    calls: dict[str, Callable[[], object]]
    # The bytes that must be read and written, where memory is the limit.
    traffic: int = 0


def milliseconds(call: Callable[[], object]) -> tuple[float, float]:
    """The medians on the device and for the whole call. The first includes waking a call that waits."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()
    on_device: list[float] = []
    whole: list[float] = []
    while (len(whole) < 3 and sum(whole) < 1000) or (len(whole) < 100 and sum(whole) < 200):
        torch.cuda._sleep(HEAD_START_CYCLES)
        start.record()
        call()
        end.record()
        torch.cuda.synchronize()
        on_device.append(start.elapsed_time(end))
        began = time.perf_counter()
        call()
        torch.cuda.synchronize()
        whole.append(1e3 * (time.perf_counter() - began))
    return statistics.median(on_device), statistics.median(whole)


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda")


def in_cupy(function: Callable[..., object], *tensors: Tensor) -> dict[str, Callable[[], object]]:
    return {"CuPy": partial(function, *map(cupy.from_dlpack, tensors))} if HAS_CUPY else {}


def distances(rows: int, width: int, p: float) -> Race:
    x, y = normal(2, rows, width)
    calls = {"tercet": partial(tercet.cdist, x, y, p), "PyTorch": partial(torch.cdist, x, y, p)}
    if p == 2:
        calls |= in_cupy(
            lambda x, y: cupy.sqrt(abs((x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T)), x, y
        )
    return Race(calls, 4 * rows * rows if width < 8 else 0)


def gradients(rows: int, width: int, p: float) -> Race:
    x, y = (normal(rows, width).requires_grad_() for _ in range(2))

    def both_passes(cdist: Callable[..., Tensor], part_rows: int) -> object:
        return [torch.autograd.grad(cdist(part, y, p).sum(), (x, y)) for part in x.split(part_rows)]

    # Unless p is 2, PyTorch's backward pass holds every difference, so it takes a part of x at a time.
    return Race(
        {
            "tercet": partial(both_passes, tercet.cdist, rows),
            "PyTorch": partial(both_passes, torch.cdist, rows if p == 2 else 1024),
        }
    )


def search(queries: int, rows: int, width: int, k: int) -> Race:
    x, y = normal(queries, width), normal(rows, width)

    def in_chunks() -> object:
        return [torch.cdist(part, y).topk(k, largest=False) for part in x.split(1024)]

    return Race({"tercet": partial(tercet.nearest, x, y, k), "PyTorch": in_chunks})


def first_beyond(ends: "cupy.ndarray", share: float) -> "cupy.ndarray":
    """Inverts each row's running sum at a random part of `share` of its total."""
    return (ends <= share * cupy.random.random((len(ends), 1), "f4") * ends[:, -1:]).sum(1)


def draws() -> Race:
    weights = normal(*VOCABULARIES).abs()
    calls = {
        "tercet": partial(tercet.multinomial, weights, 1),
        "PyTorch": partial(torch.multinomial, weights, 1),
    }
    return Race(calls | in_cupy(lambda weights: first_beyond(weights.cumsum(1), 1), weights))


def tokens(rows: int) -> Race:
    logits = 3 * normal(rows, VOCABULARIES[1])

    def by_sorting() -> Tensor:
        ranked = logits.sort(descending=True)
        ends = torch.softmax(ranked.values, 1).cumsum(1)
        targets = 0.9 * torch.rand(len(ends), 1, device=ends.device)
        return ranked.indices.gather(1, torch.searchsorted(ends, targets))

    def by_sorting_in_cupy(logits: "cupy.ndarray") -> "cupy.ndarray":
        order = (-logits).argsort(1)
        ranked = cupy.take_along_axis(logits, order, 1)
        return order[cupy.arange(len(order)), first_beyond(cupy.exp(ranked - ranked[:, :1]).cumsum(1), 0.9)]

    calls = {"tercet": partial(tercet.sample_logits, logits, top_p=0.9), "PyTorch": by_sorting}
    return Race(calls | in_cupy(by_sorting_in_cupy, logits))


def integral(samples: int) -> Race:
    y, x = normal(2, samples)
    calls = {"tercet": partial(tercet.trapezoid, y, x), "PyTorch": partial(torch.trapezoid, y, x)}
    return Race(calls | in_cupy(lambda y, x: cupy.trapezoid(y, x), y, x), 8 * samples)


# Each with its target on an H100.
RACES: dict[str, tuple[Callable[[], Race], str]] = {
    **{
        f"cdist 8192 × 8192 × 128, p={p}": (partial(distances, 8192, 128, p), target)
        for p, target in [(2, "1×"), (1, "1 ms"), (math.inf, "1 ms"), (3, "1.5 ms")]
    },
    "cdist 8192 × 8192 × 768, p=2": (partial(distances, 8192, 768, 2), "1×"),
    **{
        f"cdist 8192 × 8192 × 128, p={p}, with gradients": (partial(gradients, 8192, 128, p), target)
        for p, target in [(2, "1×"), (1, "10×"), (math.inf, "10×"), (3, "10×")]
    },
    "cdist 16,384 × 16,384 × 3": (partial(distances, 16_384, 3, 2), "80%"),
    "multinomial 1 of 131,072, in 128 rows": (draws, "3×"),
    "sample_logits 128 × 131,072, top-p": (partial(tokens, 128), "0.14 ms"),
    "sample_logits 1 × 131,072, top-p": (partial(tokens, 1), "5×"),
    "trapezoid 2²⁸ with x": (partial(integral, 1 << 28), "85%"),
    # The longest comes last, in case time runs out.
    "nearest 10,000 in 1,000,000 × 768, k=10": (partial(search, 10_000, 1_000_000, 768, 10), "4×"),
}


@cache
def bytes_per_millisecond() -> float:
    source, copy = normal(2, 1 << 28)
    return 2 * source.nbytes / milliseconds(partial(copy.copy_, source))[0]


def machine() -> str:
    return (
        f"{tercet.info()}, PyTorch {torch.__version__}, a copy moves {bytes_per_millisecond() / 1e6:.0f} GB/s"
    )


def measured(name: str) -> list[str]:
    torch.manual_seed(0)
    torch.cuda.empty_cache()
    race, peers = RACES[name][0](), {}
    ours, whole = milliseconds(race.calls.pop("tercet"))
    for peer, call in race.calls.items():
        try:
            peers[peer] = milliseconds(call)[0]
        except Exception:
            traceback.print_exc()
    times = [f"{each:.3g}" if each else "" for each in (ours, whole, peers.get("PyTorch"), peers.get("CuPy"))]
    share = f"{race.traffic / ours / bytes_per_millisecond():.0%}" if race.traffic else ""
    return [*times, f"{min(peers.values()) / ours:.1f}×" if peers else "", share]


def main(words: list[str]) -> None:
    new_process = partial(ProcessPoolExecutor, 1, get_context("spawn"))
    process, has_failed = new_process(), False
    print(process.submit(machine).result(), end="\n\n")
    print("| Work | tercet, ms | Whole call | PyTorch | CuPy | Ratio | Of bandwidth | Target |")
    print("|---" * 8 + "|")
    for name, (_, target) in RACES.items():
        if words and not any(word in name for word in words):
            continue
        try:
            cells = process.submit(measured, name).result()
        except Exception:
            traceback.print_exc()
            # A fault in a kernel ruins the process's context for good.
            process.shutdown()
            cells, process, has_failed = ["failed", *[""] * 5], new_process(), True
        print("|", " | ".join([name, *cells, target]), "|", flush=True)
    sys.exit(has_failed)


if __name__ == "__main__":
    main(sys.argv[1:])
