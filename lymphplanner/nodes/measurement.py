"""Measure a node's axial diameters, volume and attenuation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.mask import Mask

_ANGLES = np.radians(np.arange(180))


@dataclass(frozen=True)
class Measurement:
    short_axis_mm: float
    """The smallest width of an axial section, on the slice where that is greatest."""
    long_axis_mm: float
    """The greatest width of any axial section."""
    height_mm: float
    volume_cc: float
    mean_hu: float
    sd_hu: float
    centre_lps: tuple[float, float, float]

    @property
    def largest_mm(self) -> float:
        return max(self.long_axis_mm, self.height_mm)


def measure_node(volume: CtImage, node: Mask) -> Measurement:
    """Return the diameters (mm), volume (cc) and HU statistics of the mask `node` in `volume`.

    Raises `InputError` if the mask has fewer than two voxels.
    """
    node.check_grid(volume.grid)
    hu = volume.hu[node.box][node.voxels]
    if hu.size < 2:
        state = "holds only one voxel" if hu.size else "is empty"
        raise InputError(f"The mask {state}.", advice="Outline the whole node.")
    grid = node.grid
    widths = np.array(
        [_measure_feret_diameters_mm(p, grid.spacing_xy_mm) for p in node.voxels if p.any()]
    )
    x, y, z = node.centroid_lps.tolist()
    return Measurement(
        float(widths.min(axis=1).max()),
        float(widths.max()),
        float(grid.thickness_mm[node.box[0]].sum()),
        node.volume_cc,
        float(hu.mean()),
        float(hu.std()),
        (x, y, z),
    )


def _measure_feret_diameters_mm(
    slice_mask: NDArray[np.bool_], spacing_xy_mm: tuple[float, float]
) -> NDArray[np.float64]:
    """Return the Feret diameters (mm) at 1 degree steps of the contour through edge midpoints."""
    rows = np.flatnonzero(slice_mask.any(axis=1))
    first = slice_mask[rows].argmax(axis=1)
    last = slice_mask.shape[1] - 1 - slice_mask[rows, ::-1].argmax(axis=1)
    boundary_points = np.column_stack([np.concatenate([first, last]), np.tile(rows, 2)])
    projections = np.array([np.cos(_ANGLES), np.sin(_ANGLES)]) * np.array(spacing_xy_mm)[:, None]
    return np.ptp(boundary_points @ projections, axis=0) + np.abs(projections).max(axis=0)
