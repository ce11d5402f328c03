"""Each platform-specific primitive equals the plain operation that its docstring names."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccr_jax.core import backend
from ccr_jax.core.backend import invert_positive

SEEDS = st.integers(0, 2**32)
JITTED_INVERSES = jax.jit(invert_positive), jax.jit(jnp.linalg.inv)


@given(SEEDS)
def test_only_positive_eigenvalues_are_inverted(seed):
    rng = np.random.default_rng(seed)
    first, second = (x @ x.T for x in rng.normal(size=(2, 12, 6)))
    matrix = np.eye(12) + first @ second
    np.testing.assert_allclose(jax.jit(invert_positive)(matrix), np.linalg.inv(matrix), atol=2e-3)
    assert np.isnan(jax.jit(invert_positive)(matrix - 1.1 * np.eye(12))).all()


def sample_normal(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


@given(SEEDS)
def test_products_equal_float64_numpy(seed):
    matrices, vectors = sample_normal(seed, (4, 5, 6), (4, 6))
    expected = np.einsum("nkd,nd->nk", np.float64(matrices), vectors)
    for contract in (backend.matvec, backend.einsum):
        np.testing.assert_allclose(contract("nkd,nd->nk", matrices, vectors), expected, atol=1e-5)
    np.testing.assert_allclose(backend.matmul(matrices[0], vectors[0]), expected[0], atol=1e-5)


def test_fusion_barrier_preserves_values_and_gradients():
    def compute_sine(values):
        return backend.fusion_barrier(lambda: {"sine": jnp.sin(values)}, values[0])["sine"]

    (rows,) = sample_normal(0, (3, 4))
    np.testing.assert_allclose(compute_sine(rows[0]), np.sin(rows[0]), atol=1e-6)
    gradient = jax.grad(lambda values: compute_sine(values).sum())(rows[0])
    np.testing.assert_allclose(gradient, np.cos(rows[0]), atol=1e-6)
    rows[1] = np.nan
    assert np.isnan(compute_sine(rows[1])).all()
    np.testing.assert_allclose(jax.vmap(compute_sine)(rows), np.sin(rows), atol=1e-6)


def test_map_rows_equals_vmap():
    def reduce_row(row):
        return {"product": row[0] @ row[1], "sum": row[1].sum()}

    rows = sample_normal(0, (7, 2, 3), (7, 3))
    expected = jax.vmap(reduce_row)(rows)
    chex.assert_trees_all_close(backend.map_rows(reduce_row, rows), expected, atol=1e-6)


@given(SEEDS)
def test_inverse_has_the_derivative_of_linalg_inv(seed):
    root, tangent = sample_normal(seed, (5, 5), (5, 5))
    matrix = np.eye(5, dtype=np.float32) + root @ root.T
    actual, expected = (jax.jvp(invert, (matrix,), (tangent,)) for invert in JITTED_INVERSES)
    chex.assert_trees_all_close(actual, expected, atol=1e-4)


@given(st.integers(1, 10_000), st.integers(0, 200))
def test_allocation_is_aligned_and_misalignment_counts_elements(size, offset):
    buffer = backend.allocate_aligned(size)
    assert (buffer.shape, buffer.dtype, buffer.flags.writeable) == ((size,), np.uint8, True)
    assert buffer.ctypes.data % backend.ALIGNMENT == 0
    floats = backend.allocate_aligned(1024).view(np.float32)
    assert backend.get_misalignment(floats[offset:]) == offset % (backend.ALIGNMENT // 4)


@pytest.mark.parametrize(("platform", "expected"), [("cpu", [3, 8]), ("gpu", [3, 64])])
def test_microbatch_size_is_limited_only_on_a_cpu(monkeypatch, platform, expected):
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    assert [backend.get_microbatch_size(size) for size in (3, 64)] == expected


def test_processor_description_is_deterministic():
    assert backend.describe_processor() == backend.describe_processor() != b""
