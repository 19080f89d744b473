"""Images as the similarity metrics use them: isotropic, cropped, with intensities in 0..1."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Image, Modality
from lymphplanner.imaging.resample import resample_array
from lymphplanner.registration.interpolation import LpsBounds

MetricImage = Image[np.float32]

_CT_KNOTS = (-900, -150, 100, 1200), (0, 0.2, 0.7, 1)
"""HU and their intensities: the contrast of fat and muscle gets half of the range."""
_CT_BODY_INTENSITY, _BODY_INTENSITY = 0.125, 0.2
_MAX_METRIC_VOXELS = 60_000_000


class NoOverlapError(InputError):
    """The images have too little in common to be compared."""

    def __init__(self) -> None:
        super().__init__(
            "The images cannot be registered: they do not overlap, or one is blank.",
            advice="Check that both show the same part of the patient.",
        )


def make_isotropic_grid(grid: Grid, bounds: LpsBounds | None, voxel_mm: float) -> Grid:
    """Return a grid of `voxel_mm` on the part of `grid` within `bounds`.

    Raise `NoOverlapError` if it has under three voxels on an axis, and `InputError` above
    `_MAX_METRIC_VOXELS`.
    """
    low, high = grid.corners_lps
    if bounds is not None:
        low, high = np.maximum(low, bounds[0]), np.minimum(high, bounds[1])
    size = (high - low) // voxel_mm + 1
    if size.min() < 3:
        raise NoOverlapError
    if size.prod() > _MAX_METRIC_VOXELS:
        cause = f"A region of {np.rint(high - low)} mm is too large to register."
        raise InputError(cause, advice="Check the voxel spacing of both images.")
    return Grid.from_centre((low + high) / 2, [voxel_mm] * 3, size)


def make_metric_image(image: Image, bounds: LpsBounds | None, voxel_mm: float) -> MetricImage:
    """Return the part of `image` within `bounds` at `voxel_mm`, with normalised intensities."""
    grid = make_isotropic_grid(image.grid, bounds, voxel_mm)
    values = np.nan_to_num(resample_array(image.values, image.grid, grid), posinf=0, neginf=0)
    if image.modality is Modality.CT:
        return Image(grid, np.interp(values, *_CT_KNOTS).astype(np.float32), image.modality)
    # Soft tissue maps to about 0.5, and the uptake of brain and tumour saturates.
    values = np.maximum(values - np.percentile(values[::2, ::2, ::2], 2), 0)
    tissue = values[values > values.mean() / 2]
    reference = np.percentile(tissue, 40) if tissue.size else 1
    return Image(grid, (values / (values + reference)).astype(np.float32), image.modality)


def find_body(image: MetricImage, margin_mm: float = 0) -> NDArray[np.bool_]:
    """Return the voxels of `image` in the patient, without thin supports, plus `margin_mm`."""
    voxel_mm = image.grid.spacing_xy_mm[0]
    radius = max(round(4 / voxel_mm), 1)
    threshold = _CT_BODY_INTENSITY if image.modality is Modality.CT else _BODY_INTENSITY
    core = ndimage.minimum_filter(image.values > threshold, 2 * radius + 1)
    return np.asarray(ndimage.maximum_filter(core, 2 * (radius + round(margin_mm / voxel_mm)) + 1))
