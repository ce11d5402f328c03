"""The paper's claims on cost, and its preset against `hog`. Use an idle machine."""

import timeit
from collections.abc import Callable
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from baselines import PERTURBATION_COUNT, apply_equation_35, compute_sampled_covariances
from context import StudyContext
from matplotlib.figure import Figure
from tables import SCORE_COLUMNS, format_scores, format_table

import ccr_jax as ccr

_PARAMETER_COUNT, _DIMENSIONS = 24, (128, 256, 512, 1024, 2000)
_TIMED_IMAGE_COUNT, _LEVEL_COUNT = 6000, 4
_CCR_EXTRACTION_COUNT = 5  # The features, and a central difference along each axis.


def _time_fastest_call(function: Callable[[], object], repeat_count: int) -> float:
    """Return the minimum seconds of `repeat_count` calls, after one call that compiles."""
    timer = timeit.Timer(lambda: jax.block_until_ready(function()))
    return min(timer.repeat(1 + repeat_count, number=1)[1:])


def measure_training_cost(context: StudyContext) -> str:
    """Time the covariances of L = 4 levels on one set of features, as in the paper."""
    sampler = context.make_sampler(context.training_faces, _TIMED_IMAGE_COUNT, 0.0)
    level, shape = context.hog.levels[2], (_TIMED_IMAGE_COUNT, PERTURBATION_COUNT, 68, 2)
    offsets = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    ccr_seconds = _time_fastest_call(partial(sampler.sum_moments, level.reduction, level.step), 2)
    sample_level = partial(compute_sampled_covariances, sampler, level.reduction, offsets)
    sdm_seconds = _LEVEL_COUNT * _time_fastest_call(sample_level, 2)
    sdm_extraction_count = _LEVEL_COUNT * PERTURBATION_COUNT
    extraction_ratio = sdm_extraction_count / _CCR_EXTRACTION_COUNT
    return format_table(
        ["", "extractions per image", f"seconds for {_TIMED_IMAGE_COUNT} images"],
        [
            ["CCR", _CCR_EXTRACTION_COUNT, f"{ccr_seconds:.1f}"],
            ["SDM", sdm_extraction_count, f"{sdm_seconds:.1f}"],
            ["ratio", f"{extraction_ratio:.0f}", f"{sdm_seconds / ccr_seconds:.1f}"],
        ],
    )


def measure_update_cost(context: StudyContext) -> str:
    """Time the linear algebra of one level's update, without feature extraction."""
    rule, rng, moments = ccr.Woodbury(), np.random.default_rng(0), jnp.eye(_PARAMETER_COUNT + 1)
    updates = {
        "iCCR": jax.jit(lambda online, x, y: rule.update(online, ccr.Lesson(x, y, moments, 100.0))),
        "Eq. 35 as written": jax.jit(partial(apply_equation_35, as_written=True)),
        "Eq. 35 in the best order": jax.jit(apply_equation_35),
    }
    milliseconds: dict[str, list[float]] = {name: [] for name in updates}
    for dimension in _DIMENSIONS:
        online = rule.init(_PARAMETER_COUNT, dimension, jnp.float32)
        for name, update in updates.items():
            column_count = _PARAMETER_COUNT + 1 if name == "iCCR" else PERTURBATION_COUNT
            features, targets = (
                jnp.float32(rng.normal(size=(row_count, column_count)))
                for row_count in (dimension, _PARAMETER_COUNT)
            )
            seconds = _time_fastest_call(partial(update, online, features, targets), 15)
            milliseconds[name].append(1000 * seconds)
    figure = Figure(figsize=(5, 3.4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "d", "ylabel": "ms per level"})
    for name, times in milliseconds.items():
        axes.loglog(_DIMENSIONS, times, "o-", label=name)
    axes.legend()
    figure.savefig(context.output_directory / "update.png", dpi=80)
    rows = [[name, *(f"{time:.2f}" for time in times)] for name, times in milliseconds.items()]
    return format_table(["ms", *(f"d = {dimension}" for dimension in _DIMENSIONS)], rows)


def compare_presets(context: StudyContext) -> str:
    """Score and time the `paper` and `hog` presets, without and with adaptation."""

    @cache
    def load_or_train_paper_model() -> ccr.Model:
        if not (directory := context.output_directory / "paper-model").exists():
            settings, feature_map, points = ccr.PRESETS["paper"]
            dataset = context.dataset.select_points(points) if points else context.dataset
            model = ccr.train(dataset.faces, dataset.tracks, ccr.detect, settings, feature_map)
            ccr.save_model(model, directory)
        return ccr.load_model(directory)

    def format_frame_time(model: ccr.Model, adapt: bool) -> str:
        frames = context.test_clips["moving"][0][0][:40]
        state = ccr.init(model, frames[0], ccr.align(frames[0], model)[0].landmarks, adapt)
        seconds = _time_fastest_call(partial(ccr.track, model, state, jax.device_put(frames)), 3)
        return f"{1000 * seconds / len(frames):.2f}"

    rows = []
    for adapt, method in ((False, "CCR"), (True, "iCCR")):
        paper_run = context.evaluate_model(f"paper {method}", load_or_train_paper_model, adapt)
        for name, run, model in (
            ("paper", paper_run, load_or_train_paper_model()),
            ("hog", context.evaluate_reference(adapt), context.hog),
        ):
            label = f"`{name}`, {method}"
            rows.append([label, *format_scores(run), format_frame_time(model, adapt)])
    return format_table(["", *SCORE_COLUMNS, "ms/frame"], rows)
