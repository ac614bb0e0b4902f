"""What has moved between the supported versions of JAX."""

from typing import Any

import jax
import jax.experimental

from ..library import require_version

require_version(jax, (0, 6))

enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64

if hasattr(jax.sharding, "reshard"):
    reshard = jax.sharding.reshard
else:
    import jax.experimental.shard

    reshard = jax.experimental.shard.reshard


def varying_axes(array: Any) -> frozenset[Any]:
    """The axes of a `shard_map` along which it differs between devices."""
    kind = jax.typeof(array)
    return kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma


def vary(array: Any, axes: tuple[Any, ...]) -> Any:
    return (
        jax.lax.pcast(array, axes, to="varying") if hasattr(jax.lax, "pcast") else jax.lax.pvary(array, axes)
    )
