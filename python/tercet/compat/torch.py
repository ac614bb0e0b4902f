"""PyTorch's functions, with its arguments, defaults and result types."""

from typing import Any

import torch
from torch import Tensor

import tercet

from .._distance import ComputeMode
from .._frameworks import library_named

__all__ = ["cdist", "cumulative_trapezoid", "multinomial", "pdist", "trapezoid"]

# This registers `torch.ops.tercet`, without which a saved program can't load.
library_named("torch")


def cdist(
    x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: ComputeMode = "use_mm_for_euclid_dist_if_necessary"
) -> Tensor:
    """`torch.cdist`, within `tercet.cdist`'s bound in every `compute_mode`.

    >>> cdist(torch.zeros(1, 2), torch.tensor([[3.0, 4]]))
    tensor([[5.]])
    """
    _require_tensors(x1=x1, x2=x2)
    distances: Tensor = tercet.cdist(x1, x2, p, compute_mode)
    return distances if _is_autocast(distances) else _rounded(distances, x1, x2)


def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """`torch.pdist`.

    >>> pdist(torch.tensor([[0.0], [1], [5]]))
    tensor([1., 5., 4.])
    """
    _require_tensors(input=input)
    distances: Tensor = tercet.pdist(input, p)
    return distances if _is_autocast(distances) else _rounded(distances, input)


def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Any = None, dim: int = -1) -> Tensor:
    """`torch.trapezoid`.

    >>> trapezoid(torch.tensor([1, 5, 10]), dx=2)
    tensor(21.)
    """
    _require_tensors(y=y)
    return _rounded(tercet.trapezoid(y, x, dx=dx, dim=dim), y, x)


def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Any = None, dim: int = -1) -> Tensor:
    """`torch.cumulative_trapezoid`.

    >>> cumulative_trapezoid(torch.tensor([1, 5, 10]), dx=2)
    tensor([ 6., 21.])
    """
    _require_tensors(y=y)
    return _rounded(tercet.cumulative_trapezoid(y, x, dx=dx, dim=dim), y, x)


def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: torch.Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`torch.multinomial`: **without replacement by default**, as int64. The draws are tercet's.

    >>> multinomial(torch.tensor([1.0, 0, 3]), 2).sort().values
    tensor([0, 2])
    """
    _require_tensors(input=input)
    if generator is not None and not isinstance(generator, torch.Generator):
        raise TypeError(f"generator must be a torch.Generator or None, not {type(generator).__name__}")
    if out is not None:
        _require_tensors(out=out)
        if out.dtype is not torch.int64 or out.device != input.device:
            raise ValueError(f"out must be int64 on {input.device}, not {out.dtype} on {out.device}")
    drawn: Tensor = tercet.multinomial(input, num_samples, replacement, generator, dtype=torch.int64)
    return drawn if out is None else out.resize_(drawn.shape).copy_(drawn)


def _require_tensors(**arguments: Any) -> None:
    for argument, value in arguments.items():
        if not isinstance(value, Tensor):
            raise TypeError(f"{argument} must be a tensor, not {type(value).__name__}")


def _is_autocast(result: Tensor) -> bool:
    """Autocast takes distances in float32."""
    return not result.is_meta and torch.is_autocast_enabled("cuda" if result.is_cuda else "cpu")


def _rounded(result: Tensor, first: Tensor, second: Any = None) -> Tensor:
    """tercet gives float32 for half precision, which PyTorch keeps."""
    dtype = torch.promote_types(first.dtype, second.dtype) if isinstance(second, Tensor) else first.dtype
    if not dtype.is_floating_point and not dtype.is_complex:
        dtype = torch.get_default_dtype()
    return result if dtype is result.dtype or result.is_complex() != dtype.is_complex else result.to(dtype)
