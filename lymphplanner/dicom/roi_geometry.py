"""The ROIs of a structure set as slabs, from which every command takes its masks and volumes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lymphplanner.dicom.contour_stack import (
    ContourStack,
    Floats,
    compute_slab_extents,
)
from lymphplanner.dicom.structure_file import ParsedRoi
from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid


@dataclass(frozen=True, eq=False)
class RoiGeometry:
    parsed: ParsedRoi
    stack: ContourStack | None
    """None without closed contours in parallel planes."""
    extents_mm: Floats | None
    """The (below, above) extent of each plane's slab; None if it is unknown."""
    notes: tuple[str, ...]

    def compute_volume_cc(self) -> float | None:
        """Return the sum of each plane's area times its slab; None if the slabs are unknown."""
        if self.stack is None:
            return 0.0
        if self.extents_mm is None:
            return None
        return self.stack.compute_volume_cc(self.extents_mm.sum(axis=1))


def build_roi_geometries(
    rois: Sequence[ParsedRoi], grid: Grid | None, *, is_own_series: bool = True
) -> list[RoiGeometry]:
    """Return the geometry of each of `rois`, on the CT's `grid` if that is known.

    With `is_own_series`, an ROI whose contours all lie on slices of `grid` fills only those slices.
    """
    stacks_with_notes = [_build_contour_stack(roi) for roi in rois]
    all_extents = compute_slab_extents([stack for stack, _ in stacks_with_notes])
    geometries = []
    for roi, (stack, notes), extents in zip(rois, stacks_with_notes, all_extents, strict=True):
        if stack and grid:
            notes += _describe_placement(stack, grid)
            slab_extents = _choose_slab_extents(grid, stack, extents, is_own_series)
            geometries.append(RoiGeometry(roi, stack, slab_extents, tuple(notes)))
        else:
            geometries.append(RoiGeometry(roi, stack, extents, tuple(notes)))
    return geometries


def _build_contour_stack(roi: ParsedRoi) -> tuple[ContourStack | None, list[str]]:
    """Return the closed contours of `roi` as a stack, and warnings about its contours."""
    notes = []
    if omitted := [contour.geometry for contour in roi.original.contours if not contour.is_area]:
        notes.append(
            f"Left out {len(omitted)} of its contours: points and open lines have no area "
            f"(ContourGeometricType {', '.join(sorted(set(omitted))[:4])})."
        )
    try:
        stack = ContourStack.from_contours(roi.original.contours)
        return stack, [*notes, *(stack.describe_crossings() if stack else ())]
    except InputError as error:
        return None, [*notes, f"{error.cause} It was left empty."]


def _find_planes_in_grid(stack: ContourStack, grid: Grid) -> NDArray[np.bool_]:
    return (stack.depths_mm > grid.slab_edges_mm[0]) & (stack.depths_mm < grid.slab_edges_mm[-1])


def _choose_slab_extents(
    grid: Grid, stack: ContourStack, extents: Floats | None, is_own_series: bool
) -> Floats:
    """Return slab extents: contours on the CT's slices fill only those, others their slabs."""
    if extents is None:
        extents = np.full((1, 2), grid.spacing_zyx_mm[0] / 2)
    within, indices = _find_planes_in_grid(stack, grid), stack.find_slice_indices(grid)
    if not (stack.is_axial and is_own_series and np.all(indices[within] >= 0)):
        return extents
    edges, depths = grid.slab_edges_mm, stack.depths_mm
    on_slices = np.column_stack([depths - edges[indices], edges[indices + 1] - depths])
    # A plane beyond the CT keeps its own slab, up to the CT's edge.
    clearances = np.abs(np.column_stack([depths - edges[-1], edges[0] - depths]))
    return np.where(within[:, None], on_slices, np.minimum(extents, clearances))


def _describe_placement(stack: ContourStack, grid: Grid) -> Iterator[str]:
    points = np.concatenate(
        [
            np.column_stack([polygon, np.full(len(polygon), depth)]) @ stack.axes
            for depth, region in zip(stack.depths_mm, stack.regions_mm, strict=True)
            for polygon in region.polygons
        ]
    )
    index = grid.to_index(points)
    outside = ((index < -0.75) | (index > np.array(grid.shape_zyx) - 0.25)).any(axis=0)
    if not stack.is_axial:
        yield "Its contours are oblique, and were resampled to the CT's slices."
    else:
        within = _find_planes_in_grid(stack, grid)
        outside[0] = not within.all()
        if between := int(np.sum(stack.find_slice_indices(grid)[within] < 0)):
            yield f"{between} of its planes lie between CT slices; each slice took the nearest."
    if outside.any():
        yield "It extends beyond the CT, and was clipped at the edge."
