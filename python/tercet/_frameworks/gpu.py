"""What the libraries with arrays on NVIDIA's GPUs share: how a call reaches the native module's queue."""

import ctypes
import os
from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from .. import _native
from .._convert import overlap, require_apart
from .._operators import Operator, Options
from .._per_row import is_fresh
from .library import Library


class WithGpu(Library):
    """Arrays go in and out through DLPack. Work is queued on the library's current stream, in its memory."""

    # Callers may catch it as the library's own error.
    memory_error: type[MemoryError] = MemoryError

    @abstractmethod
    def gpu_of(self, array: Any) -> int | None:
        """The number of the array's GPU, if it is on one."""

    @abstractmethod
    def export(self, array: Any, argument: str) -> Any:
        """A DLPack capsule, made without waiting for any stream."""

    @abstractmethod
    def empty(self, gpu: int, shape: tuple[int, ...], dtype: str) -> tuple[Any, Any] | None:
        """A new array in C order with its capsule, or None if memory is short."""

    @abstractmethod
    def stream(self, gpu: int) -> int: ...

    @abstractmethod
    def is_capturing(self, gpu: int) -> bool:
        """Whether the current stream's work goes into a CUDA graph."""

    @abstractmethod
    def cuda_version(self) -> int:
        """The major version that the library was built for."""

    @abstractmethod
    def fills_in_place(self, out: Any) -> bool:
        """Whether `out` is in C order, and holds just what its memory does."""

    def capturing_gpu(self, operands: Sequence[Any]) -> int | None:
        gpus = (self.gpu_of(value) for value in operands if self.owns(value) and hasattr(value, "device"))
        gpu = next((gpu for gpu in gpus if gpu is not None), None)
        return gpu if gpu is not None and self.is_capturing(gpu) else None

    def refuse_freezing(self, operands: Sequence[Any] = ()) -> None:
        if self.capturing_gpu(operands) is not None:
            raise RuntimeError(
                "a CUDA graph would repeat this draw, since its seed comes from the CPU; "
                "pass seed or step as an array on the GPU, and change it between replays"
            )
        super().refuse_freezing()

    def seed(self, seed: Any, operands: Sequence[Any], rows: tuple[int, ...] = ()) -> Any:
        if is_fresh(seed):
            self.refuse_freezing(operands)
        return super().seed(seed, operands, rows)

    def run_elsewhere(
        self, operator: Operator, operands: Sequence[Any], options: Options, out: Any, refusal: ValueError
    ) -> list[Any]:
        gpu = self._common_gpu((*operands, out), refusal)
        if operator.results is None:
            raise ValueError(f"{operator.name} has no GPU kernel; move the data to the CPU")
        seed: Any = dict(zip(operator.operands, operands, strict=True)).get("seed")
        # A compiled program draws its fresh seed on the CPU, and in this type.
        if self.owns(seed) and self.gpu_of(seed) is None and self.type_name(seed.dtype) == "uint64":
            self.refuse_freezing(operands)
        _load_nvrtc(self)
        arrays = [
            self._on_device(value, argument) if value is not None and self.owns(value) else value
            for value, argument in zip(operands, operator.operands, strict=True)
        ]
        if out is not None:
            self._check_out(out, arrays)

        def allocate(shape: tuple[int, ...], dtype: str, is_result: bool) -> tuple[Any, Any] | None:
            if out is not None and is_result:
                if self.spec(out) != (shape, dtype):
                    raise ValueError(
                        f"out must be {dtype} of shape {shape}, like the result, "
                        f"not {self.type_name(out.dtype)} of shape {tuple(out.shape)}"
                    )
                if self.fills_in_place(out):
                    return out, self.export(out, "out")
            return self.empty(gpu, shape, dtype)

        try:
            results = list(
                operator.run(*arrays, **options, queue=_native.Queue(gpu, self.stream(gpu), allocate))
            )
        except MemoryError as error:
            raise self.memory_error(*error.args) from None
        if out is None:
            return results
        self.written(out, results[0])
        return [out]

    def written(self, out: Any, result: Any) -> None:
        if result is not out:
            out[...] = result

    def _common_gpu(self, values: Sequence[Any], refusal: ValueError) -> int:
        """A number on the CPU goes with any device."""
        arrays = [value for value in values if value is not None and self.owns(value)]
        gpus = {gpu for array in arrays if (gpu := self.gpu_of(array)) is not None or array.ndim}
        if len(gpus) > 1:
            places = " and ".join(sorted("the CPU" if gpu is None else f"GPU {gpu}" for gpu in gpus))
            raise ValueError(f"the arrays must be on one device, not on {places}")
        gpu = gpus.pop() if gpus else None
        if gpu is None:
            raise refusal
        return gpu

    def _on_device(self, array: Any, argument: str) -> Any:
        if self.gpu_of(array) is None:
            return self.to_numpy(array, argument)
        return _native.DeviceArray(self.export(array, argument), argument)

    def _check_out(self, out: Any, inputs: Sequence[Any]) -> None:
        if not self.owns(out) or self.gpu_of(out) is None:
            raise TypeError(f"out must be an array of {self.name} on the GPU, like the input")
        own = self._on_device(out, "out")
        require_apart(own, "out")
        if any(
            type(other) is _native.DeviceArray and overlap(_Span.of(own), _Span.of(other)) for other in inputs
        ):
            raise ValueError("out must not share memory with an input")


class _Span:
    """Shows NumPy which addresses an array covers. Nothing may read them."""

    def __init__(self, array: _native.DeviceArray) -> None:
        self.__array_interface__ = {
            "data": (array.address or 1, True),
            "shape": array.shape,
            "strides": tuple(array.strides),
            "typestr": f"|V{array.itemsize}",
            "version": 3,
        }

    @classmethod
    def of(cls, array: _native.DeviceArray) -> Any:
        return np.asarray(cls(array))


@cache
def _load_nvrtc(library: WithGpu) -> None:
    """Loads NVRTC from NVIDIA's wheel, if that is installed, so that the native module finds it by name.

    NVRTC looks for its builtins by name too.
    """
    if os.environ.get("TERCET_NVRTC"):
        return
    spec, version = find_spec("nvidia"), library.cuda_version()
    for folder in map(Path, (spec and spec.submodule_search_locations) or ()):
        for path in (
            *folder.glob(f"*/lib/libnvrtc.so.{version}"),
            *folder.glob(f"*/lib/libnvrtc-builtins.so.{version}.*"),
        ):
            ctypes.CDLL(str(path))
