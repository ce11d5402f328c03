"""`ccr evaluate`: the scores of a model, or of saved predictions."""

from ccr_jax.lazy_imports import __lazy_modules__

import csv
import logging
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Exit, Option

from ccr_jax.cli import options as opt
from ccr_jax.defaults import DEFAULT_MODEL
from ccr_jax.evaluation.benchmark_300vw import is_300vw, print_benchmark, read_benchmark
from ccr_jax.evaluation.metrics import PLOT_SUFFIXES, compute_score, plot_distributions
from ccr_jax.evaluation.scoring import MediaErrors, compute_errors, pool_errors, read_labels
from ccr_jax.io.atomic import check_file_name, open_text_writer
from ccr_jax.io.ownership import Job
from ccr_jax.io.paths import describe_skipped, find_files, list_skipped
from ccr_jax.outputs.tables import TABLE_SUFFIXES, escape_formula
from ccr_jax.serialization.checkpoints import load_checkpoint

logger = logging.getLogger(__name__)


def run_command(
    root: Annotated[Path, Argument(help="Labelled images or videos, or a copy of 300-VW.")],
    model_name: opt.ModelName = DEFAULT_MODEL,
    adapt: opt.Adapt = True,
    predictions: Annotated[Path | None, Option(help="Score these .csv or .pts files.")] = None,
    plot: Annotated[Path | None, Option(help="Write the cumulative error plot here.")] = None,
    errors: Annotated[Path | None, Option(help="Write each frame's errors to this CSV.")] = None,
    protocol: Annotated[Path | None, Option(help="300-VW's excluded frames, as JSON.")] = None,
    overwrite: opt.Overwrite = False,
    _list_skipped: opt.ListSkipped = False,
) -> None:
    """Measure accuracy against labels: NME, AUC and failure rate."""
    is_benchmark = protocol is not None or is_300vw(root)
    labels, problems = read_benchmark(root, protocol) if is_benchmark else (read_labels(root), [])
    inputs = [*labels, *(path for path, _ in labels.values())]
    inputs += find_files(predictions, {".csv", ".pts"}) if predictions else []
    if plot is not None:
        check_file_name(plot, "a plot", PLOT_SUFFIXES)
    if errors is not None:
        check_file_name(errors, "a table", TABLE_SUFFIXES)
    job = Job("evaluate", [root, *filter(None, [predictions])], overwrite)
    inputs.append(protocol or root / "protocol.json")
    outputs = list(filter(None, [plot, errors]))
    job.check_outputs(outputs, inputs)
    note = describe_skipped(list_skipped([root], [*inputs, *outputs]))
    source, about = (predictions, {}) if predictions else load_checkpoint(model_name)
    results = compute_errors(root, labels, source, adapt=adapt, backwards=not is_benchmark)

    if is_benchmark:
        name = f"predictions in {predictions}" if predictions else model_name
        name += ", not adapting" * (not adapt)
        print_benchmark(results, name, about.get("credit", ""), not problems)
    else:
        print(f"{'':10}{'faces':>8}{'found %':>9}{'NME %':>8}{'AUC@8':>8}{'failed %':>10}")
        for name, values in pool_errors(results).items():
            found, nme, auc, failed = compute_score(values)
            print(f"{name:10}{len(values):8}{found:9.1f}{nme:8.2f}{auc:8.3f}{failed:10.1f}")
    if plot is not None:
        plot_distributions(pool_errors(results), plot, job)
    if errors is not None:
        _write_errors(results, root, errors, job)
    if note:
        logger.info("%s: %d images or videos scored%s", root, len(results), note)
    for problem in problems:
        logger.error("%s: an incomplete copy of 300-VW: %s", root, problem)
    raise Exit(bool(problems))


def _write_errors(results: "list[MediaErrors]", root: Path, path: Path, job: "Job") -> None:
    subsets = list(pool_errors(results))
    with open_text_writer(path, job) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["file", "frame", *(f"error_{subset.split()[0]}" for subset in subsets)])
        for media, frames, errors, _ in results:
            name = escape_formula(media.relative_to(root).as_posix())
            values = np.transpose([errors[subset] for subset in subsets]).astype(float).round(4)
            table.writerows([name, n, *row] for n, row in zip(frames, values.tolist(), strict=True))
