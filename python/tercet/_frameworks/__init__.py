"""Finds the library that a call's arrays belong to. Each library's adapter is imported at its first array."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np

from .._operators import OPERATORS, Operator, Options
from .._per_row import is_fresh, is_instance
from .library import Library, not_constant
from .rewriters import refusing_graph_mode

# Whatever `numpy.asarray` takes, or a framework's array; and an array of the same library.
ArrayLike: TypeAlias = Any
Array: TypeAlias = Any

# Each library, and a module and name of an array type.
_ARRAY_TYPES = (
    ("torch", "torch", "Tensor"),
    ("cupy", "cupy", "ndarray"),
    ("jax", "jax", "Array"),
    ("paddle", "paddle", "Tensor"),
    ("paddle", "paddle.pir", "Value"),
    ("mindspore", "mindspore", "Tensor"),
    ("dask.array", "dask.array", "Array"),
)
_PLAIN = (type(None), np.ndarray, int, float)


_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class _Claimed:
    """An argument that makes a call a certain library's, whatever it holds."""

    def __init__(self, library: str, value: Any) -> None:
        self.library, self.value = library, value


def claimed_for(library: str, function: Callable[_Arguments, Any]) -> Callable[_Arguments, Any]:
    """A public function, whose every call goes to the library of that name."""
    first = function.__code__.co_varnames[0]

    @wraps(function, ("__name__", "__qualname__", "__doc__"))
    def claimed(*arguments: Any, **keywords: Any) -> Any:
        if arguments:
            arguments = _Claimed(library, arguments[0]), *arguments[1:]
        elif first in keywords:
            keywords[first] = _Claimed(library, keywords[first])
        return function(*arguments, **keywords)

    return claimed


