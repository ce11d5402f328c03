"""The split of faces into a training set and a held-out set."""

import zlib
from collections.abc import Sequence
from itertools import compress

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from tqdm import tqdm

from ccr_jax.datasets.faces import LabelledFace

_THUMBNAIL_SIDE, _BLOCK_SIZE = 24, 1000
_DUPLICATE_CORRELATION = 0.8


def split_faces(faces: Sequence[LabelledFace], fraction: float) -> tuple[list[LabelledFace], ...]:
    """Return (training, held out), with each photo and its near duplicates on one side.

    The side follows from a hash of the photo's name, so adding faces does not move the others.
    """
    photos, photo_indices = np.unique([face.photo for face in faces], return_inverse=True)
    progress = tqdm(faces, "reading", leave=False, disable=None)
    thumbnails, pairs = np.stack(list(map(_compute_thumbnail, progress))), []
    for first in range(0, len(faces), _BLOCK_SIZE):
        correlations = thumbnails[first : first + _BLOCK_SIZE] @ thumbnails[: first + _BLOCK_SIZE].T
        rows, columns = np.nonzero(correlations > _DUPLICATE_CORRELATION)
        pairs.append(np.unique([photo_indices[first + rows], photo_indices[columns]], axis=1))
    edges = np.hstack(pairs)
    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), (len(photos), len(photos)))
    hashes = np.array([zlib.crc32(name.encode(errors="replace")) / 2**32 for name in photos])
    groups = connected_components(graph, directed=False)[1]
    group_hashes = hashes[np.unique(groups, return_index=True)[1]][groups]
    # The frames of one video may form one group, or even one photo, but must still be split.
    for keys in (group_hashes[photo_indices], hashes[photo_indices], np.linspace(1, 0, len(faces))):
        if (is_held_out := keys <= max(fraction, keys.min())).mean() <= (1 + fraction) / 2:
            break
    return list(compress(faces, ~is_held_out)), list(compress(faces, is_held_out))


def _compute_thumbnail(face: LabelledFace) -> NDArray[np.float32]:
    """Return the high-pass filtered face as a unit vector."""
    image = face.read()
    bounds = [np.nanmin(face.landmarks, 0), np.nanmax(face.landmarks, 0)]
    (left, top), (right, bottom) = np.clip(bounds, 0, np.subtract(image.shape[::-1], 1)).astype(int)
    patch = image[top : bottom + 1, left : right + 1].astype(np.float32)
    small = cv2.resize(patch, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
    detail = (small - cv2.GaussianBlur(small, (0, 0), 2)).ravel()
    return (detail / (np.linalg.norm(detail) + 1e-6)).astype(np.float32)
