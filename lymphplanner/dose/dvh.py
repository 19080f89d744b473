"""Dose-volume histograms (DVHs) of masks, from a dose on any grid."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from lymphplanner.dose.interpolation import compute_inside_flags
from lymphplanner.imaging.image import Image
from lymphplanner.imaging.mask import Mask

BIN_WIDTH_GY = 0.01
_MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 30_000, 200_000
_SEQUENCE_STEPS = 1.1673039782614187 ** -np.arange(1, 5)
"""The steps of the four-dimensional additive recurrence R4: powers of the root of x^5 = x + 1."""


@dataclass(frozen=True, eq=False)
class Dvh:
    """The dose statistics of the part of one structure that lies inside the dose grid."""

    volume_cc: float
    """The volume of the whole structure."""
    outside_fraction: float
    """The fraction of `volume_cc` outside the dose grid, which no statistic includes."""
    bin_fractions: NDArray[np.float64]
    """The volume fraction in each bin of `BIN_WIDTH_GY`, from 0 Gy."""
    mean_gy: float
    min_gy: float
    max_gy: float

    def compute_dose_gy(self, percent: float) -> float:
        """Return the lowest dose of the hottest `percent` of the volume: 95 gives D95."""
        edges_gy, fractions = self.cumulative_curve
        dose_gy = np.interp(percent / 100, fractions[::-1], edges_gy[::-1])
        return float(np.clip(dose_gy, self.min_gy, self.max_gy))

    def compute_volume_fractions(self, doses_gy: ArrayLike) -> NDArray[np.float64]:
        """Return the fraction of the volume that receives at least each of `doses_gy`."""
        return np.asarray(np.interp(np.asarray(doses_gy, float), *self.cumulative_curve))

    @cached_property
    def cumulative_curve(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The bin edges in Gy, and the volume fraction at or above each."""
        fractions = np.append(np.cumsum(self.bin_fractions[::-1])[::-1], 0)
        return BIN_WIDTH_GY * np.arange(len(fractions), dtype=float), fractions


def compute_dvh(dose: Image, mask: Mask) -> Dvh | None:
    """Return the DVH of `mask` in `dose` (Gy), or None if no part of it is inside the dose grid.

    Each voxel of `mask` is a cuboid as thick as its slice, and `dose` is interpolated trilinearly
    at quasi-random points in it. A regular lattice would make steps in the DVH.
    """
    if mask.is_empty:
        return None
    positions_mm, weights = _place_samples(mask)
    inside_z, inside_y, inside_x = compute_inside_flags(dose.grid, *positions_mm)
    is_inside, outside_fraction = inside_z & inside_y & inside_x, 0.0
    if not is_inside.any():
        return None
    if not is_inside.all():
        outside_fraction = float(weights[~is_inside].sum() / weights.sum())
        positions_mm, weights = [each[is_inside] for each in positions_mm], weights[is_inside]
    grid, (z_mm, y_mm, x_mm) = dose.grid, positions_mm
    indices = (
        np.interp(z_mm, grid.z_mm, np.arange(len(grid.z_mm))),
        (y_mm - grid.origin_xy_mm[1]) / grid.spacing_xy_mm[1],
        (x_mm - grid.origin_xy_mm[0]) / grid.spacing_xy_mm[0],
    )
    samples_gy = ndimage.map_coordinates(dose.values, indices, float, order=1, mode="nearest")
    weights /= weights.sum()
    bin_indices = (samples_gy / BIN_WIDTH_GY).astype(np.intp)
    return Dvh(
        volume_cc=mask.volume_cc,
        outside_fraction=outside_fraction,
        bin_fractions=np.asarray(np.bincount(bin_indices, weights), float),
        mean_gy=float(samples_gy @ weights),
        min_gy=float(samples_gy.min()),
        max_gy=float(samples_gy.max()),
    )


def _place_samples(mask: Mask) -> tuple[list[NDArray[np.float64]], NDArray[np.float64]]:
    """Return the z, y and x positions in mm of points that fill `mask`, and their weights."""
    grid, sequence = mask.grid, _compute_sequence()
    flat_indices = np.flatnonzero(mask.voxels)
    if (voxel_count := len(flat_indices)) > _MAX_SAMPLE_COUNT:
        strata = np.arange(_MAX_SAMPLE_COUNT) + sequence[3]
        flat_indices = flat_indices[(strata * (voxel_count / _MAX_SAMPLE_COUNT)).astype(np.intp)]
    repeat_count = math.ceil(_MIN_SAMPLE_COUNT / voxel_count)
    z, y, x = (
        (indices + axis.start).repeat(repeat_count)
        for indices, axis in zip(
            np.unravel_index(flat_indices, mask.voxels.shape), mask.box, strict=True
        )
    )
    along_z, along_y, along_x = sequence[:3, : len(z)]
    thickness_mm, (dx, dy) = grid.thickness_mm[z], grid.spacing_xy_mm
    positions_mm = [
        grid.slab_edges_mm[z] + along_z * thickness_mm,
        grid.y_mm[y] + (along_y - 0.5) * dy,
        grid.x_mm[x] + (along_x - 0.5) * dx,
    ]
    return positions_mm, thickness_mm


@cache
def _compute_sequence() -> NDArray[np.float64]:
    """Return (4, `_MAX_SAMPLE_COUNT`) low-discrepancy values between 0 and 1."""
    return np.asarray((0.5 + _SEQUENCE_STEPS[:, None] * np.arange(_MAX_SAMPLE_COUNT)) % 1)
