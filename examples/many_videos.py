"""Track several videos with the `hog` model: from files, as a vmapped batch, and over all devices.

Run `ccr demo` first, then: python examples/many_videos.py ccr-demo/demo.mp4 OUT
"""

import sys

import cv2
import jax
import numpy as np

import ccr_jax as ccr


def main(video_path: str, output_directory: str) -> None:
    model = ccr.load_model("hog")

    # Files: one table is written per video, and a second run skips the completed videos.
    corpus = [
        ccr.Video(video_path, name="detected"),
        ccr.Video(video_path, name="from_box", box=(230, 160, 410, 340)),
    ]
    print(ccr.track_videos(corpus, output_directory, model))

    # Arrays: one video, its reversal and its mirror image.
    capture = cv2.VideoCapture(video_path)
    frames = np.stack([cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2GRAY) for _ in range(24)])
    videos = np.stack([frames, frames[::-1], frames[..., ::-1]])
    landmarks = np.stack([ccr.align(video[0], model)[0].landmarks for video in videos])
    states = jax.vmap(ccr.init, in_axes=(None, 0, 0))(model, videos[:, 0], landmarks)

    _, batched = jax.jit(jax.vmap(ccr.track, in_axes=(None, 0, 0)))(model, states, videos)
    _, sharded = ccr.track_batch(model, states, videos)
    print("tracked:", batched.success.mean(1), "on", jax.local_devices(), sharded.success.mean(1))


if __name__ == "__main__":
    main(*sys.argv[1:])
