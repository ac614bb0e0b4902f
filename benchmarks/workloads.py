"""Each kind of work: tercet's call, and the calls that a user would make instead."""

from collections.abc import Callable
from functools import partial

import faiss
import jax
import numkong
import numpy as np
import pandas as pd
import scipy.integrate
import scipy.spatial
import scipy.stats.sampling
import sklearn.metrics
import sklearn.neighbors
import torch
from numpy.typing import NDArray

import tercet

Calls = dict[str, Callable[[], object]]
rng = np.random.default_rng(0)
np.seterr(invalid="ignore")  # faiss's squared distances can be negative


def normal(*shape: int, dtype: str = "f4") -> NDArray:
    return rng.standard_normal(shape, dtype)


def compiled(function: Callable, *arrays: NDArray) -> Callable[[], object]:
    jax.config.update("jax_enable_x64", True)
    function, arguments = jax.jit(function), jax.device_put(arrays)
    return lambda: jax.block_until_ready(function(*arguments))


def norms(
    left: tuple[int, ...], right: tuple[int, ...], p: float = 2, dtype: str = "f4", clusters: int = 0
) -> Calls:
    x, y = normal(*left, dtype=dtype), normal(*right, dtype=dtype)
    if clusters:
        centres = 100 * normal(clusters, left[-1])
        x, y = (side + rng.choice(centres, len(side)) for side in (x, y))
    calls = {
        "tercet": partial(tercet.cdist, x, y, p),
        "PyTorch": partial(torch.cdist, *map(torch.tensor, (x, y)), p),
    }
    if p != 2:
        calls["JAX"] = compiled(lambda a, b: jax.numpy.linalg.norm(a[:, None] - b, p, axis=2), x, y)
    if p == 1:
        calls["faiss"] = partial(faiss.pairwise_distances, x, y, faiss.METRIC_L1)
    if p == 2 and x.ndim == 2:
        calls["scikit-learn"] = partial(sklearn.metrics.pairwise_distances, x, y)
        if dtype == "f4":
            calls["faiss"] = lambda: np.sqrt(squares := faiss.pairwise_distances(x, y), out=squares)
        if x.size * len(y) < 2e8:
            calls["SciPy"] = partial(scipy.spatial.distance.cdist, x, y)
            calls["NumKong"] = partial(numkong.cdist, x, y, metric="euclidean", out_dtype=x.dtype.name)
    return calls


def named(metric: str, rows: int, width: int, dtype: str = "f4") -> Calls:
    values = rng.random((2, rows, width))
    x, y = values < 0.2 if dtype == "?" else values.astype(dtype)
    calls = {
        "tercet": partial(tercet.cdist, x, y, metric=metric),
        "SciPy": partial(scipy.spatial.distance.cdist, x, y, metric),
    }
    if metric == "cosine":
        calls["scikit-learn"] = partial(sklearn.metrics.pairwise.cosine_distances, x, y)
    if dtype == "?":
        calls["NumKong"] = lambda: numkong.cdist(*np.packbits([x, y], axis=2), metric=metric, dtype="uint1")
    return calls


def condensed(rows: int, width: int) -> Calls:
    x = normal(rows, width, dtype="f8")
    peers = {
        "SciPy": partial(scipy.spatial.distance.pdist, x),
        "PyTorch": partial(torch.pdist, torch.tensor(x)),
    }
    return {"tercet": partial(tercet.pdist, x), **peers}


def nearest(queries: int, rows: int, width: int, k: int) -> Calls:
    x, y = normal(queries, width), normal(rows, width)
    brute = sklearn.neighbors.NearestNeighbors(algorithm="brute").fit(y)
    return {
        "tercet": partial(tercet.nearest, x, y, k),
        "faiss": partial(faiss.knn, x, y, k),
        "scikit-learn": partial(brute.kneighbors, x, k),
    }


