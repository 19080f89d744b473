"""Write a case's deliverables to a directory, and send its RTSTRUCT to a planning system."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from lymphplanner.planning.case import Case
from lymphplanner.planning.case_file.schemas import SUFFIX
from lymphplanner.planning.export import ExportResult
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.planning.summary import build_plan_summary
from lymphplanner.progress import Progress
from lymphplanner.settings import Peer, load_settings
from lymphplanner.storage.atomic import write_directory_atomically

PLAN_FILE_NAMES = "RS.dcm", "plan.json", "report.pdf", f"plan{SUFFIX}"


@dataclass(frozen=True)
class PlanOutput:
    summary: dict[str, Any]
    """The content of `plan.json`."""
    warnings: tuple[str, ...]
    """The distinct messages of the quality flags, the checks and the RTSTRUCT writer."""


def write_plan_files(
    case: Case,
    output_directory: Path,
    progress: Progress,
    report_status: Callable[[str], None],
    *,
    overwrite: bool,
) -> PlanOutput:
    """Write all of `PLAN_FILE_NAMES` for `case` to `output_directory`, or none on failure.

    Raise `InputError` if a check stops the export, and `OutputError` if a write fails.
    """
    from lymphplanner.reports.plan_report import write_report

    with write_directory_atomically(output_directory, overwrite=overwrite) as staging_directory:
        rtstruct_path, summary_path, report_path, case_path = (
            staging_directory / name for name in PLAN_FILE_NAMES
        )
        result = case.export(rtstruct_path, progress=progress)
        report_status("Writing the report")
        write_report(report_path, case)
        summary = build_plan_summary(case)
        summary_path.write_text(f"{json.dumps(summary, indent=1)}\n", encoding="utf-8")
        case.save(case_path)
    case.path = output_directory / case_path.name
    messages = (entry["message"] for entry in (*summary["flags"], *summary["checks"]))
    return PlanOutput(summary, tuple(dict.fromkeys((*messages, *result.warnings))))


def export_with_unique_name(
    case: Case, snapshot: CaseSnapshot, output_directory: Path, label: str, progress: Progress
) -> tuple[Path, ExportResult]:
    """Export `snapshot` of `case` as `RS_<label>_<time>.dcm`, and return its path and content.

    No other file in `output_directory` has the same stem, so a report can share it. Raises the
    errors of `Case.export`.
    """
    base = f"RS_{label}_{datetime.now():%Y%m%d-%H%M%S}"
    stems = (f"{base}-{number}" if number > 1 else base for number in count(1))
    stem = next(stem for stem in stems if not any(output_directory.glob(f"{stem}.*")))
    path = output_directory / f"{stem}.dcm"
    return path, case.export(path, progress=progress, snapshot=snapshot)


def send_structure_set(case: Case, path: Path, peer: Peer, progress: Progress) -> tuple[str, ...]:
    """Send the RTSTRUCT at `path` to `peer`, and record that in the audit trail of `case`.

    Return the peer's warnings. Raise `NetworkError` if it did not store the file.
    """
    from lymphplanner.dicom.network import send_files

    warnings = send_files([path], peer, load_settings().ae_title, progress)
    case.audit.record_action(f"Send {path.name} to {peer.name}")
    return warnings
