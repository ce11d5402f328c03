"""The command line's cache may be absent, corrupt or writable by others, and changes no result."""

import os
from pathlib import Path

import jax
import numpy as np
import pytest

import ccr_jax as ccr
from ccr_jax.core.tracker.scan import track_buffer
from ccr_jax.core.tracker.step import fit_from_start, init
from ccr_jax.runtime import cache, executables
from ccr_jax.runtime.cache import enable_cache, load_or_compute
from ccr_jax.runtime.executables import cached_jit

TRACED_SHAPES = []


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("ccr_jax.runtime.cache.user_cache_path", lambda name: tmp_path / name)
    return tmp_path / "ccr_jax"


def compute_running_sum(values):
    TRACED_SHAPES.append(values.shape)
    return jax.lax.scan(lambda total, value: (total + value,) * 2, 0.0, values)[1]


def add_one(values):
    return values + 1


def test_function_is_traced_once_per_shape_and_again_after_corruption(cache_directory):
    def run_new_command(length):
        with enable_cache():
            values = np.arange(length, dtype=np.float32)
            np.testing.assert_array_equal(
                cached_jit(compute_running_sum)(values), np.cumsum(values)
            )

    for length in (5, 5, 6, 5):
        run_new_command(length)
    assert TRACED_SHAPES == [(5,), (6,)]
    for path in cache_directory.glob("*.gz"):
        content = path.read_bytes()
        path.write_bytes(content[:99] + bytes(8) + content[107:])
    for length in (5, 5):
        run_new_command(length)
    assert TRACED_SHAPES == [(5,), (6,), (5,)]


def test_loaded_executable_accepts_its_own_results_without_reloading(cache_directory):
    with enable_cache():
        cached_jit(add_one)(np.zeros(3, np.float32))
        function = cached_jit(add_one)
        values = function(np.zeros(3, np.float32))
        (path,) = cache_directory.glob("*.gz")
        path.unlink()
        np.testing.assert_array_equal(function(function(values)), [3, 3, 3])
    assert not path.exists()


@pytest.mark.parametrize("defect", ["world-writable", "a file"])
def test_unsafe_or_unusable_directory_is_not_written(cache_directory, defect):
    if defect == "a file":
        cache_directory.touch()
    else:
        cache_directory.mkdir()
        cache_directory.chmod(0o777)
    with enable_cache():
        assert [load_or_compute("key", lambda n=n: n) for n in (1, 2)] == [1, 2]
    assert not list(Path(cache_directory.parent).rglob("*.gz"))


def test_cache_is_disabled_outside_commands(cache_directory):
    with enable_cache():
        assert [load_or_compute("key", lambda n=n: n) for n in (1, 2)] == [1, 1]
    assert load_or_compute("key", lambda: 3) == 3


def test_cached_functions_call_no_lapack(any_model, clip):
    """An executable that calls LAPACK cannot be stored, so every command would compile it."""
    frame, shape = clip[0][0], clip[1][0]
    scan_arguments = (
        init(any_model, frame, shape),
        frame.ravel(),
        np.int32([360, 300]),
        np.int32([0]),
        True,
    )
    for lowered in (
        track_buffer.lower(any_model, *scan_arguments),
        fit_from_start.lower(any_model, frame, shape),
    ):
        assert "lapack" not in lowered.as_text()


def test_function_that_calls_a_host_solver_is_not_stored(cache_directory):
    """The name avoids LAPACK, because the text of an executable includes its call stack."""

    def invert_matrix(matrix):
        return jax.numpy.linalg.inv(matrix)

    matrix = np.float32([[2, 1], [0, 4]])
    with enable_cache():
        for _ in range(2):
            np.testing.assert_allclose(cached_jit(invert_matrix)(matrix), np.linalg.inv(matrix))
        assert not list(cache_directory.glob("*.gz"))
        cached_jit(add_one)(matrix)
    assert len(list(cache_directory.glob("*.gz"))) == 1


@pytest.mark.parametrize(("max_bytes", "expected"), [(400, "abcd"), (399, "acd"), (250, "ac")])
def test_least_recently_used_entries_are_evicted(cache_directory, monkeypatch, max_bytes, expected):
    cache_directory.mkdir(mode=0o700)
    for name, access_time in {"a": 4000, "b": 1000, "c": 3000, "d": 2000}.items():
        (path := cache_directory / f"{name}.gz").write_bytes(bytes(100))
        os.utime(path, (access_time, 0))
    monkeypatch.setattr(cache, "_MAX_BYTES", max_bytes)
    with enable_cache():
        assert sorted(path.stem for path in cache_directory.iterdir()) == list(expected)


def test_key_covers_source_files_in_subpackages(cache_directory, tmp_path, monkeypatch, request):
    assert Path(ccr.__file__).parent == executables._PACKAGE_DIRECTORY
    source = tmp_path / "package/core/features/hog.py"
    source.parent.mkdir(parents=True)
    monkeypatch.setattr(executables, "_PACKAGE_DIRECTORY", tmp_path / "package")
    request.addfinalizer(executables._describe_environment.cache_clear)
    entry_counts = []
    for text in ("CELLS = 4", "CELLS = 4", "CELLS = 5"):
        source.write_text(text)
        executables._describe_environment.cache_clear()
        with enable_cache():
            cached_jit(add_one)(np.zeros(3, np.float32))
        entry_counts.append(len(list(cache_directory.glob("*.gz"))))
    assert entry_counts == [1, 1, 2]
