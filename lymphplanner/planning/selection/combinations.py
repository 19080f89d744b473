"""The level combinations that `suggest` offers for one patient."""

from collections.abc import Mapping
from dataclasses import dataclass

from lymphplanner.anatomy.levels import MANUAL_LEVEL_NAMES, Level
from lymphplanner.planning.protocol import Condition
from lymphplanner.planning.selection.n_category import NCategory
from lymphplanner.risk.adaptive import RiskAdaptedSelection
from lymphplanner.risk.assessment import Assessment, Estimate

DEFAULT, GUIDELINE, RISK_ADAPTED = "default", "guideline", "risk-adapted"
ONE_SIDED, WHOLE_NECK = "guideline-one-sided", "whole-neck"


@dataclass(frozen=True)
class LevelCombination:
    """One combination of levels that the user can select."""

    name: str
    title: str
    levels: frozenset[Level]
    reasons: Mapping[Level, str]
    """For every level, the reason for its inclusion or exclusion."""
    residual: Estimate | None
    """The risk of occult disease outside `levels`, or None without a risk model."""

    @property
    def manual_levels(self) -> frozenset[Level]:
        return frozenset(level for level in self.levels if level.name in MANUAL_LEVEL_NAMES)


@dataclass(frozen=True, eq=False)
class Suggestion:
    """The risk `assessment` and the `combinations` for one patient, with the assumptions made."""

    assessment: Assessment | None
    combinations: Mapping[str, LevelCombination]
    """By name. `DEFAULT` is always present; the others only where they apply."""
    adapted: RiskAdaptedSelection | None
    questions: tuple[Condition, ...]
    """The conditions that affect the levels, or that the user has answered with yes."""
    assumed: tuple[str, ...]
    notes: tuple[str, ...]
    n_category: NCategory
    unanswered: tuple[Condition, ...]
    """The unanswered `questions`, and the unstated midline crossing, p16 status and extranodal
    extension where they matter.
    """
    consider: frozenset[Level]
    """The levels outside the default whose own risk is 5-10 %."""
    withheld: Mapping[str, str]
    """The reason why a combination is not offered, by its name."""

    @property
    def default(self) -> LevelCombination:
        return self.combinations[DEFAULT]
