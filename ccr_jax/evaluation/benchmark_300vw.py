"""The protocol of the 300-VW benchmark (Shen et al., 2015), for a user's copy of its videos."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ccr_jax.core.scheme import FAILURE_THRESHOLD
from ccr_jax.datasets.discovery import find_labelled_videos
from ccr_jax.errors import MALFORMED_DATA_ERRORS, InputError, wrap_input_errors
from ccr_jax.evaluation.metrics import compute_score
from ccr_jax.evaluation.scoring import Labels, MediaErrors, pool_errors
from ccr_jax.io.labels.annotations import check_point_count
from ccr_jax.io.labels.tracks import read_track

CATEGORIES = {
    1: "114 124 125 126 150 158 401 402 505 506 507 508 509 510 511 514 515 518 519 520 521 522 "
    "524 525 537 538 540 541 546 547 548",
    2: "203 208 211 212 213 214 218 224 403 404 405 406 407 408 409 412 550 551 553",
    3: "410 411 516 517 526 528 529 530 531 533 557 558 559 562",
}

_TABLE_1 = {
    "iCCR": (0.5978, 0.5918, 0.5141),
    "CCR": (0.5657, 0.5539, 0.4410),
    "SDM": (0.5617, 0.5522, 0.4380),
    "Yang et al.": (0.5981, 0.6025, 0.4996),
    "Xiao et al.": (0.5814, 0.6093, 0.4865),
}
"""The paper's AUC for 49 points, per category."""


def is_300vw(directory: Path) -> bool:
    return any((directory / name / "annot").is_dir() for name in _list_video_names())


def read_benchmark(directory: Path, protocol: Path | None) -> tuple[Labels, list[str]]:
    """Return the scored labels of the test videos, and a message for each missing part.

    `protocol` is a JSON file of each video's excluded frames and frame count.
    """
    problems, excluded, lengths = [], {}, {}
    if protocol is None and not (directory / "protocol.json").exists():
        problems.append("there is no protocol.json, so the frames that 300-VW excludes are scored")
    else:
        protocol = protocol or directory / "protocol.json"
        with wrap_input_errors(protocol, "invalid protocol", *MALFORMED_DATA_ERRORS):
            content = json.loads(protocol.read_bytes())
            listed = dict(content["excluded_frames_1based"])
            excluded = {name: np.array(frames, int) for name, frames in listed.items()}
            lengths = {k: int(v) for k, v in dict(content.get("n_frames", {})).items()}

    labels, absent = {}, []
    for name in (names := _list_video_names()):
        if not ((directory / name).is_dir() and (pairs := find_labelled_videos(directory / name))):
            absent.append(name)
            continue
        video, path = pairs[0]
        check_point_count(path, truth := read_track(path), 68)
        length, unscored = max(len(truth), lengths.get(name, 0)), excluded.get(name, np.empty(0))
        covered = np.union1d(np.flatnonzero(np.isfinite(truth).all((1, 2))) + 1, unscored)
        if missing_count := length - int(((covered >= 1) & (covered <= length)).sum()):
            problems.append(f"{path} lacks the labels of {missing_count} of {length} frames")
        truth[np.isin(np.arange(len(truth)) + 1, unscored)] = np.nan
        labels[video] = path, truth
    if not labels:
        raise InputError(f"{directory}: it contains none of 300-VW's test videos, as ID/vid.avi")
    if absent:
        problems.append(f"{len(absent)} of {len(names)} videos are absent: {' '.join(absent)}")
    return labels, problems


def print_benchmark(results: list[MediaErrors], name: str, credit: str, is_complete: bool) -> None:
    """Print each category's scores beside the paper's Table 1."""
    categories = [names.split() for names in CATEGORIES.values()]
    groups = [[r for r in results if r.media.parent.name in names] for names in categories]

    def print_row(label: str, cells: Iterable[object]) -> None:
        print(f"{label:28}" + "".join(f"{cell:>12}" for cell in cells))

    print("300-VW" if is_complete else "An incomplete copy of 300-VW: scores are not comparable")
    print(f"Tracker: {name}\nTrained on: {credit or 'not stated'}")
    print(f"AUC is cut off at an error of {FAILURE_THRESHOLD / 100}. A lost frame is a failure.")
    print_row("", (f"category {number}" for number in CATEGORIES))
    print_row("videos", (f"{len(g)} of {len(c)}" for g, c in zip(groups, categories, strict=True)))
    print_row("frames", (sum(len(result.frames) for result in group) for group in groups))
    for subset in filter(pool_errors(results).__contains__, ("66 points", "49 points")):
        errors = [pool_errors(group).get(subset, np.empty(0)) for group in groups]
        scores = [compute_score(values) if len(values) else None for values in errors]
        print_row(f"failed %, {subset}", (f"{s.failed:.2f}" if s else "-" for s in scores))
        print_row(f"AUC, {subset}", (f"{s.auc:.4f}" if s else "-" for s in scores))
    for method, aucs in _TABLE_1.items():
        print_row(f"  Table 1: {method}", (f"{auc:.4f}" for auc in aucs))
    restarts = [result.restarts for result in results if result.restarts is not None]
    rate = f"{100 * sum(restarts) / sum(len(result.frames) for result in results):.2f}%"
    print(f"Re-initialised in {rate if restarts else 'an unknown share'} of frames (iCCR: 0.34%)")


def _list_video_names() -> list[str]:
    return " ".join(CATEGORIES.values()).split()
