"""The shapes to which the shape model is fitted, with their missing points imputed."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.geometry.shape_model import ShapeModel, fit_shape_model
from ccr_jax.core.geometry.similarity import Similarity, fit_similarity
from ccr_jax.core.scheme import Scheme
from ccr_jax.datasets.faces import LabelledFace
from ccr_jax.errors import InputError
from ccr_jax.training.settings import TrainingSettings

MIN_LABEL_COUNT = 5
_ALIGNMENT_ITERATIONS, _IMPUTATION_ITERATIONS = 30, 5

impute_shapes = jax.jit(jax.vmap(ShapeModel.impute_missing, in_axes=(None, 0)))


def collect_shapes(
    faces: Sequence[LabelledFace], scheme: Scheme, settings: TrainingSettings
) -> NDArray:
    """Return the faces' complete landmarks, followed by their mirror images."""
    labels = np.stack([face.landmarks for face in faces])
    if scheme.mirror:
        labels = np.concatenate([labels, scheme.mirror_landmarks(labels)])
    counts = np.isfinite(labels[..., 0]).sum(0)
    if counts.min() < MIN_LABEL_COUNT:
        raise InputError(
            f"training needs at least {MIN_LABEL_COUNT} labels of each point, excluding the "
            f"held-out faces, but point {counts.argmin()} has {counts.min()}"
        )
    if counts.min() == len(labels):
        return labels
    shapes = _impute_from_mean(labels)
    for _ in range(_IMPUTATION_ITERATIONS):
        shape_model = fit_shape_model(shapes, settings.modes, settings.face_size, 0)
        shapes = impute_shapes(shape_model, labels)
    return np.asarray(shapes)


@jax.jit
def _impute_from_mean(labels: jax.Array) -> jax.Array:
    """Take each missing point from the mean shape, aligned with the labelled points."""
    is_labelled = jnp.isfinite(labels).all(-1, keepdims=True)
    shapes = jnp.where(is_labelled, labels, jnp.nanmean(labels, 1, keepdims=True))

    def fit_transforms(mean: jax.Array) -> Similarity:
        return jax.vmap(fit_similarity, (None, 0, 0))(mean, shapes, is_labelled[..., 0].astype("f"))

    def update_mean(_: int, mean: jax.Array) -> jax.Array:
        aligned = jax.vmap(lambda t, shape: t.inverse()(shape))(fit_transforms(mean), shapes)
        return aligned.mean(0, where=is_labelled)

    start = shapes[is_labelled.sum((1, 2)).argmax()]
    mean = jax.lax.fori_loop(0, _ALIGNMENT_ITERATIONS, update_mean, start)
    return jnp.where(is_labelled, labels, jax.vmap(lambda t: t(mean))(fit_transforms(mean)))
