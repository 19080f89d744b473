"""Overlap and surface-distance metrics of two masks."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from lymphplanner.imaging.grid import BoundingBox, Grid
from lymphplanner.imaging.mask import Mask, compute_enclosing_box

_ROUNDING_MM = 1e-6
_EVEN_SPACING_TOLERANCE_MM = 1e-9
_OFFSET_COUNT, _MAX_OFFSET = 120, 8


def compute_dice(first: Mask, second: Mask) -> float:
    """Return the volumetric Dice coefficient of `first` and `second`; 1 if both are empty."""
    total_cc = first.volume_cc + second.volume_cc
    return 2 * (first & second).volume_cc / total_cc if total_cc else 1.0


def compute_overlap_fraction(part: Mask, whole: Mask) -> float:
    """Return the fraction of the volume of `part` that is inside `whole`; 0 if `part` is empty."""
    return 0.0 if part.is_empty else (part & whole).volume_cc / part.volume_cc


@dataclass(frozen=True, eq=False)
class SurfaceDistances:
    """Centre-to-centre distances from each surface voxel of either mask to the other's surface.

    A surface voxel has a face-adjacent background voxel. All have equal weight, as in MedPy and
    MONAI.
    """

    pooled_mm: NDArray[np.float64]

    @staticmethod
    def from_masks(first: Mask, second: Mask) -> SurfaceDistances:
        """Compute the distances between `first` and `second`, non-empty masks on one grid."""
        second.check_grid(first.grid)
        search = _SurfaceSearch(first.grid, compute_enclosing_box((first.box, second.box)))
        one, other = search.find_surface(first), search.find_surface(second)
        distances = search.measure_distances(one, other), search.measure_distances(other, one)
        return SurfaceDistances(np.concatenate(distances))

    @property
    def hd95_mm(self) -> float:
        return float(np.percentile(self.pooled_mm, 95))

    def compute_surface_dice(self, tolerance_mm: float) -> float:
        """Return the fraction of both surfaces that is within `tolerance_mm` of the other."""
        return float(np.mean(self.pooled_mm <= tolerance_mm + _ROUNDING_MM))


@dataclass(frozen=True)
class BorderOffsets:
    """Signed offsets of a mask's borders from a reference's; positive is outward.

    In-slice offsets are means over the slices that both occupy, and None if there is none.
    """

    cranial_mm: float
    caudal_mm: float
    anterior_mm: float | None = None
    posterior_mm: float | None = None
    left_mm: float | None = None
    right_mm: float | None = None


def compute_border_offsets(mask: Mask, reference: Mask) -> BorderOffsets:
    """Return the offsets of the borders of `mask` from those of `reference`, both non-empty."""
    edges, mask_z, reference_z = mask.grid.slab_edges_mm, mask.box[0], reference.box[0]
    cranial, caudal = (
        edges[mask_z.stop] - edges[reference_z.stop],
        edges[reference_z.start] - edges[mask_z.start],
    )
    box = compute_enclosing_box((mask.box, reference.box))
    arrays = np.stack([mask.to_array(box), reference.to_array(box)])
    rows, columns = (np.asarray(arrays.any(axis=axis)) for axis in (3, 2))
    shared = rows.any(axis=2).all(axis=0)
    if not shared.any():
        return BorderOffsets(float(cranial), float(caudal))
    dx, dy = mask.grid.spacing_xy_mm
    directions = (rows, dy), (rows[..., ::-1], dy), (columns[..., ::-1], dx), (columns, dx)
    in_slice = (
        np.diff(lines[:, shared].argmax(axis=2), axis=0).mean() * mm for lines, mm in directions
    )
    return BorderOffsets(float(cranial), float(caudal), *map(float, in_slice))


class _SurfaceSearch:
    """Nearest-surface queries within `box` of `grid`, on flat indices into a padded array.

    Most surface voxels are near the other surface, where testing neighbour offsets in order of
    distance is faster than a k-d tree. The tree resolves the rest.
    """

    def __init__(self, grid: Grid, box: BoundingBox) -> None:
        self._grid = grid
        spacing_mm = grid.spacing_zyx_mm
        is_even = np.ptp(grid.thickness_mm) < _EVEN_SPACING_TOLERANCE_MM
        offsets, self._offset_mm = _list_offsets(spacing_mm, _OFFSET_COUNT if is_even else 1)
        padding = np.maximum(np.abs(offsets).max(axis=0), 1)
        self._start = np.array([axis.start for axis in box]) - padding
        self._shape = np.array([axis.stop for axis in box]) + padding - self._start
        self._strides = np.array([self._shape[1] * self._shape[2], self._shape[2], 1])
        self._offsets = offsets @ self._strides

    def find_surface(self, mask: Mask) -> NDArray[np.intp]:
        """Return the flat indices of the surface voxels of `mask`."""
        z, y, x = (slice(a, a + n) for a, n in zip(self._start, self._shape, strict=True))
        voxels, margin = mask.to_array((z, y, x)).ravel(), self._strides[0]
        inner = voxels[margin:-margin].copy()
        for shift in (*self._strides, *-self._strides):
            inner &= voxels[margin + shift : voxels.size - margin + shift]
        return np.flatnonzero(voxels[margin:-margin] ^ inner) + margin

    def measure_distances(
        self, source: NDArray[np.intp], target: NDArray[np.intp]
    ) -> NDArray[np.float64]:
        """Return the distances in mm from each of `source` to `target`, in no particular order."""
        is_absent = np.ones(self._shape.prod(), bool)
        is_absent[target] = False
        counts = np.zeros(len(self._offsets), int)
        for index, offset in enumerate(self._offsets.tolist()):
            remaining = source[is_absent.take(source + offset)]
            counts[index], source = source.size - remaining.size, remaining
            if source.size == 0:
                return self._offset_mm.repeat(counts)
        from scipy.spatial import KDTree

        tree = KDTree(self._to_lps(target), 32, balanced_tree=False, compact_nodes=False)
        return np.concatenate([self._offset_mm.repeat(counts), tree.query(self._to_lps(source))[0]])

    def _to_lps(self, indices: NDArray[np.intp]) -> NDArray[np.float64]:
        z, y, x = np.add(np.unravel_index(indices, tuple(self._shape)), self._start[:, None])
        return np.stack([self._grid.x_mm[x], self._grid.y_mm[y], self._grid.z_mm[z]], axis=1)


@lru_cache(maxsize=8)
def _list_offsets(
    spacing_zyx_mm: tuple[float, float, float], count: int
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return up to `count` index offsets and their lengths in mm, nearest first."""
    offsets = np.indices((2 * _MAX_OFFSET + 1,) * 3).reshape(3, -1).T - _MAX_OFFSET
    lengths_mm = np.linalg.norm(offsets * spacing_zyx_mm, axis=1)
    order = np.argsort(lengths_mm, kind="stable")[:count]
    order = order[lengths_mm[order] <= _MAX_OFFSET * min(spacing_zyx_mm)]
    return offsets[order], lengths_mm[order]
