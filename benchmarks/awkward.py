"""Races draws and integrals of awkward data against smooth data, and prints a Markdown table."""

import argparse
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tercet

Call = Callable[[], object]
Change = Callable[[NDArray], NDArray]
rng = np.random.default_rng(0)


def spoiled(call: Callable, shape: tuple[int, ...], spoil: Change, dtype: str = "f4") -> tuple[Call, Call]:
    smooth = rng.random(shape, dtype)
    return partial(call, spoil(smooth)), partial(call, smooth)


def beside(call: Callable, neighbour: Callable, *shape: int) -> tuple[Call, Call]:
    values = rng.random(shape, "f4")
    return partial(call, values), partial(neighbour, values)


def holes(share: float) -> Change:
    return lambda y: np.where(rng.random(y.shape) < share, np.nan, y)


def outage(y: NDArray) -> NDArray:
    y = y.copy()
    y[2:-2] = np.nan
    return y


def complex_simpson(is_x_complex: bool) -> tuple[Call, Call]:
    y, x = rng.random(2_000_000) + 1j, np.cumsum(rng.random(2_000_000) + 1 + (1j if is_x_complex else 0))
    return partial(tercet.simpson, y, x), partial(tercet.trapezoid, y, x)


def draws(count: int, replacement: bool = True) -> Callable:
    return partial(tercet.multinomial, num_samples=count, replacement=replacement)


def tokens(**options: Any) -> Callable:
    return partial(tercet.sample_logits, **options)


def by_softmax(logits: NDArray) -> NDArray:
    return tercet.multinomial(np.exp(logits), 1)


def by_sampler(weights: NDArray) -> NDArray:
    return tercet.WeightedSampler(weights).sample(1)


def as_one_row(weights: NDArray) -> NDArray:
    return by_sampler(weights.ravel())


def along_x(rule: Callable, samples: int, **options: Any) -> Callable:
    return partial(rule, x=np.cumsum(rng.random(samples) + 1), **options)


bridged = partial(tercet.trapezoid, missing="bridge")
by_column, LONG = np.asfortranarray, 4_000_000
# Each gives the awkward call and the smooth one. Where the shape or type is what is awkward, the smooth call
# is the nearest other way to the result.
RACES: dict[str, Callable[[], tuple[Call, Call]]] = {
    "logits, 4 actions": lambda: beside(tokens(), by_softmax, 300_000, 4),
    "logits, 18 actions": lambda: beside(tokens(), by_softmax, 100_000, 18),
    "logits, 200 actions": lambda: beside(tokens(), by_softmax, 10_000, 200),
    "logits, 6 actions, top-k, top-p": lambda: beside(tokens(top_k=4, top_p=0.8), by_softmax, 200_000, 6),
    "logits, all tied, top-k": lambda: spoiled(tokens(top_k=50), (64, 50_000), np.zeros_like),
    "logits, all tied, top-p": lambda: spoiled(tokens(top_p=0.9), (64, 50_000), np.zeros_like),
    "logits, Fortran order": lambda: spoiled(tokens(), (128, 32_000), by_column),
    "weights, Fortran order, 20,000 × 500": lambda: spoiled(draws(1), (20_000, 500), by_column),
    "weights, Fortran order, 1000 × 10,000": lambda: spoiled(draws(1), (1000, 10_000), by_column),
    "weights, Fortran order, 64 × 128,256": lambda: spoiled(draws(1), (64, 128_256), by_column),
    "weights, Fortran order, 8 × 1,000,000": lambda: spoiled(draws(10), (8, 1_000_000), by_column),
    "weights, Fortran order, no replacement": lambda: spoiled(draws(10, False), (1000, 4096), by_column),
    "weights in tiny units, long rows": lambda: spoiled(draws(1), (100, 50_000), lambda w: w * 1e-200, "f8"),
    "weights in tiny units, short rows": lambda: spoiled(draws(1), (300_000, 8), lambda w: w * 1e-200, "f8"),
    "WeightedSampler, rows of 4": lambda: beside(by_sampler, as_one_row, 300_000, 4),
    "WeightedSampler, rows of 500": lambda: beside(by_sampler, as_one_row, 4000, 500),
    "trapezoid, NaN": lambda: spoiled(tercet.trapezoid, (2000, 2000), holes(0.001)),
    "trapezoid with x, NaN": lambda: spoiled(along_x(tercet.trapezoid, LONG), (LONG,), holes(0.001), "f8"),
    "simpson with x, NaN": lambda: spoiled(along_x(tercet.simpson, LONG), (LONG,), holes(0.001), "f8"),
    "simpson down columns, NaN": lambda: spoiled(partial(tercet.simpson, dim=0), (2000, 2000), holes(0.001)),
    "cumulative_trapezoid, NaN": lambda: spoiled(tercet.cumulative_trapezoid, (2000, 2000), holes(0.001)),
    "cumulative_simpson with x, NaN": lambda: spoiled(
        along_x(tercet.cumulative_simpson, LONG), (LONG,), holes(0.001), "f8"
    ),
    "simpson, complex y": lambda: complex_simpson(False),
    "simpson, complex y and x": lambda: complex_simpson(True),
    "bridges, a fifth missing": lambda: spoiled(along_x(bridged, LONG), (LONG,), holes(0.2)),
    "bridges down columns": lambda: spoiled(partial(bridged, dim=0), (2000, 2000), holes(0.2)),
    "one long bridge": lambda: spoiled(bridged, (LONG,), outage),
    "long bridges down columns": lambda: spoiled(partial(bridged, dim=0), (2000, 2000), outage),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="parts of the races' names")
    words = parser.parse_args().words
    print("| Work | Awkward, ms | Smooth, ms | Ratio |", "|---|---|---|---|", sep="\n")
    for name, calls in RACES.items():
        if not words or any(word in name for word in words):
            awkward, smooth = (min(timeit.repeat(call, number=1, repeat=7)) for call in calls())
            print(
                f"| {name} | {awkward * 1e3:.3g} | {smooth * 1e3:.3g} | {awkward / smooth:.1f}× |", flush=True
            )


if __name__ == "__main__":
    main()
