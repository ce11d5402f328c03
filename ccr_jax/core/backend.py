"""Every platform-specific primitive. Each docstring names the plain operation that it equals."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.topologies import get_attached_topology
from numpy.typing import NDArray

from ccr_jax.core.control_flow import any_in_batch

# By default, a GPU rounds float32 products to TF32, and a TPU to bfloat16.
matmul = partial(jnp.matmul, precision=lax.Precision.HIGHEST)
einsum = partial(jnp.einsum, precision=lax.Precision.HIGHEST)

ALIGNMENT = 64
"""On a CPU, JAX reads a NumPy array without copying if its address is a multiple of this."""

SINGLE_CORE_OPTIONS: dict[str, Any] = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
"""Compiler options. Parallelising one face's short loops only takes cores from decoding."""

_CPU_MICROBATCH_SIZE = 8


@partial(jax.jit, static_argnames="subscripts")
def matvec(subscripts: str, matrix: Array, vector: Array) -> Array:
    """`einsum`. A CPU never rounds, and requesting full precision there is ten times slower."""
    cpu, default = partial(jnp.einsum, subscripts), partial(einsum, subscripts)
    return lax.platform_dependent(matrix, vector, cpu=cpu, default=default)


def fusion_barrier[T](compute: Callable[[], T], dependency: Array) -> T:
    """`compute()`, materialised on a CPU before any consumer reads it.

    There XLA ignores optimisation barriers and fuses a producer into each consumer, which repeats
    the work. It cannot fuse across a conditional, so this branches on `dependency`: a scalar input
    of `compute`. If that is NaN, the result is NaN.
    """
    compute = jax.jit(compute)  # Traced once, for its shapes and for each branch.
    shapes = jax.eval_shape(compute)
    fill_nan = partial(jax.tree.map, partial(jnp.full_like, fill_value=jnp.nan), shapes)
    guarded = partial(lax.cond, any_in_batch(~jnp.isnan(dependency)), compute, fill_nan)
    return lax.platform_dependent(cpu=guarded, default=compute)


def map_rows(function: Callable[[Any], Any], rows: Any) -> Any:
    """`jax.vmap(function)(rows)`. On a CPU a loop is faster, as one row's data stays in cache."""
    function = jax.jit(function)  # Traced once for both branches.
    return lax.platform_dependent(rows, cpu=partial(lax.map, function), default=jax.vmap(function))


@jax.custom_jvp
def invert_positive(matrix: Array) -> Array:
    """`jnp.linalg.inv` of a small matrix with positive eigenvalues, and NaN for any other.

    With E = I - A / |A|, the inverse is (I + E)(I + E^2)(I + E^4)... / |A|. On a CPU, a few
    products are faster than LAPACK, whose OpenBLAS threads also spin afterwards. Every platform
    uses the series, because its divergence is what detects an indefinite matrix.
    """
    identity, norm = jnp.eye(len(matrix), dtype=matrix.dtype), abs(matrix).sum(1).max(initial=0)
    precision = jnp.finfo(matrix.dtype)

    def is_unconverged(carry: tuple[Array, Array, int]) -> Array:
        return (abs(carry[1]).max(initial=0) > precision.eps) & (carry[2] < precision.nmant + 4)

    def add_factor(carry: tuple[Array, Array, int]) -> tuple[Array, Array, int]:
        product, power, count = carry
        return product + matmul(product, power), matmul(power, power), count + 1

    start = (identity, identity - matrix / norm, 0)
    product, power, _ = lax.while_loop(is_unconverged, add_factor, start)
    return jnp.where(abs(power).max(initial=0) <= precision.eps, product / norm, jnp.nan)


@invert_positive.defjvp
def _differentiate_inverse(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    inverse = invert_positive(*primals)
    return inverse, -matmul(matmul(inverse, *tangents), inverse)


def get_microbatch_size(batch_size: int) -> int:
    """Return how many of a device's `batch_size` faces to differentiate at once: on a CPU, as
    many as fit in its cache, and elsewhere all."""
    return min(batch_size, _CPU_MICROBATCH_SIZE) if jax.default_backend() == "cpu" else batch_size


def allocate_aligned(size: int) -> NDArray[np.uint8]:
    """`np.empty(size, np.uint8)`, at an address that JAX can read without copying."""
    padded = np.empty(size + ALIGNMENT, np.uint8)
    return padded[-get_misalignment(padded) % ALIGNMENT :][:size]


def get_misalignment(array: NDArray) -> int:
    """Return the number of elements from the previous aligned address to `array`."""
    return array.ctypes.data % ALIGNMENT // array.itemsize


def describe_processor() -> bytes:
    """Return the CPU's model and instruction sets, on which compiled code depends."""
    return get_attached_topology("cpu").serialize()