def within(rows: int, width: int, radius: float) -> Calls:
    x, y = normal(2, rows, width)
    flat, brute = faiss.IndexFlatL2(width), sklearn.neighbors.NearestNeighbors(algorithm="brute").fit(y)
    flat.add(y)
    return {
        "tercet": partial(tercet.within, x, y, radius),
        "faiss": partial(flat.range_search, x, radius * radius),
        "scikit-learn": partial(brute.radius_neighbors, x, radius),
    }


def draws(rows: int, categories: int, count: int, replacement: bool = True) -> Calls:
    weights = rng.random((rows, categories), "f4")
    tensor = torch.tensor(weights)
    calls = {
        "tercet": partial(tercet.multinomial, weights, count, replacement),
        "PyTorch": partial(torch.multinomial, tensor, count, replacement),
    }
    if replacement:
        calls["PyTorch's cumsum"] = lambda: torch.searchsorted(
            ends := tensor.cumsum(1), torch.rand(rows, count) * ends[:, -1:]
        )
    if rows < 2000:
        calls["NumPy"] = lambda: [
            rng.choice(categories, count, replacement, w / w.sum()) for w in weights.astype("f8")
        ]
    if replacement and rows == 1 and count > 10_000:
        calls["SciPy"] = lambda: scipy.stats.sampling.DiscreteAliasUrn(weights[0], random_state=rng).rvs(
            count
        )
    return calls


def tokens(vocabulary: int, top_k: int | None) -> Calls:
    logits = 3 * normal(vocabulary)
    tensor = torch.tensor(logits)

    def by_sorting() -> torch.Tensor:
        ranked = tensor.sort(descending=True) if top_k is None else tensor.topk(top_k)
        ends = torch.softmax(ranked.values / 0.8, 0).cumsum(0)
        nucleus = ends[torch.searchsorted(ends, 0.9)]
        return ranked.indices[torch.searchsorted(ends, torch.rand(()) * nucleus)]

    return {
        "tercet": partial(tercet.sample_logits, logits, temperature=0.8, top_k=top_k, top_p=0.9),
        "PyTorch": by_sorting,
    }


def served(rows: int, vocabulary: int, draws: int) -> Calls:
    """Tokens with their log-probabilities under top-p, or with no draws, the whole distribution."""
    logits = 3 * normal(rows, vocabulary)
    tensor = torch.tensor(logits)

    def by_sorting() -> object:
        ranked, order = tensor.softmax(-1).sort(descending=True)
        ranked *= ranked.cumsum(-1) - ranked < 0.9
        ranked /= ranked.sum(-1, keepdim=True)
        if not draws:
            return torch.empty_like(tensor).scatter_(1, order, ranked)
        places = torch.searchsorted(ranked.cumsum(-1), 0.9999 * torch.rand(rows, draws))
        return order.gather(1, places), ranked.gather(1, places).log()

    ours = (
        partial(tercet.sample_logits, num_samples=draws, logprobs="filtered")
        if draws
        else tercet.filtered_softmax
    )
    return {"tercet": partial(ours, logits, top_p=0.9), "PyTorch": by_sorting}


def counts(rows: int, categories: int, total: int) -> Calls:
    chances = rng.dirichlet(np.ones(categories), rows)
    return {
        "tercet": partial(tercet.multinomial_counts, chances, total),
        "NumPy": partial(rng.multinomial, total, chances),
    }


def resampling(particles: int) -> Calls:
    weights = rng.exponential(size=particles)

    def by_search() -> object:
        ends = weights.cumsum()
        return ends.searchsorted((rng.random() + np.arange(particles)) * (ends[-1] / particles))

    return {"tercet": partial(tercet.resample, weights, particles), "NumPy": by_search}


