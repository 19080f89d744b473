"""Review one patient's structure set and dose from files, and write the results."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from lymphplanner.dicom.rtdose import PlanDose, read_rtdose
from lymphplanner.errors import InputError
from lymphplanner.planning.case import Case
from lymphplanner.planning.review.analysis import review_case
from lymphplanner.planning.review.ctv_selection import resolve_ctvs
from lymphplanner.planning.review.result import Review
from lymphplanner.planning.review.summary import build_review_summary
from lymphplanner.planning.selection.combinations import DEFAULT
from lymphplanner.progress import Progress
from lymphplanner.storage.atomic import write_directory_atomically
from lymphplanner.workflows.plan import PlanRequest, build_case

REVIEW_FILE_NAMES = "review.json", "review.pdf"


@dataclass(frozen=True)
class ReviewRequest:
    case_request: PlanRequest
    """The CT, the structure set and the clinical data."""
    ctvs: Mapping[str, float | None] | None = None
    """As for `review_case`."""
    dose_path: Path | None = None
    rtplan_path: Path | None = None


def parse_ctvs(texts: Iterable[str]) -> dict[str, float | None] | None:
    """Parse each of `texts` as `NAME` or `NAME=GY`; return None if there are none.

    Raises `InputError` for a dose that is not a number.
    """
    ctvs: dict[str, float | None] = {}
    for text in filter(str.strip, texts):
        name, separator, dose = text.rpartition("=")
        number = re.fullmatch(r"(?i)\s*(\d+(?:[.,]\d+)?)\s*(?:gy)?\s*", dose)
        if separator and number is None:
            raise InputError(f"{text!r} has no dose in Gy.", advice="Write it as CTV1=70.")
        ctvs[(name or text).strip()] = (
            float(number[1].replace(",", ".")) if separator and number else None
        )
    return ctvs or None


def run_review(
    request: ReviewRequest, progress: Progress, report_status: Callable[[str], None]
) -> Review:
    """Read, segment and review the patient of `request`. Notes go to `report_status`.

    Raises `InputError` for invalid input; for the CTVs and the dose, before the segmentation.
    """
    if request.rtplan_path and not request.dose_path:
        raise InputError("An RTPLAN is used only with its dose.", path=request.rtplan_path)
    dose: PlanDose | None = None

    def read_inputs(case: Case) -> None:
        nonlocal dose
        resolve_ctvs(case.snapshot(), request.ctvs)
        if request.dose_path:
            dose = read_rtdose(request.dose_path, case.ct, request.rtplan_path)

    # An explicit selection lets a site without a guideline be reviewed on its positive levels.
    case_request = replace(
        request.case_request, selection=request.case_request.selection or DEFAULT
    )
    case = build_case(case_request, progress, report_status, read_inputs)
    return review_case(case, request.ctvs, dose)


def write_review_files(
    review: Review, output_directory: Path | str, *, overwrite: bool = False
) -> None:
    """Write review.json and review.pdf for `review` to `output_directory`, or neither.

    Raises `OutputError` if a write fails, or if a file exists and `overwrite` is false.
    """
    from lymphplanner.reports.review_report import write_review_report

    with write_directory_atomically(Path(output_directory), overwrite=overwrite) as directory:
        summary_path, report_path = (directory / name for name in REVIEW_FILE_NAMES)
        text = json.dumps(build_review_summary(review), indent=1)
        summary_path.write_text(f"{text}\n", encoding="utf-8")
        write_review_report(report_path, review)
