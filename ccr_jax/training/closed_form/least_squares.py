"""The regularised least-squares problem that continuous and sampled regression share."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ccr_jax.core.backend import matmul
from ccr_jax.core.features.extraction import COMPONENT_COLUMNS, POSITION_COLUMNS
from ccr_jax.core.geometry.shape_model import RIGID_COUNT, ShapeModel
from ccr_jax.core.pytree import static, tagged_pytree
from ccr_jax.core.regression.cascade import Affine, Basis
from ccr_jax.core.regression.continuous import Covariances, Regulariser, solve_regressor

_POWER_ITERATIONS, _OVERSAMPLING = 2, 100


@tagged_pytree("input_space")
class InputSpace:
    """A regressor's inputs: `descriptor_count` descriptor terms, any shape modes, and a constant.

    Attributes:
        rows: The orthogonal rows that map the features, with 1 appended, to the inputs.
        covariance: The inputs' covariance, including the ridge.
    """

    rows: Float[Array, "inputs features+1"]
    covariance: Float[Array, "inputs inputs"]
    descriptor_count: int = static()

    def to_affine(self, matrix: Float[Array, "outputs inputs"]) -> Affine:
        homogeneous = matmul(matrix, self.rows)
        return Affine(homogeneous[:, :-1].T, homogeneous[:, -1])

    def from_affine(self, affine: Affine) -> Float[Array, "outputs inputs"]:
        homogeneous = jnp.column_stack([affine.matrix.T, affine.offset])
        return matmul(homogeneous, self.rows.T) / (self.rows**2).sum(1)[None]

    def whiten_outputs(self, matrix: Float[Array, "outputs inputs"]) -> Affine:
        """Return outputs of covariance I, whose first k span the first k rows of `matrix`."""
        # With V = L L', rows that are orthonormal in L's coordinates are white. QR keeps the order.
        factor = jnp.linalg.cholesky(self.covariance)
        orthonormal = jnp.linalg.qr(matmul(matrix, factor).T)[0]
        solved = jax.scipy.linalg.solve_triangular(factor, orthonormal, lower=True, trans="T")
        return self.to_affine(solved.T)

    @jax.jit
    def fit_regressor(self, basis: Basis, cross: Float[Array, "coordinates features+1"]) -> Affine:
        """Solve for the displacement along `basis`, given Cov(Y, X)."""
        projected = matmul(matmul(basis.T, cross), self.rows.T)
        return self.to_affine(solve_regressor(self.covariance, projected))


@jax.jit
def make_input_space(model: ShapeModel, covariance: Array, regulariser: Regulariser) -> InputSpace:
    """The rigid parameters are excluded: the crop follows the last estimate, so they leak it."""
    size = len(covariance)
    indices = jnp.arange(size - 1).reshape(len(model.mean), -1)
    components = indices[:, COMPONENT_COLUMNS].ravel()
    positions = indices[:, POSITION_COLUMNS].ravel()
    variance = jnp.diag(covariance)[components].mean()

    def scatter_columns(indices: Array, weights: Array) -> Array:
        return jnp.zeros((len(weights), size), weights.dtype).at[:, indices].set(weights)

    if (count := regulariser.principal_components) is None:
        rows = [scatter_columns(components, jnp.eye(len(components)))]
        products = [covariance[components]]
    else:
        directions = _compute_principal_directions(covariance[components][:, components], count)
        rows, products = [scatter_columns(components, directions)], []
    if regulariser.shape_prior:
        scales = jnp.sqrt(variance / model.variances)[:, None]
        rows.append(scatter_columns(positions, model.basis[:, RIGID_COUNT:].T * scales))
    rows.append(jnp.eye(1, size, size - 1))
    products += [matmul(part, covariance) for part in rows[len(products) :]]
    reduced = matmul(jnp.vstack(products), jnp.vstack(rows).T)
    ridge = regulariser.ridge * variance * jnp.eye(len(reduced))
    return InputSpace(jnp.vstack(rows), reduced + ridge, len(rows[0]))


def _compute_principal_directions(covariance: Array, count: int) -> Float[Array, "count size"]:
    """Approximate the leading eigenvectors by subspace iteration."""
    width = min(count + _OVERSAMPLING, len(covariance))
    subspace = jax.random.normal(jax.random.key(0), (len(covariance), width), covariance.dtype)
    for _ in range(_POWER_ITERATIONS):
        subspace = jnp.linalg.qr(matmul(covariance, subspace))[0]
    directions = jnp.linalg.eigh(matmul(subspace.T, matmul(covariance, subspace)))[1]
    return matmul(subspace, directions[:, ::-1][:, :count]).T


def compute_products(batch: tuple[Array, Array]) -> Covariances:
    """Return X X' and Y X' of sampled (features, displacements), as in Eq. 2."""
    features, displacements = (part.reshape(-1, part.shape[-1]) for part in batch)
    return matmul(features.T, features), matmul(displacements.T, features)
