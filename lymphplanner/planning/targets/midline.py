"""The position of a tumour relative to the anatomical midline."""

import numpy as np

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.imaging.margins import pad_box
from lymphplanner.imaging.mask import Mask


def compute_midline_distances_mm(
    primaries: list[Mask], levels: dict[Level, Mask]
) -> np.ndarray | None:
    """Return the signed distance of each voxel of `primaries` from the midline in mm, positive to
    the left; None if `levels` has no left-right pair.

    The midline bisects the paired levels at the tumour's height, so it follows an off-centre or
    rotated neck. Medial edges are used, since nodes displace the lateral ones.
    """
    grid = primaries[0].grid
    tumour = Mask.from_union(grid, primaries)
    pairs = [
        (mask, levels[level.mirrored_level])
        for level, mask in levels.items()
        if level.side is Side.LEFT and level.mirrored_level in levels
    ]
    if not pairs:
        return None
    z_range = pad_box(grid, tumour.box, 10)[0]
    near = [
        (a, b) for a, b in pairs if a.box[0].start < z_range.stop and z_range.start < a.box[0].stop
    ]
    pairs = near or pairs
    leftward = np.sum([(a.centroid_lps - b.centroid_lps)[:2] for a, b in pairs], axis=0)
    leftward /= np.linalg.norm(leftward)

    def project_voxels_mm(mask: Mask) -> np.ndarray:
        _, y, x = np.nonzero(mask.voxels)
        return grid.x_mm[mask.box[2]][x] * leftward[0] + grid.y_mm[mask.box[1]][y] * leftward[1]

    midpoints_mm = [
        (np.percentile(project_voxels_mm(a), 5) + np.percentile(project_voxels_mm(b), 95)) / 2
        for a, b in pairs
    ]
    return project_voxels_mm(tumour) - np.median(midpoints_mm)
