"""Lines up two scans of a landscape by iterating closest points (ICP). The fixed scan is indexed once."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

import tercet


def register(moving: NDArray, fixed: NDArray, reach: float) -> tuple[Rotation, NDArray]:
    """The rotation, and then the shift, that bring `moving` onto `fixed`."""
    index, rotation, shift = tercet.Index(fixed), Rotation.identity(), np.zeros(3)
    for _ in range(200):
        moved = rotation.apply(moving) + shift
        partners = index.nearest(moved, radius=reach).indices[:, 0]
        # A point with nothing in reach has the partner -1, and is left out.
        source, target = moving[partners >= 0], fixed[partners[partners >= 0]]
        rotation = Rotation.align_vectors(target - target.mean(0), source - source.mean(0))[0]
        shift = target.mean(0) - rotation.apply(source.mean(0))
        if abs(rotation.apply(moving) + shift - moved).max() < 1e-5:
            break
    return rotation, shift


def scan(rng: np.random.Generator, points: int, side: float) -> NDArray:
    east, north = rng.uniform(-side / 2, side / 2, (2, points))
    return np.c_[east, north, np.sin(east) * np.cos(1.3 * north) + rng.normal(0, 0.003, points)]


def main() -> None:
    rng = np.random.default_rng(0)
    turn = Rotation.from_euler("z", 12, degrees=True)
    second = np.r_[
        scan(rng, 3000, 6), rng.uniform(3, 5, (100, 3))
    ]  # part of the ground, and a flock of birds
    rotation, shift = register(turn.inv().apply(second - [0.3, 0.2, 0.1]), scan(rng, 100_000, 10), reach=0.5)
    print(f"turned by {np.degrees(rotation.magnitude()):.0f}°, shifted by {shift.round(2)}")


if __name__ == "__main__":
    main()
