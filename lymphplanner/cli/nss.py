"""`lymphplanner nss`: the nodal staging score of one patient, and its fit to a cohort."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lymphplanner.anatomy.tumour import parse_t_category
from lymphplanner.cli.common import AsJson, Overwrite, create_typer_app, parse_probability
from lymphplanner.errors import InputError
from lymphplanner.nodes.staging.model import ALL_STAGES, THRESHOLD, Method
from lymphplanner.nodes.staging.parameter_sets import (
    SITES,
    bundled_staging_model,
    load_staging_model,
)
from lymphplanner.reports.staging import RESULT_FILE_NAMES, fit_table, format_score_lines
from lymphplanner.storage.atomic import validate_output_paths

app = create_typer_app()

Threshold = Annotated[str | None, Option(metavar="RISK", help="Such as 0.1 or 10%; else 5%.")]


@app.callback(invoke_without_command=True)
def print_score(
    context: typer.Context,
    site: Annotated[str | None, Option(help=f"{', '.join(SITES)}.")] = None,
    model: Annotated[Path | None, Option(help="Instead, a folder from `nss fit`.")] = None,
    t_stage: Annotated[str | None, Option(metavar="0-4|all", help="The T category.")] = None,
    examined: Annotated[int | None, Option(help="The nodes examined, all negative.")] = None,
    threshold: Threshold = None,
    as_json: AsJson = False,
) -> None:
    """How far a negative dissection can be trusted."""
    if context.invoked_subcommand:
        if any((site, model, t_stage, examined, threshold, as_json)):
            raise InputError("Options go after `fit`.", advice="See `lymphplanner nss fit --help`.")
        return
    if (site is None) == (model is None) or t_stage is None or examined is None:
        advice = "For example: lymphplanner nss --site corpus --t-stage 2 --examined 11"
        raise InputError("Give --site or --model, and --t-stage and --examined.", advice=advice)
    staging_model = load_staging_model(model) if model else bundled_staging_model(site or "")
    stage = ALL_STAGES if t_stage.casefold() == ALL_STAGES else parse_t_category(t_stage)
    result = staging_model.score(stage, examined, parse_probability(threshold, THRESHOLD))
    if as_json:
        source = {"parameters": staging_model.name, "caution": staging_model.caution}
        print(json.dumps({**asdict(result), **source}, indent=2))
    else:
        print(
            "\n".join(
                [*format_score_lines(result), "", staging_model.description, staging_model.caution]
            )
        )


@app.command("fit")
def fit_score(
    table: Annotated[Path, Argument(help="CSV or xlsx: examined, positive and t_stage.")],
    output: Annotated[
        Path | None, Option("-o", "--output", help="A folder for the parameters and the plots.")
    ] = None,
    method: Annotated[
        Method, Option(help="The published one understates misses.", case_sensitive=False)
    ] = Method.TRUNCATED,
    threshold: Threshold = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Fit the score to your own patients."""
    if output:
        validate_output_paths(*(output / name for name in RESULT_FILE_NAMES), overwrite=overwrite)
    result = fit_table(table, threshold=parse_probability(threshold, THRESHOLD), method=method)
    if output:
        result.write(output, overwrite=overwrite)
    print(json.dumps(result.as_json(), indent=2) if as_json else result.as_text())
