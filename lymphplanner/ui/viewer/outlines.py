"""Contour extraction from masks, and rendering of the contours on a slice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
import pyqtgraph as pg
from contourpy import FillType, LineType, SerialContourGenerator, ZInterp
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen

from lymphplanner.imaging.mask import Mask
from lymphplanner.ui import theme
from lymphplanner.ui.viewer.geometry import Plane


@dataclass(frozen=True)
class OutlineLayer:
    """A mask and the style of its outline."""

    name: str
    mask: Mask
    colour: QColor
    fill_opacity: float = 0.0
    line_px: float = 1.0
    dashed: bool = False
    excludes_fills: bool = False
    """Whether the fills of all layers are clipped out of `mask`."""
    is_background: bool = False
    """Background layers are drawn first and cached apart, so the others can change cheaply."""


_CONTOUR_OPTIONS: dict[str, Any] = {
    "mask": None,
    "corner_mask": False,
    "line_type": LineType.ChunkCombinedOffset,
    "fill_type": FillType.OuterOffset,
    "quad_as_tri": False,
    "z_interp": ZInterp.Linear,
}
_PATH_CACHE: WeakKeyDictionary[Mask, dict[tuple[Plane, int], QPainterPath]] = WeakKeyDictionary()


def get_outline_path(mask: Mask, plane: Plane, index: int) -> QPainterPath | None:
    """Return the contours of `mask` on slice `index` in scene mm, or None outside its box.

    The path is cached for the lifetime of `mask`.
    """
    index_range = mask.box[plane.value]
    if not index_range.start <= index < index_range.stop:
        return None
    paths = _PATH_CACHE.setdefault(mask, {})
    if (plane, index) not in paths:
        paths[plane, index] = _trace_contours(mask, plane, index - index_range.start)
    return paths[plane, index]


def _trace_contours(mask: Mask, plane: Plane, index_in_box: int) -> QPainterPath:
    mask_slice = mask.voxels[(slice(None),) * plane.value + (index_in_box,)]
    padded = np.zeros((mask_slice.shape[0] + 2, mask_slice.shape[1] + 2))
    padded[1:-1, 1:-1] = mask_slice
    rows, columns = np.indices(padded.shape, float) - 1
    # `contour_generator` is several times slower, because it checks for masked values.
    generator = SerialContourGenerator(columns, rows, padded, **_CONTOUR_OPTIONS)
    (points,), (starts,) = cast(tuple[Any, Any], generator.lines(0.5))
    if points is None:
        return QPainterPath()
    first_indices, last_indices = starts[:-1].astype(int), starts[1:].astype(int) - 1
    points = _smooth_contours(points, first_indices, last_indices)
    index = np.empty((len(points), 3))
    index[:, plane.value] = 0
    index[:, [axis for axis in range(3) if axis != plane.value]] = points[:, ::-1]
    right, down = plane.to_screen(tuple(mask.grid.to_lps(index + [a.start for a in mask.box]).T))
    is_connected = np.ones(len(points), bool)
    is_connected[last_indices] = False
    return pg.arrayToQPath(right, down, connect=is_connected, finiteCheck=False)


def _smooth_contours(
    points: np.ndarray, first_indices: np.ndarray, last_indices: np.ndarray
) -> np.ndarray:
    """Smooth closed contours with a three-point moving average. Points move less than 0.5 pixel."""
    previous_indices, next_indices = np.arange(len(points)) - 1, np.arange(len(points)) + 1
    previous_indices[first_indices], next_indices[last_indices] = (
        last_indices - 1,
        first_indices + 1,
    )
    return (points[previous_indices] + points + points[next_indices]) / 3


class OutlineItem(pg.GraphicsObject):
    """The graphics item that renders outline layers of one view."""

    def __init__(self) -> None:
        super().__init__()
        self._bounds = QRectF()
        self._layer_paths: list[tuple[OutlineLayer, QPainterPath]] = []

    def set_bounds(self, bounds: QRectF) -> None:
        self.prepareGeometryChange()
        self._bounds = bounds

    def show_layers(self, layers: Sequence[OutlineLayer], plane: Plane, index: int) -> None:
        paths = ((layer, get_outline_path(layer.mask, plane, index)) for layer in layers)
        layer_paths = [(layer, path) for layer, path in paths if path is not None]
        if [layer for layer, _ in layer_paths] != [layer for layer, _ in self._layer_paths] or any(
            new is not old
            for (_, new), (_, old) in zip(layer_paths, self._layer_paths, strict=True)
        ):
            self._layer_paths = layer_paths
            self.setVisible(bool(layer_paths))
            self.update()

    def boundingRect(self) -> QRectF:
        return self._bounds

    def paint(self, painter: QPainter, *_: object) -> None:
        # Filling is much faster without antialiasing, and the outline covers the aliased edge.
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.save()
        filled_rects = [
            path.boundingRect() for layer, path in self._layer_paths if layer.fill_opacity
        ]
        for layer, path in self._layer_paths:
            if layer.excludes_fills and any(map(path.boundingRect().intersects, filled_rects)):
                complement = QPainterPath(path)
                complement.addRect(self._bounds)
                painter.setClipPath(complement, Qt.ClipOperation.IntersectClip)
        for layer, path in self._layer_paths:
            if layer.fill_opacity:
                painter.fillPath(path, theme.apply_opacity(layer.colour, layer.fill_opacity))
        painter.restore()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for layer, path in self._layer_paths:
            stroke_path(
                painter, path, _brighten_colour(layer.colour), layer.line_px, dashed=layer.dashed
            )


def _brighten_colour(colour: QColor) -> QColor:
    """Raise the HSV value of a chromatic `colour` to at least 225, for visibility on a CT."""
    hue, saturation = colour.hsvHue(), colour.hsvSaturation()
    return QColor.fromHsv(hue, saturation, max(colour.value(), 225 if saturation else 0))


def stroke_path(
    painter: QPainter, path: QPainterPath, colour: QColor, width_px: float, *, dashed: bool = False
) -> None:
    """Stroke `path` with a width of `width_px`, independent of the zoom.

    A wide line is drawn as several offset one-pixel lines, which Qt renders many times faster.
    """
    pen = QPen(colour, 0, Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine)
    line_count = max(round(width_px * painter.device().devicePixelRatioF()), 1)
    if line_count == 1:
        painter.strokePath(path, pen)
        return
    transform = painter.transform()
    offset_mm = 0.45 * (line_count - 1) / painter.deviceTransform().m11()
    for right, down in ((-1, 0), (1, 0), (0, -1), (0, 1), (0, 0))[: 4 + (line_count > 2)]:
        painter.translate(right * offset_mm, down * offset_mm)
        painter.strokePath(path, pen)
        painter.setTransform(transform)
