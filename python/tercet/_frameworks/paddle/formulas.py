"""Before Paddle 3.3, a static graph can't call Python. It gets an operator's formula, in Paddle's operations."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from ..._operators import Operator, Options
from ..._operators.formula import Functions
from ..._operators.operator import UNKNOWN
from ..library import Library


class _Functions(Functions):
    def arange(self, *bounds: int) -> Any:
        return paddle.arange(*bounds, dtype="int64")

    def double(self, array: Any) -> Any:
        return array.astype("float64")

    def exact(self, array: Any) -> Any:
        return array.astype("float64" if "FLOAT" in str(array.dtype).upper() else "int64")

    def constant(self, array: Any) -> Any:
        return array.detach()

    def take_rows(self, matrix: Any, numbers: Any) -> Any:
        return paddle.index_select(matrix, numbers)

    def running_max(self, array: Any) -> Any:
        return paddle.cummax(array, -1)[0]

    def concatenate(self, arrays: Sequence[Any], axis: int) -> Any:
        return paddle.concat(arrays, axis)

    def where(self, condition: Any, *choices: Any) -> Any:
        dtype = next(choice.dtype for choice in choices if not isinstance(choice, int | float))
        arrays = [paddle.full([], c, dtype) if isinstance(c, int | float) else c for c in choices]
        return paddle.where(condition, *arrays)


def results(library: Library, operator: Operator, operands: Sequence[Any], options: Options) -> list[Any]:
    specs = [*map(library.spec, operands)]
    formula, known = operator.formula, [spec for spec in specs if spec]
    try:
        if formula is None or operator.outputs > 1 or any("complex" in spec.dtype for spec in known):
            raise ValueError(f"this call of {operator.name} has no formula")
        if any(length is UNKNOWN or length == 0 for spec in known for length in spec.shape):
            raise ValueError("a length is unknown or 0")
        operator.refuse(specs, options)
        ((shape, dtype),), xp = operator.plan(specs, options), _Functions(paddle)
        values = [*map(_in_graph, operands)]
        size = math.prod(shape)
        step = formula.step(values, size)
        parts = [
            formula.entries(xp, options, values, None, xp.arange(start, min(start + step, size)))
            for start in range(0, size, step)
        ]
    except ValueError as error:
        raise ValueError(
            f"a static graph of Paddle {paddle.__version__} can't call tercet, and {error}; "
            "use Paddle 3.3 or later, or full_graph=False"
        ) from None
    return [paddle.concat(parts).reshape(shape).astype(dtype)]


def _in_graph(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return paddle.assign(value.astype(np.float64 if value.dtype.kind == "f" else np.int64))
