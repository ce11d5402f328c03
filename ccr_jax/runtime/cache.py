"""The command line's private disk cache. Losing any part of it costs only time."""

import gzip
import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

_MAX_BYTES = 256 * 2**20

_directory: Path | None = None


@contextmanager
def enable_cache() -> Iterator[None]:
    """Enable this cache and JAX's. They hold code, so no other user may have write access."""
    global _directory
    with suppress(OSError):
        directory = user_cache_path("ccr_jax")
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = directory.stat()
        if os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
            _directory = directory
            os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(directory))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.02")
            _evict_entries(directory)
    try:
        yield
    finally:
        _directory = None


def is_cache_enabled() -> bool:
    return _directory is not None


def load_or_compute[T](
    key: str,
    compute: Callable[[], T],
    encode: Callable[[T], Any] = lambda value: value,
    decode: Callable[[Any], T] = lambda value: value,
) -> T:
    """Return `compute()`, or its stored result. `key` must contain everything that it depends on.

    The result is not stored if `encode` raises an exception.
    """
    if _directory is None:
        return compute()
    path = _directory / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.gz"
    # gzip's checksum detects corruption before anything is unpickled.
    with suppress(Exception):
        return decode(pickle.loads(gzip.decompress(path.read_bytes())))
    value = compute()
    with suppress(Exception), tempfile.TemporaryDirectory(dir=_directory) as staging:
        temporary_path = Path(staging, path.name)
        temporary_path.write_bytes(gzip.compress(pickle.dumps(encode(value)), 1))
        temporary_path.replace(path)
    return value


def _evict_entries(directory: Path) -> None:
    """Delete the least recently accessed files that exceed `_MAX_BYTES`."""
    files, total = (entry for entry in os.scandir(directory) if entry.is_file()), 0
    for entry in sorted(files, key=lambda entry: -entry.stat().st_atime):
        if (total := total + entry.stat().st_size) > _MAX_BYTES:
            Path(entry).unlink()
