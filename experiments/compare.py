"""Score variants of the shipped models on the moving faces, and plot accuracy against speed."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import speed_in_memory
import typer
from matplotlib.figure import Figure
from speed import DEBIAN_PREDICTOR

import ccr_jax as ccr

_PEER_AUCS = {"MediaPipe": 0.524, "dlib": 0.397}  # These values are supplied with the data.
_FIGURE_PATH = Path(__file__).parents[1] / "docs" / "figures" / "accuracy-speed.png"
_ROUND_COUNT = 7


def main(
    data_directory: Path,
    mediapipe_python: Path,
    checkpoints: Annotated[
        list[Path] | None, typer.Argument(help="Additional checkpoints to score.")
    ] = None,
    dlib_predictor: Path = DEBIAN_PREDICTOR,
) -> None:
    learned, hog = ccr.load_model("learned"), ccr.load_model("hog")
    all_levels = replace(learned.adaptation, dimensions=(128,) * len(learned.levels))
    variants = {
        "learned": (learned, True),
        "learned, not adapting": (learned, False),
        "learned, every level adapting": (replace(learned, adaptation=all_levels), True),
        "learned, no momentum": (replace(learned, momentum=0.0), True),
        "hog": (hog, True),
        "hog, not adapting": (hog, False),
    } | {str(path): (ccr.load_model(path), False) for path in checkpoints or ()}
    aucs = {}
    for name, (model, adapt) in variants.items():
        score = ccr.evaluate(data_directory / "moving", model, adapt=adapt)["49 points"]
        aucs[name] = score.auc
        print(f"{name:32} AUC {score.auc:.3f}, failed {score.failed:.1f}%", flush=True)

    video = data_directory / "clips" / "webcam_720p.mp4"
    seconds = speed_in_memory.report_frame_times(
        video, mediapipe_python, dlib_predictor, _ROUND_COUNT, all_interfaces=False
    )
    plot_accuracy_against_speed(aucs, {name: 1000 * value for name, value in seconds.items()})


def plot_accuracy_against_speed(aucs: dict[str, float], milliseconds: dict[str, float]) -> None:
    figure = Figure((6.4, 4), layout="constrained")
    axes = figure.subplots()
    for name, colour in (("learned", "tab:blue"), ("hog", "tab:green")):
        times = [milliseconds[f"{name}: track{suffix}"] for suffix in (", not adapting", "")]
        axes.plot(times, [aucs[f"{name}, not adapting"], aucs[name]], "o-", c=colour, mfc="white")
        axes.plot(times[1], aucs[name], "o", c=colour)
        axes.annotate(name, (times[1], aucs[name]), (8, -3), textcoords="offset points")
    for name, auc in _PEER_AUCS.items():
        axes.plot(milliseconds[name], auc, "s", c="grey")
        label = "dlib, timed without its detector" if name == "dlib" else name
        axes.annotate(label, (milliseconds[name], auc), (8, -3), textcoords="offset points")
    axes.set(xlabel="ms per 720p frame in memory", ylabel="AUC on moving faces", xlim=0)
    axes.set_xlim(right=1.25 * milliseconds["MediaPipe"])
    axes.set_title("Hollow: not adapting", loc="right", fontsize="small")
    axes.grid(alpha=0.3)
    figure.savefig(_FIGURE_PATH, dpi=110)


if __name__ == "__main__":
    typer.run(main)
