"""Trilinear interpolation in single precision, several times faster than SciPy's general spline."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lymphplanner.imaging.grid import Grid

FloatArray = NDArray[np.float32]
Points = NDArray[np.float64]
"""LPS millimetres, of shape (..., 3)."""
LpsBounds = tuple[Points, Points]

_POINTS_PER_CHUNK = 16_384


def interpolate_array(values: NDArray[np.generic], index_zyx: ArrayLike) -> FloatArray:
    """Interpolate the C-contiguous `values` at `index_zyx` (3, ...), clamped to the array."""
    index = np.asarray(index_zyx, np.float32)
    columns = index.reshape(3, -1)
    result = np.empty(columns.shape[1], np.float32)
    for start in range(0, len(result), _POINTS_PER_CHUNK):  # A chunk stays in the CPU cache.
        chunk = slice(start, start + _POINTS_PER_CHUNK)
        corners, fractions = _gather_corners(values, columns[:, chunk])
        for fraction in fractions:
            corners = corners[0] + fraction * (corners[1] - corners[0])
        result[chunk] = corners
    return result.reshape(index.shape[1:])


def interpolate_with_gradient(
    values: FloatArray, index_zyx: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return `values` at `index_zyx` (3, n), and the derivatives (3, n) by each index."""
    corners, fractions = _gather_corners(values, index_zyx)
    derivatives: list[FloatArray] = []
    for fraction in fractions:
        derivatives = [pair[0] + fraction * (pair[1] - pair[0]) for pair in derivatives]
        derivatives.append(corners[1] - corners[0])
        corners = corners[0] + fraction * derivatives[-1]
    return corners, np.array(derivatives)


def convert_to_index(grid: Grid, points_lps: Points) -> FloatArray:
    """Return the fractional indices of `points_lps` on `grid`, with z, y, x on the first axis."""
    return np.moveaxis(grid.to_index(points_lps), -1, 0).astype(np.float32, order="C")


def is_index_inside(shape_zyx: tuple[int, ...], index_zyx: FloatArray) -> NDArray[np.bool_]:
    """Return which of `index_zyx` (3, ...) lie within the voxels of an array of `shape_zyx`."""
    z, y, x = (
        (index >= -0.5) & (index <= size - 0.5)
        for index, size in zip(index_zyx, shape_zyx, strict=True)
    )
    return np.asarray(z & y & x)


def compute_voxel_centres(grid: Grid) -> Points:
    """Return the LPS position of every voxel of `grid`, with shape (z, y, x, 3)."""
    z, y, x = np.meshgrid(grid.z_mm, grid.y_mm, grid.x_mm, indexing="ij", copy=False)
    return np.stack([x, y, z], axis=-1)


def compute_box_corners(bounds: LpsBounds) -> Points:
    """Return the eight corners of `bounds`."""
    return np.reshape(np.meshgrid(*np.transpose(bounds)), (3, -1)).T


def _gather_corners(
    values: NDArray[np.generic], index_zyx: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the neighbouring values (2, 2, 2, n) of `index_zyx`, and the fractions (3, n)."""
    shape = np.array(values.shape)
    last = (shape[:, None] - 1).astype(np.float32)
    index = np.minimum(np.maximum(index_zyx, 0), last)
    base = np.minimum(np.floor(index), np.maximum(last - 1, 0))
    z, y, x = base.astype(np.intp)
    offsets = (z * shape[1] + y) * shape[2] + x
    strides = np.array([shape[1] * shape[2], shape[2], 1]) * (shape > 1)
    flat = values.reshape(-1)
    corners = np.empty((2, 2, 2, len(offsets)), np.float32)
    for corner in np.ndindex(2, 2, 2):
        corners[corner] = flat[strides @ corner :].take(offsets)
    return corners, index - base
