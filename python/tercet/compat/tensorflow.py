"""tercet's array functions, giving TensorFlow's tensors whatever they are given.

>>> cdist([[0, 0]], [[3, 4]])
<tf.Tensor: shape=(1, 1), dtype=float32, numpy=array([[5.]], dtype=float32)>
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import tensorflow as tf

import tercet

from .._frameworks import ForTensorFlow

__all__ = [
    "cdist",
    "cumulative_simpson",
    "cumulative_trapezoid",
    "multinomial",
    "nearest",
    "paired",
    "pdist",
    "sample_logits",
    "simpson",
    "trapezoid",
    "within",
]

_Arguments = ParamSpec("_Arguments")


def _giving_tensors(function: Callable[_Arguments, Any]) -> Callable[_Arguments, Any]:
    first = next(iter(inspect.signature(function).parameters))

    @wraps(function, ("__name__", "__qualname__", "__doc__"))
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if arguments:
            arguments = ForTensorFlow(arguments[0]), *arguments[1:]
        elif first in keywords:
            keywords[first] = ForTensorFlow(keywords[first])
        return function(*arguments, **keywords)

    return tf.autograph.experimental.do_not_convert(wrapper)


cdist = _giving_tensors(tercet.cdist)
pdist = _giving_tensors(tercet.pdist)
paired = _giving_tensors(tercet.paired)
nearest = _giving_tensors(tercet.nearest)
within = _giving_tensors(tercet.within)
multinomial = _giving_tensors(tercet.multinomial)
sample_logits = _giving_tensors(tercet.sample_logits)
trapezoid = _giving_tensors(tercet.trapezoid)
cumulative_trapezoid = _giving_tensors(tercet.cumulative_trapezoid)
simpson = _giving_tensors(tercet.simpson)
cumulative_simpson = _giving_tensors(tercet.cumulative_simpson)
