"""A primitive that stands for a Python function of arrays, and whose every derivative is again one.

The function is traced only if its values are needed, and then with 64-bit types, whatever the program has.
So reverse mode, which only transposes a tangent, never sees a formula.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .versions import enable_x64

Function = Callable[..., Sequence[Any]]
# Takes the inputs, with None for those that are asked for, and the results' cotangents. Gives theirs.
Transpose = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]

_PRIMITIVE = Primitive("tercet_derivative")
_PRIMITIVE.multiple_results = True


def deferred(
    function: Function, inputs: Sequence[Any], like: Sequence[Any], transpose: Transpose | None = None
) -> list[Any]:
    """`function(*inputs)`, whose results have the shapes, types and shardings of `like`."""
    return _PRIMITIVE.bind(*like, *inputs, count=len(like), function=function, transpose=transpose)


@_PRIMITIVE.def_impl
def _evaluate(*arguments: Any, count: int, function: Function, transpose: Any) -> Sequence[Any]:
    with enable_x64(True):
        return function(*map(jnp.asarray, arguments[count:]))


@_PRIMITIVE.def_abstract_eval
def _types(*arguments: Any, count: int, **_: Any) -> Sequence[Any]:
    return arguments[:count]


def _lower(context: Any, *arguments: Any, **parameters: Any) -> Any:
    with enable_x64(True):
        return mlir.lower_fun(partial(_evaluate, **parameters))(context, *arguments)


def of_some(function: Function, inputs: Sequence[Any], indices: Sequence[int]) -> Function:
    """`function`, of the inputs at `indices` alone."""

    def partly(*values: Any) -> Sequence[Any]:
        changes = dict(zip(indices, values, strict=True))
        return list(function(*(changes.get(index, value) for index, value in enumerate(inputs))))

    return partly


def pushed_forward(function: Function, moving: Sequence[int]) -> Function:
    """The results' tangents, as a function of the inputs and then of the tangents of those that move."""

    def tangents(*arguments: Any) -> Sequence[Any]:
        inputs, directions = arguments[: -len(moving)], arguments[-len(moving) :]
        primals = tuple(inputs[index] for index in moving)
        return jax.jvp(of_some(function, inputs, moving), primals, directions)[1]

    return tangents


def _jvp(
    arguments: Sequence[Any], tangents: Sequence[Any], *, count: int, function: Function, transpose: Any
) -> Any:
    like, inputs = arguments[:count], arguments[count:]
    results = deferred(function, inputs, like, transpose)
    moving = {
        index: tangent for index, tangent in enumerate(tangents[count:]) if type(tangent) is not ad.Zero
    }
    if not moving:
        return results, [ad.Zero(jax.typeof(result)) for result in results]
    return results, deferred(pushed_forward(function, [*moving]), [*inputs, *moving.values()], like)


def _transpose(
    cotangents: Sequence[Any], *arguments: Any, count: int, function: Function, transpose: Any
) -> list[Any]:
    if all(type(cotangent) is ad.Zero for cotangent in cotangents):
        return [None] * len(arguments)
    cotangents, inputs = [*map(ad.instantiate_zeros, cotangents)], arguments[count:]
    if transpose:
        known = [None if ad.is_undefined_primal(value) else jnp.asarray(value) for value in inputs]
        return [*[None] * count, *transpose(known, cotangents)]
    # The function is linear in these, so any point has its derivative.
    zeros = {
        index: ad.instantiate_zeros(ad.Zero(value.aval))
        for index, value in enumerate(inputs)
        if ad.is_undefined_primal(value)
    }
    asked, length = [*zeros], len(inputs)

    def pulled_back(*values: Any) -> Sequence[Any]:
        _, pull = jax.vjp(of_some(function, values[:length], asked), *(values[index] for index in asked))
        return pull(list(values[length:]))

    point = [zeros.get(index, value) for index, value in enumerate(inputs)]
    found = dict(zip(asked, deferred(pulled_back, [*point, *cotangents], [*zeros.values()]), strict=True))
    return [*[None] * count, *map(found.get, range(length))]


def _batch(
    arguments: Sequence[Any], axes: Sequence[Any], *, count: int, function: Function, transpose: Any
) -> Any:
    size = next(value.shape[axis] for value, axis in zip(arguments, axes, strict=True) if axis is not None)
    like = jax.vmap(lambda *values: values, axes[:count], axis_size=size)(*arguments[:count])
    axes = tuple(axes[count:])

    def transpose_each(known: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        found = jax.vmap(transpose, ([*axes], 0))(known, cotangents)
        return [
            value if value is None else value.sum(0) if axis is None else jnp.moveaxis(value, 0, axis)
            for value, axis in zip(found, axes, strict=True)
        ]

    each = jax.vmap(function, axes, axis_size=size)
    return deferred(each, arguments[count:], like, transpose and transpose_each), [0] * count


mlir.register_lowering(_PRIMITIVE, _lower)
ad.primitive_jvps[_PRIMITIVE] = _jvp
ad.primitive_transposes[_PRIMITIVE] = _transpose
batching.primitive_batchers[_PRIMITIVE] = _batch
