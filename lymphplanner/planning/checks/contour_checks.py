"""Checks of the structures' contours, review state and export names."""

from collections.abc import Iterator

import numpy as np

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.checks.check import Check, Severity
from lymphplanner.planning.clinical import format_levels
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.planning.stale_targets import find_stale_target_names
from lymphplanner.planning.structures.structure import Role


def check_contours(snapshot: CaseSnapshot) -> Iterator[Check]:
    """Yield a check for each missing, empty, discontinuous or unreviewed contour in `snapshot`."""
    unreviewed = []
    name_by_flag: dict[str, str] = {}
    for level in sorted(snapshot.selected):
        name = level.roi_name
        structure = snapshot.structures.get(name)
        if structure is None or structure.mask.is_empty:
            yield _report_missing_contour(
                level, positive=level in snapshot.clinical.positive_levels
            )
            continue
        if gaps := _format_slice_gaps(structure.mask):
            yield Check(Severity.WARNING, f"{level} skips the slices at z = {gaps} mm.", name)
        if not structure.reviewed:
            unreviewed.append(level)
            for flag in structure.flags:
                name_by_flag.setdefault(flag, name)
    yield from (Check(Severity.WARNING, flag, name) for flag, name in name_by_flag.items())
    for side in Side:
        masks = [
            m
            for k, m in snapshot.state.nonempty_level_masks.items()
            if k.side is side and k in snapshot.selected
        ]
        if gaps := _format_slice_gaps(Mask.from_union(snapshot.grid, masks)):
            message = f"The treated {side.name.lower()} neck skips the slices at z = {gaps} mm."
            yield Check(Severity.WARNING, message)
    if unreviewed:
        message = f"Not reviewed: {format_levels(unreviewed)}."
        yield Check(Severity.WARNING, message, unreviewed[0].roi_name)
    if operated := snapshot.clinical.operated_levels.intersection(unreviewed):
        message = f"The network was not trained on operated necks: check {format_levels(operated)}."
        yield Check(Severity.WARNING, message, min(operated).roi_name)
    for name, structure in snapshot.structures.items():
        if structure.level or structure.predicted_mask:
            continue
        if structure.mask.is_empty and (
            structure.role is not Role.OTHER or not structure.read_only
        ):
            yield Check(Severity.WARNING, f"{name} is empty.", name)
        elif structure.role in (Role.BED, Role.PRIMARY_CTV) and (
            gaps := _format_slice_gaps(structure.mask)
        ):
            yield Check(Severity.WARNING, f"{name} skips the slices at z = {gaps} mm.", name)


def _report_missing_contour(level: Level, *, positive: bool) -> Check:
    if positive:
        message = f"{level} is positive and has no contour. Draw it, or untick it with a reason."
        return Check(Severity.STOP, message, level.roi_name)
    message = f"{level} is selected but has no contour, so no target holds it: draw by hand."
    return Check(Severity.WARNING, message, level.roi_name)


def _format_slice_gaps(mask: Mask) -> str:
    """Return the z positions, in mm, of the empty slices within `mask`; "" if there are none."""
    empty = np.flatnonzero(~mask.voxels.any(axis=(1, 2)))
    positions = [f"{z:g}" for z in mask.grid.z_mm[mask.box[0]][empty].round(1)]
    return ", ".join(positions) if len(positions) < 5 else f"{positions[0]} to {positions[-1]}"


def check_exportability(snapshot: CaseSnapshot) -> Iterator[Check]:
    """Yield a check if the CT of `snapshot` lacks required UIDs, and for each ROI name
    collision.
    """
    if problem := snapshot.ct.export_error_message:
        yield Check(Severity.STOP, f"{problem} Export the CT again.")
    stale_names = find_stale_target_names(snapshot.state)
    for key, name in snapshot.export_names.items():
        imported = snapshot.structures[key].imported
        requested_name = imported.name if imported else snapshot.policy.get_export_name(key)
        if key in stale_names:
            message = f"The imported {requested_name} is not a target of this plan"
            yield Check(Severity.WARNING, f"{message}, so it is exported as {name}.", key)
        elif name != requested_name:
            message = f"The name {requested_name} is taken, so the other one is exported as {name}."
            yield Check(Severity.WARNING, message, key)
