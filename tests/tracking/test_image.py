"""Automatic alignment of still images."""

import cv2
import numpy as np
import pytest

import ccr_jax as ccr
from ccr_jax.core.standard_schemes import IBUG_68


@pytest.mark.parametrize(("scale", "degrees"), [(0.3, 0), (1, 40), (1, -40), (6, 0)])
def test_align_finds_small_large_and_tilted_faces(model, portrait, scale, degrees):
    image, landmarks = portrait
    matrix = cv2.getRotationMatrix2D((260, 220), degrees, scale)
    matrix[:, 2] += (scale - 1) * np.array([260, 220])
    size = (int(512 * scale), int(600 * scale))
    (face,) = ccr.align(cv2.warpAffine(cv2.blur(image, (3, 3)), matrix, size), model)
    assert IBUG_68.compute_errors(face.landmarks, cv2.transform(landmarks[None], matrix)[0]) < 4


def test_align_returns_no_face_for_an_image_without_one(model, portrait):
    assert ccr.align(portrait[0][400:], model) == ()
    assert ccr.align(np.zeros((5, 5), np.uint8), model) == ()
