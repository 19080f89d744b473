"""Detection of the streak artefacts that radiate from metal and undiluted contrast."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lymphplanner.imaging.components import label_components

STREAKED_ABOVE_HU = 20
"""The amplitude above which a slice counts as streaked."""
_SOURCE_HU, _MIN_SOURCE_MM2, _MAX_SOURCE_COUNT = 1900, 4, 6
"""Tooth enamel also exceeds `_SOURCE_HU`, but no streaks radiate from it."""
_ANGLES = np.linspace(0, 2 * np.pi, 180, endpoint=False)[:, None]
_RADII_MM = np.arange(10, 46, 2.5)
_BACKGROUND_ANGLE_COUNT = 15


def is_slice_streaked(hu: NDArray[np.int16], spacing_xy_mm: tuple[float, float]) -> bool:
    """Return whether the streak amplitude of the slice `hu` exceeds `STREAKED_ABOVE_HU`."""
    return measure_streak_amplitude(hu, spacing_xy_mm) > STREAKED_ABOVE_HU


def measure_streak_amplitude(hu: NDArray[np.int16], spacing_xy_mm: tuple[float, float]) -> float:
    """Return the largest amplitude, in HU, of the streaks around a dense object in the slice `hu`.

    The slice is sampled along rays from each object, and high-pass filtered across them. The median
    along a ray retains a streak and rejects anatomy. The amplitude is its 90th percentile.
    """
    is_dense = hu >= _SOURCE_HU
    if not is_dense.any():
        return 0.0
    dx, dy = spacing_xy_mm
    labels, sizes = label_components(is_dense)
    rows, columns = np.nonzero(is_dense)
    dense_labels, amplitude = labels[rows, columns], 0.0
    for label in np.argsort(-sizes, kind="stable")[:_MAX_SOURCE_COUNT]:
        if sizes[label] * dx * dy < _MIN_SOURCE_MM2:
            break
        points = (
            rows[dense_labels == label].mean() + np.sin(_ANGLES) * _RADII_MM / dy,
            columns[dense_labels == label].mean() + np.cos(_ANGLES) * _RADII_MM / dx,
        )
        rays = ndimage.map_coordinates(hu, points, np.float32, order=1, mode="nearest")
        rays = np.clip(rays, -300, 400)
        rays -= ndimage.median_filter(rays, (_BACKGROUND_ANGLE_COUNT, 1), mode="wrap")
        amplitude = max(amplitude, float(np.percentile(np.abs(np.median(rays, axis=1)), 90)))
    return amplitude
