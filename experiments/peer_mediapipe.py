"""Time MediaPipe Face Mesh for `speed_in_memory.py`, under its own Python environment.

For each line of standard input, it tracks the video once and prints the seconds per frame.
"""

import sys
import time

import cv2
import mediapipe


def main(video_path: str) -> None:
    capture, frames = cv2.VideoCapture(video_path), []
    while (frame := capture.read()[1]) is not None:
        frames.append(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
    with mediapipe.solutions.face_mesh.FaceMesh() as mesh:
        for _ in sys.stdin:
            start = time.perf_counter()
            for frame in frames:
                mesh.process(frame)
            print((time.perf_counter() - start) / len(frames), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
