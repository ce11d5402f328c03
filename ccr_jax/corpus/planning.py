"""The videos of a run, their output paths, and the checks that span all videos."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ccr_jax.corpus.inputs import Video, collect_videos
from ccr_jax.errors import InputError
from ccr_jax.io.ownership import Job
from ccr_jax.io.paths import VIDEO_SUFFIXES, list_skipped
from ccr_jax.io.sequences import list_source_files
from ccr_jax.outputs.formats import FORMATS
from ccr_jax.outputs.writer import Output


class OutputDirectory(NamedTuple):
    """An `output` whose path is a directory, which receives one file with `suffix` per video."""

    output: Output
    suffix: str

    def get_output(self, video: Video) -> Output:
        return self.output._replace(path=self.output.path / (video.name + self.suffix))


def plan_corpus(
    inputs: Sequence[str | os.PathLike[str] | Video],
    directories: Sequence[OutputDirectory],
    summary_path: Path,
    list_path: Path | None,
) -> tuple[list[Video], list[Path]]:
    """Return the videos, and the files in searched directories that are not used."""
    for (path, *_), _ in directories:
        if path.is_file():
            raise InputError(f"{path}: several videos need an output directory, not a file")
    media_directories = [d.output.path for d in directories if d.suffix[1:] not in FORMATS]
    videos, outputs = collect_videos(inputs, media_directories), [summary_path]
    for video in videos:
        for path in (p for d in directories for p in d.get_output(video).list_paths()):
            # A later run would take such a video for an input.
            is_video = path.suffix in VIDEO_SUFFIXES
            if is_video and path.parent.resolve() == Path(video.path).parent.resolve():
                raise InputError(f"{path}: cannot write among the inputs: give another directory")
            outputs.append(path)
    sources = [path for video in videos for path in list_source_files(Path(video.path))]
    Job("corpus", overwrite=True).check_outputs(outputs, [*sources, *filter(None, [list_path])])
    searched = [Path(entry.path if isinstance(entry, Video) else entry) for entry in inputs]
    return videos, list_skipped(searched, [*sources, *outputs])
