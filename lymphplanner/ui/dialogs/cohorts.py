"""Dialogs that fit or validate a risk model on an institution's cohort tables."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QImageReader, QPixmap
from PySide6.QtWidgets import (
    QFormLayout,
    QLabel,
    QLineEdit,
    QListWidget,
    QScrollArea,
    QTabWidget,
    QWidget,
)

from lymphplanner.errors import InputError
from lymphplanner.progress import Progress
from lymphplanner.risk.bundle import RiskModel
from lymphplanner.storage.atomic import validate_empty_directory
from lymphplanner.ui import preferences
from lymphplanner.ui.dialogs.base import Dialog
from lymphplanner.ui.dialogs.file_dialogs import choose_directory, choose_files
from lymphplanner.ui.layouts import STRETCH, create_column, create_row
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import (
    SegmentedControl,
    create_button,
    create_label,
    create_monospace_edit,
)

if TYPE_CHECKING:
    from lymphplanner.reports.risk_validation import ValidationReport

_TABLE_FILTER = "Tables (*.csv *.xlsx *.tsv *.txt);;All files (*)"
FIT, VALIDATE, CROSS_VALIDATE = "Fit a new model", "Check the model in use", "Cross-validate"
_TASK_DESCRIPTIONS = {
    FIT: "Fits the default kind of model to these patients, and draws its diagnostic plots.",
    VALIDATE: "Compares the risks of the model in use with these patients' pathology.",
    CROSS_VALIDATE: "Shows how well a model fitted to these patients predicts held-out ones.",
}
_PLOT_WIDTH_PX = 900


class CohortDialog(Dialog):
    def __init__(self, session: Session, parent: QWidget, task: str) -> None:
        super().__init__(parent, "Your own patients", 600)
        self._session, self._window = session, parent.window()
        self.task = SegmentedControl("Task", {text: text for text in _TASK_DESCRIPTIONS})
        self.task.set_value(task)
        description = create_label(_TASK_DESCRIPTIONS[task], "muted")
        self.task.value_selected.connect(
            lambda selected_task: description.setText(_TASK_DESCRIPTIONS[selected_task])
        )
        self.tables = QListWidget()
        self.tables.setMaximumHeight(90)
        self.directory_field = QLineEdit(
            str(preferences.get_last_directory("cohorts") / "risk-model")
        )
        add = create_button(
            "Add…",
            lambda: choose_files(
                self, "Cohorts", "cohorts", _TABLE_FILTER, self.add_tables, multiple=True
            ),
        )
        browse = create_button(
            "Browse…", lambda: choose_directory(self, "Results", "cohorts", self._set_directory)
        )
        form = QFormLayout()
        form.addRow(
            "Tables",
            create_row(
                self.tables, create_column(add, create_button("Clear", self.tables.clear), STRETCH)
            ),
        )
        form.addRow(
            "",
            create_label("lyDATA tables, or a CSV or xlsx file with one row a patient.", "small"),
        )
        form.addRow("Results", create_row(self.directory_field, browse))
        self.create_layout(self.task, description, form, buttons={"Start": self._start_task})

    def add_tables(self, paths: list[Path]) -> None:
        self.tables.addItems([str(path) for path in paths])

    def _set_directory(self, directory: Path) -> None:
        self.directory_field.setText(str(directory))

    def _start_task(self) -> None:
        paths = [Path(self.tables.item(index).text()) for index in range(self.tables.count())]
        if not paths or not self.directory_field.text().strip():
            raise InputError("Add at least one table, and name a folder for the results.")
        session, window, task = self._session, self._window, self.task.value
        directory = Path(self.directory_field.text().strip()).expanduser()
        validate_empty_directory(directory)
        current_model = session.case.policy.risk_model if session.case else None

        def run_task(progress: Progress) -> ValidationReport:
            from lymphplanner.planning.policy import Policy
            from lymphplanner.workflows.risk_fitting import fit_cohorts, validate_cohorts

            if task == FIT:
                return fit_cohorts(paths, directory, progress=progress)
            model = (current_model or Policy.load().risk_model) if task == VALIDATE else None
            return validate_cohorts(paths, directory, model=model, progress=progress)

        title = "Fitting a risk model" if task == FIT else "Validating"
        session.jobs.start_job(
            title,
            run_task,
            lambda outcome: OutcomeDialog(session, window, outcome, directory).open(),
        )
        self.accept()


class OutcomeDialog(Dialog):
    def __init__(
        self, session: Session, parent: QWidget, outcome: ValidationReport, directory: Path
    ) -> None:
        super().__init__(parent, "Results", _PLOT_WIDTH_PX + 60, 660)
        self._session, self._directory = session, directory
        self.summary = create_monospace_edit(outcome.format_text())
        self.tabs = QTabWidget()
        self.tabs.addTab(self.summary, "Summary")
        for stem in outcome.figures:
            self.tabs.addTab(QScrollArea(alignment=Qt.AlignmentFlag.AlignCenter), stem.capitalize())
        self.tabs.currentChanged.connect(self._load_plot)
        model = outcome.model
        buttons = (
            {"Use for this patient": lambda: self._use_risk_model(model)}
            if model and session.case
            else {}
        )
        self.create_layout(
            self.tabs,
            create_label(f"Saved in {directory}", "muted"),
            buttons=buttons,
            close_text="Close",
        )

    def _load_plot(self, index: int) -> None:
        area = self.tabs.widget(index)
        if isinstance(area, QScrollArea) and area.widget() is None:
            path = self._directory / f"{self.tabs.tabText(index).lower()}.png"
            pixmap = QPixmap.fromImage(QImageReader(str(path)).read())
            width = min(pixmap.width(), round(_PLOT_WIDTH_PX * self.devicePixelRatioF()))
            pixmap = pixmap.scaledToWidth(width, Qt.TransformationMode.SmoothTransformation)
            pixmap.setDevicePixelRatio(self.devicePixelRatioF())
            area.setWidget(QLabel(pixmap=pixmap))

    def _use_risk_model(self, model: RiskModel) -> None:
        self._session.run_command(lambda case: case.set_risk_model(model))
        self.accept()
