"""PyTorch: reads its tensors, and sends each call directly or through a custom operator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

from ..._convert import BFLOAT16
from ..._operators import OPERATORS, Operator, Options
from ..._operators.operator import wanted
from ..._per_row import torch_bits
from ..gpu import WithGpu
from ..library import Batching, Capsule, not_traceable, on_another_device, sparse
from .derivatives import NoGradient
from .operators import Operation, empty

_NAMES = {
    dtype: str(dtype).removeprefix("torch.") for dtype in vars(torch).values() if type(dtype) is torch.dtype
}
_READ_IN_PLACE = {
    dtype
    for dtype, name in _NAMES.items()
    if (name in np.sctypeDict or name == "bfloat16") and dtype.itemsize > ("float" in name)
}
_PLAIN = (Tensor, torch.nn.Parameter)
_functorch = torch._C._functorch
_FLOATS = (torch.float32, torch.float64)


def _is_transformed() -> bool:
    """By `torch.func`, or forward-mode differentiation."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def _has_values(tensor: Tensor) -> bool:
    return type(tensor) in _PLAIN and not tensor.is_meta and not _functorch.is_legacy_batchedtensor(tensor)


def _has_own_dispatch(tensor: Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def _without_subclass(value: Any) -> Any:
    is_subclass = isinstance(value, Tensor) and type(value) not in _PLAIN and not _has_own_dispatch(value)
    return value.as_subclass(Tensor) if is_subclass else value


def _following(tensor: Tensor, given: Any, device: torch.device, is_first: bool, fills: bool) -> Tensor:
    """An array of another kind follows a tensor to its GPU. A number may stay behind."""
    if fills and type(given) in (float, int) and tensor.dtype is not torch.uint64:
        return torch.full((), given, dtype=tensor.dtype, device=device)
    return tensor.to(device) if tensor.ndim or is_first else tensor


class OutOfMemoryError(torch.cuda.OutOfMemoryError, MemoryError):
    """Its first base is `torch.OutOfMemoryError`, under the name that PyTorch 2.4 has too."""


class Torch(Batching, WithGpu):
    name = "torch"
    memory_error = OutOfMemoryError

    def owns(self, value: Any) -> bool:
        return isinstance(value, (Tensor, torch.SymInt, torch.SymFloat))

    def is_symbolic(self, value: Any, kind: type) -> bool:
        return kind is int and isinstance(value, torch.SymInt)

    def typed(self, operator: Operator, specs: Sequence[Any], options: Options) -> Options:
        fixed = {
            name: float(options[name])
            for name, kind in operator.options.items()
            if kind is float and isinstance(options[name], torch.SymFloat | torch.SymInt)
        }
        return super().typed(operator, specs, options | fixed)

    def to_numpy(self, array: Tensor, argument: str) -> NDArray[Any]:
        """Unlike `Tensor.numpy`, it leaves the storage resizable."""
        if not array.is_cpu:
            raise on_another_device(argument, array.device)
        if array.dtype is torch.bfloat16 and array.layout is torch.strided and not array.is_nested:
            return self.to_numpy(array.detach().resolve_neg().view(torch.int16), argument).view(BFLOAT16)
        return np.from_dlpack(Capsule(self.export(array, argument)))

    def export(self, array: Tensor, argument: str) -> Any:
        if array.layout is not torch.strided or array.is_nested:
            raise sparse(argument)
        if array.is_neg() or array.is_conj():
            array = array.resolve_conj().resolve_neg()
        if array._is_zerotensor():  # some backward passes give zeros that have no memory
            array = array.clone()
        if array.dtype not in _READ_IN_PLACE:
            if array.is_quantized:
                raise TypeError(f"{argument} must hold plain numbers, not {array.dtype}; dequantize it")
            array = array.to(torch.complex64 if array.is_complex() else torch.float32)
        return to_dlpack(array)

    def gpu_of(self, array: Tensor) -> int | None:
        return array.get_device() if array.is_cuda else None

    def empty(self, gpu: int, shape: tuple[int, ...], dtype: str) -> tuple[Tensor, Any] | None:
        try:
            array = torch.empty(shape, dtype=getattr(torch, dtype), device=torch.device("cuda", gpu))
        except torch.cuda.OutOfMemoryError:
            return None
        return array, to_dlpack(array)

    def stream(self, gpu: int) -> int:
        """As `torch.compile`'s programs get it, without making a `Stream`."""
        return torch._C._cuda_getCurrentRawStream(gpu)

    def is_capturing(self, gpu: int) -> bool:
        if torch.compiler.is_compiling() or self.is_tracing():
            return False
        with torch.cuda.device(gpu):
            return torch.cuda.is_current_stream_capturing()

    def cuda_version(self) -> int:
        return int((torch.version.cuda or "0").partition(".")[0])

    def fills_in_place(self, out: Tensor) -> bool:
        return out.is_contiguous() and not out.is_neg()

    def written(self, out: Tensor, result: Tensor) -> None:
        torch.autograd.graph.increment_version(out)
        super().written(out, result)

    def from_numpy(self, array: NDArray[Any], like: Any = None) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor if array.size else tensor.new_empty(array.shape)

    def writable(self, out: Tensor) -> NDArray[Any]:
        if self.to_numpy(out, "out").dtype.kind != "f" or out.is_neg():
            raise ValueError(f"out must be plain float32 or float64, like the result, not {out.dtype}")
        torch.autograd.graph.increment_version(out)
        return out.detach().numpy()

    def type_name(self, dtype: Any) -> str:
        return _NAMES[dtype] if type(dtype) is torch.dtype else super().type_name(dtype)

    def has_single_default(self) -> bool:
        return torch.get_default_dtype() is not torch.float64

    def cast(self, array: Tensor, dtype: torch.dtype) -> Tensor:
        return array if array.dtype is dtype else array.to(dtype)

    def broadcast(self, array: Tensor, shape: tuple[int, ...]) -> Tensor:
        return array.expand(shape)

    def operands(self, operator: Operator, values: Sequence[Any]) -> list[Any]:
        tensors = super().operands(operator, values)
        for value in values:
            if isinstance(value, Tensor) and value.is_cuda:
                # `torch.compile` puts no operator with a tensor of the CPU into a CUDA graph.
                fills = not operator.may_wait and self.is_watched()
                return [
                    tensor if tensor is given else _following(tensor, given, value.device, index == 0, fills)
                    for index, (tensor, given) in enumerate(zip(tensors, values, strict=True))
                ]
        return tensors

    def operand(self, value: Any, argument: str) -> Tensor:
        if isinstance(value, torch.SymInt):
            return torch.scalar_tensor(value, dtype=torch.int64, device="cpu")
        if isinstance(value, torch.SymFloat):
            # Only in arithmetic does a float stay a variable. Elsewhere each value is compiled anew.
            return torch.ones((), dtype=torch.float64, device="cpu") * value
        tensor: Tensor = super().operand(value, argument)
        if tensor.layout is not torch.strided or tensor.is_nested:
            raise sparse(argument)
        return tensor

    def seed(self, seed: Any, operands: Sequence[Any], rows: tuple[int, ...] = ()) -> Any:
        if seed is not None and not isinstance(seed, torch.Generator):
            return super().seed(seed, operands)
        if (gpu := self.capturing_gpu(operands)) is not None:
            if seed is not None and seed.device.type != "cuda":
                return super().seed(seed, operands)
            # PyTorch moves a GPU's generator on at each replay.
            return torch_bits(torch, seed, torch.device("cuda", gpu)).view(torch.uint64)
        bits = torch_bits(torch, seed)
        return bits.to(torch.uint64) if self.is_recorded(None, (bits,)) else int(bits.item()) % 2**64

    def is_watched(self) -> bool:
        """Whether a mode, a transformation or a tracer sees every operation."""
        return bool(torch._C._len_torch_dispatch_stack() or _is_transformed() or torch._C._is_tracing())

    def is_tracing(self) -> bool:
        """Dynamo isn't: it runs outside its graph what the graph can't hold."""
        modes = torch._C._TorchDispatchModeKey.PROXY, torch._C._TorchDispatchModeKey.FAKE
        return not torch.compiler.is_dynamo_compiling() and (
            torch._C._is_tracing() or any(torch._C._get_dispatch_mode(mode) for mode in modes)
        )

    def is_recorded(self, operator: Operator | None, operands: Sequence[Any]) -> bool:
        follows_gradients = (operator is None or operator.variables > 0) and torch.is_grad_enabled()
        for value in operands:
            if value is None:
                continue
            if type(value) in _PLAIN:
                if (follows_gradients and value.requires_grad) or value.is_meta:
                    return True
            elif self.owns(value):
                return True
        return torch.compiler.is_dynamo_compiling() or self.is_watched()

    def call(self, name: str, operands: Sequence[Any], options: Options, out: Any) -> Sequence[Any]:
        operator = OPERATORS[name]
        if out is not None or operator.results is None:
            # These never reach the dispatcher, where a subclass could have its say.
            plain = [*map(_without_subclass, operands)]
            results = super().call(name, plain, options, _without_subclass(out))
            return results if out is None else [out]
        views = _plain_views(operands) if operator.promotes and not self.is_watched() else None
        if views is None:
            return super().call(name, operands, options, None)
        views, options = operator.prepare(None, views, options)
        return [self.from_numpy(np.asarray(result)) for result in operator.run(*views, **options)]

    def values(self, array: Tensor, argument: str) -> NDArray[Any]:
        if not isinstance(array, Tensor) or torch._C._len_torch_dispatch_stack() or torch._C._is_tracing():
            raise not_traceable(argument)
        while _functorch.is_gradtrackingtensor(array):
            array = _functorch.get_unwrapped(array)
        if _has_own_dispatch(array) or _functorch.is_functorch_wrapped_tensor(array):
            raise not_traceable(argument)
        with torch._C._DisableFuncTorch():
            return self.to_numpy(array, argument)

    def refusing_gradient(self, result: Tensor, source: Tensor, refusal: str) -> Tensor:
        is_recorded = (source.requires_grad and torch.is_grad_enabled()) or _is_transformed()
        return NoGradient.apply(result, source, refusal) if is_recorded else result

    def apply(self, operator: Operator, operands: Sequence[Any], options: Options) -> Sequence[Any]:
        tensors = [value for value in operands if value is not None]
        devices = {value.device for value in tensors if value.ndim}
        if len(devices) > 1:
            raise ValueError(
                f"the tensors must be on one device, not on {' and '.join(sorted(map(str, devices)))}"
            )
        arguments = (*operands, *map(options.__getitem__, operator.options))
        operation = _OPERATIONS[operator]
        if not operation.is_differentiable or self.is_watched() or not all(map(_has_values, tensors)):
            results = operation.dispatched(*arguments)
        elif torch.is_grad_enabled() and any(value.requires_grad for value in tensors):
            results = operation.recorded(*arguments)
        else:
            return self.run(operator, operands, options)
        return [results[index] for index in wanted(options)] if operator.forward else results

    def each(
        self,
        operator: Operator,
        operands: Sequence[Any],
        are_batched: Sequence[bool],
        size: int,
        options: Options,
    ) -> list[Any]:
        if size == 0:
            return empty(
                operands,
                [
                    ((0, *shape), dtype)
                    for shape, dtype in operator.plan(self.item_specs(operands, are_batched), options)
                ],
            )
        items = [
            [
                value[item] if is_batched else value
                for value, is_batched in zip(operands, are_batched, strict=True)
            ]
            for item in range(size)
        ]
        return [*map(torch.stack, zip(*(self.apply(operator, item, options) for item in items), strict=True))]


def _plain_views(operands: Sequence[Any]) -> Sequence[Any] | None:
    """The commonest call, on float tensors that nothing records, can go NumPy's shorter way."""
    if type(operands[0]) is not Tensor:
        return None
    views = []
    for value in operands:
        if type(value) is Tensor:
            is_plain = value.dtype in _FLOATS and value.is_cpu and value.layout is torch.strided
            if (
                not is_plain
                or value.requires_grad
                or value.is_neg()
                or value.is_nested
                or value._is_zerotensor()
            ):
                return None
            value = np.from_dlpack(Capsule(to_dlpack(value)))
        elif value is not None and type(value) is not float:
            return None
        views.append(value)
    return views


TORCH = Torch()
_OPERATIONS = {operator: Operation(TORCH, operator) for operator in OPERATORS.values() if operator.results}
