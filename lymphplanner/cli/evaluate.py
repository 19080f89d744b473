"""`lymphplanner evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from lymphplanner.cli import dataset_options as options
from lymphplanner.cli.common import (
    Overwrite,
    create_progress_printer,
    create_typer_app,
    print_status,
)
from lymphplanner.errors import InputError

app = create_typer_app()


@app.command()
def evaluate_contours(
    dataset: options.DatasetPath,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A folder for the CSV files and the PDF.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A bundle, in place of the network in use.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A second set of contours, not a network.")
    ] = None,
    mapping: options.MappingPath = None,
    propose: options.Propose = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure a network, or a second set of contours, against your own contours."""
    from lymphplanner.commissioning.job import evaluate_into
    from lymphplanner.commissioning.results import (
        REPORT_FILE,
        collect_case_notes,
        format_evaluation,
    )

    if model and against:
        raise InputError("Give --model or --against, not both.")
    output_directory = propose or options.require_output_directory(output)
    reference = options.load_dataset(dataset, mapping)
    comparison = options.load_dataset(against, mapping, reference) if against else None
    if propose:
        options.write_proposal(propose, reference, comparison, overwrite=overwrite)
        return
    evaluation = evaluate_into(
        output_directory,
        reference,
        comparison or model,
        overwrite=overwrite,
        progress=create_progress_printer(),
    )
    print(format_evaluation(evaluation))
    for remark in collect_case_notes(evaluation):
        print_status(f"Check: {remark}")
    for failure in evaluation.failures:
        print_status(f"Not scored: {failure.name}: {failure.cause}")
    print_status(f"The report is {output_directory / REPORT_FILE}")
