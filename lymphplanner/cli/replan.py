"""`lymphplanner replan`: propagate a saved case to a new CT, and print what changed."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lymphplanner.cli.common import (
    Overwrite,
    SeriesUid,
    create_progress_printer,
    create_typer_app,
    print_status,
    print_warning,
)
from lymphplanner.dicom.ct import open_ct
from lymphplanner.errors import InputError, OutputError
from lymphplanner.planning.case import Case
from lymphplanner.planning.replan.changes import CHANGE_HEADERS
from lymphplanner.workflows.export import PLAN_FILE_NAMES, write_plan_files
from lymphplanner.workflows.plan import validate_plan_paths
from lymphplanner.workflows.replan import PoorRegistrationError, prepare_replan

app = create_typer_app()


@app.command()
def write_replan(
    case_file: Annotated[Path, Argument(help="A saved case.", metavar="CASE_FILE")],
    ct: Annotated[Path, Argument(help="The new CT: a DICOM directory or zip.", metavar="CT")],
    output: Annotated[
        Path, Option("--output", "-o", help="The directory to write.", metavar="DIR")
    ],
    series: SeriesUid = None,
    previous_ct: Annotated[
        Path | None, Option(metavar="CT", help="The case's own CT, if it was moved.")
    ] = None,
    accept_poor_registration: Annotated[
        bool, Option("--accept-poor-registration", help="Continue, with a warning in the report.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw the levels on a new CT, propagate the case to it, and write what `plan` writes."""
    if case_file.resolve() in ((output / name).resolve() for name in PLAN_FILE_NAMES):
        cause = "The output would replace the earlier case."
        raise OutputError(cause, path=case_file, advice="Choose another directory.")
    validate_plan_paths(ct, output, overwrite=overwrite)
    progress = create_progress_printer()
    previous = Case.open(case_file, previous_ct, progress)
    if previous.suggestion is None:
        raise InputError("This case states no tumour or no findings.", path=case_file)
    replan = prepare_replan(previous, open_ct(ct, series, progress), progress)
    try:
        case = replan.accept_registration(allow_poor=accept_poor_registration)
    except PoorRegistrationError as error:
        advice = f"{error.advice} --accept-poor-registration uses it nevertheless."
        raise InputError(error.cause, path=ct, advice=advice) from None
    result = write_plan_files(case, output, progress, print_status, overwrite=overwrite)
    for warning in (*previous.warnings, *result.warnings):
        print_warning(warning)
    print(f"Registration. {replan.registration.quality.format_summary()}")
    for name, *numbers, direction, origin in (
        CHANGE_HEADERS,
        *(change.format_cells() for change in replan.changes),
    ):
        print(f"{name:<17}{''.join(f'{cell:>11}' for cell in numbers)}  {direction:<11}{origin}")
    print(f"Wrote {', '.join(PLAN_FILE_NAMES)} in {output}")
