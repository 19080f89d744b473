"""The mapping between array indices and patient coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

BoundingBox = tuple[slice, slice, slice]
"""Index ranges in z, y, x."""


@dataclass(frozen=True)
class Grid:
    """Axial slices with a common pixel spacing, in DICOM's LPS millimetres.

    Arrays on a grid are indexed z, y, x. Indices increase toward superior, posterior and left,
    whatever the stored orientation: readers reorder the axes, and no other code flips one. Slice
    positions may be unevenly spaced. All positions are voxel centres.

    Raises:
        ValueError: A spacing is not positive, or the slice positions do not strictly increase.
    """

    origin_xy_mm: tuple[float, float]
    spacing_xy_mm: tuple[float, float]
    size_xy: tuple[int, int]
    slice_positions_mm: tuple[float, ...]

    def __post_init__(self) -> None:
        if min(self.spacing_xy_mm) <= 0 or np.any(np.diff(self.slice_positions_mm) <= 0):
            raise ValueError(
                f"Coordinates must increase: spacing_xy_mm={self.spacing_xy_mm}, "
                f"slice positions={self.slice_positions_mm}."
            )

    @staticmethod
    def from_origin(origin_lps: ArrayLike, spacing_xyz_mm: ArrayLike, size_xyz: ArrayLike) -> Grid:
        """Return a grid of `size_xyz` evenly spaced voxels, the first centred at `origin_lps`."""
        x, y, z = np.asarray(origin_lps, float).tolist()
        dx, dy, dz = np.asarray(spacing_xyz_mm, float).tolist()
        nx, ny, nz = np.asarray(size_xyz, int).tolist()
        return Grid((x, y), (dx, dy), (nx, ny), tuple(z + dz * k for k in range(nz)))

    @staticmethod
    def from_centre(centre_lps: ArrayLike, spacing_xyz_mm: ArrayLike, size_xyz: ArrayLike) -> Grid:
        """Return a grid of `size_xyz` evenly spaced voxels, centred at `centre_lps`."""
        half_mm = (np.asarray(size_xyz, float) - 1) * np.asarray(spacing_xyz_mm, float) / 2
        return Grid.from_origin(np.asarray(centre_lps, float) - half_mm, spacing_xyz_mm, size_xyz)

    @property
    def shape_zyx(self) -> tuple[int, int, int]:
        return len(self.slice_positions_mm), self.size_xy[1], self.size_xy[0]

    @cached_property
    def x_mm(self) -> NDArray[np.float64]:
        return self.origin_xy_mm[0] + self.spacing_xy_mm[0] * np.arange(
            self.size_xy[0], dtype=float
        )

    @cached_property
    def y_mm(self) -> NDArray[np.float64]:
        return self.origin_xy_mm[1] + self.spacing_xy_mm[1] * np.arange(
            self.size_xy[1], dtype=float
        )

    @cached_property
    def z_mm(self) -> NDArray[np.float64]:
        return np.array(self.slice_positions_mm, dtype=float)

    @cached_property
    def slab_edges_mm(self) -> NDArray[np.float64]:
        """The z boundaries of the slices, midway between neighbours. A single slice is 1 mm."""
        z = self.z_mm
        first, last = (z[1] - z[0], z[-1] - z[-2]) if len(z) > 1 else (1.0, 1.0)
        return np.concatenate([[z[0] - first / 2], (z[1:] + z[:-1]) / 2, [z[-1] + last / 2]])

    @cached_property
    def thickness_mm(self) -> NDArray[np.float64]:
        """The distance between each slice's two `slab_edges_mm`."""
        return np.diff(self.slab_edges_mm)

    @property
    def spacing_zyx_mm(self) -> tuple[float, float, float]:
        """The voxel size, with the median slice thickness for z."""
        return float(np.median(self.thickness_mm)), self.spacing_xy_mm[1], self.spacing_xy_mm[0]

    @property
    def full_box(self) -> BoundingBox:
        nz, ny, nx = self.shape_zyx
        return slice(0, nz), slice(0, ny), slice(0, nx)

    @property
    def corners_lps(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The centres of the first and of the last voxel."""
        return self.to_lps((0, 0, 0)), self.to_lps([size - 1 for size in self.shape_zyx])

    def to_lps(self, index_zyx: ArrayLike) -> NDArray[np.float64]:
        """Convert `index_zyx` (..., 3), which may be fractional or out of range, to LPS mm."""
        index = np.asarray(index_zyx, float)
        xy = self.origin_xy_mm + index[..., :0:-1] * self.spacing_xy_mm
        indices, z_mm = self._interpolation_knots
        return np.concatenate([xy, np.interp(index[..., :1], indices, z_mm)], axis=-1)

    def to_index(self, point_lps: ArrayLike) -> NDArray[np.float64]:
        """Convert `point_lps` (..., 3), in mm, to fractional z, y, x indices."""
        point = np.asarray(point_lps, float)
        xy = (point[..., :2] - self.origin_xy_mm) / self.spacing_xy_mm
        indices, z_mm = self._interpolation_knots
        return np.concatenate([np.interp(point[..., 2:], z_mm, indices), xy[..., ::-1]], axis=-1)

    def crop_to_box(self, box: BoundingBox) -> Grid:
        """Return the sub-grid that `box` selects."""
        x, y = self.x_mm[box[2]], self.y_mm[box[1]]
        origin = float(x[0]), float(y[0])
        return Grid(origin, self.spacing_xy_mm, (len(x), len(y)), self.slice_positions_mm[box[0]])

    def find_box_between(self, low_lps: ArrayLike, high_lps: ArrayLike) -> BoundingBox:
        """Return the box of voxels whose centres lie in `low_lps`..`high_lps`, inclusive."""
        low, high = np.asarray(low_lps, float), np.asarray(high_lps, float)
        x, y, z = (
            slice(int(np.searchsorted(mm, start)), int(np.searchsorted(mm, stop, side="right")))
            for mm, start, stop in zip((self.x_mm, self.y_mm, self.z_mm), low, high, strict=True)
        )
        return z, y, x

    @cached_property
    def _interpolation_knots(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Slice indices and positions, extrapolated at both ends with the end slices' spacing."""
        extrapolation_distance, z, thickness = 1e5, self.z_mm, self.thickness_mm
        indices = np.concatenate(
            [[-extrapolation_distance], np.arange(len(z)), [len(z) - 1 + extrapolation_distance]]
        )
        z_mm = np.concatenate(
            [
                [z[0] - extrapolation_distance * thickness[0]],
                z,
                [z[-1] + extrapolation_distance * thickness[-1]],
            ]
        )
        return indices, z_mm
