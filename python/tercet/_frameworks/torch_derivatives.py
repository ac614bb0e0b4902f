"""The operators' derivatives in PyTorch: of any order, in reverse and forward mode."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._operators import Operator, Options
from .._operators.operator import wanted
from .library import Library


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


def save(
    library: Library, operator: Operator, ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]
) -> None:
    operands, ctx.options = operator.split(inputs)
    saved = (*operands, None if operator.keeps is None else output[operator.keeps])
    ctx.save_for_backward(*saved)
    ctx.result = library.spec(output[0]), len(output)
    if forward_ad._current_level >= 0 and hasattr(ctx, "save_for_forward"):
        ctx.save_for_forward(*saved)


def backward(library: Library, operator: Operator, ctx: Any, upstream: Sequence[Any]) -> tuple[Any, ...]:
    *operands, kept = ctx.saved_tensors
    needs = ctx.needs_input_grad[: len(operands)]
    gradients: list[Any]
    if all(gradient is None for gradient in upstream):
        gradients = [None] * len(operands)
    elif operator.forward:
        directions = zip(wanted(ctx.options), upstream, strict=True)
        moving = {index: direction for index, direction in directions if direction is not None}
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
    *inputs, kept, _ = operands
    library.require_gradients(forward, inputs, needs)
    assert forward.parts

    def replaced(values: Sequence[Any], changes: dict[int, Any]) -> list[Any]:
        return [changes.get(index, value) for index, value in enumerate(values)]

    def derivative(variables: dict[int, Any], part: Callable[..., Any]) -> Any:
        *inputs, _, upstream = replaced(operands, variables)
        gradients = torch.func.grad(lambda moved: part(replaced(inputs, moved), upstream))(
            {index: inputs[index] for index in directions}
        )
        return sum((gradients[index] * direction).sum() for index, direction in directions.items())

    variables = {index: value.double() for index, value in enumerate(operands) if needs[index]}
    totals: dict[int, Any] = dict.fromkeys(variables, 0)
    for part in forward.parts(torch, inputs, kept, options):
        totals = {
            index: totals[index] + share
            for index, share in torch.func.grad(derivative)(variables, part).items()
        }
    return [totals[index].to(value.dtype) if needs[index] else None for index, value in enumerate(operands)]


def jvp(library: Library, operator: Operator, ctx: Any, *tangents: Any) -> tuple[Any, ...]:
    """PyTorch turns forward mode off here, so that an outer `jvp` would take the result for a constant."""
    with forward_ad._set_fwd_grad_enabled(True):
        saved = [
            value if value is None else forward_ad.unpack_dual(value).primal for value in ctx.saved_tensors
        ]
        return _tangents(library, operator, ctx, saved, tangents)


def _tangents(
    library: Library, operator: Operator, ctx: Any, saved: Sequence[Any], tangents: Sequence[Any]
) -> tuple[Any, ...]:
    """A result's tangent is a Hessian product with respect to its upstream gradient."""
    *operands, kept = saved
    (result, count), options = ctx.result, ctx.options
    moving = {index: tangent for index, tangent in enumerate(tangents) if tangent is not None}
    if operator.forward is None:
        library.require_gradients(operator, operands, [index in moving for index in range(len(operands))])
        upstream = operands[0].new_zeros(result.shape, dtype=getattr(torch, result.dtype))
        needs = [False] * (len(operands) + 1) + [True]
        return (
            _hvp(library, operator, [*operands, kept, upstream], needs, moving, options)[-1],
            *[None] * (count - 1),
        )
    changed, indices = moving.pop(len(operands) - 1, None), wanted(options)
    moving.pop(len(operands) - 2, None)  # The kept result follows from the operands.
    dtype, needs = getattr(torch, result.dtype), [index in indices for index in range(len(operands))]
    hvp = _hvp(library, operator.forward, operands, needs, moving, options) if moving else None
    adjoints = None if changed is None else library.apply(operator, [*operands[:-1], changed], options)
    return tuple(
        (hvp[index].to(dtype) if hvp else 0) + (adjoints[place] if adjoints else 0)
        for place, index in enumerate(indices)
    )
