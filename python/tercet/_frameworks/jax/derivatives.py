"""The operators' derivatives in JAX. A first one in reverse mode is native; others come from the formulas."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from ..._operators import Operator, Options
from ..._operators.formula import Functions
from ..._operators.operator import wanted
from ..library import Library
from .primitive import deferred, of_some, pushed_forward
from .words import Words


class _Functions(Functions):
    def double(self, array: Any) -> Any:
        return array.astype(np.float64)

    def exact(self, array: Any) -> Any:
        return array.astype(np.float64 if jnp.issubdtype(array.dtype, jnp.floating) else np.int64)

    def constant(self, array: Any) -> Any:
        return jax.lax.stop_gradient(array)

    def take(self, array: Any, numbers: Any, axis: int) -> Any:
        return jnp.take(array, numbers, axis, mode="clip")

    def sum_at(self, values: Any, numbers: Any, count: int) -> Any:
        return jnp.zeros((*values.shape[:-1], count), values.dtype).at[..., numbers].add(values)

    def running_max(self, array: Any) -> Any:
        return jax.lax.cummax(array, array.ndim - 1)


def _result(operator: Operator, options: Options, operands: Sequence[Any], kept: Any, shape: Any) -> Any:
    """By the formula, which holds a part's values at a time, in reverse mode too."""
    formula, size = operator.formula, math.prod(shape)
    assert formula
    if size == 0:
        return jnp.zeros(shape)
    # Widened here, so that the parts' cotangents are added up in float64.
    operands = [_widened(value) for value in operands]
    step = formula.step(operands, size)

    def part(start: Any) -> Any:
        places = jnp.minimum(start + jnp.arange(step), size - 1)
        return formula.entries(_Functions(jnp), options, operands, kept, places)

    values = part(0) if step == size else jax.lax.map(jax.checkpoint(part), jnp.arange(0, size, step))
    return values.reshape(-1)[:size].reshape(shape)


def _widened(value: Any) -> Any:
    if isinstance(value, Words):
        value = jax.lax.bitcast_convert_type(value.words, value.dtype)
    return value if value is None else _Functions(jnp).exact(value)


def tangents(
    library: Library,
    operator: Operator,
    options: Options,
    operands: Sequence[Any],
    directions: Sequence[Any],
    results: Sequence[Any],
) -> list[Any]:
    """Those of `results`, for the `directions` in which the operands move."""
    moving = {index: direction for index, direction in enumerate(directions) if _moves(direction)}
    results = jax.lax.stop_gradient(list(results))
    forward, like = operator.forward or operator, results if operator.forward else results[:1]
    count = len(forward.operands)
    if operator.forward:
        moving.pop(count, None)  # The kept result follows from the operands.
    else:
        operands = [*operands, None if operator.keeps is None else results[operator.keeps]]
    library.require_gradients(forward, operands[:count], [index in moving for index in range(count)])
    zeros = [SymbolicZero(jax.typeof(result).to_tangent_aval()) for result in results]
    if not moving:
        return zeros
    leaves, tree = jax.tree.flatten(list(operands))
    places, length = [len(jax.tree.leaves(operands[:index])) for index in moving], len(leaves)
    shape, dtype = (operands[-1] if operator.forward else like[0]).shape, like[0].dtype

    def by_formula(*leaves: Any) -> list[Any]:
        values = tree.unflatten(leaves)

        def result(*inputs: Any) -> list[Any]:
            return [_result(forward, options, inputs, values[count], shape)]

        if not operator.forward:
            return [result(*values[:count])[0].astype(dtype)]
        sides = [_widened(values[index]) for index in wanted(options)]
        _, pull = jax.vjp(of_some(result, values[:count], wanted(options)), *sides)
        return [gradient.astype(dtype) for gradient in pull([_widened(values[-1])])]

    indices = [*moving]

    def natively(known: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        *inputs, kept = tree.unflatten(known[:length])
        asked = [index for index, value in zip(indices, known[length:], strict=True) if value is None]
        needs = [index in asked for index in range(count)]
        gradients = library.gradients(operator, inputs, needs, kept, cotangents[0], options)
        return [*[None] * length, *(gradients[index] for index in indices)]

    function, transpose = pushed_forward(by_formula, places), None if operator.forward else natively
    return [*deferred(function, [*leaves, *moving.values()], like, transpose), *zeros[len(like) :]]


def _moves(direction: Any) -> bool:
    is_array = direction is not None and not isinstance(direction, SymbolicZero | Words)
    return is_array and jnp.result_type(direction) != jax.dtypes.float0
