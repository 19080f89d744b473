"""Tools for the left mouse button. Each gesture issues at most one case command."""

from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from lymphplanner.anatomy.levels import Level
from lymphplanner.planning.editing.borders import Border, find_nearest_border
from lymphplanner.planning.editing.painting import Stroke
from lymphplanner.planning.editing.ruler import Ruler
from lymphplanner.ui import theme
from lymphplanner.ui.editable_mask import EditableMask, get_editable_mask
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.annotations import paint_label
from lymphplanner.ui.viewer.geometry import Plane, PointLps, find_nearest_voxel
from lymphplanner.ui.viewer.state import ViewState
from lymphplanner.ui.viewer.tool import SliceViewport, Tool

_Cursor, _Modifier = Qt.CursorShape, Qt.KeyboardModifier
_PICK_RADIUS_PX = 9


@dataclass
class BrushOptions:
    diameter_mm: float = 8.0
    soft_tissue_only: bool = False


class CaseTool(Tool):
    def __init__(self, session: Session, state: ViewState) -> None:
        self.session, self.state = session, state

    def find_visible_level(self, point: PointLps) -> Level | None:
        case = self.session.open_case
        level = case.snapshot().find_level_at(find_nearest_voxel(case.grid, point))
        return level if level and case.visibility.is_visible(level.roi_name) else None


class CrosshairTool(CaseTool):
    hint = "Click or drag to move the crosshair. A click in a level chooses it."

    def handle_release(self, view: SliceViewport, point: PointLps, *, clicked: bool) -> None:
        if clicked and (level := self.find_visible_level(point)):
            self.session.activate_structure(level.roi_name)


class MarkingTool(CaseTool):
    hint = "Click a level to mark it positive. Drag to move the crosshair."
    _hovered_level: Level | None = None

    def handle_release(self, view: SliceViewport, point: PointLps, *, clicked: bool) -> None:
        if clicked and (level := self.find_visible_level(point)):
            self.session.activate_structure(level.roi_name)
            self.session.toggle_positive(level)

    def handle_hover(self, view: SliceViewport, point: PointLps) -> Qt.CursorShape:
        level = self.find_visible_level(point)
        if level is not None and level != self._hovered_level:
            self.session.prefetch_toggle(level)
        self._hovered_level = level
        return _Cursor.PointingHandCursor if level else _Cursor.ArrowCursor


class _PaintingTool(CaseTool):
    """Edits a mask in the axial view, and moves the crosshair in the other views."""

    name = ""
    erases = False

    def __init__(self, session: Session, state: ViewState, options: BrushOptions) -> None:
        super().__init__(session, state)
        self.options = options
        self._active_stroke: tuple[EditableMask, Stroke] | None = None
        self._path: list[PointLps] = []

    def handle_press(
        self, view: SliceViewport, point: PointLps, modifiers: Qt.KeyboardModifier
    ) -> None:
        if view.plane is Plane.AXIAL and (structure := get_editable_mask(self.session)):
            erase = self.erases != bool(modifiers & _Modifier.ShiftModifier)
            tissue = (
                self.session.open_case.snapshot().tissue if self.options.soft_tissue_only else None
            )
            stroke = Stroke(structure.mask, view.slice_index, erase=erase, tissue=tissue)
            self._active_stroke, self._path = (structure, stroke), []
        self.handle_drag(view, point)

    def handle_drag(self, view: SliceViewport, point: PointLps) -> None:
        if view.plane is not Plane.AXIAL:
            view.set_crosshair(point)
        elif self._active_stroke:
            self._path.append(point)
            self._extend_stroke(*self._active_stroke)
            view.viewport().update()

    def handle_release(self, view: SliceViewport, point: PointLps, *, clicked: bool) -> None:
        if self._active_stroke:
            (structure, stroke), session = self._active_stroke, self.session
            self._finish_stroke(stroke)
            if structure.is_current(session):
                masks = {structure.name: stroke.get_edited_mask()}
                session.run_command(lambda case: case.replace_masks(masks, self.name))
            self.cancel_gesture()

    def cancel_gesture(self) -> None:
        self._active_stroke, self._path = None, []
        self.state.set_preview({})

    def handle_hover(self, view: SliceViewport, point: PointLps) -> Qt.CursorShape:
        view.viewport().update()
        return _Cursor.CrossCursor if view.plane is Plane.AXIAL else _Cursor.ArrowCursor

    def _extend_stroke(self, structure: EditableMask, stroke: Stroke) -> None:
        """Update `stroke` after a point was appended to the path."""

    def _finish_stroke(self, stroke: Stroke) -> None:
        """Update `stroke` after the mouse button was released."""


class BrushTool(_PaintingTool):
    name = "Brush"
    hint = "Drag to paint; with Shift, to erase. Shift+wheel sets the size."

    def _extend_stroke(self, structure: EditableMask, stroke: Stroke) -> None:
        stroke.sweep_brush(self._path[-1][:2], self.options.diameter_mm)
        self.state.set_preview({structure.name: stroke.get_slice_mask()}, only_plane=Plane.AXIAL)

    def paint_overlay(self, view: SliceViewport, painter: QPainter) -> None:
        if view.plane is Plane.AXIAL and view.mouse_px is not None:
            radius_px = self.options.diameter_mm / 2 * view.px_per_mm
            painter.setPen(QPen(QColor(theme.DANGER if self.erases else theme.TEXT), 1))
            painter.drawEllipse(view.mouse_px, radius_px, radius_px)


class EraserTool(BrushTool):
    name, erases = "Eraser", True
    hint = "Drag to erase; with Shift, to paint. Shift+wheel sets the size."


