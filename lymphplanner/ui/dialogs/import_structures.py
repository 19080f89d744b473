"""The dialog that imports ROIs from an RTSTRUCT."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.dialogs.structures import ROLES
from lymphplanner.ui.session import Session
from lymphplanner.ui.tables import add_row, create_table
from lymphplanner.ui.widgets import (
    ValueComboBox,
    create_colour_icon,
    create_label,
    set_text_or_hide,
)
from lymphplanner.workflows.structure_import import add_imported_rois

if TYPE_CHECKING:
    from lymphplanner.dicom.rtstruct_reader import StructureSet


class ImportDialog(CaseDialog):
    def __init__(self, session: Session, parent: QWidget, structure_set: StructureSet) -> None:
        from lymphplanner.planning.stale_targets import propose_role

        super().__init__(
            session,
            parent,
            "Existing structures",
            600,
            min(200 + 22 * len(structure_set) + 20 * len(structure_set.warnings), 640),
        )
        self._rois = structure_set.rois
        self.table = create_table(["Import", "Volume", "Use as"])
        self.roles = []
        for roi in structure_set.rois:
            item = add_row(self.table, [roi.name, f"{roi.mask.volume_cc:.1f} cc", ""])
            item.setIcon(0, create_colour_icon(QColor(*roi.colour_rgb), 12))
            item.setCheckState(0, Qt.CheckState.Checked)
            self.roles.append(
                ValueComboBox(f"Use {roi.name} as", ROLES).set_value(propose_role(roi))
            )
            self.roles[-1].setPlaceholderText("")
            self.table.setItemWidget(item, 2, self.roles[-1])
        description = "They stay read-only. The roles are guessed from the names: check them."
        warnings = create_label(kind="warning", wrap=True)
        warning_area = QScrollArea(widgetResizable=True)
        warning_area.setFrameShape(QFrame.Shape.NoFrame)
        warning_area.setMaximumHeight(120)
        warning_area.setWidget(warnings)
        self.create_layout(
            create_label(description, wrap=True),
            self.table,
            *([warning_area] if structure_set.warnings else []),
            buttons={"Import": self._import_selected_rois},
        )
        set_text_or_hide(warnings, "\n".join(structure_set.warnings))

    def _import_selected_rois(self) -> None:
        items = filter(None, map(self.table.topLevelItem, range(len(self._rois))))
        selected_indices = [
            i for i, item in enumerate(items) if item.checkState(0) is Qt.CheckState.Checked
        ]
        add_imported_rois(
            self.case,
            [self._rois[index] for index in selected_indices],
            [self.roles[index].value for index in selected_indices],
        )
        self.accept()
