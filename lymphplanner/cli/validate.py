"""`lymphplanner validate`."""

from pathlib import Path
from typing import Annotated

import typer

from lymphplanner.cli import cohort_options as options
from lymphplanner.cli.common import AsJson, Overwrite, create_progress_printer, create_typer_app
from lymphplanner.errors import InputError

app = create_typer_app()


@app.command()
def validate_risk_model(
    cohorts: options.Cohorts,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A folder for the figures and plots.")
    ] = None,
    risk_model: Annotated[
        str | None,
        typer.Option(metavar="DIR|bundled", help="Check this model, in place of cross-validating."),
    ] = None,
    kind: options.KindOption = options.DEFAULT.spread.model.kind,
    pooling: options.PoolingOption = options.DEFAULT.spread.pooling,
    components: options.Components = None,
    graph: options.GraphOption = options.DEFAULT_GRAPH,
    three_states: options.ThreeStates = False,
    by_t_category: options.ByTCategory = False,
    noisy: options.Noisy = False,
    accuracy: options.AccuracyOption = options.DEFAULT.learning,
    choose: options.Choose = False,
    seed: options.Seed = 0,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Compare predicted occult risk with the pathology of held-out patients."""
    from lymphplanner.risk.bundle import load_risk_model
    from lymphplanner.workflows.risk_fitting import validate_cohorts

    variant = options.parse_variant(
        kind, pooling, components, graph, three_states, by_t_category, noisy, accuracy, choose
    )
    model = None
    if risk_model is not None:
        if variant != options.DEFAULT:
            raise InputError("--risk-model is a finished model, so no option can change it.")
        model = load_risk_model(None if risk_model == "bundled" else risk_model)
    outcome = validate_cohorts(
        cohorts,
        output,
        variant=variant,
        model=model,
        seed=seed,
        overwrite=overwrite,
        progress=create_progress_printer(),
    )
    print(outcome.format_json() if as_json else outcome.format_text())
