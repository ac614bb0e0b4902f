"""Dask. A call is checked at once, and becomes a graph whose tasks run the operator on blocks."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from ..._carriers import has_units, split_mask, warn_of_units, without_units
from ..._operators import OPERATORS, Operator, Options
from ..library import Library
from . import distance, integration, neighbours, sampling, series

_GRAPHS: dict[str, Any] = {
    "cdist": distance.cdist,
    "pdist": distance.pdist,
    "paired": distance.paired,
    "nearest": neighbours.nearest,
    "within": neighbours.within,
    **sampling.GRAPHS,
    "integrate": integration.integrate,
    "simpson": integration.integrate,
    **{name: partial(series.integrate, name) for name in ("binned_trapezoid", "grouped_trapezoid")},
}


def _bare(value: Any, argument: str) -> Any:
    """Without units, of which each task would warn again. A mask stays, to be honoured or refused."""
    if not isinstance(value, da.Array):
        bare, mask = split_mask(value, argument)
        return bare if mask is None else value
    if not has_units(value._meta):
        return value
    warn_of_units(argument)
    return value.map_blocks(without_units, meta=without_units(value._meta))


class Dask(Library):
    name = "dask.array"

    def owns(self, value: Any) -> bool:
        return isinstance(value, da.Array)

    def to_numpy(self, array: Any, argument: str) -> NDArray[Any]:
        raise ValueError(f"{argument} must be in memory, not a Dask array; compute it first")

    def from_numpy(self, array: NDArray[Any], like: Any = None) -> Any:
        return da.from_array(array)

    def is_recorded(self, operator: Operator | None, operands: Sequence[Any]) -> bool:
        return True

    def call(self, name: str, operands: Sequence[Any], options: Options, out: Any) -> Sequence[Any]:
        if out is not None:
            raise ValueError(
                "out= doesn't go with Dask arrays, whose results are lazy; "
                "leave it out, and write the result with dask.array.store"
            )
        for value, argument in zip(operands, OPERATORS[name].operands, strict=True):
            if self.owns(value) and any(map(math.isnan, value.shape)):
                raise ValueError(
                    f"{argument} has unknown chunk sizes, with shape {value.shape}; "
                    "call its compute_chunk_sizes() first"
                )
        operands = [*map(_bare, operands, OPERATORS[name].operands)]
        return self.apply(
            OPERATORS[name],
            operands,
            {key: value if key == "names" else _bare(value, key) for key, value in options.items()},
        )

    def apply(self, operator: Operator, operands: Sequence[Any], options: Options) -> Sequence[Any]:
        if "seed" in operator.operands or "logits" in operator.operands:
            # This fixes a fresh seed or a generator's, so that a retried task draws the same.
            operands, options = operator.prepare(self, operands, options)
        return _GRAPHS[operator.name](operands, options)

    def seed(self, seed: Any, operands: Sequence[Any], rows: tuple[int, ...] = ()) -> Any:
        return seed if rows and np.ndim(seed) else super().seed(seed, operands, rows)


LIBRARY = Dask()
