"""The split into training and held-out faces."""

import numpy as np
from kites import draw_kite, make_labelled_face

from ccr_jax.datasets.splits import split_faces


def test_split_keeps_photos_and_duplicates_together():
    kites = [draw_kite(seed) for seed in range(60)]
    faces = [make_labelled_face(*kite, index // 2) for index, kite in enumerate(kites)]
    faces += [
        make_labelled_face(image // 2, corners, f"copy {i}")
        for i, (image, corners) in enumerate(kites)
    ]
    held_out_ids = {id(face) for face in split_faces(faces, 0.3)[1]}
    is_held_out = np.array([id(face) in held_out_ids for face in faces]).reshape(2, 30, 2)
    assert 0 < is_held_out.mean() < 1
    assert (is_held_out == is_held_out[:1, :, :1]).all()
