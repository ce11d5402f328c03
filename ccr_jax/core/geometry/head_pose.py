"""Head pose in OpenFace's convention, for a batch of faces.

OpenCV's solvers take one face per call, have no sliding points, and sometimes flip the head.
"""

from typing import Any

import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from ccr_jax.core.pytree import static, tagged_pytree

_ITERATIONS = 4
_GENERATORS = np.cross(np.eye(3)[:, None], np.eye(3)).mT  # _GENERATORS[k] @ p is e_k x p.


@tagged_pytree("head")
class HeadModel:
    """The landmarks that expressions do not move, in 3-D millimetres, facing the camera.

    Attributes:
        indices: Each point's index among the landmarks.
        sliding: Groups of landmarks that may slide vertically, and so constrain pitch weakly.
        slide_penalty: The cost of a group's slide, relative to the same residual of one point.
    """

    points: Float[Array, "rigid 3"]
    indices: tuple[int, ...] = static()
    sliding: tuple[tuple[int, ...], ...] = static(default=())
    slide_penalty: float = static(default=0.4)


def estimate_head_pose(
    head: HeadModel | None, landmarks: NDArray, frame_shape: tuple[int, ...], intrinsics: Any = None
) -> NDArray[np.float64]:
    """Fit the head to each shape under perspective projection.

    Args:
        head: None gives NaN poses.
        landmarks: (..., N, 2).
        frame_shape: (height, width).
        intrinsics: (fx, fy, cx, cy). By default, the camera that OpenFace assumes for the frame.

    Returns:
        (..., 6): (Tx, Ty, Tz) in millimetres with +Z away from the camera, then (Rx, Ry, Rz) in
        radians. The rotation is Rx Ry Rz.
    """
    if head is None:
        return np.full((*landmarks.shape[:-2], 6), np.nan)
    height, width = frame_shape
    focal_length = 250 * (width / 640 + height / 480)
    default_camera = (focal_length, focal_length, width / 2, height / 2)
    camera = np.asarray(default_camera if intrinsics is None else intrinsics, float)
    points = np.asarray(head.points, float)
    rays = ((landmarks[..., head.indices, :] - camera[2:]) / camera[:2]).reshape(-1, len(points), 2)
    groups = np.array([[index in group for group in head.sliding] for index in head.indices], float)
    penalty = np.diag([0] * 6 + [head.slide_penalty] * len(head.sliding))

    rotation, shift = _solve_orthographic(points, rays)
    for _ in range(_ITERATIONS):
        jacobian, residual = _linearise_projection(points, groups, rays, rotation, shift)
        update = np.linalg.solve(jacobian.mT @ jacobian + penalty, jacobian.mT @ residual)[..., 0]
        # The Cayley transform keeps the rotation orthogonal.
        skew = np.tensordot(update[:, :3] / 2, _GENERATORS, 1)
        rotation = np.linalg.solve(np.eye(3) - skew, np.eye(3) + skew) @ rotation
        shift = shift + update[:, 3:6]
    pitch = np.arctan2(-rotation[:, 1, 2], rotation[:, 2, 2])
    roll = np.arctan2(-rotation[:, 0, 1], rotation[:, 0, 0])
    pose = np.column_stack([shift, pitch, np.arcsin(rotation[:, 0, 2].clip(-1, 1)), roll])
    return pose.reshape(*landmarks.shape[:-2], 6)


def _solve_orthographic(points: NDArray, rays: NDArray) -> tuple[NDArray, NDArray]:
    """Return the rotations and translations under a scaled orthographic camera."""
    centre = points.mean(0)
    cameras = (np.linalg.pinv(points - centre) @ rays).mT
    left, scales, right = np.linalg.svd(cameras, full_matrices=False)
    axes = left @ right
    rotation = np.concatenate([axes, np.cross(axes[:, 0], axes[:, 1])[:, None]], 1)
    direction = np.column_stack([rays.mean(1), np.ones(len(rays))])
    return rotation, direction / scales.mean(1, keepdims=True) - rotation @ centre


def _linearise_projection(
    points: NDArray, groups: NDArray, rays: NDArray, rotation: NDArray, shift: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the Jacobian by rotation, translation and each group's slide, and the residual."""
    rotated = points @ rotation.mT
    positions = rotated + shift[:, None]
    depth = positions[..., 2:]
    projected = positions[..., :2] / depth
    motion = np.empty((*positions.shape, 6))
    motion[..., :3], motion[..., 3:] = np.tensordot(rotated, _GENERATORS.T, 1), np.eye(3)
    jacobian = (motion[:, :, :2] - projected[..., None] * motion[:, :, 2:]) / depth[..., None]
    slides = groups[:, None] * rotation[:, None, :2, 1:2]
    jacobian = np.concatenate([jacobian, slides], -1).reshape(len(rays), rays[0].size, -1)
    return jacobian, (rays - projected).reshape(len(rays), -1, 1)
