"""Overwrite an .npy file of grey frames with MediaPipe's 468 vertices per frame, in pixels.

It runs under MediaPipe's own Python environment: `python peer_mediapipe_mesh.py FRAMES.npy`.
"""

import sys

import mediapipe
import numpy as np


def main(array_path: str) -> None:
    frames, vertices = np.load(array_path), []
    with mediapipe.solutions.face_mesh.FaceMesh(refine_landmarks=True) as mesh:
        for frame in frames:
            points = mesh.process(np.dstack([frame] * 3)).multi_face_landmarks[0].landmark[:468]
            vertices.append([(point.x, point.y) for point in points])
    np.save(array_path, np.array(vertices) * frames.shape[:0:-1])


if __name__ == "__main__":
    main(sys.argv[1])
