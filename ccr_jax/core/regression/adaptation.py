"""The schedule and the inputs of the cascade's online updates (section 7.3)."""

from dataclasses import replace
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ccr_jax.core.backend import matmul
from ccr_jax.core.control_flow import apply_if, tree_where
from ccr_jax.core.features.extraction import CropFeatures
from ccr_jax.core.geometry.similarity import Points
from ccr_jax.core.pytree import static, tagged_pytree
from ccr_jax.core.regression.cascade import Level
from ccr_jax.core.regression.update import Lesson, UpdateRule, Woodbury


@tagged_pytree("observation")
class Observation:
    """One frame's fit, in crop coordinates.

    Attributes:
        view: The feature map's `field`, and `to_frame`, the transform from the crop to the frame.
        shape: The fitted shape.
        movement: The fitted shape minus its start. It is 0 for a lost face.
        in_frame: 1 for each point inside the frame, and 0 for the others.
        evidence: The input of the confidence classifier.
        confidence: The probability that the fit is correct.
    """

    view: CropFeatures
    shape: Points
    movement: Points
    in_frame: Float[Array, " points"]
    evidence: Float[Array, " evidence"]
    confidence: Float[Array, ""]


class Gate(Protocol):
    """A pytree that weights each frame's update."""

    def __call__(self, observation: Observation, /) -> Float[Array, ""]:
        """Return the weight: 1 counts as one frame, and 0 skips the update."""


@tagged_pytree("adaptation_settings")
class AdaptationSettings:
    """How a model adapts.

    Attributes:
        lambdas: Per level, the number of frames whose weight equals the training set's.
        window_weights: Per level, the multiple of the window's statistics that is added to the
            level's training statistics.
        keep: The fraction of the online weight that remains after each forgetting step.
        dimensions: Per level, of the adapted space, up to the outputs of the level's projection.
            At 0 the level does not adapt.
        spacing: Frames between updates.
        window: The number of frame differences that give the person's motion statistics.
        forget_every: Updates, made or skipped, between forgetting steps.
        rule: Updates a level with a frame.
        gate: Weights each frame. By default, the weight is 1 if the confidence exceeds
            `update_threshold` and the face is not stationary, and otherwise 0.
        stationary_threshold_pixels: A face is stationary if its net translation over the window
            is less than this, in crop pixels. Repeated updates with one image make a fit drift.
        warmup_frames: The initial frames during which a face is never considered stationary.
    """

    lambdas: Float[Array, " levels"]
    window_weights: Float[Array, " levels"]
    keep: Float[Array, ""]
    dimensions: tuple[int, ...] = static()
    spacing: int = static(default=4)
    window: int = static(default=50)
    forget_every: int = static(default=50)
    rule: UpdateRule = Woodbury()
    gate: Gate | None = None
    stationary_threshold_pixels: float = static(default=0.3)
    warmup_frames: int = static(default=12)


@tagged_pytree("adaptation_state")
class AdaptationState:
    """The adaptation to one person.

    Attributes:
        levels: Per level, the update rule's state: by default V^-1 and the regressor's correction.
        window: A ring buffer of frame-to-frame differences, in crop coordinates.
        frames: The number of frames processed, whether or not the face was tracked.
        updates: The number of updates applied.
        refused: The number of updates discarded as non-finite or indefinite.
    """

    levels: tuple[Any, ...]
    window: Float[Array, "window coordinates"]
    frames: Int[Array, ""]
    updates: Int[Array, ""]
    refused: Int[Array, ""]

    def is_stationary(self, settings: AdaptationSettings) -> Bool[Array, ""]:
        distance = abs(self.window.sum(0).reshape(-1, 2).mean(0)).max()
        is_warm = self.frames >= settings.warmup_frames
        return is_warm & (distance < settings.stationary_threshold_pixels)


@jax.jit
def init_adaptation(levels: tuple[Level, ...], settings: AdaptationSettings) -> AdaptationState:
    dtype, zero = levels[0].basis.dtype, jnp.int32(0)
    online = tuple(
        settings.rule.init(level.basis.shape[1], min(size, len(level.projection.offset)), dtype)
        for level, size in zip(levels, settings.dimensions, strict=True)
    )
    window = jnp.zeros((settings.window, len(levels[0].basis)), dtype)
    return AdaptationState(online, window, zero, zero, zero)


def step_adaptation(
    levels: tuple[Level, ...],
    settings: AdaptationSettings,
    state: AdaptationState,
    observation: Observation,
    weight: Float[Array, ""],
) -> AdaptationState:
    """Record one frame's movement, then update and forget if either is due.

    The schedule depends on the frame count alone, which keeps the videos of a batch in phase.
    """

    def update_levels(state: AdaptationState) -> AdaptationState:
        """Update every level with the fit as the truth, or none if any update is invalid."""
        crop, shape, in_frame = observation.view, observation.shape, observation.in_frame
        window_count = jnp.clip(state.frames, 1, settings.window).astype(shape.dtype)
        updated, is_valid = list(state.levels), jnp.bool_(True)
        for index, (level, online) in enumerate(zip(levels, state.levels, strict=True)):
            if not online.correction.size:
                continue
            movements, prior = matmul(state.window, level.basis), level.displacements
            extra = settings.window_weights[index] * matmul(movements.T, movements) / window_count
            moments = weight * replace(prior, covariance=prior.covariance + extra).compute_moments()
            projection = level.projection.take_leading(online.correction.shape[1])
            level = replace(level, projection=projection)
            lesson = make_lesson(level, crop, shape, in_frame, moments, settings.lambdas[index])
            updated[index], is_level_valid = settings.rule.update(online, lesson)
            is_valid &= is_level_valid
        return replace(
            state,
            levels=tree_where(is_valid, tuple(updated), state.levels),
            updates=state.updates + is_valid.astype(jnp.int32),
            refused=state.refused + (~is_valid).astype(jnp.int32),
        )

    def forget_frames(online: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(settings.rule.forget(level, settings.keep) for level in online)

    is_due = (weight > 0) & (state.frames % settings.spacing == 0)
    window = state.window.at[state.frames % settings.window].set(observation.movement.ravel())
    state = apply_if(is_due, update_levels, replace(state, window=window, frames=state.frames + 1))
    is_due = state.frames % (settings.spacing * settings.forget_every) == 0
    return replace(state, levels=apply_if(is_due, forget_frames, state.levels))


def make_lesson(
    level: Level, crop: CropFeatures, shape: Points, weights: Array, moments: Array, lambda_: Any
) -> Lesson:
    """Return the terms of a crop in `level`'s adapted space, with `shape` as the truth."""

    def sample_features(displacement: Array) -> tuple[Array, Array]:
        displaced = level.subtract_displacement(shape, -displacement)
        features = level.reduction.compute_features(crop, displaced)
        return level.projection(features), level.regressor(features)

    linearised = level.reduction.linearise_features(crop, shape, level.step, weights)
    data = level.projection.apply_linearised(linearised, level.basis)
    response = level.regressor.apply_linearised(linearised, level.basis)
    return Lesson(data, response, moments, lambda_, sample_features)