def integral(rule: str, shape: tuple[int, ...], axis: int, dtype: str = "f4", has_x: bool = True) -> Calls:
    y = normal(*shape, dtype=dtype)
    x = rng.integers(1, 4, shape[axis]).cumsum().astype(dtype) if has_x else None
    arrays = [array for array in (y, x) if array is not None]
    calls = {
        "tercet": partial(getattr(tercet, rule), y, x, axis=axis),
        "SciPy": partial(getattr(scipy.integrate, rule), y, x=x, axis=axis),
    }
    if "trapezoid" in rule:
        calls["PyTorch"] = partial(getattr(torch, rule), *map(torch.tensor, arrays), dim=axis)
    if rule == "trapezoid":
        calls["NumPy"] = partial(np.trapezoid, y, x, axis=axis)
        calls["JAX"] = compiled(partial(jax.numpy.trapezoid, axis=axis), *arrays)
    return calls


def gradients(name: str, rows: int, width: int, *options: float) -> Calls:
    x, y = (torch.tensor(normal(rows, width), requires_grad=True) for _ in range(2))
    functions = {"tercet": tercet.cdist, "PyTorch": torch.cdist}
    if name == "nearest":
        functions = {
            "tercet": lambda x, y, k: tercet.nearest(x, y, k).distances,
            "PyTorch": lambda x, y, k: torch.cdist(x, y).topk(k, largest=False).values,
        }

    def both_passes(function: Callable) -> object:
        return torch.autograd.grad(function(x, y, *options).sum(), (x, y))

    return {contender: partial(both_passes, function) for contender, function in functions.items()}


def small_tensors() -> Calls:
    x, y = torch.tensor(normal(2, 32, 16))
    return {"tercet": partial(tercet.cdist, x, y), "PyTorch": partial(torch.cdist, x, y)}


def bins(samples: int, count: int) -> Calls:
    y, x = rng.random(samples), rng.random(samples).cumsum()
    edges = np.linspace(x[0], x[-2], count + 1)

    def by_differences() -> object:
        before = x.searchsorted(edges, "right") - 1
        width, slope = edges - x[before], (y[before + 1] - y[before]) / (x[before + 1] - x[before])
        running = scipy.integrate.cumulative_trapezoid(y, x, initial=0)
        return np.diff(running[before] + width * (y[before] + slope * width / 2))

    return {"tercet": partial(tercet.binned_trapezoid, y, x, edges), "SciPy": by_differences}


def groups(rows: int, count: int, is_scattered: bool) -> Calls:
    labels = rng.integers(count, size=rows)
    table = pd.DataFrame({"y": rng.random(rows), "x": rng.random(rows).cumsum()})
    y, x, labels = table.y.to_numpy(), table.x.to_numpy(), labels if is_scattered else np.sort(labels)

    def by_counting() -> object:
        order = labels.argsort(kind="stable") if is_scattered else slice(None)
        heights, own = y[order], labels[order]
        return (
            np.bincount(own[1:], (own[1:] == own[:-1]) * np.diff(x[order]) * (heights[1:] + heights[:-1])) / 2
        )

    def by_shifting() -> object:
        last = table.groupby(labels).shift()
        return ((table.x - last.x) * (table.y + last.y)).groupby(labels).sum() / 2

    return {
        "tercet": partial(tercet.grouped_trapezoid, y, x, labels),
        "NumPy": by_counting,
        "pandas": by_shifting,
    }


