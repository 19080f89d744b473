"""Dialog base classes, and the message and error dialogs."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QDialog,
    QPushButton,
    QWidget,
)

from lymphplanner.errors import LymphPlannerError
from lymphplanner.memory import convert_memory_error
from lymphplanner.ui import crash_log
from lymphplanner.ui.jobs import JobManager
from lymphplanner.ui.latest_job import LatestJobRunner
from lymphplanner.ui.layouts import STRETCH, LayoutItem, create_column, create_row
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import create_button, create_label, set_text_or_hide


class Dialog(QDialog):
    """A dialog that is shown with `open` and deleted when it closes."""

    def __init__(self, parent: QWidget, title: str, width: int = 460, height: int = 0) -> None:
        super().__init__(parent.window())
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        # A click then moves the focus out of a spin box, which commits its text.
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.buttons: dict[str, QPushButton] = {}
        self.error_label = create_label(kind="danger", wrap=True)
        self.error_label.hide()
        self._size = width, height
        self.is_closed = False
        """True between closing and deletion, when queued callbacks can still arrive."""

    def done(self, result: int) -> None:
        self.is_closed = True
        super().done(result)

    def create_layout(
        self,
        *body: LayoutItem,
        buttons: Mapping[str, Callable[[], Any]] | None = None,
        close_text: str = "Cancel",
    ) -> None:
        """Arrange `body` above `buttons` and a close button. The first button is the default."""
        for text, on_clicked in (buttons or {}).items():
            kind = "" if self.buttons else "primary"
            self.buttons[text] = create_button(
                text, partial(self.call_with_error_handling, on_clicked), kind
            )
        self.buttons[close_text] = create_button(close_text, self.reject)
        next(iter(self.buttons.values())).setDefault(True)
        footer = create_row(STRETCH, *self.buttons.values())
        layout = create_column(*body, self.error_label, footer, spacing=10, margin=16)
        self.setLayout(layout)
        width, height = self._size
        self.resize(
            width,
            max(height, layout.totalHeightForWidth(width), 0) or layout.totalSizeHint().height(),
        )

    def create_job_runner(self, jobs: JobManager) -> LatestJobRunner:
        """Return a runner that reports errors in this dialog and is cancelled when it closes."""
        runner = LatestJobRunner(jobs, self.display_error)
        self.finished.connect(lambda: runner.cancel_request())
        return runner

    def call_with_error_handling(self, callback: Callable[[], Any]) -> None:
        """Invoke `callback`, and display a `LymphPlannerError` that it raises in the error
        label.
        """
        set_text_or_hide(self.error_label, "")
        try:
            callback()
        except LymphPlannerError as error:
            self.display_error(error)

    def display_error(self, error: Exception) -> None:
        if isinstance(error, LymphPlannerError):
            set_text_or_hide(self.error_label, str(error))
        else:
            show_error(self, error)


class CaseDialog(Dialog):
    """A dialog bound to the open case. It is rejected when that case is closed or replaced."""

    def __init__(
        self, session: Session, parent: QWidget, title: str, width: int = 460, height: int = 0
    ) -> None:
        super().__init__(parent, title, width, height)
        self.session, self.case = session, session.open_case
        session.opened.connect(self.reject)


class MessageDialog(Dialog):
    """A message box. Each button in `choices` accepts the dialog and then invokes its callback."""

    def __init__(
        self,
        parent: QWidget,
        heading: str,
        text: str,
        choices: Mapping[str, Callable[[], Any]] | None = None,
    ) -> None:
        super().__init__(parent, "LymphPlanner", 500)
        self.heading, self.text = (
            create_label(heading, "heading", wrap=True),
            create_label(text, wrap=True),
        )
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        buttons = {
            name: partial(self._accept_and_call, callback)
            for name, callback in (choices or {}).items()
        }
        self.create_layout(
            self.heading, self.text, buttons=buttons, close_text="Cancel" if choices else "Close"
        )

    def _accept_and_call(self, callback: Callable[[], Any]) -> None:
        self.accept()
        callback()


def show_error(parent: QWidget, error: BaseException) -> None:
    error = convert_memory_error(error)
    if isinstance(error, LymphPlannerError):
        heading, _, details = error.cause.partition("\n")
        text = "\n\n".join(filter(None, (details, error.advice, str(error.path or ""))))
    else:
        log_path = crash_log.log_exception(error)
        heading = "Something went wrong inside LymphPlanner."
        text = "Your case is still open. Check the result of your last step, and save your work."
        text += (
            f"\n\nThe place of the error is in {log_path}, with no patient data."
            if log_path
            else ""
        )
    # Suppress duplicates: an exception in a paint or timer handler recurs.
    dialogs = parent.window().findChildren(MessageDialog)
    if not any(
        dialog.isVisible() and (dialog.heading.text(), dialog.text.text()) == (heading, text)
        for dialog in dialogs
    ):
        MessageDialog(parent, heading, text).open()
