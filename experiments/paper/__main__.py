"""Rerun the paper's studies: python experiments/paper DATA OUT [STUDY...]

DATA contains faces/train, clips and moving. Each study writes a table to OUT, and some a figure.
"""

from pathlib import Path
from typing import Annotated

import costs
import on_stills
import on_video
import typer
from context import StudyContext

STUDIES = {
    "taylor": on_stills.measure_taylor_error,
    "regression": on_stills.compare_regressors,
    "methods": on_video.compare_methods,
    "correlation": on_video.ablate_correlation,
    "lambdas": on_video.sweep_lambdas,
    "jacobians": on_video.compare_jacobians,
    "departures": on_video.ablate_departures,
    "retraining": on_video.compare_retraining,
    "training-cost": costs.measure_training_cost,
    "update-cost": costs.measure_update_cost,
    "preset": costs.compare_presets,
}


def main(
    data_directory: Path,
    output_directory: Path,
    studies: Annotated[list[str] | None, typer.Argument(help=", ".join(STUDIES))] = None,
) -> None:
    if unknown := sorted(set(studies or ()) - set(STUDIES)):
        raise typer.BadParameter(f"unknown studies {unknown}: expected any of {', '.join(STUDIES)}")
    context = StudyContext(data_directory, output_directory)
    for name in studies or STUDIES:
        table = STUDIES[name](context)
        (output_directory / f"{name}.md").write_text(table, "utf-8")
        print(f"{name}\n\n{table}", flush=True)


if __name__ == "__main__":
    typer.run(main)
