"""File discovery by suffix, and the report of what it skips."""

import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ccr_jax.errors import InputError

logger = logging.getLogger(__name__)

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm"}
    | {".ppm", ".tif", ".tiff", ".webp"}
)
VIDEO_SUFFIXES = frozenset(
    {".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".h264"}
    | {".h265", ".hevc", ".ivf", ".m2t", ".m2ts", ".m2v", ".m4v", ".mkv", ".mod", ".mov", ".mp4"}
    | {".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".qt", ".rm", ".rmvb", ".tod", ".ts"}
    | {".vob", ".webm", ".wmv", ".y4m"}
)

_MAX_INLINE_NAMES = 5


def find_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """List the files under `directory` with one of `suffixes`, in any case, in natural order."""
    if not directory.is_dir():
        raise InputError(f"{directory}: {'not a' if directory.exists() else 'no such'} directory")
    return sorted(walk_files(directory, suffixes), key=get_natural_key)


def get_natural_key(path: str | os.PathLike[str]) -> str:
    """Return a sort key that orders frame_9 before frame_10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))


def walk_files(directory: Path, suffixes: Collection[str]) -> Iterator[Path]:
    """Yield the files of `find_files` lazily, in arbitrary order.

    Hidden files are excluded, and so are FIFOs, as reading one could block indefinitely.
    """
    for path in _walk_entries(directory):
        is_candidate = path.suffix.lower() in suffixes and not path.name.startswith(".")
        if is_candidate and not (path.is_fifo() or path.is_dir()):
            yield path


def list_skipped(inputs: Iterable[Path], used: Iterable[Path]) -> list[Path]:
    """List what is under the directories among `inputs`, apart from `used` and their contents."""
    entries = [entry for path in inputs if path.is_dir() for entry in _walk_entries(path)]
    known = set(map(os.path.abspath, used)) if entries else set()
    skipped = (e for e in entries if known.isdisjoint(map(os.path.abspath, [e, *e.parents])))
    return sorted(set(skipped), key=get_natural_key)


def describe_skipped(skipped: list[Path]) -> str:
    """Return the end of a closing line that counts `skipped`, and log each name at debug level."""
    for path in skipped:
        logger.debug("%s: skipped", path)
    names = ", ".join(map(str, skipped[:_MAX_INLINE_NAMES]))
    more = ", ... (--list-skipped names all)" * (len(skipped) > _MAX_INLINE_NAMES)
    return f"; other files skipped: {len(skipped)} ({names}{more})" if skipped else ""


def is_system_file(path: Path) -> bool:
    """Whether a file manager created `path` as a side effect of browsing."""
    return path.name.lower() in (".ds_store", "thumbs.db", "desktop.ini") or path.name[:2] == "._"


def _walk_entries(directory: Path) -> Iterator[Path]:
    """Yield every file under `directory`, and every directory that is not entered.

    Those are hidden directories, and links to a directory that overlaps one already searched.
    The package's own hidden directories are omitted.
    """

    def raise_error(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot read the directory: {error.strerror}")

    roots = [directory.resolve()]
    for parent, directories, names in os.walk(directory, onerror=raise_error, followlinks=True):
        children, directories[:] = sorted(directories), []
        for child in (Path(parent, name) for name in children if not name.startswith(".ccr")):
            is_entered = not child.name.startswith(".")
            if is_entered and child.is_symlink():
                target = child.resolve()
                if is_entered := not any(map(target.is_relative_to, roots)):
                    is_entered = not any(root.is_relative_to(target) for root in roots)
                roots += [target] * is_entered
            if is_entered:
                directories.append(child.name)
            else:
                yield child
        yield from (Path(parent, name) for name in names)
