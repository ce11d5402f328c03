"""A five-point object that is fast to draw and to train on."""

import json

import cv2
import numpy as np

import ccr_jax as ccr

KITE = np.array([[0, -40], [30, -10], [22, 35], [-22, 35], [-30, -10]])
POINT_NAMES = ["top", "right_wing", "right_foot", "left_foot", "left_wing"]
FAST_SETTINGS = ccr.TrainingSettings(
    samples=1000, initialiser_scales=(2, 1, 0), initialiser_starts=1
)


def draw_kite(seed):
    """Return a grey image of a pentagon on a noise background, and its exact corners."""
    rng = np.random.default_rng(seed)
    corners = (KITE + rng.normal(0, 3, KITE.shape)) * rng.uniform(0.9, 1.1)
    corners += rng.uniform(85, 115, 2)
    image = cv2.resize(rng.integers(20, 110, (16, 16), np.uint8), (200, 200))
    cv2.fillPoly(image, [np.rint(16 * corners).astype(np.int32)], 200, cv2.LINE_AA, 4)
    return image, corners.astype(np.float32)


def detect_kite(image):
    left, top, width, height = cv2.boundingRect(np.uint8(image > 150))
    return np.array([[left, top, left + width, top + height]])


def make_labelled_face(image, corners, photo):
    return ccr.LabelledFace(str(photo), corners, lambda: image)


def write_kites(directory, seeds):
    directory.mkdir(exist_ok=True)
    for seed in seeds:
        image, corners = draw_kite(seed)
        cv2.imwrite(str(directory / f"{seed}.png"), image)
        np.savetxt(directory / f"{seed}.pts", corners + 1)
    return directory


def write_coco(path, shapes):
    """Write labels for the images 0.png, 1.png and so on."""
    triples = np.nan_to_num(np.dstack([shapes, 2 * np.isfinite(shapes)[..., 0]]))
    content = {
        "images": [
            {"id": n, "file_name": f"{n}.png", "width": 200, "height": 200}
            for n in range(len(shapes))
        ],
        "annotations": [
            {"image_id": n, "category_id": 1, "keypoints": points.ravel().tolist()}
            for n, points in enumerate(triples)
        ],
        "categories": [{"id": 1, "name": "kite", "keypoints": POINT_NAMES}],
    }
    path.write_text(json.dumps(content))
    return path
