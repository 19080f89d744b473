"""The self-test job, and the dialog that displays its record."""

from PySide6.QtWidgets import QWidget

from lymphplanner.commissioning.selftest import SelftestRecord, run_selftest
from lymphplanner.errors import OutputError
from lymphplanner.progress import Progress
from lymphplanner.ui.dialogs.base import Dialog
from lymphplanner.ui.jobs import JobManager
from lymphplanner.ui.widgets import create_label, create_monospace_edit


def start_selftest(jobs: JobManager, window: QWidget) -> None:
    def run_task(progress: Progress) -> tuple[SelftestRecord, str]:
        record = run_selftest(progress)
        try:
            return record, f"The record is {record.write_file()}"
        except OutputError as error:
            return record, f"The record was not saved. {error}"

    jobs.start_job(
        "Testing this installation", run_task, lambda result: SelftestDialog(window, *result).open()
    )


class SelftestDialog(Dialog):
    def __init__(self, parent: QWidget, record: SelftestRecord, location_text: str) -> None:
        super().__init__(parent, "Self-test", 880, 660)
        failure_count = sum(not outcome.passed for outcome in record.outcomes)
        self.verdict = create_label(
            f"{failure_count} of {len(record.outcomes)} checks failed."
            " Do not plan with this installation."
            if failure_count
            else "Every check passed.",
            "danger" if failure_count else "heading",
        )
        self.text = create_monospace_edit(str(record))
        self.create_layout(
            self.verdict,
            self.text,
            create_label(location_text, "muted", wrap=True),
            close_text="Close",
        )
