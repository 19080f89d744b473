"""The selected levels: a base combination, and the user's per-level overrides."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from lymphplanner.anatomy.combinations import COMBINATIONS
from lymphplanner.anatomy.levels import ALL_LEVELS, Level
from lymphplanner.anatomy.organs import Organ
from lymphplanner.errors import InputError
from lymphplanner.planning.clinical import Clinical, parse_levels
from lymphplanner.planning.selection.combinations import (
    DEFAULT,
    GUIDELINE,
    ONE_SIDED,
    RISK_ADAPTED,
    WHOLE_NECK,
    Suggestion,
)

MANUAL_SELECTION = "by hand"
_OPTIONS = (DEFAULT, GUIDELINE, ONE_SIDED, WHOLE_NECK, RISK_ADAPTED)


class MissingReasonError(InputError):
    """The positive `level` was excluded without a reason."""

    def __init__(self, level: Level) -> None:
        super().__init__(f"{level} is positive, so it is left untreated only with a reason.")


@dataclass(frozen=True)
class LevelOverrides:
    """The user's selection input. The levels are derived from it, so they track the findings."""

    name: str = DEFAULT
    """A combination's name, `MANUAL_SELECTION`, or named volumes joined by commas."""
    inclusions: Mapping[Level, bool] = field(default_factory=dict)
    """True includes a level, and False excludes it."""
    reasons: Mapping[Level, str] = field(default_factory=dict)
    combination_reason: str = ""
    """Why the user chose the combination. The risk-adapted one asks for it."""

    @staticmethod
    def from_request(requested: str | Iterable[Level], suggestion: Suggestion) -> LevelOverrides:
        """Parse `requested`: the name of a combination in `suggestion`, or a list of levels and
        named volumes. Raises `InputError` for an unknown or unavailable name.
        """
        if not isinstance(requested, str):
            return LevelOverrides(MANUAL_SELECTION, dict.fromkeys(requested, True))
        name = "-".join(requested.casefold().replace("_", " ").split())
        if name in suggestion.combinations:
            return LevelOverrides(name)
        if name in _OPTIONS:
            advice = f"Use one of {', '.join(suggestion.combinations)}, or list the levels."
            cause = f"There is no {name} combination for this patient."
            raise InputError(f"{cause} {suggestion.withheld.get(name, '')}".strip(), advice=advice)
        volumes = {name.casefold(): name for name in COMBINATIONS}
        words = [word.strip() for word in re.split("[,;]", requested)]
        named = [volumes[word.casefold()] for word in words if word.casefold() in volumes]
        rest = ",".join(word for word in words if word.casefold() not in volumes)
        try:
            levels = parse_levels(rest) if rest or not named else frozenset()
        except InputError as error:
            names = ", ".join((*suggestion.combinations, *COMBINATIONS))
            raise InputError(error.cause, advice=f"{error.advice} Or one of {names}.") from None
        return LevelOverrides(",".join(named) or MANUAL_SELECTION, dict.fromkeys(levels, True))

    def with_override(self, level: Level, treat: bool, reason: str) -> LevelOverrides:
        """Return a copy in which `level` is included or excluded according to `treat`, with
        `reason`.
        """
        reasons = {k: v for k, v in {**self.reasons, level: reason.strip()}.items() if v}
        return replace(self, inclusions={**self.inclusions, level: treat}, reasons=reasons)

    def without_exclusions(self, levels: Iterable[Level]) -> LevelOverrides:
        """Return a copy without the exclusions of `levels`."""
        return self.without_levels({k for k in levels if self.inclusions.get(k) is False})

    def without_levels(self, levels: set[Level]) -> LevelOverrides:
        """Return a copy without the overrides of `levels`."""
        return replace(
            self,
            inclusions={k: treat for k, treat in self.inclusions.items() if k not in levels},
            reasons={k: reason for k, reason in self.reasons.items() if k not in levels},
        )


@dataclass(frozen=True)
class Selection:
    """The levels that are treated, resolved from the combination `name` and the overrides."""

    name: str
    levels: frozenset[Level]
    reasons: Mapping[Level, str]
    """For every level, the reason for its inclusion or exclusion."""
    omitted_levels: frozenset[Level] = frozenset()
    """The levels that the guideline or the findings require, and that are not selected."""
    departures: tuple[str, ...] = ()
    """One message for each omitted or added level, after one for a risk-adapted selection."""
    minus_organs: frozenset[Organ] = frozenset()
    added_levels: frozenset[Level] = frozenset()
    """The selected levels outside the guideline."""
    investigational_note: str | None = None
    """For the risk-adapted combination, the message that gives the user's reason."""


def resolve_selection(
    overrides: LevelOverrides, clinical: Clinical, suggestion: Suggestion | None
) -> Selection:
    """Apply `overrides` to their combination in `suggestion`. A positive level in `clinical` is
    excluded only if its override has a reason.
    """
    if suggestion is None:
        reason_text = "the tumour and the findings are not stated yet"
        return Selection(overrides.name, frozenset(), dict.fromkeys(ALL_LEVELS, reason_text))
    volumes = [COMBINATIONS[name] for name in overrides.name.split(",") if name in COMBINATIONS]
    if volumes or overrides.name == MANUAL_SELECTION:
        name = overrides.name
        levels = {level for volume in volumes for level in volume.levels}
        reasons = {level: f"in {name}" if level in levels else "not chosen" for level in ALL_LEVELS}
    else:
        combination = suggestion.combinations.get(overrides.name, suggestion.default)
        name, levels, reasons = combination.name, set(combination.levels), dict(combination.reasons)
    for finding, found in (
        ("equivocal", clinical.equivocal_levels),
        ("positive", clinical.positive_levels),
    ):
        levels |= found
        reasons |= dict.fromkeys(found, finding)
    for level, treat in overrides.inclusions.items():
        reason = overrides.reasons.get(level)
        if treat != (level in levels) and (
            treat or reason or level not in clinical.positive_levels
        ):
            levels ^= {level}
            reasons[level] = f"{'ticked' if treat else 'unticked'} by the user"
            reasons[level] += f": {reason}" if reason else ""

    guideline = suggestion.combinations.get(name if name in (ONE_SIDED, WHOLE_NECK) else GUIDELINE)
    reference = guideline or suggestion.default
    omitted = reference.levels - levels
    added = frozenset(levels - guideline.levels if guideline else ())
    investigational_note = (
        "The investigational risk-adapted combination was chosen "
        f"({overrides.combination_reason or 'no reason is recorded'})."
        if name == RISK_ADAPTED
        else None
    )
    departures = (
        *filter(None, [investigational_note]),
        *(
            f"{level} is not treated ({reasons[level]}), against: {reference.reasons[level]}."
            for level in sorted(omitted)
        ),
        *(f"{level} is added to the guideline ({reasons[level]})." for level in sorted(added)),
    )
    organs = frozenset(organ for volume in volumes for organ in volume.minus_organs)
    return Selection(
        name, frozenset(levels), reasons, omitted, departures, organs, added, investigational_note
    )
