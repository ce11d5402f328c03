"""Fig. 2 and 3: the accuracy of the Taylor expansion, with independently displaced coordinates."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from baselines import PERTURBATION_COUNT, compute_sampled_covariances
from context import StudyContext
from figures import Curves, save_curves
from jaxtyping import Array
from tables import format_table

from ccr_jax.core.regression.cascade import Stage, run_cascade
from ccr_jax.core.regression.continuous import (
    Covariances,
    Regulariser,
    compute_covariances,
    make_uniform_statistics,
)
from ccr_jax.training.batches import map_faces
from ccr_jax.training.closed_form.least_squares import make_input_space

VARIANCES = [2 ** (level - 1) for level in range(3, 8)]
_FACE_COUNT = 1000


def measure_taylor_error(context: StudyContext) -> str:
    """Fig. 2: the distance of Eq. 22, for the descriptors of `hog`'s fine and coarse levels."""
    sampler = context.make_sampler(context.training_faces, _FACE_COUNT, 0.0)
    unit_offsets = np.random.default_rng(0).normal(size=(_FACE_COUNT, 2, 68, 2)).astype(np.float32)

    def compute_distances(
        scale: int, step: float | None, image: Array, start: Array, truth: Array, noise: Array
    ) -> Array:
        """Compare the expansion at the first offset with the descriptors at both offsets."""
        crop, _, truth = sampler.extract_sample(image, start, truth)
        describe = partial(sampler.feature_map.describe, crop.field, scale=scale)
        value, x_gradient, y_gradient = crop.linearise_at(truth, scale, step)

        def compute_distance(deviation: Array) -> Array:
            offsets = deviation * noise
            linear = value + x_gradient * offsets[0, :, :1] + y_gradient * offsets[0, :, 1:]
            exact = jnp.stack([describe(truth + offset) for offset in offsets])
            squared_distance = ((exact - linear) ** 2).sum((1, 2))
            return jnp.sqrt(squared_distance / ((exact + linear) ** 2).sum((1, 2)))

        return jax.lax.map(compute_distance, jnp.sqrt(jnp.array(VARIANCES)))

    panels: dict[str, Curves] = {f"variance {variance}": {} for variance in VARIANCES}
    arrays, rows = (*sampler.arrays, unit_offsets), []
    for name, level in (("fine", context.hog.levels[2]), ("coarse", context.hog.levels[1])):
        measure_face = partial(compute_distances, level.reduction.scale, level.step)
        distances, row = map_faces(measure_face, arrays, "linearising").transpose(1, 2, 0), [name]
        for curves, (matched, mismatched) in zip(panels.values(), distances, strict=True):
            curves |= {f"{name}, i = j": matched, f"{name}, i ≠ j": mismatched}
            row.append(f"{matched.mean():.2f} / {mismatched.mean():.2f}")
        rows.append(row)
    save_curves(context.output_directory / "fig2.png", panels, "distance (Eq. 22)", 1)
    return format_table(["features", *panels], rows)


def compare_regressors(context: StudyContext) -> str:
    """Fig. 3: one sampled and one continuous regressor on coarse features, on held-out faces."""
    shape_model, level = context.hog.shape_model, context.hog.levels[1]
    training_count, test_count = len(context.training_faces), 2 * len(context.held_out_faces)
    training = context.make_sampler(context.training_faces, training_count, 0.0)
    held_out = context.make_sampler(context.held_out_faces, test_count, 0.0)
    moments = training.sum_moments(level.reduction, level.step)
    regulariser = Regulariser(context.settings.ridge, shape_prior=False)
    basis, rng = jnp.eye(shape_model.mean.size), np.random.default_rng(0)

    def fit_stage(covariances: Covariances) -> Stage:
        inputs = make_input_space(shape_model, covariances[0], regulariser)
        return Stage(level.reduction, inputs.fit_regressor(basis, covariances[1]), basis)

    def compute_errors(
        stages: list[Stage], image: Array, start: Array, truth: Array, offset: Array
    ) -> Array:
        """Return the mean point error at `offset`, and after each of `stages` on its own."""
        crop, _, truth = held_out.extract_sample(image, start, truth)
        fitted = [run_cascade((stage,), crop, truth + offset)[0] for stage in stages]
        return jnp.linalg.norm(jnp.stack([truth + offset, *fitted]) - truth, axis=-1).mean(-1)

    labels, panels = ("start", "sampled", "continuous"), {}
    for variance in VARIANCES:
        training_offsets, test_offsets = (
            rng.normal(0, variance**0.5, (*size, 68, 2)).astype(np.float32)
            for size in ((training_count, PERTURBATION_COUNT), (test_count,))
        )
        statistics = make_uniform_statistics(jnp.full(len(basis), (3 * variance) ** 0.5))
        stages = [
            fit_stage(compute_sampled_covariances(training, level.reduction, training_offsets)),
            fit_stage(compute_covariances(moments, statistics)),
        ]
        arrays = (*held_out.arrays, test_offsets)
        errors = map_faces(partial(compute_errors, stages), arrays, "fitting").T
        panels[f"variance {variance}"] = dict(zip(labels, errors, strict=True))
    save_curves(context.output_directory / "fig3.png", panels, "error (crop pixels)", 12)
    rows = [
        [label, *(f"{curves[label].mean():.2f}" for curves in panels.values())] for label in labels
    ]
    return format_table(["mean error, px", *panels], rows)
