"""Where a volume fails to cover a level, beyond the uncertainty of the level's contour."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.imaging.margins import pad_box
from lymphplanner.imaging.mask import Mask


@dataclass(frozen=True)
class Tolerance:
    """How far a sound volume may depart from a predicted level. docs/review.md gives the origin."""

    min_coverage: float
    """The least covered fraction of the whole level."""
    min_slice_coverage: float
    """A slice with a lower covered fraction counts as uncovered."""
    in_plane_mm: float
    """A voxel within this distance of the volume, on its slice, is not missed."""
    min_isodose_coverage: float
    """As `min_coverage`, for an isodose volume, which includes the PTV margin."""


_DEFAULT_TOLERANCE = Tolerance(0.5, 0.35, 6, 0.8)
_TOLERANCE_BY_NAME = {
    # Clinicians draw the posterior triangle much narrower than the consensus does.
    **dict.fromkeys(("Va", "Vb", "Vc"), Tolerance(0.2, 0.02, 13, 0.6)),
    # These are so thin that an offset of a few millimetres halves their coverage.
    **dict.fromkeys(("VIIa", "VIIb"), Tolerance(0.4, 0.25, 5, 0.6)),
}
MAX_UNCOVERED_LENGTH_MM = 8
_MAX_DISTANT_FRACTION = 0.15
_MIN_SLICE_AREA_FRACTION = 0.15
"""Of the median slice's area. A level's tapering end slices are no evidence of a gap."""
_UNTREATED_COVERAGE = 0.15


@dataclass(frozen=True, eq=False)
class Gap:
    """An uncovered part of a level."""

    mask: Mask
    border: str
    """`whole`; `cranial`, `middle` or `caudal`; `anterior`, `posterior`, `medial` or `lateral`; or
    `targeted`, for a low dose inside the CTVs."""

    @property
    def z_range_mm(self) -> tuple[float, float]:
        """The positions of the lowest and the highest slice."""
        low, high = self.mask.compute_bounds_lps()
        return float(low[2]), float(high[2])

    @property
    def length_mm(self) -> float:
        return float(self.mask.grid.thickness_mm[self.mask.box[0]].sum())

    def format_location(self) -> str:
        """Return a phrase such as `caudal 15 mm (z = -402 to -390 mm)`."""
        part = f"{self.border} part, {self.mask.volume_cc:.1f} cc"
        if self.border in ("cranial", "caudal", "middle"):
            part = f"{self.border} {self.length_mm:.0f} mm"
        part = "whole level" if self.border == "whole" else part
        return f"{part} ({format_z_range(self.mask)})"


def format_z_range(mask: Mask) -> str:
    """Format the positions of the lowest and the highest slice of `mask`."""
    low, high = mask.compute_bounds_lps()
    return f"z = {low[2]:.1f}" + f" to {high[2]:.1f}" * bool(high[2] > low[2]) + " mm"


def get_tolerance(level: Level) -> Tolerance:
    """Return the tolerance for the contour of `level`."""
    return _TOLERANCE_BY_NAME.get(level.name, _DEFAULT_TOLERANCE)


def find_gaps(level: Level, mask: Mask, volume: Mask, min_coverage: float) -> tuple[Gap, ...]:
    """Return the parts of `level`, whose contour is `mask`, that `volume` misses, largest first.

    A gap is a run of uncovered slices, or a part that is distant from `volume` on the other
    slices. If less than `min_coverage` of `mask` is covered, there is always a gap.
    """
    tolerance, missed = get_tolerance(level), mask - volume
    coverage = 1 - missed.volume_cc / mask.volume_cc
    if coverage < _UNTREATED_COVERAGE:
        return (Gap(missed, "whole"),)
    missed_voxels = missed.to_array(mask.box)
    areas = mask.voxels.sum(axis=(1, 2))
    is_uncovered = missed_voxels.sum(axis=(1, 2)) >= (1 - tolerance.min_slice_coverage) * areas
    is_substantial = areas >= _MIN_SLICE_AREA_FRACTION * np.median(areas[areas > 0])
    lengths_mm = mask.grid.thickness_mm[mask.box[0]] * is_substantial
    gaps = []
    for (run,) in ndimage.find_objects(ndimage.label(is_uncovered)[0]):
        if lengths_mm[run].sum() > MAX_UNCOVERED_LENGTH_MM:
            voxels = np.zeros_like(missed_voxels)
            voxels[run] = missed_voxels[run]
            is_caudal, is_cranial = run.start == 0, run.stop == len(areas)
            border = "caudal" if is_caudal else "cranial" if is_cranial else "middle"
            border = "whole" if is_caudal and is_cranial else border
            gaps.append(Gap(Mask.from_array(mask.grid, voxels, mask.box), border))
    distant = _find_distant_part(mask, volume, ~is_uncovered, tolerance.in_plane_mm)
    if distant.volume_cc > _MAX_DISTANT_FRACTION * mask.volume_cc:
        gaps.append(Gap(distant, _find_border(level, mask, distant)))
    if coverage < min_coverage and not gaps:
        gaps.append(Gap(missed, _find_border(level, mask, missed)))
    return tuple(sorted(gaps, key=lambda gap: -gap.mask.volume_cc))


def find_central_point(mask: Mask) -> tuple[float, float, float]:
    """Return the LPS position of the deepest voxel on the slice that halves `mask`."""
    cumulative_areas = np.cumsum(mask.voxels.sum(axis=(1, 2)))
    z = int(np.searchsorted(cumulative_areas, cumulative_areas[-1] / 2))
    depths = ndimage.distance_transform_edt(np.pad(mask.voxels[z], 1))[1:-1, 1:-1]
    index = np.add(
        (z, *np.unravel_index(depths.argmax(), depths.shape)), [a.start for a in mask.box]
    )
    x_mm, y_mm, z_mm = mask.grid.to_lps(index).tolist()
    return x_mm, y_mm, z_mm


def _find_distant_part(
    mask: Mask, volume: Mask, slice_flags: NDArray[np.bool_], distance_mm: float
) -> Mask:
    """Return the voxels of `mask`, on the slices in `slice_flags`, that are more than
    `distance_mm` from `volume` in their plane.
    """
    box = (mask.box[0], *pad_box(mask.grid, mask.box, distance_mm)[1:])
    voxels, covered = mask.to_array(box), volume.to_array(box)
    voxels[~slice_flags] = False
    voxels &= ~covered
    for z in np.flatnonzero(voxels.any(axis=(1, 2))):
        distances_mm = ndimage.distance_transform_edt(~covered[z], mask.grid.spacing_zyx_mm[1:])
        voxels[z] &= distances_mm > distance_mm
    return Mask.from_array(mask.grid, voxels, box)


def _find_border(level: Level, mask: Mask, part: Mask) -> str:
    """Name the in-plane direction from the centroid of `mask` to `part`, on the same slices."""
    box = (part.box[0], *mask.box[1:])
    reference = Mask.from_array(mask.grid, mask.to_array(box), box)
    to_left_mm, to_posterior_mm, _ = part.centroid_lps - reference.centroid_lps
    if abs(to_posterior_mm) >= abs(to_left_mm):
        return "posterior" if to_posterior_mm > 0 else "anterior"
    is_medial = level.side is not None and (to_left_mm > 0) == (level.side is Side.RIGHT)
    return "medial" if is_medial else "lateral"
