"""Non-modal notifications above the slice views, displayed until they are dismissed."""

from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QToolButton, QWidget

from lymphplanner.ui.icons import load_icon
from lymphplanner.ui.layouts import create_column, create_row
from lymphplanner.ui.widgets import create_button, create_label

NotificationActions = Mapping[str, Callable[[], Any]]


class Notification(QFrame):
    def __init__(
        self, text: str, actions: NotificationActions, dismiss: Callable[[], None], kind: str
    ) -> None:
        super().__init__()
        self.setProperty("kind", kind)
        self.text = create_label(text, wrap=True)
        self.text.setMinimumWidth(100)
        self.buttons = {
            name: create_button(name, callback, "choice") for name, callback in actions.items()
        }
        self.dismiss = QToolButton()
        self.dismiss.setIcon(load_icon("close"))
        self.dismiss.setToolTip("Dismiss")
        self.dismiss.setAccessibleName("Dismiss")
        self.dismiss.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.dismiss.clicked.connect(lambda: dismiss())
        layout = create_row(self.text, *self.buttons.values(), self.dismiss)
        layout.setContentsMargins(8, 3, 3, 3)
        layout.setStretch(0, 1)
        self.setLayout(layout)


class NotificationArea(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.by_key: dict[str, Notification] = {}
        self._persistent_keys: set[str] = set()
        self._layout = create_column(spacing=1)
        self.setLayout(self._layout)

    def show_notification(
        self,
        key: str,
        text: str,
        actions: NotificationActions | None = None,
        *,
        warning: bool = True,
        persistent: bool = False,
    ) -> Notification:
        """Show `text`, replacing any notification with the same `key`.

        `actions` maps button texts to callbacks. Unless `persistent` is true, the notification is
        removed when the open case changes.
        """
        self.remove_notification(key)
        kind = "notice" if warning else "news"
        self.by_key[key] = Notification(
            text, actions or {}, lambda: self.remove_notification(key), kind
        )
        self._layout.addWidget(self.by_key[key])
        self.by_key[key].show()
        if persistent:
            self._persistent_keys.add(key)
        return self.by_key[key]

    def remove_notification(self, key: str) -> None:
        if notification := self.by_key.pop(key, None):
            notification.hide()
            notification.deleteLater()

    def remove_case_notifications(self) -> None:
        for key in self.by_key.keys() - self._persistent_keys:
            self.remove_notification(key)
