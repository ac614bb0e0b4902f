"""TensorFlow, while it traces a function or records a gradient. In a graph, an operator calls Python back."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.ops.gradients_util import PossibleTapeGradientTypes

from .._operators import Operator, Options, Spec
from .._operators.operator import UNKNOWN
from .library import Library, not_traceable


class TensorFlow(Library):
    name = "tensorflow"

    def owns(self, value: Any) -> bool:
        return isinstance(value, tf.Tensor | tf.Variable)

    def to_numpy(self, array: Any, argument: str) -> NDArray[Any]:
        if not tf.executing_eagerly():
            raise not_traceable(argument)
        return np.asarray(tf.convert_to_tensor(array))

    def from_numpy(self, array: NDArray[Any], like: Any = None) -> Any:
        """It copies: through DLPack, TensorFlow aborts on memory that isn't aligned as its own."""
        return tf.convert_to_tensor(array)

    def type_name(self, dtype: Any) -> str:
        return dtype.name if isinstance(dtype, tf.DType) else super().type_name(dtype)

    def cast(self, array: Any, dtype: Any) -> Any:
        return tf.cast(array, dtype)

    def operand(self, value: Any, argument: str) -> Any:
        tensor = tf.convert_to_tensor(super().operand(value, argument))
        if tensor.shape.rank is None:
            raise ValueError(f"{argument} must have a known rank; give it one with tf.ensure_shape")
        if not (tensor.dtype.is_numeric or tensor.dtype.is_bool) or tensor.dtype.is_quantized:
            raise TypeError(f"{argument} must hold plain numbers, not {tensor.dtype.name}")
        return tensor

    def spec(self, array: Any) -> Spec | None:
        if array is None:
            return None
        return Spec(tuple(UNKNOWN if length is None else length for length in array.shape), array.dtype.name)

    def global_seed(self) -> Any:
        seed = tf.bitcast(tf.random.uniform((), tf.int64.min, tf.int64.max, tf.int64), tf.uint64)
        return int(seed.numpy()) if tf.executing_eagerly() else seed

    def is_tracing(self) -> bool:
        return not tf.executing_eagerly()

    def is_recorded(self, operator: Operator | None, operands: Sequence[Any]) -> bool:
        follows_gradients = operator is None or operator.variables > 0
        return self.is_tracing() or (follows_gradients and any(map(_is_watched, operands)))

    def apply(self, operator: Operator, operands: Sequence[Any], options: Options) -> Sequence[Any]:
        operands = [value if value is None else tf.convert_to_tensor(value) for value in operands]
        watched = [*map(_is_watched, operands)]

        @tf.custom_gradient
        def function(*given: Any) -> Any:
            compute = _in_graph if self.is_tracing() else self.run
            results = compute(operator, _spread(given, operands), options)
            kept = None if operator.keeps is None else results[operator.keeps]

            def backward(upstream: Any, *_: Any) -> list[Any]:
                def gradients(needs: Sequence[bool]) -> list[Any]:
                    return self.gradients(operator, operands, needs, kept, upstream, options)

                found = zip(_gradients(gradients, operands, watched), operands, strict=True)
                return [gradient for gradient, value in found if value is not None]

            return results, backward

        return function(*(value for value in operands if value is not None))


def _is_watched(value: Any) -> bool:
    """By a tape or a forward accumulator. Reading a trainable variable is what makes a tape watch it."""
    return LIBRARY.owns(value) and bool(PossibleTapeGradientTypes([tf.convert_to_tensor(value)]))


def _spread(given: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    """`given`, in the places of those `operands` that aren't None."""
    values = iter(given)
    return [None if value is None else next(values) for value in operands]


def _in_graph(operator: Operator, operands: Sequence[Any], options: Options) -> list[Any]:
    if tf.__internal__.get_enclosing_xla_context():
        raise ValueError(
            "XLA can't compile tercet's operators in TensorFlow, where they call Python; "
            "pass jit_compile=False, or make this call outside"
        )
    if tf.inside_function():
        tf.compat.v1.get_default_graph().mark_as_unsaveable(
            "tercet's operators call Python, which a SavedModel can't hold; save the weights instead"
        )
    # The graph keeps the callback, which must not keep the graph.
    specs = [*map(LIBRARY.spec, operands)]

    def callback(*given: Any) -> Sequence[Any]:
        return operator.run(*_spread(given, specs), **options)

    given = [value for value in operands if value is not None]
    return _call_back(callback, given, operator.plan(specs, options), f"tercet_{operator.name}")


def _call_back(
    callback: Callable[..., Any], inputs: Sequence[Any], specs: Sequence[Any], name: str
) -> list[Any]:
    """It has no state, so TensorFlow leaves it out wherever nothing uses its results."""
    results = tf.numpy_function(callback, inputs, [spec.dtype for spec in specs], stateful=False, name=name)
    results = tf.nest.flatten(results)
    for result, spec in zip(results, specs, strict=True):
        result.set_shape([None if length is UNKNOWN else length for length in spec.shape])
    return results


def _gradients(
    gradients: Callable[[Sequence[bool]], list[Any]], operands: Sequence[Any], watched: Sequence[bool]
) -> list[Any]:
    """A graph can't tell what a tape outside it will ask for. So there each operand that isn't watched yet
    gets a backward pass of its own, or an operation that fails, and only those that are used run."""
    are_real = [
        value is not None and (value.dtype.is_floating or value.dtype.is_complex) for value in operands
    ]
    needs = [is_watched and is_real for is_watched, is_real in zip(watched, are_real, strict=True)]
    found = gradients(needs) if any(needs) else [None] * len(operands)
    for index, value in enumerate(operands):
        if LIBRARY.is_tracing() and are_real[index] and not needs[index]:
            try:
                found[index] = gradients([other == index for other in range(len(operands))])[index]
            except (NotImplementedError, TypeError, ValueError) as error:
                fail = partial(_fail, f"{error}")
                (found[index],) = _call_back(fail, [value], [LIBRARY.spec(value)], "tercet_no_gradient")
    return found


def _fail(message: str, _: Any) -> NoReturn:
    raise ValueError(message)


LIBRARY = TensorFlow()
