"""The three dialogs of an evaluation: directories, structure name mapping and results."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QFormLayout, QLayout, QLineEdit, QPlainTextEdit, QWidget

from lymphplanner.anatomy.regions import Region, parse_region
from lymphplanner.errors import InputError
from lymphplanner.progress import Progress
from lymphplanner.storage.atomic import validate_empty_directory
from lymphplanner.ui import preferences
from lymphplanner.ui.dialogs.base import Dialog
from lymphplanner.ui.dialogs.file_dialogs import choose_directory, choose_files
from lymphplanner.ui.layouts import create_row, wrap_layout
from lymphplanner.ui.session import Session
from lymphplanner.ui.tables import add_row, create_table
from lymphplanner.ui.widgets import SegmentedControl, ValueComboBox, create_button, create_label

if TYPE_CHECKING:
    from lymphplanner.commissioning.evaluation import CaseResult, Evaluation
    from lymphplanner.datasets.dataset import Dataset

IN_USE, BUNDLE, SECOND_SET = "The network in use", "Another network", "A second set of contours"
_DIRECTORY_KEY = "commissioning"


class EvaluateDialog(Dialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent, "Evaluate on your contours", 660)
        self._session, self._window = session, parent.window()
        self.dataset = QLineEdit(placeholderText="CTs with structure sets, or images with labels")
        self.tested = SegmentedControl(
            "Test", {text: text for text in (IN_USE, BUNDLE, SECOND_SET)}
        )
        self.other = QLineEdit()
        self.directory_field = QLineEdit(
            str(preferences.get_last_directory(_DIRECTORY_KEY) / "evaluation")
        )
        self._other_row = wrap_layout(self._create_browse_row(self.other, "What is tested"))
        form = QFormLayout()
        form.addRow("Your contours", self._create_browse_row(self.dataset, "Your contours"))
        form.addRow("Test", self.tested)
        form.addRow("Its folder", self._other_row)
        form.addRow("Results", self._create_browse_row(self.directory_field, "Results"))
        self.tested.value_selected.connect(
            lambda selected: self._other_row.setEnabled(selected != IN_USE)
        )
        self.tested.buttons[IN_USE].click()
        self.create_layout(form, buttons={"Next": self._open_datasets})

    def _create_browse_row(self, field: QLineEdit, title: str) -> QLayout:
        def browse_directory() -> None:
            choose_directory(self, title, _DIRECTORY_KEY, lambda path: field.setText(str(path)))

        return create_row(field, create_button("Browse…", browse_directory))

    def _open_datasets(self) -> None:
        kind = self.tested.value
        root, directory = (
            _parse_directory(self.dataset, "your contours"),
            _parse_directory(self.directory_field, "the results"),
        )
        other = None if kind == IN_USE else _parse_directory(self.other, "what is tested")
        validate_empty_directory(directory)

        def run_task(progress: Progress) -> tuple[Dataset, Dataset | Path | None]:
            from lymphplanner.datasets.dataset import open_dataset

            reference = open_dataset(root, progress)
            if other and kind == SECOND_SET:
                return reference, open_dataset(other, progress, like=reference)
            return reference, other

        def on_success(datasets: tuple[Dataset, Dataset | Path | None]) -> None:
            self.accept()
            NameMappingDialog(self._session, self._window, *datasets, directory).open()

        def on_error(error: Exception) -> None:
            self.buttons["Next"].setEnabled(True)
            self.display_error(error)

        self.buttons["Next"].setEnabled(False)
        jobs = self._session.jobs
        job = jobs.start_job("Listing the dataset", run_task, on_success, on_error=on_error)
        self.rejected.connect(lambda: jobs.cancel_jobs(job))


def _parse_directory(field: QLineEdit, description: str) -> Path:
    if not field.text().strip():
        raise InputError(f"Name the folder of {description}.")
    return Path(field.text().strip().strip('"')).expanduser()


class NameMappingDialog(Dialog):
    def __init__(
        self,
        session: Session,
        parent: QWidget,
        dataset: Dataset,
        tested: Dataset | Path | None,
        directory: Path,
    ) -> None:
        super().__init__(parent, "What the names mean", 620, 560)
        self._session, self._window = session, parent.window()
        self._dataset, self._tested, self._output_directory = dataset, tested, directory
        second = {} if tested is None or isinstance(tested, Path) else tested.name_mapping
        self._names = create_table(
            ("Name in the dataset", "Read as (click to change)"), stretch_column=1
        )
        self.fields: dict[str, QLineEdit] = {}
        for name, region in {**dataset.name_mapping, **second}.items():
            self._show_mapping(name, region)
        description = (
            f"Scans found: {len(dataset.scans)}. Check how the names are read. Write L-II, "
            "R-II+III+Va, Ia or Parotid_L, or nothing for a name that is not to be used."
        )
        buttons: dict[str, Callable[[], Any]] = {
            "Evaluate": self._start_evaluation,
            "Load a mapping…": lambda: choose_files(
                self, "A mapping", _DIRECTORY_KEY, "Tables (*.csv *.xlsx)", self._load_mapping
            ),
        }
        self.create_layout(create_label(description, wrap=True), self._names, buttons=buttons)

    def _show_mapping(self, name: str, region: Region | None) -> None:
        if name not in self.fields:
            self.fields[name] = field = QLineEdit(placeholderText="Not used")
            field.setAccessibleName(name)
            self._names.setItemWidget(add_row(self._names, (name, "")), 1, field)
        self.fields[name].setText(str(region or ""))

    def _load_mapping(self, paths: list[Path]) -> None:
        from lymphplanner.datasets.mapping import normalise_name, read_mapping

        def apply_mapping() -> None:
            names_by_key = {normalise_name(name): name for name in self.fields}
            for name, region in read_mapping(paths[0]).items():
                if normalise_name(name) in names_by_key or name.isdecimal():
                    self._show_mapping(names_by_key.get(normalise_name(name), name), region)

        self.call_with_error_handling(apply_mapping)

    def _start_evaluation(self) -> None:
        regions_by_name = {}
        for name, field in self.fields.items():
            try:
                regions_by_name[name] = parse_region(field.text()) if field.text().strip() else None
            except InputError as error:
                field.setFocus()
                raise InputError(f"{name}: {error}") from error
        dataset, tested = self._dataset.corrected(regions_by_name), self._tested
        dataset.check_has_levels()
        if tested is not None and not isinstance(tested, Path):
            tested = tested.corrected(regions_by_name)
        window, directory = self._window, self._output_directory

        def run_task(progress: Progress) -> Evaluation:
            from lymphplanner.commissioning.job import evaluate_into

            return evaluate_into(directory, dataset, tested, progress=progress)

        self._session.jobs.start_job(
            "Evaluating",
            run_task,
            lambda evaluation: ResultsDialog(window, evaluation, directory).open(),
        )
        self.accept()


class ResultsDialog(Dialog):
    def __init__(self, parent: QWidget, evaluation: Evaluation, directory: Path) -> None:
        from lymphplanner.commissioning import results

        super().__init__(parent, "Evaluation", 860, 640)
        self.headline, self.figures = create_label(kind="strong"), create_table(results.HEADINGS)

        def show_cases(cases: Sequence[CaseResult]) -> None:
            self.headline.setText(results.format_headline(cases))
            self.figures.clear()
            for cells in results.format_table_rows(cases):
                add_row(self.figures, cells)

        self.cohort = ValueComboBox("Cohort", evaluation.cases_by_cohort)
        self.cohort.setCurrentIndex(0)
        self.cohort.value_selected.connect(show_cases)
        show_cases(self.cohort.value)
        failures = [
            f"Not scored: {failure.name}: {failure.cause}" for failure in evaluation.failures
        ]
        lines = failures + results.collect_notes(evaluation)
        self.notes = QPlainTextEdit("\n".join(lines) or "Every scan was scored.", readOnly=True)
        self.notes.setFixedHeight(90)
        report = QUrl.fromLocalFile(str((directory / results.REPORT_FILE).absolute()))
        self.create_layout(
            create_row(self.cohort, self.headline, None),
            self.figures,
            self.notes,
            create_label(f"Means (standard deviations). Saved in {directory}", "muted", wrap=True),
            buttons={"Open the report": partial(QDesktopServices.openUrl, report)},
            close_text="Close",
        )
