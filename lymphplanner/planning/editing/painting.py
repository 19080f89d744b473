"""Brush, eraser and lasso operations. Positions are patient x and y coordinates in millimetres."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.editing.slices import (
    Pixels,
    get_slice_box,
    get_slice_pixels,
    replace_slice,
)

if TYPE_CHECKING:
    from lymphplanner.planning.targets.tissue import TissueMap

Point = tuple[float, float]


class Stroke:
    """One stroke on the axial slice `slice_index` of `mask`. `pixels` is that slice's current
    content.

    With `erase`, the stroke removes pixels. Otherwise `tissue`, if given, restricts it to soft
    tissue.
    """

    def __init__(
        self, mask: Mask, slice_index: int, *, erase: bool = False, tissue: TissueMap | None = None
    ) -> None:
        self.pixels = get_slice_pixels(mask, slice_index)
        self._mask, self._slice_index, self._erase = mask, slice_index, erase
        self._allowed = (
            tissue.get_soft_tissue(get_slice_box(mask.grid, slice_index))[0]
            if tissue and not erase
            else None
        )
        self._previous_point: Point | None = None

    def sweep_brush(self, point_xy_mm: Point, diameter_mm: float) -> None:
        """Sweep a disc of `diameter_mm` from the previous point to `point_xy_mm`."""
        start, end = np.array(self._previous_point or point_xy_mm), np.array(point_xy_mm)
        self._previous_point = point_xy_mm
        grid = self._mask.grid
        # The minimum radius, half a pixel diagonal, always covers one pixel centre.
        radius = max(diameter_mm, float(np.hypot(*grid.spacing_xy_mm))) / 2
        rows, columns = self._get_pixel_window(np.array([start, end]), radius)
        x, y = grid.x_mm[columns] - start[0], grid.y_mm[rows, None] - start[1]
        dx, dy = end - start
        along = np.clip((x * dx + y * dy) / max(dx * dx + dy * dy, 1e-12), 0, 1)
        self._paint_pixels(rows, columns, np.hypot(x - along * dx, y - along * dy) <= radius)

    def fill_polygon(self, corners_xy_mm: Sequence[Point]) -> None:
        """Fill the polygon `corners_xy_mm` by the non-zero winding rule. Fewer than three
        corners have no effect.
        """
        if len(corners_xy_mm) < 3:
            return
        grid, corners = self._mask.grid, np.array(corners_xy_mm)
        rows, columns = self._get_pixel_window(corners, 0)
        x, y = grid.x_mm[columns], grid.y_mm[rows, None]
        (x0, y0), (x1, y1) = corners.T, np.roll(corners, -1, axis=0).T
        row, edge = np.nonzero((y0 <= y) != (y1 <= y))
        crossing = x0[edge] + (y[row, 0] - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
        winding_steps = np.zeros((len(y), len(x) + 1), int)
        np.add.at(
            winding_steps, (row, np.searchsorted(x, crossing)), np.where(y1 > y0, 1, -1)[edge]
        )
        self._paint_pixels(rows, columns, winding_steps.cumsum(axis=1)[:, :-1] != 0)

    def get_slice_mask(self) -> Mask:
        """Return a mask of the edited slice only, which is fast enough for each mouse move
        event.
        """
        return replace_slice(Mask.make_empty(self._mask.grid), self._slice_index, self.pixels)

    def get_edited_mask(self) -> Mask:
        """Return the whole mask with the stroke applied."""
        return replace_slice(self._mask, self._slice_index, self.pixels)

    def _get_pixel_window(self, points_xy_mm: np.ndarray, margin_mm: float) -> tuple[slice, slice]:
        low, high = points_xy_mm.min(axis=0) - margin_mm, points_xy_mm.max(axis=0) + margin_mm
        return self._mask.grid.find_box_between((*low, 0), (*high, 0))[1:]

    def _paint_pixels(self, rows: slice, columns: slice, touched: Pixels) -> None:
        if self._allowed is not None:
            touched &= self._allowed[rows, columns]
        self.pixels[rows, columns][touched] = not self._erase
