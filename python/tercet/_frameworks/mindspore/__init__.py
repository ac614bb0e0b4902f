"""MindSpore, in PyNative mode."""

from collections.abc import Sequence
from typing import Any

import mindspore
import numpy as np
from numpy.typing import NDArray

from ..._operators import Operator, Options
from ..library import Library, on_another_device, require_version

require_version(mindspore, (2, 9))

from mindspore.common.seed import _get_graph_seed, _get_op_seed, _update_seeds  # noqa: E402
from mindspore.graph.api import _pynative_executor  # noqa: E402

# Its multiples lie far apart.
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


class MindSpore(Library):
    name = "mindspore"

    def owns(self, value: Any) -> bool:
        return isinstance(value, mindspore.Tensor)

    def to_numpy(self, array: Any, argument: str) -> NDArray[Any]:
        if array.device != "CPU":
            raise on_another_device(argument, array.device)
        return np.asarray(array.asnumpy())

    def from_numpy(self, array: NDArray[Any], like: Any = None) -> Any:
        return mindspore.Tensor.from_numpy(array)

    def global_seed(self, stream: int = 0) -> int:
        """What `mindspore.set_seed` was given, and a counter that it resets. Each stream has its own."""
        if mindspore.get_seed() is None:
            return super().global_seed()
        seed, counter = _get_graph_seed(None, f"tercet_{stream}")
        return (int(seed) << 32 | int(counter)) ^ (stream * _GOLDEN_RATIO % 2**64)

    def new_stream(self) -> int:
        """For an operation of a graph, whose threads keep no order among operations."""
        stream = int(_get_op_seed(1, "tercet_streams"))
        _update_seeds(1, "tercet_streams")
        return stream

    def is_recorded(self, operator: Operator | None, operands: Sequence[Any]) -> bool:
        if not (operator and operator.variables and _pynative_executor.requires_grad()):
            return False
        return any(self.owns(value) and value._requires_grad for value in operands)

    def apply(self, operator: Operator, operands: Sequence[Any], options: Options) -> Sequence[Any]:
        return _Function.apply(operator, options, *operands)


class _Function(mindspore._Function):
    @staticmethod
    def forward(ctx: Any, operator: Operator, options: Options, *operands: Any) -> Any:
        results = LIBRARY.run(operator, operands, options)
        ctx.call = operator, options
        ctx.save_for_backward(*operands, None if operator.keeps is None else results[operator.keeps])
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> Any:
        (operator, options), (*operands, kept) = ctx.call, ctx.saved_tensors
        floats = [spec is not None and "float" in spec.dtype for spec in map(LIBRARY.spec, operands)]
        needs = [need and is_float for need, is_float in zip(ctx.needs_input_grad[2:], floats, strict=True)]
        return None, None, *LIBRARY.gradients(operator, operands, needs, kept, upstream[0], options)


LIBRARY = MindSpore()
