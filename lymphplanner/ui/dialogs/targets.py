"""The dialog that edits the doses, names and margins of the open case's target preset."""

from dataclasses import replace
from typing import Any

from PySide6.QtWidgets import QFormLayout, QGridLayout, QLineEdit, QWidget

from lymphplanner.planning.presets import TargetDefinition
from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.formatting import capitalize_first
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import create_check_box, create_label, create_spin_box

_MARGINS = {
    "primary_margin_mm": "Primary GTV to high-dose CTV",
    "primary_outer_margin_mm": "Primary GTV to middle-dose CTV",
    "gtv_margin_mm": "Nodal GTV to CTV",
    "extranodal_margin_mm": "The same, with extranodal extension",
    "ptv_margin_mm": "CTV to PTV",
    "skin_crop_mm": "PTV margin stays below the skin by",
}
_EDITED = " (edited)"


class TargetRow:
    def __init__(self, definition: TargetDefinition) -> None:
        self._initial_definition = definition
        self.dose = create_spin_box(definition.dose_gy, 0.1, 100, "Gy", 2)
        self.fractions = create_spin_box(definition.fraction_count or 0, 0, 100, "")
        self.fractions.setSpecialValueText("?")
        self.fractions.setToolTip("The number of fractions if this is the plan's highest dose")
        self.ctv, self.ptv = QLineEdit(definition.ctv_name), QLineEdit(definition.ptv_name)
        self.bone = create_check_box("Bone", checked=definition.crop_bone)
        self.air = create_check_box("Air", checked=definition.crop_air)
        content_label = create_label(capitalize_first(definition.source_volume.value))
        self.widgets = (
            content_label,
            self.dose,
            self.fractions,
            self.ctv,
            self.ptv,
            self.bone,
            self.air,
        )
        self._dose_gy = definition.dose_gy
        self.dose.valueChanged.connect(self._update_names)

    @property
    def target_definition(self) -> TargetDefinition:
        return replace(
            self._initial_definition,
            dose_gy=self.dose.value(),
            fraction_count=int(self.fractions.value()) or None,
            ctv_name=self.ctv.text().strip(),
            ptv_name=self.ptv.text().strip(),
            crop_bone=self.bone.isChecked(),
            crop_air=self.air.isChecked(),
        )

    def _update_names(self, dose_gy: float) -> None:
        """Replace the previous dose (cGy) in the CTV and PTV names with `dose_gy`, converted to
        cGy.
        """
        old, new = (f"{100 * value_gy:.0f}" for value_gy in (self._dose_gy, dose_gy))
        for field in (self.ctv, self.ptv):
            field.setText(field.text().replace(old, new))
        self._dose_gy = dose_gy


class TargetsDialog(CaseDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "Targets for this patient", 780)
        preset = self.case.state.preset
        self.rows = [TargetRow(definition) for definition in preset.targets]
        grid = QGridLayout()
        for column_index, text in enumerate(
            ("Holds", "Dose", "Fractions", "CTV", "PTV", "Crop from")
        ):
            grid.addWidget(create_label(text, "muted"), 0, column_index)
        for row_index, target_row in enumerate(self.rows, start=1):
            for column_index, widget in enumerate(target_row.widgets):
                grid.addWidget(widget, row_index, column_index)
        self.margins = {
            key: create_spin_box(getattr(preset, key), 0, 30, "mm", 1) for key in _MARGINS
        }
        form = QFormLayout(fieldGrowthPolicy=QFormLayout.FieldGrowthPolicy.FieldsStayAtSizeHint)
        for key, text in _MARGINS.items():
            form.addRow(text, self.margins[key])
        self.bone_invaded = create_check_box(
            "The primary invades bone", checked=self.case.state.adjustments.is_bone_invaded
        )
        form.addRow(self.bone_invaded)
        self.create_layout(
            create_label(preset.name, "heading"), grid, form, buttons={"Apply": self._apply_changes}
        )

    def _apply_changes(self) -> None:
        with self.case.one_step("Targets"):
            self._apply_preset()
            if self.bone_invaded.isChecked() != self.case.state.adjustments.is_bone_invaded:
                self.case.set_bone_invaded(self.bone_invaded.isChecked())
        self.accept()

    def _apply_preset(self) -> None:
        old_preset = self.case.state.preset
        margins: dict[str, Any] = {key: box.value() for key, box in self.margins.items()}
        targets = tuple(target_row.target_definition for target_row in self.rows)
        new_preset = replace(old_preset, targets=targets, **margins)
        if new_preset != old_preset:
            doses, old = (
                [f"{t.dose_gy:g}" for t in preset.targets] for preset in (new_preset, old_preset)
            )
            name = old_preset.name if doses == old else "/".join(dict.fromkeys(doses)) + " Gy"
            self.case.set_preset(replace(new_preset, name=name.removesuffix(_EDITED) + _EDITED))
