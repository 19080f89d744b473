"""nnU-Net's resampling (Isensee et al., Nature Methods, 2020), for any part of a scan.

Its voxels fill the scan from edge to edge. Values are interpolated without smoothing, and taken
from the nearest plane along an axis that is over three times as coarse as another.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from lymphplanner.imaging.grid import Grid

_ANISOTROPY = 3
_SPLINE_RADIUS = 12
"""Voxels beyond which a cubic spline's weights are below single precision."""


def make_covering_grid(grid: Grid, spacing_xyz_mm: ArrayLike) -> Grid:
    """Return a grid with the extent of `grid` and a voxel size nearest to `spacing_xyz_mm`."""
    half_xy = np.divide(grid.spacing_xy_mm, 2)
    low = np.array([*(grid.origin_xy_mm - half_xy), grid.slab_edges_mm[0]])
    extent = np.array([*(2 * half_xy * grid.size_xy), np.ptp(grid.slab_edges_mm)])
    size = np.maximum(np.rint(np.round(extent / spacing_xyz_mm, 9)), 1)
    return Grid.from_origin(low + extent / size / 2, extent / size, size)


def find_low_resolution_axis(*spacings_zyx_mm: Sequence[float]) -> int | None:
    """Return the axis that uses nearest-neighbour interpolation, or None.

    The first anisotropic spacing in `spacings_zyx_mm` determines it.
    """
    for spacing in np.round(spacings_zyx_mm, 9):
        if spacing.max() > _ANISOTROPY * spacing.min():
            coarsest = np.flatnonzero(spacing == spacing.max())
            return int(coarsest[0]) if len(coarsest) == 1 else None
    return None


class SplineInterpolator:
    """Separable spline interpolation from one grid to another, with one weight matrix per axis."""

    def __init__(
        self,
        source: Grid,
        target: Grid,
        order: int,
        nearest_axis: int | None,
        flipped_zyx: Sequence[bool],
    ) -> None:
        """`order` is the spline order; `flipped_zyx` only breaks ties along `nearest_axis`."""
        z_mm = np.stack([0 * target.z_mm, 0 * target.z_mm, target.z_mm], axis=1)
        (x_mm, y_mm), (dx, dy) = source.origin_xy_mm, source.spacing_xy_mm
        indices = source.to_index(z_mm)[:, 0], (target.y_mm - y_mm) / dy, (target.x_mm - x_mm) / dx
        self._used, self._weights = [], []
        for axis, (index, size) in enumerate(zip(indices, source.shape_zyx, strict=True)):
            if axis == nearest_axis:
                index = np.rint(index + (-1e-6 if flipped_zyx[axis] else 1e-6))
            weights = _compute_spline_weights(index, size, 0 if axis == nearest_axis else order)
            first, last = np.flatnonzero(weights.any(axis=0))[[0, -1]]
            self._used.append(slice(first, last + 1))
            self._weights.append(weights[:, first : last + 1])

    def interpolate_values(
        self, values: NDArray[Any], low: float, high: float
    ) -> NDArray[np.float32]:
        """Clip `values` to the range from `low` to `high`, and interpolate them onto the target
        grid.
        """
        along_z, along_y, along_x = self._weights
        planes = [
            along_y @ (np.clip(plane.astype(np.float32), low, high) @ along_x.T)
            for plane in values[tuple(self._used)]
        ]
        return np.tensordot(along_z, np.stack(planes), axes=1)

    def interpolate_labels(self, scores: NDArray[np.float32]) -> NDArray[np.uint8]:
        """Interpolate `scores` of shape (class, z, y, x), and return the argmax class per voxel."""
        along_z, along_y, along_x = self._weights
        scores = scores[:, *self._used]
        labels = np.empty([len(weights) for weights in self._weights], np.uint8)
        for plane, slice_weights in zip(labels, along_z, strict=True):
            blend = np.asarray(
                sum(slice_weights[k] * scores[:, k] for k in np.flatnonzero(slice_weights))
            )
            plane[:] = (along_y @ blend @ along_x.T).argmax(axis=0)
        return labels


def _compute_spline_weights(
    index: NDArray[np.float64], size: int, order: int
) -> NDArray[np.float32]:
    """Return weights of shape (position, sample), with edge padding at both ends."""
    samples = np.arange(-_SPLINE_RADIUS, size + _SPLINE_RADIUS)
    impulse = np.zeros(4 * _SPLINE_RADIUS + 1)
    impulse[2 * _SPLINE_RADIUS] = 1
    offsets = index[:, None] - samples
    near = np.abs(offsets) < _SPLINE_RADIUS
    padded = np.zeros(offsets.shape, np.float32)
    padded[near] = ndimage.map_coordinates(
        impulse, [offsets[near] + 2 * _SPLINE_RADIUS], order=order
    )
    weights = padded[:, _SPLINE_RADIUS:-_SPLINE_RADIUS]
    weights[:, 0] += padded[:, :_SPLINE_RADIUS].sum(axis=1)
    weights[:, -1] += padded[:, -_SPLINE_RADIUS:].sum(axis=1)
    return weights
