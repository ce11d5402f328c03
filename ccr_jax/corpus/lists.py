"""A file that lists videos: one path per line, or a table with a `path` column."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from ccr_jax.corpus.inputs import Box, Video
from ccr_jax.errors import wrap_input_errors

_SIDES = ("left", "top", "right", "bottom")
_BOX_COLUMNS = [f"{kind}_{side}" for kind in ("box", "region") for side in _SIDES]
_HEADER = re.compile(r"(?:.*[,;\t])?[ \"]*path[ \"]*(?:[,;\t].*)?", re.IGNORECASE)


def read_list(path: str | os.PathLike[str]) -> list[Video]:
    """Read a list of videos.

    Args:
        path: A UTF-8 file with a path on each line, or a CSV table with a `path` column. Relative
            paths are resolved against its directory.

    Returns:
        The videos. Default names mirror the tree below the file's directory or, if some videos are
        outside it, below the deepest directory that contains them all.
    """
    directory = Path(path).parent
    with wrap_input_errors(path, "cannot read the list as UTF-8 text", ValueError):
        if "\0" in (text := Path(path).read_text(encoding="utf-8-sig")):
            raise ValueError("it contains null characters")
    with wrap_input_errors(path, "cannot read the list", ValueError, csv.Error):
        videos = [video._replace(path=str(directory / video.path)) for video in _parse_list(text)]
        if not videos:
            raise ValueError("it names no video")
        # Unlike `Path.resolve`, `abspath` preserves symbolic links.
        own, *paths = (Path(os.path.abspath(p)) for p in [directory, *(v.path for v in videos)])  # noqa: PTH100
        for index, (video, name) in enumerate(zip(videos, make_names(paths, own), strict=True)):
            stem = name if Path(video.path).is_dir() else name.with_suffix("")
            videos[index] = video._replace(name=video.name or str(stem))
    return videos


def make_names(paths: Sequence[PurePath], directory: PurePath) -> list[PurePath]:
    """Return absolute `paths` relative to `directory`, or to their deepest common ancestor.

    Paths on several Windows drives have none, and start with their drive's name.
    """
    for base in (directory, *paths[0].parents):
        if all(base in path.parents for path in paths):
            return [path.relative_to(base) for path in paths]
    return [type(p)(re.sub(r"\W+", "_", p.drive).strip("_"), *p.parts[1:]) for p in paths]


def _parse_list(text: str) -> Iterator[Video]:
    lines = [line.strip(" ") for line in text.split("\n") if line.strip(' \t,;"')]
    first = next((number for number, line in enumerate(lines) if _HEADER.fullmatch(line)), None)
    if first is None:
        yield from (Video(line.strip().strip('"')) for line in lines)
        return
    lines = [f"{line}\n" for line in lines[first:]]  # A title may precede the header.
    delimiter = max(",;\t", key=lines[0].count)
    header, *rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    header = [name.strip().lower() for name in header]
    for name in header:
        if name and header.count(name) > 1:
            raise ValueError(f"it has two columns named {name}")
        if name.startswith(("box", "region_")) and name not in _BOX_COLUMNS:
            raise ValueError(f"it has a column {name}, which is none of {', '.join(_BOX_COLUMNS)}")
    for row in rows:
        cells = dict(zip(header, map(str.strip, row), strict=False))
        if any(row[len(header) :]) or not cells.get("path"):
            raise ValueError(f"this row has no path, or more values than the header: {row}")
        box, region = (_parse_box(cells, kind) for kind in ("box", "region"))
        yield Video(cells["path"], cells.get("name", ""), box, region)


def _parse_box(cells: dict[str, str], kind: str) -> Box | None:
    sides = [cells.get(f"{kind}_{side}", "") for side in _SIDES]
    if not any(sides):
        return None
    try:
        left, top, right, bottom = map(float, sides)
    except ValueError:
        problem = f"needs four numbers, with a point for decimals, got {sides}"
        raise ValueError(f"the {kind} of {cells['path']} {problem}") from None
    return left, top, right, bottom
