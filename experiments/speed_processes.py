"""Time whole commands, from files to tables, and the equivalent script of a peer."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from timing import run_command

_SCRIPT_DIRECTORY = Path(__file__).parent
_CCR_COMMAND = (sys.executable, "-m", "ccr_jax")
_DECODE_SCRIPT = """
import av, sys
video = av.open(sys.argv[1])
video.streams.video[0].cctx.thread_type = "AUTO"
for _ in video.decode(video=0): pass
"""

CommandFactory = Callable[[Path], tuple]
"""Returns a command's arguments, given an empty output directory."""


def report_track_command(
    source: Path, face_count: int, mediapipe_python: Path, round_count: int
) -> None:
    """Time `ccr track` and MediaPipe on `source`, which is a video or a directory of videos."""

    def make_track_command(model_name: str, *arguments: object) -> CommandFactory:
        options = ("--model", model_name, "--faces", face_count)
        return lambda output: (*_CCR_COMMAND, "track", *arguments, "-o", output, *options)

    first_video = source if source.is_file() else min(source.glob("*.mp4"))
    script = _SCRIPT_DIRECTORY / "peer_mediapipe_files.py"
    commands: dict[str, CommandFactory] = {
        "MediaPipe": lambda output: (mediapipe_python, script, source, output, face_count)
    }
    for model_name in ("learned", "hog"):
        # This run fills the compilation cache.
        _measure_command(make_track_command(model_name, first_video, "--end", 0.2))
        commands[model_name] = make_track_command(model_name, source)
    if source.is_file():
        commands["decoding alone"] = lambda _: (sys.executable, "-c", _DECODE_SCRIPT, source)
    _compare_commands(f"track {source.name}", commands, round_count)


def report_align_command(photo_directory: Path, dlib_predictor: Path, round_count: int) -> None:
    """Time `ccr align` and dlib on the images in `photo_directory`."""

    def make_align_command(model_name: str, source: Path) -> CommandFactory:
        command = (*_CCR_COMMAND, "align", source, "--model", model_name)
        return lambda output: (*command, "-o", output / "faces.csv")

    dlib_command = (sys.executable, _SCRIPT_DIRECTORY / "peer_dlib_files.py", photo_directory)
    commands: dict[str, CommandFactory] = {
        "dlib": lambda output: (*dlib_command, output / "faces.csv", dlib_predictor)
    }
    for model_name in ("learned", "hog"):
        # This run fills the compilation cache.
        _measure_command(make_align_command(model_name, min(photo_directory.iterdir())))
        commands[model_name] = make_align_command(model_name, photo_directory)
    _compare_commands("align, on photos of mixed sizes", commands, round_count)


def report_help_command(round_count: int) -> None:
    _compare_commands("--help", {"ccr": lambda _: (*_CCR_COMMAND, "--help")}, round_count)


def _compare_commands(title: str, commands: dict[str, CommandFactory], round_count: int) -> None:
    """Print each command's median time and peak memory, and its speedup over the first command."""
    rounds = [list(map(_measure_command, commands.values())) for _ in range(round_count)]
    medians = np.median(rounds, 0)
    print(f"\n{title}")
    for name, (seconds, peak_gb) in zip(commands, medians, strict=True):
        speedup = medians[0, 0] / seconds
        print(f"  {name:16}{seconds:7.2f} s{peak_gb:6.2f} GB{speedup:6.2f} x", flush=True)


def _measure_command(make_command: CommandFactory) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as output_directory:
        return run_command(*make_command(Path(output_directory)))
