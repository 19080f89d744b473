"""The view of one slice orientation, and its mouse and keyboard handling."""

from dataclasses import replace
from math import trunc

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QWheelEvent
from PySide6.QtWidgets import QApplication, QGraphicsItem

from lymphplanner.imaging.grid import BoundingBox, Grid
from lymphplanner.ui import theme
from lymphplanner.ui.viewer.annotations import paint_annotations
from lymphplanner.ui.viewer.geometry import Plane, PointLps
from lymphplanner.ui.viewer.image_layers import ImageLayer, ImageLayerItem
from lymphplanner.ui.viewer.outlines import OutlineItem
from lymphplanner.ui.viewer.state import Legend, ViewState
from lymphplanner.ui.viewer.window_level import adjust_ct_window

_Button, _Key, _Modifier = Qt.MouseButton, Qt.Key, Qt.KeyboardModifier
_SLICES_BY_KEY = {
    _Key.Key_Up: 1,
    _Key.Key_Right: 1,
    _Key.Key_Down: -1,
    _Key.Key_Left: -1,
    _Key.Key_PageUp: 5,
    _Key.Key_PageDown: -5,
}
_WHEEL_DELTA_PER_NOTCH = 120
_ZOOM_PER_NOTCH = 1.2
_FIELD_LIMITS_MM = 15, 2500


