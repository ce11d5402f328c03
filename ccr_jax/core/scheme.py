"""The meaning of a model's points."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.pytree import tagged_dataclass
from ccr_jax.errors import SettingError

Pair = tuple[int, int]
Indices = tuple[int, ...]
Measure = tuple[tuple[Pair, ...], Pair]

FAILURE_THRESHOLD = 8.0
"""The normalised error, in percent, above which a fit is incorrect."""


@tagged_dataclass("scheme")
class Scheme:
    """A landmark scheme, which is saved in the model. The defaults suit any set of points.

    Attributes:
        mirror: For each point, the index of its counterpart in a mirror image.
        span: The two points whose distance normalises errors. By default, the square root of the
            bounding box's area does.
        eyes: Per eye, (upper lid, lower lid), each from the left corner to the right one.
        expressions: Per fast expression, each point's downward displacement between nearby
            frames, as a fraction of the face size.
        rigid: Points that expressions do not move, for head pose. The first is the nose tip.
        sliding: Groups of rigid points whose vertical position is uncertain: a blink moves the
            outer eye corners, and no feature marks the ends of the outline.
        subsets: Groups of points that are scored separately.
        measures: By name, the pairs of points whose mean distance is measured, and the pair whose
            distance is the unit. Each is a column of the output tables.
        regions: By name, the points on which a crop can be centred, and the crop's width in units
            of the normalising distance.
        names: The name of each point, or empty if the points are unnamed.

    >>> triangle = Scheme(mirror=[0, 2, 1], names=["apex", "left", "right"])
    >>> triangle.mirror_landmarks(np.array([[4, 0], [0, 5], [9, 5]]), width=10).tolist()
    [[5, 0], [0, 5], [9, 5]]
    """

    mirror: Indices | None = None
    span: Pair | None = None
    eyes: tuple[tuple[Indices, Indices], ...] = ()
    expressions: tuple[dict[int, float], ...] = dataclasses.field(default=(), hash=False)
    rigid: Indices = ()
    sliding: tuple[Indices, ...] = ()
    subsets: tuple[Indices, ...] = ()
    measures: dict[str, Measure] = dataclasses.field(default_factory=dict, hash=False)
    regions: dict[str, tuple[Indices, float]] = dataclasses.field(default_factory=dict, hash=False)
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # A static field must be hashable, and equal to itself after saving and loading.
        vars(self).update(_freeze_sequences(vars(self)))

    def check_point_count(self, count: int) -> None:
        """Raise a `SettingError` unless `names` and `mirror` describe `count` points."""
        if self.names and len(self.names) != count:
            raise SettingError(f"the scheme has {len(self.names)} names for {count} points")
        if self.mirror and sorted(self.mirror) != list(range(count)):
            raise SettingError(f"the scheme's mirror must be a permutation of {count} indices")

    def select_points(self, points: Indices) -> "Scheme":
        """Return the scheme of a subset of the points, without measures or regions."""

        def reindex(indices: Iterable[int]) -> Any:
            return tuple(points.index(index) for index in indices if index in points)

        return Scheme(
            mirror=self.mirror and reindex(self.mirror[point] for point in points),
            span=self.span and reindex(self.span),
            eyes=tuple((reindex(upper), reindex(lower)) for upper, lower in self.eyes),
            expressions=tuple(
                {points.index(point): shift for point, shift in shifts.items() if point in points}
                for shifts in self.expressions
            ),
            rigid=reindex(self.rigid),
            sliding=tuple(map(reindex, self.sliding)),
            subsets=tuple(reindex(subset) for subset in self.subsets if len(subset) < len(points)),
            names=self.names and tuple(self.names[point] for point in points),
        )

    def mirror_landmarks(self, landmarks: NDArray, width: int = 1) -> NDArray:
        """Return landmarks (..., N, 2) as labelled in the mirrored image of `width` pixels."""
        mirrored = landmarks[..., list(self.mirror or ()), :]
        mirrored[..., 0] = width - 1 - mirrored[..., 0]
        return mirrored

    def compute_measures(self, landmarks: NDArray) -> dict[str, NDArray]:
        """Return each of `measures` for landmarks (..., N, 2)."""
        return {
            name: sum(_compute_distance(landmarks, pair) for pair in pairs)
            / (len(pairs) * _compute_distance(landmarks, unit))
            for name, (pairs, unit) in self.measures.items()
        }

    def compute_errors(
        self, fitted: NDArray, truth: NDArray, points: Indices = (), is_labelled: Any = True
    ) -> NDArray:
        """Compute the normalised error of Eq. 36.

        Args:
            fitted: Landmarks (..., N, 2). NaN gives an infinite error.
            truth: The labels. NaN points are not scored.
            points: The indices to score. By default, all.
            is_labelled: (..., N), false for imputed points, which serve only to normalise.

        Returns:
            The mean point distance of each shape, in percent of the normalising distance.
        """
        indices = list(points) or slice(None)
        distances = np.linalg.norm(fitted - truth, axis=-1)[..., indices]
        is_scored = (np.isfinite(truth).all(-1) & is_labelled)[..., indices]
        total = np.where(is_scored, np.where(np.isnan(distances), np.inf, distances), 0).sum(-1)
        return 100 * total / (np.maximum(is_scored.sum(-1), 1) * self.compute_normaliser(truth))

    def compute_normaliser(self, landmarks: NDArray) -> NDArray:
        """Return the distance that normalises errors, or NaN where it is not labelled."""
        if self.span:
            return _compute_distance(landmarks, self.span)
        return np.sqrt((np.fmax.reduce(landmarks, -2) - np.fmin.reduce(landmarks, -2)).prod(-1))


def _compute_distance(landmarks: NDArray, pair: Pair) -> NDArray:
    return np.linalg.norm(landmarks[..., pair[0], :] - landmarks[..., pair[1], :], axis=-1)


def _freeze_sequences(value: Any) -> Any:
    """Convert nested sequences to tuples, and NumPy values to Python's."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, Mapping):
        return dict(map(_freeze_sequences, value.items()))
    is_sequence = isinstance(value, list | tuple | range)
    return tuple(map(_freeze_sequences, value)) if is_sequence else value
