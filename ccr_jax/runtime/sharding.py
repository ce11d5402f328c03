"""Distribution of a batch's rows, which are videos or training faces, over devices."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

AXIS = "rows"
REPLICATED, SHARDED = jax.P(), jax.P(AXIS)


def make_row_sharding(devices: Sequence[Any]) -> NamedSharding:
    """Split an array's first axis into equal, consecutive parts, one per device."""
    return NamedSharding(Mesh(np.array(devices), (AXIS,)), SHARDED)


def shard_function(
    function: Callable[..., Any], sharding: NamedSharding, in_specs: Any, out_specs: Any
) -> Callable[..., Any]:
    """Run `function` on each device's shard, so that devices take their branches independently."""
    specs = {"in_specs": in_specs, "out_specs": out_specs}
    return jax.jit(jax.shard_map(function, mesh=sharding.mesh, check_vma=False, **specs))


@cache
def vmap_sharded(function: Callable[..., Any], sharding: NamedSharding) -> Callable[..., Any]:
    """Convert `function(model, *row)` to a sharded function of `(model, batch)`."""
    mapped = jax.vmap(lambda model, row: function(model, *row), in_axes=(None, 0))
    return shard_function(mapped, sharding, (REPLICATED, SHARDED), SHARDED)


def shard_batch(batch: Any, sharding: NamedSharding) -> Any:
    """Distribute NumPy arrays of which every process holds an identical copy."""
    make_array = jax.make_array_from_callback
    return jax.tree.map(lambda leaf: make_array(leaf.shape, sharding, leaf.__getitem__), batch)


def pad_rows(batch: Any, multiple: int) -> Any:
    """Repeat the last row of each leaf until the row count is a multiple of `multiple`."""

    def pad_leaf(leaf: Any) -> Any:
        count = len(leaf) + -len(leaf) % multiple
        return leaf if count == len(leaf) else leaf[np.minimum(np.arange(count), len(leaf) - 1)]

    return jax.tree.map(pad_leaf, batch)
