"""`lymphplanner fit`."""

from pathlib import Path
from typing import Annotated

import typer

from lymphplanner.cli import cohort_options as options
from lymphplanner.cli.common import Overwrite, create_progress_printer, create_typer_app

app = create_typer_app()


@app.command()
def fit_risk_model(
    cohorts: options.Cohorts,
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder for the bundle.")],
    name: Annotated[str | None, typer.Option(help="Shown in the window and in reports.")] = None,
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
    max_steps: Annotated[int, typer.Option(min=1, max=40_000, help="Per chain.")] = 20_000,
    plots: Annotated[bool, typer.Option(help="Draw the diagnostic plots.")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Fit a risk model to your own patients."""
    from lymphplanner.risk.inference import SamplingSettings
    from lymphplanner.workflows.risk_fitting import fit_cohorts

    outcome = fit_cohorts(
        cohorts,
        output,
        variant=options.parse_variant(
            kind, pooling, components, graph, three_states, by_t_category, noisy, accuracy, choose
        ),
        name=name,
        sampling=SamplingSettings(max_steps=max_steps, seed=seed),
        plots=plots,
        overwrite=overwrite,
        progress=create_progress_printer(),
    )
    print(outcome.format_text())
    print(f"Wrote {output}. Use it with --risk-model.")
