"""Checks of the selected levels and of the stated sides."""

from collections.abc import Iterator

from lymphplanner.planning.checks.check import Check, Severity
from lymphplanner.planning.clinical import format_levels
from lymphplanner.planning.rule_changes import describe_rule_changes
from lymphplanner.planning.selection.burden import find_contradiction, find_laterality_warning
from lymphplanner.planning.selection.combinations import GUIDELINE, RISK_ADAPTED, Suggestion
from lymphplanner.planning.selection.n_category import find_category_contradiction
from lymphplanner.planning.snapshot import CaseSnapshot


def check_selection(snapshot: CaseSnapshot, suggestion: Suggestion) -> Iterator[Check]:
    """Yield a check for each untreated level that `suggestion` requires, an empty selection, and
    a preset for another intent.
    """
    for level in sorted(snapshot.clinical.positive_levels - snapshot.selected):
        message = f"{level} is positive and not treated ({snapshot.reason(level)})."
        yield Check(Severity.WARNING, message, level.roi_name)
    if spared := snapshot.level_selection.omitted_levels - snapshot.clinical.positive_levels:
        yield Check(Severity.WARNING, f"Called for, but not treated: {format_levels(spared)}.")
    guideline, overrides = suggestion.combinations.get(GUIDELINE), snapshot.state.overrides
    if snapshot.combination_name == RISK_ADAPTED and not overrides.combination_reason:
        message = "The risk-adapted combination is investigational: choose it again, with a reason."
        yield Check(Severity.WARNING, message)
    if rule_changes := describe_rule_changes(overrides, snapshot.clinical, snapshot.policy):
        yield Check(Severity.WARNING, rule_changes)
    if (
        guideline is None
        and not overrides.inclusions
        and snapshot.combination_name == suggestion.default.name
    ):
        yield Check(Severity.STOP, "The protocol does not cover this site: choose the levels.")
    elif not snapshot.selected:
        valid = guideline is not None and not guideline.levels
        severity = Severity.NOTE if valid else Severity.WARNING
        yield Check(severity, "No elective neck: the export has no elective target.")
    if snapshot.preset.intent is not snapshot.clinical.intent:
        intent = snapshot.clinical.intent.value
        yield Check(
            Severity.WARNING, f"The preset {snapshot.preset.name} is not for {intent} cases."
        )


def check_laterality(snapshot: CaseSnapshot) -> Iterator[Check]:
    """Yield a warning where the stated side, N category or positive levels in `snapshot`
    contradict each other or the GTVs.
    """
    clinical, proposal = snapshot.clinical, snapshot.proposal(include_guesses=False)
    tumour = clinical.tumour
    assert tumour is not None
    side, stated = tumour.laterality.side, tumour.laterality.value
    for problem in filter(None, (find_laterality_warning(clinical), find_contradiction(clinical))):
        is_refused = problem == find_category_contradiction(clinical)
        yield Check(Severity.STOP if is_refused else Severity.WARNING, problem)
    gtv_side = proposal.laterality.side if proposal.laterality else None
    if side and gtv_side is side.opposite_side:
        message = f"The tumour is stated as {stated}, but its GTV lies on the other side."
        yield Check(Severity.WARNING, message)
    elif proposal.crosses_midline and not tumour.crosses_midline:
        yield Check(Severity.WARNING, "The primary GTV crosses the midline, which is not stated.")
    if unmarked := (proposal.positive or frozenset()) - clinical.positive_levels:
        message = (
            f"A nodal GTV lies in a level that is not marked positive: {format_levels(unmarked)}."
        )
        yield Check(Severity.WARNING, message, min(unmarked).roi_name)
