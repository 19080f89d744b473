"""`lymphplanner review`: parse the options into a `ReviewRequest`, and print the findings."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lymphplanner.cli.case_options import CaseOptions, add_case_options
from lymphplanner.cli.common import (
    Overwrite,
    SeriesUid,
    create_progress_printer,
    create_typer_app,
    print_status,
)
from lymphplanner.cli.plan import RoiNames, build_plan_request
from lymphplanner.planning.review.summary import format_ctvs, list_residual_lines
from lymphplanner.planning.structures.structure import Role
from lymphplanner.workflows.plan import validate_plan_paths
from lymphplanner.workflows.review import (
    REVIEW_FILE_NAMES,
    ReviewRequest,
    parse_ctvs,
    run_review,
    write_review_files,
)

app = create_typer_app()


@app.command()
@add_case_options
def write_review(
    options: CaseOptions,
    ct: Annotated[Path, Argument(help="A DICOM folder, or a zip of one.", metavar="CT")],
    structures: Annotated[Path, Option(help="The RTSTRUCT to review.", metavar="RS")],
    output: Annotated[Path, Option("--output", "-o", help="The folder to write.", metavar="DIR")],
    dose: Annotated[
        Path | None, Option(help="Its RTDOSE, or a folder with all beams' doses.", metavar="RD")
    ] = None,
    rtplan: Annotated[
        Path | None, Option(help="The RTPLAN, unless it is beside the dose or CT.", metavar="RP")
    ] = None,
    ctv: Annotated[
        list[str] | None,
        Option(help="A CTV to review; by default all that are so named.", metavar="ROI[=GY]"),
    ] = None,
    series: SeriesUid = None,
    nodal_gtv: RoiNames = None,
    primary_gtv: RoiNames = None,
    model: Annotated[str | None, Option(help="Another network, by its name or folder.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Check a structure set's CTVs, and its dose, against the guideline and each level's risk."""
    validate_plan_paths(ct, output, REVIEW_FILE_NAMES, overwrite=overwrite)
    roi_names_by_role = {Role.NODAL_GTV: nodal_gtv or (), Role.PRIMARY_GTV: primary_gtv or ()}
    case_request = build_plan_request(options, ct, series, structures, roi_names_by_role, model)
    request = ReviewRequest(case_request, parse_ctvs(ctv or ()), dose, rtplan)
    review = run_review(request, create_progress_printer(), print_status)
    write_review_files(review, output, overwrite=overwrite)
    for note in review.notes:
        print_status(f"Note: {note}")
    print(f"CTVs: {format_ctvs(review)}")
    print(*[finding.message for finding in review.findings] or ["No findings."], sep="\n")
    print(*list_residual_lines(review), sep="\n")
    print(f"Wrote {', '.join(REVIEW_FILE_NAMES)} in {output}")
