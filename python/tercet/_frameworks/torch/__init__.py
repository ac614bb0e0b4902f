"""PyTorch. Dynamo carries out the imports in here: any earlier, they would load its compiler for everyone."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._operators import Options
from ..library import require_version

require_version(torch, (2, 4))

from .adapter import Torch  # noqa: E402

is_dynamo_compiling = torch.compiler.is_dynamo_compiling


class _Compilable(Torch):
    def call(self, name: str, operands: Sequence[Any], options: Options, out: Any) -> Sequence[Any]:
        if not is_dynamo_compiling():
            return Torch.call(self, name, operands, options, out)
        from . import dynamo

        return dynamo.call(name, operands, options, out)

    def call_outside(self, name: str, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        if not is_dynamo_compiling():
            return Torch.call_outside(self, name, function, arguments)
        from . import dynamo

        return dynamo.call_outside(name, function, arguments)


LIBRARY = _Compilable()
