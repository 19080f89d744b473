"""Step 2: the positive levels, and the questions that follow from them."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QWidget

from lymphplanner.anatomy.levels import Side
from lymphplanner.planning.clinical import MAX_NODE_MM, Burden
from lymphplanner.planning.protocol import Condition
from lymphplanner.risk.findings import Status
from lymphplanner.ui.dialogs.findings import FindingsDialog
from lymphplanner.ui.formatting import SCREEN_SIDES
from lymphplanner.ui.layouts import STRETCH, create_column, create_row, wrap_layout
from lymphplanner.ui.panels.gtv_proposal import ProposalBox
from lymphplanner.ui.panels.neck_diagram import NeckDiagram
from lymphplanner.ui.panels.step_panel import StepPanel, clear_layout
from lymphplanner.ui.panels.tumour import TumourPanel
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import (
    SegmentedControl,
    create_button,
    create_label,
    create_spin_box,
    format_tooltip,
)

_NO_YES = {"No": False, "Yes": True}


class FindingsPanel(StepPanel):
    def __init__(self, session: Session, tumour: TumourPanel) -> None:
        super().__init__(session)
        self.diagram = NeckDiagram(session)
        self.none_positive = create_button("None positive", self._clear_positive_levels, "choice")
        self.none_positive.setCheckable(True)
        self.more = create_button(
            "More findings…", lambda: FindingsDialog(session, self).open(), "link"
        )
        self.burdens = {side: BurdenBox(session, side) for side in SCREEN_SIDES}
        self.answers: dict[str, SegmentedControl] = {}
        self._questions = QGridLayout()
        self._questions.setVerticalSpacing(2)
        self._questions.setHorizontalSpacing(12)
        self.proposal = ProposalBox(session, tumour)
        self.create_layout(
            "2  Findings",
            [self.more, self.none_positive],
            create_row(self.burdens[Side.RIGHT], self.diagram, self.burdens[Side.LEFT], spacing=0),
            self.proposal,
            self._questions,
        )

    def update_controls(self) -> None:
        if (case := self.session.case) is None:
            return
        clinical = case.clinical
        self.none_positive.setChecked(
            clinical.findings is not None and not clinical.positive_levels
        )
        for box in self.burdens.values():
            box.update_controls()
        questions = case.suggestion.questions if case.suggestion else ()
        if [question.key for question in questions] != list(self.answers):
            clear_layout(self._questions)
            self.answers = {
                question.key: self._add_question(question, index, len(questions))
                for index, question in enumerate(questions)
            }
        for key, control in self.answers.items():
            control.set_value(clinical.get_answer(key))

    def _add_question(self, condition: Condition, index: int, count: int) -> SegmentedControl:
        """Add question `index` of `count`. Several are laid out in two columns, by short name."""
        short_name = condition.key.replace("-", " ").capitalize().replace("level ii", "II")
        label = create_label(
            f"{short_name}?" if count > 1 else condition.question, "small", wrap=True
        )
        label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        label.setToolTip(
            format_tooltip(f"{condition.question}\nUntil it is answered: {condition.if_unanswered}")
        )
        control = SegmentedControl(condition.question, _NO_YES)
        control.value_selected.connect(
            lambda answer: self.session.run_command(
                lambda case: case.set_condition(condition.key, answer)
            )
        )
        row_layout = create_row(label, control, spacing=4)
        row_layout.setStretch(0, 1)
        self._questions.addWidget(wrap_layout(row_layout), *divmod(index, 2))
        return control

    def _clear_positive_levels(self) -> None:
        """Confirm that no level is positive. Equivocal and unassessed levels stay as they are."""
        case = self.session.open_case
        if (findings := case.clinical.findings) is None:
            case.set_positive(())
            return
        for modality, level, status in findings.entries:
            if status is Status.POSITIVE:
                findings = findings.with_status(level, Status.NEGATIVE, modality)
        case.set_findings(findings)
        self.update_controls()


class BurdenBox(QWidget):
    """One side's nodes, shown on that side of the diagram once it has a positive level."""

    def __init__(self, session: Session, side: Side) -> None:
        super().__init__()
        self._session, self._side = session, side
        name = side.name.capitalize()
        self.several = SegmentedControl(f"{name} nodes", {"1": False, "2+": True})
        self.largest = create_spin_box(0, 0, MAX_NODE_MM, "mm")
        self.largest.setSpecialValueText("? mm")
        self.largest.setButtonSymbols(self.largest.ButtonSymbols.NoButtons)
        self.largest.setAccessibleName(f"Largest node on the {name.lower()}")
        self.extranodal = SegmentedControl(f"{name} extranodal extension", _NO_YES)
        self._content = wrap_layout(
            create_column(
                *(create_label(f"{name} nodes", "small"), self.several),
                *(create_label("Largest", "small"), self.largest),
                *(create_label("Extranodal", "small"), self.extranodal),
                STRETCH,
                spacing=2,
            )
        )
        self._content.setToolTip(format_tooltip("What is left open is taken as the worse case."))
        self.setLayout(create_row(self._content))
        self.setFixedWidth(74)
        self.several.value_selected.connect(partial(self._set_burden_field, "several"))
        self.extranodal.value_selected.connect(partial(self._set_burden_field, "extranodal"))
        self.largest.valueChanged.connect(
            lambda mm: self._set_burden_field("largest_mm", mm or None)
        )
        session.opened.connect(partial(self._show_size, None))

    def update_controls(self) -> None:
        clinical = self._session.open_case.clinical
        burden, positive = self._get_burden(), clinical.get_positive_levels(self._side)
        self._content.setVisible(bool(positive))
        is_implied = burden.several is None and len(positive) > 1
        self.several.set_value(True if is_implied else burden.several)
        self.extranodal.set_value(burden.extranodal)
        self._show_size(burden.largest_mm)

    def _show_size(self, largest_mm: float | None) -> None:
        self.largest.blockSignals(True)
        self.largest.setValue(largest_mm or 0)
        self.largest.blockSignals(False)

    def _get_burden(self) -> Burden:
        return self._session.open_case.clinical.burdens.get(self._side, Burden())

    def _set_burden_field(self, name: str, value: Any) -> None:
        burden = replace(self._get_burden(), **{name: value})
        self._session.run_command(lambda case: case.set_burden(self._side, burden))
