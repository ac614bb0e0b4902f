"""CuPy: every call runs directly, on the arrays' GPU."""

from collections.abc import Sequence
from typing import Any, NoReturn

import cupy
from numpy.typing import NDArray

from .._operators import Operator, Options
from .gpu import WithGpu
from .library import on_another_device


class CuPy(WithGpu):
    name = "cupy"

    def owns(self, value: Any) -> bool:
        return isinstance(value, cupy.ndarray)

    def to_numpy(self, array: Any, argument: str) -> NoReturn:
        raise on_another_device(argument, f"GPU {array.device.id}")

    def from_numpy(self, array: NDArray[Any], like: Any = None) -> Any:
        return cupy.asarray(array)

    def is_recorded(self, operator: Operator | None, operands: Sequence[Any]) -> bool:
        return False

    def apply(self, operator: Operator, operands: Sequence[Any], options: Options) -> Sequence[Any]:
        return self.run(operator, operands, options)

    def writable(self, out: Any) -> NoReturn:
        self.to_numpy(out, "out")

    def has_single_default(self) -> bool:
        return False

    def global_seed(self) -> int:
        return int.from_bytes(cupy.random.randint(0, 2**32, 2, "uint32").get().tobytes(), "little")

    def gpu_of(self, array: Any) -> int:
        return array.device.id

    def export(self, array: Any, argument: str) -> Any:
        return array.__dlpack__(stream=-1)

    def empty(self, gpu: int, shape: tuple[int, ...], dtype: str) -> tuple[Any, Any] | None:
        try:
            with cupy.cuda.Device(gpu):
                array = cupy.empty(shape, dtype)
        except MemoryError:
            return None
        return array, array.__dlpack__(stream=-1)

    def stream(self, gpu: int) -> int:
        return cupy.cuda.get_current_stream(gpu).ptr

    def is_capturing(self, gpu: int) -> bool:
        stream = cupy.cuda.get_current_stream(gpu)
        # Asking about the legacy stream is an error while another captures.
        return stream.ptr != 0 and stream.is_capturing()

    def cuda_version(self) -> int:
        return cupy.cuda.runtime.runtimeGetVersion() // 1000

    def fills_in_place(self, out: Any) -> bool:
        return out.flags.c_contiguous

    def written(self, out: Any, result: Any) -> None:
        with out.device:
            super().written(out, result)


LIBRARY = CuPy()
