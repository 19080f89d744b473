"""Commands that show or change the settings and the models in use."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from lymphplanner.progress import Progress
from lymphplanner.risk.bundle import load_risk_model
from lymphplanner.ui.dialogs import cohorts
from lymphplanner.ui.dialogs.about import AboutDialog
from lymphplanner.ui.dialogs.file_dialogs import choose_directory
from lymphplanner.ui.session import Session

if TYPE_CHECKING:
    from lymphplanner.planning.case import Case
    from lymphplanner.planning.policy import Policy
    from lymphplanner.segmentation.result import ModelInfo


class SettingsController(QObject):
    """Opens the settings and model dialogs. `segment_levels` segments the open case again."""

    settings_saved = Signal()

    def __init__(
        self, window: QWidget, session: Session, segment_levels: Callable[[], None]
    ) -> None:
        super().__init__(window)
        self._window, self._session, self._segment_levels = window, session, segment_levels

    def choose_risk_model(self) -> None:
        choose_directory(self._window, "A folder that a fit wrote", "cohorts", self.use_risk_model)

    def use_risk_model(self, directory: Path | None, literature: bool = False) -> None:
        def set_risk_model(case: Case) -> None:
            model = load_risk_model(directory)
            case.set_risk_model(model.with_literature_accuracy() if literature else model)
            self._session.show_message(f"The risks now come from: {case.policy.risk_model.name}.")

        self._session.run_command(set_risk_model)

    def edit_settings(self) -> None:
        from lymphplanner.ui.dialogs.settings import SettingsDialog

        dialog = SettingsDialog(self._window, self._session.jobs)
        dialog.accepted.connect(self.settings_saved)
        dialog.open()

    def choose_segmentation_model(self) -> None:
        from lymphplanner.ui.dialogs.segmentation_models import SegmentationModelsDialog

        dialog = SegmentationModelsDialog(self._session, self._window, self._segment_levels)
        dialog.accepted.connect(self.settings_saved)
        dialog.open()

    def open_cohort_dialog(self, task: str) -> None:
        cohorts.CohortDialog(self._session, self._window, task).open()

    def show_about(self) -> None:
        snapshot = self._session.case.snapshot() if self._session.case else None

        def load_models(_: Progress) -> tuple[ModelInfo, Policy]:
            from lymphplanner.planning.policy import Policy
            from lymphplanner.segmentation.bundle import load_bundle_or_builtin

            policy = snapshot.policy if snapshot else Policy.load()
            if snapshot and snapshot.segmentation_model:
                return snapshot.segmentation_model, policy
            return load_bundle_or_builtin(policy.network).model_info, policy

        self._session.jobs.start_job(
            "Reading the models",
            load_models,
            lambda models: AboutDialog(self._window, *models).open(),
        )
