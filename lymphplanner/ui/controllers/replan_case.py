"""Replan the open case on a new CT. It is replaced only once the registration is accepted."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from lymphplanner.progress import Progress, scale_progress
from lymphplanner.ui.controllers.open_case import OpenController
from lymphplanner.ui.dialogs.file_dialogs import choose_directory
from lymphplanner.ui.jobs import Job
from lymphplanner.ui.session import Session

if TYPE_CHECKING:
    from lymphplanner.dicom.discovery import SeriesEntry
    from lymphplanner.planning.case import Case
    from lymphplanner.ui.dialogs.replan import ReplanPreview


class ReplanController:
    def __init__(self, window: QWidget, session: Session, opening: OpenController) -> None:
        self._window, self._session, self._opening = window, session, opening
        self._job: Job | None = None
        session.opened.connect(lambda: session.jobs.cancel_jobs(self._job))

    def choose_ct_directory(self) -> None:
        choose_directory(self._window, "The new CT's DICOM folder", "open", self._choose_series)

    def _choose_series(self, path: Path) -> None:
        case = self._session.open_case
        self._opening.choose_series(lambda: path, lambda _, entry: self._start_replan(case, entry))

    def _start_replan(self, case: Case, entry: SeriesEntry) -> None:
        from lymphplanner.dicom.ct import read_series
        from lymphplanner.ui.dialogs.replan import ReplanDialog, build_preview
        from lymphplanner.workflows.replan import prepare_replan

        if case is not self._session.case:
            return
        snapshot = case.snapshot()

        def compute_preview(progress: Progress) -> ReplanPreview:
            ct = read_series(entry, scale_progress(progress, 0, 0.1))
            return build_preview(prepare_replan(snapshot, ct, scale_progress(progress, 0.1, 1)))

        def show_preview(preview: ReplanPreview) -> None:
            if case.state is snapshot.state:
                on_accepted = self._opening.replace_case
                ReplanDialog(self._session, self._window, preview, on_accepted).open()
            else:  # The user edited the case while the job ran.
                self._start_replan(case, entry)

        self._session.jobs.cancel_jobs(self._job)
        self._job = self._session.jobs.start_job("Replanning", compute_preview, show_preview)
