"""The settled error: that of the converged fit on held-out stills, started from the mean shape."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.geometry.similarity import Points
from ccr_jax.core.model import Model
from ccr_jax.core.scheme import Scheme
from ccr_jax.core.tracker.step import fit_from_start
from ccr_jax.datasets.faces import LabelledFace
from ccr_jax.training.data.samples import make_samples

_MAX_FACE_COUNT = 1000


class Validation(NamedTuple):
    """Upright images of faces, with their labels, their fits, and the errors in percent."""

    photos: list[str]
    images: NDArray[np.uint8]
    truth: NDArray[np.float32]
    fitted: NDArray[np.float32]
    errors: NDArray

    def __str__(self) -> str:
        return f"median {np.median(self.errors):.2f}%, mean {self.errors.mean():.2f}%"


def validate_model(model: Model, faces: Sequence[LabelledFace]) -> Validation:
    faces, rng = faces[:: -(-len(faces) // _MAX_FACE_COUNT)], np.random.default_rng(0)
    samples = make_samples(faces, model.shape_model, Scheme(), len(faces), 0.0, rng, shuffle=False)
    images, truth, weights = samples.first(len(faces))
    fitted = np.array([_fit_from_mean(model, *face) for face in zip(images, truth, strict=True)])
    errors = model.scheme.compute_errors(fitted, truth, is_labelled=weights > 0)
    labels = np.where(weights[..., None] > 0, truth, np.nan)
    return Validation([face.photo for face in faces], images, labels, fitted, errors)


@jax.jit
def _fit_from_mean(model: Model, image: jax.Array, landmarks: Points) -> Points:
    start = model.shape_model.estimate_transform(landmarks)(model.shape_model.mean)
    return fit_from_start(model, image, start).result.landmarks
