"""The colour of a level according to its finding or its risk."""

from typing import TYPE_CHECKING

from PySide6.QtGui import QColor

from lymphplanner.anatomy.levels import Level
from lymphplanner.reports.risk_colours import POSITIVE, get_risk_colour
from lymphplanner.ui.formatting import get_assessment

if TYPE_CHECKING:
    from lymphplanner.planning.case import Case
    from lymphplanner.planning.snapshot import CaseSnapshot


def get_level_risk_colour(case: Case | CaseSnapshot, level: Level) -> QColor | None:
    """Return the colour of `level`, or None if it is not positive and `case` has no assessment."""
    if level in case.clinical.positive_levels:
        return QColor(*POSITIVE)
    if (assessment := get_assessment(case)) is None:
        return None
    estimate = assessment.level(level)
    return QColor(*get_risk_colour(estimate.risk if estimate else None))
