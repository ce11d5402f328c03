"""The published face schemes, and inference of a scheme from labels that do not state one."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.geometry.similarity import fit_similarity
from ccr_jax.core.scheme import Indices, Scheme

_MAX_ASYMMETRY = 0.45  # Faces with correct pairs give about 0.1, or 0.3 if most are turned.
_SIDE = re.compile(r"(?<![a-z])(left|right|l|r)(?![a-z])")
_OPPOSITE_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}
_PARTS = ["jaw", "right_brow", "left_brow", "nose", "right_eye", "left_eye", "outer_lip"]
_PARTS += ["inner_lip", "right_pupil", "left_pupil"]

POINTS_66: Indices = tuple(np.r_[0:60, 61:64, 65:68].tolist())
POINTS_49 = POINTS_66[17:]


def _name_points(*counts: int) -> tuple[str, ...]:
    """Number the points within each part of the face. Left and right are the person's."""
    return tuple(f"{part}_{i}" for part, n in zip(_PARTS, counts, strict=True) for i in range(n))


IBUG_68 = Scheme(
    mirror=np.r_[16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45:41:-1, 47, 46, 39:35:-1, 41, 40].tolist()
    + np.r_[54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1].tolist(),
    span=(36, 45),
    eyes=(((36, 37, 38, 39), (36, 41, 40, 39)), ((42, 43, 44, 45), (42, 47, 46, 45))),
    expressions=(
        dict.fromkeys([37, 38, 43, 44], 0.012),
        dict.fromkeys([55, 56, 57, 58, 59, 65, 66, 67], 0.025)
        | dict.fromkeys([6, 7, 8, 9, 10], 0.015)
        | dict.fromkeys([48, 54, 60, 64], 0.008),
    ),
    rigid=(30, 27, 28, 29, 31, 32, 33, 34, 35, 36, 39, 42, 45, 0, 1, 15, 16),
    sliding=((0, 1, 15, 16), (36, 45)),
    subsets=(POINTS_66, POINTS_49),
    measures={
        "right_eye_opening": (((37, 41), (38, 40)), (36, 39)),
        "left_eye_opening": (((43, 47), (44, 46)), (42, 45)),
        "lip_opening": (((61, 67), (62, 66), (63, 65)), (36, 45)),
        "mouth_width": (((48, 54),), (36, 45)),
    },
    regions={"mouth": (tuple(range(48, 68)), 1.1)},
    names=_name_points(17, 5, 5, 9, 6, 6, 12, 8, 0, 0),
)

WFLW_98 = Scheme(
    mirror=np.r_[32:-1:-1, 46:41:-1, 50:46:-1, 37:32:-1, 41:37:-1, 51:55, 59:54:-1].tolist()
    + np.r_[72:67:-1, 75:72:-1, 64:59:-1, 67:64:-1, 82:75:-1, 87:82:-1, 92:87:-1].tolist()
    + np.r_[95:92:-1, 97, 96].tolist(),
    span=(60, 72),
    names=_name_points(33, 9, 9, 9, 8, 8, 12, 8, 1, 1),
)

_SCHEME_BY_POINT_COUNT = {68: IBUG_68, 66: IBUG_68.select_points(POINTS_66), 98: WFLW_98}


def infer_scheme(shapes: NDArray, point_names: Sequence[str] = ()) -> Scheme:
    """Infer the scheme of labelled shapes. This is the only use of the point count as evidence.

    Args:
        shapes: (faces, N, 2), with NaN for missing points.
        point_names: The names in the label file, if it has any.

    Returns:
        The standard scheme of N points, or else one whose mirror pairs follow from the names. A
        mirror is used only if the shapes are roughly symmetric under it.
    """
    standard = _SCHEME_BY_POINT_COUNT.get(shapes.shape[1])
    if standard and _is_symmetric(shapes, standard):
        return standard
    named = Scheme(mirror=infer_mirror(point_names), names=tuple(point_names))
    return named if named.mirror and _is_symmetric(shapes, named) else Scheme(names=named.names)


def infer_mirror(point_names: Sequence[str]) -> Indices | None:
    """Pair the names that differ only in left and right. A name with no side maps to itself."""
    names = [re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower() for name in point_names]
    opposites = [_SIDE.sub(lambda side: _OPPOSITE_SIDE[side[0]], name) for name in names]
    if opposites == names or sorted(opposites) != sorted(set(names)):
        return None
    return tuple(map(names.index, opposites))


def _is_symmetric(shapes: NDArray, scheme: Scheme) -> bool:
    """Whether the median residual between a shape and its mirror image is small for its spread."""
    mirrored = scheme.mirror_landmarks(shapes)
    weights = np.isfinite(shapes + mirrored).all(-1).astype(shapes.dtype)
    rows = zip(np.nan_to_num(mirrored), np.nan_to_num(shapes), weights, strict=True)
    # Both have the same spread, so the scale of the best fit is their correlation.
    correlations = [fit_similarity(*row).scale for row in rows if row[2].sum() > 2]
    return not correlations or bool(1 - np.median(correlations) ** 2 < _MAX_ASYMMETRY**2)
