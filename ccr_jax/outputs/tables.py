"""Landmark tables as CSV, with OpenFace's column names."""

import csv
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ccr_jax.io.atomic import open_text_writer
from ccr_jax.io.ownership import Job
from ccr_jax.outputs.schema import OutputSchema
from ccr_jax.tracking.results import Face, FrameResult

TABLE_SUFFIXES = [".csv", ".txt", ""]

_BLOCK_SIZE = 256  # Frames whose rows are computed together.


def escape_formula(name: str) -> str:
    """Prefix "./" to a path that a spreadsheet would evaluate. It still names the same file."""
    return os.curdir + os.sep + name if name.lstrip().startswith(("=", "+", "-", "@")) else name


@contextmanager
def open_video_table(
    path: Path, schema: OutputSchema, job: Job | None = None
) -> Iterator[Callable[[FrameResult], None]]:
    """Yield a function to call with each frame's result, in order."""
    block: list[FrameResult] = []

    def flush_block() -> None:
        for index, face_id, cells in _format_rows([result.faces for result in block], schema):
            file.write(f"{block[index].frame},{face_id},{block[index].timestamp:.6f},{cells}\n")
        block.clear()

    def add_result(result: FrameResult) -> None:
        block.append(result)
        if len(block) == _BLOCK_SIZE:
            flush_block()

    with open_text_writer(path, job) as file:
        header = ["frame", "face_id", "timestamp", *map(escape_formula, schema.columns)]
        csv.writer(file, lineterminator="\n").writerow(header)
        yield add_result
        flush_block()


@contextmanager
def open_image_table(path: Path, schema: OutputSchema, job: Job) -> Iterator[Callable[..., None]]:
    """Yield a function to call with each image's path and faces."""

    def add_image(image: Path, faces: Sequence[Face]) -> None:
        for _, face_id, cells in _format_rows([faces], schema):
            table.writerow([escape_formula(str(image)), face_id, *cells.split(",")])

    with open_text_writer(path, job) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["image", "face_id", *map(escape_formula, schema.columns)])
        yield add_image


def _format_rows(
    frames: Sequence[Sequence[Face]], schema: OutputSchema
) -> Iterator[tuple[int, int, str]]:
    """Yield each row's index in `frames`, its face id, and its other cells. NaN is empty."""
    indices, face_ids, values = schema.make_rows(frames)
    template = ",".join(form for field in schema.fields for form in field.column_formats.values())
    for index, face_id, row in zip(indices, face_ids, values.tolist(), strict=True):
        yield index, face_id, (template % tuple(row)).replace("nan", "")
