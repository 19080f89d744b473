"""`lymphplanner audit`: `review` for each row of a table, whose columns are its options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lymphplanner.cli.case_options import CaseOptions
from lymphplanner.cli.common import (
    Overwrite,
    create_progress_printer,
    create_typer_app,
    print_status,
)
from lymphplanner.cli.plan import build_plan_request
from lymphplanner.errors import InputError
from lymphplanner.planning.structures.structure import Role
from lymphplanner.storage.tables import parse_flag, parse_number
from lymphplanner.workflows.review import ReviewRequest, parse_ctvs
from lymphplanner.workflows.review_audit import AUDIT_FILE_NAME, read_audit_table, run_audit

_TEXT_OPTIONS = ("site", "t_stage", "side", "p16", "modality", "n_stage")
_BURDEN_OPTIONS = ("left_nodes", "right_nodes")
_LIST_OPTIONS = ("positive", "equivocal", "not_assessed", "condition", "dissected", "nodes")
_FLAG_OPTIONS = ("crosses_midline", "post_operative")
_OTHER_COLUMNS = ("edition", "dose", "rtplan", "ctv", "series", "nodal_gtv", "primary_gtv")

app = create_typer_app()


@app.command()
def write_audit(
    table: Annotated[
        Path,
        Argument(
            metavar="TABLE",
            help="A CSV or xlsx file with the columns patient, ct, structures, site, t-stage, side "
            "and positive, and optionally dose, ctv and the other clinical options of `review`.",
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", help="The folder to write.", metavar="DIR")],
    model: Annotated[str | None, Option(help="Another network, by its name or folder.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Review many patients, and write a table with one row for each."""
    columns = (*_TEXT_OPTIONS, *_BURDEN_OPTIONS, *_LIST_OPTIONS, *_FLAG_OPTIONS, *_OTHER_COLUMNS)
    rows = read_audit_table(table, columns)
    failure_count = run_audit(
        rows,
        lambda cells: _build_request(cells, table.parent, model),
        output,
        create_progress_printer(),
        print_status,
        overwrite=overwrite,
    )
    table_path = output / AUDIT_FILE_NAME
    print(f"Reviewed {len(rows) - failure_count} of {len(rows)} patients. Wrote {table_path}")
    if failure_count:
        raise InputError(f"{failure_count} failed: see the error column.", path=table_path)


def _build_request(cells: Mapping[str, str], directory: Path, model: str | None) -> ReviewRequest:
    """Convert one row's `cells`, whose paths are relative to `directory`."""
    values: dict[str, Any] = {k: cells[k] for k in (*_TEXT_OPTIONS, *_BURDEN_OPTIONS) if k in cells}
    values |= {key: [cells[key]] for key in _LIST_OPTIONS if key in cells}
    values |= {key: parse_flag(cells[key]) for key in _FLAG_OPTIONS if key in cells}
    if edition := parse_number(cells.get("edition", "")):
        values["edition"] = int(edition)
    paths = {k: directory / cells[k] for k in ("ct", "structures", "dose", "rtplan") if k in cells}
    roi_names_by_role = {
        role: [name for name in cells.get(key, "").split(";") if name.strip()]
        for role, key in ((Role.NODAL_GTV, "nodal_gtv"), (Role.PRIMARY_GTV, "primary_gtv"))
    }
    case_request = build_plan_request(
        CaseOptions(**values),
        paths["ct"],
        cells.get("series"),
        paths["structures"],
        roi_names_by_role,
        model,
    )
    ctvs = parse_ctvs(cells.get("ctv", "").split(";"))
    return ReviewRequest(case_request, ctvs, paths.get("dose"), paths.get("rtplan"))
