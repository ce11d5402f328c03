"""Generate a corpus of short clips that are cropped tightly to the face, and score its tables."""

from fractions import Fraction
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
from timing import read_frames
from tqdm import trange

from ccr_jax.core.geometry.landmarks import compute_box_centre, compute_face_size
from ccr_jax.core.standard_schemes import IBUG_68, POINTS_49
from ccr_jax.datasets.discovery import find_labelled_videos
from ccr_jax.evaluation.metrics import compute_score
from ccr_jax.io.labels.predictions import read_predictions
from ccr_jax.io.video_writer import open_video_writer

app = typer.Typer()
CLIP_SIDE, FRAME_RATE = 224, 25


@app.command("cut")
def cut_clips(
    video_directory: Path,
    output_directory: Path,
    clip_count: Annotated[int, typer.Option("--clips")] = 1000,
) -> None:
    """Cut clips of 1 to 4 s from labelled videos, with the face filling 60 to 90% of 224 px."""
    rng = np.random.default_rng(0)
    sources = [
        (read_frames(video, 1000), np.load(labels))
        for video, labels in find_labelled_videos(video_directory)
    ]
    for clip_index in trange(clip_count):
        frames, truth = sources[clip_index % len(sources)]
        while True:
            length = min(int(rng.integers(FRAME_RATE, 4 * FRAME_RATE + 1)), len(frames))
            start = rng.integers(len(frames) - length + 1)
            if np.isfinite(shapes := truth[start : start + length]).all():
                break
        scale = rng.uniform(0.6, 0.9) * CLIP_SIDE / np.mean(list(map(compute_face_size, shapes)))
        # The crop follows the smoothed face centre, as in lip-reading corpora.
        centres = cv2.blur(np.stack(list(map(compute_box_centre, shapes))), (1, 9))
        shifts, path = CLIP_SIDE / 2 - scale * centres, output_directory / f"{clip_index:04}.mp4"
        with open_video_writer(path, Fraction(FRAME_RATE)) as writer:
            for index, shift in enumerate(shifts):
                matrix = np.column_stack([scale * np.eye(2), shift])
                crop = cv2.warpAffine(frames[start + index], matrix, (CLIP_SIDE, CLIP_SIDE))
                writer.write_frame(index / FRAME_RATE, crop)
        np.save(path.with_suffix(".npy"), scale * shapes + shifts[:, None])


@app.command("score")
def score_tables(video_directory: Path, table_directory: Path) -> None:
    """Compare the errors of first frames and later frames in the tables of `ccr track`."""
    clip_errors = []
    for video, labels in find_labelled_videos(video_directory):
        truth = np.load(labels)
        fitted = read_predictions(table_directory / f"{video.stem}.csv", len(truth))
        clip_errors.append(IBUG_68.compute_errors(fitted, truth, POINTS_49))
    for name, frame_range in (("first frames", slice(1)), ("later frames", slice(1, None))):
        errors = np.concatenate([errors[frame_range] for errors in clip_errors])
        failure_rate = compute_score(errors).failed
        print(f"{name}: median error {np.median(errors):.2f}, {failure_rate:.1f}% failed")


if __name__ == "__main__":
    app()
