"""Expansion of a CTV to its PTV, in full or only where it differs from a known one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from lymphplanner.imaging.margins import apply_margin, pad_box
from lymphplanner.imaging.mask import Mask, compute_enclosing_box, shift_box
from lymphplanner.planning.targets.tissue import TissueMap


@dataclass(frozen=True, eq=False)
class TargetPair:
    """A CTV and its unedited PTV."""

    ctv: Mask
    ptv: Mask


@dataclass(frozen=True)
class PtvRule:
    """A margin of `margin_mm`, cropped `skin_crop_mm` from the skin of `tissue` but never into
    the CTV.
    """

    tissue: TissueMap
    margin_mm: float
    skin_crop_mm: float

    def expand_ctv(self, ctv: Mask) -> TargetPair:
        """Return `ctv` with its PTV."""
        expanded = apply_margin(ctv, self.margin_mm)
        return TargetPair(ctv, self.tissue.crop_from_skin(expanded, self.skin_crop_mm) | ctv)

    def update_pair(self, ctv: Mask, references: Iterable[TargetPair]) -> TargetPair:
        """Return the same as `expand_ctv(ctv)`, recomputing only the box in which `ctv` differs
        from the nearest of `references`, which this rule produced.
        """
        difference, reference = min(
            ((ctv ^ each.ctv, each) for each in references),
            key=lambda candidate: math.prod(candidate[0].voxels.shape),
        )
        if difference.is_empty:
            return reference
        grid = ctv.grid
        affected_box = pad_box(grid, difference.box, self.margin_mm)
        source_box = pad_box(grid, affected_box, self.margin_mm)
        patch = self.expand_ctv(Mask.from_array(grid, ctv.to_array(source_box), source_box)).ptv
        box = compute_enclosing_box((affected_box, reference.ptv.box))
        voxels = reference.ptv.to_array(box)
        voxels[shift_box(affected_box, box, -1)] = patch.to_array(affected_box)
        return TargetPair(ctv, Mask.from_array(grid, voxels, box))
