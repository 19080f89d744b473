"""The arrangement of the four steps: one column, or with the last step under the slice views."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QObject, QSize, Qt
from PySide6.QtWidgets import QFrame, QScrollArea, QSizePolicy, QWidget

from lymphplanner.ui.layouts import STRETCH, create_column, wrap_layout

_MIN_SINGLE_COLUMN_HEIGHT_PX = 1000
"""The window height from which all four steps fit in one column."""
_MAX_FOOTER_HEIGHT_PX = 330


class StepArea(QScrollArea):
    """Shows `steps` from the top, and scrolls only if they do not fit."""

    def __init__(self, steps: Sequence[QWidget] = ()) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.column = create_column(*steps, STRETCH, spacing=0)
        self.setWidget(wrap_layout(self.column))

    def append_step(self, step: QWidget) -> None:
        self.column.insertWidget(self.column.count() - 1, step)


class StepFooter(StepArea):
    """Holds `step` while the window is too short for it to fit in `column_area`.

    The footer grows to fit `step` but shrinks only in `reset_height`, so that a note that comes
    and goes does not resize the slice views each time.
    """

    def __init__(self, step: QWidget, column_area: StepArea) -> None:
        super().__init__([step])
        self._step, self._column_area = step, column_area
        self._height_px = 0
        # Not a fixed height, which could push the window beyond the screen.
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Maximum)

    def sizeHint(self) -> QSize:
        return QSize(0, self._height_px)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, 0)

    def set_window_height(self, height_px: int, *, is_hidden: bool = False) -> None:
        area = self if height_px < _MIN_SINGLE_COLUMN_HEIGHT_PX else self._column_area
        if not area.isAncestorOf(self._step):
            area.append_step(self._step)
        self.setVisible(area is self and not is_hidden)

    def reset_height(self) -> None:
        self._height_px = 0
        self.updateGeometry()
        self.column.invalidate()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """`QScrollArea` installs this filter on its content widget."""
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize) and self.isVisible():
            self._fit_height()
        return super().eventFilter(watched, event)

    def _fit_height(self) -> None:
        required_px = min(
            max(self.column.totalHeightForWidth(self.width()), self.column.minimumSize().height()),
            _MAX_FOOTER_HEIGHT_PX,
        )
        if required_px > self._height_px:
            self._height_px = required_px
            self.updateGeometry()
