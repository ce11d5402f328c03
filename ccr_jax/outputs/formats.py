"""The writer of each landmark format."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ccr_jax.errors import InputError, SettingError
from ccr_jax.io.atomic import check_file_name, replace_atomically
from ccr_jax.io.labels.pts import format_pts
from ccr_jax.io.ownership import list_contents
from ccr_jax.io.paths import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from ccr_jax.outputs.arrays import stack_results
from ccr_jax.outputs.schema import make_model_schema
from ccr_jax.outputs.tables import TABLE_SUFFIXES, open_video_table
from ccr_jax.outputs.writer import FrameSink, Output, WriterContext
from ccr_jax.tracking.results import FrameResult

FORMATS = ("csv", "npz", "pts")


def make_landmark_output(path: Path, format: str) -> Output:
    if format not in FORMATS:
        raise SettingError(f"the format must be one of {', '.join(FORMATS)}, got {format}")
    writer = {"csv": _open_csv, "npz": _open_npz, "pts": _open_pts}[format]
    return Output(path, writer, _check_pts_directory if format == "pts" else _check_file)


def select_format(path: Path, format: str | None) -> str:
    """Return the format of a single output: `format` if it is given, or else that of the suffix."""
    implied = path.suffix[1:].lower()
    if format and implied in FORMATS and format != implied:
        raise SettingError(f"{path}: the suffix conflicts with --format {format}")
    if implied not in FORMATS and (not format or f".{implied}" in IMAGE_SUFFIXES | VIDEO_SUFFIXES):
        check_file_name(path, "a table", [*TABLE_SUFFIXES, ".npz", ".pts"])
    return format or (implied if implied in FORMATS else "csv")


def _check_file(path: Path) -> list[Path]:
    if path.is_dir():
        raise InputError(f"{path}: cannot write a table there: it is a directory")
    return [path]


def _check_pts_directory(path: Path) -> list[Path]:
    """Even `--overwrite` never deletes a directory of other data."""
    names = (file.relative_to(path).as_posix() for file in list_contents(path))
    if path.exists() and not all(re.fullmatch(r"face_\d+/\d+\.pts", name) for name in names):
        raise InputError(f"{path}: cannot write .pts files there: it contains other data")
    return [path]


@contextmanager
def _open_csv(path: Path, context: WriterContext) -> Iterator[FrameSink]:
    with open_video_table(path, make_model_schema(context.tracker.model), context.job) as add:
        yield lambda result, _: add(result)


@contextmanager
def _open_npz(path: Path, context: WriterContext) -> Iterator[FrameSink]:
    results: list[FrameResult] = []
    schema = make_model_schema(context.tracker.model)
    with replace_atomically(path, context.job) as temporary_path, temporary_path.open("wb") as file:
        yield lambda result, _: results.append(result)
        np.savez(file, allow_pickle=False, **stack_results(results, schema))


@contextmanager
def _open_pts(path: Path, context: WriterContext) -> Iterator[FrameSink]:
    """Write a directory with `face_0/000001.pts` and so on."""

    def add_result(result: FrameResult, _: object) -> None:
        for face in result.faces:
            (directory := temporary_path / f"face_{face.face_id}").mkdir(exist_ok=True)
            (directory / f"{result.frame:06}.pts").write_text(format_pts(face.landmarks))

    with replace_atomically(path, context.job) as temporary_path:
        temporary_path.mkdir()
        yield add_result
