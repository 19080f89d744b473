"""The Commissioning menu, the self-test action and the sign-off indicator in the status bar."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QFileSystemWatcher
from PySide6.QtWidgets import QMenu, QWidget

from lymphplanner.planning.undo.changes import Change
from lymphplanner.progress import Progress
from lymphplanner.ui import theme
from lymphplanner.ui.latest_job import LatestJobRunner
from lymphplanner.ui.menus import Menus
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import create_action, create_button, format_tooltip

if TYPE_CHECKING:
    from lymphplanner.planning.sign_off import SignOffStatus


class CommissioningMenu(QMenu):
    def __init__(self, window: QWidget, session: Session, menus: Menus) -> None:
        super().__init__("&Commissioning", window)
        self._window, self._session = window, session
        self._runner = LatestJobRunner(session.jobs, lambda _: self._show_status(None))
        self._status_inputs: object = None
        self.sign_off_status: SignOffStatus | None = None
        """The status of the open case, else of the installation. None without a sign-off file."""
        for menu, text, callback in (
            (self, "Evaluate on your contours…", self._open_evaluation_dialog),
            (self, "Sign off the protocol and models…", self._open_sign_off_dialog),
            (menus.help, "Test this installation", self._run_selftest),
        ):
            menus.actions[text] = create_action(window, text, callback)
            menu.addAction(menus.actions[text])
        self.status_button = create_button("", self._open_sign_off_dialog, "link")
        self._show_status(None)
        self._session.subscribe_to_changes(
            self, Change.POLICY | Change.STRUCTURES, self._update_if_inputs_changed
        )
        self._watcher = QFileSystemWatcher(self)
        for changed in (self._watcher.fileChanged, self._watcher.directoryChanged):
            changed.connect(lambda _: self.update_status())

    def update_status(self) -> None:
        """Recompute the sign-off status in the background. It reads "Not commissioned"
        meanwhile.
        """
        case = self._session.case
        inputs = case.policy if case else None, case.state.segmentation_model if case else None
        self._status_inputs = inputs

        def run_task(_: Progress) -> tuple[SignOffStatus | None, list[Path]]:
            from lymphplanner.settings import get_sign_off_path

            if not get_sign_off_path().exists():
                return None, []
            from lymphplanner.planning.policy import Policy
            from lymphplanner.planning.sign_off import list_signed_paths, standing

            return standing(inputs[0] or Policy.load(), inputs[1]), list_signed_paths()

        def on_success(result: tuple[SignOffStatus | None, list[Path]]) -> None:
            self._show_status(result[0])
            for path in result[1]:  # Qt stops watching a file that was replaced.
                self._watcher.addPath(str(path))

        self._show_status(None)
        self._runner.submit_job(run_task, on_success)

    def _update_if_inputs_changed(self) -> None:
        case = self._session.case
        if self._status_inputs != (
            (case.policy, case.state.segmentation_model) if case else (None, None)
        ):
            self.update_status()

    def _show_status(self, status: SignOffStatus | None) -> None:
        self.sign_off_status = status
        signed = bool(status and status.is_commissioned)
        self.status_button.setText("Commissioned" if signed else "Not commissioned")
        self.status_button.setStyleSheet(
            f"QPushButton {{ color: {theme.MUTED if signed else theme.WARNING} }}"
        )
        self.status_button.setToolTip(
            format_tooltip(str(status or "Nobody has signed off the protocol and models."))
        )

    def _open_evaluation_dialog(self) -> None:
        from lymphplanner.ui.commissioning.evaluate_dialogs import EvaluateDialog

        EvaluateDialog(self._session, self._window).open()

    def _open_sign_off_dialog(self) -> None:
        from lymphplanner.ui.commissioning.sign_off_dialog import (
            SignOffDialog,
            load_installation_status,
        )

        def open_dialog(result: SignOffStatus) -> None:
            dialog = SignOffDialog(self._window, result, self.sign_off_status)
            dialog.accepted.connect(self.update_status)
            dialog.open()

        self._session.jobs.start_job("Reading the models", load_installation_status, open_dialog)

    def _run_selftest(self) -> None:
        from lymphplanner.ui.commissioning.selftest_dialog import start_selftest

        start_selftest(self._session.jobs, self._window)
