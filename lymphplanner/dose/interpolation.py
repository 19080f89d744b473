"""Trilinear interpolation of a dose on a rectilinear lattice of points."""

import numpy as np
from numpy.typing import NDArray

from lymphplanner.imaging.grid import BoundingBox, Grid
from lymphplanner.imaging.image import Image

type Positions = NDArray[np.float64]


def _interpolate_dose(
    dose: Image, z_mm: Positions, y_mm: Positions, x_mm: Positions
) -> NDArray[np.float32]:
    """Return `dose` at every combination of the ascending `z_mm`, `y_mm` and `x_mm`.

    Beyond the outermost voxel centres, the value is that of the nearest one.
    """
    grid = dose.grid
    (z, weights_z), (y, weights_y), (x, weights_x) = map(
        _compute_weights, (grid.z_mm, grid.y_mm, grid.x_mm), (z_mm, y_mm, x_mm), strict=True
    )
    slices = weights_y @ (dose.values[z, y, x].astype(np.float32, copy=False) @ weights_x.T)
    return np.asarray(np.tensordot(weights_z, slices, axes=1), np.float32)


def sample_dose(dose: Image, grid: Grid, box: BoundingBox) -> NDArray[np.float32]:
    """Return `dose` at the centres of the voxels in `box` of `grid`; NaN outside the dose grid."""
    positions_mm = grid.z_mm[box[0]], grid.y_mm[box[1]], grid.x_mm[box[2]]
    values = _interpolate_dose(dose, *positions_mm)
    z, y, x = compute_inside_flags(dose.grid, *positions_mm)
    values[~z] = values[:, ~y] = values[:, :, ~x] = np.nan
    return values


def compute_inside_flags(
    grid: Grid, z_mm: Positions, y_mm: Positions, x_mm: Positions
) -> list[NDArray[np.bool_]]:
    """Return, for each of `z_mm`, `y_mm` and `x_mm`, which positions are in a voxel of `grid`."""
    half_x, half_y = np.divide(grid.spacing_xy_mm, 2)
    ranges = (
        (z_mm, grid.slab_edges_mm[0], grid.slab_edges_mm[-1]),
        (y_mm, grid.y_mm[0] - half_y, grid.y_mm[-1] + half_y),
        (x_mm, grid.x_mm[0] - half_x, grid.x_mm[-1] + half_x),
    )
    return [(positions_mm >= low) & (positions_mm <= high) for positions_mm, low, high in ranges]


def _compute_weights(
    source_mm: Positions, target_mm: Positions
) -> tuple[slice, NDArray[np.float32]]:
    """Return the range of `source_mm` that `target_mm` needs, and the (target, source) weights."""
    indices = np.interp(target_mm, source_mm, np.arange(len(source_mm)))
    start, stop = int(indices[0]), int(np.ceil(indices[-1])) + 1
    weights = np.maximum(0, 1 - np.abs(indices[:, None] - np.arange(start, stop)))
    return slice(start, stop), weights.astype(np.float32)
