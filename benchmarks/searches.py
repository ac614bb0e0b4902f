"""Searches of embeddings and of points. A function pays for what it builds, and an index does not."""

from collections.abc import Callable
from functools import partial

import faiss
import napf
import numkong
import numpy as np
import pykdtree.kdtree
import scipy.spatial
import torch
import vesin
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import safe_open
from workloads import Calls, normal, rng

import tercet


def token_embeddings() -> NDArray:
    """distilgpt2's, 50,257 × 768, in a random order."""
    with safe_open(hf_hub_download("distilbert/distilgpt2", "model.safetensors"), "np") as file:
        return rng.permutation(file.get_tensor("transformer.wte.weight"))


# The first 1000 rows of each are queries.
EMBEDDINGS = {
    "49,257 tokens × 768": token_embeddings,
    "100,000 × 128": partial(normal, 101_000, 128),
    "1,000,000 × 128": partial(normal, 1_001_000, 128),
}


def normalised(rows: NDArray) -> NDArray:
    copy = rows.copy()
    faiss.normalize_L2(copy)
    return copy


def filled(rows: NDArray, layout: str = "Flat", metric: int = faiss.METRIC_L2) -> faiss.Index:
    index = faiss.index_factory(rows.shape[1], layout, metric)
    index.train(rows[:20_000])
    index.add(rows)
    return index


def ours(is_kept: bool, x: NDArray, y: NDArray, k: int, **options: str) -> Callable[[], object]:
    if is_kept:
        return partial(tercet.Index(y, **options).nearest, x, k)
    return partial(tercet.nearest, x, y, k, **options)


def embeddings(is_kept: bool, queries: int, data: str, metric: str, k: int) -> Calls:
    x, y = np.split(EMBEDDINGS[data](), [1000])
    calls = {"tercet": ours(is_kept, x[:queries], y, k, metric=metric)}
    if metric == "cosine":  # the peers aren't charged for this
        x, y = normalised(x), normalised(y)
    x, is_euclidean = x[:queries], metric == "euclidean"
    flat = filled(y, metric=faiss.METRIC_L2 if is_euclidean else faiss.METRIC_INNER_PRODUCT)
    calls["faiss"] = partial(flat.search, x, k)
    if is_kept and metric != "dot":
        calls["faiss's Panorama"] = partial(filled(y, f"PCA{y.shape[1]},FlatL2Panorama8_512").search, x, k)
    if queries < 100:
        bias = np.einsum("ij,ij->i", y, y) / 2 if is_euclidean else np.float32(0)
        calls["NumPy"] = lambda: np.argpartition(bias - x @ y.T, k)[:, :k]
    return calls


def masked(share: float) -> Calls:
    x, y = np.split(token_embeddings(), [1])
    mask, flat = rng.random(len(y)) < share, filled(y)
    selector = faiss.IDSelectorBitmap(np.packbits(mask, bitorder="little"))
    return {
        "tercet": partial(tercet.Index(y).nearest, x, 10, y_mask=mask),
        "faiss": partial(flat.search, x, 10, params=faiss.SearchParameters(sel=selector)),
    }


def near_duplicates(rows: int, radius: float) -> Calls:
    y = normalised(token_embeddings()[:rows])
    return {
        "tercet": partial(tercet.within, y, None, radius, metric="cosine"),
        "faiss": partial(filled(y, metric=faiss.METRIC_INNER_PRODUCT).range_search, y, 1 - radius),
    }


def terrain(rows: int) -> NDArray:
    """A noisy surface away from the origin, as a scanner gives it."""
    east, north = rng.uniform(0, 10, (2, rows))
    return (np.c_[east, north, np.sin(east) * np.cos(north)] + rng.normal(100, 0.005, (rows, 3))).astype("f4")


