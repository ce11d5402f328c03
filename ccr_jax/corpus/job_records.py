"""The record of each finished job in an output directory, and the summary table.

Each record is a separate file, so any number of shards can share the directory without a lock.
"""

import csv
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ccr_jax.corpus.inputs import Video
from ccr_jax.errors import MALFORMED_DATA_ERRORS, InputError
from ccr_jax.io.atomic import open_text_writer
from ccr_jax.io.sequences import list_source_files
from ccr_jax.outputs.summary import VideoSummary
from ccr_jax.outputs.tables import escape_formula

SUMMARY_NAME = "ccr-summary.csv"

_VERSION = version("ccr-jax")
_COLUMNS = (
    *("path", "status", "output", "frames", "fraction_tracked", "longest_gap", "identity_changes"),
    *("face_size", "other_faces", "model", "settings", "message"),
)

JobKey = dict[str, Any]
"""Everything that a video's outputs depend on."""


@dataclass(frozen=True)
class JobRecords:
    """One run's access to the records of an output directory.

    Attributes:
        directory: The output directory.
        get_output_paths: Returns a video's output paths, the one in `directory` first.
        fingerprint: The model's.
        settings: As JSON values.
    """

    directory: Path
    get_output_paths: Callable[[Video], Sequence[Path]]
    fingerprint: str
    settings: dict[str, Any]

    def compute_key(self, video: Video) -> JobKey:
        """Call this before decoding, so that a video that is still being written is redone."""
        boxes = {"box": video.box, "region": video.region}
        own = {name: list(map(float, box)) for name, box in boxes.items() if box is not None}
        key = {"model": self.fingerprint, "version": _VERSION, "input": _stat_input(video)}
        return key | {"settings": json.dumps(self.settings | own)}

    def read_row(self, video: Video, key: JobKey) -> dict[str, Any] | None:
        """Return the video's summary row, if its record matches `key` and the current outputs."""
        with suppress(OSError, *MALFORMED_DATA_ERRORS):
            record = json.loads(self._get_record_path(video).read_bytes())
            if record["claim"] == key and record["sizes"] == self._get_sizes(video):
                return dict(record["row"])
        return None

    def write_record(self, video: Video, key: JobKey, outcome: VideoSummary | str) -> str:
        """Record a summary, or the message of a failure. Return the status."""
        row: dict[str, Any] = {"status": "failed", "message": outcome}
        if isinstance(outcome, VideoSummary):
            row = {
                "status": "incomplete" if outcome.incomplete_message else "done",
                "output": self.get_output_paths(video)[0].relative_to(self.directory).as_posix(),
                "frames": outcome.frame_count,
                "fraction_tracked": round(outcome.tracked_count / max(outcome.frame_count, 1), 4),
                "longest_gap": outcome.longest_gap,
                "identity_changes": outcome.identity_changes,
                "face_size": outcome.mean_face_size and round(outcome.mean_face_size, 1),
                "other_faces": int(outcome.saw_others),
                "message": outcome.incomplete_message,
            }
        with open_text_writer(self._get_record_path(video)) as file:
            json.dump({"claim": key, "sizes": self._get_sizes(video), "row": row}, file)
        return row["status"]

    def write_summary(self, path: Path, videos: Sequence[Video], model_name: str) -> None:
        """Write the table. A video that another shard has not finished is `pending`."""
        has_pending = False
        with open_text_writer(path) as file:
            table = csv.DictWriter(file, _COLUMNS, lineterminator="\n")
            table.writeheader()
            for video in videos:
                row = self.read_row(video, key := self.compute_key(video)) or {"status": "pending"}
                row |= {"path": str(video.path), "model": model_name, "settings": key["settings"]}
                row |= {k: escape_formula(v) for k, v in row.items() if isinstance(v, str)}
                table.writerow(row)
                has_pending |= row["status"] == "pending"
        # If the last shard finished meanwhile, this table may have replaced its complete one.
        if has_pending and all(self.read_row(video, self.compute_key(video)) for video in videos):
            self.write_summary(path, videos, model_name)

    def is_unrecorded_output(self, video: Video, path: Path) -> bool:
        """Whether a release that kept no ownership records wrote `path` from `video`.

        Its record holds the input's path and size, and the size of each output but a frame table.
        """
        with suppress(OSError, *MALFORMED_DATA_ERRORS):
            record = json.loads(self._get_record_path(video).read_bytes())
            (source, size, *_), current = record["claim"]["input"], _stat_input(video) or [None] * 2
            is_moved = size == current[1] and not Path(source).exists()
            if path.name.endswith(".frames.csv") and path != self.get_output_paths(video)[0]:
                path = self.get_output_paths(video)[0]
            return (
                record["claim"]["version"] in ("0.2.0", "0.3.0")
                and record["row"]["status"] != "failed"
                and (source == current[0] or is_moved)
                and _get_size(path) in record["sizes"]
            )
        return False

    def _get_record_path(self, video: Video) -> Path:
        suffix = self.get_output_paths(video)[0].suffix
        return self.directory / ".ccr" / f"{video.name}{suffix}.json"

    def _get_sizes(self, video: Video) -> list[int | None]:
        return [_get_size(path) for path in self.get_output_paths(video)]


def is_summary_table(path: Path) -> bool:
    """Every run and shard in a directory shares the summary, so its header identifies it."""
    header = f"{','.join(_COLUMNS)}\n".encode()
    with path.open("rb") as file:
        return file.read(len(header)) == header


def _get_size(path: Path) -> int | None:
    """Return a file's byte count, or a directory's entry count."""
    if path.is_dir():
        return sum(1 for _ in path.rglob("*"))
    return path.stat().st_size if path.exists() else None


def _stat_input(video: Video) -> list[Any] | None:
    """Return values that change with the input. No copy or restore can preserve the change time."""
    with suppress(OSError, InputError):
        path = Path(video.path)
        files = {path, *list_source_files(path)}
        values = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files)]
        return [str(path.resolve()), *map(sum, zip(*values, strict=True))]
    return None
