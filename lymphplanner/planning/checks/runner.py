"""Execution of all export checks."""

from lymphplanner.planning.checks.check import Check, Severity
from lymphplanner.planning.checks.contour_checks import check_contours, check_exportability
from lymphplanner.planning.checks.node_checks import (
    check_burdens,
    check_extranodal_extension,
    check_nodes,
)
from lymphplanner.planning.checks.replan_checks import check_replan
from lymphplanner.planning.checks.selection_checks import check_laterality, check_selection
from lymphplanner.planning.checks.target_checks import (
    check_adjustments,
    check_containment,
    check_gross_disease,
    check_primary,
)
from lymphplanner.planning.snapshot import CaseSnapshot


def run_checks(snapshot: CaseSnapshot) -> tuple[Check, ...]:
    """Run all checks on `snapshot`, and return the results in descending severity."""
    suggestion = snapshot.suggestion
    if suggestion is None:
        return (Check(Severity.STOP, "State the tumour, and the positive levels or none."),)
    if not snapshot.level_masks:
        return (Check(Severity.STOP, "The levels are not drawn yet."),)
    found = (
        *check_selection(snapshot, suggestion),
        *check_contours(snapshot),
        *check_laterality(snapshot),
        *check_gross_disease(snapshot),
        *check_nodes(snapshot),
        *check_burdens(snapshot),
        *check_extranodal_extension(snapshot),
        *check_primary(snapshot),
        *check_containment(snapshot),
        *check_adjustments(snapshot),
        *check_replan(snapshot),
        *check_exportability(snapshot),
        *(Check(Severity.WARNING, warning) for warning in snapshot.ct.warnings),
    )
    return tuple(sorted(found, key=lambda check: list(Severity).index(check.severity)))
