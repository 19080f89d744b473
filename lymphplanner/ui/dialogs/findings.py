"""The dialog for each level's status per modality, and for the dissected levels."""

from functools import partial

from PySide6.QtWidgets import QCheckBox, QGridLayout, QWidget

from lymphplanner.anatomy.levels import ALL_LEVELS, MIDLINE_NAMES, Level, Side
from lymphplanner.planning.clinical import Intent
from lymphplanner.risk.findings import Findings, Modality, Status
from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.formatting import capitalize_first
from lymphplanner.ui.layouts import STRETCH, create_row
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import SegmentedControl, create_button, create_label

_STATUSES = {
    "Positive": Status.POSITIVE,
    "Equivocal": Status.EQUIVOCAL,
    "Negative": Status.NEGATIVE,
    "Not assessed": Status.NOT_ASSESSED,
}


class FindingsDialog(CaseDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "Findings", 700)
        self.modality = SegmentedControl(
            "Modality", {capitalize_first(m.value): m for m in Modality}
        )
        self.modality.set_value(Modality.CT)
        self.statuses = {level: SegmentedControl(str(level), _STATUSES) for level in ALL_LEVELS}
        self.dissected = {level: QCheckBox("Dissected") for level in ALL_LEVELS}
        self.rest = create_button("The others are negative", self._mark_unassessed_negative)
        grid = QGridLayout()
        grid.setVerticalSpacing(2)
        grid.setColumnMinimumWidth(3, 16)
        grid.addWidget(create_label("Right", "heading"), 0, 1)
        grid.addWidget(create_label("Left", "heading"), 0, 4)
        names = list(
            dict.fromkeys(
                level.name for level in sorted(ALL_LEVELS, key=lambda level: not level.side)
            )
        )
        for row_index, name in enumerate(names, start=1):
            grid.addWidget(
                create_label(name + " (midline)" * (name in MIDLINE_NAMES)), row_index, 0
            )
        for level, control in self.statuses.items():
            row_index, column_index = (
                names.index(level.name) + 1,
                4 if level.side is Side.LEFT else 1,
            )
            grid.addWidget(control, row_index, column_index)
            grid.addWidget(self.dissected[level], row_index, column_index + 1)
            control.value_selected.connect(partial(self._set_finding, level))
            self.dissected[level].clicked.connect(self._set_dissected)
        self.create_layout(create_row(self.modality, STRETCH, self.rest), grid, close_text="Close")
        self.modality.value_selected.connect(self._update_controls)
        self._update_controls()

    def _update_controls(self) -> None:
        clinical = self.case.clinical
        for level, control in self.statuses.items():
            findings = clinical.findings
            control.set_value(findings and findings.get_status(level, self.modality.value))
            self.dissected[level].setChecked(level in clinical.dissected)
            self.dissected[level].setVisible(clinical.intent is Intent.POST_OPERATIVE)
        self.rest.setEnabled(self.modality.value.is_imaging)

    def _set_finding(self, level: Level, status: Status) -> None:
        self.case.mark(level, status, self.modality.value)
        self._update_controls()

    def _mark_unassessed_negative(self) -> None:
        findings, modality = self.case.clinical.findings or Findings(), self.modality.value
        unassessed_levels = [
            level
            for level in ALL_LEVELS
            if findings.get_status(level, modality) is Status.NOT_ASSESSED
        ]
        self.case.set_findings(findings.with_status(unassessed_levels, Status.NEGATIVE, modality))
        self._update_controls()

    def _set_dissected(self) -> None:
        self.case.set_dissected(level for level, box in self.dissected.items() if box.isChecked())
