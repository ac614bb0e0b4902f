"""The table of operators that every framework's adapter works from."""

from . import distance, integration, sampling, series
from .operator import Operator, Options, Spec

__all__ = ["OPERATORS", "Operator", "Options", "Spec"]

OPERATORS: dict[str, Operator] = {
    operator.name: operator
    for forward in (*distance.OPERATORS, *sampling.OPERATORS, *integration.OPERATORS, *series.OPERATORS)
    for operator in (forward, forward.backward)
    if operator
}
