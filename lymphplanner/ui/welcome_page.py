"""The page that is displayed while no case is open."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QLabel, QPushButton, QWidget

from lymphplanner.ui import preferences, theme
from lymphplanner.ui.icons import load_icon
from lymphplanner.ui.layouts import STRETCH, create_column, create_row
from lymphplanner.ui.panels.step_panel import clear_layout
from lymphplanner.ui.widgets import create_button, create_label


class WelcomePage(QWidget):
    def __init__(self, actions: Mapping[str, QAction], open_path: Callable[[Path], Any]) -> None:
        super().__init__()
        self._open_path = open_path
        self._recent_layout = create_column(spacing=4)
        self.recent_buttons: list[QPushButton] = []
        self.buttons = {
            text: create_button(text, action.trigger, "" if index else "primary")
            for index, (text, action) in enumerate(actions.items())
        }
        texts = (
            QLabel(pixmap=load_icon("logo", theme.ACCENT).pixmap(72, 72)),
            create_label("Drop a planning CT here", "title"),
            create_label("A DICOM folder, a zip of one, or a saved case.", "muted"),
            create_label("The neck levels are drawn as soon as it opens.", "muted"),
        )
        for text in texts:
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        buttons = create_row(STRETCH, *self.buttons.values(), STRETCH, spacing=10, margin=18)
        self.setLayout(
            create_column(STRETCH, *texts, buttons, self._recent_layout, STRETCH, spacing=8)
        )

    def showEvent(self, event: QShowEvent) -> None:
        clear_layout(self._recent_layout)
        self.recent_buttons = [
            create_button(str(path), partial(self._open_path, path), "link", "A recent case")
            for path in preferences.get_recent_paths()
        ]
        for button in self.recent_buttons:
            self._recent_layout.addWidget(button, alignment=Qt.AlignmentFlag.AlignCenter)
