"""JAX: each operator is a call through XLA's foreign function interface."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..._convert import as_array
from ..._operators import Operator, Options
from ..library import Batching, not_traceable, on_another_device
from . import derivatives
from .versions import reshard, vary, varying_axes
from .words import Words

jax.ffi.register_ffi_target("tercet", _native.xla_handler(), platform="cpu")

_ATTRIBUTE_TYPES = {float: np.float64, int: np.int64, bool: np.bool_, str: str}


def _is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


class Jax(Batching):
    name = "jax"

    def owns(self, value: Any) -> bool:
        return isinstance(value, jax.Array | Words)

    def to_numpy(self, array: Any, argument: str) -> NDArray[Any]:
        if isinstance(array, Words):
            return np.ascontiguousarray(array.words).view(array.dtype)[..., 0]
        for device in array.devices():
            if device.platform != "cpu":
                raise on_another_device(argument, device)
        return np.asarray(array)

    def values(self, array: Any, argument: str) -> NDArray[Any]:
        array = jax.lax.stop_gradient(array) if self.is_recorded(None, [array]) else array
        if self.is_recorded(None, [array]) or self.is_tracing():
            raise not_traceable(argument)
        return self.to_numpy(array, argument)

    def from_numpy(self, array: NDArray[Any], like: Any = None) -> Any:
        is_concrete = isinstance(like, jax.Array) and not isinstance(like, jax.core.Tracer)
        is_placed = is_concrete and like.committed and len(like.devices()) == 1
        if array.dtype == np.int64 and not jax.config.x64_enabled and array.max(initial=0) >= 2**31:
            raise ValueError("indices past 2**31 need jax_enable_x64")
        return jax.device_put(array, next(iter(like.devices())) if is_placed else None)

    def type_name(self, dtype: Any) -> str:
        return np.dtype(dtype).name

    def has_single_default(self) -> bool:
        return jax.dtypes.canonicalize_dtype(float) == np.float32

    def require_integers(self, values: Any, argument: str) -> None:
        if not jax.config.x64_enabled and np.any(np.asarray(values, np.uint64) >= 2**31):
            raise ValueError(f"{argument} past 2**31 needs jax_enable_x64")

    def is_single(self, operator: Operator, operands: Sequence[Any]) -> bool:
        return self.has_single_default() or super().is_single(operator, operands)

    def broadcast(self, array: Any, shape: tuple[int, ...]) -> Any:
        return jnp.broadcast_to(array, shape)

    def constant(self, value: Any, argument: str) -> Any:
        array = np.array(as_array(value, argument)[0], order="C")
        is_wide = array.itemsize == (16 if array.dtype.kind == "c" else 8)
        return Words(array[..., None].view(np.uint32), array.dtype) if is_wide else array

    def seed(self, seed: Any, operands: Sequence[Any], rows: tuple[int, ...] = ()) -> Any:
        is_raw = isinstance(seed, jax.Array) and seed.dtype == np.uint32 and seed.shape[-1:] == (2,)
        if is_raw and seed.ndim in (1, len(rows) + 1):
            if seed.shape == rows:
                raise ValueError(
                    "seed, two uint32 for two rows, could be one PRNGKey or a seed for each row; "
                    "pass jax.random.wrap_key_data(seed) for the first, or a signed type for the second"
                )
            seed = jax.random.wrap_key_data(seed, impl="threefry2x32")
        if _is_key(seed):
            words = jax.random.key_data(seed)
            if words.shape[-1] != 2:
                words = jax.vmap(lambda key: jax.random.bits(key, (2,), np.uint32))(seed.ravel()).reshape(
                    *seed.shape, 2
                )
            return Words(words[..., ::-1], np.dtype(np.uint64))
        is_fresh = not self.owns(seed) and not hasattr(seed, "__index__")
        if is_fresh and (
            self.is_tracing()
            or self.is_recorded(None, jax.lax.stop_gradient([v for v in operands if self.owns(v)]))
        ):
            raise ValueError(
                "seed must be an integer or a key under jax.jit or jax.vmap, "
                "where a fresh one would be drawn only once"
            )
        return super().seed(seed, operands)

    def is_tracing(self) -> bool:
        return isinstance(jax.lax.stop_gradient(0.0), jax.core.Tracer)

    def is_recorded(self, operator: Operator | None, operands: Sequence[Any]) -> bool:
        return any(
            isinstance(value.words if isinstance(value, Words) else value, jax.core.Tracer)
            for value in operands
        )

    def apply(self, operator: Operator, operands: Sequence[Any], options: Options) -> Sequence[Any]:
        if not self.is_recorded(operator, operands):
            return self.run(operator, operands, options)
        operands = _varying_alike(jax.tree.map(_replicated, list(operands)))
        if not (operator.variables or operator.forward):
            return self._compute(operator, jax.lax.stop_gradient(operands), options)

        @jax.custom_jvp
        def function(*operands: Any) -> Any:
            return self._compute(operator, operands, options)

        def jvp(primals: Any, directions: Any) -> Any:
            # `grad` hands a Python number on as it is.
            primals = [
                jnp.asarray(value) if isinstance(value, float | complex) else value for value in primals
            ]
            results = function(*primals)
            return results, derivatives.tangents(self, operator, options, primals, directions, results)

        function.defjvp(jvp, symbolic_zeros=True)
        return function(*operands)

    def _compute(self, operator: Operator, operands: Sequence[Any], options: Options) -> list[Any]:
        if not self.is_recorded(operator, operands):
            return self.run(operator, operands, options)

        @jax.custom_batching.custom_vmap
        def function(*operands: Any) -> Any:
            return self._call_handler(operator, operands, options)

        @function.def_vmap
        def _(size: int, batched: Any, *operands: Any) -> Any:
            results = self.batch(
                operator, operands, [any(jax.tree.leaves(flags)) for flags in batched], size, options
            )
            return results, [True] * len(results)

        return function(*operands)

    def _call_handler(self, operator: Operator, operands: Sequence[Any], options: Options) -> list[Any]:
        specs = operator.plan([*map(self.spec, operands)], options)
        results = [
            jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype)) for shape, dtype in specs
        ]
        given = {
            name: value for name, value in zip(operator.operands, operands, strict=True) if value is not None
        }
        layout = "".join(value.dtype.kind if isinstance(value, Words) else "." for value in given.values())
        arrays = [
            value.words
            if isinstance(value, Words)
            else value
            if name in operator.row_masks
            else _readable(value)
            for name, value in given.items()
        ]
        attributes = {name: _ATTRIBUTE_TYPES[kind](options[name]) for name, kind in operator.options.items()}
        attributes |= {"operator": operator.name, "operands": " ".join(given), "layout": layout}
        return _varying_alike(jax.ffi.ffi_call("tercet", results)(*arrays, **attributes), arrays)

    def each(
        self,
        operator: Operator,
        operands: Sequence[Any],
        are_batched: Sequence[bool],
        size: int,
        options: Options,
    ) -> list[Any]:
        def one(items: dict[int, Any]) -> list[Any]:
            return list(
                self.apply(
                    operator, [items.get(index, value) for index, value in enumerate(operands)], options
                )
            )

        return jax.lax.map(one, {index: value for index, value in enumerate(operands) if are_batched[index]})


def _replicated(array: Any) -> Any:
    """The handler takes whole arrays. Where shardings are types, saying so also reshards the cotangent."""
    sharding = jax.typeof(array).sharding
    return (
        reshard(array, jax.sharding.NamedSharding(sharding.mesh, jax.sharding.PartitionSpec()))
        if any(sharding.spec)
        else array
    )


def _varying_alike(values: Sequence[Any], sources: Sequence[Any] = ()) -> list[Any]:
    """Under `shard_map`, marks each value as differing between devices wherever any of them or of `sources`
    does. JAX goes by these marks to sum gradients over devices."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return list(values)
    every = set().union(*map(varying_axes, jax.tree.leaves((values, sources))))
    return jax.tree.map(lambda array: vary(array, tuple(sorted(every - varying_axes(array)))), list(values))


def _readable(array: Any) -> Any:
    """The handler reads numbers of 32 bits or more, and arrays of any of NumPy's types or bfloat16."""
    is_float, dtype = jnp.issubdtype(array.dtype, jnp.floating), array.dtype
    is_known = dtype.isbuiltin != 2 or dtype == jnp.bfloat16
    if dtype.itemsize >= 4 or (is_known and array.ndim > 1):
        return array
    return array.astype(np.float32 if is_float else np.int32)


LIBRARY = Jax()
