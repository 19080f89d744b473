"""Review the patients of a table, and write one row of results for each."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from lymphplanner.anatomy.levels import PREDICTED_LEVELS
from lymphplanner.errors import InputError, LymphPlannerError
from lymphplanner.memory import convert_memory_error
from lymphplanner.planning.review.result import FindingKind, Review
from lymphplanner.progress import Progress
from lymphplanner.storage.atomic import validate_output_paths
from lymphplanner.storage.tables import is_blank, read_table, write_csv
from lymphplanner.workflows.review import (
    REVIEW_FILE_NAMES,
    ReviewRequest,
    run_review,
    write_review_files,
)

AUDIT_FILE_NAME = "audit.csv"
MAX_PATIENTS = 5_000
_REQUIRED_COLUMNS = {
    "patient": ("id", "patient id", "case"),
    "ct": ("ct path",),
    "structures": ("rtstruct", "rs", "structure set"),
    "site": ("subsite",),
    "t_stage": ("t", "t category"),
    "side": ("laterality",),
    "positive": ("positive levels",),
}
_RESULT_COLUMNS = (
    "patient",
    "error",
    "ctvs",
    "alarm_count",
    *(kind.value.replace("-", "_") for kind in FindingKind),
    "residual_by_ctvs",
    "residual_by_dose",
    "notes",
    *(f"{key}_{level}" for key in ("coverage", "d95_gy") for level in PREDICTED_LEVELS),
)


@dataclass(frozen=True)
class AuditRow:
    patient: str
    cells: Mapping[str, str]
    """The non-blank cells, by column key."""

    @property
    def directory_name(self) -> str:
        return re.sub(r"[^\w-]+", "_", self.patient)[:100]


def read_audit_table(path: Path, optional_columns: Collection[str]) -> list[AuditRow]:
    """Read the patients at `path`, with those of `optional_columns` that it has.

    Raises `InputError` for a missing column, or a blank or repeated patient.
    """
    optional = dict.fromkeys(set(optional_columns) - _REQUIRED_COLUMNS.keys(), ())
    header = read_table(path).find_header(_REQUIRED_COLUMNS, optional)
    if not 0 < len(header.body) <= MAX_PATIENTS:
        cause = f"There are {len(header.body):,} patients; expected 1 to {MAX_PATIENTS:,}."
        raise InputError(cause, path=path)
    rows: dict[str, AuditRow] = {}
    for source in header.body:
        cells = {key: source.get_verbatim_cell(index) for key, index in header.columns.items()}
        row = AuditRow(cells["patient"], {k: v for k, v in cells.items() if not is_blank(v)})
        if not row.patient or row.directory_name.casefold() in rows:
            raise InputError(f"Row {source.number}: the patient is blank or repeated.", path=path)
        rows[row.directory_name.casefold()] = row
    return list(rows.values())


def run_audit(
    rows: Collection[AuditRow],
    build_request: Callable[[Mapping[str, str]], ReviewRequest],
    output_directory: Path,
    progress: Progress,
    report_status: Callable[[str], None],
    *,
    overwrite: bool,
) -> int:
    """Review each of `rows` into its own directory, write audit.csv, and return the failure count.

    `build_request` converts a row's cells. A failed patient stops no other, and its error is in
    its row. Raises `OutputError` at once if a file exists and `overwrite` is false.
    """
    table_path = output_directory / AUDIT_FILE_NAME
    paths = [output_directory / r.directory_name / name for r in rows for name in REVIEW_FILE_NAMES]
    validate_output_paths(table_path, *paths, overwrite=overwrite)
    results: list[dict[str, object]] = []
    for number, row in enumerate(rows, 1):
        report_status(f"Patient {number} of {len(rows)}")
        directory = output_directory / row.directory_name
        try:
            if missing := [key for key in _REQUIRED_COLUMNS if key not in row.cells]:
                raise InputError(f"These cells are blank: {', '.join(missing)}.")
            review = run_review(build_request(row.cells), progress, report_status)
            write_review_files(review, directory, overwrite=overwrite)
            results.append({"patient": row.patient, **_summarise_review(review)})
        except Exception as error:
            if not isinstance(reported_error := convert_memory_error(error), LymphPlannerError):
                raise
            report_status(f"Error: {reported_error}")
            results.append({"patient": row.patient, "error": str(reported_error)})
    table = ([result.get(column, "") for column in _RESULT_COLUMNS] for result in results)
    write_csv(table_path, [_RESULT_COLUMNS, *table], overwrite=overwrite)
    return sum("error" in result for result in results)


def _summarise_review(review: Review) -> dict[str, object]:
    cells: dict[str, object] = {
        "ctvs": "; ".join(ctv.name for ctv in review.ctvs),
        "alarm_count": len(review.alarms),
        "notes": " ".join(review.notes),
    }
    for kind in FindingKind:
        subjects = (finding.subject for finding in review.findings if finding.kind is kind)
        cells[kind.value.replace("-", "_")] = "; ".join(subjects)
    for key, estimate in (("ctvs", review.residual_by_ctvs), ("dose", review.residual_by_dose)):
        cells[f"residual_by_{key}"] = round(estimate.risk, 4) if estimate else ""
    for level, measured in review.levels.items():
        if measured.coverage is not None:
            cells[f"coverage_{level}"] = round(measured.coverage, 3)
        if measured.dvh and measured.dose_gaps is not None:
            cells[f"d95_gy_{level}"] = round(measured.dvh.compute_dose_gy(95), 1)
    return cells
