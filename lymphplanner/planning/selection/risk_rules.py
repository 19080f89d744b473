"""The selection rules that use the risk model, and the limits of the risk-adapted combination."""

from dataclasses import replace

from lymphplanner.anatomy.levels import ALL_LEVELS, Level, Side
from lymphplanner.anatomy.tumour import Tumour
from lymphplanner.planning.clinical import Clinical, Intent
from lymphplanner.planning.selection.guideline import is_lateralised
from lymphplanner.planning.selection.n_category import N2_MM, list_possible_extents
from lymphplanner.risk.adaptive import RiskAdaptedSelection, Thresholds, risk_adapted
from lymphplanner.risk.assessment import Assessment

TREAT_RISK, CONSIDER_RISK = 0.10, 0.05
"""A level's own risk from which the default treats it, and from which it is marked "consider"."""


def find_level_risks(assessment: Assessment | None) -> dict[Level, float]:
    """Return the mean risk of each level that `assessment` models."""
    return {
        level: estimate.risk
        for level in ALL_LEVELS
        if assessment and (estimate := assessment.level(level))
    }


def find_withholding_reason(clinical: Clinical) -> str | None:
    """Return why the evidence for the risk-adapted combination excludes `clinical`, or None."""
    if clinical.intent is Intent.POST_OPERATIVE:
        return "an operated neck"
    large, extranodal = _classify_possible_necks(clinical)
    if all(large):
        return f"a node over {N2_MM} mm" + " and extranodal extension" * all(extranodal)
    if all(extranodal):
        return "extranodal extension"
    if all(map(any, zip(large, extranodal, strict=True))):
        return f"a node over {N2_MM} mm or extranodal extension"
    return None


def may_exceed_evidence(clinical: Clinical) -> bool:
    """Return whether `clinical` leaves a node over 60 mm or extranodal extension possible."""
    return any(map(any, _classify_possible_necks(clinical)))


def select_by_risk(
    tumour: Tumour, clinical: Clinical, assessment: Assessment, thresholds: Thresholds
) -> RiskAdaptedSelection:
    """Return the risk-adapted selection. Unless `tumour` is lateralised, a side that would be
    untreated gets its level of highest risk, or level II if the model lacks that side.
    """
    selection = risk_adapted(assessment, thresholds)
    if is_lateralised(tumour, clinical):
        return selection
    risks, given = find_level_risks(assessment), set[Level]()
    # Treating one side can release the other from the residual-risk rule, so repeat.
    while untreated_sides := set(Side) - {level.side for level in selection.levels}:
        for side in untreated_sides:
            candidates = [k for k in risks if k.side is side and assessment.is_validated(k)]
            given.add(max(candidates, key=risks.__getitem__, default=Level("II", side)))
        selection = risk_adapted(assessment, thresholds, given=given)
    reason = "both sides are treated, because the tumour is not known to be lateralised"
    return replace(selection, reasons={**selection.reasons, **dict.fromkeys(given, reason)})


def _classify_possible_necks(clinical: Clinical) -> tuple[list[bool], list[bool]]:
    """Return, for each possible neck, whether it has a node over 60 mm, and extension."""
    necks = [extents.values() for extents in list_possible_extents(clinical)]
    return (
        [any(extent.largest_mm > N2_MM for extent in neck) for neck in necks],
        [any(extent.extranodal for extent in neck) for neck in necks],
    )
