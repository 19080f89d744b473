"""Background jobs in worker threads, with progress reporting and cooperative cancellation."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from lymphplanner.errors import CancelledError
from lymphplanner.memory import convert_memory_error
from lymphplanner.progress import Progress


@dataclass(eq=False)
class Job:
    title: str
    """Empty for an internal job, which is not displayed and which the user cannot cancel."""
    writes_files: bool
    fraction: float = 0.0
    step: str = ""
    is_cancelled: bool = False


class JobManager(QObject):
    """Runs each job in its own thread, and invokes its callbacks in the UI thread.

    A cancelled job invokes no callback unless it writes files, which may already exist.
    """

    changed = Signal()
    failed = Signal(object)
    _callback_posted = Signal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._threads: dict[Job, threading.Thread] = {}
        self._callback_posted.connect(self._invoke_callback, Qt.ConnectionType.QueuedConnection)

    @property
    def visible_jobs(self) -> list[Job]:
        return [job for job in self._threads if job.title and not job.is_cancelled]

    @property
    def is_idle(self) -> bool:
        return not self._threads

    @property
    def is_writing(self) -> bool:
        return any(job.writes_files for job in self._threads)

    def start_job[Result](
        self,
        title: str,
        task: Callable[[Progress], Result],
        on_success: Callable[[Result], Any] | None = None,
        *,
        on_error: Callable[[Exception], Any] | None = None,
        writes_files: bool = False,
    ) -> Job:
        """Run `task` in a worker thread, and pass its result to `on_success`.

        A job with a non-empty `title` appears in the status bar. `on_error` receives an exception,
        and defaults to `report_error`. `writes_files` marks a job that must finish before shutdown.
        """
        job = Job(title, writes_files)

        def report_progress(fraction: float, step_name: str) -> None:
            if job.is_cancelled:
                raise CancelledError
            if title and (step_name != job.step or abs(fraction - job.fraction) >= 0.01):
                job.fraction, job.step = fraction, step_name
                self.post_callback(self.changed.emit)

        def run_worker() -> None:
            try:
                self.post_callback(
                    partial(self._finish_job, job, on_success, task(report_progress))
                )
            except Exception as error:
                self.post_callback(
                    partial(
                        self._finish_job,
                        job,
                        on_error or self.report_error,
                        convert_memory_error(error),
                    )
                )

        thread = threading.Thread(target=run_worker, name="job")
        thread.start()  # This raises if memory has run out, and then no job is registered.
        self._threads[job] = thread
        self.changed.emit()
        return job

    def post_callback(self, callback: Callable[[], Any]) -> None:
        """Queue `callback` for execution in the UI thread. This method is thread-safe."""
        self._callback_posted.emit(callback)

    def cancel_jobs(self, *jobs: Job | None) -> None:
        for job in filter(None, jobs):
            job.is_cancelled = True
        self.changed.emit()

    def shut_down(self) -> None:
        """Cancel the jobs that write no files, and join all worker threads."""
        self.cancel_jobs(*(job for job in self._threads if not job.writes_files))
        for thread in self._threads.values():
            thread.join()

    def _invoke_callback(self, callback: Callable[[], Any]) -> None:
        callback()

    def _finish_job(self, job: Job, callback: Callable[[Any], Any] | None, outcome: object) -> None:
        del self._threads[job]
        try:
            if callback is not None and (job.writes_files or not job.is_cancelled):
                callback(outcome)
        finally:
            self.changed.emit()

    def report_error(self, error: Exception) -> None:
        if not isinstance(error, CancelledError):
            self.failed.emit(error)
