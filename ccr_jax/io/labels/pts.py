"""iBUG's `.pts` format, whose coordinates are 1-based."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ccr_jax.errors import InputError, wrap_input_errors
from ccr_jax.io.labels.annotations import check_point_count, validate_landmarks
from ccr_jax.io.paths import find_files

_HEADER = re.compile(r"^\s*(?:version|n_points)\b.*$|[{}]", re.MULTILINE | re.IGNORECASE)
_MAX_PADDING_BYTES = 100 * 2**20


def read_pts(path: Path) -> NDArray[np.float32]:
    """Read (N, 2) landmarks in 0-based pixels. A missing point is NaN."""
    with wrap_input_errors(path, "cannot read the labels", ValueError):
        return validate_landmarks(_parse_pts(path))


def format_pts(landmarks: NDArray) -> str:
    rows = "%.2f %.2f\n" * len(landmarks) % tuple((landmarks + 1).ravel().tolist())
    return f"version: 1\nn_points: {len(landmarks)}\n{{\n{rows}}}\n"


def read_pts_sequence(directory: Path) -> NDArray[np.float32]:
    """Read `000001.pts` and so on as (frames, N, 2). Absent and degenerate shapes are NaN."""
    path_by_frame: dict[int, Path] = {}
    for path in find_files(directory, {".pts"}):
        if not re.fullmatch(r"0*[1-9][0-9]{0,8}", path.stem):
            raise InputError(f"{path}: the name must be a frame number in [1, 999999999]")
        path_by_frame.setdefault(int(path.stem), path)
    if not path_by_frame:
        raise InputError(f"{directory}: the directory contains no .pts files")
    track = None
    for frame, path in sorted(path_by_frame.items(), reverse=True):
        with wrap_input_errors(path, "cannot read the labels", ValueError):
            shape = _parse_pts(path)
            if track is None:
                # Unlabelled frames take memory too, so one stray number must not decide the size.
                if (frame - len(path_by_frame)) * shape.nbytes > _MAX_PADDING_BYTES:
                    raise ValueError(f"frame {frame} is too high for {len(path_by_frame)} files")
                track = np.full((frame, *shape.shape), np.nan, np.float32)
        check_point_count(path, shape, track.shape[1])
        if np.ptp(np.nan_to_num(shape), axis=0).all():
            track[frame - 1] = shape
    assert track is not None
    return track


def _parse_pts(path: Path) -> NDArray[np.float32]:
    text = path.read_text(encoding="utf-8-sig")
    rows = [line.split() for line in _HEADER.sub("", text).splitlines() if line.strip()]
    if not rows or any(len(row) != 2 for row in rows):
        raise ValueError("each point needs a line with x and y, separated by spaces")
    declared = re.search(r"n_points\W*(\d+)", text, re.IGNORECASE)
    if declared and int(declared[1]) != len(rows):
        raise ValueError(f"n_points is {declared[1]}, but there are {len(rows)} points")
    return np.array(rows, np.float32) - 1
