"""Dialogs that derive a mask from the active structure or target: copy, margin and Booleans."""

import re
from dataclasses import fields
from functools import partial

from PySide6.QtWidgets import QComboBox, QCompleter, QFormLayout, QGridLayout, QWidget

from lymphplanner.errors import InputError
from lymphplanner.imaging.margins import MAX_MARGIN_MM, Margins, apply_directional_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.editing.target_editor import BooleanOperation
from lymphplanner.planning.structures.naming import make_unique_name
from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.formatting import format_structure_title
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import SegmentedControl, ValueComboBox, create_label, create_spin_box


class _DerivationDialog(CaseDialog):
    """`destination` names a new structure, or the editable structure or target to overwrite."""

    def __init__(self, session: Session, parent: QWidget, verb: str, *, in_place: bool) -> None:
        self.source = session.active_name or ""
        super().__init__(session, parent, f"{verb} {self.source}", 420)
        target_names = [target.name for target in session.derived.targets]
        structures = self.case.structures
        editable_names = [*target_names, *(n for n, s in structures.items() if not s.read_only)]
        stem = re.sub(r"[^A-Za-z0-9]+", "_", self.source)[:11].strip("_")
        new_name = make_unique_name(f"{stem}_copy", [*target_names, *structures])
        self.destination = QComboBox(editable=True)
        self.destination.setAccessibleName("Result")
        if completer := self.destination.completer():  # Inline completion would alter a new name.
            completer.setCompletionMode(QCompleter.CompletionMode.PopupCompletion)
        self.destination.addItems([new_name, *editable_names])
        if in_place and self.source in editable_names:
            self.destination.setCurrentText(self.source)
        self._effect = create_label(kind="muted")
        self._editable_names = editable_names
        self.destination.currentTextChanged.connect(self._show_effect)
        self._show_effect(self.destination.currentText())
        self.form = QFormLayout()

    def create_form_layout(self) -> None:
        self.form.addRow("Result", self.destination)
        self.form.addRow("", self._effect)
        self.create_layout(self.form, buttons={"Apply": self.apply_operation})

    def apply_operation(self) -> None:
        raise NotImplementedError

    def show_result(self, name: str) -> None:
        volume_cc = self.case.snapshot().get_mask(name).volume_cc
        self.session.set_visible(name, True)
        self.session.activate_structure(name)
        self.session.show_message(f"{name} is {volume_cc:.1f} cc.")
        self.accept()

    def _show_effect(self, name: str) -> None:
        is_existing = name.strip() in self._editable_names
        self._effect.setText("Its contour is replaced." if is_existing else "A new structure.")


class CopyDialog(_DerivationDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "Copy", in_place=False)
        self.create_form_layout()

    def apply_operation(self) -> None:
        self.show_result(self.case.copy_structure(self.source, self.destination.currentText()))


class MarginDialog(_DerivationDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "Margin on", in_place=True)
        self._runner = self.create_job_runner(session.jobs)
        create_margin_box = partial(create_spin_box, 3, -MAX_MARGIN_MM, MAX_MARGIN_MM, "mm", 1)
        self.margin = create_margin_box()
        self.directions = {field.name: create_margin_box() for field in fields(Margins)}
        grid = QGridLayout()
        for index, (key, box) in enumerate(self.directions.items()):
            row_index, column_index = divmod(2 * index, 4)
            direction = key.removesuffix("_mm").capitalize()
            box.setAccessibleName(direction)
            grid.addWidget(create_label(direction, "muted"), row_index, column_index)
            grid.addWidget(box, row_index, column_index + 1)
            self.margin.valueChanged.connect(box.setValue)
        self.form.addRow("Every direction", self.margin)
        self.form.addRow(grid)
        self.form.addRow(
            create_label("The patient's directions. A negative margin shrinks.", "muted")
        )
        self.create_form_layout()

    def apply_operation(self) -> None:
        def store_mask(result: Mask) -> None:
            self.show_result(self.case.derive_structure(name, result))

        margins = Margins(**{key: box.value() for key, box in self.directions.items()})
        mask, name = self.case.snapshot().get_mask(self.source), self.destination.currentText()
        self._runner.submit_job(
            lambda _: apply_directional_margin(mask, margins),
            lambda result: self.call_with_error_handling(partial(store_mask, result)),
        )


class CombineDialog(_DerivationDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "Combine", in_place=True)
        self.operation = SegmentedControl(
            "Operation", {operation.value.capitalize(): operation for operation in BooleanOperation}
        )
        names = {target.name: target.name for target in session.derived.targets}
        for name, structure in self.case.structures.items():
            title = format_structure_title(structure)
            names[name if title == name else f"{title} ({name})"] = name
        self.operand = ValueComboBox("Second structure", names)
        self.form.addRow("First", create_label(self.source, "strong"))
        self.form.addRow("Operation", self.operation)
        self.form.addRow("Second", self.operand)
        self.create_form_layout()

    def apply_operation(self) -> None:
        if self.operation.value is None or self.operand.value is None:
            raise InputError("Choose the operation and the second structure.")
        sources, name = [self.source, self.operand.value], self.destination.currentText()
        self.show_result(self.case.combine_structures(self.operation.value, sources, name))
