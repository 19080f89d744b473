"""The difference between a saved case's levels and those that the current rules select."""

from dataclasses import replace

from lymphplanner.planning.clinical import Clinical, format_levels
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.selection.overrides import LevelOverrides, resolve_selection
from lymphplanner.planning.suggestion import build_suggestion

SAVED_REASON = "as it was saved"
"""The reason of each override that only preserves a saved selection."""


def describe_rule_changes(
    overrides: LevelOverrides, clinical: Clinical, policy: Policy
) -> str | None:
    """Return a message naming the levels that the installed protocol and risk model would add or
    omit, given the user's own `overrides`. Return None if there are none.
    """
    preserved = {level for level, reason in overrides.reasons.items() if reason == SAVED_REASON}
    if not (clinical.tumour and clinical.findings and (preserved or policy.installed_protocol)):
        return None
    saved = resolve_selection(overrides, clinical, build_suggestion(clinical, policy)).levels
    current_policy = replace(policy, protocol=policy.installed_protocol or policy.protocol)
    current = resolve_selection(
        overrides.without_levels(preserved), clinical, build_suggestion(clinical, current_policy)
    ).levels
    changes = [
        f"{verb} {format_levels(levels)}"
        for verb, levels in (("add", current - saved), ("leave out", saved - current))
        if levels
    ]
    if not changes:
        return None
    return f"The levels stay as saved. Today's rules would {' and '.join(changes)}."
