"""Dialogs for the selection reason of each level, and for deselecting a positive level."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit, QTreeWidgetItem, QWidget

from lymphplanner.anatomy.levels import ALL_LEVELS, Level
from lymphplanner.errors import InputError
from lymphplanner.planning.formatting import format_level_risk, format_residual_risk
from lymphplanner.planning.selection.combinations import RISK_ADAPTED
from lymphplanner.planning.selection.overrides import MissingReasonError
from lymphplanner.planning.undo.changes import Change
from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.formatting import get_assessment
from lymphplanner.ui.session import Session
from lymphplanner.ui.tables import add_row, create_table
from lymphplanner.ui.widgets import create_label, format_tooltip


def toggle_level_selection(session: Session, parent: QWidget, level: Level) -> None:
    """Toggle the selection of `level`. Deselecting a positive level opens `ReasonDialog`."""
    case = session.open_case
    try:
        case.tick(level, level not in case.selected)
    except MissingReasonError:
        session.notify_change(Change.SELECTION)
        ReasonDialog(session, parent, level).open()


class ReasonDialog(CaseDialog):
    def __init__(self, session: Session, parent: QWidget, level: Level) -> None:
        super().__init__(session, parent, "Leave a positive level untreated")
        self._level = level
        self.reason = QLineEdit(placeholderText="The reason, which goes into the report")
        self.reason.setMaxLength(200)
        question = create_label(f"{level} is positive. Why is it left untreated?", "heading")
        self.create_layout(
            question, self.reason, buttons={"Leave it untreated": self._deselect_level}
        )

    def _deselect_level(self) -> None:
        self.case.tick(self._level, False, self.reason.text())
        self.accept()


class RiskAdaptedDialog(CaseDialog):
    """Asks for the reason to select the investigational risk-adapted combination."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "Use the risk-adapted combination")
        self.reason = QLineEdit(placeholderText="The reason, which goes into the report")
        self.reason.setMaxLength(200)
        self.create_layout(
            create_label("Risk-adapted selection is investigational. Why use it?", "heading"),
            create_label(
                "It does not apply with extranodal extension or a node over 60 mm.", wrap=True
            ),
            self.reason,
            buttons={"Use it": self._select_combination},
        )

    def _select_combination(self) -> None:
        if not self.reason.text().strip():
            raise InputError("Type a reason, such as the trial in which the patient takes part.")
        self.case.choose(RISK_ADAPTED, self.reason.text())
        self.accept()


class LevelsDialog(CaseDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "Why each level is in or out", 900, 660)
        suggestion = self.case.suggestion
        assert suggestion is not None
        self._options = [
            option
            for option in suggestion.combinations.values()
            if option is not suggestion.default
        ]
        titles = [option.title for option in self._options]
        self.table = create_table(
            ["Treat", "Risk (95 % interval)", *titles, "Why"], stretch_column=2 + len(titles)
        )
        self.items: dict[Level, QTreeWidgetItem] = {}
        for level in ALL_LEVELS:
            membership = ("in" if level in option.levels else "out" for option in self._options)
            item = add_row(
                self.table,
                [str(level), format_level_risk(suggestion.assessment, level), *membership],
            )
            for column_index, option in enumerate(self._options, start=2):
                item.setToolTip(column_index, format_tooltip(option.reasons[level]))
            item.setFlags(Qt.ItemFlag.ItemIsEnabled)
            self.items[level] = item
        self.residual = create_label(wrap=True)
        assumed = create_label(" ".join(("Assumed:", *suggestion.assumed)), "muted", wrap=True)
        self.create_layout(self.table, self.residual, assumed, close_text="Close")
        self.table.itemClicked.connect(self._handle_click)
        session.subscribe_to_changes(self, Change.SELECTION, self._update_rows)
        self._update_rows()

    def _update_rows(self) -> None:
        case, reason_column = self.case, 2 + len(self._options)
        for level, item in self.items.items():
            state = Qt.CheckState.Checked if level in case.selected else Qt.CheckState.Unchecked
            item.setCheckState(0, state)
            item.setText(reason_column, case.reason(level))
            item.setToolTip(reason_column, format_tooltip(case.reason(level)))
        self.residual.setText(format_residual_risk(get_assessment(case), case.selected))

    def _handle_click(self, item: QTreeWidgetItem, column: int) -> None:
        if column == 0:
            toggle_level_selection(
                self.session, self, ALL_LEVELS[self.table.indexOfTopLevelItem(item)]
            )
