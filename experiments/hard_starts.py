"""Track held-out stills as videos.

It measures initialisation on small, rolled and truncated faces, and then drift and jitter on
stationary faces with sensor noise.
"""

import tempfile
from pathlib import Path
from typing import Annotated, NamedTuple

import cv2
import numpy as np
import typer
from numpy.typing import NDArray
from timing import run_command

import ccr_jax as ccr
from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.core.scheme import FAILURE_THRESHOLD
from ccr_jax.core.standard_schemes import IBUG_68


class Placement(NamedTuple):
    """A face's position in a frame, in pixels. A `roll_degrees` of 0 keeps the photo's roll."""

    frame_size: tuple[int, int]
    centre: tuple[int, int]
    face_size: int
    roll_degrees: int


PLACEMENTS = {
    "baseline": Placement((480, 300), (240, 150), 120, 0),
    "40 px": Placement((480, 300), (240, 150), 40, 0),
    "rolled 45°": Placement((480, 360), (240, 180), 130, 45),
    "rolled -45°": Placement((480, 360), (240, 180), 130, -45),
    "30% off the side": Placement((480, 300), (24, 150), 120, 0),
    "30% off the bottom": Placement((480, 300), (240, 276), 120, 0),
    "30% off the top": Placement((480, 300), (240, 30), 120, 0),
}
_STATIONARY_PLACEMENT = Placement((240, 240), (120, 120), 120, 0)
_STATIONARY_FACE_COUNT, _STATIONARY_FRAME_COUNT, _NOISE_DEVIATION = 8, 1000, 4


def main(
    stills_directory: Path,
    mediapipe_python: Path,
    mesh_to_68: Path,
    model_name: Annotated[str, typer.Option("--model")] = "learned",
) -> None:
    model, faces = ccr.load_model(model_name), ccr.read_faces(stills_directory)[::4]
    for name, placement in PLACEMENTS.items():
        errors = []
        for face in faces:
            image, truth = render_face(face, placement)
            fitted = ccr.to_arrays(ccr.track_video([image] * 4, model))["landmarks"][-1, 0]
            is_in_frame = ((truth >= 0) & (truth < placement.frame_size)).all(1)
            errors.append(IBUG_68.compute_errors(fitted, truth, is_labelled=is_in_frame))
        success_rate = np.mean(np.less(errors, FAILURE_THRESHOLD))
        print(f"{name}: {success_rate:.0%} of {len(faces)} under {FAILURE_THRESHOLD:.0f}%")

    rng, rows = np.random.default_rng(0), []
    script = Path(__file__).with_name("peer_mediapipe_mesh.py")
    for face in faces[:_STATIONARY_FACE_COUNT]:
        image = render_face(face, _STATIONARY_PLACEMENT)[0]
        noise = _NOISE_DEVIATION * rng.standard_normal((_STATIONARY_FRAME_COUNT, *image.shape), "f")
        frames = (image + noise).clip(0, 255).astype(np.uint8)
        ccr_track = ccr.to_arrays(ccr.track_video(frames, model))["landmarks"][:, 0]
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file.name, frames)
            run_command(mediapipe_python, script, file.name)
            mediapipe_track = np.load(mesh_to_68) @ np.load(file.name)
        rows.append([compute_drift_and_jitter(track) for track in (ccr_track, mediapipe_track)])
    for name, (drift, jitter) in zip(("ccr_jax", "MediaPipe"), np.mean(rows, 0), strict=True):
        print(f"{name}: drift {drift:.2f} px, jitter {jitter:.3f} px per frame")


def render_face(face: ccr.LabelledFace, placement: Placement) -> tuple[NDArray, NDArray]:
    """Return the frame that shows `face` at `placement`, and the landmarks in that frame."""
    image, landmarks = face.read(), face.landmarks
    scale, centroid = placement.face_size / compute_face_size(landmarks), landmarks.mean(0)
    source_roll = np.angle((landmarks[45] - landmarks[36]) @ [1, 1j], deg=True)
    rotation = placement.roll_degrees + source_roll if placement.roll_degrees else 0
    matrix = cv2.getRotationMatrix2D(centroid.tolist(), rotation, scale)
    matrix[:, 2] += placement.centre - centroid
    antialiased = cv2.GaussianBlur(image, (0, 0), 0.35 / scale)
    frame = cv2.warpAffine(antialiased, matrix, placement.frame_size, borderValue=110)
    return frame, cv2.transform(landmarks[None], matrix)[0]


def compute_drift_and_jitter(track: NDArray) -> list[float]:
    """Return the mean displacement from the first 100 frames to the last 100, and per frame."""
    displacements = (track[:100].mean(0) - track[-100:].mean(0), np.diff(track, axis=0))
    return [np.linalg.norm(displacement, axis=-1).mean() for displacement in displacements]


if __name__ == "__main__":
    typer.run(main)
