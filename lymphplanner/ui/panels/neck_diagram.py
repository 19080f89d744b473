"""The clickable diagram of the neck."""

from functools import cache, partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import (
    QBrush,
    QColor,
    QContextMenuEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPolygonF,
    QTransform,
)
from PySide6.QtWidgets import QMenu, QSizePolicy, QWidget

from lymphplanner.anatomy.levels import Level
from lymphplanner.planning.undo.changes import Change
from lymphplanner.reports import neck_diagram as diagram
from lymphplanner.reports.risk_colours import get_text_colour
from lymphplanner.risk.findings import Status
from lymphplanner.ui import theme
from lymphplanner.ui.formatting import format_level_status
from lymphplanner.ui.level_colours import get_level_risk_colour
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import format_tooltip

if TYPE_CHECKING:
    from lymphplanner.planning.snapshot import CaseSnapshot

_HEIGHT_RANGE_PX = 168, 250
_VISIBLE_HEIGHT = diagram.HEIGHT - 16
"""Excludes the diagram's bottom margin, which contains no level."""
_NO_RISK_COLOUR = "#48525f"
_get_text_colour = cache(get_text_colour)


class NeckDiagram(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._hovered: Level | None = None
        self.setAccessibleName("Neck diagram")
        self.setMouseTracking(True)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setMinimumWidth(190)
        session.subscribe_to_changes(self, Change.CLINICAL, self.update)

    def set_available_height(self, available_px: int) -> None:
        """Set the height from `available_px` alone, so that no level moves between two clicks."""
        self.setFixedHeight(min(max(available_px, _HEIGHT_RANGE_PX[0]), _HEIGHT_RANGE_PX[1]))

    def get_label_position(self, level: Level) -> QPointF:
        position = next(shape.label_position for shape in diagram.SHAPES if shape.level == level)
        return self._compute_transform().map(QPointF(*position))

    def _compute_transform(self) -> QTransform:
        scale = min(self.height() / _VISIBLE_HEIGHT, self.width() / (diagram.WIDTH - 24))
        left = (self.width() - scale * diagram.WIDTH) / 2
        return QTransform(scale, 0, 0, scale, left, (self.height() - scale * _VISIBLE_HEIGHT) / 2)

    def _find_level(self, position: QPointF) -> Level | None:
        point = self._compute_transform().inverted()[0].map(position)
        return diagram.find_level_at(point.x(), point.y()) if self._session.case else None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._set_hovered_level(self._find_level(event.position()))

    def leaveEvent(self, event: object) -> None:
        self._set_hovered_level(None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        level = self._find_level(event.position())
        if level and event.button() is Qt.MouseButton.LeftButton:
            self._session.toggle_positive(level)
            self._session.activate_structure(level.roi_name)
            if mask := self._session.get_mask(level.roi_name):
                self._session.slice_requested.emit(mask)
            self._set_hovered_level(None)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Ignore the second click, which would revert the finding that the first one set."""

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if level := self._find_level(QPointF(event.pos())):
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            for status in Status:
                mark = partial(self._session.open_case.mark, level, status)
                menu.addAction(f"{level} is {status.value} on CT", mark)
            menu.popup(event.globalPos())

    def _set_hovered_level(self, level: Level | None) -> None:
        if level != self._hovered:
            self._hovered, shape = level, Qt.CursorShape
            self.setCursor(shape.PointingHandCursor if level else shape.ArrowCursor)
            self.setToolTip(
                format_tooltip(format_level_status(self._session.open_case, level)) if level else ""
            )
            self.update()
            if level is not None:
                self._session.prefetch_toggle(level)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setTransform(self._compute_transform())
            painter.setPen(QPen(QColor(theme.LINE), 1))
            for outline, colour in ((diagram.BODY, "#262b33"), (diagram.HEAD, "#2d333c")):
                painter.setBrush(QColor(colour))
                painter.drawPolygon(_create_polygon(outline))
            painter.setPen(QPen(QColor(theme.DISABLED), 1))
            for polyline in diagram.LINES:
                painter.drawPolyline(_create_polygon(polyline))
            snapshot = self._session.case.snapshot() if self._session.case else None
            font = painter.font()
            font.setPixelSize(11)
            painter.setFont(font)
            for shape in diagram.SHAPES:
                self._paint_level(painter, shape, snapshot)
            font.setPixelSize(17)
            font.setBold(True)
            painter.setFont(font)
            for letter, position in diagram.SIDE_LETTERS.items():
                offset_x = 14 if position[0] < diagram.WIDTH / 2 else -14
                _paint_centred_text(
                    painter, (position[0] + offset_x, position[1]), letter, QColor(theme.TEXT)
                )

    def _paint_level(
        self, painter: QPainter, shape: diagram.Shape, case: CaseSnapshot | None
    ) -> None:
        level, outline = shape.level, _create_polygon(shape.outline)
        findings = case.clinical.findings if case else None
        status = findings.get_status(level) if findings else None
        fill = (get_level_risk_colour(case, level) if case else None) or QColor(_NO_RISK_COLOUR)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(fill)
        if status is Status.EQUIVOCAL or level == self._hovered:
            painter.setPen(QPen(QColor(theme.TEXT if level == self._hovered else theme.DANGER), 2))
        painter.drawPolygon(outline)
        if status is Status.NOT_ASSESSED:
            painter.setBrush(QBrush(QColor(theme.BASE), Qt.BrushStyle.BDiagPattern))
            painter.drawPolygon(outline)
        suffix = {Status.POSITIVE: "+", Status.EQUIVOCAL: "?"}.get(status or Status.NEGATIVE, "")
        text_colour = QColor(*_get_text_colour((fill.red(), fill.green(), fill.blue())))
        _paint_centred_text(painter, shape.label_position, level.name + suffix, text_colour)


@cache
def _create_polygon(outline: diagram.Outline) -> QPolygonF:
    return QPolygonF([QPointF(x, y) for x, y in outline])


def _paint_centred_text(
    painter: QPainter, position: diagram.Point, text: str, colour: QColor
) -> None:
    painter.setPen(colour)
    painter.drawText(
        QRectF(position[0] - 25, position[1] - 12, 50, 24), Qt.AlignmentFlag.AlignCenter, text
    )
