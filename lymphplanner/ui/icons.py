"""Line icons, each an SVG path in a 20 x 20 square."""

from functools import cache

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from lymphplanner.ui import theme

_CIRCLE_PATH = "M3 10a7 7 0 1 0 14 0a7 7 0 1 0-14 0"
_EYE_PATH = "M2 10q8-10 16 0q-8 10-16 0M8 10a2 2 0 1 0 4 0a2 2 0 1 0-4 0"
_PATHS = {
    "open": "M2.5 16V4.5h5l2 2H16V9M2.5 16L5 9h13l-2.5 7z",
    "save": "M3.5 3.5H14L16.5 6v10.5h-13zM7 3.5V7h5V3.5M6.5 16.5V11h7v5.5",
    "undo": "M7 4L3 8l4 4M3 8h9a4 4 0 0 1 0 8H9",
    "redo": "M13 4l4 4l-4 4M17 8H8a4 4 0 0 0 0 8h3",
    "mark": _CIRCLE_PATH + "M10 6.5v7M6.5 10h7",
    "node": "M5.5 14.5C1.5 10.5 10.5 1.5 14.5 5.5S9.5 18.5 5.5 14.5zM10 10v.2",
    "crosshair": "M10 2v6M10 12v6M2 10h6M12 10h6",
    "brush": "M17 3l-8 6l2 2zM8 11q-3 0-3 3q0 2-2 3q7 1 7-4z",
    "eraser": "M8 16.5h9M3 12.5L11.5 4L17 9.5l-7 7H7zM7 8.5l5.5 5.5",
    "lasso": "M6 12.5C0 9 4 3.5 10.5 3.5S20 12 10 13q-5 0-5-2q2-2 3 2q0 3-3 4.5",
    "border": "M3 10h14M10 7.5V2M7.5 4.5L10 2l2.5 2.5M10 12.5V18M7.5 15.5L10 18l2.5-2.5",
    "ruler": "M2 14L14 2l4 4L6 18zM5 11l2 2M8 8l2 2M11 5l2 2",
    "interpolate": "M6 4h8M3 16h14M5 10h1.5M9.2 10h1.6M13.5 10H15",
    "copy up": "M3 17h14M3 3h14M10 14V6.5M7 9.5l3-3l3 3",
    "copy down": "M3 17h14M3 3h14M10 6v7.5M7 10.5l3 3l3-3",
    "smooth": "M2 13C6 1 9 7 10 10s4 9 8-3",
    "margin": _CIRCLE_PATH + "M7 10a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "more": "M4 10h.5M9.75 10h.5M15.5 10h.5",
    "shown": _EYE_PATH,
    "hidden": "M2 9q8 8 16 0M5 11.5L3.5 14M10 13v3M15 11.5l1.5 2.5",
    "reviewed": "M4 10.5l4 4l8-9",
    "draft": "M5 10a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
    "warning": "M10 3l8 14H2zM10 8v4M10 14.4v.2",
    "stop": _CIRCLE_PATH + "M7.5 7.5l5 5M12.5 7.5l-5 5",
    "note": _CIRCLE_PATH + "M10 9.5v4M10 6.5v.2",
    "locked": "M5 9h10v8H5zM7 9V6a3 3 0 0 1 6 0v3",
    "close": "M5.5 5.5l9 9M14.5 5.5l-9 9",
    "logo": "M7 2q1 9-5 13v3h16v-3q-6-4-5-13M10 6v.3M10 10v.3M10 14v.3",
}
_RENDER_SIZE_PX = 80


@cache
def load_icon(name: str, colour: str = theme.TEXT) -> QIcon:
    result = QIcon(_render_pixmap(name, colour))
    result.addPixmap(_render_pixmap(name, theme.DISABLED), QIcon.Mode.Disabled)
    return result


def _render_pixmap(name: str, colour: str) -> QPixmap:
    svg = (
        f'<svg viewBox="0 0 20 20"><path d="{_PATHS[name]}" fill="none" stroke="{colour}"'
        ' stroke-width="1.5" stroke-linecap="round" stroke-linejoin="round"/></svg>'
    )
    pixmap = QPixmap(_RENDER_SIZE_PX, _RENDER_SIZE_PX)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        QSvgRenderer(svg.encode()).render(painter)
    return pixmap
