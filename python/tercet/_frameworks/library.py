"""What the adapters share: how a call reaches an operator, and its gradients and batches."""

import numbers
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._carriers import unmasked
from .._convert import BFLOAT16, as_array, widened
from .._operators import OPERATORS, Operator, Options, Spec
from .._operators.formula import Formula
from .._operators.operator import wanted
from .._per_row import fresh_seed, is_fresh, seed_bits


def _refuse(_: Any, options: Options, *__: Any) -> NoReturn:
    raise ValueError(options["refusal"])


# Gives a copy of `result` that seems to depend on `source`. Its backward pass raises the option `refusal`.
_NO_GRADIENT = Operator(
    "no_gradient",
    ("source", "result"),
    {"refusal": str},
    None,
    lambda _, operands, options: (operands, options),
    variables=1,
    formula=Formula(_refuse),
    wrapper=lambda _, source, result, refusal: [result.copy()],
)


class Library(ABC):
    """A call that nothing records runs directly, on NumPy's views of its arrays. Any other is *applied*, as
    an operation of the library's own."""

    name: str

    @abstractmethod
    def owns(self, value: Any) -> bool: ...

    @abstractmethod
    def to_numpy(self, array: Any, argument: str) -> NDArray[Any]:
        """Without a copy, where the library allows."""

    @abstractmethod
    def from_numpy(self, array: NDArray[Any], like: Any = None) -> Any:
        """Takes over a result."""

    @abstractmethod
    def is_recorded(self, operator: Operator | None, operands: Sequence[Any]) -> bool:
        """Whether a compiler, a transformation or autograd must see the call."""

    @abstractmethod
    def apply(self, operator: Operator, operands: Sequence[Any], options: Options) -> Sequence[Any]: ...

    def type_name(self, dtype: Any) -> str:
        """NumPy's name for one of the library's types or NumPy's."""
        is_own = type(dtype).__module__.startswith(self.name)
        return str(dtype).rpartition(".")[2].lower() if is_own else np.dtype(dtype).name

    def has_single_default(self) -> bool:
        return True

    def require_integers(self, values: Any, argument: str) -> None:
        """Refuses counts that the library's integer results couldn't hold."""
        return

    def cast(self, array: Any, dtype: Any) -> Any:
        return array.astype(dtype)

    def seed(self, seed: Any, operands: Sequence[Any], rows: tuple[int, ...] = ()) -> Any:
        """An integer or an array of them, for what a user gave."""
        if seed is None:
            return self.global_seed()
        if is_fresh(seed):
            self.refuse_freezing()
        return seed if self.owns(seed) else seed_bits(seed)

    def is_tracing(self) -> bool:
        """Whether the caller's Python runs only this once, to be recorded as a program."""
        return False

    def refuse_freezing(self, operands: Sequence[Any] = ()) -> None:
        if self.is_tracing():
            raise frozen_seed()

    def global_seed(self) -> int:
        return fresh_seed()

    def writable(self, out: Any) -> NDArray[Any]:
        raise TypeError(f"out must be a NumPy array or a PyTorch tensor, not an array of {self.name}")

    def constant(self, value: Any, argument: str) -> Any:
        """An operand of another kind, as the library's, with no bit lost."""
        array = widened(as_array(value, argument)[0])
        return self.from_numpy(array.astype("f4" if array.dtype.kind == "V" else array.dtype.name, order="C"))

    def spec(self, array: Any) -> Spec | None:
        return None if array is None else Spec(tuple(array.shape), self.type_name(array.dtype))

    def call(self, name: str, operands: Sequence[Any], options: Options, out: Any) -> Sequence[Any]:
        operator = OPERATORS[name]
        operands, options = operator.prepare(self, operands, options)
        if operator.promotes:
            options = options | {"single": self.is_single(operator, operands)}
        if not self.is_recorded(operator, (*operands, out)):
            return (
                self.run(operator, operands, options)
                if out is None
                else self.fill(operator, operands, options, out)
            )
        if out is not None or operator.results is None:
            raise ValueError(
                f"{name if out is None else 'out='} has no gradient and can't be compiled or transformed; "
                "call it outside, on arrays that need no gradient"
            )
        operands = self.operands(operator, operands)
        specs = [*map(self.spec, operands)]
        options = self.typed(operator, specs, options)
        operator.plan(specs, options)
        return self.apply(operator, operands, options)

    def call_outside(self, name: str, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        """For work that is no operator, and that no compiler can hold. `function` gets this adapter, and the
        arguments with NumPy's views in place of the library's arrays, which may need a gradient."""
        views = {
            argument: self.values(value, f"{argument} of {name}") if self.owns(value) else value
            for argument, value in arguments.items()
        }
        return function(self, **views)

    def values(self, array: Any, argument: str) -> NDArray[Any]:
        """Like `to_numpy`, for an array whose gradient may be being recorded."""
        return self.to_numpy(array, argument)

    def refusing_gradient(self, result: Any, source: Any, refusal: str) -> Any:
        """`result`, such that a gradient through it with respect to `source` is a `ValueError`."""
        if not self.is_recorded(_NO_GRADIENT, [source]):
            return result
        return self.apply(_NO_GRADIENT, [source, result], {"refusal": refusal})[0]

    def operands(self, operator: Operator, values: Sequence[Any]) -> list[Any]:
        """As the library's arrays."""
        return [
            value if value is None and index else self.operand(value, argument)
            for index, (value, argument) in enumerate(zip(values, operator.operands, strict=True))
        ]

    def operand(self, value: Any, argument: str) -> Any:
        return value if self.owns(value) else self.constant(value, argument)

    def views(self, operator: Operator, operands: Sequence[Any]) -> list[Any]:
        return [
            value if value is None or not self.owns(value) else self.to_numpy(value, argument)
            for value, argument in zip(operands, operator.operands, strict=True)
        ]

    def run(self, operator: Operator, operands: Sequence[Any], options: Options) -> list[Any]:
        try:
            arrays = self.views(operator, operands)
        except OnAnotherDevice as error:
            refusal = error.with_traceback(None)
        else:
            return [
                self.from_numpy(np.asarray(result), operands[0])
                for result in operator.run(*arrays, **options)
            ]
        return self.run_elsewhere(operator, operands, options, None, refusal)

    def fill(self, operator: Operator, operands: Sequence[Any], options: Options, out: Any) -> list[Any]:
        try:
            arrays, place = self.views(operator, operands), self.writable(out) if self.owns(out) else out
        except OnAnotherDevice as error:
            refusal = error.with_traceback(None)
        else:
            operator.run(*arrays, **options, out=place)
            return [out]
        return self.run_elsewhere(operator, operands, options, out, refusal)

    def run_elsewhere(
        self, operator: Operator, operands: Sequence[Any], options: Options, out: Any, refusal: ValueError
    ) -> list[Any]:
        """For a call with an array that isn't on the CPU."""
        raise refusal

    def is_single(self, operator: Operator, operands: Sequence[Any]) -> bool:
        names = set()
        for value, argument in zip(operands[: operator.promotes], operator.operands, strict=False):
            if value is not None and self.owns(value):
                names.add(self.type_name(value.dtype))
            elif value is not None:
                array, has_own_type = as_array(value, argument)
                names.add(
                    "" if not has_own_type else "bfloat16" if array.dtype == BFLOAT16 else array.dtype.name
                )
        if "float64" in names or "complex128" in names:
            return False
        return (
            "float32" in names
            or any("float" in name or "complex" in name for name in names)
            or self.has_single_default()
        )

    def typed(self, operator: Operator, specs: Sequence[Spec | None], options: Options) -> Options:
        """The options as exactly the types that the table names."""
        typed = {}
        for name, kind in operator.options.items():
            value = options[name]
            if type(value) is not kind and not self.is_symbolic(value, kind):
                value = value if self.owns(value) else unmasked(value, name)
                value = value[()] if isinstance(value, np.ndarray) else value
                if self.owns(value):
                    value = self.constant_option(value, name)
                allowed = {bool: np.bool_, int: numbers.Integral, float: numbers.Real, str: str}[kind]
                if not isinstance(value, allowed) or (kind is int and isinstance(value, bool)):
                    operator.refuse(specs, options)
                value = kind(value)
            typed[name] = value
        return typed

    def constant_option(self, array: Any, argument: str) -> Any:
        if self.is_recorded(OPERATORS["cdist"], [array]):
            raise not_constant(argument)
        return self.to_numpy(array, argument)[()]

    def is_symbolic(self, value: Any, kind: type) -> bool:
        return False

    def gradients(
        self,
        operator: Operator,
        operands: Sequence[Any],
        needs: Sequence[bool],
        kept: Any,
        upstream: Any,
        options: Options,
    ) -> list[Any]:
        """One for each operand that `needs` it, in that operand's type."""
        if operator is _NO_GRADIENT:
            _refuse(None, options)
        self.require_gradients(operator, operands, needs)
        assert operator.backward
        options = options | {"wanted": sum(need << index for index, need in enumerate(needs))}
        results = iter(self.apply(operator.backward, (*operands, kept, upstream), options))
        return [
            self.cast(next(results), value.dtype) if need else None
            for value, need in zip(operands, needs, strict=True)
        ]

    def require_gradients(self, operator: Operator, operands: Sequence[Any], needs: Sequence[bool]) -> None:
        if operator.forward:
            raise NotImplementedError(
                f"tercet has second derivatives and forward mode in PyTorch and JAX, but not in {self.name}"
            )
        for index, (argument, value) in enumerate(zip(operator.operands, operands, strict=True)):
            if value is not None and "complex" in self.type_name(value.dtype):
                raise TypeError(f"{argument} is complex, and tercet has gradients only of real results")
            if needs[index] and index >= operator.variables:
                raise ValueError(f"tercet has no gradient with respect to {argument}; detach it")


class Batching(Library):
    """For a library with `vmap`."""

    @abstractmethod
    def broadcast(self, array: Any, shape: tuple[int, ...]) -> Any: ...

    @abstractmethod
    def each(
        self,
        operator: Operator,
        operands: Sequence[Any],
        are_batched: Sequence[bool],
        size: int,
        options: Options,
    ) -> list[Any]:
        """Applies the operator to each item in turn, and stacks the results."""

    def item_specs(self, operands: Sequence[Any], are_batched: Sequence[bool]) -> list[Spec | None]:
        specs = zip(map(self.spec, operands), are_batched, strict=True)
        return [spec and Spec(spec.shape[is_batched:], spec.dtype) for spec, is_batched in specs]

    def batch(
        self,
        operator: Operator,
        operands: Sequence[Any],
        are_batched: Sequence[bool],
        size: int,
        options: Options,
    ) -> list[Any]:
        """The results for each of `size` items, which lie along the first axis of the batched operands."""
        specs = self.item_specs(operands, are_batched)
        shapes, stacked_options = (
            operator.stack(specs, options) if operator.stack else ([None] * len(specs), options)
        )
        # Each item has its own gradients, even of an operand that all share.
        own = {*wanted(options), len(specs) - 2, len(specs) - 1} if operator.forward else set()
        if any(are_batched[operator.operands.index(mask)] for mask in operator.row_masks):
            own.add(0)
        stacked = list(operands)
        for index, (value, is_batched, shape) in enumerate(zip(operands, are_batched, shapes, strict=True)):
            if value is not None and (is_batched or index in own):
                if shape is None:
                    return self.each(operator, operands, are_batched, size, options)
                stacked[index] = self.broadcast(
                    value.reshape((size if is_batched else 1, *shape)), (size, *shape)
                )
        results = zip(
            self.apply(operator, stacked, stacked_options), operator.plan(specs, options), strict=True
        )
        return [result.reshape((size, *spec.shape)) for result, spec in results]


def version_of(module: Any) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", module.__version__)[:2]))


def require_version(module: Any, oldest: tuple[int, int]) -> None:
    """A build from source may call itself 0.0."""
    if (0, 0) < version_of(module) < oldest:
        raise ImportError(
            f"tercet needs {module.__name__} {oldest[0]}.{oldest[1]} or later, not {module.__version__}"
        )


class Capsule:
    """Hands NumPy a DLPack capsule, which costs a tenth of what a library's own `__dlpack__` does."""

    __slots__ = ("capsule",)

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule


class OnAnotherDevice(ValueError):
    """An array can't be read in place on the CPU."""


def on_another_device(argument: str, device: Any) -> ValueError:
    return OnAnotherDevice(f"{argument} is on {device}, where tercet can't use it; move it to the CPU")


def not_constant(argument: str) -> TypeError:
    return TypeError(f"{argument} must be a constant, not an array that is traced or needs a gradient")


def not_traceable(argument: str) -> ValueError:
    return ValueError(f"{argument} can't be compiled, traced or batched; make this call outside")


def frozen_seed() -> ValueError:
    return ValueError(
        "this seed would be drawn only once, while the function is traced, and every call would repeat it; "
        "pass seeds in as an array, or make this call outside"
    )


def sparse(argument: str) -> TypeError:
    return TypeError(f"{argument} must be a dense tensor, not a sparse or nested one")
