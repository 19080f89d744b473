"""Risk-adapted level selection, with a per-level threshold and a residual-risk threshold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum

from lymphplanner.anatomy.levels import ALL_LEVELS, Level
from lymphplanner.errors import InputError
from lymphplanner.risk.assessment import Assessment, Estimate
from lymphplanner.risk.level_mapping import ModelLevel


@dataclass(frozen=True)
class Thresholds:
    """Probabilities (0-1). The joint rule is that of the DeEscO trial (NCT06563362)."""

    level: float = 0.05
    """Treat a level whose mean risk is at least this."""
    residual: float = 0.10
    """Add levels until the upper 97.5 % bound of the untreated neck's risk is below this."""

    def __post_init__(self) -> None:
        if not (0 < self.level <= 1 and 0 < self.residual <= 1):
            raise InputError(
                "A risk threshold must be above 0 and at most 1 (100 %); "
                f"got level={self.level:g}, residual={self.residual:g}."
            )


class SelectionRule(Enum):
    """The rule that selected a level for treatment."""

    POSITIVE = "positive"
    EQUIVOCAL = "equivocal"
    GIVEN = "already chosen"
    LEVEL_RISK = "level risk"
    RESIDUAL_RISK = "residual risk"


@dataclass(frozen=True)
class SelectionStep:
    """One greedy selection step: the added levels and the resulting residual risk."""

    added: frozenset[Level]
    treated: frozenset[Level]
    """All levels selected up to and including this step."""
    residual: Estimate


@dataclass(frozen=True)
class RiskAdaptedSelection:
    levels: frozenset[Level]
    residual: Estimate
    rules: Mapping[Level, SelectionRule]
    """The rule that selected each treated level."""
    reasons: Mapping[Level, str]
    """For every level, the explanation of its inclusion or exclusion."""
    steps: tuple[SelectionStep, ...]
    """The greedy sequence from the mandatory levels to all modelled levels, by descending risk.

    `levels` equals `treated` of one step; later steps give the residual risk of larger volumes.
    """


def risk_adapted(
    assessment: Assessment,
    thresholds: Thresholds = Thresholds(),
    *,
    given: Iterable[Level] = (),
) -> RiskAdaptedSelection:
    """Select the levels to treat, so that the risks of `assessment` are within `thresholds`.

    Positive levels, equivocal levels and the levels in `given` (for example the guideline's) are
    always selected.
    """
    findings, risks = assessment.findings, assessment.selectable_levels
    rules = {
        **dict.fromkeys(given, SelectionRule.GIVEN),
        **dict.fromkeys(findings.equivocal, SelectionRule.EQUIVOCAL),
        **dict.fromkeys(findings.positive, SelectionRule.POSITIVE),
    }
    steps = [SelectionStep(frozenset(rules), frozenset(rules), assessment.residual(rules))]
    selected_step = steps[0]
    for group in _group_by_descending_risk(assessment, thresholds):
        previous_step = steps[-1]
        added = frozenset().union(*(level.contours for level in group)) - previous_step.treated
        if not added:
            continue
        treated = previous_step.treated | added
        steps.append(SelectionStep(added, treated, assessment.residual(treated)))
        exceeds_threshold = risks[group[0]].risk >= thresholds.level
        if selected_step is previous_step and (
            exceeds_threshold or previous_step.residual.high >= thresholds.residual
        ):
            rules |= dict.fromkeys(
                added,
                SelectionRule.LEVEL_RISK if exceeds_threshold else SelectionRule.RESIDUAL_RISK,
            )
            selected_step = steps[-1]
    reasons = {
        level: _format_reason(rules.get(level), assessment.level(level), thresholds)
        for level in ALL_LEVELS
    }
    return RiskAdaptedSelection(
        selected_step.treated, selected_step.residual, rules, reasons, tuple(steps)
    )


def _group_by_descending_risk(
    assessment: Assessment, thresholds: Thresholds
) -> list[list[ModelLevel]]:
    """Return the model levels in descending order of risk, grouped by equal risk.

    Grouping keeps the selection symmetric for symmetric findings. Unvalidated levels below
    `thresholds.level` sort last: their estimates are too noisy to rank, and would otherwise select
    the contralateral retropharyngeal level in isolation.
    """
    risks = assessment.selectable_levels

    def get_sort_key(level: ModelLevel) -> tuple[bool, float]:
        is_validated = any(map(assessment.is_validated, level.contours))
        return not is_validated and risks[level].risk < thresholds.level, -risks[level].risk

    groups: list[list[ModelLevel]] = []
    for level in sorted(risks, key=get_sort_key):
        if groups and abs(risks[groups[-1][0]].risk - risks[level].risk) < 1e-12:
            groups[-1].append(level)
        else:
            groups.append([level])
    return groups


def _format_reason(
    rule: SelectionRule | None, estimate: Estimate | None, thresholds: Thresholds
) -> str:
    if rule in (SelectionRule.POSITIVE, SelectionRule.EQUIVOCAL, SelectionRule.GIVEN):
        return rule.value
    if estimate is None:
        return "no risk model for this level"
    risk, limit = f"risk {100 * estimate.risk:.1f} %", f"{100 * thresholds.level:g} %"
    if rule is SelectionRule.LEVEL_RISK:
        return f"{risk}, at or above {limit}"
    if rule is SelectionRule.RESIDUAL_RISK:
        return f"{risk}; added to bring the untreated neck below {100 * thresholds.residual:g} %"
    return f"{risk}, below {limit}"
