from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

VERSION: str

def function(
    operator: str, operands: tuple[str, ...], convert: object, gives_one: bool
) -> Callable[..., Any]: ...

class Metric:
    name: str
    estimated: str | None
    formula: str | None
    order: float | None
    is_greater_nearer: bool
    def __init__(self, name: str) -> None: ...

class Tables:
    def __init__(self, weights: object, convert: object) -> None: ...
    def sample(self, num_samples: object, seed: object, step: object) -> NDArray[Any]: ...

class DeviceArray:
    address: int
    itemsize: int
    shape: tuple[int, ...]
    strides: list[int]
    def __init__(self, capsule: object, argument: str) -> None: ...

class Queue:
    def __init__(
        self, device: int, stream: int, allocate: Callable[[tuple[int, ...], str, bool], object]
    ) -> None: ...

def gpu_name() -> str | None: ...
def report_next(progress: object) -> object: ...
def xla_handler() -> Any: ...
def set_num_threads(n: object) -> None: ...
def get_num_threads() -> int: ...
def info() -> tuple[str, int]: ...
