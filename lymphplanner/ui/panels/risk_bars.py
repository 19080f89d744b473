"""The bar chart of each level's risk, its 95 % interval and the threshold."""

import math

from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from lymphplanner.anatomy.levels import MIDLINE_NAMES, Side
from lymphplanner.planning.formatting import format_estimate, format_percent
from lymphplanner.reports.risk_colours import POSITIVE, get_risk_colour
from lymphplanner.risk.assessment import Assessment, Estimate
from lymphplanner.risk.level_mapping import ModelLevel
from lymphplanner.ui import theme
from lymphplanner.ui.formatting import SCREEN_SIDES
from lymphplanner.ui.widgets import format_tooltip

_Align = Qt.AlignmentFlag
_ROW_PX, _NAME_PX, _VALUE_PX = 14, 34, 62
_PARTS_OF_II = ("IIa", "IIb")
"""The sublevels without a contour of their own, whose rows follow that of level II."""

_INTERVAL_PENS = QPen(QColor(theme.BASE), 3), QPen(QColor(theme.TEXT), 1)


def is_unvalidated(assessment: Assessment, level: ModelLevel) -> bool:
    return not all(map(assessment.is_validated, level.contours))


def _get_row_level(name: str, side: Side) -> ModelLevel:
    return ModelLevel(name, None if name in MIDLINE_NAMES else side)


class RiskBars(QWidget):
    """Horizontal bars in radiological convention: the right neck's extend to the screen's left.

    The midline level Ia has the same bar on both sides.
    """

    def __init__(self) -> None:
        super().__init__()
        self._assessment: Assessment | None = None
        self._threshold = 0.0
        self._names: list[str] = []
        self._estimates: dict[ModelLevel, Estimate] = {}
        self.setAccessibleName("Risk bars")
        self.setMouseTracking(True)

    def show_risks(self, assessment: Assessment | None, threshold: float) -> None:
        self._assessment, self._threshold = assessment, threshold
        self._estimates = {}
        if assessment is not None:
            for level, estimate in assessment.selectable_levels.items():
                parts = (part for part in level.sublevels if part in assessment.sublevels)
                self._estimates |= {level: estimate, **{k: assessment.sublevels[k] for k in parts}}
        self._names = list(dict.fromkeys(level.name for level in self._estimates))
        self.setFixedHeight(_ROW_PX * (len(self._names) + 1))
        self.setVisible(assessment is not None)
        self.update()

    def format_risk_label(self, level: ModelLevel) -> str:
        """Return the label of the bar of `level`: a percentage, "positive" or "no model"."""
        assert self._assessment is not None
        if (estimate := self._estimates.get(level)) is None:
            return "no model"
        if self._is_positive(level):
            return "positive"
        return f"{format_percent(estimate.risk)} %" + "*" * is_unvalidated(self._assessment, level)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        index, text = int(event.position().y() // _ROW_PX) - 1, ""
        if self._assessment and 0 <= index < len(self._names):
            side = SCREEN_SIDES[event.position().x() > self.width() / 2]
            level = _get_row_level(self._names[index], side)
            estimate = self._estimates.get(level)
            if estimate and not self._is_positive(level):
                contours = " and ".join(map(str, sorted(level.contours)))
                name = level if level.name in _PARTS_OF_II else contours
                text = f"{name}: {format_estimate(estimate)}, mean and 95 % interval"
        self.setToolTip(format_tooltip(text))

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._assessment is None:
            return
        upper_bounds = [
            risk.high
            for level, risk in self._estimates.items()
            if level.name not in _PARTS_OF_II and not self._is_positive(level)
        ]
        axis_maximum = min(math.ceil(10 * max(0.2, 2 * self._threshold, *upper_bounds)) / 10, 1)
        with QPainter(self) as painter:
            font = painter.font()
            font.setPixelSize(11)
            painter.setFont(font)
            for side in Side:
                self._paint_side(painter, side, axis_maximum)
            for index, name in enumerate(self._names, start=1):
                painter.setPen(QColor(theme.MUTED if name in _PARTS_OF_II else theme.TEXT))
                row_rect = QRectF(0, index * _ROW_PX, self.width(), _ROW_PX)
                painter.drawText(row_rect, _Align.AlignCenter, name)

    def _is_positive(self, level: ModelLevel) -> bool:
        assert self._assessment is not None
        if level.name in _PARTS_OF_II:
            return False
        is_ipsilateral = level.side is None or self._assessment.tumour.is_ipsilateral(level.side)
        positive_levels = (
            level.contours | level.extension_contours
        ) & self._assessment.findings.positive
        return any(positive_level.side or is_ipsilateral for positive_level in positive_levels)

    def _paint_side(self, painter: QPainter, side: Side, axis_maximum: float) -> None:
        assert self._assessment is not None
        centre_x, sign = self.width() / 2, -1 if side is Side.RIGHT else 1
        length = centre_x - _NAME_PX / 2 - _VALUE_PX
        alignment = (
            _Align.AlignLeft if side is Side.RIGHT else _Align.AlignRight
        ) | _Align.AlignVCenter

        def risk_to_x(risk: float) -> float:
            return centre_x + sign * (_NAME_PX / 2 + length * min(risk / axis_maximum, 1))

        def compute_bar_rect(top: float, risk: float) -> QRectF:
            return QRectF(
                risk_to_x(0), top + 2, risk_to_x(risk) - risk_to_x(0), _ROW_PX - 4
            ).normalized()

        base_colour, text_colour = QColor(theme.BASE), QColor(theme.TEXT)
        for index, name in enumerate(self._names, start=1):
            level, top = _get_row_level(name, side), index * _ROW_PX
            painter.fillRect(compute_bar_rect(top, 1), base_colour)
            painter.setPen(text_colour)
            if self._is_positive(level):
                painter.fillRect(compute_bar_rect(top, 1), QColor(*POSITIVE))
            elif estimate := self._estimates.get(level):
                painter.fillRect(
                    compute_bar_rect(top, estimate.risk), QColor(*get_risk_colour(estimate.risk))
                )
                low, high, y = risk_to_x(estimate.low), risk_to_x(estimate.high), top + _ROW_PX // 2
                caps = [QLineF(end, y - 2, end, y + 2) for end in (low, high)]
                for pen in _INTERVAL_PENS:
                    painter.setPen(pen)
                    painter.drawLines([QLineF(low, y, high, y), *caps])
            painter.drawText(
                QRectF(0, top, self.width(), _ROW_PX), alignment, self.format_risk_label(level)
            )

        painter.setPen(QColor(theme.MUTED))
        painter.drawText(QRectF(0, 0, self.width(), _ROW_PX), alignment, side.name.capitalize())
        for risk, colour in ((axis_maximum, theme.MUTED), (self._threshold, theme.WARNING)):
            painter.setPen(QColor(colour))
            label_rect = QRectF(risk_to_x(risk) - 22, 0, 44, _ROW_PX)
            painter.drawText(label_rect, _Align.AlignCenter, f"{100 * risk:g} %")
        painter.setPen(QPen(QColor(theme.WARNING), 1, Qt.PenStyle.DotLine))
        painter.drawLine(
            QLineF(risk_to_x(self._threshold), _ROW_PX, risk_to_x(self._threshold), self.height())
        )
