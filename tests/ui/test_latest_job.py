"""The runner that keeps only the most recent request."""

import threading

import pytest

from lymphplanner.ui.jobs import JobManager
from lymphplanner.ui.latest_job import LatestJobRunner


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_superseded_requests_are_skipped_or_ignored(qtbot, is_cancelled):
    jobs, release_event = JobManager(), threading.Event()
    started, results, errors = [], [], []
    runner = LatestJobRunner(jobs, errors.append)

    def submit_request(number):
        def run_task(_):
            started.append(number)
            assert release_event.wait(60)
            return 1 / number

        runner.submit_job(run_task, results.append)

    for number in (0, 1, 2):
        submit_request(number)
    if is_cancelled:
        runner.cancel_request()
    release_event.set()
    qtbot.waitUntil(lambda: jobs.is_idle)
    assert (started, results) == (([0], []) if is_cancelled else ([0, 2], [0.5]))
    assert errors == [] and runner.is_idle

    submit_request(0)
    qtbot.waitUntil(lambda: jobs.is_idle)
    assert [type(error) for error in errors] == [ZeroDivisionError]
