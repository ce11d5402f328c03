"""The videos of a corpus, and the name of each one's outputs."""

import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ccr_jax.errors import InputError
from ccr_jax.io.paths import (
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    describe_skipped,
    get_natural_key,
    list_skipped,
    walk_files,
)
from ccr_jax.tracking.options import TrackingOptions

Box = tuple[float, float, float, float]


class Video(NamedTuple):
    """One video, or directory of images, in a corpus.

    Attributes:
        path: Its location.
        name: Its outputs' path relative to their directory, without a suffix. By default, its stem.
        box: The face to track in the first frame, as (left, top, right, bottom).
        region: A box in which a face's centre must lie for its track to start.
    """

    path: str | os.PathLike[str]
    name: str = ""
    box: Box | None = None
    region: Box | None = None

    def override_options(self, options: TrackingOptions) -> TrackingOptions:
        options = options if self.box is None else replace(options, box=self.box, landmarks=None)
        return options if self.region is None else replace(options, region=self.region)


Inputs = Iterable[str | os.PathLike[str] | Video]


def collect_videos(inputs: Inputs, excluded: Collection[Path] = ()) -> list[Video]:
    """Name each video, searching directories apart from those `excluded`. Names must be unique.

    Paths are stored as strings, which take less memory than `Path` objects.
    """
    video_by_name: dict[str, Video] = {}
    for entry in inputs:
        if not isinstance(entry, Video) and Path(entry).is_dir():
            videos = _search_directory(Path(entry), excluded)
        else:
            videos = [_assign_name(entry if isinstance(entry, Video) else Video(entry))]
        for video in videos:
            # Many file systems are case-insensitive.
            if (other := video_by_name.setdefault(video.name.casefold(), video)) != video:
                raise InputError(f"{video.name}: both {other.path} and {video.path} have this name")
    return list(video_by_name.values())


def _assign_name(video: Video) -> Video:
    path = Path(video.path)
    name = Path(video.name or (path.resolve().name if path.is_dir() else path.stem))
    if name.anchor or ".." in name.parts or not name.parts:
        raise InputError(f"{path}: its name, {name}, must be a path inside the output directory")
    return video._replace(path=str(path), name=name.as_posix())


def _search_directory(directory: Path, excluded: Collection[Path]) -> list[Video]:
    """Return the videos under `directory` or, if it has none, each directory of images."""
    root = directory.resolve()
    inner = [p.resolve().relative_to(root) for p in excluded if root in p.resolve().parents]

    def list_relative(suffixes: Collection[str]) -> list[Path]:
        paths = (path.relative_to(directory) for path in walk_files(directory, suffixes))
        return [path for path in paths if not any(map(path.is_relative_to, inner))]

    videos = [
        Video(str(directory / path), path.with_suffix("").as_posix())
        for path in list_relative(VIDEO_SUFFIXES)
    ] or [
        Video(str(directory / parent), parent.as_posix() if parent.parts else root.name)
        for parent in {image.parent for image in list_relative(IMAGE_SUFFIXES)}
    ]
    if not videos:
        note = describe_skipped(list_skipped([directory], []))
        raise InputError(f"{directory}: the directory contains no videos and no images{note}")
    return sorted(videos, key=lambda video: get_natural_key(video.path))
