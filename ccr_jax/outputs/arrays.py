"""Results in memory: a table with one row per face, or arrays that are dense in time."""

__lazy_modules__ = ["pandas"]

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ccr_jax.core.scheme import Scheme
from ccr_jax.core.standard_schemes import IBUG_68, infer_scheme
from ccr_jax.outputs.schema import OutputSchema, make_model_schema
from ccr_jax.tracking.results import Face, FrameResult
from ccr_jax.tracking.video import VideoTracker


def to_dataframe(results: Iterable[FrameResult]) -> pd.DataFrame:
    """Collect results in a table.

    Args:
        results: From `track_video`.

    Returns:
        The table that `ccr track` writes as CSV, without rounding.
    """
    frames, schema = _collect_results(results)
    indices, face_ids, values = schema.make_rows([result.faces for result in frames])
    keys = pd.DataFrame([frames[index][:2] for index in indices], columns=["frame", "timestamp"])
    keys.insert(1, "face_id", face_ids)
    table = pd.DataFrame(values, columns=schema.columns).astype({"success": int})
    return pd.concat([keys, table], axis=1)


def to_arrays(results: Iterable[FrameResult], points: int | None = None) -> dict[str, NDArray]:
    """Collect results in arrays with a row per frame and a column per simultaneous face.

    A face keeps its column while it can, and a later face may reuse it, so read `face_id`.

    Args:
        results: From `track_video`.
        points: The point count, for a list of results that contains no face. By default, 68.

    Returns:
        The arrays that `ccr track` writes as `.npz`. Gaps are NaN, with a `face_id` of -1.

    >>> to_arrays([FrameResult(1, 0.0, ())])["landmarks"].shape
    (1, 1, 68, 2)
    """
    return stack_results(*_collect_results(results, points))


def stack_results(frames: Sequence[FrameResult], schema: OutputSchema) -> dict[str, NDArray]:
    column_count = max([1, *(len(result.faces) for result in frames)])
    faces: list[Face | None] = [None] * (len(frames) * column_count)
    owners, last_rows = [-1] * column_count, np.full(column_count, -1)
    for row, result in enumerate(frames):
        for face in sorted(result.faces, key=lambda face: face.face_id not in owners):
            is_known = face.face_id in owners
            column = owners.index(face.face_id) if is_known else int(last_rows.argmin())
            owners[column], last_rows[column] = face.face_id, row
            faces[row * column_count + column] = face
    arrays = schema.stack_faces(faces)
    arrays["pose"] = arrays["pose"].astype(np.float32)
    arrays["face_id"] = np.array([face.face_id if face else -1 for face in faces], int)
    return {
        "frame": np.array([result.frame for result in frames], int),
        "timestamp": np.array([result.timestamp for result in frames], float),
        **{k: v.reshape(len(frames), column_count, *v.shape[1:]) for k, v in arrays.items()},
    }


def _collect_results(
    results: Iterable[FrameResult], point_count: int | None = None
) -> tuple[list[FrameResult], OutputSchema]:
    frames = list(results)
    if face := next((face for result in frames for face in result.faces), None):
        scheme = face.scheme or infer_scheme(np.asarray(face.landmarks, float)[None])
        return frames, OutputSchema(len(face.landmarks), scheme, face.readouts)
    if isinstance(results, VideoTracker):
        return frames, make_model_schema(results.model)
    scheme = IBUG_68 if point_count in (None, 68) else Scheme()
    return frames, OutputSchema(point_count or 68, scheme, {})
