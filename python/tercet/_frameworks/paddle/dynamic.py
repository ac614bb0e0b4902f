"""Paddle, in dynamic mode."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from ..._convert import BFLOAT16
from ..._operators import Operator, Options
from ..library import Library, on_another_device, sparse


class Paddle(Library):
    name = "paddle"

    def owns(self, value: Any) -> bool:
        return isinstance(value, paddle.Tensor)

    def to_numpy(self, array: Any, argument: str) -> NDArray[Any]:
        if not array.place.is_cpu_place():
            raise on_another_device(argument, array.place)
        if array.is_sparse():
            raise sparse(argument)
        if array.dtype == paddle.bfloat16:
            return (
                self.to_numpy(array.detach().contiguous().reshape([-1]).view("int16"), argument)
                .view(BFLOAT16)
                .reshape(array.shape)
            )
        return np.from_dlpack(array.detach()) if array.size else np.asarray(array.numpy())

    def from_numpy(self, array: NDArray[Any], like: Any = None) -> Any:
        return paddle.from_dlpack(array) if array.size else paddle.to_tensor(array, place=paddle.CPUPlace())

    def has_single_default(self) -> bool:
        return bool(paddle.get_default_dtype() != "float64")

    def global_seed(self) -> int:
        return sum(word << 16 * place for place, word in enumerate(paddle.randint(0, 2**16, [4]).tolist()))

    def is_recorded(self, operator: Operator | None, operands: Sequence[Any]) -> bool:
        if not (operator and operator.variables and paddle.is_grad_enabled()):
            return False
        return any(self.owns(value) and _needs_gradient(value) for value in operands)

    def apply(self, operator: Operator, operands: Sequence[Any], options: Options) -> Sequence[Any]:
        if not paddle.is_grad_enabled() or not any(map(_needs_gradient, operands)):
            return self.run(operator, operands, options)
        with paddle.amp.auto_cast(enable=False):
            return _record(operator, operands, options)


def _needs_gradient(value: Any) -> bool:
    return value is not None and not value.stop_gradient and (value.is_floating_point() or value.is_complex())


def _record(operator: Operator, operands: Sequence[Any], options: Options) -> list[Any]:
    """Joins the results to the operands by adding a zero, on whose way back hooks put the true gradients.

    A `PyLayer` would crash when a retained graph is run again.
    """
    needs = [*map(_needs_gradient, operands)]
    found: dict[int, Any] = {}
    results = LIBRARY.run(operator, operands, options)
    kept = None if operator.keeps is None else results[operator.keeps]
    read: dict[str, Any] = dict(zip((*operator.operands, "the result"), (*operands, kept), strict=True))
    versions = {argument: value.inplace_version for argument, value in read.items() if value is not None}

    def backward(upstream: Any) -> None:
        for argument, version in versions.items():
            if read[argument].inplace_version != version:
                raise RuntimeError(
                    f"{argument} was changed in place, but tercet's gradient needs it as it was"
                )
        gradients = LIBRARY.gradients(operator, operands, needs, kept, upstream, options)
        found.update(compress(enumerate(gradients), needs))

    taps = {index: value.reshape([-1]) for index, value in compress(enumerate(operands), needs)}
    for index, tap in taps.items():
        tap.register_hook(lambda _, index=index: found.pop(index).reshape([-1]))
    zero = sum(tap[:0].astype(results[0].dtype).sum() for tap in taps.values())

    def join(result: Any) -> Any:
        joined = result + zero
        joined.register_hook(backward)
        return joined.clone()  # so that the caller's own hooks come before ours

    return [result if result.dtype == paddle.int64 else join(result) for result in results]


LIBRARY = Paddle()
