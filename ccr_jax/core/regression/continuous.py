"""Continuous regression in closed form (sections 4 and 5).

A face enters as D = [x, J]: its features at the true shape, and their Jacobian by the shape
parameters. The regressor R predicts a displacement from the features at that displacement.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ccr_jax.core.backend import einsum, matmul
from ccr_jax.core.pytree import static, tagged_pytree

Covariances = tuple[Float[Array, "features+1 features+1"], Float[Array, "coordinates features+1"]]
"""Cov(X, X) and Cov(Y, X), with a constant 1 as the last feature."""

GRAM_PAIRS = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))


@tagged_pytree("displacement_statistics")
class DisplacementStatistics:
    """The mean and covariance of the displacements that a regressor predicts."""

    mean: Float[Array, " parameters"]
    covariance: Float[Array, "parameters parameters"]

    def compute_moments(self) -> Float[Array, "parameters+1 parameters+1"]:
        """Return B of Eq. 21, the second moments of [1, displacement]. B[1:] is M."""
        extended = jnp.pad(self.mean, (1, 0), constant_values=1)
        return jnp.outer(extended, extended) + jnp.pad(self.covariance, (1, 0))

    def apply_matrix(self, matrix: Float[Array, "outputs parameters"]) -> "DisplacementStatistics":
        """Return the statistics of `matrix @ displacement`."""
        covariance = matmul(matmul(matrix, self.covariance), matrix.T)
        return DisplacementStatistics(matmul(matrix, self.mean), covariance)

    def take_leading(self, count: int) -> "DisplacementStatistics":
        return DisplacementStatistics(self.mean[:count], self.covariance[:count, :count])


def estimate_statistics(samples: Float[Array, "samples parameters"]) -> DisplacementStatistics:
    centred = samples - samples.mean(0, keepdims=True)
    return DisplacementStatistics(samples.mean(0), matmul(centred.T, centred) / len(samples))


def make_uniform_statistics(limits: Float[Array, " parameters"]) -> DisplacementStatistics:
    """Describe independent, uniform displacements in +-`limits`, for which Eq. 21 is Eq. 13."""
    return DisplacementStatistics(jnp.zeros_like(limits), jnp.diag(limits**2 / 3))


@tagged_pytree("feature_moments")
class FeatureMoments:
    """Sums over faces, from which Eq. 21 follows for any displacement statistics.

    A face is three vectors: its features x, and the derivatives u and v of each feature by the
    two coordinates of the point to which it belongs. Features are ordered by point.

    Attributes:
        count: The number of faces.
        totals: The sums of x, u and v.
        gram: The sums of the outer products xx, xu, xv, uu, uv and vv.
    """

    count: Float[Array, ""]
    totals: Float[Array, "3 features"]
    gram: tuple[Float[Array, "features features"], ...]


@tagged_pytree("regulariser")
class Regulariser:
    """The fields of `TrainingSettings` that select a regressor's inputs and its ridge."""

    ridge: float
    shape_prior: bool = static(default=True)
    principal_components: int | None = static(default=None)


@tagged_pytree("sufficient_statistics")
class SufficientStatistics:
    """Everything needed to solve a cascade again: per-level moments, and the motion model."""

    moments: tuple[FeatureMoments, ...]
    motion: DisplacementStatistics
    motion_gain: float
    jolt: float
    regulariser: Regulariser


def compute_feature_moments(linearised: Float[Array, "faces 3 points features"]) -> FeatureMoments:
    """Sum over a batch of faces. The results of several batches can be added leaf by leaf."""
    flat = linearised.reshape(len(linearised), 3, -1)
    rows = flat.transpose(1, 2, 0)
    gram = tuple(matmul(rows[a], flat[:, b]) for a, b in GRAM_PAIRS)
    return FeatureMoments(jnp.asarray(len(flat), flat.dtype), flat.sum(0), gram)


@jax.jit
def compute_covariances(sums: FeatureMoments, statistics: DisplacementStatistics) -> Covariances:
    """Return the functional covariances of Eq. 27 and 28, per face.

    `statistics` are of the coordinates (x0, y0, x1, ...). J is block-sparse, so each entry of
    D B D' is a Gram entry times the moment of the two points concerned.
    """
    point_count, moments = len(statistics.mean) // 2, statistics.compute_moments()
    point = jnp.repeat(jnp.arange(point_count), sums.totals.shape[1] // point_count)
    index = jnp.stack([jnp.zeros_like(point), 1 + 2 * point, 2 + 2 * point])

    def compute_term(gram: Array, pair: tuple[int, int]) -> Array:
        term = gram * moments[index[pair[0]]][:, index[pair[1]]]
        return term if pair[0] == pair[1] else term + term.T

    features = sum(map(compute_term, sums.gram, GRAM_PAIRS))
    cross = einsum("cad,ad->cd", moments[:, index], sums.totals) / sums.count
    cross = jnp.hstack([cross, moments[:, :1]])
    covariance = jnp.vstack([jnp.hstack([features / sums.count, cross[:1, :-1].T]), cross[:1]])
    return covariance, cross[1:]


def solve_regressor(covariance: Array, cross: Array) -> Float[Array, "outputs features"]:
    """Return Cov(Y, X) Cov(X, X)^-1: Eq. 2 for samples, and Eq. 21 for integrals."""
    return jax.scipy.linalg.solve(covariance, cross.T, assume_a="pos").T
