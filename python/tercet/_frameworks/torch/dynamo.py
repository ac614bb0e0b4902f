"""Calls that `torch.compile` meets: in its graph if that can hold them, and otherwise outside."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._operators import OPERATORS, Operator, Options
from ..library import version_of
from .adapter import TORCH, Torch


class _InGraph(Torch):
    def is_watched(self) -> bool:
        """A graph enters forward mode without leaving a sign of it."""
        return True


_IN_GRAPH = _InGraph()


def call(name: str, operands: Sequence[Any], options: Options, out: Any) -> Sequence[Any]:
    if _fits_a_graph(OPERATORS[name], operands, options, out):
        return _inside(name, operands, options)
    return _outside(name, operands, options, out)


def _fits_a_graph(operator: Operator, operands: Sequence[Any], options: Options, out: Any) -> bool:
    """A seed of None for a single row would be drawn only once."""
    if out is not None or operator.results is None:
        return False
    if any(isinstance(value, np.ma.MaskedArray) for value in operands):
        return False
    seed = operands[operator.operands.index("seed")] if "seed" in operator.operands else None
    if seed is not None and not _is_fixed(seed):
        return False
    return not any(isinstance(value, Tensor | np.ndarray | np.generic) for value in options.values())


def _is_fixed(seed: Any) -> bool:
    if isinstance(seed, list | tuple):
        return all(_is_fixed(item) for item in seed)
    return isinstance(seed, int | Tensor | np.ndarray | np.integer)


@torch.compiler.allow_in_graph
def _inside(name: str, operands: Sequence[Any], options: Options) -> Sequence[Any]:
    """Dynamo doesn't look inside. The compiler's next stage records the operations that come of it."""
    return tuple(_IN_GRAPH.call(name, operands, options, None))


def _disable(reason: str) -> Any:
    return torch.compiler.disable(reason=reason) if version_of(torch) >= (2, 8) else torch.compiler.disable


@_disable("a graph can't hold tercet's within, out=, a generator, a masked array or an array as an option")
def _outside(name: str, operands: Sequence[Any], options: Options, out: Any) -> Sequence[Any]:
    return TORCH.call(name, operands, options, out)


@_disable("a graph can't hold tercet's Index")
def call_outside(name: str, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    return TORCH.call_outside(name, function, arguments)
