"""Landmark tables in CSV, with OpenFace's column names."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, dropwhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ccr_jax.errors import wrap_input_errors

_HEADER = re.compile(r"(^|[,;\t])[ \"]*x_0\b", re.IGNORECASE)
_BOOLEANS = {"true": "1", "false": "0"}


def list_coordinate_columns(point_count: int) -> tuple[str, ...]:
    return tuple(f"{axis}_{index}" for axis in "xy" for index in range(point_count))


def read_predictions(path: Path, frame_count: int, is_exact: bool = True) -> NDArray[np.float64]:
    """Read each frame's first face as (frame_count, N, 2), with NaN where there is none.

    Rows beyond `frame_count` are an error if `is_exact`, and are otherwise ignored.
    """
    with (
        wrap_input_errors(path, "cannot read the predictions", ValueError, csv.Error),
        path.open(encoding="utf-8-sig", newline="") as file,
    ):
        rows = _read_rows(file)
        # OpenFace has both X_0, in millimetres, and x_0, in pixels.
        names = next(rows)
        names = [name if name.lower() in names else name.lower() for name in names]
        point_count = max(sum(bool(re.fullmatch(r"x_\d+", name)) for name in names), 1)
        columns = ("frame", "success", *list_coordinate_columns(point_count))
        if missing := [name for name in columns if names.count(name) != 1]:
            raise ValueError(f"its header needs exactly one column {missing[0]!r}")
        indices = list(map(names.index, columns))
        track = np.full((frame_count, point_count, 2), np.nan)
        for row in filter(any, rows):
            if any(row[len(names) :]):
                raise ValueError(f"the row that starts with {row[0]!r} has too many values")
            frame_text, success, *coordinates = (row[i] if i < len(row) else "" for i in indices)
            with wrap_input_errors(path, f"invalid row for frame {frame_text!r}", ValueError):
                if not (frame_text and float(_BOOLEANS.get(success.lower(), success))):
                    continue
                if (frame := float(frame_text)) > frame_count and not is_exact:
                    continue
                if not (1 <= frame <= frame_count and frame.is_integer()):
                    raise ValueError(f"the frame must be an integer in [1, {frame_count}]")
                if np.isnan(track[int(frame) - 1]).all():
                    track[int(frame) - 1] = np.reshape(list(map(float, coordinates)), (2, -1)).T
    return track


def _read_rows(lines: Iterator[str]) -> Iterator[list[str]]:
    """Yield the header and the rows. With semicolons or tabs, a comma is a decimal separator."""
    lines = dropwhile(lambda line: not _HEADER.search(line), lines)
    header = next(lines, "")
    delimiter = max(",;\t", key=header.count)
    for row in csv.reader(chain([header], lines), delimiter=delimiter, skipinitialspace=True):
        yield [(cell if delimiter == "," else cell.replace(",", ".")).strip() for cell in row]
