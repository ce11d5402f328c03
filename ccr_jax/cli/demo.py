"""`ccr demo`: tracking of an animated portrait."""

from ccr_jax.lazy_imports import __lazy_modules__

import logging
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
from matplotlib.image import imsave
from typer import Option

from ccr_jax.cli import options as opt
from ccr_jax.corpus.jobs import run_job
from ccr_jax.defaults import DEFAULT_MODEL
from ccr_jax.io.atomic import replace_atomically
from ccr_jax.io.images import letterbox_image, read_image
from ccr_jax.io.ownership import Job
from ccr_jax.io.video_reader import VideoReader
from ccr_jax.io.video_writer import open_video_writer
from ccr_jax.outputs.formats import make_landmark_output
from ccr_jax.outputs.overlay import make_overlay_output
from ccr_jax.outputs.report import make_report_output
from ccr_jax.serialization.checkpoints import load_model
from ccr_jax.tracking.image import align
from ccr_jax.tracking.video import track_video
from ccr_jax.training.data.animation import PORTRAIT, Scene, animate

logger = logging.getLogger(__name__)

_FRAME_COUNT, _RATE = 150, 25
_Directory = Annotated[Path, Option("--out", "-o", help="The output directory.")]


def run_command(out: _Directory = Path("ccr-demo"), overwrite: opt.Overwrite = False) -> None:
    """Animate a portrait, track it, and write the table and an overlay video."""
    video, overlay, job = out / "demo.mp4", out / "demo_overlay.mp4", Job("demo", [out], overwrite)
    outputs = [make_landmark_output(out / "demo.csv", "csv"), make_overlay_output(overlay)]
    outputs.append(make_report_output(out / "demo_report.png"))
    job.check_outputs([video, out / "demo.png", *(output.path for output in outputs)])
    model = load_model()
    portrait, scene = read_image(PORTRAIT), Scene(speed=1.5, changing_light=True)
    (face,) = align(portrait, model)
    frames = animate(portrait, face.landmarks, scene, _FRAME_COUNT, seed=0, size=(640, 480))
    with open_video_writer(video, Fraction(_RATE), job) as writer:
        for index, (pixels, _) in enumerate(frames):
            writer.write_frame(index / _RATE, pixels)
    run_job(track_video(video, model), outputs, job, DEFAULT_MODEL)
    with (
        VideoReader(overlay) as reader,
        replace_atomically(out / "demo.png", job) as temporary_path,
    ):
        stills = [letterbox_image(f.read_rgb(), (270, 360)) for f in islice(reader, 10, None, 50)]
        imsave(temporary_path, np.hstack(stills))
    logger.info("%s: the video with its landmarks. An image and a report are beside it", overlay)
