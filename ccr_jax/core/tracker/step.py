"""The tracker, one frame at a time."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from ccr_jax.core.control_flow import apply_if
from ccr_jax.core.detection.initialiser import run_sdm_stages
from ccr_jax.core.features.extraction import extract_crop_features
from ccr_jax.core.geometry.crop import as_frame, check_grey, check_pixel_range
from ccr_jax.core.geometry.similarity import Points, Similarity
from ccr_jax.core.model import Model
from ccr_jax.core.process import check_not_forked
from ccr_jax.core.pytree import tagged_pytree
from ccr_jax.core.regression import adaptation as online
from ccr_jax.core.regression.adaptation import AdaptationState, Observation
from ccr_jax.core.regression.cascade import run_cascade
from ccr_jax.core.regression.confidence import compute_evidence, select_components


@tagged_pytree("state")
class State:
    """The last successful landmarks, their last translation, and the adaptation (None for CCR)."""

    landmarks: Points
    velocity: Float[Array, "2"]
    adaptation: AdaptationState | None


class Result(NamedTuple):
    """One frame's fit. Without `success`, the landmarks are the last successful ones."""

    landmarks: Float[Array, "*frames points 2"]
    confidence: Float[Array, "*frames"]
    success: Bool[Array, "*frames"]


class StepOutput(NamedTuple):
    """A `Result` and its auxiliary outputs.

    Attributes:
        appearance: Each point's centred descriptor components, which differ between people.
        readouts: The value of each of the model's readouts.
    """

    result: Result
    appearance: Float[Any, "*frames points components"]
    readouts: dict[str, Any]


def init(model: Model, frame: Any, landmarks: Any, adapt: bool = True) -> State:
    """Start tracking from `landmarks`, without fitting them.

    Args:
        model: The trained tracker.
        frame: The grey frame of the landmarks. It is only validated.
        landmarks: (N, 2), as (x, y) in pixels.
        adapt: False gives plain CCR, whose state has no V^-1.

    Returns:
        The state for `step` or `track`.
    """
    check_not_forked()
    check_grey(frame, ("height", "width"))
    check_pixel_range(frame)
    mean = model.shape_model.mean
    adaptation = online.init_adaptation(model.levels, model.adaptation) if adapt else None
    return reseed(State(mean, jnp.zeros(2, mean.dtype), adaptation), landmarks)


def reseed(state: State, landmarks: Any) -> State:
    """Move a state to new landmarks.

    Args:
        state: Its adaptation is kept. To reset that too, call `init`.
        landmarks: (N, 2), as (x, y) in pixels.

    Returns:
        The new state, with zero velocity.
    """
    landmarks, expected = jnp.asarray(landmarks, state.landmarks.dtype), state.landmarks.shape
    if landmarks.shape != expected:
        raise ValueError(f"expected landmarks of shape {expected}, got {landmarks.shape}")
    return replace(state, landmarks=landmarks, velocity=jnp.zeros_like(state.velocity))


@jax.jit
def step(model: Model, state: State, frame: Any) -> tuple[State, Result]:
    """Fit one frame, and update the regressors with it if an update is due.

    Args:
        model: The trained tracker.
        state: From `init`, `step` or `track`. It is not modified.
        frame: Grey pixels (H, W), uint8 or float in [0, 1].

    Returns:
        `(new_state, result)`. If the face is lost, `result.success` is false, the landmarks are
        unchanged, and no update is made.

    >>> import ccr_jax as ccr
    >>> model, frame = ccr.load_model("hog"), ccr.read_image(ccr.PORTRAIT)
    >>> state = ccr.init(model, frame, ccr.align(frame, model)[0].landmarks)
    >>> state, result = ccr.step(model, state, frame)
    >>> bool(result.success), int(state.adaptation.updates)
    (True, 1)
    """
    state, output = step_with_outputs(model, state, frame)
    return state, output.result


@jax.jit
def step_with_outputs(
    model: Model, state: State, frame: Any, to_image: Similarity | None = None
) -> tuple[State, StepOutput]:
    """`step`, with the auxiliary outputs. If `frame` is a patch, readouts need its `to_image`."""
    frame, adaptation = as_frame(frame), state.adaptation
    start = state.landmarks + model.momentum * state.velocity[None]
    crop, shape = extract_crop_features(model.feature_map, model.shape_model, frame, start)
    corrections = () if adaptation is None else adaptation.levels
    shape, features, displacement = run_cascade(model.levels, crop, shape, corrections)
    evidence = compute_evidence(model.shape_model, shape, features, displacement)

    fitted = crop.to_frame(shape)
    is_inside = ((fitted >= 0) & (fitted < frame.size[None].astype(fitted.dtype))).all(1)
    in_frame = is_inside.astype(shape.dtype)
    confidence = jnp.where(is_inside.any(), model.confidence(evidence), 0)
    success = confidence > model.confidence.loss_threshold
    landmarks = jnp.where(success, fitted, state.landmarks)
    movement = jnp.where(success, shape - crop.to_frame.inverse()(start), 0)
    observation = Observation(crop, shape, movement, in_frame, evidence, confidence)

    if adaptation is not None:
        weight = jnp.where(success, _compute_update_weight(model, adaptation, observation), 0)
        settings = model.adaptation
        adaptation = online.step_adaptation(model.levels, settings, adaptation, observation, weight)
    if to_image is not None:
        view = replace(crop, to_frame=to_image.compose(crop.to_frame))
        observation = replace(observation, view=view)
    readouts = {name: readout(observation) for name, readout in model.readouts.items()}
    result = Result(landmarks, confidence, success)
    state = State(landmarks, (landmarks - state.landmarks).mean(0), adaptation)
    return state, StepOutput(result, jnp.hstack(select_components(features)), readouts)


def _compute_update_weight(model: Model, state: AdaptationState, observation: Observation) -> Array:
    if model.adaptation.gate is not None:
        return model.adaptation.gate(observation)
    is_confident = observation.confidence > model.confidence.update_threshold
    return (is_confident & ~state.is_stationary(model.adaptation)).astype(observation.shape.dtype)


@jax.jit
def fit_from_start(
    model: Model, frame: Any, start: Points, to_image: Similarity | None = None
) -> StepOutput:
    """Fit a face from an approximate shape (section 7.3): the SDM, then passes of the cascade."""
    stages = model.initialiser.stages if model.initialiser else ()
    landmarks = run_sdm_stages(model.feature_map, model.shape_model, stages, frame, start)
    return refine_landmarks(model, frame, landmarks, model.detection.refinement_passes, to_image)


def refine_landmarks(
    model: Model, frame: Any, landmarks: Points, count: Any, to_image: Similarity | None = None
) -> StepOutput:
    """Apply the cascade, without adaptation, to `count` successive crops of one frame."""

    def run_pass(output: StepOutput) -> StepOutput:
        start = replace(state, landmarks=output.result.landmarks)
        return step_with_outputs(model, start, frame, to_image)[1]

    state = State(landmarks, jnp.zeros_like(landmarks[0]), None)
    output = jax.tree.map(jnp.zeros_like, step_with_outputs.eval_shape(model, state, frame)[1])
    output = output._replace(result=Result(landmarks, output.result.confidence, jnp.bool_(True)))
    # A failed pass leaves the landmarks unchanged, so the next pass would repeat it.
    return lax.fori_loop(0, count, lambda _, o: apply_if(o.result.success, run_pass, o), output)
