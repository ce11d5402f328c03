"""The incremental update of one regressor (section 6), in a whitened space.

There the training set has V = I. A frame adds D B D' / lambda to V, so the training set has the
weight of lambda frames, whatever its size. The regressor is stored as its difference from the
trained regressor R_T.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from ccr_jax.core.backend import invert_positive, matmul
from ccr_jax.core.pytree import tagged_pytree


class Lesson(NamedTuple):
    """The input of one level's update: one frame's terms.

    Attributes:
        data: The frame's whitened D = [x, J].
        trained_response: R_T D.
        moments: The frame's B, times its weight. The rows after the first are M.
        lambda_: The number of frames whose weight equals the training set's.
        sample: For rules without a Taylor expansion. It maps a displacement to the whitened
            features sampled there, and the trained regressor's response to them.
    """

    data: Float[Array, "adapted parameters+1"]
    trained_response: Float[Array, "parameters parameters+1"]
    moments: Float[Array, "parameters+1 parameters+1"]
    lambda_: Float[ArrayLike, ""]
    sample: Callable[[Array], tuple[Array, Array]] | None = None

    def residual(self, correction: Array) -> Float[Array, "parameters parameters+1"]:
        """Return M - R D B. Times D', it is the negative gradient of the frame's loss."""
        response = self.trained_response + matmul(correction, self.data)
        return self.moments[1:] - matmul(response, self.moments)


class UpdateRule(Protocol):
    """A pytree that updates one level online.

    Its state is any pytree with a `correction` of shape (parameters, adapted), which is added to
    the trained regressor.
    """

    def init(self, parameters: int, dimension: int, dtype: jnp.dtype) -> Any:
        """Return the state before any update, for `dimension` adapted features."""

    def update(self, online: Any, lesson: Lesson, /) -> tuple[Any, Bool[Array, ""]]:
        """Update one level's regressor with one frame.

        Args:
            online: The level's state.
            lesson: The frame's terms.

        Returns:
            `(new_state, is_valid)`. If any level's `is_valid` is false, the tracker discards the
            frame's update at every level and counts it as refused.
        """

    def forget(self, online: Any, keep: Float[Array, ""], /) -> Any:
        """Return the state with the weight of all previous frames multiplied by `keep`."""


@tagged_pytree("woodbury_state")
class WoodburyState:
    """One level's V^-1 and R - R_T."""

    inverse_covariance: Float[Array, "adapted adapted"]
    correction: Float[Array, "parameters adapted"]


@tagged_pytree("woodbury")
class Woodbury:
    """The paper's `UpdateRule`, which equals the batch solution with the frames added."""

    def init(self, parameters: int, dimension: int, dtype: jnp.dtype) -> WoodburyState:
        correction = jnp.zeros((parameters, dimension), dtype)
        return WoodburyState(jnp.eye(dimension, dtype=dtype), correction)

    def update(self, online: WoodburyState, lesson: Lesson) -> tuple[WoodburyState, Array]:
        """Apply Eq. 29 to 31. The result is valid if it is finite and positive definite.

        This form never inverts or factors B, which is singular for a stationary face, and it
        allows a different B on every frame.
        """
        moments, lambda_ = lesson.moments, lesson.lambda_
        identity = jnp.eye(len(moments), dtype=moments.dtype)
        weighted = matmul(online.inverse_covariance, lesson.data)
        capacitance = identity + matmul(moments, matmul(lesson.data.T, weighted)) / lambda_
        gain = matmul(weighted, invert_positive(capacitance) / lambda_)
        inverse = online.inverse_covariance - matmul(matmul(gain, moments), weighted.T)
        correction = online.correction + matmul(lesson.residual(online.correction), gain.T)

        # V^-1 remains positive definite exactly if the capacitance has positive eigenvalues.
        is_valid = jnp.isfinite(correction.sum()) & (jnp.diag(inverse) > 0).all()
        return WoodburyState(inverse, correction), is_valid

    def forget(self, online: WoodburyState, keep: Float[Array, ""]) -> WoodburyState:
        """Scale the online frames' weight. The training set's weight is unchanged."""
        inverse = (online.inverse_covariance + online.inverse_covariance.T) / 2
        identity = jnp.eye(len(inverse), dtype=inverse.dtype)
        factor = invert_positive(keep * identity + (1 - keep) * inverse)
        return WoodburyState(matmul(inverse, factor), keep * matmul(online.correction, factor))
