"""Mapping between LPS and scene coordinates (mm), whose x increases right and y down."""

from enum import Enum

import numpy as np

from lymphplanner.imaging.grid import BoundingBox, Grid

VoxelIndex = tuple[int, int, int]
"""A voxel index in z, y, x order."""
PointLps = tuple[float, float, float]


class Plane(Enum):
    """A slice orientation in radiological convention. The value is the array axis of its normal."""

    AXIAL = 0
    CORONAL = 1
    SAGITTAL = 2

    @property
    def direction_letters(self) -> str:
        """The patient's directions at the left, right, top and bottom of the screen."""
        return ("RLAP", "RLSI", "APSI")[self.value]

    def to_screen(self, point_lps: PointLps) -> tuple[float, float]:
        x, y, z = point_lps
        return ((x, y), (x, -z), (y, -z))[self.value]

    def to_lps(self, right: float, down: float, plane_point_lps: PointLps) -> PointLps:
        x, y, z = plane_point_lps
        return ((right, down, z), (right, y, -down), (x, right, -down))[self.value]

    def compute_extent(self, grid: Grid, box: BoundingBox) -> tuple[float, float, float, float]:
        """Return the left, top, width and height (mm) of the voxels of `grid` in `box`."""
        (x, y), (dx, dy) = grid.origin_xy_mm, grid.spacing_xy_mm
        low, high = (
            (x + dx * (i - 0.5), y + dy * (j - 0.5), float(grid.slab_edges_mm[k]))
            for k, j, i in ([axis.start for axis in box], [axis.stop for axis in box])
        )
        (left, a), (right, b) = self.to_screen(low), self.to_screen(high)
        return left, min(a, b), right - left, abs(b - a)


def find_nearest_voxel(grid: Grid, point_lps: PointLps) -> VoxelIndex:
    """Return the z, y, x index nearest to `point_lps` (mm). It may lie outside `grid`."""
    z, y, x = np.rint(grid.to_index(point_lps)).astype(int).tolist()
    return z, y, x


def get_voxel_centre(grid: Grid, index: VoxelIndex) -> PointLps:
    return float(grid.x_mm[index[2]]), float(grid.y_mm[index[1]]), grid.slice_positions_mm[index[0]]