RACES: dict[str, Callable[[], Calls]] = {
    "cdist 2048 × 2048 × 128": partial(norms, (2048, 128), (2048, 128)),
    "cdist 2048 × 2048 × 128, in 8 tight clusters": partial(norms, (2048, 128), (2048, 128), clusters=8),
    "cdist 2048 × 2048 × 128, float64": partial(norms, (2048, 128), (2048, 128), dtype="f8"),
    "cdist 2048 × 2048 × 768": partial(norms, (2048, 768), (2048, 768)),
    "cdist 900 × 1100 × 3072": partial(norms, (900, 3072), (1100, 3072)),
    "cdist 4096 × 4096 × 3": partial(norms, (4096, 3), (4096, 3)),
    "cdist 1 × 500,000 × 128": partial(norms, (1, 128), (500_000, 128)),
    "cdist 256 batches of 64 × 64 × 32": partial(norms, (256, 64, 32), (256, 64, 32)),
    "cdist 3 × 2 × 2, float64": partial(norms, (3, 2), (2, 2), dtype="f8"),
    **{
        f"cdist 1024 × 1024 × 128, p={p}": partial(norms, (1024, 128), (1024, 128), p)
        for p in (1, 1.7, 3, np.inf)
    },
    "cosine 2048 × 2048 × 128": partial(named, "cosine", 2048, 128),
    "canberra 1024 × 1024 × 128": partial(named, "canberra", 1024, 128),
    "jensenshannon 512 × 512 × 128": partial(named, "jensenshannon", 512, 128),
    "mahalanobis 512 × 512 × 64, float64": partial(named, "mahalanobis", 512, 64, "f8"),
    "jaccard 1024 × 1024 × 1024, boolean": partial(named, "jaccard", 1024, 1024, "?"),
    "pdist 3000 × 128, float64": partial(condensed, 3000, 128),
    "nearest 100,000 in 256 × 32, k=1": partial(nearest, 100_000, 256, 32, 1),
    "within 10,000 × 10,000 × 16": partial(within, 10_000, 16, 2.5),
    "cdist 32 × 32 × 16, on tensors": small_tensors,
    **{
        f"cdist 1024 × 1024 × 128, p={p}, with gradients": partial(gradients, "cdist", 1024, 128, p)
        for p in (2, 1, 3)
    },
    "nearest 4096 in 4096 × 3, k=1, with gradients": partial(gradients, "nearest", 4096, 3, 1),
    "multinomial 1 of 128,256": partial(draws, 1, 128_256, 1),
    "multinomial 1 of 16, in 65,536 rows": partial(draws, 65_536, 16, 1),
    "multinomial 10 of 3": partial(draws, 1, 3, 10),
    "multinomial 1,000,000 of 1,000,000": partial(draws, 1, 10**6, 10**6),
    "multinomial 10,000,000 of 1000": partial(draws, 1, 1000, 10**7),
    "multinomial 1000 of 1,000,000, without replacement": partial(draws, 1, 10**6, 1000, False),
    "sample_logits 128,256, top-p": partial(tokens, 128_256, None),
    "sample_logits 128,256, top-k and top-p": partial(tokens, 128_256, 50),
    "filtered_softmax 32 × 128,256, top-p": partial(served, 32, 128_256, 0),
    "sample_logits 32 × 128,256, top-p, with logprobs": partial(served, 32, 128_256, 1),
    "sample_logits 1000 of 128,256, top-p, with logprobs": partial(served, 1, 128_256, 1000),
    "multinomial_counts 10,000,000 of 100, in 1000 rows": partial(counts, 1000, 100, 10**7),
    "resample 100,000": partial(resampling, 100_000),
    "trapezoid 2²⁵ with dx": partial(integral, "trapezoid", (1 << 25,), 0, has_x=False),
    "trapezoid 2²⁴ with x, float64": partial(integral, "trapezoid", (1 << 24,), 0, "f8"),
    "trapezoid 4096 × 4096 with x, first axis": partial(integral, "trapezoid", (4096, 4096), 0),
    "trapezoid 4096 × 4096 with x, last axis": partial(integral, "trapezoid", (4096, 4096), 1),
    "cumulative_trapezoid 2²³ with x, float64": partial(
        integral, "cumulative_trapezoid", (1 << 23,), 0, "f8"
    ),
    "binned_trapezoid 10⁷ in 1000 bins, float64": partial(bins, 10**7, 1000),
    "grouped_trapezoid 2·10⁶ in 50,000 groups, float64": partial(groups, 2 * 10**6, 50_000, False),
    "grouped_trapezoid 2·10⁶ in 50,000 scattered groups, float64": partial(groups, 2 * 10**6, 50_000, True),
    "simpson 2²³ with x, float64": partial(integral, "simpson", (1 << 23,), 0, "f8"),
    "cumulative_simpson 1024 × 4097 with x, float64": partial(
        integral, "cumulative_simpson", (1024, 4097), 1, "f8"
    ),
}
