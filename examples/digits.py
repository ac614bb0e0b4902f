"""Search, sampling and integration on handwritten digits (Alpaydin and Kaynak, UCI, CC BY 4.0)."""

import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.spatial import distance
from sklearn.datasets import load_digits
from sklearn.metrics import roc_curve
from sklearn.neighbors import NearestNeighbors

import tercet


def milliseconds(call: Callable[[], object]) -> float:
    time.sleep(0.15)  # the last contender's threads may still be spinning
    return min(timeit.repeat(call, number=1, repeat=20)) * 1e3


def race(ours: Callable[[], object], peer: str, theirs: Callable[[], object]) -> None:
    own, other = milliseconds(ours), milliseconds(theirs)
    print(f"  tercet {own:.3g} ms, {peer} {other:.3g} ms: {other / own:.1f}x")


def seed_k_means(images: NDArray, k: int) -> NDArray:
    """k-means++: each centre is drawn in proportion to its squared distance from the centres so far."""
    chosen = [int(tercet.multinomial(np.ones(len(images)), 1, seed=0)[0])]
    for step in range(1, k):
        gaps = tercet.cdist(images, images[chosen]).min(axis=1)
        chosen.append(int(tercet.multinomial(gaps**2, 1, seed=0, step=step)[0]))
    return images[chosen]


def main(plot: Path) -> None:
    print("tercet {version}, SIMD level {simd}, {threads} threads".format(**tercet.info()))
    images, labels = load_digits(return_X_y=True)
    known, unknown = images[:1000], images[1000:]
    known_labels, unknown_labels = labels[:1000], labels[1000:]

    index = tercet.Index(known[:500])
    index.add(known[500:])
    closest = index.nearest(unknown).indices[:, 0]
    accuracy = (known_labels[closest] == unknown_labels).mean()
    print(f"Index: the nearest known digit is right for {accuracy:.1%} of {len(unknown)} others")
    rivals = index.nearest(unknown[unknown_labels == 8], y_mask=known_labels != 8).indices
    rival = np.bincount(known_labels[rivals.ravel()]).argmax()
    print(f"  with the eights masked, an eight looks most like a {rival}")
    peer = NearestNeighbors(n_neighbors=1).fit(known)
    race(lambda: index.nearest(unknown), "scikit-learn", lambda: peer.kneighbors(unknown))

    distances = tercet.cdist(unknown, known)
    print(f"cdist: {distances.size:,} distances, of which the least is {distances.min():.2f}")
    race(lambda: tercet.cdist(unknown, known), "SciPy", lambda: distance.cdist(unknown, known))

    centres = seed_k_means(images, 10)
    weights = tercet.cdist(images, centres).min(axis=1) ** 2
    print(f"multinomial: ten k-means++ seeds leave a mean squared distance of {weights.mean():.1f}")
    rng = np.random.default_rng(0)
    race(
        lambda: tercet.multinomial(weights, 1, seed=0),
        "NumPy",
        lambda: rng.choice(len(weights), 1, p=weights / weights.sum()),
    )

    score = -distances[:, known_labels == 8].mean(axis=1)
    false_rate, true_rate, _ = roc_curve(unknown_labels == 8, score)
    area = tercet.trapezoid(true_rate, false_rate)
    print(f"trapezoid: the mean distance to the known eights finds eights with a ROC area of {area:.4f}")
    race(
        lambda: tercet.trapezoid(true_rate, false_rate), "NumPy", lambda: np.trapezoid(true_rate, false_rate)
    )

    figure = Figure(figsize=(9, 4), layout="constrained")
    seeds, curve = figure.subplots(1, 2)
    seeds.imshow(centres.reshape(2, 5, 8, 8).swapaxes(1, 2).reshape(16, 40), cmap="gray_r")
    seeds.set(title="k-means++ seeds", xticks=[], yticks=[])
    curve.fill_between(false_rate, true_rate, alpha=0.4)
    curve.set(
        title=f"Finding eights: area {area:.3f}", xlabel="false positive rate", ylabel="true positive rate"
    )
    plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(plot)
    print(f"saved {plot}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "build/digits.png"))
