"""The editor of the institution's settings file, as forms or as TOML text."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QFormLayout, QLineEdit, QPlainTextEdit, QTabWidget, QWidget

from lymphplanner.errors import LymphPlannerError
from lymphplanner.planning.policy import Policy
from lymphplanner.progress import Progress
from lymphplanner.settings import (
    Settings,
    get_settings_path,
    parse_settings,
    read_settings_text,
    update_settings_text,
    write_settings,
)
from lymphplanner.ui.dialogs.base import Dialog
from lymphplanner.ui.dialogs.file_dialogs import choose_directory, choose_files
from lymphplanner.ui.dialogs.structure_names import NamesForm
from lymphplanner.ui.jobs import JobManager
from lymphplanner.ui.layouts import STRETCH, create_column, create_row, wrap_layout
from lymphplanner.ui.widgets import (
    create_button,
    create_label,
    create_monospace_edit,
    create_spin_box,
)

_FILES = {"protocol": "Selection protocol", "presets": "Target presets"}
_DIRECTORIES = {"network": "Level network", "risk_model": "Risk model"}
_THRESHOLDS = {
    "level_threshold": "Treat a level from a risk of",
    "residual_threshold": "Keep the untreated neck below",
}
_SCOPE_TEXT = (
    "The settings apply to each CT that is opened afterwards. The open patient and saved cases "
    "keep their protocol, thresholds, names and colours."
)


class PlanningForm(QWidget):
    """The form for the protocol, preset and model paths and the risk thresholds."""

    def __init__(self) -> None:
        super().__init__()
        self.paths = {
            key: QLineEdit(placeholderText="The bundled one") for key in _FILES | _DIRECTORIES
        }
        self.thresholds = {key: create_spin_box(1, 0.01, 99.99, "%", 2) for key in _THRESHOLDS}
        self._initial_thresholds: dict[str, float] = {}
        form = QFormLayout()
        for key, title in (_FILES | _DIRECTORIES).items():
            self.paths[key].setAccessibleName(title)
            form.addRow(
                title,
                create_row(
                    self.paths[key],
                    create_button("Browse…", self._create_browse_callback(key, title)),
                ),
            )
        for key, title in _THRESHOLDS.items():
            self.thresholds[key].setAccessibleName(title)
            form.addRow(title, create_row(self.thresholds[key], STRETCH))
        peers = create_label(
            "Planning systems and the inbox are under File > DICOM network.", "muted"
        )
        self.setLayout(create_column(form, peers, STRETCH, spacing=12, margin=12))

    def load_values(self, settings: Settings) -> None:
        for key, field in self.paths.items():
            field.setText(str(getattr(settings, key) or ""))
        for key, box in self.thresholds.items():
            box.setValue(100 * getattr(settings, key))
            self._initial_thresholds[key] = box.value()

    def get_values(self) -> dict[str, Any]:
        """Return the values by settings key. Unchanged thresholds are omitted, to avoid rounding
        them.
        """
        path_texts = {key: field.text().strip().strip('"') for key, field in self.paths.items()}
        values: dict[str, Any] = {
            key: Path(text) if text else None for key, text in path_texts.items()
        }
        for key, box in self.thresholds.items():
            box.interpretText()
            if box.value() != self._initial_thresholds[key]:
                values[key] = round(box.value() / 100, 4)
        return values

    def _create_browse_callback(self, key: str, title: str) -> Callable[[], None]:
        def set_path(path: Path) -> None:
            self.paths[key].setText(str(path))

        if key in _DIRECTORIES:
            return lambda: choose_directory(self, title, "settings", set_path)
        return lambda: choose_files(
            self, title, "settings", "*.toml", lambda paths: set_path(paths[0])
        )


class SettingsDialog(Dialog):
    """Edits the settings file. An invalid file opens in the text tab, where it can be corrected."""

    def __init__(self, parent: QWidget, jobs: JobManager) -> None:
        path = get_settings_path().absolute()
        original = read_settings_text(path)
        super().__init__(parent, "Site settings", 700, 560)
        self._jobs, self._path, self._original = jobs, path, original
        self._form_settings: Settings | None = None
        """The settings loaded into the forms. None while the text tab is current."""
        self.planning, self.names = PlanningForm(), NamesForm()
        self.text = create_monospace_edit(original, editable=True)
        self.text.setAccessibleName("The settings file")
        self.text.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.planning, "Planning")
        self.tabs.addTab(self.names, "Names and colours")
        self.tabs.addTab(self.text, "The file")
        self.create_layout(
            self.tabs,
            wrap_layout(
                create_column(
                    create_label(_SCOPE_TEXT, "muted", wrap=True),
                    create_label(str(path), "small", wrap=True),
                )
            ),
            buttons={"Save": self._validate_and_save},
        )
        self.tabs.currentChanged.connect(
            lambda: self.call_with_error_handling(self._synchronise_tabs)
        )
        self.call_with_error_handling(self._synchronise_tabs)

    def _synchronise_tabs(self) -> None:
        """Copy the edits to the current tab. On a validation error, return to the tab that
        caused it.
        """
        to_text = self.tabs.currentWidget() is self.text
        try:
            if to_text and self._form_settings:
                self.text.setPlainText(self._get_settings_text())
                self._form_settings = None
            elif not to_text and not self._form_settings:
                settings = parse_settings(self._get_settings_text(), self._path)
                self.planning.load_values(settings)
                self.names.load_values(settings)
                self._form_settings = settings
        except LymphPlannerError:
            self.tabs.setCurrentWidget(self.names if to_text else self.text)
            raise

    def _get_settings_text(self) -> str:
        text = self.text.toPlainText()
        if self._form_settings is None:
            return text
        settings = replace(
            self._form_settings, **self.planning.get_values(), **self.names.get_values()
        )
        return update_settings_text(text, self._path, settings)

    def _validate_and_save(self) -> None:
        text = self._get_settings_text()
        settings = parse_settings(text, self._path)

        def on_finished(error: Exception | None) -> None:
            self.setEnabled(True)
            if error:
                self.display_error(error)
            else:
                self.call_with_error_handling(lambda: self._write_settings(text))

        self.setEnabled(False)
        job = self._jobs.start_job(
            "",
            lambda progress: _validate_referenced_files(settings, progress),
            on_finished,
            on_error=on_finished,
        )
        self.finished.connect(lambda: self._jobs.cancel_jobs(job))

    def _write_settings(self, text: str) -> None:
        write_settings(text, self._path, self._original)
        self.accept()


def _validate_referenced_files(settings: Settings, _: Progress) -> None:
    """Load each file and model that `settings` references, so that errors are raised before
    saving.
    """
    Policy.load(settings)
    if settings.network:
        from lymphplanner.segmentation.bundle import load_bundle

        load_bundle(settings.network).create_predictor()
