"""A review as JSON data, and as text that the window, the report and the command line share."""

from dataclasses import asdict
from typing import Any

from lymphplanner import __version__
from lymphplanner.dose.dvh import Dvh
from lymphplanner.planning.formatting import format_estimate, format_percent
from lymphplanner.planning.review.gaps import Gap
from lymphplanner.planning.review.result import MIN_DELIBERATE_COVERAGE, LevelReview, Review
from lymphplanner.risk.assessment import Estimate

_DVH_KEYS = ("mean_gy", "d98_gy", "d95_gy", "d50_gy", "d2_gy", "min_gy", "max_gy")
_MAX_CTV_CURVES, _MAX_LEVEL_CURVES = 3, 3


def build_review_summary(review: Review) -> dict[str, Any]:
    """Return the content of review.json for `review`."""
    snapshot, dose, model = review.snapshot, review.dose, review.snapshot.segmentation_model
    rois: dict[str, Any] = {}
    organs: dict[str, Any] = {}
    for name, structure in snapshot.structures.items():
        if structure.level is None:
            entries = organs if structure.predicted_mask is not None else rois
            key = structure.imported.name if structure.imported else name
            entries[name if key in entries else key] = {
                "volume_cc": round(structure.mask.volume_cc, 2),
                **_summarise_dvh(review, review.dvhs.get(name), not structure.mask.is_empty),
            }
    return {
        "version": __version__,
        "clinical": list(snapshot.clinical.format_summary()),
        "network": model and {"name": model.name, "sha256": model.sha256},
        "ctvs": {ctv.name: {"dose_gy": ctv.dose_gy} for ctv in review.ctvs},
        "dose": dose
        and {
            "dose_levels_gy": list(review.dose_levels_gy),
            "elective_dose_gy": review.elective_dose_gy,
            "max_gy": round(float(dose.image.values.max()), 2),
            "plan_prescriptions_gy": dose.plan and list(dose.plan.prescriptions_gy),
            "plan_fractions": dose.plan and sum(dose.plan.fraction_counts),
        },
        "findings": [
            {
                "kind": finding.kind.value,
                "is_alarm": finding.kind.is_alarm,
                "subject": finding.subject,
                "message": finding.message,
                "point_lps": finding.point_lps,
            }
            for finding in review.findings
        ],
        "residual": {
            "by_ctvs": _summarise_estimate(review.residual_by_ctvs),
            "by_dose": _summarise_estimate(review.residual_by_dose),
        },
        "levels": {str(level): _summarise_level(review, v) for level, v in review.levels.items()},
        "rois": rois,
        "organs": organs,
        "notes": list(review.notes),
        "assumed": list(snapshot.suggestion.assumed) if snapshot.suggestion else [],
    }


def format_ctvs(review: Review) -> str:
    """Format the names of the CTVs of `review`, each with its dose if that is known."""
    return ", ".join(
        ctv.name + (f" ({ctv.dose_gy:g} Gy)" if ctv.dose_gy else "") for ctv in review.ctvs
    )


def format_level_status(measured: LevelReview) -> str:
    """Return the verdict on `measured` in a word or two; empty if it is rightly untreated."""
    if measured.mask is None:
        return "no contour"
    is_mostly_covered = (measured.coverage or 0) >= MIN_DELIBERATE_COVERAGE
    if not measured.is_required:
        return "also treated" if measured.is_covered and is_mostly_covered else ""
    if measured.gaps:
        return "missed" if measured.gaps[0].border == "whole" else "partly missed"
    if measured.dose_gaps:
        return "underdosed"
    return "covered" if is_mostly_covered else "within tolerance"


def format_level_cells(review: Review, measured: LevelReview) -> list[str]:
    """Return the level, risk, need, coverage, D95, mean dose and status of `measured`."""
    is_positive = measured.level in review.snapshot.clinical.positive_levels
    risk = format_percent(measured.risk.risk) if measured.risk else "n/a"
    need = "guideline" if measured.is_in_guideline else "selected"
    return [
        str(measured.level),
        "pos." if is_positive else risk,
        ("positive" if is_positive else need) * measured.is_required,
        "" if measured.coverage is None else f"{100 * measured.coverage:.0f}",
        *format_dose_cells(measured.dvh)[:2],
        format_level_status(measured),
    ]


