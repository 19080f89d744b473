"""The menu of recently opened cases."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QMenu, QWidget

from lymphplanner.ui import preferences
from lymphplanner.ui.widgets import escape_mnemonics


class RecentMenu(QMenu):
    """Lists the recent paths each time it opens, and passes the chosen one to `open_path`."""

    def __init__(self, parent: QWidget, open_path: Callable[[Path], Any]) -> None:
        super().__init__("Recent cases", parent)
        self._open_path = open_path
        self.aboutToShow.connect(self._update_actions)

    def _update_actions(self) -> None:
        self.clear()
        paths = preferences.get_recent_paths()
        for path in paths:
            self.addAction(escape_mnemonics(str(path)), partial(self._open_path, path))
        self.addSeparator()
        self.addAction("Clear this list", preferences.clear_recent_paths).setEnabled(bool(paths))
