"""Expansion of a primary GTV through tissue (Gregoire 2018, doi:10.1016/j.radonc.2017.10.016)."""

from collections.abc import Collection

import numpy as np

from lymphplanner.imaging.components import find_connected_components
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.targets.tissue import TissueMap

BONE_CONTACT_MM = 2


def expand_primary(
    gtv: Mask, margins_mm: Collection[float], tissue: TissueMap, *, is_bone_invaded: bool
) -> dict[float, Mask]:
    """Return, for each of `margins_mm`, `gtv` with the tissue that it reaches within that margin
    without crossing air, skin or bone.

    With `is_bone_invaded`, bone within `BONE_CONTACT_MM` of `gtv` is no barrier.
    """
    expansions = {margin_mm: apply_margin(gtv, margin_mm) for margin_mm in margins_mm}
    expanded = expansions[max(margins_mm)]
    allowed = tissue.crop_mask(expanded, bone=True, air=True)
    if is_bone_invaded:
        bones = find_connected_components(
            tissue.crop_mask(expanded, bone=False, air=True) - allowed
        )
        contact = apply_margin(gtv, BONE_CONTACT_MM)
        invaded = (bone for bone in bones if not (bone & contact).is_empty)
        allowed = Mask.from_union(gtv.grid, (allowed, *invaded))
    return {mm: _grow_within(gtv, (mask & allowed) | gtv, mm) for mm, mask in expansions.items()}


def _grow_within(seed: Mask, allowed: Mask, margin_mm: float) -> Mask:
    """Dilate `seed` within `allowed`, one voxel along one axis at a time, by `margin_mm` along
    each axis. Without an obstacle this reaches every voxel within `margin_mm`.
    """
    grid, reached = seed.grid, seed.to_array(allowed.box)
    spacing_mm = grid.thickness_mm[allowed.box[0]].min(), *grid.spacing_zyx_mm[1:]
    steps = sorted(
        (distance_mm, axis)
        for axis, step_mm in enumerate(spacing_mm)
        for distance_mm in np.arange(step_mm / 2, margin_mm + 0.01, step_mm)
    )
    for _, axis in steps:
        view = reached.swapaxes(0, axis)
        before = view.copy(order="K")
        view[1:] |= before[:-1]
        view[:-1] |= before[1:]
        reached &= allowed.voxels
    return Mask.from_array(grid, reached, allowed.box)
