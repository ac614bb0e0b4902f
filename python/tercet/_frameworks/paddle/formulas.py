"""An operator's formula in Paddle's own operations, for a static graph that can't call Python."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from ..._operators import Operator, Options, Spec
from ..._operators.formula import Functions
from ..._operators.operator import UNKNOWN
from ..library import Library


class _Functions(Functions):
    def arange(self, *bounds: int) -> Any:
        return paddle.arange(*bounds, dtype="int64")

    def number(self, value: float) -> Any:
        return paddle.full([], value, "float64")

    def double(self, array: Any) -> Any:
        return array.astype("float64")

    def exact(self, array: Any) -> Any:
        return array.astype("float64" if "FLOAT" in str(array.dtype).upper() else "int64")

    def constant(self, array: Any) -> Any:
        return array.detach()

    def take(self, array: Any, numbers: Any, axis: int) -> Any:
        return paddle.index_select(array, numbers, axis % array.ndim)

    def running_max(self, array: Any) -> Any:
        return paddle.cummax(array, -1)[0]

    def concatenate(self, arrays: Sequence[Any], axis: int) -> Any:
        return paddle.concat(arrays, axis)

    def where(self, condition: Any, *choices: Any) -> Any:
        dtype = next(choice.dtype for choice in choices if not isinstance(choice, int | float))
        arrays = [paddle.full([], c, dtype) if isinstance(c, int | float) else c for c in choices]
        return paddle.where(condition, *arrays)


def results(
    library: Library, operator: Operator, operands: Sequence[Any], options: Options, refusal: str
) -> list[Any]:
    """`refusal` has a place for the reason."""
    specs = [*map(library.spec, operands)]
    formula, known = operator.formula, [spec for spec in specs if spec]
    try:
        if formula is None or operator.outputs > 1 or any("complex" in spec.dtype for spec in known):
            raise ValueError(f"this call of {operator.name} has no formula")
        if options.get("empty", 0) != 0 or "edges" in operator.operands:
            raise ValueError("the formulas of bins and of `empty` serve only derivatives")
        if any(length is UNKNOWN or length == 0 for spec in known for length in spec.shape):
            raise ValueError("a length is unknown or 0")
        ((shape, dtype),), xp = operator.plan(specs, options), _Functions(paddle)
        values = [*map(_in_graph, operands)]
        size = math.prod(shape)
        step = formula.step(values, size)
        parts = [
            formula.entries(xp, options, values, None, xp.arange(start, min(start + step, size)))
            for start in range(0, size, step)
        ]
    except ValueError as error:
        raise ValueError(refusal.format(error)) from None
    # A run on one value checks the options.
    operator.refuse([spec and Spec((1,) * len(spec.shape), spec.dtype) for spec in specs], options)
    return [paddle.concat(parts).reshape(shape).astype(dtype)]


def _in_graph(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind == "f":
        return paddle.assign(value.astype(np.float64))
    # A constant passes through float64.
    high, low = (paddle.assign(np.asarray(half)) for half in np.divmod(value.astype(np.int64), 2**32))
    return high * paddle.full([], 2**32, "int64") + low
