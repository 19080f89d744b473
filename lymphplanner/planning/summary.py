"""JSON documents for `risk --json` and `plan.json`. docs/commands.md lists the keys."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from lymphplanner import __version__
from lymphplanner.anatomy.levels import ALL_LEVELS, Level
from lymphplanner.planning.clinical import Clinical
from lymphplanner.planning.images.queries import summarise_images
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.selection.combinations import GUIDELINE, RISK_ADAPTED, Suggestion
from lymphplanner.risk.assessment import Assessment

if TYPE_CHECKING:
    from lymphplanner.planning.case import Case
    from lymphplanner.planning.snapshot import CaseSnapshot

VERSION = 1
Json = dict[str, Any]


def build_risk_summary(clinical: Clinical, suggestion: Suggestion, policy: Policy) -> Json:
    """Return the `risk --json` document for `suggestion`, computed from `clinical` and `policy`."""
    tumour, findings, assessment = clinical.tumour, clinical.findings, suggestion.assessment
    assert tumour is not None and findings is not None
    levels = {}
    for level in ALL_LEVELS:
        estimate = assessment and assessment.level(level)
        levels[str(level)] = {
            **(asdict(estimate) if estimate else dict.fromkeys(("risk", "low", "high"))),
            "validated": bool(assessment and assessment.is_validated(level)),
            "finding": findings.get_status(level).value,
        }
    combinations = {
        name: {
            **_summarise_combination(combination.levels, assessment),
            "draw_by_hand": _list_level_names(combination.manual_levels),
            "reasons": {str(level): reason for level, reason in combination.reasons.items()},
        }
        for name, combination in suggestion.combinations.items()
    }
    model, n_category = policy.risk_model, suggestion.n_category
    return {
        "version": VERSION,
        "program": f"LymphPlanner {__version__}",
        "tumour": {
            "site": tumour.site.code,
            "name": tumour.site.name,
            "t_category": tumour.t_category,
            "n_category": n_category.value,
            "p16": None if tumour.p16 is None else "positive" if tumour.p16 else "negative",
            "side": tumour.laterality.value,
            "crosses_midline": tumour.crosses_midline,
        },
        "n_category": n_category.value,
        "staging": {
            "label": n_category.label,
            "candidates": list(n_category.candidates),
            "stated": n_category.is_stated,
            "edition": n_category.edition,
        },
        "intent": clinical.intent.value,
        "positive": _list_level_names(clinical.positive_levels),
        "levels": levels,
        "sublevels": {
            str(sublevel): asdict(estimate)
            for sublevel, estimate in (assessment.sublevels.items() if assessment else ())
        },
        "combinations": {GUIDELINE: None, RISK_ADAPTED: None, **combinations},
        "consider": _list_level_names(suggestion.consider),
        "assumed": list(suggestion.assumed),
        "questions": {condition.key: condition.question for condition in suggestion.unanswered},
        "notes": list(suggestion.notes),
        "thresholds": asdict(policy.thresholds),
        "protocol": {"name": policy.protocol.name, "sha256": policy.protocol.sha256},
        "risk_model": assessment
        and {
            "name": model.name,
            "sha256": model.sha256,
            "patients": assessment.patients,
            "crossing_probability": assessment.crossing_probability,
            "unused_inputs": list(assessment.unused_inputs),
        },
    }


def build_plan_summary(case: Case | CaseSnapshot) -> Json:
    """Return the `plan.json` document for `case`, whose tumour and findings must be stated."""
    from lymphplanner.planning.checks.runner import run_checks
    from lymphplanner.planning.replan.changes import summarise_replan
    from lymphplanner.planning.sign_off import standing

    case = case.snapshot()
    suggestion = case.suggestion
    assert suggestion is not None
    summary = build_risk_summary(case.clinical, suggestion, case.policy)
    for name, combination in suggestion.combinations.items():
        summary["combinations"][name] |= _summarise_cost(case, combination.levels)
    names = case.export_names
    return summary | {
        "series_uid": case.ct.series_uid,
        "network": case.segmentation_model and asdict(case.segmentation_model),
        "commissioned": standing(case.policy, case.segmentation_model).is_commissioned,
        "selection": {
            "name": case.combination_name,
            **_summarise_combination(case.selected, suggestion.assessment),
            **_summarise_cost(case, case.selected),
            "reasons": {str(level): case.reason(level) for level in ALL_LEVELS},
            "departures": list(case.departures),
            "without_contour": _list_level_names(case.selected - case.treated_levels),
        },
        "preset": case.preset.name,
        "images": summarise_images(case.state),
        "elective_only": bool(case.positive_levels_without_gtv),
        "targets": {
            case.policy.get_export_name(target.name): {
                "dose_gy": target.dose_gy,
                "fractions": target.fraction_count,
                "holds": target.description,
                "group": target.group.value,
                "edited": target.is_edited,
                "volume_cc": round(target.mask.volume_cc, 2),
            }
            for target in case.targets
        },
        "dose_levels": {str(level): gy for level, gy in sorted(case.level_doses_gy.items())},
        "avoided": sorted(case.state.adjustments.avoided),
        "bone_invaded": case.state.adjustments.is_bone_invaded,
        "lesions": [
            {
                "name": lesion.name,
                "role": lesion.role.value,
                "confirmed": lesion.is_confirmed,
                "levels": _list_level_names(lesion.levels),
                "largest_mm": round(lesion.largest_mm, 1),
                "volume_cc": round(lesion.mask.volume_cc, 2),
                "contacts": list(lesion.contacts),
            }
            for lesion in case.lesions
        ],
        "structures": {
            names[name]: {
                "role": structure.role.value,
                "origin": structure.origin.value,
                "volume_cc": round(structure.mask.volume_cc, 2),
            }
            for name, structure in case.structures.items()
            if name in names
        },
        "flags": [
            {"level": str(structure.level), "message": flag}
            for structure in case.structures.values()
            for flag in structure.flags
        ],
        "checks": [{"severity": c.severity.value, "message": c.message} for c in run_checks(case)],
        **summarise_replan(case),
    }


def _summarise_cost(snapshot: CaseSnapshot, levels: frozenset[Level]) -> Json:
    from lymphplanner.planning.parotid_doses import estimate_parotid_doses

    return {
        "volume_cc": round(snapshot.compute_volume_cc(levels), 2),
        "parotid_estimates": {
            side.value: {key: round(gy, 1) for key, gy in asdict(estimate).items()}
            for side, estimate in estimate_parotid_doses(snapshot, levels).items()
        },
    }


def _summarise_combination(levels: frozenset[Level], assessment: Assessment | None) -> Json:
    residual = assessment and assessment.residual(levels)
    return {
        "levels": _list_level_names(levels),
        "residual_risk": residual and residual.risk,
        "residual_low": residual and residual.low,
        "residual_high": residual and residual.high,
        "residual_covers": assessment
        and [str(level) for level in assessment.find_spared_levels(levels)],
        "residual_leaves_out": assessment
        and _list_level_names(assessment.find_unmodelled_levels(levels)),
    }


def _list_level_names(levels: Iterable[Level]) -> list[str]:
    return [str(level) for level in sorted(levels)]
