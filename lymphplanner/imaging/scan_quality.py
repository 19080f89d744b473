"""Measurements of a CT's quality: truncation by the field of view, and the HU of soft tissue."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lymphplanner.imaging.ct_image import AIR_BELOW_HU, CtImage
from lymphplanner.imaging.grid import BoundingBox
from lymphplanner.imaging.mask import Mask

_PADDING_BELOW_HU, _TISSUE_ABOVE_HU = -985, -200
_MIN_EDGE_HEIGHT_MM, _MIN_EDGE_LENGTH_MM = 15, 30
_HISTOGRAM_RANGE_HU, _HISTOGRAM_SIGMA_HU = 1500, 8
_MIN_MUSCLE_PEAK_FRACTION, _MIN_FAT_FRACTION = 0.25, 0.03
_FAT_BELOW_MUSCLE_HU = (70, 350)
_UNIFORM_RANGE_HU = 40


@dataclass(frozen=True)
class SoftTissueHu:
    """The typical HU of muscle and of fat. `fat` is None if there is too little to measure."""

    muscle: int
    fat: int | None


def find_truncation_edge(volume: CtImage, slices: slice) -> Mask:
    """Return the tissue in `slices` of `volume` that the field of view cuts through.

    Outside the field of view, every slice holds a padding value. Truncated tissue borders that
    region along the same curve on many slices, which skin does not.
    """
    grid, hu = volume.grid, volume.hu[slices]
    is_padding = volume.hu.max(axis=0) < _PADDING_BELOW_HU
    rows, columns = np.nonzero(ndimage.binary_dilation(is_padding, iterations=2) & ~is_padding)
    is_tissue = hu[:, rows, columns] > _TISSUE_ABOVE_HU
    is_edge = np.zeros(is_padding.shape, bool)
    is_edge[rows, columns] = grid.thickness_mm[slices] @ is_tissue >= _MIN_EDGE_HEIGHT_MM
    labels, _ = ndimage.label(is_edge, np.ones((3, 3)))
    for label, bounds in enumerate(ndimage.find_objects(labels), start=1):
        extent_mm = np.multiply(labels[bounds].shape, grid.spacing_xy_mm[::-1])
        if np.hypot(*extent_mm) < _MIN_EDGE_LENGTH_MM:
            is_edge[labels == label] = False
    if not is_edge.any():
        return Mask.make_empty(grid)
    return Mask.from_array(grid, is_edge & (hu > _TISSUE_ABOVE_HU), (slices, *grid.full_box[1:]))


def measure_soft_tissue_hu(volume: CtImage, box: BoundingBox) -> SoftTissueHu | None:
    """Measure muscle and fat in `box` of `volume`; return None if it has no uniform tissue.

    Muscle is the densest large peak of the histogram, so no range of HU is assumed for it.
    """
    values = _sample_uniform_tissue(volume, box)
    if values.size == 0:
        return None
    counts = np.bincount(values - AIR_BELOW_HU, minlength=_HISTOGRAM_RANGE_HU).astype(float)
    density = ndimage.gaussian_filter1d(counts, _HISTOGRAM_SIGMA_HU, mode="constant")
    is_peak = density == ndimage.maximum_filter1d(density, 8 * _HISTOGRAM_SIGMA_HU)
    peaks = np.flatnonzero(is_peak & (density >= _MIN_MUSCLE_PEAK_FRACTION * density.max()))
    muscle = int(peaks[-1]) + AIR_BELOW_HU
    nearest, farthest = _FAT_BELOW_MUSCLE_HU
    fat = values[(values < muscle - nearest) & (values > muscle - farthest)]
    has_fat = fat.size >= _MIN_FAT_FRACTION * values.size
    return SoftTissueHu(muscle, int(np.median(fat)) if has_fat else None)


def _sample_uniform_tissue(volume: CtImage, box: BoundingBox) -> NDArray[np.intp]:
    """Return the HU in `box`, on a lattice of about 2 x 2 x 5 mm, away from edges and air."""
    steps = np.maximum(np.rint(np.divide((5, 2, 2), volume.grid.spacing_zyx_mm)), 1).astype(int)
    hu = volume.hu[box][:: steps[0], :: steps[1], :: steps[2]].astype(np.float32)
    hu = ndimage.uniform_filter(hu, (1, 2, 2))
    is_uniform = ndimage.morphological_gradient(hu, (1, 3, 3)) < _UNIFORM_RANGE_HU
    is_tissue = (hu > AIR_BELOW_HU) & (hu < AIR_BELOW_HU + _HISTOGRAM_RANGE_HU)
    return np.rint(hu[is_uniform & is_tissue]).astype(np.intp)
