"""Align a directory of images with dlib: `python peer_dlib_files.py IMAGES OUT PREDICTOR`."""

import sys
from pathlib import Path

import cv2
import dlib


def main(image_directory: Path, output_path: Path, predictor_path: Path) -> None:
    detector = dlib.get_frontal_face_detector()
    predictor, lines = dlib.shape_predictor(str(predictor_path)), []
    for path in sorted(image_directory.iterdir()):
        image = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
        shapes = [predictor(image, box).parts() for box in detector(image)[:1]]
        lines.append(",".join(f"{point.x},{point.y}" for shape in shapes for point in shape))
    output_path.write_text("\n".join(lines))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
