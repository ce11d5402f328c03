"""Training of the confidence: a linear SVM on fits, calibrated on held-out faces."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from numpy.typing import NDArray

from ccr_jax.core.backend import matmul
from ccr_jax.core.detection.initialiser import run_sdm_stages
from ccr_jax.core.geometry.shape_model import RIGID_COUNT, ShapeModel
from ccr_jax.core.model import Model
from ccr_jax.core.pytree import tagged_pytree
from ccr_jax.core.regression.confidence import ConfidenceClassifier
from ccr_jax.core.regression.continuous import DisplacementStatistics
from ccr_jax.core.scheme import FAILURE_THRESHOLD
from ccr_jax.core.tracker.step import refine_landmarks
from ccr_jax.training.batches import map_faces
from ccr_jax.training.data.motion import perturb_shapes
from ccr_jax.training.data.negatives import make_negative
from ccr_jax.training.data.samples import Samples
from ccr_jax.training.settings import TrainingSettings

_SAMPLE_COUNT, _MAX_PASS_COUNT, _SOLVER_ITERATIONS = 6000, 6, 80


@tagged_pytree("accept_all")
class _AcceptAll:
    loss_threshold: float = -1.0

    def __call__(self, evidence: Array) -> Array:
        return jnp.ones((), evidence.dtype)


ACCEPT_ALL: Any = _AcceptAll()
"""The classifier of a model whose confidence is not yet trained: it never reports a loss."""


def train_confidence(
    model: Model,
    training: Samples,
    held_out: Samples,
    motion: DisplacementStatistics,
    settings: TrainingSettings,
    rng: np.random.Generator,
) -> ConfidenceClassifier:
    """Fit the SVM on `training`, then Platt's sigmoid on `held_out`. `model` has `ACCEPT_ALL`."""
    model = replace(model, readouts={"evidence": jax.tree_util.Partial(attrgetter("evidence"))})
    shape_model, stages = model.shape_model, model.initialiser.stages if model.initialiser else ()
    run_initialiser = partial(run_sdm_stages, model.feature_map, shape_model, stages)

    def fit_sample(image: Array, start: Array, pass_count: Array) -> tuple[Array, Array]:
        output = refine_landmarks(model, image, start, pass_count)
        return output.result.landmarks, output.readouts["evidence"]

    def make_examples(samples: Samples) -> tuple[NDArray, NDArray]:
        """Return the evidence and the labels of ordinary fits, drifted fits and negatives."""
        faces, truth, _ = samples.first(_SAMPLE_COUNT)
        near = perturb_shapes(shape_model, truth, motion, rng)
        far = perturb_shapes(shape_model, truth, _make_drift_statistics(shape_model), rng)
        negatives = np.stack([make_negative(*face, rng) for face in zip(faces, truth, strict=True)])
        # The SDM converges on the most face-like structure, which gives the hardest negatives.
        hard = map_faces(run_initialiser, (negatives, near), "mining negatives")
        evidence, is_correct = [], []
        for images, starts in ((faces, near), (faces, far), (negatives, far), (negatives, hard)):
            pass_counts = rng.integers(1, _MAX_PASS_COUNT + 1, len(truth), np.int32)
            fitted, values = map_faces(fit_sample, (images, starts, pass_counts), "fitting")
            evidence.append(values)
            errors = model.scheme.compute_errors(fitted, truth)
            is_correct.append((errors < FAILURE_THRESHOLD) & (images is faces))
        return np.nan_to_num(np.concatenate(evidence)), np.concatenate(is_correct)

    weights = _fit_svm(*make_examples(training), settings.svm_penalty)
    evidence, is_correct = make_examples(held_out)
    slope, bias = _fit_platt_scaling(evidence @ np.asarray(weights), is_correct)
    thresholds = jnp.array([settings.update_threshold, settings.loss_threshold])
    return ConfidenceClassifier(slope * weights, bias, *thresholds)


def _make_drift_statistics(shape_model: ShapeModel) -> DisplacementStatistics:
    """Return displacements from which the cascade often fails to converge."""
    rigid = jnp.full(RIGID_COUNT, 0.3**2 * shape_model.mean.var(0).sum() * len(shape_model.mean))
    variances = jnp.concatenate([rigid * jnp.array([1, 1, 0.5, 0.7]), shape_model.variances])
    return DisplacementStatistics(jnp.zeros_like(variances), jnp.diag(variances))


@jax.jit
def _fit_svm(evidence: Array, is_correct: Array, penalty: float) -> Array:
    """Return the weights that minimise the squared hinge loss."""
    deviation, signs = evidence.std(0) + 1e-3, jnp.where(is_correct, 1.0, -1.0)
    standardised = (evidence - evidence.mean(0)[None]) / deviation[None]

    def compute_loss(parameters: Array) -> Array:
        scores = matmul(standardised, parameters[1:]) + parameters[0]
        return (optax.hinge_loss(scores, signs) ** 2).mean() + penalty * (parameters[1:] ** 2).sum()

    return _minimise_lbfgs(compute_loss, jnp.zeros(1 + len(deviation)))[1:] / deviation


@jax.jit
def _fit_platt_scaling(scores: Array, is_correct: Array) -> tuple[Array, Array]:
    """Return the slope and the bias. Platt's smoothed targets keep both finite."""
    positives, negatives = (flags.sum(dtype=scores.dtype) for flags in (is_correct, ~is_correct))
    targets = jnp.where(is_correct, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def compute_loss(parameters: Array) -> Array:
        logits = parameters[0] * (scores - scores.mean()) + parameters[1]
        return optax.sigmoid_binary_cross_entropy(logits, targets).mean()

    slope, bias = _minimise_lbfgs(compute_loss, jnp.zeros(2))
    return slope, bias - slope * scores.mean()


def _minimise_lbfgs(loss: Callable[[Array], Array], start: Array) -> Array:
    solver, value_and_grad = optax.lbfgs(), optax.value_and_grad_from_state(loss)

    def run_iteration(_: Array, carry: tuple[Array, Any]) -> tuple[Array, Any]:
        point, state = carry
        value, grad = value_and_grad(point, state=state)
        update, state = solver.update(grad, state, point, value=value, grad=grad, value_fn=loss)
        return point + update, state

    return jax.lax.fori_loop(0, _SOLVER_ITERATIONS, run_iteration, (start, solver.init(start)))[0]
