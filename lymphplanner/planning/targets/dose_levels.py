"""Assignment of the selected levels, and of other structures, to the doses of a preset."""

import re

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.planning.clinical import Clinical
from lymphplanner.planning.presets import SourceVolume, TargetDefinition
from lymphplanner.planning.selection.burden import resolve_side_burdens
from lymphplanner.planning.state import CaseState
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.target_layout import list_row_specs


def resolve_requested_doses_gy(state: CaseState) -> dict[str, float]:
    """Return the user's dose for each ROI name in `state` whose dose level the preset has.

    A primary CTV defaults to the dose in its name, in Gy or cGy, as in `CTVp_7000`.
    """
    doses_gy = {spec.key: spec.definition.dose_gy for spec in list_row_specs(state.preset)}
    named_gy = {
        name: dose_gy
        for name, structure in state.structures.items()
        if structure.role is Role.PRIMARY_CTV
        for number in map(float, re.findall(r"\d+(?:\.\d+)?", name))
        for dose_gy in doses_gy.values()
        if round(100 * dose_gy) in (number, round(100 * number))
    }
    requested = state.adjustments.dose_levels
    return named_gy | {name: doses_gy[key] for name, key in requested.items() if key in doses_gy}


def find_default_levels(
    source: SourceVolume, clinical: Clinical, selected: frozenset[Level]
) -> frozenset[Level]:
    """Return the members of `selected` that a target with `source` contains by rule."""
    match source:
        case SourceVolume.SELECTED_LEVELS:
            return selected
        case SourceVolume.INVOLVED_LEVELS:
            return selected & (clinical.positive_levels | find_dissected_at_risk(clinical))
        case SourceVolume.EXTRANODAL_LEVELS:
            sides = (side for side, b in resolve_side_burdens(clinical).items() if b.extranodal)
            return selected & frozenset[Level]().union(*map(clinical.get_positive_levels, sides))
        case _:
            return frozenset()


def find_dissected_at_risk(clinical: Clinical) -> frozenset[Level]:
    """Return the operated levels of each node-positive side, and with them those on the midline."""
    sides = {side for side in Side if clinical.get_positive_levels(side)}
    return frozenset(
        level
        for level in clinical.operated_levels
        if level.side in sides or (sides and level.side is None)
    )


def find_target_levels(
    row: TargetDefinition, state: CaseState, selected: frozenset[Level]
) -> frozenset[Level]:
    """Return the members of `selected` in the nodal target `row`, with the user's dose levels."""
    requested_gy = resolve_requested_doses_gy(state)
    default_levels = find_default_levels(row.source_volume, state.clinical, selected)
    return frozenset(
        level
        for level in selected
        if (
            requested_gy[level.roi_name] >= row.dose_gy
            if level.roi_name in requested_gy
            else level in default_levels
        )
    )


def compute_level_doses_gy(
    state: CaseState, selected: frozenset[Level], *, by_rule: bool = False
) -> dict[Level, float]:
    """Return the highest dose of each of `selected`; with `by_rule`, without the user's changes."""
    doses_gy: dict[Level, float] = {}
    for row in sorted(state.preset.nodal_targets, key=lambda row: row.dose_gy):
        levels = (
            find_default_levels(row.source_volume, state.clinical, selected)
            if by_rule
            else find_target_levels(row, state, selected)
        )
        doses_gy |= dict.fromkeys(levels, row.dose_gy)
    return doses_gy
