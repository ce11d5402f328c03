"""Time every interface and its fastest peer in one run. Use an idle machine."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import jax
import typer
from speed_floor import report_lower_bound
from speed_in_memory import report_frame_times
from speed_inputs import VideoSpec, make_photos, make_video
from speed_processes import report_align_command, report_help_command, report_track_command

DEBIAN_PREDICTOR = Path("/usr/share/dlib/shape_predictor_68_face_landmarks.dat")

_MEMORY_CASES = {"memory-240p": VideoSpec(240, 5), "memory-4K": VideoSpec(2160, 2)}
_FILE_CASES = {
    "5s-720p": VideoSpec(720, 5),
    "2min-720p": VideoSpec(720, 120),
    "10min-240p": VideoSpec(240, 600),
    "5s-4K": VideoSpec(2160, 5),
    "3-faces": VideoSpec(720, 60, face_count=3),
    "losses": VideoSpec(720, 60, has_losses=True),
}


def main(
    data_directory: Path,
    work_directory: Annotated[Path, typer.Argument(help="Caches the generated inputs.")],
    mediapipe_python: Path,
    cases: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    video_directory: Annotated[
        Path | None, typer.Option("--folder", help="The videos of the case `folder`.")
    ] = None,
    dlib_predictor: Path = DEBIAN_PREDICTOR,
    round_count: Annotated[int, typer.Option("--rounds")] = 3,
) -> None:
    def time_in_memory(path: Path, all_interfaces: bool = False) -> None:
        report_frame_times(
            path, mediapipe_python, dlib_predictor, 2 * round_count + 1, all_interfaces
        )

    def time_command(source: Path, face_count: int = 1) -> None:
        report_track_command(source, face_count, mediapipe_python, round_count)

    def run_memory_case(spec: VideoSpec) -> None:
        time_in_memory(make_video(data_directory, work_directory, spec))

    def run_file_case(spec: VideoSpec) -> None:
        time_command(make_video(data_directory, work_directory, spec), spec.face_count)

    def run_align_case() -> None:
        photo_directory = make_photos(data_directory, work_directory)
        report_align_command(photo_directory, dlib_predictor, round_count)

    webcam_video = data_directory / "clips" / "webcam_720p.mp4"
    runners: dict[str, Callable[[], None]] = {
        "memory-720p": partial(time_in_memory, webcam_video, all_interfaces=True),
        **{name: partial(run_memory_case, spec) for name, spec in _MEMORY_CASES.items()},
        "floor": partial(report_lower_bound, webcam_video),
        "talking": partial(time_command, data_directory / "clips" / "talking_long.mp4"),
        **{name: partial(run_file_case, spec) for name, spec in _FILE_CASES.items()},
        "folder": partial(time_command, video_directory or data_directory / "moving"),
        "align": run_align_case,
        "help": partial(report_help_command, round_count),
    }
    if unknown := sorted(set(cases or ()) - set(runners)):
        raise typer.BadParameter(f"unknown cases {unknown}: expected any of {', '.join(runners)}")
    print(f"JAX {jax.__version__}")
    for case in cases or runners:
        runners[case]()


if __name__ == "__main__":
    typer.run(main)
