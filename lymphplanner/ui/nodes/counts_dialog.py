"""The dialog for the examined and positive node counts of each dissected level."""

from contextlib import suppress
from dataclasses import replace

from PySide6.QtCore import QRegularExpression, Qt
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QGridLayout, QLineEdit, QWidget

from lymphplanner.anatomy.levels import MIDLINE_NAMES, PAIRED_NAMES, Level, Side
from lymphplanner.errors import InputError
from lymphplanner.nodes.staging.model import NodeCount
from lymphplanner.planning import dissection
from lymphplanner.planning.clinical import Intent
from lymphplanner.planning.selection import node_counts
from lymphplanner.risk.findings import Findings
from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.layouts import STRETCH, create_row
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import create_label

_COLUMNS = {
    "Right neck": [Level(name, Side.RIGHT) for name in PAIRED_NAMES],
    "Midline": [Level(name) for name in MIDLINE_NAMES],
    "Left neck": [Level(name, Side.LEFT) for name in PAIRED_NAMES],
}
_DESCRIPTION = (
    "Enter the positive nodes and the nodes examined in each dissected level. A negative level "
    "lowers the risk more, the more nodes it held. The network was not trained on operated "
    "necks, so review these levels' contours."
)


class CountsDialog(CaseDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "Node counts of a dissection", 620, 580)
        self.fields: dict[Level, tuple[QLineEdit, QLineEdit]] = {}
        grid, counts = QGridLayout(), dict(self.case.clinical.node_counts)
        grid.setVerticalSpacing(4)
        for column_index, (title, levels) in enumerate(_COLUMNS.items()):
            grid.addWidget(create_label(title, "strong"), 0, 2 * column_index, 1, 2)
            grid.addWidget(create_label("positive / examined", "small"), 1, 2 * column_index + 1)
            for row_index, level in enumerate(levels, 2):
                count = counts.get(level)
                positive = self._create_count_field(
                    f"{level}, positive", count.positive if count else None
                )
                examined = self._create_count_field(
                    f"{level}, examined", count.examined if count else None
                )
                self.fields[level] = positive, examined
                grid.addWidget(create_label(str(level)), row_index, 2 * column_index)
                grid.addLayout(
                    create_row(positive, create_label("/"), examined, STRETCH),
                    row_index,
                    2 * column_index + 1,
                )
        self.notes = create_label(kind="muted", wrap=True)
        self.notes.setAlignment(Qt.AlignmentFlag.AlignTop)
        definitive = self.case.clinical.intent is Intent.DEFINITIVE
        description = _DESCRIPTION + (
            " Counts make this a post-operative case." if definitive else ""
        )
        body = create_label(description, wrap=True), grid, self.notes, STRETCH
        self.create_layout(*body, buttons={"Apply": self._apply_counts})
        self._update_notes()

    def _create_count_field(self, name: str, value: int | None) -> QLineEdit:
        field = QLineEdit("" if value is None else str(value))
        field.setValidator(QRegularExpressionValidator(QRegularExpression("[0-9]{0,3}"), field))
        field.setAccessibleName(name)
        field.setAlignment(Qt.AlignmentFlag.AlignCenter)
        field.setFixedWidth(48)
        field.textChanged.connect(self._update_notes)
        return field

    def _parse_counts(self) -> dict[Level, NodeCount]:
        counts = {}
        for level, fields in self.fields.items():
            positive, examined = (field.text() for field in fields)
            if positive and examined:
                counts[level] = dissection.validate_count(level, int(examined), int(positive))
            elif positive or examined:
                raise InputError(f"{level} needs both numbers. Write 0 if no node was positive.")
        return counts

    def _update_notes(self) -> None:
        clinical = self.case.clinical
        findings = replace(clinical.findings or Findings(), extras=())
        clinical = replace(clinical, intent=Intent.POST_OPERATIVE, findings=findings)
        notes = ""
        with suppress(InputError):  # An incomplete count is reported on Apply.
            counted = node_counts.replace_counts(clinical, self._parse_counts())
            notes = "\n".join(node_counts.list_evidence_notes(counted))
        self.notes.setText(notes)

    def _apply_counts(self) -> None:
        counts, case = self._parse_counts(), self.case
        if counts != dict(case.clinical.node_counts) or (
            counts and case.clinical.intent is Intent.DEFINITIVE
        ):
            with case.one_step("Node counts"):
                case.set_intent(Intent.POST_OPERATIVE)
                dissection.set_counts(case, counts)
        self.accept()
