"""Resampling of a moving image, mask or label map onto a fixed grid, through a transform."""

import numpy as np
from numpy.typing import NDArray

from lymphplanner.imaging.ct_image import AIR_HU
from lymphplanner.imaging.grid import BoundingBox, Grid
from lymphplanner.imaging.image import Image, Modality
from lymphplanner.imaging.mask import Mask
from lymphplanner.registration.interpolation import (
    FloatArray,
    compute_voxel_centres,
    convert_to_index,
    interpolate_array,
    is_index_inside,
)
from lymphplanner.registration.transforms import Transform

_BOUNDS_SAMPLES, _BOUNDS_MARGIN_MM = 9, 3


def resample_image(moving: Image, transform: Transform, grid: Grid) -> Image[np.float32]:
    """Interpolate `moving` linearly on the fixed `grid`: air outside a CT, 0 outside others."""
    fill_value = AIR_HU if moving.modality is Modality.CT else 0
    source, result = np.ascontiguousarray(moving.values), np.empty(grid.shape_zyx, np.float32)
    for z in range(len(result)):
        index = _map_slice(grid, (slice(z, z + 1), *grid.full_box[1:]), transform, moving.grid)
        is_inside = is_index_inside(source.shape, index)
        result[z] = np.where(is_inside, interpolate_array(source, index), fill_value)
    return Image(grid, result, moving.modality, moving.unit)


def sample_mask(mask: Mask, transform: Transform, grid: Grid) -> tuple[BoundingBox, FloatArray]:
    """Interpolate the non-empty moving `mask` linearly at the voxel centres of the fixed `grid`.

    Return a bounding box on `grid`, and the occupancy of each of its voxels from 0 to 1.
    """
    start = np.array([axis.start - 1 for axis in mask.box])
    low, high = mask.grid.to_lps(np.array([start, [axis.stop for axis in mask.box]]))
    lattice = np.stack(np.meshgrid(*np.linspace(low, high, _BOUNDS_SAMPLES).T), axis=-1)
    points = transform.invert_points(lattice.reshape(-1, 3))
    box = grid.find_box_between(
        points.min(axis=0) - _BOUNDS_MARGIN_MM, points.max(axis=0) + _BOUNDS_MARGIN_MM
    )
    occupancy = np.zeros([axis.stop - axis.start for axis in box], np.float32)
    padded = np.pad(mask.voxels, 1)
    for offset, z in enumerate(range(box[0].start, box[0].stop) if occupancy.size else ()):
        index = _map_slice(grid, (slice(z, z + 1), *box[1:]), transform, mask.grid)
        occupancy[offset] = interpolate_array(padded, index - start[:, None, None])
    return box, occupancy


def warp_mask(
    mask: Mask, transform: Transform, grid: Grid, *, preserve_volume: bool = False
) -> Mask:
    """Resample the moving `mask` onto the fixed `grid`, with an occupancy threshold of 0.5.

    That threshold erodes a small or thin mask. `preserve_volume` uses instead the threshold at
    which the voxel count equals the total occupancy.
    """
    if mask.is_empty:
        return Mask.make_empty(grid)
    box, occupancy = sample_mask(mask, transform, grid)
    if not occupancy.any():
        return Mask.make_empty(grid)
    threshold = 0.5
    if preserve_volume:
        threshold = np.sort(occupancy[occupancy > 0])[-max(round(float(occupancy.sum())), 1)]
    return Mask.from_array(grid, occupancy >= threshold, box)


def warp_labels[Label: np.integer](
    labels: Image[Label], transform: Transform, grid: Grid
) -> NDArray[Label]:
    """Resample the moving `labels` onto `grid`: each voxel takes the label, or the background,
    with the highest linearly interpolated occupancy.
    """
    result = np.zeros(grid.shape_zyx, labels.values.dtype)
    highest, total = np.zeros((2, *grid.shape_zyx), np.float32)
    for label in np.unique(labels.values[labels.values != 0]):
        mask = Mask.from_array(labels.grid, labels.values == label)
        box, occupancy = sample_mask(mask, transform, grid)
        result[box][occupancy > highest[box]] = label
        highest[box] = np.maximum(highest[box], occupancy)
        total[box] += occupancy
    result[highest < 1 - total] = 0
    return result


def _map_slice(grid: Grid, box: BoundingBox, transform: Transform, moving_grid: Grid) -> FloatArray:
    """Return the indices (3, y, x) on `moving_grid` of the single-slice `box` of `grid`."""
    points = compute_voxel_centres(grid.crop_to_box(box))[0]
    return convert_to_index(moving_grid, transform.transform_points(points))
