"""The scaled and rotated regions in which dlib's detector runs, and their schedule."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.detection.settings import DetectionSettings

MIN_SEARCH_SIDE = 200

_MIN_FACE_PIXELS = 40
_LOCAL_FACE_PIXELS, _LOCAL_WINDOW_PIXELS = 90, 220
_MARGIN_PIXELS = 24


class SearchWindow(NamedTuple):
    """A rectangle of an image, scaled and rotated for the detector.

    Attributes:
        centre: (x, y) in the image.
        size: (width, height) after scaling.
        scale: Window pixels per image pixel.
        roll: The angle of the faces that are upright in the window, in radians, clockwise.
    """

    centre: NDArray
    size: tuple[int, int]
    scale: float
    roll: float = 0.0

    @property
    def pixel_count(self) -> int:
        return self.size[0] * self.size[1]

    def compute_matrix(self) -> NDArray:
        """Return the 2x3 matrix from window to image coordinates."""
        cos, sin = np.cos(self.roll), np.sin(self.roll)
        linear = np.array([[cos, -sin], [sin, cos]]) / self.scale
        return np.column_stack([linear, self.centre - linear @ (np.array(self.size) - 1) / 2])


def list_due_windows(
    box: NDArray, settings: DetectionSettings, frame_index: int = 0, max_interval: int = 1
) -> list[SearchWindow]:
    """List the searches of `box` that are due at `frame_index`, the cheapest first.

    They go from large faces to small ones, then to tilted ones. All are due at index 0. Later, a
    face is unlikely, so the scales are lower, and only the finest upright search that is due runs.
    """
    scales = [settings.first_search_scale]
    while scales[0] * (box[2:] - box[:2]).min() >= 2 * MIN_SEARCH_SIDE:
        scales.insert(0, scales[0] / 2)
    tilted_scale, roll = scales[min(1, len(scales) - 1)], settings.search_roll_radians
    if frame_index:
        scales[-1], tilted_scale = settings.repeat_search_scale, 0.75 * tilted_scale
    upright = [_cover_box(box, scale) for scale in scales]
    upright = [w for w in upright if w.pixel_count < settings.max_search_pixels] or upright[:1]
    tilted = [_cover_box(box, tilted_scale)._replace(roll=angle) for angle in (-roll, roll)]
    if frame_index == 0:
        return upright + tilted

    def is_due(window: SearchWindow) -> bool:
        cost = max(window.pixel_count / settings.search_pixels_per_frame, 1)
        interval = max_interval if window.roll else min(2 ** np.ceil(np.log2(cost)), max_interval)
        return bool(frame_index % interval == 0)

    return [*list(filter(is_due, upright))[-1:], *filter(is_due, tilted)]


def make_window_for_size(box: NDArray, size: float, settings: DetectionSettings) -> SearchWindow:
    """Return the search of `box` for faces of at least `size` pixels."""
    scale = settings.repeat_search_scale * min(_MIN_FACE_PIXELS / size, 1)
    max_scale = (settings.max_search_pixels / (box[2:] - box[:2]).prod()) ** 0.5
    return _cover_box(box, min(scale, max_scale))


def make_local_window(centre: NDArray, face_size: float, roll: float) -> SearchWindow:
    """Return the search around a face's last position."""
    return SearchWindow(centre, (_LOCAL_WINDOW_PIXELS,) * 2, _LOCAL_FACE_PIXELS / face_size, roll)


def _cover_box(box: NDArray, scale: float) -> SearchWindow:
    width, height = (scale * (box[2:] - box[:2])).astype(int) + 2 * _MARGIN_PIXELS
    return SearchWindow((box[:2] + box[2:] - 1) / 2, (int(width), int(height)), scale)
