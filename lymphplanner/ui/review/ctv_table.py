"""The table in which the user picks the CTVs under review, and their doses."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDoubleSpinBox, QTreeWidgetItem, QWidget

from lymphplanner.ui.layouts import create_column
from lymphplanner.ui.tables import add_row, create_table
from lymphplanner.ui.widgets import create_spin_box

if TYPE_CHECKING:
    from lymphplanner.planning.snapshot import CaseSnapshot

_DOSE_COLUMN = 2


class CtvTable(QWidget):
    choice_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.table = create_table(["Review as a CTV", "cc", "Prescribed"])
        self._rows: dict[str, tuple[QTreeWidgetItem, QDoubleSpinBox]] = {}
        self._shown_masks: dict[str, object] = {}
        self.setLayout(create_column(self.table))
        self.table.itemChanged.connect(self.choice_changed)

    @property
    def chosen_doses_gy(self) -> dict[str, float | None]:
        """The checked structures, each with its dose or None."""
        return {
            name: dose.value() or None
            for name, (item, dose) in self._rows.items()
            if item.checkState(0) is Qt.CheckState.Checked
        }

    def clear_rows(self) -> None:
        self._rows, self._shown_masks = {}, {}
        self.table.clear()

    def show_structures(self, snapshot: CaseSnapshot) -> None:
        """List the imported and manual structures of `snapshot`, keeping the user's choices."""
        from lymphplanner.planning.review import ctv_selection

        masks = {
            name: structure.mask
            for name, structure in snapshot.structures.items()
            if structure.predicted_mask is None and not structure.mask.is_empty
        }
        if masks == self._shown_masks:
            return
        proposed = ctv_selection.propose_ctvs(snapshot)
        chosen: Mapping[str, float | None] = {
            name: dose_gy for name, dose_gy in proposed.items() if name not in self._rows
        } | self.chosen_doses_gy
        self.table.blockSignals(True)
        self.clear_rows()
        self._shown_masks = dict(masks)
        for name in sorted(masks, key=lambda name: name not in chosen):
            item = add_row(self.table, [name, f"{masks[name].volume_cc:.0f}", ""])
            item.setCheckState(
                0, Qt.CheckState.Checked if name in chosen else Qt.CheckState.Unchecked
            )
            dose_gy = chosen.get(name) or ctv_selection.parse_named_dose_gy(name) or 0
            dose = create_spin_box(dose_gy, 0, ctv_selection.MAX_PRESCRIPTION_GY, "Gy", 2)
            dose.setSpecialValueText("none")
            dose.setAccessibleName(f"Prescribed dose of {name}")
            dose.valueChanged.connect(self.choice_changed)
            self.table.setItemWidget(item, _DOSE_COLUMN, dose)
            self._rows[name] = item, dose
        self.table.blockSignals(False)
