"""Formatting of patients, dates, structures and levels for display."""

import re
from collections.abc import Container
from typing import TYPE_CHECKING

from lymphplanner.anatomy.levels import ALL_LEVELS, Level, Side
from lymphplanner.anatomy.organs import ORGAN_BY_NAME
from lymphplanner.planning.formatting import format_level_risk

if TYPE_CHECKING:
    from lymphplanner.dicom.header import Patient
    from lymphplanner.planning.case import Case
    from lymphplanner.planning.snapshot import CaseSnapshot
    from lymphplanner.planning.structures.structure import Structure
    from lymphplanner.risk.assessment import Assessment

DISCLAIMER = (
    "LymphPlanner is decision support, not a certified medical device. Its contours are drafts"
    " until a clinician has reviewed them."
)
SCREEN_SIDES = Side.RIGHT, Side.LEFT
"""The patient's sides from screen left to screen right (radiological convention)."""


def capitalize_first(text: str) -> str:
    """Upper-case the first character of `text` and, unlike `str.capitalize`, keep the rest."""
    return text[:1].upper() + text[1:]


def format_date(dicom_date: str) -> str:
    if len(dicom_date) != 8:
        return dicom_date or "undated"
    return f"{dicom_date[:4]}-{dicom_date[4:6]}-{dicom_date[6:]}"


def format_patient(patient: Patient) -> str:
    return f"{patient.display_name or 'No name'}  ·  ID {patient.id or 'none'}"


def format_structure_title(structure: Structure) -> str:
    if structure.predicted_mask is not None and structure.name in ORGAN_BY_NAME:
        return ORGAN_BY_NAME[structure.name].label
    return str(structure.level or structure.name)


def format_level_names(levels: Container[Level], side: Side | None) -> str:
    return " ".join(level.name for level in ALL_LEVELS if level.side is side and level in levels)


def get_assessment(case: Case | CaseSnapshot | None) -> Assessment | None:
    return case.suggestion.assessment if case and case.suggestion else None


def format_level_status(case: Case | CaseSnapshot, level: Level) -> str:
    """Return the name of `level` with its finding and, unless it is positive, its risk."""
    if level in case.clinical.positive_levels:
        return f"{level}: positive"
    finding = ", equivocal" if level in case.clinical.equivocal_levels else ""
    risk = f": {format_level_risk(case.suggestion.assessment, level)}" if case.suggestion else ""
    return f"{level}{finding}{risk}"


def make_file_stem(case: Case | CaseSnapshot) -> str:
    """Return the patient ID of `case` as a portable file name of at most 40 characters."""
    return re.sub(r"[^\w-]+", "_", case.ct.patient.id).strip("_-")[:40] or "no-ID"
