"""The check that the values of a CT, in any format, are Hounsfield units.

It looks for the signatures of known conversions rather than for anatomy, so that a phantom or a
patch around one node passes. A calibration error of tens of HU is beyond it.
"""

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import AIR_HU, BONE_ABOVE_HU, LOWEST_HU
from lymphplanner.imaging.image import Image

_SAMPLES_PER_AXIS_ZYX = (24, 128, 128)
_MIN_BODY_FIELD_MM = 100
"""An axial field of this size always contains fat or air."""
_AIR_BELOW_HU, _FAT_BELOW_HU, _MATTER_ABOVE_HU = -800, -30, -700
_SOFT_TISSUE_HU = (-200, 300)
_UNSCALED_SOFT_TISSUE = (850, 1200)
"""Soft tissue in stored values, before RescaleIntercept is added."""
_MIN_UNCLIPPED_HU = 1500


def check_hounsfield_units(image: Image) -> list[str]:
    """Return warnings about the values of `image`. Raise `InputError` if they are not HU."""
    steps = (
        -(-size // count)
        for size, count in zip(image.values.shape, _SAMPLES_PER_AXIS_ZYX, strict=True)
    )
    sample = image.values[*(slice(None, None, step) for step in steps)]
    is_finite = np.isfinite(sample)
    if not is_finite.any():
        raise InputError("The values are not Hounsfield units: they are NaN or infinite.")
    sample_zyx = np.where(is_finite, sample, sample[is_finite].min()).astype(np.float32)
    sample = sample_zyx.ravel()
    lowest, highest = float(sample.min()), float(sample.max())
    field_mm = np.multiply(image.grid.size_xy, image.grid.spacing_xy_mm).min()
    is_body_field = bool(field_mm >= _MIN_BODY_FIELD_MM)
    reason = _find_conversion(sample, is_body_field=is_body_field) if lowest < highest else None
    if not reason and _is_unscaled_with_padding(sample_zyx):
        reason = "soft tissue seems to lie near 1000, as without RescaleIntercept"
    if reason:
        raise InputError(
            f"The values are not Hounsfield units: they range from {lowest:.5g} to "
            f"{highest:.5g}, and {reason}.",
            advice=f"Give the CT as it was reconstructed, with air at {AIR_HU} and water at 0.",
        )
    warnings = []
    if not is_finite.all():
        warnings.append("Some values are NaN or infinite. They are read as air.")
    if lowest > _AIR_BELOW_HU and (
        is_body_field or lowest >= 0 or _is_saturated(sample, lowest, 0.01)
    ):
        warnings.append(
            f"The lowest value is {lowest:.0f} HU where air has {AIR_HU}: check the values."
        )
    if highest < _MIN_UNCLIPPED_HU and _is_saturated(sample, highest, 0.002):
        warnings.append(f"The values seem clipped at {highest:.0f} HU, which flattens bone.")
    return warnings


def _find_conversion(sample: NDArray[np.float32], *, is_body_field: bool) -> str | None:
    """Return the evidence that the finite values in `sample` are not HU, or None."""
    lowest, highest = float(sample.min()), float(sample.max())
    has_air = lowest <= _AIR_BELOW_HU
    matter = sample[sample > _MATTER_ABOVE_HU]
    if max(-lowest, highest) < 30 and (sample % 1).any():
        return "seem normalised"
    is_clipped_below = not has_air and _is_saturated(sample, lowest, 0.01)
    is_clipped_above = highest <= BONE_ABOVE_HU and _is_saturated(sample, highest, 0.002)
    if is_body_field and lowest > _FAT_BELOW_HU:
        return "none is that of air or fat, as with an offset or another modality"
    if is_clipped_below + is_clipped_above + is_body_field >= 2:
        return "seem clipped to a display window"
    if not len(matter):
        return None
    lacks_soft_tissue = _compute_fraction(matter, *_SOFT_TISSUE_HU) < 0.4
    # Padding outside the scan circle covers up to 22 % of a slice.
    is_air_too_low = np.mean(sample <= LOWEST_HU) > 0.5 or np.mean(sample < 1.2 * AIR_HU) > 0.25
    if lacks_soft_tissue and (not has_air or is_air_too_low):
        return "few are those of soft tissue, as with an offset or a scale factor"
    return None


def _is_unscaled_with_padding(sample: NDArray[np.float32]) -> bool:
    """Return whether the 3-D `sample` has stored values: air near 0 and soft tissue near 1000.

    Negative padding outside the scan circle can pass for air, so air is sought inside the circle.
    """
    _, row_count, column_count = sample.shape
    anterior_edge = sample[:, row_count // 20, column_count // 2]
    dense = sample[sample > _SOFT_TISSUE_HU[1]]
    return bool(
        np.median(anterior_edge) > _SOFT_TISSUE_HU[0]
        and len(dense) > 0.01 * sample.size
        and _compute_fraction(dense, *_UNSCALED_SOFT_TISSUE) > 0.6
        and _has_many_values(dense)
    )


def _is_saturated(sample: NDArray[np.float32], limit: float, min_fraction: float) -> bool:
    """Return whether `min_fraction` of `sample` equals `limit`, which cuts off a continuum.

    The plateau of a noise-free phantom is not saturated: its other values are densest next to it.
    """
    distances = np.abs(sample - limit)
    saturated_count = np.count_nonzero(distances == 0)
    if saturated_count < min_fraction * len(sample):
        return False
    distances = distances[(distances > 0) & (distances < distances.max())]
    if not _has_many_values(distances[distances < 60]):
        return False
    counts, _ = np.histogram(distances, 10)
    is_plateau = counts[1:-1].max() < min(counts[0], counts[-1])
    return bool(saturated_count > np.count_nonzero(distances < 10) and not is_plateau)


def _has_many_values(values: NDArray[np.float32]) -> bool:
    return len(np.unique(values)) > 10


def _compute_fraction(values: NDArray[np.float32], low: float, high: float) -> float:
    return float(np.mean((values >= low) & (values <= high)))
