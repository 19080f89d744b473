"""The dialog that edits the risk thresholds of the open case."""

from PySide6.QtWidgets import QFormLayout, QWidget

from lymphplanner.risk.adaptive import Thresholds
from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import create_spin_box


class ThresholdDialog(CaseDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "Risk thresholds for this patient", 520)
        current_thresholds = self.case.policy.thresholds
        self.level, self.residual = (
            create_spin_box(100 * value, 0.1, 99, "%", 1)
            for value in (current_thresholds.level, current_thresholds.residual)
        )
        form = QFormLayout()
        form.addRow("Treat each level whose risk is at least", self.level)
        form.addRow("Add levels until the untreated neck's upper bound is below", self.residual)
        self.create_layout(form, buttons={"Apply": self._apply_thresholds})

    def _apply_thresholds(self) -> None:
        values = (round(box.value() / 100, 3) for box in (self.level, self.residual))
        self.case.set_thresholds(Thresholds(*values))
        self.accept()
