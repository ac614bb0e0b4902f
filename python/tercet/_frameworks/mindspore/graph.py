"""MindSpore's graph mode, which compiles a function's source, and can't read tercet's.

So it is given a short form of each function instead. While that compiles, the real function runs once on the
tensors' shapes and types, and what comes of it is an operation that calls the operator back.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import mindspore
import numpy as np
from mindspore import ops
from mindspore.graph._parse.resources import convert_object_map

from ..._operators import Operator, Options, Spec
from ..callback import CallingBack, is_called_from
from . import LIBRARY as EAGER

# A `bprop` has a fixed list of parameters, so every operation takes as many inputs as the widest operator.
_INPUTS = 8


@dataclass(frozen=True)
class _Slot:
    """Stands for a tensor, by its place among the call's arguments. A fresh seed has no place."""

    place: int | None
    shape: tuple[int, ...]
    dtype: Any

    @property
    def is_inexact(self) -> bool:
        name = LIBRARY.type_name(self.dtype)
        return "float" in name or "complex" in name


class _Graph(CallingBack):
    name = "mindspore"

    def owns(self, value: Any) -> bool:
        return isinstance(value, _Slot)

    def global_seed(self) -> Any:
        return _Slot(None, (), np.dtype(np.uint64))

    def apply(self, operator: Operator, operands: Sequence[Any], options: Options) -> Sequence[Any]:
        """For each result: the operation, its inputs' places, its results' shapes, and which one it is."""
        if is_called_from("mindspore.train.serialization", "export"):
            raise ValueError(
                "tercet's operators call Python, which an exported graph can't hold; save a checkpoint"
            )
        operands = [*map(_constant_if_empty, operands)]
        specs = operator.plan([*map(self.spec, operands)], options)
        run, slots = self.callback(operator, operands, options), [*filter(self.owns, operands)]
        places = tuple(slot.place for slot in slots if slot.place is not None)
        stream = EAGER.new_stream() if len(places) < len(slots) else 0

        def forward(*arrays: Any) -> Sequence[Any]:
            given = iter(arrays)
            return run(*(EAGER.global_seed(stream) if slot.place is None else next(given) for slot in slots))

        operation = _custom(
            forward, _INPUTS, specs, operator.backward and _bprop(operator, operands, options)
        )
        if stream:
            operation.add_prim_attr("side_effect_hidden", True)  # or equal draws would be merged
        return [(operation, places, tuple(spec.shape for spec in specs), at) for at in range(len(specs))]


def _constant_if_empty(value: Any) -> Any:
    """A callback can't take an empty tensor."""
    if not LIBRARY.owns(value) or math.prod(value.shape):
        return value
    return np.empty(value.shape, LIBRARY.type_name(value.dtype).replace("bfloat16", "float32"))


def _custom(function: Callable[..., Sequence[Any]], inputs: int, specs: Sequence[Spec], bprop: Any) -> Any:
    """Its results are flat and never empty, since MindSpore replaces the shapes of scalars."""

    def tercet(*arrays: Any) -> tuple[Any, ...]:
        results = zip(function(*arrays), specs, strict=True)
        return tuple(np.ravel(result) if result.size else np.zeros(1, spec.dtype) for result, spec in results)

    shapes = tuple((max(1, math.prod(spec.shape)),) for spec in specs)
    dtypes = tuple(getattr(mindspore, spec.dtype) for spec in specs)
    return ops.Custom(tercet, shapes, dtypes, "pyfunc", bprop).add_prim_attr("inputs_num", inputs)


def _bprop(operator: Operator, operands: Sequence[Any], options: Options) -> Callable[..., Any]:
    """It can't tell which gradients are wanted. So each tensor has a backward pass of its own, or one that
    fails, and the compiler drops those that nothing uses."""
    indices = [index for index, value in enumerate(operands) if LIBRARY.owns(value)]
    passes = tuple(_backward(operator, operands, options, index) for index in indices)
    are_floats = tuple(operands[index].is_inexact for index in indices)
    count, kept = len(indices), operator.keeps or 0

    def bprop(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any, out: Any, dout: Any) -> Any:
        inputs = (a, b, c, d, e, f, g, h)
        gradients: Any = ()
        for i in range(_INPUTS):
            tensor = inputs[i]
            if i < count and are_floats[i]:
                flat = passes[i](a, b, c, d, e, f, g, h, out[kept], dout[0])[0]
                gradients += (flat.reshape(tensor.shape).astype(tensor.dtype),)
            else:
                gradients += (ops.zeros_like(tensor),)
        return gradients

    return bprop


