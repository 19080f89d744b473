"""Export the RTSTRUCT and the report in background jobs, and send the RTSTRUCT to a peer."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from lymphplanner.progress import Progress
from lymphplanner.ui.dialogs.file_dialogs import choose_output_file
from lymphplanner.ui.formatting import make_file_stem
from lymphplanner.ui.notifications import NotificationArea
from lymphplanner.ui.session import Session

if TYPE_CHECKING:
    from lymphplanner.planning.export import ExportResult
    from lymphplanner.planning.snapshot import CaseSnapshot
    from lymphplanner.planning.state import CaseState
    from lymphplanner.settings import Peer
    from lymphplanner.ui.dialogs.export import ExportRequest


class ExportController:
    def __init__(self, window: QWidget, session: Session, notices: NotificationArea) -> None:
        self._window, self._session, self._notices = window, session, notices
        self._exported_state: CaseState | None = None
        session.opened.connect(self._clear_exported_state)
        session.changed.connect(self._warn_if_export_outdated)

    def open_export_dialog(self) -> None:
        from lymphplanner.settings import load_settings
        from lymphplanner.ui.dialogs.export import ExportDialog

        ExportDialog(
            self._session, self._window, load_settings(), self._export_structure_set
        ).open()

    def save_report(self) -> None:
        snapshot = self._session.open_case.snapshot()
        name = f"{make_file_stem(snapshot)}.pdf"
        choose_output_file(
            self._window, "Save the report", "reports", name, partial(self._write_report, snapshot)
        )

    def _export_structure_set(self, request: ExportRequest) -> None:
        case = self._session.open_case
        snapshot = case.snapshot()

        def run_task(progress: Progress) -> tuple[Path, ExportResult]:
            from lymphplanner.workflows.export import export_with_unique_name

            return export_with_unique_name(
                case, snapshot, request.output_directory, make_file_stem(snapshot), progress
            )

        def on_success(written: tuple[Path, ExportResult]) -> None:
            path, exported = written
            text = f"Exported {len(exported.names)} structures as {path.name}, and read them back."
            if exported.warnings:
                self._notices.show_notification("export warnings", " ".join(exported.warnings))
            self._notices.show_notification(
                "export",
                text,
                {"Show folder": partial(_open_in_desktop, path.parent)},
                warning=False,
            )
            self._exported_state = snapshot.state
            self._warn_if_export_outdated()
            if request.write_report:
                self._write_report(snapshot, path.with_suffix(".pdf"))
            if request.peer:
                self._send_structure_set(path, request.peer)

        self._session.jobs.start_job("Exporting", run_task, on_success, writes_files=True)

    def _write_report(self, snapshot: CaseSnapshot, path: Path) -> None:
        def run_task(_: Progress) -> None:
            from lymphplanner.reports.plan_report import write_report

            write_report(path, snapshot)

        def on_success(_: None) -> None:
            text = f"The report is in {path.name}."
            self._notices.show_notification(
                "report", text, {"Open": partial(_open_in_desktop, path)}, warning=False
            )

        self._session.jobs.start_job("Writing the report", run_task, on_success, writes_files=True)

    def _send_structure_set(self, path: Path, peer: Peer) -> None:
        case = self._session.open_case

        def run_task(progress: Progress) -> tuple[str, ...]:
            from lymphplanner.workflows.export import send_structure_set

            return send_structure_set(case, path, peer, progress)

        def on_success(warnings: tuple[str, ...]) -> None:
            text = " ".join((f"{peer.name} has stored the structure set.", *warnings))
            self._notices.show_notification("send", text, warning=bool(warnings))

        def on_error(error: Exception) -> None:
            retry_action = {"Try again": partial(self._send_structure_set, path, peer)}
            self._notices.show_notification(
                "send", f"{peer.name} did not receive the structure set.", retry_action
            )
            self._session.jobs.report_error(error)

        self._notices.remove_notification("send")
        self._session.jobs.start_job(
            f"Sending to {peer.name}", run_task, on_success, on_error=on_error, writes_files=True
        )

    def _clear_exported_state(self) -> None:
        self._exported_state = None

    def _warn_if_export_outdated(self) -> None:
        case = self._session.case
        if case and self._exported_state and case.state.find_changed_fields(self._exported_state):
            self._exported_state = None
            self._notices.remove_notification("report")
            self._notices.show_notification("export", "The case has changed since it was exported.")


def _open_in_desktop(path: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))
