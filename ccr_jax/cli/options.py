"""The options that several commands share, and the parsing of their values."""

from ccr_jax.lazy_imports import __lazy_modules__

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from ccr_jax.corpus.inputs import Video
from ccr_jax.corpus.lists import read_list
from ccr_jax.errors import InputError, SettingError
from ccr_jax.io.labels.pts import read_pts
from ccr_jax.io.paths import VIDEO_SUFFIXES, walk_files
from ccr_jax.tracking.options import TrackingOptions

_OTHER_FILE_SUFFIXES = (".json", ".ods", ".parquet", ".tsv", ".txt", ".xls", ".xlsx")

MODEL_HELP = "learned, hog, or a checkpoint directory."
ModelName = Annotated[str, Option("--model", help=MODEL_HELP)]
Adapt = Annotated[bool, Option("--adapt/--no-adapt", help="Adapt to each person while tracking.")]
Faces = Annotated[int, Option(min=1, help="The maximum number of faces, the largest first.")]
Videos = Annotated[list[Path] | None, Argument(help="Videos, image sequences or directories.")]
ListPath = Annotated[Path | None, Option("--list", help="A file that lists the videos.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Take every Nth video, from the Ith.")]
Slots = Annotated[int | None, Option(min=1, help="Concurrent videos. Default: by the hardware.")]
Start = Annotated[float, Option(help="The time of the first frame, in seconds.")]
End = Annotated[float | None, Option(help="The time at which to stop, in seconds.")]
Rate = Annotated[float, Option("--fps", help="The frame rate of an image sequence.")]
Box = Annotated[str | None, Option(metavar="L,T,R,B", help="The face in the first frame.")]
Shape = Annotated[Path | None, Option(help="Its landmarks in that frame, as a .pts file.")]
Region = Annotated[str | None, Option(metavar="L,T,R,B", help="Start only on faces in this box.")]
Intrinsics = Annotated[str | None, Option(metavar="FX,FY,CX,CY", help="The camera, for pose.")]
Labelled = Annotated[list[Path], Argument(help="Labelled directories, imglab .xml or COCO .json.")]
SummaryPath = Annotated[Path | None, Option("--summary", help="Move a directory's summary here.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that other jobs wrote.")]
Checkpoint = Annotated[Path, Option("--out", "-o", help="The checkpoint directory.")]


def _enable_skipped_names(is_enabled: bool) -> None:
    logging.getLogger("ccr_jax.io.paths").setLevel(logging.DEBUG if is_enabled else logging.NOTSET)


ListSkipped = Annotated[
    bool, Option("--list-skipped", callback=_enable_skipped_names, help="Name each skipped file.")
]


class VideoSelection(NamedTuple):
    """The options that select videos."""

    inputs: Sequence[Path]
    list_path: Path | None
    shard: str | None

    def list_inputs(self) -> "list[Path | Video]":
        if not self.inputs and self.list_path is None:
            raise SettingError("name at least one video or directory, or give --list")
        return [*self.inputs, *(read_list(self.list_path) if self.list_path else ())]

    def parse_shard(self) -> Any:
        return parse_numbers("--shard", self.shard or "0/1", "I/N", int)

    def get_single_source(self, out: str, suffixes: Sequence[str]) -> Path | None:
        """Return the only input if `out` names its output file, or None if `out` is a directory."""
        path = Path(out)
        has_output_suffix = path.suffix.lower() in suffixes
        is_file_name = path.exists() or bool(path.suffix)
        is_directory = path.is_dir() or out.endswith(("/", os.sep)) or not is_file_name
        # One video's .pts output is also a directory.
        if is_directory and path.suffix.lower() != ".pts":
            return None
        if len(self.inputs) == 1 and not (self.list_path or self.shard):
            (source,) = self.inputs
            if not source.is_dir() or (
                has_output_suffix and not any(walk_files(source, VIDEO_SUFFIXES))
            ):
                return source
        if path.exists() or has_output_suffix or path.suffix.lower() in _OTHER_FILE_SUFFIXES:
            raise InputError(f"{path}: several videos need an output directory, not a file")
        return None


def parse_numbers(option: str, text: str | None, pattern: str, kind: type = float) -> Any:
    """Parse `text` as a tuple of numbers in a `pattern` such as "L,T,R,B". None gives None."""
    if text is None:
        return None
    separator = next(character for character in ",/x:" if character in pattern)
    try:
        values = tuple(map(kind, text.lower().split(separator)))
    except ValueError:
        values = ()
    if len(values) != len(pattern.split(separator)):
        raise SettingError(f"{option} takes numbers as {pattern}, got {text!r}")
    return values


def parse_intrinsics(text: str | None) -> Any:
    return parse_numbers("--intrinsics", text, "FX,FY,CX,CY")


def parse_tracking_options(
    adapt: bool, start: float, end: Any, rate: float, box: Any, shape: Path | None, region: Any
) -> "TrackingOptions":
    values = {"start": start, "end": end, "rate": rate}
    values["box"] = parse_numbers("--box", box, "LEFT,TOP,RIGHT,BOTTOM")
    values["region"] = parse_numbers("--region", region, "LEFT,TOP,RIGHT,BOTTOM")
    return TrackingOptions(adapt, landmarks=read_pts(shape) if shape else None, **values)