def points(is_kept: bool, queries: int, rows: int, width: int | None, k: int) -> Calls:
    """Without a width, they lie on a surface."""
    x, y = (normal(count, width) if width else terrain(count) for count in (queries, rows))
    threads = tercet.get_num_threads()
    workers = threads if queries > 1000 else 1  # their threads start anew for each call

    def peer(build: Callable, search: Callable) -> Callable[[], object]:
        return partial(search, build(y)) if is_kept else lambda: search(build(y))

    return {
        "tercet": ours(is_kept, x, y, k),
        "SciPy's k-d tree": peer(scipy.spatial.KDTree, lambda tree: tree.query(x, k, workers=workers)),
        "pykdtree": peer(pykdtree.kdtree.KDTree, lambda tree: tree.query(x, k)),
        "nanoflann": peer(partial(napf.KDT, nthread=threads), lambda tree: tree.knn_search(x, k, workers)),
    }


def radius_graph(atoms: int, is_periodic: bool) -> Calls:
    """A gas with one atom in each unit of volume, and 30 within the radius."""
    side, radius = np.cbrt(atoms), np.cbrt(30 / (4 / 3 * np.pi))
    y, boxsize = side * rng.random((atoms, 3)), side if is_periodic else None

    def by_scipy() -> object:
        tree = scipy.spatial.KDTree(y, boxsize=boxsize)
        return tree.sparse_distance_matrix(tree, radius, output_type="ndarray")

    cells = vesin.NeighborList(cutoff=radius, full_list=True)
    return {
        "tercet": partial(tercet.within, y, None, radius, boxsize=boxsize),
        "SciPy's k-d tree": by_scipy,
        "vesin": partial(cells.compute, y, np.diag([side] * 3), is_periodic, "ijd"),
    }


def paired(rows: int, width: int) -> Calls:
    x, y = normal(2, rows, width)
    return {
        "tercet": partial(tercet.paired, x, y),
        "NumPy": lambda: np.linalg.norm(x - y, axis=1),
        "NumKong": partial(numkong.euclidean, x, y),
        "PyTorch": partial(torch.pairwise_distance, *map(torch.tensor, (x, y))),
    }


def name(group: str, is_kept: bool, queries: int, rows: str, k: int) -> str:
    return f"{group}: {'Index' if is_kept else 'nearest'}, {queries:,} in {rows}, k={k}"


TOKENS, NORMAL, MILLION = EMBEDDINGS
RACES: dict[str, Callable[[], Calls]] = {
    **{
        name("embeddings", is_kept, queries, f"{data}, {metric}", k): partial(
            embeddings, is_kept, queries, data, metric, k
        )
        for is_kept, queries, data, metric, k in [
            (False, 1000, NORMAL, "euclidean", 10),
            (False, 1000, TOKENS, "cosine", 10),
            (False, 1000, TOKENS, "dot", 10),
            (False, 1000, TOKENS, "euclidean", 100),
            (False, 1, TOKENS, "cosine", 10),
            (True, 1000, NORMAL, "euclidean", 10),
            (True, 1000, TOKENS, "cosine", 10),
            (True, 16, TOKENS, "cosine", 10),
            (True, 1, TOKENS, "cosine", 10),
            (True, 1, TOKENS, "euclidean", 10),
            (True, 1, MILLION, "euclidean", 10),
        ]
    },
    "embeddings: Index, 1 in a tenth of 50,256 tokens × 768, k=10": partial(masked, 0.1),
    "embeddings: within, 20,000 tokens × 768, cosine": partial(near_duplicates, 20_000, 0.2),
    **{
        name("points", is_kept, queries, f"{rows:,} × {width or '3, on a surface'}", k): partial(
            points, is_kept, queries, rows, width, k
        )
        for is_kept, queries, rows, width, k in [
            (False, 10_000, 20_000, 3, 16),
            (False, 100_000, 200_000, None, 1),
            (False, 10_000, 200_000, 6, 8),
            (True, 100_000, 1_000_000, 3, 8),
            (True, 200, 500_000, None, 1),
            (True, 1, 500_000, 2, 4),
        ]
    },
    "points: within, 100,000 × 3, float64": partial(radius_graph, 100_000, False),
    "points: within, 100,000 × 3, float64, periodic": partial(radius_graph, 100_000, True),
    "points: paired, 100,000 × 128": partial(paired, 100_000, 128),
}
