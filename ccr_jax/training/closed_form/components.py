"""Selection of the descriptor components that each point keeps."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ccr_jax.core.backend import einsum, matmul
from ccr_jax.core.features.extraction import COMPONENT_COLUMNS, FeatureProjection
from ccr_jax.core.geometry.similarity import Points
from ccr_jax.core.regression.continuous import solve_regressor

PROJECTION_SAMPLE_COUNT = 1500
_POINT_RIDGE, _WHITENING_RIDGE = 0.3, 0.05


@partial(jax.jit, static_argnames=("scale", "count"))
def fit_projection(
    mean_shape: Points, linearised: Array, step: float, scale: int, count: int
) -> FeatureProjection:
    """Select `count` components per point, for displacements of about `step` pixels.

    `linearised` is (faces, 3, points, size). Two components span the regressor that locates the
    point from its own descriptor, which PCA would partly discard. The others are principal
    components of the point's functional covariance (Eq. 27).
    """
    mean = linearised.mean(0)
    point_count, size = mean.shape[1:]
    if count >= size:
        identity = jnp.broadcast_to(jnp.eye(size), (point_count, size, size))
        return FeatureProjection(identity, jnp.hstack([mean[0], mean_shape]), scale)
    centred = linearised.at[:, 0].subtract(mean[None, 0]).at[:, 1:].multiply(step)
    covariance = einsum("fand,fane->nde", centred, centred) / len(linearised)
    variances, directions = jnp.linalg.eigh(covariance)
    ridge = (_POINT_RIDGE * variances.mean(1) + 1e-9)[:, None, None] * jnp.eye(size)[None]
    regressors = jax.vmap(solve_regressor)(covariance + ridge, mean[1:].transpose(1, 0, 2))
    selected = jnp.concatenate([regressors.mT, directions[..., ::-1][..., : count - 2]], -1)
    basis = jnp.linalg.qr(selected)[0].mT
    centre = jnp.hstack([einsum("nkd,nd->nk", basis, mean[0]), mean_shape])
    return FeatureProjection(basis, centre, scale)


@jax.jit
def whiten_projection(projection: FeatureProjection, descriptors: Array) -> FeatureProjection:
    """Decorrelate each point's components over `descriptors` (faces, points, size)."""
    values = einsum("nkd,fnd->fnk", projection.components, descriptors - descriptors.mean(0)[None])
    variances, directions = jnp.linalg.eigh(einsum("fnk,fnl->nkl", values, values) / len(values))
    ridge = _WHITENING_RIDGE * variances.mean(1, keepdims=True) + 1e-9
    whitening = directions.mT / jnp.sqrt(variances + ridge)[..., None]
    centre = einsum("nkl,nl->nk", whitening, projection.centre[:, COMPONENT_COLUMNS])
    centre = projection.centre.at[:, COMPONENT_COLUMNS].set(centre)
    return FeatureProjection(matmul(whitening, projection.components), centre, projection.scale)
