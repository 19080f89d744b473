"""Operations on whole axial slices of a mask."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import BoundingBox, Grid
from lymphplanner.imaging.margins import pad_box
from lymphplanner.imaging.mask import Mask, compute_enclosing_box

Pixels = NDArray[np.bool_]
"""One axial slice of a grid, indexed y, x."""


def get_slice_pixels(mask: Mask, slice_index: int) -> Pixels:
    """Return a copy of the pixels of `mask` on the slice `slice_index`."""
    return mask.to_array(get_slice_box(mask.grid, slice_index))[0]


def replace_slice(mask: Mask, slice_index: int, pixels: Pixels) -> Mask:
    """Return `mask` with the slice `slice_index` replaced by `pixels`."""
    box = get_slice_box(mask.grid, slice_index)
    slice_mask = Mask.from_array(mask.grid, pixels[None], box)
    if mask.is_empty:
        return slice_mask
    union_box = (
        mask.box if slice_mask.is_empty else compute_enclosing_box((mask.box, slice_mask.box))
    )
    array = mask.to_array(union_box)
    if union_box[0].start <= slice_index < union_box[0].stop:
        array[slice_index - union_box[0].start] = pixels[union_box[1:]]
    return Mask.from_array(mask.grid, array, union_box)


def list_nonempty_slices(mask: Mask) -> list[int]:
    """Return the indices of the non-empty slices of `mask`, in ascending order."""
    return (mask.box[0].start + np.flatnonzero(mask.voxels.any(axis=(1, 2)))).tolist()


def clear_slice(mask: Mask, slice_index: int) -> Mask:
    """Return `mask` with the slice `slice_index` empty."""
    return replace_slice(mask, slice_index, np.zeros(mask.grid.shape_zyx[1:], bool))


def copy_slice(mask: Mask, source: int, target: int) -> Mask:
    """Return `mask` with the slice `target` replaced by the slice `source`.

    Raises `InputError` if `source` is empty or `target` is outside the grid.
    """
    pixels = get_slice_pixels(mask, source)
    if not pixels.any():
        raise InputError("This structure has no contour on this slice to copy.")
    if not 0 <= target < mask.grid.shape_zyx[0]:
        raise InputError("The scan ends here.")
    return replace_slice(mask, target, pixels)


def interpolate_slices(mask: Mask) -> Mask:
    """Fill the empty slices within `mask` by interpolating signed distance maps linearly in z.

    Each map is translated toward the other's centroid, so that outlines without overlap are
    connected. Raises `InputError` if there is no empty slice to fill.
    """
    from scipy import ndimage

    gaps = [(low, high) for low, high in pairwise(list_nonempty_slices(mask)) if high - low > 1]
    if not gaps:
        raise InputError("This structure has no empty slices between drawn ones.")
    array, first, z_mm = mask.to_array(mask.box), mask.box[0].start, mask.grid.z_mm
    for low, high in gaps:
        ends = array[low - first], array[high - first]
        centroid_offset = np.subtract(
            ndimage.center_of_mass(ends[1]), ndimage.center_of_mass(ends[0])
        )
        padding = int(np.abs(centroid_offset).max()) + 2
        below, above = (
            _compute_signed_distance_mm(np.pad(end, padding), mask.grid) for end in ends
        )
        for slice_index in range(low + 1, high):
            weight = (z_mm[slice_index] - z_mm[low]) / (z_mm[high] - z_mm[low])
            from_below = ndimage.shift(below, weight * centroid_offset, order=1, mode="nearest")
            from_above = ndimage.shift(
                above, (weight - 1) * centroid_offset, order=1, mode="nearest"
            )
            distance_mm = ((1 - weight) * from_below + weight * from_above)[
                padding:-padding, padding:-padding
            ]
            # Thin crossing shapes can interpolate to nothing: copy the nearer slice instead.
            array[slice_index - first] = (
                distance_mm > 0 if distance_mm.max() > 0 else ends[int(weight > 0.5)]
            )
    return Mask.from_array(mask.grid, array, mask.box)


def smooth_slices(mask: Mask, width_mm: float = 1.5) -> Mask:
    """Smooth each slice of `mask` with a Gaussian of standard deviation `width_mm`.

    The threshold preserves each slice's area. A fixed threshold would shrink the structure with
    each pass, and too small a target is the dangerous error.
    """
    from scipy import ndimage

    if mask.is_empty:
        return mask
    grid = mask.grid
    sigma = np.divide(width_mm, grid.spacing_xy_mm[::-1])
    padding_y, padding_x = np.ceil(2 * sigma).astype(int).tolist()
    box = mask.box[0], *pad_box(grid, mask.box, 2 * width_mm + max(grid.spacing_xy_mm))[1:]
    array = mask.to_array(box)
    for pixels in array:
        rows, columns = np.flatnonzero(pixels.any(axis=1)), np.flatnonzero(pixels.any(axis=0))
        if rows.size:
            window = pixels[
                max(rows[0] - padding_y, 0) : rows[-1] + 1 + padding_y,
                max(columns[0] - padding_x, 0) : columns[-1] + 1 + padding_x,
            ]
            blurred = ndimage.gaussian_filter(window.astype(np.float32), sigma, mode="constant")
            # Sorting is faster than partitioning an array with so many equal values.
            window[:] = blurred >= np.sort(blurred, axis=None)[-np.count_nonzero(window)]
    return Mask.from_array(grid, array, box)


def _compute_signed_distance_mm(pixels: Pixels, grid: Grid) -> NDArray[np.float64]:
    """Return the signed distance to the outline of `pixels` in mm, positive inside."""
    from scipy.ndimage import distance_transform_edt as distance

    spacing = grid.spacing_xy_mm[::-1]
    return distance(pixels, spacing) - distance(~pixels, spacing)


def get_slice_box(grid: Grid, slice_index: int) -> BoundingBox:
    """Return the bounding box of the whole slice `slice_index` of `grid`."""
    return slice(slice_index, slice_index + 1), *grid.full_box[1:]