def format_dose_cells(dvh: Dvh | None) -> list[str]:
    """Return D95, the mean and the maximum of `dvh` in Gy, starred if it leaves the dose grid."""
    if dvh is None:
        return ["", "", ""]
    star = "*" * (dvh.outside_fraction >= 0.001)
    return [f"{value:.1f}{star}" for value in (dvh.compute_dose_gy(95), dvh.mean_gy, dvh.max_gy)]


def list_key_dvh_names(review: Review) -> list[str]:
    """Return the keys of `review.all_dvhs` to plot by default: the CTVs, the required levels with
    the lowest D95, and the predicted organs.
    """
    d95_by_name = {
        str(level): each.dvh.compute_dose_gy(95)
        for level, each in review.levels.items()
        if each.is_required and each.dvh
    }
    structures = review.snapshot.structures.values()
    names = [
        *(ctv.name for ctv in review.ctvs[:_MAX_CTV_CURVES]),
        *sorted(d95_by_name, key=d95_by_name.__getitem__)[:_MAX_LEVEL_CURVES],
        *(each.name for each in structures if each.predicted_mask and not each.level),
    ]
    return [name for name in names if review.all_dvhs.get(name)]


def list_residual_lines(review: Review) -> list[str]:
    """Return a sentence on the residual risk by the CTVs, and one by the dose if there is one."""
    if (assessment := review.assessment) is None:
        return ["Residual risk: there is no risk model for this site."]
    treated_by_title = {"by the CTVs": review.covered_levels}
    if review.dose:
        treated_by_title["as delivered"] = review.dosed_levels
    return [
        f"Residual risk {title}: {format_estimate(assessment.residual(treated))}, in {names}."
        if (names := ", ".join(map(str, assessment.find_spared_levels(treated))))
        else f"Residual risk {title}: every modelled level is treated."
        for title, treated in treated_by_title.items()
    ]


def _summarise_estimate(estimate: Estimate | None) -> dict[str, float] | None:
    return None if estimate is None else asdict(estimate)


def _summarise_level(review: Review, measured: LevelReview) -> dict[str, Any]:
    risk = _summarise_estimate(measured.risk) or dict.fromkeys(("risk", "low", "high"))
    return {
        **risk,
        "positive": measured.level in review.snapshot.clinical.positive_levels,
        "guideline": measured.is_in_guideline,
        "required": measured.is_required,
        "reason": measured.reason,
        "status": format_level_status(measured) or "untreated",
        "volume_cc": measured.mask and round(measured.mask.volume_cc, 2),
        "coverage": measured.coverage and round(measured.coverage, 4),
        "gaps": [_summarise_gap(gap) for gap in measured.gaps],
        **_summarise_dvh(review, measured.dvh, measured.mask is not None),
        "underdosed": None if measured.dose_gaps is None else bool(measured.dose_gaps),
    }


def _summarise_gap(gap: Gap) -> dict[str, Any]:
    return {
        "border": gap.border,
        "z_range_mm": gap.z_range_mm,
        "volume_cc": round(gap.mask.volume_cc, 2),
    }


def _summarise_dvh(review: Review, dvh: Dvh | None, has_contour: bool) -> dict[str, float | None]:
    if dvh is None:
        outside_fraction = 1.0 if review.dose and has_contour else None
        return {**dict.fromkeys(_DVH_KEYS), "outside_dose_grid": outside_fraction}
    values = (dvh.mean_gy, *map(dvh.compute_dose_gy, (98, 95, 50, 2)), dvh.min_gy, dvh.max_gy)
    return {
        **{key: round(value, 3) for key, value in zip(_DVH_KEYS, values, strict=True)},
        "outside_dose_grid": round(dvh.outside_fraction, 4),
    }
