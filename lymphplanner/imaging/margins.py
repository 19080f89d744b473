"""Dilation and erosion in millimetres, for anisotropic pixels and uneven slice spacing.

A mask is the union of its voxels as cuboids, which is also what is exported. Dilation adds each
voxel whose centre is within the margin of that surface. A centre-to-centre distance would lose half
a voxel on average, and a 4 mm margin would not extend beyond a 5 mm slice.
"""

from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import BoundingBox, Grid
from lymphplanner.imaging.mask import Mask

_ROUNDING_MM2 = 1e-4
MAX_MARGIN_MM = 50


@dataclass(frozen=True)
class Margins:
    """A margin toward each of the patient's directions. A negative one contracts that side.

    Raises `InputError` if a magnitude exceeds `MAX_MARGIN_MM`.
    """

    left_mm: float = 0
    right_mm: float = 0
    anterior_mm: float = 0
    posterior_mm: float = 0
    superior_mm: float = 0
    inferior_mm: float = 0

    def __post_init__(self) -> None:
        for margin_mm in astuple(self):
            if not abs(margin_mm) <= MAX_MARGIN_MM:
                limits = f"between -{MAX_MARGIN_MM} and {MAX_MARGIN_MM} mm"
                raise InputError(f"A margin must be {limits}, not {margin_mm:g} mm.")


def apply_margin(mask: Mask, margin_mm: float) -> Mask:
    """Dilate `mask` by `margin_mm`, or erode it if negative. The grid's border does not erode
    it.
    """
    if mask.is_empty or margin_mm == 0:
        return mask
    grid = mask.grid
    box = pad_box(grid, mask.box, max(margin_mm, 0))
    voxels = mask.to_array(box)
    if margin_mm > 0:
        return Mask.from_array(grid, dilate_voxels(voxels, grid, box, margin_mm), box)
    return Mask.from_array(grid, ~dilate_voxels(~voxels, grid, box, -margin_mm), box)


def apply_directional_margin(mask: Mask, margins: Margins) -> Mask:
    """Dilate `mask` by the positive `margins`, then erode it by the negative ones. In each octant
    the structuring element is an ellipsoid.
    """
    values_mm = astuple(margins)
    if mask.is_empty or len(set(values_mm)) == 1:
        return apply_margin(mask, values_mm[0])
    left, right, anterior, posterior, superior, inferior = values_mm
    # One row per axis z, y, x: toward lower indices, and toward higher ones.
    radii_mm = np.array([[inferior, superior], [anterior, posterior], [right, left]], float)
    grid = mask.grid
    box = pad_box(grid, mask.box, max(*values_mm, 0))
    voxels = _dilate_by_radii(mask.to_array(box), grid, box, radii_mm.clip(min=0))
    # The background advances against the direction of the side that contracts.
    background = _dilate_by_radii(~voxels, grid, box, (-radii_mm[:, ::-1]).clip(min=0))
    return Mask.from_array(grid, ~background, box)


def pad_box(grid: Grid, box: BoundingBox, margin_mm: float) -> BoundingBox:
    """Return `box` extended by `margin_mm` and one more voxel, clipped to `grid`."""
    z, y, x = box
    edges, (dx, dy), (_, ny, nx) = grid.slab_edges_mm, grid.spacing_xy_mm, grid.shape_zyx
    low, high = np.searchsorted(grid.z_mm, (edges[z.start] - margin_mm, edges[z.stop] + margin_mm))
    rows, columns = int(margin_mm / dy + 1.5), int(margin_mm / dx + 1.5)
    return (
        slice(max(int(low) - 1, 0), min(int(high) + 1, len(grid.z_mm))),
        slice(max(y.start - rows, 0), min(y.stop + rows, ny)),
        slice(max(x.start - columns, 0), min(x.stop + columns, nx)),
    )


def dilate_voxels(
    voxels: NDArray[np.bool_], grid: Grid, box: BoundingBox, margin_mm: float
) -> NDArray[np.bool_]:
    """Return `voxels`, an array that covers `box` of `grid`, dilated by `margin_mm`."""
    return _dilate_by_radii(voxels, grid, box, np.full((3, 2), float(margin_mm)))


def _dilate_by_radii(
    voxels: NDArray[np.bool_], grid: Grid, box: BoundingBox, radii_mm: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Dilate `voxels` by `radii_mm`: per axis z, y, x, toward lower and toward higher indices.

    An offset is in the structuring element if its costs along the axes, each a squared gap over a
    squared radius, sum to at most 1. Each row is dilated to every width and packed into bits, so
    that a z, y offset takes one bitwise OR.
    """
    if not (radii_mm.any() and voxels.any()):
        return voxels.copy()
    weights = 1 / (np.square(radii_mm) + _ROUNDING_MM2)
    (dx, dy), (depth, height, width) = grid.spacing_xy_mm, voxels.shape
    x_shifts, x_costs = _list_shift_costs(dx, weights[2], width)
    y_shifts, y_costs = _list_shift_costs(dy, weights[1], height)
    # Index n holds the rows dilated by the n cheapest x shifts.
    packed_rows = np.zeros((len(x_shifts) + 1, depth, height, -(-width // 8)), np.uint8)
    widened = np.zeros(voxels.shape, bool)
    for index, shift in enumerate(x_shifts, 1):
        source, destination = _get_shifted_ranges(shift, width)
        widened[..., destination] |= voxels[..., source]
        packed_rows[index] = np.packbits(widened, axis=-1)

    z_mm, edges_mm = grid.z_mm[box[0]], grid.slab_edges_mm[box[0].start : box[0].stop + 1]
    # Indexed by source slice, then destination slice.
    gaps_mm = z_mm - np.clip(z_mm, edges_mm[:-1, None], edges_mm[1:, None])
    z_costs = np.square(gaps_mm) * np.where(gaps_mm > 0, weights[0, 1], weights[0, 0])
    sources, destinations = np.nonzero(z_costs <= 1)
    packed = np.zeros(packed_rows.shape[1:], np.uint8)
    for z_shift in np.unique(destinations - sources).tolist():
        z_source, z_destination = _get_shifted_ranges(z_shift, depth)
        remaining = 1 - z_costs.diagonal(z_shift) - y_costs[:, None]
        slice_indices = np.arange(depth)[z_source]
        for y_shift, counts in zip(
            y_shifts, np.searchsorted(x_costs, remaining, "right"), strict=True
        ):
            if counts.any():
                source, destination = _get_shifted_ranges(y_shift, height)
                packed[z_destination, destination] |= packed_rows[counts, slice_indices, source]
    return np.unpackbits(packed, axis=-1, count=width).view(bool)


def _list_shift_costs(
    step_mm: float, weights: NDArray[np.float64], size: int
) -> tuple[list[int], NDArray[np.float64]]:
    """Return the shifts along an axis of `size` voxels that cost at most 1, and their ascending
    costs. `weights` scales the squared gap of a negative and of a positive shift.
    """
    shifts = np.arange(1 - size, size)
    gaps_mm = np.maximum(np.abs(shifts) - 0.5, 0) * step_mm
    costs = np.square(gaps_mm) * np.where(shifts > 0, weights[1], weights[0])
    order = np.argsort(costs)[: np.count_nonzero(costs <= 1)]
    return shifts[order].tolist(), costs[order]


def _get_shifted_ranges(shift: int, size: int) -> tuple[slice, slice]:
    """Return the source and the destination range of `shift` along an axis of `size` voxels."""
    return slice(max(-shift, 0), size - max(shift, 0)), slice(max(shift, 0), size + min(shift, 0))
