"""The point distribution model (section 6): 4 rigid parameters and linear shape modes."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ccr_jax.core.backend import matmul, matvec
from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.core.geometry.similarity import Points, Similarity, fit_similarity, rotate_90
from ccr_jax.core.pytree import tagged_pytree

RIGID_COUNT = 4
_ALIGNMENT_ITERATIONS = 5
_LABEL_VARIANCE = 0.5  # Of one labelled coordinate, in squared crop pixels.


@tagged_pytree("shape_model")
class ShapeModel:
    """Shapes in crop coordinates: `mean + basis @ parameters`, flattened as (x0, y0, x1, ...).

    The basis is orthonormal. Its first four columns span the similarities of the mean, so ds/dp
    in Eq. 33 is the basis itself, for every face.
    """

    mean: Points
    basis: Float[Array, "coordinates parameters"]
    variances: Float[Array, " modes"]

    def encode_shape(self, shape: Points) -> Float[Array, " parameters"]:
        return matvec("cp,c->p", self.basis, (shape - self.mean).ravel())

    def decode_shape(self, parameters: Float[Array, " parameters"]) -> Points:
        return self.mean + matvec("cp,p->c", self.basis, parameters).reshape(-1, 2)

    def project_shape(self, shape: Points) -> Points:
        """Return the nearest shape in the model's span."""
        return self.decode_shape(self.encode_shape(shape))

    def estimate_transform(self, landmarks: Points) -> Similarity:
        """Return the transform from the crop to the frame that contains `landmarks`."""
        return fit_similarity(self.mean, landmarks)

    def impute_missing(self, landmarks: Points) -> Points:
        """Replace NaN points by their maximum a posteriori positions, given the other points."""
        is_labelled = jnp.isfinite(landmarks).all(-1)[:, None]
        weights = is_labelled[:, 0].astype(self.mean.dtype)
        landmarks = jnp.where(is_labelled, landmarks, 0)
        to_frame = fit_similarity(self.mean, landmarks, weights)
        masked = self.basis.T * jnp.repeat(weights, 2)[None]
        prior = jnp.diag(jnp.pad(_LABEL_VARIANCE / self.variances, (RIGID_COUNT, 0)))
        offsets = (to_frame.inverse()(landmarks) - self.mean).ravel()
        parameters = jnp.linalg.solve(matmul(masked, self.basis) + prior, matmul(masked, offsets))
        return jnp.where(is_labelled, landmarks, to_frame(self.decode_shape(parameters)))


@partial(jax.jit, static_argnames="mode_count")
def fit_shape_model(
    shapes: Float[Array, "faces points 2"], mode_count: int, face_size: float, crop_size: int
) -> ShapeModel:
    """Fit a model by generalised Procrustes alignment and PCA.

    The mean has size `face_size`, and is centred in the crop. The number of points or of faces
    may limit the modes to fewer than `mode_count`.
    """

    def align_shapes(mean: Points) -> Float[Array, "faces points 2"]:
        return jax.vmap(lambda shape: fit_similarity(mean, shape).inverse()(shape))(shapes)

    centred = shapes - shapes.mean(1, keepdims=True)
    mean = (centred / jnp.linalg.norm(centred, axis=(1, 2), keepdims=True)).mean(0)
    mean = jax.lax.fori_loop(0, _ALIGNMENT_ITERATIONS, lambda _, m: align_shapes(m).mean(0), mean)
    mean = mean * face_size / compute_face_size(mean)
    shifts = [jnp.broadcast_to(axis, mean.shape) for axis in jnp.eye(2, dtype=mean.dtype)]
    rigid = jnp.stack([*shifts, mean, rotate_90(mean)], -1).reshape(-1, RIGID_COUNT)
    mean = mean + ((crop_size - 1 - mean.max(0) - mean.min(0)) / 2)[None]

    complement = jnp.linalg.qr(rigid, mode="complete")[0][:, RIGID_COUNT:]
    residuals = matmul((align_shapes(mean) - mean[None]).reshape(len(shapes), -1), complement)
    variances, directions = jnp.linalg.eigh(matmul(residuals.T, residuals) / len(shapes))
    mode_count = min(mode_count, mean.size - RIGID_COUNT, len(shapes) - 1)
    rigid = rigid / jnp.linalg.norm(rigid, axis=0, keepdims=True)
    basis = jnp.hstack([rigid, matmul(complement, directions[:, ::-1][:, :mode_count])])
    return ShapeModel(mean, basis, jnp.maximum(variances[::-1][:mode_count], 1e-4))
