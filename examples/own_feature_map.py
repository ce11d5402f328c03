"""Train a model on a custom feature map, then optimise the map through the closed-form solution.

python examples/own_feature_map.py FACES OUT

FACES is a directory of images with .pts labels.
"""

import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.scipy.ndimage import map_coordinates

import ccr_jax as ccr


@ccr.pytree
class Filters:
    """Learnable 5x5 filters, rectified and pooled, and sampled on a 3x3 grid around each point."""

    kernels: jax.Array  # (channels, 1, 5, 5)
    crop_size: int = ccr.static(default=130)

    def field(self, crop: jax.Array) -> jax.Array:
        kernels = self.kernels - self.kernels.mean((2, 3), keepdims=True)
        responses = jax.lax.conv(crop[None, None], kernels, (2, 2), "SAME")[0]
        rectified = jax.nn.softplus(20 * responses)
        return jax.lax.reduce_window(rectified, 0.0, jax.lax.add, (1, 3, 3), (1, 1, 1), "SAME")

    def describe(self, field: jax.Array, points: jax.Array, scale: int) -> jax.Array:
        grid = jnp.mgrid[-1:2, -1:2].reshape(2, 1, 9) * 3.0 * 2**scale
        rows, columns = points.T[::-1, :, None] / 2 + grid

        def sample_channel(channel: jax.Array) -> jax.Array:
            return map_coordinates(channel, [rows, columns], 1, "nearest")

        cells = jax.vmap(sample_channel, out_axes=1)(field).reshape(len(points), -1)
        return cells / jnp.linalg.norm(cells, axis=1, keepdims=True)


def main(
    face_directory: str, output_directory: str, samples: int = 6000, steps: int = 10
) -> list[float]:
    """Save a model that is trained on the optimised filters. Return the loss of each step."""
    faces, rng = ccr.read_faces(face_directory), np.random.default_rng(0)
    filters = Filters(jnp.asarray(rng.normal(0, 0.3, (8, 1, 5, 5)), jnp.float32))
    levels = (ccr.LevelSettings(1, 4.0, components=10), ccr.LevelSettings(0, 2.0, components=10))
    settings = ccr.TrainingSettings(levels=levels, samples=samples)
    model = ccr.train(faces, settings=settings, feature_map=filters)

    # The first fifth of the images gives the loss, and the regressors are solved on the rest.
    image_count = samples // 10
    augmented = ccr.make_samples(faces, model.shape_model, ccr.Scheme(), image_count, 0.5, rng)
    images, truth, _ = augmented.first(image_count)
    starts = truth + rng.normal(0, 3, (image_count, 1, 2))
    held_out, training = slice(image_count // 5), slice(image_count // 5, None)

    @jax.jit
    @jax.value_and_grad
    def compute_loss(filters: Filters) -> jax.Array:
        solved = ccr.refit(replace(model, feature_map=filters), images[training], truth[training])
        solved = replace(solved, confidence=replace(model.confidence, loss_threshold=-1.0))

        def fit_image(image: jax.Array, start: jax.Array) -> jax.Array:
            return ccr.step(solved, ccr.init(solved, image, start, adapt=False), image)[1].landmarks

        fitted = jax.vmap(fit_image)(images[held_out], starts[held_out])
        return optax.huber_loss(fitted, truth[held_out]).mean()

    optimiser, losses = optax.adam(0.02), []
    optimiser_state = optimiser.init(filters)
    for _ in range(steps):
        loss, gradients = compute_loss(filters)
        updates, optimiser_state = optimiser.update(gradients, optimiser_state)
        filters = optax.apply_updates(filters, updates)
        losses.append(float(loss))
        print(f"loss {loss:.4f}")

    ccr.save_model(ccr.train(faces, (), ccr.detect, settings, filters), output_directory)
    return losses


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
