"""Localisation of the neck in a scan of any length."""

import numpy as np
from scipy import ndimage

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.segmentation.bundle import load_builtin_bundle
from lymphplanner.segmentation.prediction import LpsBounds, predict_region

MAX_EXTENT_MM = (1000, 1000, 2500)
_LOW_MARGIN_MM, _HIGH_MARGIN_MM = np.array([15, 15, 40]), np.array([15, 36, 45])
"""Around the levels and salivary glands; wide enough for the brainstem and the cord."""
_MIN_BOX_MM, _MAX_BOX_MM = (190, 165, 230), (285, 260, 335)
_EXCLUDED_CLASSES = "background", "SpinalCord", "Brainstem"
_MIN_NECK_CC = 40


def locate_neck(volume: CtImage) -> LpsBounds | None:
    """Return the LPS bounds of the neck in `volume`, or None if the locator finds none.

    Raise `InputError` if the scan exceeds `MAX_EXTENT_MM`.
    """
    low, high = volume.grid.corners_lps
    if np.any(high - low > MAX_EXTENT_MM):
        raise InputError(
            f"The scan measures {np.rint(high - low)} mm; the limit is {MAX_EXTENT_MM} mm.",
            advice="Check its voxel spacing.",
        )
    prediction = predict_region(
        load_builtin_bundle("locator"), volume, (low - 10, high + 10), with_mirror=False
    )
    structures = [
        probability
        for name, probability in prediction.by_class.items()
        if name not in _EXCLUDED_CLASSES
    ]
    foreground = sum(structures) > 0.5
    components, count = ndimage.label(ndimage.binary_dilation(foreground, iterations=2))
    if count == 0:
        return None
    components *= foreground
    voxel_cc = np.prod(prediction.grid.spacing_zyx_mm) / 1000
    # Summing square roots favours a component with many classes over one large false positive.
    masses = [
        np.bincount(components[foreground], p[foreground] ** 2, count + 1) for p in structures
    ]
    neck = components == np.argmax(np.sqrt(masses).sum(axis=0))
    if neck.sum() * voxel_cc < _MIN_NECK_CC:
        return None
    points = prediction.grid.to_lps(np.argwhere(neck))
    low, high = points.min(axis=0) - _LOW_MARGIN_MM, points.max(axis=0) + _HIGH_MARGIN_MM
    half_mm = np.clip(high - low, _MIN_BOX_MM, _MAX_BOX_MM) / 2
    return (low + high) / 2 - half_mm, (low + high) / 2 + half_mm
