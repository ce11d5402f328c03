"""Track a video, or a directory of videos, with one MediaPipe process, and write a table for each.

It runs under MediaPipe's own Python environment: `python peer_mediapipe_files.py VIDEOS OUT FACES`.
"""

import sys
from pathlib import Path

import cv2
import mediapipe


def main(source: Path, output_directory: Path, max_face_count: int) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    with mediapipe.solutions.face_mesh.FaceMesh(max_num_faces=max_face_count) as mesh:
        for path in [source] if source.is_file() else sorted(source.glob("*.mp4")):
            capture, lines = cv2.VideoCapture(str(path)), []
            while (frame := capture.read()[1]) is not None:
                faces = mesh.process(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)).multi_face_landmarks
                points = [point for face in faces or () for point in face.landmark[:68]]
                lines.append(",".join(f"{point.x:.4f},{point.y:.4f}" for point in points))
            (output_directory / f"{path.stem}.csv").write_text("\n".join(lines))
            mesh.reset()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