def _backward(operator: Operator, operands: Sequence[Any], options: Options, index: int) -> Any:
    assert operator.backward
    options, given = options | {"wanted": 1 << index}, [*map(LIBRARY.spec, operands)]
    specs, shape = operator.backward.plan(given, options), operator.plan(given, options)[0].shape
    try:
        LIBRARY.require_gradients(operator, operands, [other == index for other in range(len(operands))])
    except (TypeError, ValueError) as error:
        return _custom(partial(_fail, f"{error}"), _INPUTS + 2, specs, _second_order)
    count = sum(map(LIBRARY.owns, operands))
    run = LIBRARY.callback(operator.backward, [*operands, operands[index], operands[index]], options)

    def backward(*arrays: Any) -> Sequence[Any]:
        kept, upstream = (flat[: math.prod(shape)].reshape(shape) for flat in arrays[_INPUTS:])
        return run(*arrays[:count], None if operator.keeps is None else kept, upstream)

    return _custom(backward, _INPUTS + 2, specs, _second_order)


def _second_order(
    a: Any,
    b: Any,
    c: Any,
    d: Any,
    e: Any,
    f: Any,
    g: Any,
    h: Any,
    kept: Any,
    upstream: Any,
    out: Any,
    dout: Any,
) -> NoReturn:
    raise ValueError(
        "tercet has second derivatives and forward mode in PyTorch and JAX, but not in mindspore"
    )


def _shaped(flat: Any, shape: tuple[int, ...]) -> Any:
    return (flat[:0] if 0 in shape else flat).reshape(shape)


def _fail(message: str, *_: Any) -> NoReturn:
    raise ValueError(message)


class _Plan(ops.PrimitiveWithInfer):
    """A constant expression that also sees the shapes and types of tensors."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(f"tercet_{function.__name__}")
        self.function = function
        self.set_const_prim(True)
        self.add_prim_attr("constexpr_prim", True)
        self.add_prim_attr("forbid_reuse_result", True)

    def __infer__(self, names: Any, *given: Any) -> dict[str, Any]:
        values = [*map(_value, range(len(given)), given)]
        count = len(values) - len(names["value"])
        planned = self.function(*values[:count], **dict(zip(names["value"], values[count:], strict=True)))
        results = [planned] if type(planned) is tuple else planned
        return {"dtype": None, "shape": None, "value": (*results[0][:3], tuple(each[3] for each in results))}


def _value(place: int, given: dict[str, Any]) -> Any:
    if isinstance(given["dtype"], mindspore.dtype.TensorType):
        if min(given["shape"], default=0) < 0:
            raise ValueError("in MindSpore's graph mode, tercet needs tensors whose shapes are known")
        return _Slot(place, tuple(given["shape"]), given["dtype"].element_type())
    if _holds_tensor(given["dtype"]):
        raise TypeError("in MindSpore's graph mode, tercet takes no sequence of tensors; stack them into one")
    if _is_variable(given["dtype"], given["value"]):
        raise TypeError(
            "in MindSpore's graph mode, tercet takes constants and tensors, but no mutable number"
        )
    return given["value"]


def _holds_tensor(dtype: Any) -> bool:
    is_sequence = isinstance(dtype, list | tuple)
    return any(map(_holds_tensor, dtype)) if is_sequence else isinstance(dtype, mindspore.dtype.TensorType)


def _is_variable(dtype: Any, value: Any) -> bool:
    if isinstance(dtype, list | tuple) and value is not None:
        return any(map(_is_variable, dtype, value))
    return value is None and dtype is not None and dtype != mindspore.dtype.type_none


def compile_as(function: Callable[..., Any], planning: Callable[..., Any]) -> None:
    """Lets graph mode call `function`. `planning` is the same, with its calls claimed for `LIBRARY`."""
    plan = _Plan(planning)

    def form(*arguments: Any, **keywords: Any) -> Any:
        values = arguments + tuple(keywords.values())
        operation, places, shapes, order = plan(tuple(keywords.keys()), *values)
        tensors: Any = ()
        for place in places:
            tensor = values[place]
            tensors += (tensor.float() if tensor.dtype == mindspore.bfloat16 else tensor,)
        for _ in range(_INPUTS - len(places)):
            tensors += (ops.zeros(1),)
        flat = operation(*tensors)
        results = [_shaped(flat[i], shapes[i]) for i in order]
        # A named tuple would stop the gradient.
        return results[0] if len(results) == 1 else (results[0], results[1])

    convert_object_map[function] = form


LIBRARY = _Graph()