def untranslated(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Turns Paddle's bytecode translator off. It can't follow its own switch, so it breaks its graph here."""

    @wraps(function)
    def wrapper(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        if "paddle" not in sys.modules:
            return function(*arguments, **keywords)
        switch = sys.modules["paddle"].base.core.set_eval_frame
        translator = switch(None)
        try:
            return function(*arguments, **keywords)
        finally:
            switch(translator)

    return wrapper


@refusing_graph_mode
@untranslated
def call(name: str, operands: Sequence[Any], options: Options, out: Any = None) -> Sequence[Any]:
    """Runs an operator on the public function's arguments."""
    modules, operator = sys.modules, OPERATORS[name]
    library = library_of((*operands, out))
    if "paddle" in modules or "mindspore" in modules or "tensorflow" in modules or "keras" in modules:
        _refuse_detaching(operator, operands, options)
        operands = [unwrapped(library, value) for value in operands]
    if library is not None:
        return library.call(name, operands, options, out)
    if "seed" in operator.operands and is_fresh(operands[operator.operands.index("seed")]):
        if library := tracing_library():
            return library.call(name, operands, options, out)
        if _is_tensorflows(operands[0]):
            library = library_named("tensorflow")  # for its global generator alone
    operands, options = operator.prepare(library, operands, options)
    return operator.run(*operands, **options) if out is None else operator.run(*operands, **options, out=out)


@refusing_graph_mode
def tracing_library() -> Library | None:
    """The library that is tracing the caller, if any. Tiny draws ask, so an idle one's adapter stays out."""
    modules = sys.modules
    try:
        if "torch" in modules:
            native = modules["torch"]._C
            if (native._len_torch_dispatch_stack() or native._is_tracing()) and (found := _tracing("torch")):
                return found
        if "jax" in modules and not modules["jax._src.core"].trace_ctx.is_top_level():
            return _tracing("jax")
        if "tensorflow" in modules and modules["tensorflow"].inside_function():
            return _tracing("tensorflow")
        if "paddle" in modules and modules["paddle"].base.dygraph.base.in_to_static_mode():
            return _tracing("paddle")
    except (AttributeError, KeyError):  # an unsupported version must not stop NumPy's draws
        pass
    return None


def _tracing(name: str) -> Library | None:
    library = library_named(name)
    return library if library.is_tracing() else None


def unwrapped(library: Library | None, value: Any) -> Any:
    """A Keras variable as its back end's tensor, if the call is that library's."""
    if type(value) is _Claimed:
        value = value.value
    is_variable = library is not None and is_instance(value, "keras", "Variable")
    return value.value if is_variable and library and library.owns(value.value) else value


def _refuse_detaching(operator: Operator, operands: Sequence[Any], options: Options) -> None:
    """Some libraries let NumPy read a tensor that needs a gradient, as an option or in a list."""
    for argument, value in zip(operator.operands, operands, strict=True):
        if isinstance(value, list | tuple) and _holds_variable(operator, value):
            raise TypeError(f"{argument} is a sequence of tensors that need a gradient; stack them into one")
    for argument, value in options.items():
        if _holds_variable(operator, [value]):
            raise not_constant(argument)


def _holds_variable(operator: Operator, values: Sequence[Any]) -> bool:
    if set(map(type, values)).issubset((*_PLAIN, str, bool)):
        return False
    return any(
        _holds_variable(operator, value) if isinstance(value, list | tuple) else _is_variable(operator, value)
        for value in values
    )


def _is_variable(operator: Operator, value: Any) -> bool:
    name = _library_name(value)
    if name not in ("paddle", "mindspore", "tensorflow") and not is_instance(value, "keras", "Variable"):
        return False
    library = library_named(name) if name else None
    return library is not None and library.is_recorded(operator, [unwrapped(library, value)])


def library_of(values: Iterable[Any]) -> Library | None:
    """`torch.compile` follows this code, so it keeps no cache."""
    found, kind = None, None
    for value in values:
        if type(value) in _PLAIN or type(value) is kind:
            continue
        name = _library_name(value)
        if name and found and name != found:
            raise TypeError(
                f"arrays of {found} and {name} can't be mixed in one call; convert them to one library"
            )
        if name:
            found, kind = name, type(value)
    return None if found is None else library_named(found)


def _library_name(value: Any) -> str | None:
    for name, module, kind in _ARRAY_TYPES:
        if module in sys.modules and isinstance(value, getattr(sys.modules[module], kind, ())):
            return name
    if type(value) is _Claimed:
        return value.library
    # TensorFlow's tensors and Keras's variables count as plain arrays while nothing records them.
    held = value.value if is_instance(value, "keras", "Variable") else value
    owner = "tensorflow" if _is_tensorflows(held) else None if held is value else _library_name(held)
    return owner if owner and library_named(owner).is_recorded(None, [held]) else None


def _is_tensorflows(value: Any) -> bool:
    return is_instance(value, "tensorflow", "Tensor") or is_instance(value, "tensorflow", "Variable")


def library_named(name: str) -> Library:
    """`torch.compile` carries out import statements, but not `importlib`'s functions."""
    if name == "torch":
        import tercet._frameworks.torch as torch

        return torch.LIBRARY
    if name == "cupy":
        import tercet._frameworks.cupy as cupy

        return cupy.LIBRARY
    if name == "jax":
        import tercet._frameworks.jax as jax

        return jax.LIBRARY
    if name == "tensorflow":
        import tercet._frameworks.tensorflow as tensorflow

        return tensorflow.LIBRARY
    if name == "paddle":
        import tercet._frameworks.paddle as paddle

        return paddle.current_library()
    if name == "mindspore":
        import tercet._frameworks.mindspore as mindspore

        return mindspore.LIBRARY
    if name == "mindspore.graph":
        import tercet._frameworks.mindspore.graph as graph

        return graph.LIBRARY
    if name == "dask.array":
        import tercet._frameworks.dask as dask

        return dask.LIBRARY
    raise ValueError(f"{name!r} is no library that tercet knows")