class LassoTool(_PaintingTool):
    name = "Lasso"
    hint = "Draw round an area to add it; with Shift, to remove it. Esc cancels."

    def _finish_stroke(self, stroke: Stroke) -> None:
        stroke.fill_polygon([point[:2] for point in self._path])

    def paint_overlay(self, view: SliceViewport, painter: QPainter) -> None:
        if view.plane is Plane.AXIAL and self._path:
            painter.setPen(QPen(QColor(theme.TEXT), 1))
            painter.setBrush(theme.apply_opacity(theme.TEXT, 0.12))
            outline = QPolygonF([view.to_px(point) for point in self._path])
            painter.drawPolygon(outline, Qt.FillRule.WindingFill)


class BorderTool(CaseTool):
    hint = "On the coronal or sagittal view, drag the border between two levels up or down."
    _dragged_border: Border | None = None
    _hovered_border: tuple[SliceViewport, Border, int] | None = None

    def handle_hover(self, view: SliceViewport, point: PointLps) -> Qt.CursorShape:
        if self._dragged_border is None:
            levels, radius_mm = self.session.open_case.level_masks, _PICK_RADIUS_PX / view.px_per_mm
            border = (
                None if view.plane is Plane.AXIAL else find_nearest_border(levels, point, radius_mm)
            )
            self._hovered_border = None if border is None else (view, border, border.slice_index)
            view.viewport().update()
        return _Cursor.SplitVCursor if self._hovered_border else _Cursor.ArrowCursor

    def handle_press(
        self, view: SliceViewport, point: PointLps, modifiers: Qt.KeyboardModifier
    ) -> None:
        self.handle_hover(view, point)
        self._dragged_border = self._hovered_border[1] if self._hovered_border else None
        self.handle_drag(view, point)

    def handle_drag(self, view: SliceViewport, point: PointLps) -> None:
        if self._dragged_border is None:
            view.set_crosshair(point)
            return
        slice_index = self._dragged_border.find_nearest_slice(point[2])
        if self._hovered_border is None or slice_index != self._hovered_border[2]:
            self._hovered_border = view, self._dragged_border, slice_index
            moved = self._dragged_border.split_at_slice(slice_index)
            self.state.set_preview({level.roi_name: mask for level, mask in moved.items()})
        # Show the border's slice in the axial view, where anatomical landmarks are identified.
        z_mm = self.session.open_case.grid.to_lps((slice_index, 0, 0))[2]
        self.state.set_crosshair((*self.state.crosshair_lps[:2], z_mm))

    def handle_release(self, view: SliceViewport, point: PointLps, *, clicked: bool) -> None:
        border, masks = self._dragged_border, self.state.preview_masks
        if (
            border is not None
            and self._hovered_border is not None
            and self._hovered_border[2] != border.slice_index
        ):
            label = f"Move the border of {border.upper} and {border.lower}"
            self.session.run_command(lambda case: case.replace_masks(masks, label))
        self.cancel_gesture()

    def cancel_gesture(self) -> None:
        self._dragged_border = self._hovered_border = None
        self.state.set_preview({})

    def paint_overlay(self, view: SliceViewport, painter: QPainter) -> None:
        if (
            self._hovered_border is not None
            and self._hovered_border[0] is view
            and view.mouse_px is not None
        ):
            _, border, slice_index = self._hovered_border
            y = view.to_px((0, 0, border.masks[0].grid.slab_edges_mm[slice_index])).y()
            position_px = QPointF(view.mouse_px.x(), y)
            painter.setPen(QPen(QColor(theme.TEXT), 1.5))
            painter.drawLine(position_px - QPointF(28, 0), position_px + QPointF(28, 0))
            _paint_cursor_label(view, painter, position_px, f"{border.upper} / {border.lower}")


class RulerTool(CaseTool):
    hint = "Drag to measure a distance."
    ruler: Ruler | None = None
    _slice: tuple[Plane, int] | None = None

    def handle_press(
        self, view: SliceViewport, point: PointLps, modifiers: Qt.KeyboardModifier
    ) -> None:
        self.ruler, self._slice = Ruler(point, point), (view.plane, view.slice_index)
        self.state.changed.emit()

    def handle_drag(self, view: SliceViewport, point: PointLps) -> None:
        self.ruler = self.ruler and Ruler(self.ruler.start_lps, point)
        view.viewport().update()

    def handle_hover(self, view: SliceViewport, point: PointLps) -> Qt.CursorShape:
        return _Cursor.CrossCursor

    def cancel_gesture(self) -> None:
        self.ruler = None

    def paint_overlay(self, view: SliceViewport, painter: QPainter) -> None:
        if self.ruler and self.ruler.length_mm and self._slice == (view.plane, view.slice_index):
            end_points = view.to_px(self.ruler.start_lps), view.to_px(self.ruler.end_lps)
            painter.setPen(QPen(QColor(theme.WARNING), 1.5))
            painter.drawLine(*end_points)
            for end in end_points:
                painter.drawEllipse(end, 2, 2)
            _paint_cursor_label(view, painter, end_points[1], str(self.ruler))


def _paint_cursor_label(
    view: SliceViewport, painter: QPainter, position_px: QPointF, text: str
) -> None:
    width = painter.fontMetrics().horizontalAdvance(text) + 6
    corner = QPointF(
        min(position_px.x() + 10, view.viewport().width() - width), max(position_px.y() - 24, 0)
    )
    paint_label(
        painter,
        QRectF(corner.x(), corner.y(), width, 20),
        Qt.AlignmentFlag.AlignTop,
        text,
        theme.TEXT,
    )
