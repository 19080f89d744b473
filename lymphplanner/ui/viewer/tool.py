"""The interface between a slice view and the tool that handles its left mouse button."""

from typing import Protocol

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QWidget

from lymphplanner.ui.viewer.geometry import Plane, PointLps
from lymphplanner.ui.viewer.image_layers import ImageLayer


class SliceViewport(Protocol):
    """The members of a slice view that tools and annotations use."""

    plane: Plane
    mouse_px: QPointF | None

    @property
    def slice_index(self) -> int: ...

    @property
    def px_per_mm(self) -> float: ...

    @property
    def image_layers(self) -> list[ImageLayer]: ...

    def to_px(self, point_lps: PointLps) -> QPointF: ...

    def set_crosshair(self, point_lps: PointLps) -> None: ...

    def viewport(self) -> QWidget: ...


class Tool:
    """Handles the left mouse button. The base class moves the crosshair. Points are LPS mm."""

    hint = "Click or drag to move the crosshair."

    def handle_press(
        self, view: SliceViewport, point: PointLps, modifiers: Qt.KeyboardModifier
    ) -> None:
        self.handle_drag(view, point)

    def handle_drag(self, view: SliceViewport, point: PointLps) -> None:
        view.set_crosshair(point)

    def handle_release(self, view: SliceViewport, point: PointLps, *, clicked: bool) -> None:
        """End the gesture. `clicked` is true if the mouse stayed within the drag threshold."""

    def handle_hover(self, view: SliceViewport, point: PointLps) -> Qt.CursorShape:
        return Qt.CursorShape.ArrowCursor

    def cancel_gesture(self) -> None:
        """Discard the gesture in progress."""

    def paint_overlay(self, view: SliceViewport, painter: QPainter) -> None:
        """Paint over `view`. The coordinates of `painter` are viewport pixels."""
