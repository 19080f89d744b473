"""An ROI's closed contours as slabs along their normal, for volume and rasterisation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lymphplanner.dicom.roi import Contour
from lymphplanner.dicom.stack import find_gaps
from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import BoundingBox, Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.overlapping_polygons import PolygonRegion, has_self_overlap
from lymphplanner.imaging.polygons import Polygon

Floats = NDArray[np.float64]

SAME_PLANE_MM = 0.11
"""The tolerance allows for coordinates rounded to one decimal."""
_PLANARITY_TOLERANCE_MM = 0.4
"""A contour's maximum deviation from its plane: IHE-RO's 0.001 rad across a body."""
_OBLIQUE_PIXELS = 1024


@dataclass(frozen=True, eq=False)
class ContourStack:
    axes: Floats
    """Three unit row vectors: two in-plane axes, then the normal."""
    depths_mm: Floats
    """The position of each plane along the normal, in increasing order."""
    regions_mm: tuple[PolygonRegion, ...]

    @staticmethod
    def from_contours(contours: Sequence[Contour]) -> ContourStack | None:
        """Group the closed `contours` by plane; return None if there is none.

        Raises:
            InputError: The contours are not in parallel planes.
        """
        # A duplicated contour would cancel out under the even-odd rule.
        outlines = list(
            {c.points_lps.tobytes(): c.points_lps for c in contours if c.is_area}.values()
        )
        if not outlines:
            return None
        axes = _fit_plane_axes(outlines)
        rotated = sorted((outline @ axes.T for outline in outlines), key=lambda p: p[:, 2].mean())
        depths: list[float] = []
        polygons: list[list[Polygon]] = []
        for points in rotated:
            if np.ptp(points[:, 2]) > _PLANARITY_TOLERANCE_MM:
                raise InputError("Its contours do not lie in parallel planes.")
            if not depths or points[:, 2].mean() - depths[-1] > SAME_PLANE_MM:
                depths.append(float(points[:, 2].mean()))
                polygons.append([])
            polygons[-1].append(points[:, :2])
        is_xor = any(contour.geometry == "CLOSEDPLANAR_XOR" for contour in contours)
        make_region = PolygonRegion if is_xor else PolygonRegion.from_outlines
        return ContourStack(axes, np.array(depths), tuple(map(make_region, polygons)))

    def describe_crossings(self) -> Iterator[str]:
        """Yield a warning for planes whose outlines cross each other, and for self-overlaps."""
        for message, flags in (
            (
                "Its outlines overlap {}, and were joined. A planning system may cut a hole there.",
                [region.signs is not None for region in self.regions_mm],
            ),
            (
                "An outline loops over itself {}; the overlap is left out. Check it.",
                [any(map(has_self_overlap, region.polygons)) for region in self.regions_mm],
            ),
        ):
            if len(depths_mm := self.depths_mm[flags]):
                listed = ", ".join(f"{depth:.1f}" for depth in depths_mm[:4])
                more = f" and on {len(depths_mm) - 4} more planes" * (len(depths_mm) > 4)
                yield message.format(f"at z = {listed} mm{more}")

    @property
    def is_axial(self) -> bool:
        return bool(self.axes[2, 2] == 1)

    def find_slice_indices(self, grid: Grid) -> NDArray[np.intp]:
        """Return the slice index in `grid` of each contour plane, or -1 where none matches."""
        planes = match_positions(self.depths_mm, grid.z_mm)
        return planes if self.is_axial else np.full_like(planes, -1)

    def compute_volume_cc(self, thickness_mm: Floats) -> float:
        """Return the sum over contour planes of area times that plane's `thickness_mm`."""
        areas = [region.compute_area() for region in self.regions_mm]
        return float(np.dot(areas, thickness_mm)) / 1000

    def compute_bounding_box(self, grid: Grid, extents_mm: Floats) -> BoundingBox:
        """Return the slabs' bounding box on `grid`; `extents_mm` is from `compute_slab_extents`."""
        points = np.concatenate([p for region in self.regions_mm for p in region.polygons])
        low = (*points.min(axis=0), self.depths_mm[0] - extents_mm[0, 0])
        high = (*points.max(axis=0), self.depths_mm[-1] + extents_mm[-1, 1])
        corners = np.array(np.meshgrid(*zip(low, high, strict=True))).reshape(3, -1).T @ self.axes
        return grid.find_box_between(corners.min(axis=0), corners.max(axis=0))

    def to_mask(self, grid: Grid, extents_mm: Floats) -> Mask:
        """Return the voxels of `grid` within `extents_mm` of a plane and inside its polygons."""
        box = self.compute_bounding_box(grid, extents_mm)
        z, y, x = grid.z_mm[box[0]], grid.y_mm[box[1]], grid.x_mm[box[2]]
        voxels = np.zeros((len(z), len(y), len(x)), bool)
        if voxels.size == 0:
            return Mask.make_empty(grid)
        if self.is_axial:
            for plane, slab in enumerate(self.find_slab_indices(z, extents_mm).tolist()):
                if slab >= 0:
                    voxels[plane] = self.regions_mm[slab].fill_pixels(
                        np.array([x[0], y[0]]), np.array(grid.spacing_xy_mm), (len(y), len(x))
                    )
        else:
            self._sample_oblique_planes(voxels, (z, y, x), extents_mm, min(grid.spacing_xy_mm) / 3)
        return Mask.from_array(grid, voxels, box)

    def find_slab_indices(self, depths_mm: Floats, extents_mm: Floats) -> NDArray[np.intp]:
        """Return the index of the slab that contains each of `depths_mm`, or -1."""
        slab = np.searchsorted(self.depths_mm - extents_mm[:, 0], depths_mm, side="right") - 1
        return np.where(depths_mm < (self.depths_mm + extents_mm[:, 1])[slab], slab, -1)

    def _sample_oblique_planes(
        self,
        voxels: NDArray[np.bool_],
        centres_zyx: tuple[Floats, Floats, Floats],
        extents_mm: Floats,
        pixel_mm: float,
    ) -> None:
        """Rasterise oblique planes at `pixel_mm`, and sample them into `voxels` at the centres."""
        points = np.concatenate([p for region in self.regions_mm for p in region.polygons])
        pixels = min(_OBLIQUE_PIXELS, np.sqrt(2e8 / len(self.depths_mm)))
        pixel_mm = max(pixel_mm, float(np.ptp(points, axis=0).max()) / pixels)
        corner = points.min(axis=0) - pixel_mm
        columns, rows = (np.ptp(points, axis=0) / pixel_mm).astype(int) + 4
        filled = np.zeros((len(self.depths_mm) + 1, rows, columns), bool)
        for slab, region in enumerate(self.regions_mm):
            filled[slab] = region.fill_pixels(corner, np.full(2, pixel_mm), (rows, columns))
        z, y, x = centres_zyx
        in_plane = x[None, :, None] * self.axes[:, 0] + y[:, None, None] * self.axes[:, 1]
        for plane, z_mm in enumerate(z):
            rotated = in_plane + z_mm * self.axes[:, 2]
            index = np.rint((rotated[..., :2] - corner) / pixel_mm).astype(int)
            index = np.clip(index, 0, (columns - 1, rows - 1))
            voxels[plane] = filled[
                self.find_slab_indices(rotated[..., 2], extents_mm), index[..., 1], index[..., 0]
            ]


