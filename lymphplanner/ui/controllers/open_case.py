"""Open CTs and case files. The current case is replaced only after the next has been read."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QWidget

from lymphplanner.errors import LymphPlannerError
from lymphplanner.planning.formatting import format_level_pairs
from lymphplanner.progress import Progress
from lymphplanner.storage.revisions import read_revision
from lymphplanner.ui import preferences
from lymphplanner.ui.controllers.save_case import SaveController
from lymphplanner.ui.dialogs.base import MessageDialog
from lymphplanner.ui.dialogs.file_dialogs import choose_directory, choose_files
from lymphplanner.ui.jobs import Job
from lymphplanner.ui.notifications import NotificationArea
from lymphplanner.ui.session import Session

if TYPE_CHECKING:
    from lymphplanner.dicom.discovery import Inventory, SeriesEntry, StructureSetEntry
    from lymphplanner.planning.case import Case
    from lymphplanner.segmentation.result import Segmentation
    from lymphplanner.workflows.autosave import AbandonedAutosave

_FILE_FILTER = "Saved cases and zips (*.lymphcase *.zip);;All files (*)"
_MAX_NOTIFICATIONS = 3
CaseLoader = Callable[[Path | None, Progress], "Case"]


class OpenController:
    def __init__(
        self, window: QWidget, session: Session, notices: NotificationArea, saving: SaveController
    ) -> None:
        self._window, self._session, self._notices, self._saving = window, session, notices, saving
        self._read_job: Job | None = None
        self._case_jobs: list[Job] = []
        session.opened.connect(self._cancel_case_jobs)

    def choose_ct_directory(self) -> None:
        choose_directory(self._window, "Open a CT's DICOM folder", "open", self.open_path)

    def choose_file(self) -> None:
        choose_files(
            self._window, "Open", "cases", _FILE_FILTER, lambda paths: self.open_path(paths[0])
        )

    def open_path(self, path: Path, warning: str = "", *, as_copy: bool = False) -> None:
        """Open the DICOM directory, zip or case file at `path`, and show `warning` with a new CT.

        With `as_copy`, the next save asks for a new path.
        """

        def load_case(ct_path: Path | None, progress: Progress) -> Case:
            from lymphplanner.planning.case import Case

            case = Case.open(path, ct_path, progress)
            case.path = None if as_copy else case.path
            return case

        def record_path(_: Case) -> None:
            if not as_copy:
                preferences.add_recent_path(path)

        if path.suffix.casefold() == ".lymphcase":
            self._open_case_file(path, load_case, record_path)
        else:
            self._discover_series(lambda: path, warning, record_path)

    def open_demo(self) -> None:
        def write_demo_series() -> Path:
            from lymphplanner.planning.demo import get_demo_directory, write_demo

            write_demo(get_demo_directory(), overwrite=True)
            return get_demo_directory()

        self._discover_series(write_demo_series)

    def offer_recovery(self) -> None:
        """Show a notification per abandoned autosave. This also preloads the planning modules."""

        def find_autosaves(_: Progress) -> list[AbandonedAutosave]:
            from lymphplanner.workflows.autosave import find_abandoned_autosaves

            return find_abandoned_autosaves()

        self._session.jobs.start_job("", find_autosaves, self._show_recovery_notifications)

    def start_segmentation(self) -> None:
        """Segment the open case in a background job, cancelling any previous one."""
        case = self._session.open_case

        def on_success(segmentation: Segmentation) -> None:
            from lymphplanner.segmentation.result import QualityIssue

            case.editor.accept_segmentation(segmentation)
            self._precompute_targets(case)
            if flagged := {flag.level for flag in segmentation.flags}:
                text = f"Flagged in the list on the left: {format_level_pairs(flagged)}."
                self._session.show_message(text, is_warning=True)
            for flag in segmentation.flags:
                if flag.issue is QualityIssue.UNUSUAL_HU:
                    self._notices.show_notification("levels", flag.message)
                    break

        def on_error(error: Exception) -> None:
            if isinstance(error, LymphPlannerError):
                self._notices.show_notification("levels", str(error))
            else:
                self._session.jobs.failed.emit(error)

        self._notices.remove_notification("levels")
        self._session.jobs.cancel_jobs(self._session.segmentation_job)
        self._session.segmentation_job = self._session.jobs.start_job(
            "Drawing the levels", case.predict_segmentation, on_success, on_error=on_error
        )
        self._case_jobs.append(self._session.segmentation_job)
        self._session.changed.emit()

    def choose_structures(self) -> None:
        case, file_filter = self._session.open_case, "DICOM (*.dcm);;All files (*)"
        choose_files(
            self._window,
            "Import a structure set",
            "open",
            file_filter,
            lambda paths: self._import_structures(case, paths[0]),
        )

    def _start_read_job(
        self,
        title: str,
        task: Callable[[Progress], Any],
        on_success: Callable[[Any], Any],
        **job_options: Any,
    ) -> None:
        self._session.jobs.cancel_jobs(self._read_job)
        self._read_job = self._session.jobs.start_job(title, task, on_success, **job_options)

    def _discover_series(
        self,
        get_path: Callable[[], Path],
        warning: str = "",
        callback: Callable[[Case], Any] | None = None,
    ) -> None:
        self.choose_series(
            get_path,
            lambda inventory, entry: self._read_series(inventory, warning, callback, entry),
        )

    def replace_case(self, case: Case, callback: Callable[[Case], Any] | None = None) -> None:
        """Close the open case once its changes are saved or discarded, and open `case`."""
        self._saving.confirm_close(partial(self._install_case, case, callback))

    def choose_series(
        self, get_path: Callable[[], Path], on_chosen: Callable[[Inventory, SeriesEntry], None]
    ) -> None:
        """Pass the CT series at `get_path()` to `on_chosen`; the user chooses among several."""

        def find_candidates(progress: Progress) -> tuple[Inventory, SeriesEntry | None]:
            from lymphplanner.dicom.ct import find_candidate_series, select_series
            from lymphplanner.dicom.discovery import find_series

            inventory = find_series(path := get_path(), progress)
            count = len(find_candidate_series(inventory))
            is_ambiguous = count > 1 or (count == 0 and len(inventory.series) > 1)
            return inventory, None if is_ambiguous else select_series(inventory, path)

        def on_success(result: tuple[Inventory, SeriesEntry | None]) -> None:
            from lymphplanner.ui.dialogs.series import SeriesDialog

            inventory, entry = result
            read = partial(on_chosen, inventory)
            if entry is None:
                SeriesDialog(self._window, self._session.jobs, inventory, read).open()
            else:
                read(entry)

        self._start_read_job("Looking for CT series", find_candidates, on_success)

    def _read_series(
        self,
        inventory: Inventory,
        warning: str,
        callback: Callable[[Case], Any] | None,
        entry: SeriesEntry,
    ) -> None:
        def create_case(progress: Progress) -> Case:
            from lymphplanner.dicom.ct import read_series
            from lymphplanner.planning.case import Case

            return Case(read_series(entry, progress))

        def offer_structure_sets(case: Case) -> None:
            if callback is not None:
                callback(case)
            if warning:
                self._notices.show_notification("arrival", warning)
            self._session.inventory_found.emit(inventory)
            structure_sets = inventory.find_structure_sets(case.ct.frame_of_reference_uid)
            for each in structure_sets[:_MAX_NOTIFICATIONS]:
                text = f"A structure set lies beside this CT: {each.label or each.path.name}."
                choices = {"Import…": partial(self._import_structures, case, each)}
                self._notices.show_notification(str(each.path), text, choices, warning=False)
            if len(structure_sets) > _MAX_NOTIFICATIONS:
                text = f"There are {len(structure_sets)} structure sets for this CT."
                self._notices.show_notification(
                    "sets", text, {"Choose…": self.choose_structures}, warning=False
                )

        def confirm_replacement(case: Case) -> None:
            self.replace_case(case, offer_structure_sets)

        self._start_read_job("Reading the CT", create_case, confirm_replacement)

    def _open_case_file(
        self,
        path: Path,
        load_case: CaseLoader,
        callback: Callable[[Case], Any] | None = None,
        ct_path: Path | None = None,
    ) -> None:
        def read_case(progress: Progress) -> tuple[str | None, Case]:
            return read_revision(path), load_case(ct_path, progress)

        def install_if_current(revision: str | None, case: Case) -> None:
            # Saving the case that is being closed may have replaced the file that was just read.
            if read_revision(path) == revision:
                self._install_case(case, callback)
            else:
                self._open_case_file(path, load_case, callback, ct_path)

        def confirm_replacement(result: tuple[str | None, Case]) -> None:
            self._saving.confirm_close(partial(install_if_current, *result))

        def on_error(error: Exception) -> None:
            from lymphplanner.planning.case_file.ct_lookup import CtNotFoundError

            if not isinstance(error, CtNotFoundError):
                self._session.jobs.failed.emit(error)
                return
            retry_open = partial(self._open_case_file, path, load_case, callback)
            choose_ct_directory = partial(
                choose_directory, self._window, "Where is this case's CT?", "open", retry_open
            )
            text = f"{error.cause}\n\n{error.path or ''}"
            MessageDialog(
                self._window,
                "The case's CT was not found.",
                text,
                {"Find it…": choose_ct_directory},
            ).open()

        self._start_read_job("Opening the case", read_case, confirm_replacement, on_error=on_error)

    def _install_case(self, case: Case, callback: Callable[[Case], Any] | None) -> None:
        self._session.set_case(case)
        problems = filter(None, (case.ct.export_error_message, *case.ct.warnings, *case.warnings))
        if text := " ".join(problems):
            self._notices.show_notification("ct", text)
        if callback is not None:
            callback(case)
        if case.state.segmentation_model is None:
            self.start_segmentation()
        else:
            self._precompute_targets(case)

    def _precompute_targets(self, case: Case) -> None:
        snapshot = case.snapshot()
        self._case_jobs.append(
            self._session.jobs.start_job("", lambda _: snapshot.prepare_targets())
        )

    def _cancel_case_jobs(self) -> None:
        self._session.jobs.cancel_jobs(*self._case_jobs)
        self._case_jobs.clear()

    def _import_structures(self, case: Case, source: Path | StructureSetEntry) -> None:
        from lymphplanner.dicom.rtstruct_reader import StructureSet, read_rtstruct
        from lymphplanner.ui.dialogs.import_structures import ImportDialog

        def on_success(structure_set: StructureSet) -> None:
            dialog = ImportDialog(self._session, self._window, structure_set)
            dialog.accepted.connect(
                partial(self._notices.remove_notification, str(structure_set.path))
            )
            dialog.open()

        if case is self._session.case:
            read_structures = partial(read_rtstruct, source, case.ct)
            self._case_jobs.append(
                self._session.jobs.start_job("Reading the structures", read_structures, on_success)
            )

    def _show_recovery_notifications(self, autosaves: list[AbandonedAutosave]) -> None:
        for autosave in autosaves[:_MAX_NOTIFICATIONS]:
            saved_at = f"{autosave.saved_at:%Y-%m-%d %H:%M}"
            name = " ".join(autosave.patient_name.replace("^", " ").split())
            text = f"Unsaved work on {name} (ID {autosave.patient_id}) was kept at {saved_at}."
            choices = {
                "Recover": partial(self._recover_autosave, autosave),
                "Delete…": partial(self._confirm_autosave_deletion, autosave),
            }
            self._notices.show_notification(str(autosave.path), text, choices, persistent=True)

    def _recover_autosave(self, autosave: AbandonedAutosave) -> None:
        def replace_autosave(_: Case) -> None:
            self._notices.remove_notification(str(autosave.path))
            self._saving.write_autosave(autosave.delete_files)

        self._open_case_file(autosave.path, autosave.open_case, replace_autosave)

    def _confirm_autosave_deletion(self, autosave: AbandonedAutosave) -> None:
        def delete_autosave() -> None:
            autosave.delete_files()
            self._notices.remove_notification(str(autosave.path))

        heading = f"Delete the unsaved work on ID {autosave.patient_id}?"
        MessageDialog(
            self._window, heading, "It cannot be brought back.", {"Delete": delete_autosave}
        ).open()
