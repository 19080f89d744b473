"""Slice view overlays: direction letters, slice position, crosshair, slice gaps and legend."""

from functools import lru_cache

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QFont, QFontMetrics, QPainter, QPen, QPixmap

from lymphplanner.imaging.grid import Grid
from lymphplanner.ui import theme
from lymphplanner.ui.viewer.geometry import Plane
from lymphplanner.ui.viewer.state import Legend, ViewState
from lymphplanner.ui.viewer.tool import SliceViewport

_Align = Qt.AlignmentFlag
_EDGE_ALIGNMENTS = (
    _Align.AlignLeft | _Align.AlignVCenter,
    _Align.AlignRight | _Align.AlignVCenter,
    _Align.AlignTop | _Align.AlignHCenter,
    _Align.AlignBottom | _Align.AlignHCenter,
)
_CROSSHAIR_GAP_PX = 14


def paint_annotations(view: SliceViewport, state: ViewState, painter: QPainter) -> None:
    grid, area = state.reference_grid, QRectF(view.viewport().rect())
    assert grid is not None
    text_area = area.adjusted(8, 5, -8, -5)
    _paint_crosshair(painter, area, view.to_px(state.crosshair_lps))
    if view.plane is Plane.AXIAL:
        _paint_axial_labels(view, state, painter, text_area, grid)
    else:
        paint_label(painter, text_area, _Align.AlignTop, view.plane.name.capitalize(), theme.MUTED)
        for gap_z_mm in state.gaps_z_mm:
            bottom, top = (view.to_px((0, 0, z_mm)).y() for z_mm in gap_z_mm)
            band = QRectF(0, top, area.width(), bottom - top)
            painter.fillRect(band, QBrush(QColor(theme.WARNING), Qt.BrushStyle.BDiagPattern))
    font = painter.font()
    font.setBold(True)
    font.setPixelSize(15)
    painter.save()
    painter.setFont(font)
    for letter, edge in zip(view.plane.direction_letters, _EDGE_ALIGNMENTS, strict=True):
        paint_label(painter, text_area, edge, letter, theme.TEXT)
    painter.restore()


def paint_label(painter: QPainter, area: QRectF, alignment: _Align, text: str, colour: str) -> None:
    """Paint `text` within `area` on a translucent black background, for contrast against bone."""
    background = painter.boundingRect(area, alignment, text).adjusted(-3, 0, 3, 0)
    painter.fillRect(background, theme.apply_opacity(theme.CANVAS, 0.6))
    painter.setPen(QColor(colour))
    painter.drawText(area, alignment, text)


def _paint_axial_labels(
    view: SliceViewport, state: ViewState, painter: QPainter, text_area: QRectF, grid: Grid
) -> None:
    z_mm = grid.slice_positions_mm[view.slice_index]
    slice_text = f"Axial {view.slice_index + 1} / {len(grid.slice_positions_mm)}\nz {z_mm:.1f} mm"
    paint_label(painter, text_area, _Align.AlignTop, slice_text, theme.MUTED)
    window_level = view.image_layers[0].window_level if view.image_layers else state.window_level
    decimals = int(window_level.width <= 20)
    window = f"W {window_level.width:.{decimals}f}  L {window_level.level:.{decimals}f}"
    for layer in view.image_layers:
        if layer.caption:
            text = f"{layer.warning}\n{layer.caption}".strip()
            colour, corner = (
                theme.WARNING if layer.warning else theme.MUTED,
                _Align.AlignBottom | _Align.AlignRight,
            )
            paint_label(painter, text_area.adjusted(0, 0, 0, -20), corner, text, colour)
    paint_label(painter, text_area, _Align.AlignTop | _Align.AlignRight, window, theme.MUTED)
    for low, high in state.gaps_z_mm:
        if min(abs(z_mm - low), abs(z_mm - high)) < 0.01:
            gap = f"Slices are missing next to this one ({high - low:.1f} mm)"
            paint_label(
                painter, text_area.adjusted(0, 36, 0, 0), _EDGE_ALIGNMENTS[2], gap, theme.WARNING
            )
    if state.legend is not None and not any(layer.is_beside for layer in view.image_layers):
        _paint_legend(painter, text_area, state.legend)


def _paint_crosshair(painter: QPainter, area: QRectF, centre_px: QPointF) -> None:
    x, y, gap = centre_px.x(), centre_px.y(), _CROSSHAIR_GAP_PX
    painter.setPen(QPen(theme.apply_opacity(theme.ACCENT, 0.45), 0))
    painter.drawLines(
        [
            QLineF(-1, y, x - gap, y),
            QLineF(x + gap, y, area.right(), y),
            QLineF(x, -1, x, y - gap),
            QLineF(x, y + gap, x, area.bottom()),
        ]
    )


def _paint_legend(painter: QPainter, text_area: QRectF, legend: Legend) -> None:
    entries = tuple((colour.name(), text) for colour, text in legend.entries)
    scale = painter.device().devicePixelRatioF()
    pixmap = _render_legend(legend.title, entries, painter.font(), scale)
    top = text_area.bottom() + 2 - pixmap.deviceIndependentSize().height()
    painter.drawPixmap(QPointF(text_area.left() - 4, top), pixmap)


@lru_cache(4)
def _render_legend(
    title: str, entries: tuple[tuple[str, str], ...], font: QFont, scale: float
) -> QPixmap:
    metrics = QFontMetrics(font)
    line_height = metrics.height()
    texts = (title, *(f"      {text}" for _, text in entries))
    width, height = max(map(metrics.horizontalAdvance, texts)) + 8, line_height * len(texts) + 4
    pixmap = QPixmap(round(width * scale), round(height * scale))
    pixmap.setDevicePixelRatio(scale)
    pixmap.fill(theme.apply_opacity(theme.CANVAS, 0.6))
    with QPainter(pixmap) as painter:
        painter.setFont(font)
        painter.setPen(QColor(theme.MUTED))
        for row, text in enumerate(texts):
            painter.drawText(4, 2 + row * line_height + metrics.ascent(), text)
        for row, (colour, _) in enumerate(entries, start=1):
            painter.fillRect(4, row * line_height + 4, 12, line_height - 4, QColor(colour))
    return pixmap
