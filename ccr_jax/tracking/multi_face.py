"""Tracking of several faces through one video: association, loss, recovery and backward fill.

Every decision depends only on frame indices and pixels, never on chunk boundaries.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations, count, groupby, takewhile

import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.detection.search_windows import make_window_for_size
from ccr_jax.core.geometry.landmarks import compute_face_size, is_inside, is_nearby, make_square_box
from ccr_jax.core.model import Model
from ccr_jax.core.tracker.appearance import AppearanceHistory
from ccr_jax.core.tracker.shots import ShotState
from ccr_jax.core.tracker.step import State, init
from ccr_jax.tracking.batching import ChunkScanner
from ccr_jax.tracking.chunks import Chunk
from ccr_jax.tracking.fitting import get_shape_in_box
from ccr_jax.tracking.localiser import FaceLocaliser, get_search_box
from ccr_jax.tracking.options import TrackingOptions
from ccr_jax.tracking.results import Fit
from ccr_jax.tracking.tracks import BufferedFrame, Track, scan_fits

_MAX_BUFFERED_PIXELS = 2**28  # Limits the backward fill of frames above 1440p.


class MultiFaceTracker:
    """Tracks the faces of one video.

    Attributes:
        saw_others: Whether a clear face was seen but not tracked.
        detection_count: How often a track was started or resumed from a detection.
    """

    def __init__(self, model: Model, options: TrackingOptions, scan: ChunkScanner) -> None:
        self._model, self._options, self._scan = model, options, scan
        self._settings, slope = model.tracking, model.detection.score_penalty_slope
        self._localiser = FaceLocaliser(model, options.detector, slope)
        self._tracks: list[Track] = []
        self._longest_ended: list[Track] = []
        self._buffer: deque[BufferedFrame] = deque()
        self._face_ids = count()
        self._next_survey_index, self._schedule_origin = self._settings.survey_start_frames, 0
        self._region = None if options.region is None else np.asarray(options.region, float)
        self._selected: NDArray | None = None
        if options.box is not None:
            self._selected = get_shape_in_box(model, options.box)
        elif options.landmarks is not None:
            self._selected = np.asarray(options.landmarks, np.float32)
        self.saw_others, self.detection_count = False, 0

    def get_states(self) -> dict[int, State]:
        """Return the states of the `faces` longest tracks, by face id."""
        longest = self._select_longest(self._tracks + self._longest_ended)
        return {track.face_id: track.state for track in longest}

    def track_chunks(self, chunks: Iterable[Chunk]) -> Iterator[BufferedFrame]:
        """Yield each frame once its fits are final."""
        for frame, is_cut in self._iterate_frames(chunks):
            self._advance_tracks(frame)
            self._recover_tracks(frame)
            self._discover_faces(frame, is_cut)
            self._survey_frame(frame)
            self._buffer.append(frame)
            # Backward fill stops at a frame with no free slot, so earlier frames are final.
            can_change = self._options.backwards and self._count_free_slots(frame)
            while len(self._buffer) > (self._get_buffer_length(frame) if can_change else 0):
                yield self._buffer.popleft()
        if self._buffer:
            last = self._buffer.pop()
            self._search_frame(last, self._count_free_slots(last), 0, timeout=0)
            yield from (*self._buffer, last)

    def _iterate_frames(self, chunks: Iterable[Chunk]) -> Iterator[tuple[BufferedFrame, bool]]:
        """Yield each frame, and whether a cut precedes it."""
        indices, shot = count(), None
        for chunk in chunks:
            for chunk_index, signature in enumerate(chunk.signatures):
                previous = shot or ShotState(signature)
                shot = previous.add_frame(signature, self._settings)
                is_cut = shot.cut_count > previous.cut_count
                yield BufferedFrame(next(indices), chunk, chunk_index, shot), is_cut

    def _count_free_slots(self, frame: BufferedFrame) -> int:
        return self._options.faces - len(frame.fits)

    def _get_buffer_length(self, frame: BufferedFrame) -> int:
        memory_limit = 2 ** int(np.log2(_MAX_BUFFERED_PIXELS / frame.image.size))
        return min(self._settings.max_backfill_frames, memory_limit)

    def _list_lost(self, frame: BufferedFrame) -> list[Track]:
        return [track for track in self._tracks if track.face_id not in frame.fits]

    def _is_unclaimed(self, frame: BufferedFrame, fit: Fit) -> bool:
        return not self._localiser.is_duplicate(fit.landmarks, frame.list_landmarks())

    def _advance_tracks(self, frame: BufferedFrame) -> None:
        active = (track for track in self._tracks if track.last_index == frame.index - 1)
        claims = [(track, fit) for track in active if (fit := track.propose_fit(frame)) is not None]
        pairs = combinations((fit.landmarks for _, fit in claims), 2)
        if any(self._localiser.is_duplicate(first, [second]) for first, second in pairs):
            claims.sort(key=lambda c: -c[0].history.compute_mean_similarity(c[1].appearance))
        for track, fit in claims:
            if track.is_match(frame, fit) and self._is_unclaimed(frame, fit):
                track.accept_fit(frame, fit)
            else:
                track.roll_back(frame)
        for track in self._list_lost(frame):
            distance, others = self._settings.recovery_distance, frame.list_landmarks()
            track.is_occluded |= any(is_nearby(track.landmarks, x, distance) for x in others)
            if frame.timestamp - track.history.last.timestamp > self._settings.lost_timeout_seconds:
                self._end_track(track)

    def _recover_tracks(self, frame: BufferedFrame) -> None:
        settings = self._settings
        for track in self._list_lost(frame):
            elapsed = frame.index - track.last_index
            is_recent = elapsed <= settings.recovery_frames
            is_due = is_recent or elapsed % settings.recovery_interval_frames == 0
            if is_due and self._count_free_slots(frame) and track in self._list_lost(frame):
                predicted, known = track.predict_landmarks(frame), frame.list_landmarks()
                for fit in self._localiser.search_nearby(frame.image, predicted, known):
                    self._associate_fit(frame, fit, settings.mismatch_timeout_frames)

    def _discover_faces(self, frame: BufferedFrame, is_cut: bool) -> None:
        if frame.index == 0 and self._selected is not None:
            for fit in self._localiser.fit_selected(frame.image, self._selected):
                self._start_track(frame, fit)
        # A recently lost face keeps its slot, so that a brief occlusion cannot reassign it.
        recovery_frames = self._settings.recovery_frames
        free_count = self._count_free_slots(frame) - sum(
            frame.index - track.last_index <= recovery_frames
            and not track.is_from_other_shot(frame)
            for track in self._list_lost(frame)
        )
        # A shot may end before the next search is due, so a cut restarts the schedule.
        if is_cut and frame.index - self._schedule_origin > recovery_frames:
            self._schedule_origin = frame.index
        schedule_index = frame.index - self._schedule_origin
        self._search_frame(
            frame, free_count, schedule_index, self._settings.mismatch_timeout_frames
        )

    def _search_frame(
        self, frame: BufferedFrame, face_count: int, index: int, timeout: int
    ) -> None:
        if face_count < 1:
            return
        known, region = frame.list_landmarks(), self._get_region()
        phase = index, self._get_buffer_length(frame)
        fits = self._localiser.search_image(frame.image, face_count, known, region, phase)
        for fit in fits[:face_count]:
            self._associate_fit(frame, fit, timeout)
        self.saw_others |= any(map(self._localiser.is_clear, fits[face_count:]))

    def _get_region(self) -> NDArray | None:
        """Return where tracks may start. One selected face is sought only at its last position."""
        if self._selected is None or self._options.faces > 1:
            return self._region
        last = self._tracks[-1].landmarks if self._tracks else self._selected
        half_side = self._settings.selected_search_distance * compute_face_size(last)
        return make_square_box(last.mean(0), half_side)

    def _survey_frame(self, frame: BufferedFrame) -> None:
        """With no free slot, periodically search for other faces of at least half the size."""
        is_due = frame.index >= self._next_survey_index and not self._count_free_slots(frame)
        if is_due and not self.saw_others and self._localiser.uses_dlib:
            known, box = frame.list_landmarks(), get_search_box(frame.image)
            min_size = float(min(map(compute_face_size, known))) / 2
            window = make_window_for_size(box, min_size, self._model.detection)
            cost = window.pixel_count // self._settings.survey_pixels_per_frame
            self._next_survey_index = frame.index + max(self._settings.survey_interval_frames, cost)
            others = self._localiser.search_window(frame.image, window, known, min_score=0)
            self.saw_others = any(map(self._localiser.is_clear, others))

    def _associate_fit(self, frame: BufferedFrame, fit: Fit, timeout: int) -> None:
        """Assign a detected face to the lost track that it matches, or else to a new track."""
        if not self._count_free_slots(frame) or not self._is_unclaimed(frame, fit):
            return
        earlier = self._track_backwards(frame, fit)
        candidates = [t for t in self._list_lost(frame) if t.is_within_range(frame, fit)]
        ends = [(frame, fit), *earlier[-1:]]
        if matches := [track for track in candidates if any(track.is_match(*end) for end in ends)]:
            best = max(matches, key=lambda t: t.history.compute_mean_similarity(fit.appearance))
            best.resume_from(frame, fit)
            self.detection_count += 1
            _fill_backwards(best.face_id, earlier)
            return
        obsolete = [track for track in self._list_lost(frame) if track.is_from_other_shot(frame)]
        mismatched = [track for track in candidates if track not in obsolete]
        for track in mismatched:
            if track.mismatch_index is None:
                track.mismatch_index = frame.index
        if any(frame.index < (track.mismatch_index or 0) + timeout for track in mismatched):
            return
        if is_inside(fit.landmarks, self._get_region()):
            is_duplicate = self._localiser.is_duplicate
            obsolete += [t for t in mismatched if is_duplicate(t.landmarks, [fit.landmarks])]
            for track in obsolete:
                self._end_track(track)
            _fill_backwards(self._start_track(frame, fit), earlier)

    def _start_track(self, frame: BufferedFrame, fit: Fit) -> int:
        face_id, (state, history) = next(self._face_ids), self._init_track(frame, fit)
        if self._options.state is not None and face_id == 0:
            state = replace(state, adaptation=self._options.state.adaptation)
        self._tracks.append(Track(face_id, state, self._scan, history, frame.index))
        frame.fits[face_id] = fit
        self.detection_count += 1
        return face_id

    def _init_track(self, frame: BufferedFrame, fit: Fit) -> tuple[State, AppearanceHistory]:
        state = init(self._model, frame.image, fit.landmarks, self._options.adapt)
        return state, AppearanceHistory(frame.make_observation(fit), self._settings)

    def _end_track(self, track: Track) -> None:
        self._tracks.remove(track)
        if self._selected is not None:
            self._selected = track.landmarks
        self._longest_ended = self._select_longest([*self._longest_ended, track])

    def _select_longest(self, tracks: list[Track]) -> list[Track]:
        return sorted(tracks, key=lambda t: -t.history.observation_count)[: self._options.faces]

    def _track_backwards(self, frame: BufferedFrame, fit: Fit) -> list[tuple[BufferedFrame, Fit]]:
        """Track through the buffered frames in reverse, while the face is unclaimed and matches."""
        state, history = self._init_track(frame, fit)
        earlier: list[tuple[BufferedFrame, Fit]] = []
        with_free_slot = takewhile(self._count_free_slots, reversed(self._buffer))
        for _, group in groupby(with_free_slot, lambda buffered: id(buffered.chunk)):
            frames = list(group)
            indices = range(frames[0].chunk_index, frames[-1].chunk_index - 1, -1)
            state, fits = scan_fits(self._scan, state, frames[0].chunk, indices)
            for buffered in frames:
                if (found := next(fits, None)) is None or not self._is_unclaimed(buffered, found):
                    return earlier
                if not history.is_match(observation := buffered.make_observation(found)):
                    return earlier
                history.add_observation(observation)
                earlier.append((buffered, found))
        return earlier


def _fill_backwards(face_id: int, earlier: list[tuple[BufferedFrame, Fit]]) -> None:
    for frame, fit in takewhile(lambda pair: face_id not in pair[0].fits, earlier):
        frame.fits[face_id] = fit
