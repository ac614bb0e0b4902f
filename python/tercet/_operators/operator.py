"""What the table says of each operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _convert, _native
from .formula import Formula

Shape = tuple[int, ...]
Options = dict[str, Any]
Stacking = tuple[Sequence[Shape | None], Options]


class Spec(NamedTuple):
    """An array without its values. The type has NumPy's name."""

    shape: Shape
    dtype: str


class _Unknown:
    """A length that a graph learns only when it runs. `==`, `<=` and `>=` say whether they may hold."""

    def _may_hold(self, _: object) -> bool:
        return True

    def _unknown(self, _: object) -> _Unknown:
        return self

    __eq__ = __le__ = __ge__ = _may_hold
    __add__ = __sub__ = __mul__ = __floordiv__ = _unknown

    def __gt__(self, _: object) -> bool:
        return False

    def __int__(self) -> int:
        return 1

    def __repr__(self) -> str:
        return "None"


UNKNOWN: Any = _Unknown()


class ShapeMismatch(Exception):
    """A shape rule's refusal. The native module words the error."""


def require(holds: bool) -> None:
    if not holds:
        raise ShapeMismatch


def broadcast(a: Shape, b: Shape) -> Shape:
    """Unlike NumPy's, it takes symbolic lengths."""
    pairs = list(zip(padded(a, len(b)), padded(b, len(a)), strict=True))
    require(all(first == second or first == 1 or second == 1 for first, second in pairs))
    return tuple(
        second if first == 1 and (first is not UNKNOWN or second != 1) else first for first, second in pairs
    )


def padded(shape: Shape, ndim: int) -> Shape:
    return (1,) * (ndim - len(shape)) + shape


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    # Those arguments that may be arrays, or None. The others are options, each of one of Python's types.
    operands: tuple[str, ...]
    options: dict[str, type]
    # The shape rule. Without one, the results' shapes depend on the data.
    results: Callable[[Sequence[Any], Options], list[Spec]] | None
    # Turns the public arguments into operands and options. It first takes the library's adapter, or None.
    prepare: Callable[[Any, Sequence[Any], Options], tuple[Sequence[Any], Options]]
    # How many results it has. A backward pass has at most so many.
    outputs: int = 1
    # The first so many operands decide the option `single`, whether results have 32-bit floats.
    promotes: int = 0
    # The batching rule: the shape that each operand must have behind a new first axis, or None if it can't.
    stack: Callable[[Sequence[Any], Options], Stacking] | None = None
    # The first so many operands have a gradient, through the first result.
    variables: int = 0
    # The result that the backward pass reads.
    keeps: int | None = None
    backward: Operator | None = None
    # For forward mode and higher derivatives.
    formula: Formula | None = None
    # Whether it may wait for a GPU, to report bad values.
    may_wait: bool = False
    # For a backward pass.
    forward: Operator | None = field(default=None, repr=False)
    # For arguments that the native function doesn't take as they are. It first takes that function.
    wrapper: Callable[..., Sequence[Any]] | None = None
    # Takes operands, then options by name: anything that NumPy users may pass, and with a GPU's `queue`, that
    # GPU's arrays too.
    run: Callable[..., Sequence[Any]] = field(init=False)

    def __post_init__(self) -> None:
        native = _native.function(self.name, self.operands, _convert, False)
        object.__setattr__(self, "run", partial(self.wrapper, native) if self.wrapper else native)

    @property
    def row_masks(self) -> list[str]:
        """The operands that must stay boolean, and that broadcast to the others without adding an axis."""
        return [argument for argument in self.operands if argument.endswith("_mask")]

    def fast_path(self) -> Callable[..., Any]:
        """Like `run`, for plain arrays and numbers on the CPU, and giving the one result itself."""
        return _native.function(self.name, self.operands, _convert, True)

    def with_backward(self) -> Operator:
        """The backward pass also takes the kept result, the upstream gradient, and as the option `wanted` a
        bit for each operand. It gives a gradient for each bit that is set."""

        def results(specs: Sequence[Any], options: Options) -> list[Spec]:
            return [Spec(specs[index].shape, float_type(options)) for index in wanted(options)]

        def stack(specs: Sequence[Any], options: Options) -> Stacking:
            assert self.stack
            shapes, options = self.stack(specs[:-2], options)
            return [*shapes, *(spec and spec.shape for spec in specs[-2:])], options

        operands, options = (*self.operands, "kept", "upstream"), self.options | {"wanted": int}
        name = f"{self.name}_backward"
        backward = Operator(
            name,
            operands,
            options,
            results,
            self.prepare,
            self.variables,
            stack=stack,
            may_wait=self.may_wait,
            forward=self,
        )
        object.__setattr__(self, "backward", backward)
        return self

    def split(self, arguments: Sequence[Any]) -> tuple[Sequence[Any], Options]:
        """Operands and options, from one sequence of both."""
        count = len(self.operands)
        return arguments[:count], dict(zip(self.options, arguments[count:], strict=True))

    def plan(self, specs: Sequence[Spec | None], options: Options) -> list[Spec]:
        assert self.results
        try:
            return self.results(specs, options)
        except ShapeMismatch:
            self.refuse(specs, options)
            raise

    def refuse(self, specs: Sequence[Spec | None], options: Options) -> None:
        """Raises the error that such arrays would get, without having them."""
        ones = [
            spec
            and np.broadcast_to(
                np.ones((), spec.dtype.removeprefix("b") if "float" in spec.dtype else spec.dtype),
                [*map(int, spec.shape)],
            )
            for spec in specs
        ]
        self.run(*ones, **options)


def wanted(options: Options) -> list[int]:
    """The operands whose gradients a backward pass gives."""
    bits = int(options.get("wanted", 0))
    return [index for index in range(bits.bit_length()) if bits >> index & 1]


def float_type(options: Options, is_complex: bool = False) -> str:
    if is_complex:
        return "complex64" if options["single"] else "complex128"
    return "float32" if options["single"] else "float64"
