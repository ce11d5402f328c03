"""Fig. 4, 7 and 8, Table 1, the Jacobians, and an ablation of each departure from the paper."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax.numpy as jnp
from baselines import IncrementalSdm, train_sdm
from context import TEST_SETS, Run, StudyContext
from figures import save_curves
from tables import SCORE_COLUMNS, concatenate_errors, format_gains, format_scores, format_table

import ccr_jax as ccr
from ccr_jax.core.regression.continuous import SufficientStatistics
from ccr_jax.core.scheme import FAILURE_THRESHOLD
from ccr_jax.evaluation.metrics import compute_score


def _replace_adaptation(model: ccr.Model, **overrides: Any) -> ccr.Model:
    return replace(model, adaptation=replace(model.adaptation, **overrides))


def _plot_runs(context: StudyContext, file_name: str, runs: dict[str, Run]) -> None:
    panels = {
        test_set: {label: concatenate_errors(run, test_set) for label, run in runs.items()}
        for test_set in TEST_SETS
    }
    path = context.output_directory / file_name
    save_curves(path, panels, "49-point error (%)", FAILURE_THRESHOLD)


def compare_methods(context: StudyContext) -> str:
    """Fig. 8 and Table 1: SDM and CCR, without and with incremental updates."""

    @cache
    def train_sdm_model(is_parallel: bool) -> ccr.Model:
        settings, ccr_levels = context.settings, context.reference_model.levels
        motion = context.compute_training_motion(settings)
        levels = train_sdm(context.sampler, ccr_levels, motion, settings, is_parallel)
        return replace(context.hog, levels=levels)

    def train_incremental_sdm() -> ccr.Model:
        return _replace_adaptation(train_sdm_model(True), rule=IncrementalSdm())

    runs = {
        name: context.evaluate_model(name, partial(train_sdm_model, is_parallel), adapt=False)
        for name, is_parallel in (("SDM", False), ("parallel SDM", True))
    } | {
        "incremental SDM": context.evaluate_model("iSDM", train_incremental_sdm),
        "CCR": context.evaluate_reference(adapt=False),
        "iCCR": context.evaluate_reference(),
    }
    _plot_runs(context, "fig8.png", runs)
    rows = [[name, *format_scores(run)] for name, run in runs.items()]
    pairs = [("CCR", "SDM"), ("CCR", "parallel SDM"), ("iCCR", "CCR"), ("iCCR", "incremental SDM")]
    comparisons = {f"{name} over {base}": (runs[name], runs[base]) for name, base in pairs}
    scores = format_table(["", *SCORE_COLUMNS], rows)
    return scores + "\n" + format_gains("gain in AUC", comparisons)


def ablate_correlation(context: StudyContext) -> str:
    """Fig. 4: full displacement covariances against diagonal ones."""
    train_uncorrelated = partial(context.train_variant, correlated=False)
    uncorrelated = context.evaluate_model("uncorrelated", train_uncorrelated, adapt=False)
    correlated = context.evaluate_reference(adapt=False)
    _plot_runs(context, "fig4.png", {"correlated": correlated, "uncorrelated": uncorrelated})
    return format_gains("gain in AUC", {"correlated over uncorrelated": (correlated, uncorrelated)})


def sweep_lambdas(context: StudyContext) -> str:
    """Fig. 7: multiples of λ. It reads test videos, so it must never be used to set a default."""

    def scale_lambdas(factor: float) -> ccr.Model:
        model = context.reference_model
        return _replace_adaptation(model, lambdas=factor * model.adaptation.lambdas)

    runs = {}
    for factor in (0.01, 0.1, 1, 10):
        name = "iCCR" if factor == 1 else f"lambda {factor}"
        runs[f"λ times {factor}"] = context.evaluate_model(name, partial(scale_lambdas, factor))
    runs["no updates"] = context.evaluate_reference(adapt=False)
    runs["oracle"] = {
        test_set: [
            max(candidates, key=lambda clip: compute_score(clip[0]).auc)
            for candidates in zip(*(run[test_set] for run in runs.values()), strict=True)
        ]
        for test_set in TEST_SETS
    }
    _plot_runs(context, "fig7.png", runs)
    baseline = runs.pop("λ times 1")
    comparisons = {label: (run, baseline) for label, run in runs.items()}
    return format_gains("gain in AUC over the default λ", comparisons)


def compare_jacobians(context: StudyContext) -> str:
    """Central differences against the exact derivatives of `jax.jvp`."""

    def train_with_jvp() -> ccr.Model:
        levels = tuple(replace(level, step=None) for level in context.settings.levels)
        level_moments = context.sum_level_moments(context.sampler, levels)
        return context.train_variant(level_moments=level_moments, levels=levels)

    runs = context.evaluate_reference(), context.evaluate_model("jvp", train_with_jvp)
    return format_gains("gain in AUC", {"finite differences over `jvp`": runs})


def ablate_departures(context: StudyContext) -> str:
    """Revert one departure from the paper at a time."""

    def train_without_augmentation() -> ccr.Model:
        faces, levels = context.training_faces, context.settings.levels
        sampler = context.make_sampler(faces, 2 * len(faces), 0.0)
        return context.train_variant(sampler, context.sum_level_moments(sampler, levels))

    def train_with_modes(mode_counts: tuple[int | None, ...]) -> ccr.Model:
        pairs = zip(context.settings.levels, mode_counts, strict=True)
        levels = tuple(replace(level, modes=mode_count) for level, mode_count in pairs)
        return context.train_variant(levels=levels)

    ablations: dict[str, Callable[[], ccr.Model]] = {
        "shape prior": partial(context.train_variant, shape_prior=False),
        "augmentation": train_without_augmentation,
        "50 modes, not 20": partial(train_with_modes, (0, 20, 20)),
        "a rigid first level": partial(train_with_modes, (None, None, None)),
        "jolts in the motion": partial(context.train_variant, jolt=0.0),
        "dropping the worst fits": partial(context.train_variant, converged=1.0),
        "momentum": lambda: replace(context.reference_model, momentum=0.0),
        "a fine level that does not adapt": lambda: _replace_adaptation(
            context.reference_model, dimensions=(128, 128, 128)
        ),
        "forgetting": lambda: _replace_adaptation(context.reference_model, keep=jnp.float32(1)),
    }
    comparisons = {
        name: (context.evaluate_reference(), context.evaluate_model(name, make_model))
        for name, make_model in ablations.items()
    }
    return format_gains("gain in AUC from", comparisons)


def compare_retraining(context: StudyContext) -> str:
    """Statistics propagated through the linearised model, against Algorithm 1."""

    def retrain_reference() -> ccr.Model:
        settings = context.settings
        statistics = SufficientStatistics(
            tuple(moments for _, moments in context.level_moments),
            context.measured_motion,
            settings.motion_gain,
            settings.jolt,
            settings.regulariser,
        )
        return ccr.retrain(context.reference_model, statistics)

    runs = context.evaluate_model("retrained", retrain_reference), context.evaluate_reference()
    return format_gains("gain in AUC", {"`retrain` over Algorithm 1": runs})
