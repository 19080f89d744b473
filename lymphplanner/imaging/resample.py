"""Linear resampling between axis-aligned grids, one axis at a time."""

import numpy as np
from numpy.typing import NDArray

from lymphplanner.imaging.ct_image import AIR_HU, CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask

_SLICES_PER_CHUNK = 32


def resample_array(values: NDArray[np.generic], source: Grid, target: Grid) -> NDArray[np.float32]:
    """Resample `values` from `source` to `target`, averaging when downsampling; 0 outside."""
    dx, dy = source.spacing_xy_mm
    weights_x = _compute_weights(source.x_mm, np.full(len(source.x_mm), dx), target.x_mm)
    weights_y = _compute_weights(source.y_mm, np.full(len(source.y_mm), dy), target.y_mm)
    weights_z = _compute_weights(source.z_mm, source.thickness_mm, target.z_mm)
    z, y, x = (_find_nonzero_columns(weights) for weights in (weights_z, weights_y, weights_x))
    result = np.zeros(target.shape_zyx, np.float32)
    for start in range(z.start, z.stop, _SLICES_PER_CHUNK):
        chunk = slice(start, min(start + _SLICES_PER_CHUNK, z.stop))
        slices = weights_y[:, y] @ (values[chunk, y, x].astype(np.float32) @ weights_x[:, x].T)
        target_range = _find_nonzero_columns(weights_z[:, chunk].T)
        result[target_range] += np.tensordot(weights_z[target_range, chunk], slices, axes=1)
    return result


def resample_ct(volume: CtImage, target: Grid) -> CtImage:
    """Resample the CT `volume` to `target`, with `AIR_HU` outside its field of view."""
    hu = resample_array(volume.hu, volume.grid, target)
    hu[~compute_field_of_view_mask(volume.grid, target)] = AIR_HU
    values = np.rint(hu).astype(np.int16)
    return CtImage(target, values, frame_of_reference_uid=volume.frame_of_reference_uid)


def resample_mask(mask: Mask, target: Grid) -> Mask:
    """Resample `mask` linearly to `target`, and threshold it at 0.5."""
    if mask.is_empty:
        return Mask.make_empty(target)
    box = mask.grid.find_box_between(*mask.compute_bounds_lps(margin_mm=12))
    fractions = resample_array(mask.to_array(box), mask.grid.crop_to_box(box), target)
    return Mask.from_array(target, fractions >= 0.5)


def compute_field_of_view_mask(source: Grid, target: Grid) -> NDArray[np.bool_]:
    """Return which voxels of `target` have their centres within `source`."""
    half_x, half_y = np.divide(source.spacing_xy_mm, 2)
    low = source.x_mm[0] - half_x, source.y_mm[0] - half_y, source.slab_edges_mm[0]
    high = source.x_mm[-1] + half_x, source.y_mm[-1] + half_y, source.slab_edges_mm[-1]
    inside = np.zeros(target.shape_zyx, bool)
    inside[target.find_box_between(low, high)] = True
    return inside


def _compute_weights(
    source_mm: NDArray[np.float64], width_mm: NDArray[np.float64], target_mm: NDArray[np.float64]
) -> NDArray[np.float32]:
    """Return (target, source) triangular kernel weights, as wide as the larger spacing."""
    step_mm = float(np.median(np.diff(target_mm))) if len(target_mm) > 1 else 0.0
    offset_mm = target_mm[:, None] - source_mm
    below = np.concatenate([width_mm[:1], np.diff(source_mm)])
    above = np.concatenate([np.diff(source_mm), width_mm[-1:]])
    radius_mm = np.maximum(np.where(offset_mm < 0, below, above), step_mm)
    weights = np.maximum(0, 1 - np.abs(offset_mm) / radius_mm)
    first, last = source_mm[0] - width_mm[0] / 2, source_mm[-1] + width_mm[-1] / 2
    weights[(target_mm < first) | (target_mm > last)] = 0
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
    return np.asarray(weights, np.float32)


def _find_nonzero_columns(weights: NDArray[np.float32]) -> slice:
    columns = np.flatnonzero(weights.any(axis=0))
    return slice(int(columns[0]), int(columns[-1]) + 1) if columns.size else slice(0, 0)
