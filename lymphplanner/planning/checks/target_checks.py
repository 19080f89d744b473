"""Checks that the targets cover the gross disease."""

from collections.abc import Iterator
from itertools import batched

from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.checks.check import Check, Severity
from lymphplanner.planning.clinical import Intent, format_levels
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.target_layout import TargetGroup, list_row_specs
from lymphplanner.planning.targets.dose_levels import (
    compute_level_doses_gy,
    resolve_requested_doses_gy,
)
from lymphplanner.planning.targets.lesions import find_unassigned_gtvs_cc

MIN_BONE_CC = 0.5
_GROUP_BY_ROLE = {Role.NODAL_GTV: TargetGroup.NODAL, Role.PRIMARY_GTV: TargetGroup.PRIMARY}


def check_gross_disease(snapshot: CaseSnapshot) -> Iterator[Check]:
    """Yield a check for each missing or unassigned GTV, primary CTV or surgical bed in
    `snapshot`.
    """
    if lacking := snapshot.positive_levels_without_gtv:
        yield Check(
            Severity.WARNING, f"Elective only: no nodal GTV lies in {format_levels(lacking)}."
        )
    final_ctvs = [t for t in snapshot.targets if t.kind == "CTV" and t.is_final]
    for name, volume_cc in find_unassigned_gtvs_cc(snapshot.state).items():
        message = f"{volume_cc:.1f} cc of {name} are used as neither nodal nor primary GTV."
        if ctv := max(final_ctvs, key=lambda target: target.dose_gy, default=None):
            outside_cc = (snapshot.structures[name].mask - ctv.mask).volume_cc
            message += f" Outside {ctv.name}: {outside_cc:.1f} cc."
        yield Check(Severity.WARNING, message, name)
    if snapshot.clinical.intent is Intent.POST_OPERATIVE:
        if not snapshot.get_masks(Role.BED):
            yield Check(Severity.WARNING, "No surgical bed is drawn or imported.")
    elif not snapshot.get_masks(Role.PRIMARY_CTV) and not snapshot.get_masks(Role.PRIMARY_GTV):
        yield Check(Severity.NOTE, "The primary tumour has no CTV here.")


def check_containment(snapshot: CaseSnapshot) -> Iterator[Check]:
    """Yield a check for each empty CTV, CTV outside its PTV, and GTV outside its CTVs in
    `snapshot`.
    """
    for ctv, ptv in batched(snapshot.targets, 2, strict=True):
        if ctv.mask.is_empty:
            cause = "editing" if ctv.is_edited else "cropping"
            yield Check(Severity.STOP, f"Nothing is left of {ctv.name} after {cause}.", ctv.name)
        elif not (ctv.mask - ptv.mask).is_empty:
            yield Check(Severity.STOP, f"{ctv.name} is not inside {ptv.name}.", ctv.name)
    ctvs = [target for target in snapshot.targets if target.kind == "CTV"]
    for name, structure in snapshot.structures.items():
        if structure.role in _GROUP_BY_ROLE:
            own = [ctv for ctv in ctvs if ctv.group is _GROUP_BY_ROLE[structure.role]]
            dose_gy = max((ctv.dose_gy for ctv in own), default=0)
            joined = (c for c in ctvs if c.group is TargetGroup.JOINED and c.dose_gy <= dose_gy)
            for ctv in (*own, *joined):
                if not (structure.mask - ctv.mask).is_empty:
                    yield Check(Severity.STOP, f"{name} is not inside {ctv.name}.", name)


def check_primary(snapshot: CaseSnapshot) -> Iterator[Check]:
    """Yield a warning for bone in a primary GTV that is not marked invaded, and for a supplied
    primary CTV that has no dose or does not contain the GTV.
    """
    state = snapshot.state
    supplied = Mask.from_union(snapshot.grid, snapshot.get_masks(Role.PRIMARY_CTV))
    doses_gy = resolve_requested_doses_gy(state)
    for name, structure in snapshot.structures.items():
        mask = structure.mask
        if structure.role is Role.PRIMARY_CTV and name not in doses_gy and not mask.is_empty:
            message = f"{name} has no dose level, so no PTV is built from it."
            yield Check(Severity.WARNING, message, name)
        if structure.role is not Role.PRIMARY_GTV:
            continue
        if not supplied.is_empty and (outside_cc := (mask - supplied).volume_cc):
            message = f"{outside_cc:.2g} cc of {name} lie outside the primary's CTV."
            yield Check(Severity.WARNING, message, name)
        in_body = snapshot.tissue.crop_mask(mask, bone=False, air=False)
        bone_cc = (
            in_body.volume_cc - snapshot.tissue.crop_mask(mask, bone=True, air=False).volume_cc
        )
        if bone_cc >= MIN_BONE_CC and not state.adjustments.is_bone_invaded:
            message = f"{name} contains {bone_cc:.1f} cc of bone, which is not marked invaded."
            yield Check(Severity.WARNING, f"{message} Its margin stops at bone.", name)


def check_adjustments(snapshot: CaseSnapshot) -> Iterator[Check]:
    """Yield a warning for each dose below the rule, and each adjustment that has no effect."""
    state, doses_gy = snapshot.state, snapshot.level_doses_gy
    rule_doses_gy = compute_level_doses_gy(state, snapshot.selected, by_rule=True)
    for level, rule_gy in sorted(rule_doses_gy.items()):
        if (dose_gy := doses_gy.get(level, 0)) < rule_gy:
            message = f"{level} gets {dose_gy:g} Gy, where the preset gives it {rule_gy:g} Gy."
            yield Check(Severity.WARNING, message, level.roi_name)
    rows = {spec.key for spec in list_row_specs(state.preset)}
    for name, key in state.adjustments.dose_levels.items():
        if key not in rows:
            message = f"{name} was given the dose of the {key}, which this preset lacks."
            yield Check(Severity.WARNING, message, name)
    for key in sorted(state.adjustments.edits.keys() - {t.key for t in snapshot.targets}):
        message = f"An edit is not applied, because this plan lacks its target ({key})."
        yield Check(Severity.WARNING, message)
