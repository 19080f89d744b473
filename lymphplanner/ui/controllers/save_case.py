"""Save and autosave the open case, and confirm before unsaved changes are discarded."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QWidget

from lymphplanner.errors import LymphPlannerError
from lymphplanner.storage.revisions import WriteConflictError
from lymphplanner.ui import preferences
from lymphplanner.ui.dialogs.base import MessageDialog
from lymphplanner.ui.dialogs.file_dialogs import choose_output_file
from lymphplanner.ui.formatting import format_patient, make_file_stem
from lymphplanner.ui.notifications import NotificationArea
from lymphplanner.ui.session import Session

if TYPE_CHECKING:
    from lymphplanner.planning.case import Case
    from lymphplanner.workflows.autosave import Autosave

AUTOSAVE_MS = 1500
Callback = Callable[[], Any]


class SaveController(QObject):
    def __init__(self, window: QWidget, session: Session, notices: NotificationArea) -> None:
        super().__init__(window)
        self._window, self._session, self._notices = window, session, notices
        self._autosave: Autosave | None = None
        self._deferred_callbacks: dict[str, Callback] = {}
        self._timer = QTimer(self, singleShot=True, interval=AUTOSAVE_MS)
        self._timer.timeout.connect(self.write_autosave)
        session.opened.connect(self._replace_autosave)
        session.changed.connect(self._schedule_autosave)
        session.jobs.changed.connect(self._run_deferred_callbacks)

    def save_case(self, callback: Callback | None = None) -> None:
        """Save the open case to its path, or ask for one. Call `callback` only on success."""
        case = self._session.open_case
        if case.path is None:
            self.save_case_as(callback)
        else:
            self._write_case(case, case.path, callback)

    def save_case_as(self, callback: Callback | None = None) -> None:
        """Ask for a path and save the open case there. Call `callback` only on success."""
        from lymphplanner.planning.case_file.schemas import SUFFIX

        case = self._session.open_case
        name = make_file_stem(case) + SUFFIX
        choose_output_file(
            self._window,
            "Save the case",
            "cases",
            name,
            lambda path: self._write_case(case, path, callback),
        )

    def confirm_close(self, callback: Callback) -> None:
        """Call `callback` once the case is saved or its changes are discarded, and never on
        cancel.
        """
        case = self._session.case
        if self._session.jobs.is_writing:
            self._deferred_callbacks["leave"] = lambda: self.confirm_close(callback)
        elif case is None or not case.is_modified:
            callback()
        else:
            choices = {
                "Save": lambda: self.save_case(lambda: self.confirm_close(callback)),
                "Discard": callback,
            }
            heading = f"Save the case of {format_patient(case.ct.patient)}?"
            MessageDialog(
                self._window, heading, "It has changes that are not saved.", choices
            ).open()

    def write_autosave(self, callback: Callback | None = None) -> None:
        """Write the autosave in a background job. Call `callback` only on success."""
        if (autosave := self._autosave) is not None:
            self._session.jobs.start_job(
                "",
                lambda _: autosave.write_if_modified(),
                lambda _: callback and callback(),
                on_error=self._report_autosave_failure,
                writes_files=True,
            )

    def _write_case(self, case: Case, path: Path, callback: Callback | None) -> None:
        def on_success(_: None) -> None:
            preferences.add_recent_path(path)
            self._session.show_message(f"Saved as {path.name}.")
            self._session.changed.emit()
            self.write_autosave(callback)

        def report_failure(error: Exception) -> None:
            if not isinstance(error, WriteConflictError):
                self._session.jobs.report_error(error)
                return
            choices = {
                "Continue in the copy": lambda: self._write_case(case, error.copy_path, callback),
                "Save as…": lambda: self.save_case_as(callback),
            }
            MessageDialog(self._window, error.cause, f"{error.advice}\n\n{path}", choices).open()

        if (
            self._session.jobs.is_writing
        ):  # Serialise saves, so that the newest state is written last.
            self._deferred_callbacks[f"save {path}"] = lambda: self._write_case(
                case, path, callback
            )
        else:
            self._session.jobs.start_job(
                "Saving",
                lambda _: case.save(path),
                on_success,
                on_error=report_failure,
                writes_files=True,
            )

    def _replace_autosave(self) -> None:
        from lymphplanner.workflows.autosave import Autosave

        self._timer.stop()
        if self._autosave is not None:
            self._autosave.close_and_delete()
        self._autosave = Autosave(self._session.case) if self._session.case else None

    def _schedule_autosave(self) -> None:
        """Start the timer unless it is active, so that continuous editing does not postpone it."""
        if self._autosave is not None and not self._timer.isActive():
            self._timer.start()

    def _run_deferred_callbacks(self) -> None:
        while self._deferred_callbacks and not self._session.jobs.is_writing:
            self._deferred_callbacks.pop(next(iter(self._deferred_callbacks)))()

    def _report_autosave_failure(self, error: Exception) -> None:
        if isinstance(error, LymphPlannerError):
            self._notices.show_notification(
                "autosave", f"Autosave does not work, so save by hand. {error}"
            )
        else:
            self._session.jobs.failed.emit(error)
