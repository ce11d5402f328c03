"""Scenes with known landmarks, made by pasting the test portraits onto a background."""

import cv2
import numpy as np
from scipy.interpolate import griddata

from ccr_jax.core.standard_schemes import IBUG_68


def make_background(size=(480, 300), seed=0, resolution=8):
    cells = np.random.default_rng(seed).integers(50, 190, (resolution, resolution), np.uint8)
    return cv2.resize(cells, size, interpolation=cv2.INTER_CUBIC)


def paste_face(canvas, portrait, centre, size, degrees=0.0):
    """Composite an ellipse around the face onto `canvas`. Return the image and the landmarks."""
    image, landmarks = portrait
    centroid, source_size = landmarks.mean(0), np.ptp(landmarks, axis=0).max()
    matrix = cv2.getRotationMatrix2D(centroid.tolist(), degrees, size / source_size)
    matrix[:, 2] += np.subtract(centre, centroid)
    oval = (centroid.tolist(), (1.25 * source_size, 1.7 * source_size), 0)
    mask = cv2.GaussianBlur(cv2.ellipse(np.zeros(image.shape, "f"), oval, 1, -1), (0, 0), 2)
    filtered = cv2.GaussianBlur(image, (0, 0), 0.35 * source_size / size)
    face, alpha = (cv2.warpAffine(x, matrix, canvas.shape[::-1]) for x in (filtered, mask))
    pasted = np.rint(alpha * face + (1 - alpha) * canvas).astype(np.uint8)
    return pasted, cv2.transform(landmarks[None], matrix)[0]


def render_scene(frame_count, *actors, canvas=None):
    """Return frames, and landmarks of shape (frames, actors, 68, 2). Later actors are in front.

    An actor maps a frame index to `paste_face`'s (portrait, centre, size, ...), or to None.
    """
    images, shapes = [], np.full((frame_count, len(actors), 68, 2), np.nan)
    rng = np.random.default_rng(0)
    for index in range(frame_count):
        image = make_background() if canvas is None else canvas(index)
        for actor_index, actor in enumerate(actors):
            if pose := actor(index):
                image, shapes[index, actor_index] = paste_face(image, *pose)
        images.append(cv2.add(image, rng.integers(0, 4, image.shape, np.uint8)))
    return images, shapes


# Approximate millimetres behind the eyes, for points on one half of an average face.
DEPTHS = {0: 45, 3: 37, 5: 26, 8: 3, 17: 14, 19: -11, 21: -18, 27: -18, 30: -40, 31: -19, 33: -23}
DEPTHS |= {36: 2, 39: -2, 48: -1, 51: -19, 57: -11}


def render_nod(portrait, degrees):
    """Render the portrait with a depth map, pitched about the neck by each of `degrees`."""
    image, landmarks = portrait
    depths = DEPTHS | {IBUG_68.mirror[point]: depth for point, depth in DEPTHS.items()}
    columns, rows = np.float32(np.mgrid[: image.shape[0], : image.shape[1]][::-1])
    samples = landmarks[list(depths)], list(depths.values()), (columns, rows)
    depth_map = np.where(
        np.isnan(interpolated := griddata(*samples)), griddata(*samples, "nearest"), interpolated
    )
    pixels_per_mm = IBUG_68.compute_normaliser(landmarks) / 90
    depth = np.float32(cv2.GaussianBlur(depth_map - 80, (0, 0), 2) * pixels_per_mm)

    def pitch_image(angle):
        # The displacement depends on the source pixel's depth, so invert it by iteration.
        source = rows
        for _ in range(4):
            source = rows + np.float32(angle) * cv2.remap(depth, columns, source, cv2.INTER_LINEAR)
        return cv2.remap(image, columns, source, cv2.INTER_CUBIC)

    return [pitch_image(angle) for angle in np.radians(degrees)]


def match_ids_to_actors(results, shapes):
    """Return, per face id, the set of its nearest actors and its 0-based frame indices."""
    assignments = {}
    for result, truth in zip(results, shapes, strict=True):
        for face in result.faces:
            actors, frames = assignments.setdefault(face.face_id, (set(), []))
            actors.add(int(np.nanargmin(np.abs(truth - face.landmarks).mean((1, 2)))))
            frames.append(result.frame - 1)
    return assignments


def compute_frame_errors(results, shapes):
    """Return the first face's error in each frame, infinite where there is none."""
    missing = np.full((68, 2), np.nan)
    fitted = [result.faces[0].landmarks if result.faces else missing for result in results]
    return IBUG_68.compute_errors(np.array(fitted), shapes)
