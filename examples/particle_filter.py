"""Finds an aircraft's position from its height above a known terrain, with a particle filter, and plots it.

Many places have the same height, so the belief starts with many peaks. The flight is made up.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import tercet

PARTICLES, STEPS, LENGTH = 20_000, 60, 100
DRIFT, NOISE = 0.2, 0.7


def terrain(position: NDArray) -> NDArray:
    return 2 * np.sin(position / 2) + np.sin(position / 7) + 0.5 * np.cos(position * 1.3)


def main(path: Path) -> None:
    rng = np.random.default_rng(0)
    flight = 15 + np.cumsum(1 + DRIFT * rng.standard_normal(STEPS))
    readings = terrain(flight) + NOISE * rng.standard_normal(STEPS)

    particles, beliefs = rng.uniform(0, LENGTH, PARTICLES), []
    for step, reading in enumerate(readings):
        particles += 1 + DRIFT * rng.standard_normal(PARTICLES)
        weights = np.exp(-0.5 * ((terrain(particles) - reading) / NOISE) ** 2)
        particles = particles[tercet.resample(weights, PARTICLES, seed=1, step=step)]
        beliefs.append(np.histogram(particles, 200, (0, LENGTH))[0])
    print(f"at {flight[-1]:.1f} km; estimated {np.median(particles):.1f} km")

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    extent = (-0.5, STEPS - 0.5, 0, LENGTH)
    axes.imshow(np.sqrt(beliefs).T, "Blues", aspect="auto", origin="lower", extent=extent)
    axes.plot(flight, ".", color="darkorange", markersize=3, label="true position")
    axes.set(xlabel="reading", ylabel="position (km)", title="Where the particles are after each reading")
    axes.legend(loc="lower right")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    main(Path("build/particle_filter.png"))
