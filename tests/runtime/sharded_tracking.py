"""Run by `test_devices.py`, in a process that has several devices."""

import sys
from pathlib import Path

import jax
import numpy as np

import ccr_jax as ccr

directory, model = Path(sys.argv[1]), ccr.load_model()
summary = ccr.track_videos(
    directory / "videos", directory / "sharded", model, format="npz", slots=5
)
assert (summary.done, summary.failed, jax.local_device_count()) == (7, 1, 3)

clip = np.load(directory / "clip.npz")
videos = np.stack([clip["frames"][first : first + 8] for first in range(4)])
states = jax.vmap(ccr.init, (None, 0, 0))(model, videos[:, 0], clip["shapes"][:4])
np.save(directory / "batch.npy", ccr.track_batch(model, states, videos)[1].landmarks)
