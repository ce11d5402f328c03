"""Recovery of a 3-D face from the 2-D labels of many faces, by Tomasi-Kanade factorisation."""

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.geometry.head_pose import HeadModel
from ccr_jax.core.scheme import Scheme

_EYE_SPAN_MM = 90.0  # Between an adult's outer eye corners.
_NOSE_DEPTH_MM = 42.0  # From those corners to the tip of the nose.
_MEAN_PITCH_RADIANS = 0.1  # The average photographed face looks down, in AFLW2000's convention.


def train_head(shapes: NDArray, scheme: Scheme) -> HeadModel | None:
    """Treat each shape as a scaled orthographic view of one head.

    Return None if the scheme has no rigid points, or if the views do not determine depth.
    """
    if not scheme.rigid or not scheme.span:
        return None
    rigid = list(scheme.rigid)
    centred = shapes - shapes[:, rigid].mean(1, keepdims=True, dtype=float)
    views = (centred / np.linalg.norm(centred[:, rigid], axis=(1, 2), keepdims=True)).swapaxes(1, 2)
    rows = views.reshape(-1, shapes.shape[1])
    cameras = np.linalg.svd(rows[:, rigid], full_matrices=False)[0][:, :3]

    # Find the metric under which each camera's two axes are orthogonal and of equal length.
    x, y = cameras[0::2, :, None], cameras[1::2, :, None]
    constraints = np.concatenate([x * x.mT - y * y.mT, x * y.mT + y * x.mT])
    upper, metric = np.triu_indices(3), np.zeros((3, 3))
    metric[upper] = np.linalg.svd(constraints[:, *upper], full_matrices=False)[2][-1]
    eigenvalues, axes = np.linalg.eigh((metric + metric.T) * np.sign(np.trace(metric)))
    if eigenvalues.min() <= 0:
        return None
    cameras = cameras @ (axes * np.sqrt(eigenvalues))

    # The mean camera defines the frontal view.
    mean_camera = np.stack([cameras[0::2].mean(0), cameras[1::2].mean(0)])
    left, _, right = np.linalg.svd(mean_camera, full_matrices=False)
    frontal = np.vstack([left @ right, np.cross(*left @ right)])
    points = np.linalg.lstsq(cameras @ frontal.T, rows)[0].T
    points -= points.mean(0)
    points *= _EYE_SPAN_MM / scheme.compute_normaliser(points)
    # Orthographic views leave the sign and the scale of depth ambiguous.
    points[:, 2] *= _NOSE_DEPTH_MM / (points[scheme.span, 2].mean() - points[rigid[0], 2])
    cos, sin = np.cos(_MEAN_PITCH_RADIANS), np.sin(_MEAN_PITCH_RADIANS)
    points[:, 1:] = points[:, 1:] @ [[cos, -sin], [sin, cos]]
    return HeadModel(jnp.asarray(points[rigid], jnp.float32), scheme.rigid, scheme.sliding)
