"""A parotid gland's mean dose, estimated from its distance to the PTVs before any plan exists."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from lymphplanner.imaging.mask import Mask
from lymphplanner.locations import get_resource_path
from lymphplanner.storage.documents import JsonFormat
from lymphplanner.storage.schema import Schema

FALLOFF_LENGTHS_MM = (10, 40)
"""The decay lengths of the two features: the penumbra, and the low dose around it."""
_AXIS_WEIGHTS_XYZ = (1, 1, 3)
"""Coplanar beams make the dose fall about three times as fast along the patient as across."""
_SAMPLING_SPACING_ZYX_MM = (2.5, 3.9, 3.9)
"""The median voxel size of the training plans, to which finer masks are subsampled."""


@dataclass(frozen=True)
class DoseEstimate:
    """An estimated mean dose with its 90 % prediction interval."""

    mean_gy: float
    low_gy: float
    high_gy: float


class ParotidDoseModel(Schema, frozen=True):
    """A linear model on the features of `compute_falloff_features`."""

    coefficients: tuple[float, float, float]
    residual_quantiles_gy: tuple[float, float]
    """The 5th and 95th percentiles of the cross-validated residuals."""

    def estimate_dose(self, features: NDArray[np.float64]) -> DoseEstimate:
        """Return the estimate for one gland's `features`."""
        mean_gy = float(features @ self.coefficients)
        low_gy, high_gy = (mean_gy + residual for residual in self.residual_quantiles_gy)
        return DoseEstimate(mean_gy, max(low_gy, 0), high_gy)


PAROTID_DOSE_FORMAT = JsonFormat(
    schema=ParotidDoseModel, noun="parotid dose model", tag="lymphplanner-parotid-dose"
)
MODEL_PATH = get_resource_path("resources", "parotid-dose.json")


@cache
def load_parotid_dose_model() -> ParotidDoseModel:
    """Return the bundled model, which lymphplanner.training.parotid_dose fits."""
    return PAROTID_DOSE_FORMAT.read_file(MODEL_PATH)


def compute_falloff_features(
    glands: Sequence[Mask], ptvs: Sequence[tuple[float, Mask]]
) -> NDArray[np.float64]:
    """Return one row per mask in `glands`: 1, then a mean dose in Gy per falloff length.

    `ptvs` pairs each prescribed dose in Gy with its mask. A voxel's dose is the maximum over the
    PTVs of the prescription times exp(-distance / length). All masks are non-empty and share a
    grid.
    """
    grid = glands[0].grid
    steps = np.rint(np.divide(_SAMPLING_SPACING_ZYX_MM, grid.spacing_zyx_mm)).clip(1).astype(int)
    samples = [_sample_voxels(gland, steps) for gland in glands]
    indices = np.concatenate(samples)
    points = grid.to_lps(indices) * _AXIS_WEIGHTS_XYZ
    doses_gy = np.zeros((len(indices), len(FALLOFF_LENGTHS_MM)))
    for dose_gy, ptv in ptvs:
        surface = grid.to_lps(_sample_voxels(ptv, steps, surface_only=True)) * _AXIS_WEIGHTS_XYZ
        distances_mm = KDTree(surface).query(points)[0]
        distances_mm[_contains_voxels(ptv, indices)] = 0
        falloff = np.exp(-distances_mm[:, None] / FALLOFF_LENGTHS_MM)
        np.maximum(doses_gy, dose_gy * falloff, out=doses_gy)
    by_gland = np.split(doses_gy, np.cumsum([len(sample) for sample in samples])[:-1])
    return np.array([[1, *gland_gy.mean(axis=0)] for gland_gy in by_gland])


def _sample_voxels(
    mask: Mask, steps: NDArray[np.int_], *, surface_only: bool = False
) -> NDArray[np.intp]:
    """Return the indices of the voxels of `mask` at multiples of `steps`, or of all its voxels if
    it is too small to contain one.
    """
    start = np.array([axis.start for axis in mask.box])
    offset = -start % steps
    voxels = mask.voxels[offset[0] :: steps[0], offset[1] :: steps[1], offset[2] :: steps[2]]
    if not voxels.any():
        return np.argwhere(mask.voxels) + start
    if surface_only:
        voxels = voxels & ~ndimage.binary_erosion(voxels)
    return np.argwhere(voxels) * steps + start + offset


def _contains_voxels(mask: Mask, indices: NDArray[np.intp]) -> NDArray[np.bool_]:
    local = indices - [axis.start for axis in mask.box]
    inside = np.all((local >= 0) & (local < mask.voxels.shape), axis=1)
    inside[inside] = mask.voxels[tuple(local[inside].T)]
    return inside
