"""Moving the axial border between two vertically adjacent levels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from lymphplanner.anatomy.level_stacks import LEVEL_STACKS
from lymphplanner.anatomy.levels import Level
from lymphplanner.imaging.mask import Mask


@dataclass(frozen=True)
class Border:
    """The border between the levels `lower` and `upper`, whose masks are `masks`."""

    lower: Level
    upper: Level
    slice_index: int
    """The index of the lowest slice of the upper level."""
    masks: tuple[Mask, Mask]

    @cached_property
    def union_mask(self) -> Mask:
        return self.masks[0] | self.masks[1]

    def find_nearest_slice(self, z_mm: float) -> int:
        """Return the index of the slice whose lower edge is nearest to `z_mm`, clamped so that
        each level keeps at least one slice.
        """
        z_range = self.union_mask.box[0]
        nearest = int(np.argmin(np.abs(self.union_mask.grid.slab_edges_mm - z_mm)))
        return min(max(nearest, z_range.start + 1), z_range.stop - 1)

    def split_at_slice(self, slice_index: int) -> dict[Level, Mask]:
        """Return both masks, with the upper level starting at `slice_index`. Their union is
        unchanged.
        """
        union = self.union_mask
        above = union.to_array(union.box)
        above[: max(slice_index - union.box[0].start, 0)] = False
        upper = Mask.from_array(union.grid, above, union.box)
        return {self.lower: union - upper, self.upper: upper}


def find_nearest_border(
    levels: Mapping[Level, Mask], point_lps: tuple[float, float, float], radius_mm: float
) -> Border | None:
    """Return the border between adjacent `levels` that is nearest to `point_lps`, or None if
    there is none within `radius_mm`.
    """
    best, best_mm = None, radius_mm
    for lower, upper in (pair for column in LEVEL_STACKS for pair in pairwise(column)):
        below, above = levels.get(lower), levels.get(upper)
        if below is None or above is None or below.is_empty or above.is_empty:
            continue
        grid, z_range = above.grid, above.box[0]
        height_mm = abs(grid.slab_edges_mm[z_range.start] - point_lps[2])
        if height_mm > best_mm or z_range.stop <= below.box[0].start + 1:
            continue
        rows, columns = np.nonzero(above.voxels[0])
        in_plane_mm = np.hypot(
            grid.x_mm[above.box[2]][columns] - point_lps[0],
            grid.y_mm[above.box[1]][rows] - point_lps[1],
        ).min()
        if (distance_mm := float(np.hypot(height_mm, in_plane_mm))) <= best_mm:
            best, best_mm = (lower, upper), distance_mm
    if best is None:
        return None
    lower, upper = best
    return Border(lower, upper, levels[upper].box[0].start, (levels[lower], levels[upper]))
