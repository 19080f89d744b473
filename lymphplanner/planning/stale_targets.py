"""Imported ROIs that are targets of an earlier plan, and must not pass for current ones."""

import re
from typing import TYPE_CHECKING

from lymphplanner.planning.structures.naming import infer_role
from lymphplanner.planning.structures.structure import Role, Structure
from lymphplanner.planning.target_layout import list_target_specs

if TYPE_CHECKING:
    from lymphplanner.dicom.roi import Roi
    from lymphplanner.planning.state import CaseState

_TARGET_NAME_PATTERN = re.compile(r"CTV(p|sb)_\d{4}", re.IGNORECASE)
_STALE_PREFIX = "zOld_"
"""In TG-263, a leading `z` marks a structure that is not for planning."""


def propose_role(roi: Roi) -> Role:
    """Return the role that the name of `roi` implies, unless it is empty or may be the target of
    an earlier plan. A planning system may drop the attributes that mark ours, but keeps the name.
    """
    is_target = _TARGET_NAME_PATTERN.match(roi.name) or _is_generated_target(roi)
    return Role.OTHER if roi.mask.is_empty or is_target else infer_role(roi.name)


def find_stale_target_names(state: CaseState) -> dict[str, str]:
    """Return the export name of each stale target in `state`, by structure name.

    A stale target is an imported ROI without a role that this program generated, or that has the
    name of a target of any preset.
    """
    target_names = _list_target_names(state)
    return {
        name: _make_stale_name(structure.imported.name)
        for name, structure in state.structures.items()
        if structure.imported and _is_stale_target(structure, target_names)
    }


def _list_target_names(state: CaseState) -> set[str]:
    policy = state.policy
    return {
        spelling.casefold()
        for preset in (state.preset, *policy.presets)
        for spec in list_target_specs(preset, policy.names)
        for name in (spec.definition.ctv_name, spec.definition.ptv_name)
        for spelling in (name, policy.get_export_name(name))
    }


def _is_stale_target(structure: Structure, target_names: set[str]) -> bool:
    roi = structure.imported
    if roi is None or structure.role is not Role.OTHER or roi.name.startswith(_STALE_PREFIX):
        return False
    return re.sub(r"[~^]\d+$", "", roi.name).casefold() in target_names or _is_generated_target(roi)


def _is_generated_target(roi: Roi) -> bool:
    from lymphplanner.dicom.identity import PRODUCT
    from lymphplanner.dicom.roi import RoiKind, RoiOrigin
    from lymphplanner.dicom.roi_attributes import RoiAttributes

    is_target = roi.kind in (RoiKind.CTV, RoiKind.PTV) and roi.origin is RoiOrigin.SEMIAUTOMATIC
    if roi.original is None or not is_target:
        return False
    definition = RoiAttributes.from_bytes(roi.original.attributes).definition
    return definition.get_code("ROIGenerationDescription").startswith(PRODUCT)


def _make_stale_name(name: str) -> str:
    """Keep the end of `name`, which has the dose and the side, within 16 ASCII characters."""
    ascii_name = name.encode("ascii", "replace").decode()
    return _STALE_PREFIX + ascii_name[len(_STALE_PREFIX) - 16 :]