class SliceView(pg.GraphicsView):
    """Displays the slice through the crosshair. Scene units are mm, so the aspect ratio is 1."""

    def __init__(self, plane: Plane, state: ViewState) -> None:
        super().__init__(background=theme.CANVAS)
        self.plane, self.state = plane, state
        self.mouse_px: QPointF | None = None
        self.moved_by_user = False
        self._button = _Button.NoButton
        self._pressed_px = QPointF()
        self._dragged = False
        self._wheel_remainder = 0.0
        self._image_items: list[ImageLayerItem] = []
        self._framed_grid: Grid | None = None
        self._legend: Legend | None = None
        self._outline_inputs: tuple[object, ...] = ()
        self._outline_items = {is_background: OutlineItem() for is_background in (True, False)}
        for item in self._outline_items.values():
            item.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
            item.setZValue(1)  # Above every image layer.
            self.addItem(item)
        self.setAspectLocked(True)
        self.setAcceptDrops(False)
        self.setFocusPolicy(Qt.FocusPolicy.WheelFocus)
        self.setAccessibleName(f"{plane.name.capitalize()} view")
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self.setCacheMode(self.CacheModeFlag.CacheNone)
        self.setViewportUpdateMode(self.ViewportUpdateMode.FullViewportUpdate)
        self.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(160, 100)
        state.changed.connect(self._update_view)
        state.outlines_changed.connect(self._update_outlines)

    @property
    def slice_index(self) -> int:
        """The index of the displayed slice in the reference grid."""
        return self.state.crosshair_index[self.plane.value]

    @property
    def image_layers(self) -> list[ImageLayer]:
        """The layers that this view draws."""
        return [layer for layer in self.state.image_layers if not layer.is_beside]

    def adjust_window(self, right_px: float, down_px: float) -> None:
        self.state.set_window_level(adjust_ct_window(self.state.window_level, right_px, down_px))

    def to_px(self, point_lps: PointLps) -> QPointF:
        return self.viewportTransform().map(QPointF(*self.plane.to_screen(point_lps)))

    def to_lps(self, position_px: QPointF) -> PointLps:
        point = self._to_scene(position_px)
        return self.plane.to_lps(point.x(), point.y(), self.state.crosshair_lps)

    @property
    def px_per_mm(self) -> float:
        return self.viewportTransform().m11()

    def zoom_to_box(self, box: BoundingBox, padding: float = 0.0) -> None:
        if (grid := self.state.reference_grid) is not None:
            self.moved_by_user = False
            self.setRange(QRectF(*self.plane.compute_extent(grid, box)), padding=padding)

    def zoom_by(self, notches: float, anchor_px: QPointF | None = None) -> None:
        field_mm = self.range.width()
        requested_mm = field_mm / _ZOOM_PER_NOTCH**notches
        factor = field_mm / min(max(requested_mm, _FIELD_LIMITS_MM[0]), _FIELD_LIMITS_MM[1])
        self.moved_by_user = True
        self.scale(factor, factor, None if anchor_px is None else self._to_scene(anchor_px))

    def set_crosshair(self, point_lps: PointLps) -> None:
        self.state.set_crosshair(point_lps)

    def updateMatrix(self, propagate: bool = True) -> None:
        super().updateMatrix(propagate)
        # After a pan or a resize, Qt redraws only the newly exposed strip of a cached item, even if
        # its content changed in the same frame. Setting the mode discards the cached pixmap.
        for item in self.items():
            item.setCacheMode(item.cacheMode())

    def _to_scene(self, position_px: QPointF) -> QPointF:
        return self.viewportTransform().inverted()[0].map(position_px)

    def _update_view(self) -> None:
        self._update_images()
        self._update_outlines()
        if not self.state.preview_masks or self.plane in self.state.preview_planes:
            self.viewport().update()

    def _update_images(self) -> None:
        layers, items = self.image_layers, self._image_items
        while len(items) > len(layers):
            self.removeItem(items.pop())
        while len(items) < len(layers):
            items.append(ImageLayerItem(self.plane))
            self.addItem(items[-1])
        for item, layer in zip(items, layers, strict=True):
            item.show_slice(layer, self.state.crosshair_lps)
        if (grid := self.state.reference_grid) is not self._framed_grid:
            self._framed_grid = grid
            if grid is not None:
                for outline_item in self._outline_items.values():
                    outline_item.set_bounds(QRectF(*self.plane.compute_extent(grid, grid.full_box)))
                self.zoom_to_box(grid.full_box)

    def _update_outlines(self) -> None:
        state, slice_index = self.state, self.slice_index
        preview = state.preview_masks if self.plane in state.preview_planes else {}
        if (inputs := (state.outline_layers, slice_index, preview)) != self._outline_inputs:
            self._outline_inputs = inputs
            layers = [
                replace(layer, mask=preview[layer.name]) if layer.name in preview else layer
                for layer in state.outline_layers
            ]
            for is_background, item in self._outline_items.items():
                members = [layer for layer in layers if layer.is_background is is_background]
                item.show_layers(members, self.plane, slice_index)
        if self.plane is Plane.AXIAL and state.legend is not self._legend:
            self._legend = state.legend
            self.viewport().update()

    def drawForeground(self, painter: QPainter, _: QRectF) -> None:
        if self.state.image_layers:
            painter.save()
            painter.resetTransform()
            paint_annotations(self, self.state, painter)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self.state.tool.paint_overlay(self, painter)
            painter.restore()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        # A dialog can consume a release event, so test `event.buttons()` and not `_button`.
        if not self.state.image_layers or event.buttons() & ~event.button():
            return
        self._button, self._dragged = event.button(), False
        self._pressed_px = self.mouse_px = event.position()
        if self._button is _Button.LeftButton:
            self.state.tool.handle_press(self, self.to_lps(event.position()), event.modifiers())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)
        self._dragged = True  # A double click must not toggle a finding twice.

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not self.state.image_layers:
            return
        position, previous_position = event.position(), self.mouse_px or event.position()
        self.mouse_px = position
        distance_px = (position - self._pressed_px).manhattanLength()
        self._dragged |= distance_px > QApplication.startDragDistance() / 2
        if self._button is _Button.LeftButton:
            self.state.tool.handle_drag(self, self.to_lps(position))
        elif self._button is _Button.MiddleButton:
            self.moved_by_user = True
            self.translate(*((previous_position - position) / self.px_per_mm).toTuple())
        elif self._button is _Button.RightButton:
            self.adjust_window(*(position - previous_position).toTuple())
        self._update_hover()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() is not self._button:
            return
        self._button = _Button.NoButton
        if event.button() is _Button.LeftButton and self.state.image_layers:
            self.state.tool.handle_release(
                self, self.to_lps(event.position()), clicked=not self._dragged
            )
            self._update_hover()

    def wheelEvent(self, event: QWheelEvent) -> None:
        # Some platforms report Shift+wheel as a horizontal delta.
        notches = (event.angleDelta().y() or event.angleDelta().x()) / _WHEEL_DELTA_PER_NOTCH
        if event.modifiers() & _Modifier.ControlModifier:
            self.zoom_by(notches, event.position())
            return
        self._wheel_remainder += notches
        whole_notches = trunc(self._wheel_remainder)
        self._wheel_remainder -= whole_notches
        if event.modifiers() & _Modifier.ShiftModifier:
            self.state.brush_resized.emit(whole_notches)
            self.viewport().update()
        else:
            self.step_slices(whole_notches)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = _Key(event.key())
        if key in _SLICES_BY_KEY:
            self.step_slices(_SLICES_BY_KEY[key])
        elif key is _Key.Key_Escape:
            self._button = _Button.NoButton
            self.state.set_tool(self.state.tool)
        else:
            event.ignore()

    def leaveEvent(self, event: QEvent) -> None:
        self.mouse_px = None
        self.state.hovered.emit(None)
        self.viewport().update()

    def step_slices(self, slice_count: int) -> None:
        """Move by `slice_count` slices. Ignored while the left mouse button is pressed."""
        if slice_count and self._button is not _Button.LeftButton:
            self.state.step_crosshair(self.plane, slice_count)
            self._update_hover()

    def _update_hover(self) -> None:
        if self.mouse_px is not None and self.state.image_layers:
            point = self.to_lps(self.mouse_px)
            shape = self.state.tool.handle_hover(self, point)
            if self.viewport().cursor().shape() is not shape:
                self.viewport().setCursor(shape)
            self.state.hovered.emit(point)
