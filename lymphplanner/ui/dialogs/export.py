"""The export dialog: summary of the selection, check results and destination."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QFormLayout,
    QLineEdit,
    QListWidgetItem,
    QWidget,
)

from lymphplanner.errors import InputError
from lymphplanner.planning.checks.check import Check, Severity
from lymphplanner.planning.checks.runner import run_checks
from lymphplanner.planning.undo.changes import Change
from lymphplanner.settings import Peer, Settings
from lymphplanner.ui import preferences, theme
from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.dialogs.file_dialogs import choose_directory
from lymphplanner.ui.formatting import SCREEN_SIDES, format_level_names, format_patient
from lymphplanner.ui.icons import load_icon
from lymphplanner.ui.layouts import create_row
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import (
    ValueComboBox,
    create_button,
    create_check_box,
    create_label,
    create_wrapping_list,
    format_tooltip,
)
from lymphplanner.workflows.export_scope import ExportScope, apply_export_scope, find_export_scope

_SEVERITY_ICONS = {
    Severity.STOP: ("stop", theme.DANGER),
    Severity.WARNING: ("warning", theme.WARNING),
    Severity.NOTE: ("note", theme.MUTED),
}


@dataclass(frozen=True)
class ExportRequest:
    output_directory: Path
    write_report: bool
    peer: Peer | None


class ExportDialog(CaseDialog):
    def __init__(
        self,
        session: Session,
        parent: QWidget,
        settings: Settings,
        callback: Callable[[ExportRequest], None],
    ) -> None:
        super().__init__(session, parent, "Export", 660, 470)
        case, self._on_accepted = self.case, callback
        self._check_runner = self.create_job_runner(session.jobs)
        self.checks = create_wrapping_list(16)
        self.reviewed = create_check_box("I have reviewed the treated levels")
        self.reviewer = QLineEdit(
            case.state.reviewer or preferences.read_preference("reviewer", ""), maxLength=64
        )
        self.reviewer.setPlaceholderText("Your name")
        self.scope = ValueComboBox(
            "As chosen in the structure list", {s.value: s for s in ExportScope}
        )
        self.scope.setAccessibleName("Structures to export")
        self.report = create_check_box(
            "PDF report", checked=preferences.read_preference("report", True)
        )
        self.directory_field = QLineEdit(str(preferences.get_export_directory()))
        self.peer = ValueComboBox(
            "Send to", {"Nowhere": None, **{p.name: p for p in settings.peers}}
        ).set_value(None)
        browse = create_button(
            "Browse…", lambda: choose_directory(self, "Export to", "browse", self._set_directory)
        )

        summary, form = QFormLayout(verticalSpacing=3), QFormLayout()
        summary.addRow(
            create_label("Stated", "muted"),
            create_label("; ".join(case.clinical.format_summary()), wrap=True),
        )
        for side in (*SCREEN_SIDES, None):
            if (names := format_level_names(case.snapshot().treated_levels, side)) or side:
                heading = f"Treated, {side.name.lower() if side else 'midline'}"
                summary.addRow(
                    create_label(heading, "muted"),
                    create_label(names or "none", "strong", wrap=True),
                )
        form.addRow("Review", create_row(self.reviewed, self.reviewer))
        form.addRow("Include", create_row(self.scope, self.report, None, spacing=14))
        form.addRow("Folder", create_row(self.directory_field, browse))
        if settings.peers:
            form.addRow("Send to", self.peer)
        self.create_layout(
            create_label(format_patient(case.ct.patient), "heading", wrap=True),
            summary,
            self.checks,
            form,
            create_label(
                "The structure set is marked UNAPPROVED: approve it in the planning system.",
                "small",
            ),
            buttons={"Export": self._submit_request},
        )
        self.reviewed.clicked.connect(
            lambda checked: case.set_reviewed(self._get_treated_names(), checked)
        )
        self.scope.value_selected.connect(partial(apply_export_scope, case))
        self.checks.itemDoubleClicked.connect(self._reveal_structure)
        session.subscribe_to_changes(self, ~Change.VISIBILITY, self._request_checks)
        self._request_checks()

    def _set_directory(self, directory: Path) -> None:
        self.directory_field.setText(str(directory))

    def _get_treated_names(self) -> list[str]:
        return [
            name
            for name, structure in self.case.structures.items()
            if structure.level in self.case.selected
        ]

    def _request_checks(self) -> None:
        if self.is_closed:
            return
        structures, treated = self.case.structures, self._get_treated_names()
        self.reviewed.setEnabled(bool(treated))
        self.reviewed.setChecked(bool(treated) and all(structures[n].reviewed for n in treated))
        self.scope.set_value(find_export_scope(self.case))
        snapshot = self.case.snapshot()
        self.buttons["Export"].setEnabled(False)
        if not self.checks.count():
            self.checks.addItem("Checking…")
        self._check_runner.submit_job(lambda _: run_checks(snapshot), self._show_checks)

    def _show_checks(self, checks: tuple[Check, ...]) -> None:
        self.checks.clear()
        for check in checks:
            item = QListWidgetItem(
                load_icon(*_SEVERITY_ICONS[check.severity]), check.message, self.checks
            )
            item.setData(Qt.ItemDataRole.UserRole, check.structure)
            item.setToolTip(
                format_tooltip("Double-click to look at it." if check.structure else "")
            )
        if all(check.severity is Severity.NOTE for check in checks):
            self.checks.insertItem(
                0, QListWidgetItem(load_icon("reviewed", theme.GOOD), "All checks pass.")
            )
        self.buttons["Export"].setEnabled(all(c.severity is not Severity.STOP for c in checks))

    def _reveal_structure(self, item: QListWidgetItem) -> None:
        if name := item.data(Qt.ItemDataRole.UserRole):
            self.session.activate_structure(name, reveal=True)
            self.reject()

    def _submit_request(self) -> None:
        directory, name = (
            Path(self.directory_field.text().strip()).expanduser(),
            self.reviewer.text().strip(),
        )
        if not directory.is_absolute():
            raise InputError("Give the full path of the folder to export to.")
        if any(structure.reviewed for structure in self.case.structures.values()):
            self.case.set_reviewer(name)
        preferences.write_preference("reviewer", name)
        preferences.write_preference("report", self.report.isChecked())
        preferences.write_preference("folders/export", str(directory))
        self.accept()
        self._on_accepted(ExportRequest(directory, self.report.isChecked(), self.peer.value))
