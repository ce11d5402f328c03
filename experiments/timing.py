"""Frame loading, and measurement of the time and memory of a call or a command."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import jax
import numpy as np
from numpy.typing import NDArray

from ccr_jax.io.video_reader import VideoReader

# A child inherits its parent's peak resident size, so a minimal process launches the command.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def read_frames(video: Path, max_frame_count: int | None = None) -> NDArray[np.uint8]:
    """Decode the first `max_frame_count` frames, by default all, as grey pixels."""
    with VideoReader(video) as reader:
        return np.stack([frame.pixels for frame in islice(reader, max_frame_count)])


def time_call(function: Callable[[], object]) -> float:
    """Return the wall-clock seconds until the result of `function()` is ready."""
    start = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - start


def run_command(*arguments: object) -> tuple[float, float]:
    """Run a command. Return its wall-clock seconds, and its peak resident memory in GB."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, arguments)]
    elapsed_seconds, peak_kibibytes = subprocess.check_output(command).split()
    return float(elapsed_seconds), int(peak_kibibytes) * 1024 / 1e9


def get_resident_gb() -> float:
    """Return this process's current resident memory in GB. It requires Linux."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e9
