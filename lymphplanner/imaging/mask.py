"""A binary mask, stored only within its bounding box."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lymphplanner.imaging.grid import BoundingBox, Grid

_EMPTY_BOX: BoundingBox = (slice(0, 0), slice(0, 0), slice(0, 0))


@dataclass(frozen=True, eq=False)
class Mask:
    """An immutable binary mask. `voxels` covers `box`, which must be tight: use `from_array`."""

    grid: Grid
    box: BoundingBox
    voxels: NDArray[np.bool_]

    @staticmethod
    def make_empty(grid: Grid) -> Mask:
        """Return a mask on `grid` with no voxels."""
        return Mask(grid, _EMPTY_BOX, np.zeros((0, 0, 0), bool))

    @staticmethod
    def from_array(grid: Grid, array: NDArray[np.bool_], box: BoundingBox | None = None) -> Mask:
        """Copy `array`, which covers `box` (by default all of `grid`), into a mask.

        Raises:
            ValueError: The shape of `array` is not that of `box`.
        """
        box = box or grid.full_box
        if array.shape != _get_box_shape(box):
            raise ValueError(f"array.shape is {array.shape}; box has shape {_get_box_shape(box)}.")
        slice_indices = np.flatnonzero(array.any(axis=(1, 2)))
        if slice_indices.size == 0:
            return Mask.make_empty(grid)
        projection = np.asarray(array[slice_indices[0] : slice_indices[-1] + 1].any(axis=0))
        occupied = (
            slice_indices,
            np.flatnonzero(projection.any(axis=1)),
            np.flatnonzero(projection.any(axis=0)),
        )
        z, y, x = (slice(int(index[0]), int(index[-1]) + 1) for index in occupied)
        voxels = np.array(array[z, y, x], dtype=bool, order="C")
        voxels.flags.writeable = False
        return Mask(grid, shift_box((z, y, x), box, +1), voxels)

    @staticmethod
    def from_union(grid: Grid, masks: Iterable[Mask]) -> Mask:
        """Return the union of `masks`. Raises `ValueError` if one is not on `grid`."""
        parts = [mask for mask in masks if not mask.is_empty]
        if not parts:
            return Mask.make_empty(grid)
        box = compute_enclosing_box(part.box for part in parts)
        array = np.zeros(_get_box_shape(box), bool)
        for part in parts:
            part.check_grid(grid)
            array[shift_box(part.box, box, -1)] |= part.voxels
        array.flags.writeable = False
        return Mask(grid, box, array)

    @property
    def is_empty(self) -> bool:
        return self.voxels.size == 0

    @cached_property
    def volume_cc(self) -> float:
        """The sum over slices of area times slice thickness."""
        counts = np.array([np.count_nonzero(pixels) for pixels in self.voxels])
        dx, dy = self.grid.spacing_xy_mm
        return float(counts @ self.grid.thickness_mm[self.box[0]]) * dx * dy / 1000

    @cached_property
    def centroid_lps(self) -> NDArray[np.float64]:
        """The mean position of the voxels; the mask must not be empty."""
        index = np.argwhere(self.voxels).mean(axis=0) + [axis.start for axis in self.box]
        return self.grid.to_lps(index)

    def compute_bounds_lps(
        self, margin_mm: float = 0
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the lowest and highest voxel centres of `box`, moved outward by `margin_mm`."""
        indices = [[axis.start for axis in self.box], [axis.stop - 1 for axis in self.box]]
        low, high = self.grid.to_lps(indices)
        return low - margin_mm, high + margin_mm

    def to_array(self, box: BoundingBox | None = None) -> NDArray[np.bool_]:
        """Return a new array that covers `box`, by default the whole grid."""
        box = box or self.grid.full_box
        array = np.zeros(_get_box_shape(box), bool)
        z, y, x = (
            slice(max(a.start, b.start), min(a.stop, b.stop))
            for a, b in zip(self.box, box, strict=True)
        )
        if min(_get_box_shape((z, y, x))) > 0:
            array[shift_box((z, y, x), box, -1)] = self.voxels[shift_box((z, y, x), self.box, -1)]
        return array

    def contains_voxel(self, index_zyx: tuple[int, int, int]) -> bool:
        """Return whether the voxel at `index_zyx` is in the mask."""
        z, y, x = (slice(index, index + 1) for index in index_zyx)
        return bool(self.to_array((z, y, x)).item())

    def check_grid(self, grid: Grid) -> None:
        """Raise `ValueError` unless the mask is on `grid`."""
        if self.grid is not grid and self.grid != grid:
            raise ValueError(
                "Masks on different grids cannot be combined: "
                f"shape_zyx={self.grid.shape_zyx} and {grid.shape_zyx}."
            )

    def has_same_voxels(self, other: Mask) -> bool:
        """Return whether `other` has an equal grid and the same voxels."""
        return (self.grid, self.box) == (other.grid, other.box) and np.array_equal(
            self.voxels, other.voxels
        )

    def __or__(self, other: Mask) -> Mask:
        return Mask.from_union(self.grid, (self, other))

    def __xor__(self, other: Mask) -> Mask:
        other.check_grid(self.grid)
        if self.is_empty or other.is_empty:
            return self | other
        box = compute_enclosing_box((self.box, other.box))
        return Mask.from_array(self.grid, self.to_array(box) ^ other.to_array(box), box)

    def __and__(self, other: Mask) -> Mask:
        other.check_grid(self.grid)
        return Mask.from_array(self.grid, self.voxels & other.to_array(self.box), self.box)

    def __sub__(self, other: Mask) -> Mask:
        other.check_grid(self.grid)
        if not all(
            a.start < b.stop and b.start < a.stop for a, b in zip(self.box, other.box, strict=True)
        ):
            return Mask(self.grid, self.box, self.voxels)
        return Mask.from_array(self.grid, self.voxels > other.to_array(self.box), self.box)


def compute_enclosing_box(boxes: Iterable[BoundingBox]) -> BoundingBox:
    """Return the smallest box that contains all of `boxes`."""
    z, y, x = (
        slice(min(axis.start for axis in axes), max(axis.stop for axis in axes))
        for axes in zip(*boxes, strict=True)
    )
    return z, y, x


def _get_box_shape(box: BoundingBox) -> tuple[int, ...]:
    return tuple(axis.stop - axis.start for axis in box)


def shift_box(box: BoundingBox, by: BoundingBox, sign: int) -> BoundingBox:
    """Translate `box` by the start of the box `by`, multiplied by `sign` (+1 or -1)."""
    z, y, x = (
        slice(a.start + sign * b.start, a.stop + sign * b.start)
        for a, b in zip(box, by, strict=True)
    )
    return z, y, x
