"""An operator's arithmetic in an array library's own functions, from which it can take any derivative."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# The most values that a formula holds in one array.
_MAX_VALUES = 1 << 21


class Functions(ABC):
    """A library's functions by NumPy's names. Those that differ between libraries are methods."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)

    def number(self, value: float) -> Any:
        """A factor or a divisor, which must keep all its bits."""
        return value

    @abstractmethod
    def double(self, array: Any) -> Any: ...

    @abstractmethod
    def exact(self, array: Any) -> Any:
        """Floats as float64, and integers as int64."""

    @abstractmethod
    def constant(self, array: Any) -> Any:
        """The same values, with no derivative."""

    @abstractmethod
    def take(self, array: Any, numbers: Any, axis: int) -> Any:
        """`numbers` is 1-D."""

    def sum_at(self, values: Any, numbers: Any, count: int) -> Any:
        """Adds up the last axis into `count` places, by the 1-D `numbers`."""
        raise NotImplementedError

    @abstractmethod
    def running_max(self, array: Any) -> Any:
        """Along the last axis."""


class Formula(NamedTuple):
    # Of the functions, the options, the operands, the kept result, and `places`: the first result's entries
    # at those places in C order, in float64.
    entries: Callable[[Functions, dict[str, Any], Sequence[Any], Any, Any], Any]
    # Whether each entry takes a row of the first operand. If not, all entries are best taken at once.
    is_by_rows: bool = False

    def step(self, operands: Sequence[Any], size: int) -> int:
        """How many of the `size` entries to take at a time."""
        most = _MAX_VALUES // max(1, operands[0].shape[-1]) if self.is_by_rows else size
        return max(1, min(size, most))
