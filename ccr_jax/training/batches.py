"""Batched evaluation over training faces, sharded over the devices of every process.

Every process must make the same calls with the same arrays, and receives the same results.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from tqdm import tqdm

from ccr_jax.core.backend import map_rows
from ccr_jax.runtime import sharding
from ccr_jax.runtime.sharding import AXIS, REPLICATED, SHARDED

_MAX_ROWS_PER_DEVICE = 500


def map_faces(function: Callable[..., Any], arrays: tuple[Any, ...], label: str) -> Any:
    """Return `function(*row)` for each row of `arrays`, stacked as NumPy arrays."""

    def map_shard(batch: Any, _is_valid: jax.Array) -> Any:
        return lax.all_gather(map_rows(lambda row: function(*row), batch), AXIS, tiled=True)

    mapped = _shard_globally(map_shard, REPLICATED)
    parts = [jax.device_get(mapped(*batch)) for batch in _iterate_batches(arrays, label)]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(arrays[0])], *parts)


def sum_faces(
    function: Callable[..., Any], reduce: Callable[[Any], Any], arrays: tuple[Any, ...], label: str
) -> Any:
    """Sum `reduce` of batches of `function`'s results, which may be padded with rows of zeros.

    Each device accumulates its own sums, which are combined once, at the end.
    """

    def sum_shard(batch: Any, is_valid: jax.Array) -> Any:
        rows = map_rows(lambda row: function(*row), batch)
        masked = jax.tree.map(lambda leaf: jnp.where(is_valid, leaf.T, 0).T, rows)
        return jax.tree.map(lambda leaf: leaf[None], reduce(masked))

    sum_batch, sums = _shard_globally(sum_shard, SHARDED), None
    add_trees = jax.jit(partial(jax.tree.map, jnp.add), donate_argnums=0)
    for batch in _iterate_batches(arrays, label):
        part = sum_batch(*batch)
        # Blocking keeps queued batches from accumulating in memory.
        sums = jax.block_until_ready(part if sums is None else add_trees(sums, part))
    combine = _shard_globally(partial(jax.tree.map, lambda x: lax.psum(x[0], AXIS)), REPLICATED)
    return jax.device_put(jax.device_get(combine(sums)))


def _shard_globally(function: Callable[..., Any], out_specs: Any) -> Callable[..., Any]:
    rows = sharding.make_row_sharding(jax.devices())
    return sharding.shard_function(function, rows, SHARDED, out_specs)


def _iterate_batches(arrays: tuple[Any, ...], label: str) -> Iterator[tuple[Any, jax.Array]]:
    """Yield sharded batches of one size, each with a mask of its rows that are not padding."""
    rows, count = sharding.make_row_sharding(jax.devices()), len(arrays[0])
    batch_count = -(-count // (_MAX_ROWS_PER_DEVICE * rows.num_devices))
    size = -(-count // (batch_count * rows.num_devices)) * rows.num_devices
    for start in tqdm(range(0, count, size), label, leave=False, disable=None):
        batch = sharding.pad_rows(tuple(np.asarray(a[start : start + size]) for a in arrays), size)
        yield sharding.shard_batch((batch, np.arange(start, start + size) < count), rows)
