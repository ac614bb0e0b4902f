"""Registers each operator in `torch.ops.tercet`, with a rule for every one of PyTorch's transformations.

`torch.library.custom_op` would give zeros in forward mode, fail under `torch.func`, and load the compiler.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from ..._operators import Operator
from ..._operators.operator import wanted
from ..library import Batching
from . import derivatives

_SCHEMA_TYPES = {float: "float", int: "SymInt", bool: "bool", str: "str"}
_NAMESPACE = torch.library.Library("tercet", "DEF")


def empty(operands: Sequence[Any], specs: Sequence[tuple[tuple[int, ...], str]]) -> list[Tensor]:
    return [operands[0].new_empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in specs]


class Operation:
    """Its methods take the operands and then the options, and give a tuple of `operator.outputs` tensors.

    PyTorch's batching needs that number fixed, so a backward pass gives an empty tensor for an unwanted side.
    """

    def __init__(self, library: Batching, operator: Operator) -> None:
        self.library, self.operator = library, operator
        parameters = [f"Tensor? {name}" for name in operator.operands]
        parameters += [f"{_SCHEMA_TYPES[kind]} {name}" for name, kind in operator.options.items()]
        tags = [torch.Tag.pt2_compliant_tag]
        if operator.may_wait and hasattr(torch.Tag, "cudagraph_unsafe"):
            tags.append(torch.Tag.cudagraph_unsafe)
        name, outputs = operator.name, ", ".join(["Tensor"] * operator.outputs)
        _NAMESPACE.define(f"{name}({', '.join(parameters)}) -> ({outputs})", tags=tags)
        self._overload = getattr(torch.ops.tercet, name).default
        _NAMESPACE.impl(name, self._kernel(self._run), "CompositeExplicitAutograd")
        _NAMESPACE.impl(name, self._kernel(self._transformed), "FuncTorchDynamicLayerFrontMode")
        torch.library.register_fake(self._overload, self._kernel(self._fake), lib=_NAMESPACE)
        self.is_differentiable = bool(operator.forward or operator.backward)
        if self.is_differentiable:
            # The dispatcher costs more than a small kernel, so a call that only autograd records skips it.
            self.recorded = self._function(self._run, torch.autograd.Function)
            self._at_level = self._function(self._below_level, torch.autograd.function._SingleLevelFunction)
            with_autograd = self._function(self._below_autograd, torch.autograd.Function)
            _NAMESPACE.impl(name, self._kernel(with_autograd), "Autograd")

    def dispatched(self, *arguments: Any) -> tuple[Tensor, ...]:
        results = self._overload(*arguments)
        return tuple(results) if self.operator.outputs > 1 else (results,)

    def _kernel(self, method: Callable[..., Sequence[Tensor]]) -> Callable[..., Any]:
        """To the dispatcher, one result is no tuple."""
        return method if self.operator.outputs > 1 else lambda *arguments: method(*arguments)[0]

    def _function(self, compute: Callable[..., Any], base: type) -> Callable[..., Any]:
        def forward(ctx: Any, *arguments: Any) -> Any:
            results = compute(*arguments)
            derivatives.save(self.operator, ctx, arguments, results)
            return results

        passes: dict[str, Callable[..., Any]] = {
            "forward": forward,
            "backward": partial(derivatives.backward, self.library, self.operator),
            "jvp": partial(derivatives.jvp, self.library, self.operator),
        }
        methods = {name: staticmethod(method) for name, method in passes.items()}
        function: Any = type(f"tercet_{self.operator.name}", (base,), methods)
        return function.apply

    def _padded(self, results: Sequence[Tensor], options: dict[str, Any]) -> tuple[Tensor, ...]:
        if len(results) == self.operator.outputs:
            return tuple(results)
        found = dict(zip(wanted(options), results, strict=True))
        return tuple(
            found[i] if i in found else results[0].new_empty(0) for i in range(self.operator.outputs)
        )

    def _run(self, *arguments: Any) -> tuple[Tensor, ...]:
        operands, options = self.operator.split(arguments)
        return self._padded(self.library.run(self.operator, operands, options), options)

    def _fake(self, *arguments: Any) -> tuple[Tensor, ...]:
        operands, options = self.operator.split(arguments)
        specs = self.operator.plan([*map(self.library.spec, operands)], options)
        return self._padded(empty(operands, specs), options)

    def _below_autograd(self, *arguments: Any) -> tuple[Tensor, ...]:
        with torch._C._AutoDispatchBelowAutograd():
            return self.dispatched(*arguments)

    def _transformed(self, *arguments: Any) -> tuple[Tensor, ...]:
        """Carries out the innermost of `torch.func`'s transformations, and dispatches to the next."""
        interpreter = retrieve_current_functorch_interpreter()
        arguments = _each(_functorch.unwrap_if_dead, arguments)
        if interpreter.key() == _functorch.TransformType.Vmap:
            return self._batched(interpreter, arguments)
        if interpreter.key() == _functorch.TransformType.Functionalize:
            rules = torch._subclasses.functional_tensor.FunctorchFunctionalizeAPI(interpreter)
            arguments = rules.unwrap_tensors(arguments)
            with interpreter.lower():
                results = self.dispatched(*arguments)
            return rules.wrap_tensors(results)
        arguments, _ = interpreter.lift(arguments, {})
        with enable_single_level_autograd_function():
            return (self._at_level if self.is_differentiable else self._below_level)(*arguments)

    def _below_level(self, *arguments: Any) -> tuple[Tensor, ...]:
        """A forward pass has both modes turned off, and the outer transformations need them on."""
        interpreter = retrieve_current_functorch_interpreter()
        level = interpreter.level()
        arguments = _each(lambda tensor: _functorch._unwrap_for_grad(tensor, level), arguments)
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True), interpreter.lower():
            results = self.dispatched(*arguments)
        return _each(lambda tensor: _functorch._wrap_for_grad(tensor, level), results)

    def _batched(self, interpreter: Any, arguments: Sequence[Any]) -> tuple[Tensor, ...]:
        (operands, options), level = self.operator.split(arguments), interpreter.level()
        pairs: list[Any] = [
            (None, None) if value is None else _functorch._unwrap_batched(value, level) for value in operands
        ]
        are_batched = [axis is not None for _, axis in pairs]
        with interpreter.lower():
            if not any(are_batched):
                return self.dispatched(*arguments)
            operands = [value if axis is None else value.movedim(axis, 0) for value, axis in pairs]
            results = self.library.batch(
                self.operator, operands, are_batched, interpreter.batch_size(), options
            )
        return self._padded([_functorch._add_batch_dim(result, 0, level) for result in results], options)


def _each(function: Callable[[Tensor], Tensor], values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(function(value) if isinstance(value, Tensor) else value for value in values)
