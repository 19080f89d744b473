"""The content of the plan report. resources/plan_report.typ defines its layout."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import batched
from pathlib import Path
from typing import Any

from lymphplanner import __version__
from lymphplanner.anatomy.levels import ALL_LEVELS, PREDICTED_LEVELS, Level
from lymphplanner.errors import InputError
from lymphplanner.planning.case import Case
from lymphplanner.planning.checks.runner import run_checks
from lymphplanner.planning.clinical import Intent, format_levels
from lymphplanner.planning.formatting import (
    format_estimate,
    format_level_risk,
    format_model_inputs,
    format_residual_risk,
    list_sublevel_risks,
)
from lymphplanner.planning.images.queries import describe_image
from lymphplanner.planning.parotid_doses import (
    describe_parotid_estimate,
    estimate_parotid_doses,
    format_parotid_doses,
)
from lymphplanner.planning.replan.changes import CHANGE_HEADERS, compute_changes, list_replan_notes
from lymphplanner.planning.selection.combinations import Suggestion
from lymphplanner.planning.selection.n_category import derive_n_category
from lymphplanner.planning.sign_off import standing
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.planning.structures.structure import Origin, Role
from lymphplanner.planning.target_layout import TargetGroup
from lymphplanner.reports.pdf import write_pdf
from lymphplanner.reports.plan_figures import format_hex_colour, render_key_slices, render_neck_svg
from lymphplanner.reports.risk_colours import LEGEND, get_risk_colour
from lymphplanner.risk.findings import Status

LIMITS = (
    "Decision support, not a certified medical device. The contours are drafts, and the export is "
    "UNAPPROVED until it is approved in the planning system. A risk is the chance of disease in a "
    "level for similar patients, with its 95 % interval. Volumes are areas times slice thickness, "
    "and a planning system may give others."
)


def write_report(path: Path | str, case: Case | CaseSnapshot, *, overwrite: bool = True) -> None:
    """Write the PDF report of `case` to `path`, replacing an existing file if `overwrite`.
    Thread-safe.

    Raises `InputError` if the tumour or the findings are not stated.
    """
    case = case.snapshot()
    if case.suggestion is None:
        raise InputError("A report needs the tumour, and the positive levels or none.")
    content = _build_content(case, case.suggestion)
    write_pdf(Path(path), "plan_report.typ", content, overwrite=overwrite)


def _build_content(snapshot: CaseSnapshot, suggestion: Suggestion) -> dict[str, Any]:
    patient, assessment = snapshot.ct.patient, suggestion.assessment
    options = [(option.title, option.levels) for option in suggestion.combinations.values()]
    image_names = snapshot.state.secondary_images
    signed = standing(snapshot.policy, snapshot.segmentation_model)
    return {
        "name": patient.display_name,
        "id": patient.id,
        "details": [
            ("Born", format_date(patient.birth_date)),
            ("Sex", patient.sex or "not given"),
            ("CT of", format_date(snapshot.ct.study_date)),
            ("Reviewer", snapshot.reviewer or "none named"),
        ],
        "made": f"LymphPlanner {__version__}, {datetime.now():%Y-%m-%d %H:%M}",
        "commissioned": signed.is_commissioned,
        "elective_only": bool(snapshot.positive_levels_without_gtv),
        "findings": [text[0].upper() + text[1:] for text in _list_findings(snapshot)],
        "treated": format_levels(snapshot.treated_levels)
        if snapshot.selected
        else "no elective neck",
        "without_contour": ", ".join(map(str, sorted(snapshot.selected - snapshot.treated_levels))),
        "residual": format_residual_risk(assessment, snapshot.treated_levels),
        "departures": _list_departures(snapshot),
        "neck": render_neck_svg(snapshot),
        "legend": [
            (f"{100 * risk:g}", format_hex_colour(get_risk_colour(risk))) for risk in LEGEND
        ],
        "levels": list(_build_level_rows(snapshot, suggestion)),
        "combinations": [
            (
                title,
                f"{snapshot.compute_volume_cc(levels):.0f}",
                _format_residual_risk(suggestion, levels),
                format_parotid_doses(estimate_parotid_doses(snapshot, levels)) or "none",
            )
            for title, levels in (("Selected", snapshot.treated_levels), *options)
        ],
        "slices": render_key_slices(snapshot),
        "preset": _format_preset(snapshot),
        "targets": [
            (
                format_hex_colour(ctv.colour_rgb),
                f"{ctv.dose_gy:g} Gy",
                ctv.is_final,
                f"{ctv.fraction_count} x {ctv.dose_gy / ctv.fraction_count:.2f} Gy"
                if ctv.fraction_count
                else "not set",
                ctv.description,
                *(
                    f"{snapshot.policy.get_export_name(target.name)}, "
                    f"{target.mask.volume_cc:.1f} cc{', edited' * target.is_edited}"
                    for target in (ctv, ptv)
                ),
            )
            for ctv, ptv in batched(snapshot.targets, 2, strict=True)
        ],
        "replan": _build_replan_section(snapshot),
        "sections": [
            ("Checks", [check.message for check in run_checks(snapshot)] or ["Nothing was found."]),
            ("Assumed", [*suggestion.assumed, *suggestion.notes]),
            ("Further images", [describe_image(snapshot.state, name) for name in image_names]),
            ("Contours", list(_list_contour_notes(snapshot))),
            ("Models and limits", [*_list_model_notes(snapshot, suggestion), str(signed), LIMITS]),
        ],
    }


def _build_replan_section(snapshot: CaseSnapshot) -> dict[str, Any] | None:
    if (record := snapshot.state.replan) is None:
        return None
    return {
        "date": format_date(record.previous_study_date),
        "notes": list_replan_notes(record),
        "warnings": record.warnings,
        "headers": CHANGE_HEADERS,
        "rows": [change.format_cells() for change in compute_changes(snapshot)],
    }


def _format_residual_risk(suggestion: Suggestion, levels: frozenset[Level]) -> str:
    assessment = suggestion.assessment
    if assessment is None:
        return "no risk model"
    return (
        format_estimate(assessment.residual(levels))
        if assessment.find_spared_levels(levels)
        else "no figure"
    )


def _list_departures(snapshot: CaseSnapshot) -> list[str]:
    selection = snapshot.level_selection
    groups: dict[tuple[str, str], list[Level]] = {}
    for title, levels in (
        ("Not treated", selection.omitted_levels),
        ("Added to the guideline", selection.added_levels),
    ):
        for level in sorted(levels):
            groups.setdefault((title, selection.reasons[level]), []).append(level)
    return [
        *filter(None, [selection.investigational_note]),
        *(f"{title}: {format_levels(each)} ({why})." for (title, why), each in groups.items()),
    ]


def format_date(text: str) -> str:
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text) or "not given"


def _list_findings(snapshot: CaseSnapshot) -> Iterator[str]:
    tumour_phrase, *other_phrases = snapshot.clinical.format_summary()
    tumour = snapshot.clinical.tumour
    is_lateral = tumour is not None and tumour.crosses_midline is False
    yield tumour_phrase + ", does not cross the midline" * is_lateral
    yield f"N category: {derive_n_category(snapshot.clinical)}"
    yield from other_phrases
    findings = snapshot.clinical.findings
    assert findings is not None
    if len(findings.modalities) > 1:
        for modality in findings.modalities:
            found = (k for k in ALL_LEVELS if findings.get_status(k, modality) is Status.POSITIVE)
            yield f"positive on {modality.value}: {format_levels(found)}"
    if unassessed := [k for k in PREDICTED_LEVELS if findings.get_status(k) is Status.NOT_ASSESSED]:
        yield f"not assessed: {format_levels(unassessed)}"
    for extra in findings.extras:
        yield f"{extra.name}, {extra.level}: {'positive' if extra.positive else 'negative'}"


def _build_level_rows(snapshot: CaseSnapshot, suggestion: Suggestion) -> Iterator[dict[str, Any]]:
    for level in ALL_LEVELS:
        if (
            level in PREDICTED_LEVELS
            or level in snapshot.selected | snapshot.level_selection.omitted_levels
        ):
            mask = snapshot.level_masks.get(level)
            row = {
                "level": str(level),
                "treated": level in snapshot.treated_levels,
                "dose": _format_level_dose(snapshot, level),
                "risk": format_level_risk(suggestion.assessment, level),
                "volume": "not drawn" if mask is None or mask.is_empty else f"{mask.volume_cc:.1f}",
                "reason": snapshot.reason(level),
            }
            yield row
            for name, risk in list_sublevel_risks(suggestion.assessment, level):
                yield row | {"level": name, "risk": risk, "volume": "", "reason": f"in {level}"}


def _format_level_dose(snapshot: CaseSnapshot, level: Level) -> str:
    if level not in snapshot.treated_levels:
        return "no contour" if level in snapshot.selected else "no"
    return f"{snapshot.level_doses_gy.get(level, 0):g} Gy"


def _format_preset(snapshot: CaseSnapshot) -> str:
    preset = snapshot.preset
    adjustments = snapshot.state.adjustments
    bone = "bone that the GTV does not touch" if adjustments.is_bone_invaded else "bone"
    has_primary = any(target.group is TargetGroup.PRIMARY for target in snapshot.targets)
    primary = f"The primary's margins stop at air, skin and {bone}. " * has_primary
    avoided = ", ".join(sorted(adjustments.avoided))
    return (
        f"{preset.name}. {primary}Nodal GTV + {preset.gtv_margin_mm:g} mm, or "
        f"{preset.extranodal_margin_mm:g} mm with extranodal extension. PTV: CTV + "
        f"{preset.ptv_margin_mm:g} mm, cropped {preset.skin_crop_mm:g} mm from the skin but never "
        "into the CTV."
    ) + f" The CTVs avoid {avoided}." * bool(avoided)


def _list_contour_notes(snapshot: CaseSnapshot) -> Iterator[str]:
    structures = snapshot.structures.values()
    edits = [
        f"{s.level or s.name} (+{(s.mask - predicted).volume_cc:.1f}, "
        f"-{(predicted - s.mask).volume_cc:.1f})"
        for s in structures
        if s.origin is Origin.EDITED and (predicted := s.predicted_mask)
    ]
    edits += [
        f"{t.name} (+{(t.mask - t.computed_mask).volume_cc:.1f}, "
        f"-{(t.computed_mask - t.mask).volume_cc:.1f})"
        for t in snapshot.targets
        if t.is_edited
    ]
    yield f"Edited (cc added, removed): {', '.join(edits)}." if edits else "Edited: none."
    if manual_names := [s.name for s in structures if s.origin is Origin.MANUAL]:
        yield f"Drawn by hand: {', '.join(manual_names)}."
    yield f"Reviewed: {format_levels(s.level for s in structures if s.level and s.reviewed)}."
    lesions = [lesion for lesion in snapshot.lesions if lesion.is_confirmed]
    for role in (Role.PRIMARY_GTV, Role.NODAL_GTV):
        found = "; ".join(
            f"{x.name}, {snapshot.structures[x.source].origin.value} {x.format_summary()}"
            for x in lesions
            if x.role is role
        )
        yield f"The {role.value}: {found or 'absent'}."
    is_operated = snapshot.clinical.intent is Intent.POST_OPERATIVE
    for role in (Role.PRIMARY_CTV, Role.BED):
        present = (s for s in structures if s.role is role and not s.mask.is_empty)
        found = "; ".join(f"{s.name}, {s.origin.value}, {s.mask.volume_cc:.1f} cc" for s in present)
        if found or (is_operated and role is Role.BED):
            yield f"The {role.value}: {found or 'absent'}."
    if imported_count := sum(s.read_only and s.exported for s in structures):
        yield f"Imported structures carried unchanged into the export: {imported_count}."


def _list_model_notes(snapshot: CaseSnapshot, suggestion: Suggestion) -> Iterator[str]:
    policy = snapshot.policy
    if network := snapshot.segmentation_model:
        yield (
            f"Network: {network.name} ({network.sha256[:12]}). "
            f"Trained on: {network.trained_on} {network.accuracy}"
        )
    if assessment := suggestion.assessment:
        model, limits = policy.risk_model, policy.thresholds
        yield (
            f"Risk model: {model.name} ({model.sha256[:12]}), with {assessment.patients} patients "
            f"of this subsite. Thresholds: {100 * limits.level:g} % per level, "
            f"{100 * limits.residual:g} % for the untreated neck. "
            f"{format_model_inputs(assessment)} "
            f"{model.calibration.summary if model.calibration else 'It has no calibration.'}"
        )
    yield describe_parotid_estimate(snapshot)
    yield f"Protocol: {policy.protocol.name} ({policy.protocol.sha256[:12]})."