def match_positions(depths_mm: Floats, planes_mm: Floats) -> NDArray[np.intp]:
    """Return the index in the sorted `planes_mm` that matches each of `depths_mm`, or -1."""
    nearest = np.searchsorted((planes_mm[1:] + planes_mm[:-1]) / 2, depths_mm)
    return np.where(np.abs(planes_mm[nearest] - depths_mm) <= SAME_PLANE_MM, nearest, -1)


def compute_slab_extents(stacks: Sequence[ContourStack | None]) -> list[Floats | None]:
    """Return the (below, above) extent in mm of each plane of each of `stacks`, without the CT.

    The slice positions are inferred from the planes on which any ROI has a contour. A slab extends
    halfway to the next plane, but not across a gap. An ROI with planes between those of the longest
    ROI was drawn on another grid, and is handled separately. With a single plane the extent is
    unknown: None.
    """
    axial = [stack for stack in stacks if stack and stack.is_axial]
    longest = max((stack.depths_mm for stack in axial), key=len, default=np.zeros(1))
    shared = {stack for stack in axial if _shares_slice_positions(stack.depths_mm, longest)}
    all_positions = np.sort(np.concatenate([longest, *(stack.depths_mm for stack in shared)]))
    planes = all_positions[np.diff(all_positions, prepend=-np.inf) > SAME_PLANE_MM]
    common = _compute_extents(planes)
    all_extents: list[Floats | None] = []
    for stack in stacks:
        if stack is None:
            all_extents.append(None)
        elif stack in shared and common is not None:
            all_extents.append(common[np.searchsorted(planes, stack.depths_mm, side="right") - 1])
        elif len(stack.depths_mm) == 1 and common is not None:
            all_extents.append(np.median(common, axis=0, keepdims=True))
        else:
            all_extents.append(_compute_extents(stack.depths_mm))
    return all_extents


def _shares_slice_positions(depths_mm: Floats, planes_mm: Floats) -> bool:
    """Return whether each of `depths_mm` matches `planes_mm`, or lies in a gap or past an end."""
    others = depths_mm[match_positions(depths_mm, planes_mm) < 0]
    above = np.searchsorted(planes_mm, others)
    is_open = np.concatenate([[True], find_gaps(planes_mm), [True]])[above]
    bounds = np.concatenate([[-np.inf], planes_mm, [np.inf]])
    clearance_mm = np.minimum(others - bounds[above], bounds[above + 1] - others)
    step_mm = np.diff(planes_mm).min() if len(planes_mm) > 1 else 0
    return bool(np.all(is_open & (clearance_mm > 0.6 * step_mm)))


def _compute_extents(planes_mm: Floats) -> Floats | None:
    if len(planes_mm) < 2:
        return None
    steps = np.where(find_gaps(planes_mm), np.nan, np.diff(planes_mm))
    extents = np.stack([np.append(np.nan, steps), np.append(steps, np.nan)], axis=1) / 2
    extents = np.where(np.isnan(extents), extents[:, ::-1], extents)
    return np.nan_to_num(extents, nan=np.nanmedian(steps) / 2)


def _fit_plane_axes(outlines: Sequence[Floats]) -> Floats:
    if all(np.ptp(outline[:, 2]) <= _PLANARITY_TOLERANCE_MM for outline in outlines):
        return np.eye(3)
    centred = np.concatenate([outline - outline.mean(axis=0) for outline in outlines])
    return np.linalg.eigh(centred.T @ centred).eigenvectors.T[::-1]
