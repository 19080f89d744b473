"""Background computation of which only the most recent request matters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lymphplanner.progress import Progress
from lymphplanner.ui.jobs import JobManager


@dataclass(frozen=True, eq=False)
class _Request:
    task: Callable[[Progress], Any]
    on_success: Callable[[Any], Any]


class LatestJobRunner:
    """Runs one job at a time and keeps at most one request waiting.

    A request that is superseded or cancelled invokes no callback. `on_error` receives the
    exception that the most recent request raised.
    """

    def __init__(self, jobs: JobManager, on_error: Callable[[Exception], Any]) -> None:
        self._jobs, self._on_error = jobs, on_error
        self._latest_request: _Request | None = None
        self._is_running = False

    @property
    def is_idle(self) -> bool:
        """Whether no result is outstanding."""
        return self._latest_request is None

    def submit_job[Result](
        self, task: Callable[[Progress], Result], on_success: Callable[[Result], Any]
    ) -> None:
        """Run `task` in a worker thread, then pass its result to `on_success` in the UI thread."""
        self._latest_request = _Request(task, on_success)
        self._start_latest_request()

    def cancel_request(self) -> None:
        """Discard the outstanding request. A running job finishes, and its result is ignored."""
        self._latest_request = None

    def _start_latest_request(self) -> None:
        if self._is_running or (request := self._latest_request) is None:
            return

        def finish_request(callback: Callable[[Any], Any], result: object) -> None:
            self._is_running = False
            if self._latest_request is request:
                self._latest_request = None
                callback(result)
            self._start_latest_request()

        self._is_running = True
        on_success = partial(finish_request, request.on_success)
        self._jobs.start_job(
            "", request.task, on_success, on_error=partial(finish_request, self._on_error)
        )
