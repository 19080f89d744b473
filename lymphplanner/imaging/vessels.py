"""Detection of contrast-filled vessels that are as dense as bone."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lymphplanner.imaging.ct_image import BONE_RIM_HU

_LUMEN_WINDOW_MM, _MIN_LUMEN_HU, _MAX_LUMEN_VARIATION = 4, 330, 0.25
_WALL_MM, _SURROUNDING_MM = 4.5, 7
"""Distances from the centres of the uniform windows to the wall, and to the end of the ring."""
_CORTEX_RATIO, _MAX_CORTEX_FRACTION = 1.25, 0.08
_CORTEX_HU = 1000
"""Compact bone can be as uniform as a lumen above this, so a vessel must then be more isolated."""
_MAX_LUMEN_MM, _MIDLINE_MARGIN_MM = 32, 12


def find_enhanced_vessels(
    hu: NDArray[np.int16], spacing_xy_mm: tuple[float, float], midline_column: float
) -> NDArray[np.bool_]:
    """Return the pixels of the slice `hu` that belong to a dense vessel.

    A vessel is a uniform plateau that is surrounded mostly by soft tissue. Marrow is excluded by
    the denser cortex around it, and a vertebral body by its position at `midline_column`.
    """
    spacing = np.array(spacing_xy_mm[::-1])
    size = tuple(2 * np.maximum(np.rint((_LUMEN_WINDOW_MM / spacing - 1) / 2), 1).astype(int) + 1)
    low, high = ndimage.minimum_filter(hu, size), ndimage.maximum_filter(hu, size)
    labels, _ = ndimage.label((low > _MIN_LUMEN_HU) & (low > (1 - _MAX_LUMEN_VARIATION) * high))
    vessels = np.zeros(hu.shape, bool)
    padding = np.ceil(_SURROUNDING_MM / spacing).astype(int)
    for label, bounds in enumerate(ndimage.find_objects(labels), start=1):
        offset_mm = ((bounds[1].start + bounds[1].stop - 1) / 2 - midline_column) * spacing[1]
        is_too_large = max(labels[bounds].shape * spacing) > _MAX_LUMEN_MM
        if is_too_large or abs(offset_mm) < _MIDLINE_MARGIN_MM:
            continue
        box = tuple(
            slice(max(axis.start - count, 0), axis.stop + count)
            for axis, count in zip(bounds, padding, strict=True)
        )
        core, values = labels[box] == label, hu[box]
        distance_mm = ndimage.distance_transform_edt(~core, spacing)
        lumen_hu, inside = values[core].mean(), distance_mm <= _WALL_MM
        is_denser = values > _CORTEX_RATIO * lumen_hu
        ring = values[~inside & (distance_mm <= _SURROUNDING_MM)]
        min_soft_fraction = 0.6 if lumen_hu < _CORTEX_HU else 0.75
        if (
            is_denser[inside].mean() <= _MAX_CORTEX_FRACTION
            and np.count_nonzero(ring < BONE_RIM_HU + 100) > min_soft_fraction * ring.size
        ):
            vessels[box] |= inside & ~is_denser
    return vessels
