"""Head pose: the error from AFLW's labelled points, and the response to nods, blinks and speech."""

import sys
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import pandas as pd
import typer
from numpy.typing import NDArray

import ccr_jax as ccr
from ccr_jax.core.geometry.head_pose import estimate_head_pose
from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.training.data.augmentation import close_eyes
from ccr_jax.training.data.shapes import impute_shapes

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scenes import render_nod

_FACE_COUNT, _FRAME_RATE, _NOD_AMPLITUDE_DEGREES, _MAX_YAW_DEGREES = 60, 25, 3, 30
_MOUTH_OPENING = 0.12  # In face sizes.


def main(
    aflw_directory: Annotated[Path, typer.Argument(help="Labelled faces, and poses.csv.")],
    stills_directory: Annotated[Path, typer.Argument(help="Held-out labelled faces.")],
    model_name: Annotated[str, typer.Option("--model")] = "learned",
) -> None:
    model = ccr.load_model(model_name)
    report_pose_errors(model, aflw_directory)
    report_pitch_responses(model, ccr.read_faces(stills_directory)[:_FACE_COUNT])


def report_pose_errors(model: ccr.Model, aflw_directory: Path) -> None:
    """Print the mean error of the rotations that are estimated from the labelled points."""
    poses = pd.read_csv(aflw_directory / "poses.csv", index_col="image")
    poses = poses.rename(lambda name: Path(name).stem)
    faces = [
        face
        for face in ccr.read_faces(aflw_directory)
        if abs(poses.yaw.get(face.photo, np.inf)) < np.radians(_MAX_YAW_DEGREES)
    ]
    labels = np.stack([face.landmarks for face in faces])
    estimated = [
        estimate_head_pose(model.head, shape, face.read().shape)[3:]
        for face, shape in zip(
            faces, np.asarray(impute_shapes(model.shape_model, labels)), strict=True
        )
    ]
    # AFLW2000's pitch is positive upwards.
    expected = poses.loc[[face.photo for face in faces]].to_numpy() * [-1, 1, 1]
    errors = np.degrees(estimated - expected)
    print(f"{len(faces)} faces: mean error of pitch, yaw, roll {np.abs(errors).mean(0).round(1)}")


def report_pitch_responses(model: ccr.Model, faces: list[ccr.LabelledFace]) -> None:
    """Print the gain of pitch for sinusoidal nods, and its change for a blink or an open mouth."""
    rows, timestamps = [], np.arange(3 * _FRAME_RATE) / _FRAME_RATE
    for face in faces:
        image, landmarks, row = face.read(), face.landmarks, []
        for frequency in (2, 0.4):
            phasor = np.exp(2j * np.pi * frequency * timestamps)
            frames = render_nod((image, landmarks), _NOD_AMPLITUDE_DEGREES * phasor.imag)
            design = np.column_stack([phasor.real, phasor.imag, np.ones_like(timestamps)])
            coefficients = np.linalg.pinv(design) @ track_pitch(model, frames, landmarks)
            row.append(np.hypot(*coefficients[:2]) / _NOD_AMPLITUDE_DEGREES)
        blink = (255 * close_eyes(image / 255, landmarks, model.scheme, 0.1)[0]).astype(np.uint8)
        for expression in (blink, open_mouth(image, landmarks)):
            pitches = track_pitch(model, [image] * 20 + [expression] * 4, landmarks)
            row.append(abs(pitches[-1] - pitches[19]))
        rows.append(row)
    columns = ["2 Hz nod gain", "0.4 Hz nod gain", "blink, degrees", "open mouth, degrees"]
    print(pd.DataFrame(rows, columns=columns).describe(percentiles=[0.1, 0.5, 0.9]).round(2))


def track_pitch(model: ccr.Model, frames: list[NDArray], landmarks: NDArray) -> NDArray:
    """Track from `landmarks`, and return each frame's pitch in degrees."""
    # With a long focal length, a translation does not change the apparent rotation.
    intrinsics = (5000, 5000, *landmarks.mean(0))
    results = ccr.track_video(frames, model, landmarks=landmarks, intrinsics=intrinsics)
    return np.degrees(ccr.to_arrays(results)["pose"][:, 0, 3])


def open_mouth(image: NDArray, landmarks: NDArray) -> NDArray:
    """Warp the lower lip and the chin downwards, and darken the gap between the lips."""
    rows, columns = np.indices(image.shape, np.float32)
    face_size, mouth_width = compute_face_size(landmarks), np.ptp(landmarks[48:, 0])
    midline = (landmarks[60:65] + landmarks[[60, 67, 66, 65, 64]]) / 2
    row_offsets = rows - np.interp(columns, *midline.T)
    lip_weights = np.clip(1 - ((columns - landmarks[62, 0]) / (0.6 * mouth_width)) ** 2, 0, 1)
    chin_weights = np.clip(4 * row_offsets / face_size, 0, 1)
    chin_weights *= np.exp(-(((columns - landmarks[8, 0]) / (0.4 * face_size)) ** 2))
    opening = _MOUTH_OPENING * face_size
    shifts = np.clip(row_offsets, 0, opening * (lip_weights + (1 - lip_weights) * chin_weights))
    warped = cv2.remap(image, columns, (rows - shifts).astype(np.float32), cv2.INTER_LINEAR)
    return np.where((row_offsets > 0) & (row_offsets < opening * lip_weights), np.uint8(25), warped)


if __name__ == "__main__":
    typer.run(main)
