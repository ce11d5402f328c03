"""Sampling of a crop from a frame."""

import cv2
import jax.numpy as jnp
import numpy as np
import pytest

from ccr_jax.core.geometry.crop import Frame, as_frame, sample_crop
from ccr_jax.core.geometry.similarity import Similarity

NOISE = np.random.default_rng(0).normal(size=(130, 130))
SMOOTH = (0.5 + 4 * cv2.GaussianBlur(NOISE, (0, 0), 8)).astype(np.float32)


def make_similarity(scale, angle=0.0, shift=(20.3, 10.6)):
    a, b = scale * np.cos(angle), scale * np.sin(angle)
    return Similarity(jnp.float32(a), jnp.float32(b), jnp.array(shift))


@pytest.mark.parametrize("scale", [0.4, 1.0, 2.9, 5.0, 12.0])
def test_crop_of_a_ramp_is_exact_at_any_scale(scale, strict_promotion):
    y, x = np.mgrid[:400, :400]
    to_frame = make_similarity(scale, 0.3, (120.3, 30.6))
    positions = np.asarray(to_frame(np.mgrid[:16, :16].T.astype(np.float32)))
    cropped = sample_crop(as_frame(np.float32(x + 2 * y) / 1200), to_frame, 16)
    np.testing.assert_allclose(cropped, positions @ [1, 2] / 1200, atol=1e-5)


@pytest.mark.parametrize(("scale", "max_ratio"), [(3.0, 0.55), (4.5, 0.36), (9.0, 0.3)])
def test_crop_attenuates_detail_finer_than_its_pixels(scale, max_ratio):
    noise = np.random.default_rng(3).random((700, 700), np.float32)
    assert (
        sample_crop(as_frame(noise), make_similarity(scale, 0.02), 64).std()
        < max_ratio * noise.std()
    )


def test_crop_replicates_the_border_and_never_reads_padding():
    buffer = np.full((2, 20_000), np.nan, np.float32)
    buffer[1, 77 : 77 + SMOOTH.size] = SMOOTH.ravel()
    frame = Frame(jnp.asarray(buffer), 1, 77, jnp.array([130, 130]))
    cropped = sample_crop(frame, make_similarity(1.0, shift=(-10.0, -10.0)), 150)
    np.testing.assert_allclose(cropped, np.pad(SMOOTH, 10, "edge"), atol=1e-6)
