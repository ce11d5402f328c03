"""The per-face outputs of a model. Every table and array derives its columns from here."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ccr_jax.core.model import Model
from ccr_jax.core.scheme import Scheme
from ccr_jax.core.standard_schemes import IBUG_68
from ccr_jax.core.tracker.step import State, step_with_outputs
from ccr_jax.errors import SettingError
from ccr_jax.io.labels.predictions import list_coordinate_columns
from ccr_jax.tracking.results import Face

_POSE_COLUMNS = {f"pose_{k}{a}": f"%.{n}f" for k, n in (("T", 1), ("R", 4)) for a in "xyz"}
_KEY_NAMES = ("image", "frame", "face_id", "timestamp")


class OutputField(NamedTuple):
    """One named array per face, and the CSV format of each column, in column-major order."""

    name: str
    shape: tuple[int, ...]
    column_formats: dict[str, str]


class OutputSchema:
    """The fields of a face: the built-in ones, then the scheme's measures, then the readouts."""

    def __init__(self, point_count: int, scheme: Scheme, readouts: Mapping[str, ArrayLike]) -> None:
        coordinates = dict.fromkeys(list_coordinate_columns(point_count), "%.2f")
        self._scheme = scheme
        self.fields = [
            OutputField("confidence", (), {"confidence": "%.4f"}),
            OutputField("success", (), {"success": "%d"}),
            OutputField("pose", (6,), _POSE_COLUMNS),
            OutputField("landmarks", (point_count, 2), coordinates),
            *(_make_field(name, ()) for name in scheme.measures),
            *(_make_field(name, np.shape(readouts[name])) for name in sorted(readouts)),
        ]
        self.columns = [column for field in self.fields for column in field.column_formats]
        for names in ([*_KEY_NAMES, *self.columns], [*_KEY_NAMES, *(f.name for f in self.fields)]):
            if len(set(names)) < len(names):
                raise SettingError(f"two outputs are named {max(names, key=names.count)!r}")

    def stack_faces(self, faces: Sequence[Face | None]) -> dict[str, NDArray]:
        """Return each field's array, with one row per face. None gives NaN, and `success` false."""
        is_present = np.array([f is not None for f in faces], bool)
        present = list(filter(None, faces))
        arrays = {"success": is_present}
        for name, shape, _ in self.fields:
            if name != "success" and name not in self._scheme.measures:
                is_attribute = name in ("confidence", "pose", "landmarks")
                values = [getattr(f, name) if is_attribute else f.readouts[name] for f in present]
                dtype = np.float64 if name == "pose" else np.float32
                arrays[name] = np.full((len(faces), *shape), np.nan, dtype)
                arrays[name][is_present] = np.reshape(values, (len(present), *shape))
        return arrays | self._scheme.compute_measures(arrays["landmarks"])

    def make_rows(self, frames: Sequence[Sequence[Face]]) -> tuple[list[int], list[int], NDArray]:
        """Return each table row's index in `frames`, its face id, and its values in `columns`.

        A frame without a face has one row, in which the id, confidence and success are 0.
        """
        no_face: list[Any] = [None]
        rows = [(index, face) for index, faces in enumerate(frames) for face in faces or no_face]
        arrays = self.stack_faces([face for _, face in rows])
        arrays["confidence"] = np.nan_to_num(arrays["confidence"])
        shapes = [(f.name, (len(rows), len(f.column_formats))) for f in self.fields]
        values = np.hstack([arrays[name].reshape(shape, order="F") for name, shape in shapes])
        return [i for i, _ in rows], [face.face_id if face else 0 for _, face in rows], values


def make_model_schema(model: Model) -> OutputSchema:
    readouts = {}
    if model.readouts:  # Tracing is slow, so a model without readouts skips it.
        state = State(model.shape_model.mean, model.shape_model.mean[0], None)
        readouts = step_with_outputs.eval_shape(model, state, np.zeros((8, 8), "f"))[1].readouts
    return OutputSchema(model.point_count, model.scheme, readouts)


def measures(landmarks: ArrayLike, scheme: Scheme = IBUG_68) -> dict[str, NDArray]:
    """Compute the measures that tables contain.

    Args:
        landmarks: (..., N, 2).
        scheme: Defines the measures. iBUG's are each eye's opening, the lips' opening and the
            mouth's width.

    Returns:
        By name, an array of shape (...). As ratios of distances, the values are scale-invariant.

    >>> import ccr_jax as ccr
    >>> sorted(measures(ccr.load_model().shape_model.mean))
    ['left_eye_opening', 'lip_opening', 'mouth_width', 'right_eye_opening']
    """
    shapes = np.asarray(landmarks)
    scheme.check_point_count(shapes.shape[-2])
    return scheme.compute_measures(shapes if shapes.dtype.kind == "f" else shapes.astype(float))


def _make_field(name: str, shape: tuple[int, ...]) -> OutputField:
    """A scalar's column is `name`. An array's are `name_0`, `name_1` or `name_0_0` and so on."""
    columns = ("_".join(map(str, (name, *index[::-1]))) for index in np.ndindex(shape[::-1]))
    return OutputField(name, shape, dict.fromkeys(columns, "%.4f"))
