"""A one-page quality report: confidence, gaps, pose, and the least confident frames."""

import threading
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.io.atomic import check_file_name, replace_atomically
from ccr_jax.io.video_reader import RgbReader
from ccr_jax.outputs.overlay import draw_faces
from ccr_jax.outputs.summary import VideoSummary
from ccr_jax.outputs.writer import FrameSink, Output, WriterContext
from ccr_jax.tracking.results import Face, FrameResult

_TILE_COUNT, _TILE_INTERVAL_SECONDS, _TILE_SIDE = 8, 0.5, 240
_matplotlib_lock = threading.Lock()


class _Tile(NamedTuple):
    confidence: float
    timestamp: float
    frame: int
    pixels: NDArray


def make_report_output(path: Path) -> Output:
    return Output(path, _open_report, _check_report_path, needs_rgb=True)


def _check_report_path(path: Path) -> list[Path]:
    check_file_name(path, "a report", [".pdf", ".png", ".svg"])
    return [path]


@contextmanager
def _open_report(path: Path, context: WriterContext) -> Iterator[FrameSink]:
    summary, rows = VideoSummary(), array("f")
    tiles: list[_Tile] = []

    def add_result(result: FrameResult, read_rgb: RgbReader) -> None:
        summary.add_result(result)
        for face in result.faces:
            rows.extend([result.timestamp, face.face_id, face.confidence, *face.pose[3:]])
            _update_tiles(tiles, result, face, read_rgb)
        if not result.faces:
            rows.extend([result.timestamp, *[np.nan] * 5])

    with replace_atomically(path, context.job) as temporary_path:
        yield add_result
        name = Path(context.tracker.name).name.encode(errors="replace").decode()
        with _matplotlib_lock:
            figure = _draw_page(name, summary, np.reshape(rows, (-1, 6)), tiles)
            figure.savefig(temporary_path, dpi=110)


def _update_tiles(tiles: list[_Tile], result: FrameResult, face: Face, read_rgb: RgbReader) -> None:
    """Keep the least confident faces, at most one per `_TILE_INTERVAL_SECONDS`."""
    recent = [tile for tile in tiles if result.timestamp - tile.timestamp < _TILE_INTERVAL_SECONDS]
    replaced = recent or tiles[_TILE_COUNT - 1 :]
    if all(face.confidence < tile.confidence for tile in replaced):
        scale = _TILE_SIDE / (1.7 * compute_face_size(face.landmarks))
        shift = _TILE_SIDE / 2 - scale * face.landmarks.mean(0)
        matrix = np.column_stack([scale * np.eye(2), shift])
        pixels = np.asarray(cv2.warpAffine(read_rgb(), matrix, (_TILE_SIDE, _TILE_SIDE)))
        pixels = draw_faces(pixels, [face._replace(landmarks=scale * face.landmarks + shift)])
        tiles[:] = [tile for tile in tiles if not any(tile is other for other in replaced)]
        tiles.append(_Tile(face.confidence, result.timestamp, result.frame, pixels))
        tiles.sort(key=lambda tile: tile.confidence)


def _draw_page(name: str, summary: VideoSummary, rows: NDArray, tiles: list[_Tile]) -> Figure:
    figure = Figure(figsize=(8.27, 11.69), layout="constrained")
    gaps = f"longest gap {summary.longest_gap} frames; {summary.identity_changes} identity changes"
    figure.suptitle(f"{name}\n{summary.describe_counts()}; {gaps}", parse_math=False)
    grid = figure.add_gridspec(2, height_ratios=(3, 2))
    plots = figure.add_subfigure(grid[0]).subplots(4, sharex=True)
    times, face_ids, is_lost = rows[:, 0], rows[:, 1], np.isnan(rows[:, 1])
    values = np.column_stack([rows[:, 2], np.degrees(rows[:, 3:])])
    labels = ("confidence", "pitch (°)", "yaw (°)", "roll (°)")
    for axes, series, label in zip(plots, values.T, labels, strict=True):
        _plot_series(axes, times, face_ids, series)
        style = {"step": "mid", "color": "tab:red", "alpha": 0.2, "linewidth": 0}
        axes.fill_between(times, 0, is_lost, transform=axes.get_xaxis_transform(), **style)
        axes.set_ylabel(label)
        axes.grid(alpha=0.3)
    plots[0].set(ylim=(0, 1.05), title="One colour per face id. Red intervals have no face.")
    plots[-1].set_xlabel("seconds")

    panel = figure.add_subfigure(grid[1])
    panel.suptitle("The least confident frames" if tiles else "No face was found")
    for index, tile in enumerate(tiles):
        axes = panel.add_subplot(2, _TILE_COUNT // 2, index + 1)
        axes.imshow(tile.pixels)
        axes.set_title(f"frame {tile.frame}, {tile.timestamp:.2f} s", fontsize=9)
        axes.set_axis_off()
    return figure


def _plot_series(axes: Axes, times: NDArray, face_ids: NDArray, series: NDArray) -> None:
    """Plot one line per face id, interrupted wherever that face is missing."""
    frames = np.unique(times, return_inverse=True)[1]
    for face_id in np.unique(face_ids[~np.isnan(face_ids)]):
        mask = face_ids == face_id
        gaps = np.flatnonzero(np.diff(frames[mask]) > 1) + 1
        axes.plot(*(np.insert(part[mask], gaps, np.nan) for part in (times, series)), linewidth=1)
