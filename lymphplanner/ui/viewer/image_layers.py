"""Images as they are displayed, and the graphics item that renders one slice of each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPainterPath
from PySide6.QtWidgets import QGraphicsItem

from lymphplanner.imaging.image import Image
from lymphplanner.ui.viewer.geometry import Plane, PointLps, find_nearest_voxel
from lymphplanner.ui.viewer.window_level import WindowLevel

_MAX_ROW_COUNT = 2048


@dataclass(frozen=True, eq=False)
class ImageLayer:
    """An image, on any grid in the viewer's patient coordinates, and its display properties."""

    image: Image
    window_level: WindowLevel
    lookup_table: NDArray[np.uint8] | None = None
    """256 RGB or RGBA rows, indexed by the windowed value. None is greyscale."""
    opacity: float = 1.0
    checker_mm: float = 0
    """If positive, only every other square of this size is drawn."""
    is_beside: bool = False
    """Whether it is drawn in the second axial view, and not over the reference image."""
    caption: str = ""
    """If not empty, it is shown in the axial view, and the value under the cursor is read out."""
    warning: str = ""


def extract_slice(image: Image, plane: Plane, slice_index: int) -> NDArray[Any]:
    """Return one slice of `image` as evenly spaced screen rows that fill the grid's extent.

    Coronal and sagittal slices of unevenly spaced images are interpolated linearly along z.
    """
    values, grid = image.values, image.grid
    if plane is Plane.AXIAL:
        return values[slice_index]
    rows = values[:, slice_index] if plane is Plane.CORONAL else values[:, :, slice_index]
    if np.ptp(grid.thickness_mm) < 0.01:
        return rows[::-1]
    bottom_mm, top_mm = grid.slab_edges_mm[[0, -1]]
    row_count = min(int(2 * (top_mm - bottom_mm) / grid.thickness_mm.min()), _MAX_ROW_COUNT)
    z_mm = top_mm - (np.arange(row_count) + 0.5) * (top_mm - bottom_mm) / row_count
    weight, lower_index = np.modf(np.interp(z_mm, grid.z_mm, np.arange(len(rows))))
    lower = rows[lower_index.astype(int)].astype(np.float32)
    upper = rows[np.minimum(lower_index.astype(int) + 1, len(rows) - 1)]
    return (lower + weight[:, None] * (upper - lower)).astype(values.dtype)


class ImageLayerItem(pg.ImageItem):
    """Renders one layer in one plane, in a scene whose unit is the millimetre."""

    def __init__(self, plane: Plane) -> None:
        super().__init__(axisOrder="row-major")
        self.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
        self._plane = plane
        self._rendered_slice: tuple[ImageLayer, int] | None = None

    def show_slice(self, layer: ImageLayer, point_lps: PointLps) -> None:
        """Render the slice of `layer` nearest to `point_lps`, or nothing outside its grid."""
        grid, axis = layer.image.grid, self._plane.value
        slice_index = find_nearest_voxel(grid, point_lps)[axis]
        is_inside = 0 <= slice_index < grid.shape_zyx[axis]
        self.setVisible(is_inside)
        if not is_inside or (layer, slice_index) == self._rendered_slice:
            return
        if self._rendered_slice is None or layer is not self._rendered_slice[0]:
            self.setLookupTable(layer.lookup_table, update=False)
            self.setOpacity(layer.opacity)
        values = extract_slice(layer.image, self._plane, slice_index)
        self.setImage(layer.window_level.to_uint8(values), autoLevels=False)
        if self._rendered_slice is None or layer.image is not self._rendered_slice[0].image:
            self.setRect(QRectF(*self._plane.compute_extent(grid, grid.full_box)))
        self._rendered_slice = layer, slice_index

    def paint(self, painter: QPainter, *arguments: Any) -> None:
        if self._rendered_slice and (size_mm := self._rendered_slice[0].checker_mm):
            left, top, width, height = self.sceneBoundingRect().getRect()
            squares = QPainterPath()  # Its odd-even fill turns crossed stripes into squares.
            for start in range(
                int(left // (2 * size_mm)), int((left + width) // (2 * size_mm)) + 1
            ):
                squares.addRect(2 * start * size_mm, top, size_mm, height)
            for start in range(int(top // (2 * size_mm)), int((top + height) // (2 * size_mm)) + 1):
                squares.addRect(left, 2 * start * size_mm, width, size_mm)
            painter.setClipPath(self.mapFromScene(squares), Qt.ClipOperation.IntersectClip)
        super().paint(painter, *arguments)
