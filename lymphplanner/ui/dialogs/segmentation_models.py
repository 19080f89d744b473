"""The dialog that installs segmentation models and selects the active one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from lymphplanner.errors import CancelledError, InputError
from lymphplanner.progress import Progress
from lymphplanner.segmentation.installation import InstalledBundle, add_bundle
from lymphplanner.segmentation.label_fusion import describe_bundled_contribution
from lymphplanner.segmentation.library import LibraryEntry, activate_model, list_library_entries
from lymphplanner.storage.bundles import MANIFEST_FILE
from lymphplanner.ui.dialogs.base import Dialog, MessageDialog
from lymphplanner.ui.dialogs.file_dialogs import choose_directory
from lymphplanner.ui.jobs import Job
from lymphplanner.ui.session import Session
from lymphplanner.ui.tables import add_row, create_table
from lymphplanner.ui.widgets import create_label, set_text_or_hide

_SCOPE_TEXT = (
    "The network in use draws every CT that is opened or received from now on. "
    "A change undoes the sign-off."
)


class SegmentationModelsDialog(Dialog):
    """Accepted when a model has been activated. `segment_levels` segments the open case again."""

    def __init__(
        self, session: Session, parent: QWidget, segment_levels: Callable[[], None]
    ) -> None:
        models = list_library_entries()
        super().__init__(parent, "Level network", 720, 500)
        self._session, self._segment_levels = session, segment_levels
        self._job: Job | None = None
        self.table = create_table(["Network", "SHA-256", "State"])
        self.about = QPlainTextEdit(readOnly=True)
        self.about.setAccessibleName("About the chosen network")
        self.notes = create_label(wrap=True)
        self.notes.hide()
        self.create_layout(
            create_label(_SCOPE_TEXT, "muted", wrap=True),
            self.table,
            self.about,
            self.notes,
            buttons={
                "Use this network": self._activate_selected_model,
                "Add a bundle…": self._choose_bundle,
            },
            close_text="Close",
        )
        self.table.currentItemChanged.connect(lambda *_: self._update_description())
        self._show_models(models)

    def done(self, result: int) -> None:
        self._session.jobs.cancel_jobs(self._job)
        super().done(result)

    def _show_models(
        self, models: list[LibraryEntry], selected_directory: Path | None = None
    ) -> None:
        self.table.clear()
        self._models = models
        for model in models:
            manifest = model.manifest
            state = ("In use" * model.in_use, "Damaged" * (manifest is None))
            cells = (manifest.name, manifest.sha256[:12]) if manifest else (model.key, "")
            row_item = add_row(self.table, [*cells, ", ".join(filter(None, state))])
            if model.directory == selected_directory if selected_directory else model.in_use:
                self.table.setCurrentItem(row_item)

    def _get_selected_model(self) -> LibraryEntry | None:
        row_item = self.table.currentItem()
        return self._models[self.table.indexOfTopLevelItem(row_item)] if row_item else None

    def _update_description(self) -> None:
        if (model := self._get_selected_model()) is None:
            return
        lines = [model.error_message]
        if manifest := model.manifest:
            lines += [
                f"Trained on: {manifest.trained_on}",
                describe_bundled_contribution(manifest),
                f"Measured: {manifest.accuracy}",
                f"Licence: {manifest.licence}",
            ]
        self.about.setPlainText("\n".join(filter(None, (*lines, str(model.directory or "")))))

    def _choose_bundle(self) -> None:
        choose_directory(self, "A model bundle's folder", "networks", self._install_bundle)

    def _install_bundle(self, directory: Path) -> None:
        def run_task(progress: Progress) -> InstalledBundle:
            if not (directory / MANIFEST_FILE).exists():
                advice = "A result of nnU-Net is converted with `lymphplanner model import`."
                raise InputError("This is not a model bundle.", path=directory, advice=advice)
            return add_bundle(directory, progress=progress)

        def on_success(added: InstalledBundle) -> None:
            self._show_models(list_library_entries(), added.bundle.directory)
            set_text_or_hide(self.notes, " ".join(("Added, but not yet in use.", *added.notes)))

        self._start_job("Trying the network on the demo patient", run_task, on_success)

    def _activate_selected_model(self) -> None:
        if (model := self._get_selected_model()) is None:
            raise InputError("Choose a network in the list.")

        def run_task(progress: Progress) -> None:
            activate_model(model.directory, progress)

        def on_success(_: None) -> None:
            window, case = self.parentWidget(), self._session.case
            self.accept()
            if window is None or case is None:
                return

            def segment_again() -> None:
                if case is self._session.case:
                    case.set_network(model.directory)
                    self._segment_levels()

            heading = "Draw this patient's levels with it too?"
            text = "Contours that you edited are kept. The others are replaced, and need review."
            MessageDialog(window, heading, text, {"Draw the levels": segment_again}).open()

        self._start_job("Checking the network", run_task, on_success)

    def _start_job(
        self, title: str, run_task: Callable[[Progress], Any], on_success: Callable[[Any], Any]
    ) -> None:
        def on_finished(outcome: Any) -> None:
            set_text_or_hide(self.notes, "")
            if not isinstance(outcome, Exception):
                self.call_with_error_handling(lambda: on_success(outcome))
            elif not isinstance(outcome, CancelledError):
                self.display_error(outcome)

        self._session.jobs.cancel_jobs(self._job)
        set_text_or_hide(self.error_label, "")
        set_text_or_hide(self.notes, f"{title}…")
        self._job = self._session.jobs.start_job(title, run_task, on_finished, on_error=on_finished)
