"""The operators' derivatives in PyTorch: of any order, in reverse and forward mode."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ..._operators import Operator, Options
from ..._operators.formula import Functions
from ..._operators.operator import wanted
from ..library import Library


class _Functions(Functions):
    def __init__(self, device: torch.device) -> None:
        super().__init__(torch)
        self.device = device

    def arange(self, *bounds: int) -> Tensor:
        return torch.arange(*bounds, device=self.device)

    def double(self, array: Tensor) -> Tensor:
        return array.double()

    def exact(self, array: Tensor) -> Tensor:
        return array.double() if array.is_floating_point() else array.long()

    def constant(self, array: Tensor) -> Tensor:
        return array.detach()

    def take(self, array: Tensor, numbers: Tensor, axis: int) -> Tensor:
        return array.index_select(axis, numbers)

    def take_along_axis(self, array: Tensor, indices: Tensor, axis: int) -> Tensor:
        return array.gather(axis, indices)

    def sum_at(self, values: Tensor, numbers: Tensor, count: int) -> Tensor:
        return values.new_zeros((*values.shape[:-1], count)).index_add(-1, numbers, values)

    def running_max(self, array: Tensor) -> Tensor:
        return array.cummax(-1).values


class NoGradient(torch.autograd.Function):
    """Passes on a result that has no derivative with respect to its source, and refuses to give one."""

    generate_vmap_rule = True

    @staticmethod
    def forward(result: Tensor, source: Tensor, refusal: str) -> Tensor:
        return result.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.refusal = inputs[-1]

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise ValueError(ctx.refusal)

    jvp = backward


def save(operator: Operator, ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    operands, ctx.options = operator.split(inputs)
    saved = (*operands, None if operator.keeps is None else output[operator.keeps])
    ctx.save_for_backward(*saved)
    ctx.set_materialize_grads(False)  # a tangent of zeros would pass for a request
    ctx.save_for_forward(*saved)
    ctx.shapes, ctx.dtype = [result.shape for result in output], output[0].dtype


def backward(library: Library, operator: Operator, ctx: Any, *upstream: Any) -> tuple[Any, ...]:
    *operands, kept = ctx.saved_tensors
    needs = ctx.needs_input_grad[: len(operands)]
    results = wanted(ctx.options) if operator.forward else [0]
    moving = {index: upstream[index] for index in results if upstream[index] is not None}
    gradients: list[Any]
    if not moving:
        gradients = [None] * len(operands)
    elif operator.forward:
        gradients = _hvp(library, operator.forward, operands, needs, moving, ctx.options)
    else:
        kept = None if kept is None else kept.detach()
        gradients = library.gradients(operator, operands, needs, kept, upstream[0], ctx.options)
    return (*gradients, *[None] * len(ctx.options))


def _hvp(
    library: Library,
    forward: Operator,
    operands: Sequence[Any],
    needs: Sequence[bool],
    directions: dict[int, Any],
    options: Options,
) -> list[Any]:
    """The Hessian's product with `directions`: for each operand of a backward pass that `needs` it."""
    *inputs, kept, upstream = operands
    library.require_gradients(forward, inputs, needs)
    formula, xp, size = forward.formula, _Functions(upstream.device), math.prod(upstream.shape)
    assert formula

    def replaced(changes: dict[int, Any]) -> list[Any]:
        return [changes.get(index, value) for index, value in enumerate(inputs)]

    def derivative(variables: dict[int, Any], share: Tensor, places: Tensor) -> Any:
        """`share` is the upstream gradient at `places`."""

        def weighted(moved: dict[int, Any]) -> Any:
            return (formula.entries(xp, options, replaced(variables | moved), kept, places) * share).sum()

        gradients = torch.func.grad(weighted)({index: replaced(variables)[index] for index in directions})
        return sum((gradients[index] * direction).sum() for index, direction in directions.items())

    variables = {index: value.double() for index, value in enumerate(inputs) if needs[index]}
    totals: dict[int, Any] = dict.fromkeys(variables, 0)
    step, shares = formula.step(inputs, size), []
    for part, share in enumerate(upstream.reshape(size).double().split(step)):
        places = xp.arange(part * step, part * step + len(share))
        of_variables, of_share = torch.func.grad(derivative, (0, 1))(variables, share, places)
        totals = {index: totals[index] + of_variables[index] for index in totals}
        shares.append(of_share)
    totals[len(operands) - 1] = torch.cat(shares).reshape(upstream.shape)
    return [totals[index].to(value.dtype) if needs[index] else None for index, value in enumerate(operands)]


def jvp(library: Library, operator: Operator, ctx: Any, *tangents: Any) -> tuple[Any, ...]:
    """PyTorch turns forward mode off here, so that an outer `jvp` would take the result for a constant."""
    with forward_ad._set_fwd_grad_enabled(True):
        saved = [
            value if value is None else forward_ad.unpack_dual(value, level=0).primal
            for value in ctx.saved_tensors
        ]
        return _tangents(library, operator, ctx, saved, tangents)


def _tangents(
    library: Library, operator: Operator, ctx: Any, saved: Sequence[Any], tangents: Sequence[Any]
) -> tuple[Any, ...]:
    """A result's tangent is a Hessian product with respect to its upstream gradient."""
    *operands, kept = saved
    dtype, options = ctx.dtype, ctx.options
    moving = {index: tangent for index, tangent in enumerate(tangents) if tangent is not None}
    if operator.forward is None:
        library.require_gradients(operator, operands, [index in moving for index in range(len(operands))])
        upstream = operands[0].new_zeros(ctx.shapes[0], dtype=dtype)
        needs = [False] * (len(operands) + 1) + [True]
        return (
            _hvp(library, operator, [*operands, kept, upstream], needs, moving, options)[-1],
            *[None] * (operator.outputs - 1),
        )
    changed, indices = moving.pop(len(operands) - 1, None), wanted(options)
    moving.pop(len(operands) - 2, None)  # The kept result follows from the operands.
    needs = [index in indices for index in range(len(operands))]
    hvp = _hvp(library, operator.forward, operands, needs, moving, options) if moving else None
    adjoints = None
    if changed is not None:
        found = library.apply(operator, [*operands[:-1], changed], options)
        adjoints = dict(zip(indices, found, strict=True))
    parts: list[Any] = [part for part in (hvp, adjoints) if part]
    zeros = [operands[0].new_zeros(shape, dtype=dtype) for shape in ctx.shapes]
    return tuple(
        sum((part[index].to(dtype) for part in parts if index in indices), zero)
        for index, zero in enumerate(zeros)
    )
