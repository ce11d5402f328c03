"""Pairing of label files with media: `.pts` with images; `.npy` or `annot/` with videos."""

from collections.abc import Callable, Iterator
from pathlib import Path

from ccr_jax.errors import InputError
from ccr_jax.io.paths import IMAGE_SUFFIXES, VIDEO_SUFFIXES, find_files

Pairs = list[tuple[Path, Path]]
ErrorHandler = Callable[[InputError], None]
"""Receives the error for labels that have no media file. Without one, the error is raised."""


def find_labelled_images(directory: Path, on_error: ErrorHandler | None = None) -> Pairs:
    """Return (image, labels) for each `.pts` file under `directory` that is not a video's."""
    excluded = {labels for _, labels in _find_frame_directories(directory)}
    labels = [path for path in find_files(directory, {".pts"}) if path.parent not in excluded]
    return list(_pair_by_stem(labels, find_files(directory, IMAGE_SUFFIXES), "image", on_error))


def find_labelled_videos(directory: Path, on_error: ErrorHandler | None = None) -> Pairs:
    """Return (video, labels) for each `.npy` file, and each `annot` directory beside a video."""
    labels, videos = find_files(directory, {".npy"}), find_files(directory, VIDEO_SUFFIXES)
    return [*_pair_by_stem(labels, videos, "video", on_error), *_find_frame_directories(directory)]


def _find_frame_directories(directory: Path) -> Pairs:
    # 300-VW names each video vid.avi, which takes precedence over others, such as an overlay.
    videos = sorted(find_files(directory, VIDEO_SUFFIXES), key=lambda video: video.stem == "vid")
    video_by_labels = {video.with_name("annot"): video for video in videos}
    return [(video, labels) for labels, video in video_by_labels.items() if labels.is_dir()]


def _pair_by_stem(
    labels: list[Path], media: list[Path], kind: str, on_error: ErrorHandler | None
) -> Iterator[tuple[Path, Path]]:
    media_by_stem = {path.with_suffix(""): path for path in media}
    for path in labels:
        if match := media_by_stem.get(path.with_suffix("")):
            yield match, path
            continue
        error = InputError(f"{path}: there is no {kind} of the same name beside these labels")
        if on_error is None:
            raise error
        on_error(error)
