"""Operators in a graph that can hold them only as calls of Python."""

import traceback
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from .._operators import Operator, Options
from .library import Library, not_traceable


def is_called_from(module: str, function: str) -> bool:
    """For an export that leaves no other sign, and that can't hold a call of Python."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return any((f.f_globals.get("__name__"), f.f_code.co_name) == (module, function) for f in frames)


class CallingBack(Library):
    """A library while it builds a graph. Constants stay NumPy's, and so keep types that it lacks."""

    def to_numpy(self, array: Any, argument: str) -> NDArray[Any]:
        raise not_traceable(argument)

    def from_numpy(self, array: NDArray[Any], like: Any = None) -> Any:
        return array

    def is_tracing(self) -> bool:
        return True

    def is_recorded(self, operator: Operator | None, operands: Sequence[Any]) -> bool:
        return True

    def callback(
        self, operator: Operator, operands: Sequence[Any], options: Options
    ) -> Callable[..., Sequence[Any]]:
        """The operator as a function of the graph's own operands. It keeps no part of the graph alive."""
        places = [index for index, value in enumerate(operands) if self.owns(value)]
        constants = [None if self.owns(value) else value for value in operands]

        def run(*arrays: Any) -> Sequence[Any]:
            given = dict(zip(places, arrays, strict=True))
            return operator.run(
                *(given.get(index, value) for index, value in enumerate(constants)), **options
            )

        return run
