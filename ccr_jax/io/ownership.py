"""The rule for every output: a job replaces only what the same job wrote earlier.

A hidden directory beside each output records which job wrote it, and a hash of its content.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ccr_jax.errors import InputError, wrap_input_errors
from ccr_jax.io.paths import is_system_file

_RECORD_DIRECTORY, _STALE_DIRECTORY = ".ccr-outputs", ".ccr-stale"


@dataclass(frozen=True)
class Job:
    """The writer of some outputs. Options are not part of its identity, so a rerun may change them.

    Attributes:
        name: The command or function.
        sources: Its input paths. None marks a job that cannot be repeated, such as a recording.
            A job with none keeps no records, and relies on `recognise`.
        overwrite: Whether it may replace any file but an input.
        recognise: Identifies this job's outputs among the files that have no valid record.
    """

    name: str
    sources: Sequence[Path] | None = ()
    overwrite: bool = False
    recognise: Callable[[Path], bool] = lambda _: False

    def check_outputs(self, paths: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
        """Raise an `InputError` that names the first of `paths` that must not be written."""
        seen, inodes = set(), {}
        for path in paths:
            with wrap_input_errors(path, "cannot write"):
                if (resolved := os.path.realpath(path)) in seen:
                    raise InputError(f"{path}: cannot write there: each output needs its own path")
                seen.add(resolved)
                if path.exists():
                    inodes[_get_inode(path)] = path
                elif not (parent := next(p for p in Path(resolved).parents if p.exists())).is_dir():
                    raise InputError(f"{path}: cannot write there: {parent} is not a directory")
                elif not os.access(parent, os.W_OK):
                    raise InputError(f"{path}: cannot write there: {parent} is read-only")
        for source in [*(self.sources or ()), *inputs] if inodes else ():
            if source.exists() and (output := inodes.get(_get_inode(source))):
                raise InputError(f"{output}: cannot write there: it is also an input")
        for path in inodes.values():
            self.check_replaceable(path)

    def check_replaceable(self, path: Path) -> None:
        with wrap_input_errors(path, "cannot write"):
            if not (self.overwrite or _is_empty(path) or self.is_author(path)):
                raise InputError(
                    f"{path}: it exists, and is not this job's unmodified output: choose another "
                    "path, or replace it with --overwrite (in Python, overwrite=True)"
                )

    def is_author(self, path: Path) -> bool:
        if (version := _find_version(path.resolve())) is None:
            return self.recognise(path)
        return not set(version["jobs"]).isdisjoint(self._compute_ids(path.resolve()))

    def record_output(self, target: Path, content: Path) -> None:
        """Record `content` before it replaces `target`.

        The earlier version stays recorded, so that a process may be killed between the two steps.
        """
        if self.sources == ():
            return
        version = {"jobs": self._compute_ids(target), "stat": _get_stat(content)}
        versions = [
            version | {"hash": _hash_content(content)},
            *filter(None, [_find_version(target)]),
        ]
        (staged := content.with_name(f".{os.getpid()}.json")).write_text(json.dumps(versions))
        _get_record_path(target).parent.mkdir(exist_ok=True)
        staged.replace(_get_record_path(target))

    def move_stale_outputs(self, paths: Iterable[Path]) -> list[Path]:
        """After a failed rerun, move this job's earlier outputs to a hidden directory."""
        moved = []
        for path in [path for path in paths if path.exists() and self.is_author(path)]:
            with suppress(OSError):
                (directory := path.with_name(_STALE_DIRECTORY)).mkdir(exist_ok=True)
                shutil.rmtree(target := directory / f"{path.name}.stale", ignore_errors=True)
                moved.append(path.replace(target))
        return moved

    def _compute_ids(self, target: Path) -> list[str]:
        """Hash the sources as absolute paths, and as relative ones, which survive a joint move."""
        if self.sources is None:
            return []
        spellings = [absolute := sorted(map(os.path.realpath, self.sources))]
        with suppress(ValueError):  # Windows has no relative path between two drives.
            spellings.append([os.path.relpath(source, target.parent) for source in absolute])
        return [_hash_text(json.dumps([self.name, paths])) for paths in spellings]


def list_contents(path: Path) -> list[Path]:
    """List a file itself, or the files under a directory apart from a file manager's."""
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("*") if not (file.is_dir() or is_system_file(file)))
    return sorted(files, key=lambda file: file.parts)


def _find_version(target: Path) -> dict[str, Any] | None:
    """Return the recorded version that `target` holds, if any. An equal stat saves hashing."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        versions = json.loads(_get_record_path(target).read_bytes())
        for key, compute in (("stat", _get_stat), ("hash", _hash_content)):
            value = compute(target)
            if matches := [version for version in versions if version[key] == value]:
                return matches[0] | {"jobs": list(matches[0]["jobs"])}
    return None


def _get_record_path(target: Path) -> Path:
    return target.with_name(_RECORD_DIRECTORY) / f"{_hash_text(target.name)}.json"


def _get_stat(path: Path) -> list[int]:
    statuses = [file.stat() for file in list_contents(path)]
    return [sum(s.st_size for s in statuses), sum(s.st_mtime_ns for s in statuses)]


def _get_inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _is_empty(path: Path) -> bool:
    """Whether replacing `path` loses nothing. Devices and FIFOs have size 0."""
    return not list_contents(path) if path.is_dir() else not (path.exists() and path.stat().st_size)


def _hash_content(path: Path) -> str:
    digest = hashlib.sha256()
    for file in list_contents(path):
        digest.update(os.fsencode(file.relative_to(path).as_posix()))
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()[:32]


def _hash_text(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]
