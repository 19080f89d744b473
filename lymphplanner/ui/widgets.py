"""Widget factories and reusable input controls."""

import html
from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import QEvent, QObject, QSize, Qt, QTimer, Signal
from PySide6.QtGui import (
    QAction,
    QColor,
    QFocusEvent,
    QFontDatabase,
    QIcon,
    QKeyEvent,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QPixmap,
)
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QLabel,
    QListWidget,
    QPlainTextEdit,
    QPushButton,
    QWidget,
)

from lymphplanner.ui.icons import load_icon
from lymphplanner.ui.layouts import create_row


def create_label(text: str = "", kind: str = "", *, wrap: bool = False) -> QLabel:
    """Create a plain-text label. `kind` selects a rule in the style sheet."""
    result = QLabel(text)
    result.setTextFormat(Qt.TextFormat.PlainText)
    result.setProperty("kind", kind)
    result.setWordWrap(wrap)
    return result


def create_monospace_edit(text: str = "", *, editable: bool = False) -> QPlainTextEdit:
    """Create a monospace text box, which is read-only unless `editable` is true."""
    result = QPlainTextEdit(text, readOnly=not editable)
    result.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    return result


def set_text_or_hide(label_widget: QLabel, text: str) -> None:
    """Set the text of `label_widget`, and hide it if `text` is empty."""
    label_widget.setText(text)
    label_widget.setVisible(bool(text))


def format_tooltip(text: str) -> str:
    """Escape `text` for a tooltip, which Qt would otherwise parse as rich text."""
    return text and "<p>" + html.escape(text).replace("\n", "<br>") + "</p>"


def escape_mnemonics(text: str) -> str:
    """Escape each ampersand in `text`, which Qt would otherwise treat as a mnemonic."""
    return text.replace("&", "&&")


def create_button(
    text: str, on_clicked: Callable[[], Any], kind: str = "", tooltip: str = ""
) -> QPushButton:
    result = QPushButton(escape_mnemonics(text))
    result.setProperty("kind", kind)
    result.setAutoDefault(False)
    result.setToolTip(format_tooltip(tooltip))
    # No focus on click, so that the arrow keys continue to change the slice.
    result.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    result.clicked.connect(lambda: on_clicked())
    return result


def create_check_box(text: str, checked: bool = False) -> QCheckBox:
    result = QCheckBox(text)
    result.setChecked(checked)
    result.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return result


def create_wrapping_list(icon_px: int) -> QListWidget:
    result = QListWidget()
    result.setIconSize(QSize(icon_px, icon_px))
    result.setWordWrap(True)
    result.setSpacing(2)
    result.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return result


def create_action(
    parent: QObject, text: str, on_triggered: Callable[[], Any], *keys: str, icon_name: str = ""
) -> QAction:
    result = QAction(load_icon(icon_name) if icon_name else QIcon(), text, parent)
    result.setShortcuts([QKeySequence(key) for key in keys])
    result.setToolTip(result.toolTip() + (f" ({keys[0]})" if keys else ""))
    result.triggered.connect(lambda: on_triggered())
    return result


class _SpinBox(QDoubleSpinBox):
    def wheelEvent(self, event: QEvent) -> None:
        event.ignore()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Release the focus on Enter, so that the arrow keys change the slice and not the value."""
        super().keyPressEvent(event)
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.clearFocus()

    def focusInEvent(self, event: QFocusEvent) -> None:
        """Select the whole text, so that typing replaces the value."""
        super().focusInEvent(event)
        QTimer.singleShot(0, self, self.selectAll)


def create_spin_box(
    value: float, minimum: float, maximum: float, unit: str, decimals: int = 0
) -> QDoubleSpinBox:
    box = _SpinBox()
    box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    box.setDecimals(decimals)
    box.setRange(minimum, maximum)
    box.setValue(value)
    box.setSuffix(f" {unit}" if unit else "")
    box.setKeyboardTracking(False)
    return box


def create_colour_icon(colour: QColor, size_px: int = 28) -> QIcon:
    pixmap = QPixmap(size_px, size_px)
    pixmap.fill(colour)
    result = QIcon(pixmap)
    result.addPixmap(pixmap, QIcon.Mode.Selected)
    return result


class SegmentedControl(QWidget):
    """A row of mutually exclusive toggle buttons. Initially none is checked and `value` is None."""

    value_selected = Signal(object)

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        super().__init__()
        self.value: Any = None
        self._options = options
        self.buttons = {text: self._create_option_button(name, text) for text in options}
        self.setLayout(create_row(*self.buttons.values(), spacing=2))

    def set_value(self, value: Any) -> None:
        self.value = value
        for text, option_button in self.buttons.items():
            option_button.setChecked(self._options[text] == value)

    def _create_option_button(self, name: str, text: str) -> QPushButton:
        def select_option() -> None:
            self.set_value(self._options[text])
            self.value_selected.emit(self.value)

        result = create_button(text, select_option, "choice")
        result.setCheckable(True)
        result.setAccessibleName(f"{name}: {text}")
        return result


class ValueComboBox(QComboBox):
    """A combo box of Python values. It ignores wheel events, to prevent accidental changes."""

    value_selected = Signal(object)

    def __init__(self, name: str, options: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self._values: list[Any] = []
        self.setAccessibleName(name)
        self.setPlaceholderText(name)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setMaxVisibleItems(32)
        self.set_options(options or {})
        self.activated.connect(lambda: self.value_selected.emit(self.value))

    @property
    def value(self) -> Any:
        """The selected value, or None."""
        return self._values[self.currentIndex()] if self.currentIndex() >= 0 else None

    def set_options(self, options: Mapping[str, Any]) -> None:
        self._values = list(options.values())
        if list(options) != [self.itemText(index) for index in range(self.count())]:
            self.clear()
            self.addItems(list(options))

    def set_value(self, value: Any) -> ValueComboBox:
        self.setCurrentIndex(self._values.index(value) if value in self._values else -1)
        return self

    def wheelEvent(self, event: QEvent) -> None:
        event.ignore()


class ElidedLabel(QLabel):
    """A single-line label that elides its text to the available width."""

    def __init__(self, kind: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("kind", kind)

    def minimumSizeHint(self) -> QSize:
        return QSize(20, self.fontMetrics().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(
            self.text(), Qt.TextElideMode.ElideMiddle, self.width()
        )
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment() | Qt.TextFlag.TextSingleLine, text)
