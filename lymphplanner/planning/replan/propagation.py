"""Propagation of a case's structures and edits through a registration."""

import re
from dataclasses import replace

from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.adjustments import TargetEdit
from lymphplanner.planning.state import CaseState
from lymphplanner.planning.structures.naming import make_unique_name
from lymphplanner.planning.structures.structure import Origin, Role, Structure, sort_structures
from lymphplanner.registration.resampling import warp_mask
from lymphplanner.registration.transforms import Transform

_EDIT_REACH_MM = 4


def select_structures(state: CaseState) -> list[Structure]:
    """Return the structures of `state` that a replan propagates.

    That excludes the imported ROIs that do not affect the plan, such as the body and the couch.
    """
    used_names = {*state.adjustments.avoided, *state.adjustments.dose_levels}
    return [
        s
        for s in state.structures.values()
        if not s.read_only or s.role is not Role.OTHER or s.is_gtv or s.name in used_names
    ]


def propagate_state(
    previous: CaseState, fresh: CaseState, transform: Transform
) -> tuple[CaseState, dict[str, str]]:
    """Return the segmented `fresh` with the inputs of `previous`, and each structure's new name.

    `transform` maps the CT of `fresh` to that of `previous`. Nothing in the result is reviewed.
    """

    def warp_to_new_ct(mask: Mask) -> Mask:
        return warp_mask(mask, transform, fresh.grid, preserve_volume=True)

    structures, adjustments, names = dict(fresh.structures), previous.adjustments, {}
    for old in select_structures(previous):
        predicted = fresh.structures.get(old.name) if not old.read_only else None
        if predicted is None:
            name = _make_portable_name(old, {*previous.structures, *structures} - {old.name})
            adjustments = adjustments.rename_structure(old.name, name)
            new = replace(
                old,
                name=name,
                mask=warp_to_new_ct(old.mask),
                origin=Origin.PROPAGATED,
                reviewed=False,
                flags=(),
                predicted_mask=None,
                imported=None,
            )
        elif old.origin is Origin.PREDICTED:
            new = predicted
        elif old.predicted_mask is None or old.mask.is_empty:
            new = predicted.with_mask(warp_to_new_ct(old.mask))
        else:
            added, removed = old.mask - old.predicted_mask, old.predicted_mask - old.mask
            edit = _make_edit(warp_to_new_ct(added), warp_to_new_ct(removed))
            new = predicted.with_mask(_apply_edit(edit, predicted.mask, warp_to_new_ct(old.mask)))
        names[old.name] = new.name
        structures[new.name] = replace(new, colour_rgb=old.colour_rgb, exported=old.exported)
    edits = {
        key: _make_edit(warp_to_new_ct(edit.added), warp_to_new_ct(edit.removed))
        for key, edit in adjustments.edits.items()
    }
    state = replace(
        fresh,
        preset=previous.preset,
        clinical=previous.clinical,
        overrides=previous.overrides,
        structures=sort_structures(structures.values()),
        adjustments=replace(adjustments, edits=edits),
    )
    return state, names


def _make_edit(added: Mask, removed: Mask) -> TargetEdit:
    return TargetEdit(added, removed - added)


def _apply_edit(edit: TargetEdit, predicted: Mask, previous_edited: Mask) -> Mask:
    """Return `predicted` with `edit`, and with the border of `previous_edited` next to the edit.

    The new and the old prediction differ slightly. Without that border, an addition could be
    detached from the level, and a removal could leave a thin shell outside it.
    """
    gap = (previous_edited - predicted) & apply_margin(edit.added, _EDIT_REACH_MM)
    shell = (predicted - previous_edited) & apply_margin(edit.removed, _EDIT_REACH_MM)
    return _make_edit(edit.added | (gap - edit.removed), edit.removed | shell).apply_to_mask(
        predicted
    )


def _make_portable_name(structure: Structure, used_names: set[str]) -> str:
    """Return a name that can be exported for a new ROI. Only an imported name may need changing."""
    if not structure.read_only:
        return structure.name
    return make_unique_name(re.sub(r"[^!-\[\]-~]", "_", structure.name)[:16], used_names)
