"""A video's labels: an `.npy` array, or a directory of numbered `.pts` files."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ccr_jax.errors import MALFORMED_DATA_ERRORS, wrap_input_errors
from ccr_jax.io.labels.pts import read_pts_sequence


def read_track(path: Path) -> NDArray[np.float32]:
    """Read (frames, N, 2) landmarks in 0-based pixels. Unlabelled frames are NaN."""
    if path.is_dir():
        return read_pts_sequence(path)
    with wrap_input_errors(path, "cannot read the labels", EOFError, *MALFORMED_DATA_ERRORS):
        track = np.array(np.lib.format.open_memmap(path, "r"), np.float32)
        if track.ndim != 3 or track.shape[-1] != 2:
            raise ValueError(f"expected an array of shape (frames, points, 2), got {track.shape}")
    return track
