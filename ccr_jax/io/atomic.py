"""Atomic writes."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ccr_jax.errors import InputError, wrap_input_errors
from ccr_jax.io.ownership import Job


@contextmanager
def replace_atomically(path: Path, job: Job | None = None) -> Iterator[Path]:
    """Yield a temporary path, whose content replaces `path` if the block succeeds.

    The permissions of `path` are kept. With a `job`, the output is recorded as that job's.
    """
    if path.is_char_device() or path.is_fifo():
        yield path
        return
    with wrap_input_errors(path, "cannot write"):
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".ccr-unfinished-", dir=target.parent) as staging:
            temporary_path = Path(staging, "new", target.name)
            temporary_path.parent.mkdir()
            yield temporary_path
            if target.exists():
                if target.is_dir() != temporary_path.is_dir():
                    kind = "directory" if target.is_dir() else "file"
                    raise InputError(f"{path}: cannot write there: it is a {kind}")
                shutil.copymode(target, temporary_path)
            if job is not None:
                job.check_replaceable(path)  # Something may have appeared since the job started.
                job.record_output(target, temporary_path)
            if target.is_dir():
                target.replace(Path(staging, "old"))
            temporary_path.replace(target)


@contextmanager
def open_text_writer(path: Path, job: Job | None = None) -> Iterator[TextIO]:
    """Yield a UTF-8 file that replaces `path` if the block succeeds."""
    with (
        replace_atomically(path, job) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        yield file


def check_file_name(path: Path, kind: str, suffixes: list[str]) -> None:
    """Raise an `InputError` if `path` is a directory, or has a suffix other than `suffixes`."""
    if path.is_dir() or path.suffix.lower() not in suffixes:
        names = ", ".join(filter(None, suffixes))
        raise InputError(f"{path}: cannot write {kind} there: give a file name ending in {names}")
