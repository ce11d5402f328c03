"""A roofline lower bound on the time per frame without adaptation, from measured throughputs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from timing import read_frames, time_call

import ccr_jax as ccr
from ccr_jax.core.features.convolutional import STEM_STRIDE, ConvFeatureMap

_CACHE_LINE_BYTES, _REPEAT_COUNT = 64, 15


def report_lower_bound(video: Path) -> None:
    """Print the machine's throughputs, and each shipped model's bound and measured time."""
    large_array = np.ones(2**26, np.uint32)
    matrix = np.ones((1024, 1024), np.float32)
    multiply_add_rate = _measure_throughput(len(matrix) ** 3, lambda: matrix @ matrix)
    memory_bandwidth = _measure_throughput(large_array.nbytes, large_array.max)
    small_array = large_array[: 2**20]
    cache_bandwidth = _measure_throughput(small_array.nbytes, small_array.max)
    print(
        f"\nAll cores: {multiply_add_rate / 1e9:.0f} G multiply-adds/s. "
        f"One core: {cache_bandwidth / 1e9:.0f} GB/s from the last-level cache, "
        f"and {memory_bandwidth / 1e9:.0f} GB/s from memory"
    )

    frames = jax.device_put(read_frames(video))
    landmarks = ccr.align(np.asarray(frames[0]))[0].landmarks
    for name in ("learned", "hog"):
        model = ccr.load_model(name)
        multiply_adds, weight_bytes, pixel_bytes = _estimate_frame_cost(model, landmarks)
        read_seconds = weight_bytes / cache_bandwidth + pixel_bytes / memory_bandwidth
        bound = max(multiply_adds / multiply_add_rate, read_seconds)
        state = ccr.init(model, frames[0], landmarks, adapt=False)
        measured = 1 / _measure_throughput(len(frames), partial(ccr.track, model, state, frames))
        print(
            f"{name:8}{multiply_adds / 1e6:5.1f} M multiply-adds, "
            f"{weight_bytes / 1e6:.1f} MB of weights, {pixel_bytes / 1e6:.2f} MB of the frame: "
            f"lower bound {1000 * bound:.3f} ms, measured {1000 * measured:.3f} ms, "
            f"ratio {measured / bound:.1f}"
        )


def _measure_throughput(unit_count: int, function: Callable[[], object]) -> float:
    """Return the peak units per second of a `function` that processes `unit_count` units."""
    return unit_count / min(time_call(function) for _ in range(_REPEAT_COUNT))


def _estimate_frame_cost(model: ccr.Model, landmarks: Any) -> tuple[float, float, float]:
    """Return the multiply-adds, the bytes of weights, and the bytes of the crop's cache lines."""
    feature_map, point_count = model.feature_map, model.point_count
    crop_size = feature_map.crop_size
    regressors = [(level.reduction, level.regressor) for level in model.levels]
    weights = jax.tree.leaves((regressors, model.confidence, model.shape_model.basis))
    multiply_adds = sum(leaf.size for leaf in weights)
    if isinstance(feature_map, ConvFeatureMap):
        cell_count = (crop_size // STEM_STRIDE - 1) ** 2
        layers_by_octave = (
            [feature_map.stem, *feature_map.encoder[0]],
            [*feature_map.encoder[1], *feature_map.decoder],
            [*feature_map.encoder[2], feature_map.upsampler],
        )
        for octave, layers in enumerate(layers_by_octave):
            multiply_adds += sum(layer.kernel.size for layer in layers) * cell_count / 4**octave
        for level in model.levels:
            readout = feature_map.readouts[level.reduction.scale]
            multiply_adds += readout.size + 4 * point_count * readout.shape[-1]
    elif isinstance(feature_map, ccr.Hog):
        # Two per pixel and orientation, and four bilinear taps per descriptor element.
        descriptor_size = feature_map.cells**2 * feature_map.orientations
        multiply_adds += 2 * feature_map.orientations * crop_size**2
        multiply_adds += 4 * point_count * descriptor_size * len(model.levels)
    weight_bytes = sum(leaf.nbytes for leaf in weights + jax.tree.leaves(feature_map))
    scale = float(model.shape_model.estimate_transform(landmarks).scale)
    pixel_bytes = crop_size * min(scale, 2) * (crop_size * scale + _CACHE_LINE_BYTES)
    return multiply_adds + 4 * crop_size**2, weight_bytes, pixel_bytes
