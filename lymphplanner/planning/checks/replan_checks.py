"""Checks of a case that was propagated from an earlier CT."""

from collections.abc import Iterator

from lymphplanner.planning.checks.check import Check, Severity
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.planning.structures.structure import Origin


def check_replan(snapshot: CaseSnapshot) -> Iterator[Check]:
    """Yield the warnings of the replan, and one for the unreviewed propagated structures."""
    if (record := snapshot.state.replan) is None:
        return
    yield from (Check(Severity.WARNING, warning) for warning in record.warnings)
    structures = snapshot.structures.values()
    if names := [s.name for s in structures if s.origin is Origin.PROPAGATED and not s.reviewed]:
        message = f"Propagated from the earlier CT and not reviewed: {', '.join(names)}."
        yield Check(Severity.WARNING, message, names[0])
