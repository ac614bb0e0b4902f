"""Paddle's static graphs, where an operator calls Python back."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle.jit.dy2static.py_layer import StaticPyLayerContext

from ..._operators import Operator, Options, Spec
from ..._operators.operator import UNKNOWN
from ..callback import CallingBack, is_called_from
from . import dynamic, formulas

# Paddle registers each Python operation under its name.
_NUMBERS = itertools.count()
_TOO_OLD = "a static graph can't call tercet, and {}; use Paddle 3.3 or later, or full_graph=False"
_SAVED = "a saved program can't call tercet, and {}; save the weights instead"


class _Static(CallingBack):
    name = "paddle"

    def owns(self, value: Any) -> bool:
        return isinstance(value, paddle.pir.Value | paddle.Tensor)

    def has_single_default(self) -> bool:
        return dynamic.LIBRARY.has_single_default()

    def operand(self, value: Any, argument: str) -> Any:
        """An operation on a layer's parameter gives its value in the graph."""
        return paddle.assign(value) if isinstance(value, paddle.Tensor) else super().operand(value, argument)

    def spec(self, array: Any) -> Spec | None:
        spec = super().spec(array)
        return spec and Spec(tuple(UNKNOWN if length < 0 else length for length in spec.shape), spec.dtype)

    def global_seed(self) -> Any:
        words = paddle.randint(0, 2**21, [3])
        return (words[0] * 2**21 + words[1]) * 2**21 + words[2]

    def apply(self, operator: Operator, operands: Sequence[Any], options: Options) -> Sequence[Any]:
        needs = [self.owns(value) and _needs_gradient(value) for value in operands]
        if operator.backward and any(needs):
            self.require_gradients(operator, operands, needs)
        if not hasattr(paddle.static, "register_op"):
            return formulas.results(self, operator, operands, options, _TOO_OLD)
        if is_called_from("paddle.jit.api", "save"):
            return formulas.results(self, operator, operands, options, _SAVED)
        if not (operator.backward and any(needs)):
            return self._call_back(operator, operands, options)
        context, places = StaticPyLayerContext(), [i for i, value in enumerate(operands) if self.owns(value)]

        def with_values(values: Sequence[Any]) -> list[Any]:
            given = dict(zip(places, values, strict=True))
            return [given.get(index, value) for index, value in enumerate(operands)]

        def forward(*values: Any) -> Any:
            results = self._call_back(operator, with_values(values), options)
            results[0].stop_gradient = False
            context.save_for_backward(*values, results[operator.keeps or 0])
            return results

        def backward(upstream: Any, *_: Any) -> Any:
            *values, kept = context.saved_tensor()
            kept = None if operator.keeps is None else kept
            gradients = self.gradients(operator, with_values(values), needs, kept, upstream, options)
            return [gradients[index] for index in places]

        inputs = [operands[index] for index in places]
        return paddle.utils.flatten(paddle.static.nn.static_pylayer(forward, inputs, backward))

    def _call_back(self, operator: Operator, operands: Sequence[Any], options: Options) -> list[Any]:
        specs = operator.plan([*map(self.spec, operands)], options)
        run, values = self.callback(operator, operands, options), [*filter(self.owns, operands)]
        eager, count = dynamic.LIBRARY, len(values)

        def infer(*_: Any) -> Any:
            shapes = [[-1 if length is UNKNOWN else length for length in spec.shape] for spec in specs]
            metas = [
                paddle.static.MetaTensor(shape=shape, dtype=getattr(paddle, spec.dtype))
                for shape, spec in zip(shapes, specs, strict=True)
            ]
            return tuple(metas) if len(metas) > 1 else metas[0]

        def compute(*tensors: Any) -> Any:
            with paddle.base.dygraph.guard():
                arrays = [eager.to_numpy(tensor, "an operand") for tensor in tensors[:count]]
                # Copies: Paddle's threads would need the GIL to free NumPy's memory, and hang.
                results = [paddle.to_tensor(np.asarray(result), place="cpu") for result in run(*arrays)]
            return tuple(results) if len(results) > 1 else results[0]

        # `register_op` is this, for functions with a fixed list of parameters.
        results = paddle._C_ops._run_python_op(
            *values,
            name=f"tercet_{operator.name}_{next(_NUMBERS)}",
            input_names=[f"operand_{index}" for index in range(len(values))],
            output_names=[f"result_{index}" for index in range(len(specs))],
            attrs={"infer_meta_fn_ptr": infer, "fn_ptr": compute},
            inplace_map={},
        )
        for result in results:
            result.stop_gradient = True
        return list(results)


def _needs_gradient(value: Any) -> bool:
    dtype = LIBRARY.type_name(value.dtype)
    return paddle.is_grad_enabled() and not value.stop_gradient and ("float" in dtype or "complex" in dtype)


LIBRARY = _Static()
