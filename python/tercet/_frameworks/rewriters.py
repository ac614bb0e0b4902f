"""Keeps tercet's source from the frameworks that rewrite all that a compiled function calls."""

from collections.abc import Iterable
from types import FunctionType
from typing import Any, NoReturn, TypeVar

_Function = TypeVar("_Function")


class _PaddleOptions:
    """Answers as Paddle's own marks do, which only an import of Paddle could make."""

    not_convert = True

    def need_transform(self, mode: Any) -> bool:
        return bool(mode.name != "AST")

    def need_capture_control_flow(self) -> bool:
        return False


_MARKS = {
    "autograph_info__": None,  # TensorFlow
    "__jst_not_to_static": _PaddleOptions(),  # Paddle 3.0
    "___jit_transform_options___": _PaddleOptions(),
}


def _refusal(*arguments: Any, **keywords: Any) -> NoReturn:
    raise TypeError("import tercet.compat.mindspore before MindSpore's graph mode compiles a call of tercet")


def refusing_graph_mode(function: _Function) -> _Function:
    """For a private function. MindSpore compiles the source of whatever a function says that it wraps."""
    vars(function)["__wrapped__"] = _refusal
    return function


def leave_as_written(values: Iterable[Any]) -> None:
    """Marks the functions, and the classes' methods. A rewriter stops at them, and runs them as they are."""
    for value in values:
        if isinstance(value, type):
            leave_as_written(member for member in vars(value).values() if isinstance(member, FunctionType))
        else:
            vars(value).update(_MARKS)
