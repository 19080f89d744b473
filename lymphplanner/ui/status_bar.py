"""The status bar: tool hint, value under the cursor and job progress."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QProgressBar, QStatusBar

from lymphplanner.ui.jobs import JobManager
from lymphplanner.ui.layouts import create_row, wrap_layout
from lymphplanner.ui.widgets import ElidedLabel, create_button, create_label


class StatusBar(QStatusBar):
    def __init__(self, jobs: JobManager) -> None:
        super().__init__(sizeGripEnabled=False)
        self._jobs = jobs
        self.hint, self.readout, self.step = ElidedLabel("muted"), ElidedLabel(), create_label()
        self.readout.setFixedWidth(400)
        self.readout.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.bar = QProgressBar(textVisible=False, maximum=100)
        self.bar.setFixedWidth(140)
        self.cancel = create_button(
            "Cancel", lambda: jobs.cancel_jobs(*jobs.visible_jobs[-1:]), "link"
        )
        self._progress = wrap_layout(create_row(self.step, self.bar, self.cancel))
        self.setContentsMargins(6, 0, 8, 0)
        self.setFixedHeight(24)
        self.addWidget(self.hint, 1)
        self.addPermanentWidget(self._progress)
        self.addPermanentWidget(self.readout)
        jobs.changed.connect(self._update_progress)
        self._update_progress()

    def _update_progress(self) -> None:
        visible_jobs = self._jobs.visible_jobs
        self._progress.setVisible(bool(visible_jobs))
        if visible_jobs:
            self.step.setText(visible_jobs[-1].step or visible_jobs[-1].title)
            self.bar.setValue(round(100 * visible_jobs[-1].fraction))
