"""Conditionals that remain cheap under `vmap`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool


@jax.custom_batching.custom_vmap
def any_in_batch(flags: Bool[Array, "..."]) -> Bool[Array, ""]:
    """Reduce `flags` over their own axes and over every `vmap` axis. The result is unbatched."""
    return flags.any()


@any_in_batch.def_vmap
def _any_in_batch_rule(_size: int, _is_batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return any_in_batch(flags), False


def tree_where[T](condition: Bool[Array, ""], if_true: T, if_false: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def batched_cond[T](flag: Bool[Array, ""], expensive: Callable[[], T], cheap: Callable[[], T]) -> T:
    """Return `expensive()` if `flag` is set, else `cheap()`.

    Under `vmap`, `lax.cond` evaluates both branches. This skips `expensive` unless `flag` is set
    for some member of the batch.
    """
    return lax.cond(any_in_batch(flag), lambda: lax.cond(flag, expensive, cheap), cheap)


def apply_if[T](flag: Bool[Array, ""], function: Callable[[T], T], value: T) -> T:
    """Return `function(value)` if `flag` is set, else `value`."""
    return batched_cond(flag, lambda: function(value), lambda: value)
