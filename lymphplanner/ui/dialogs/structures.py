"""The dialogs that create a structure and that rename one."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFormLayout, QLineEdit, QWidget

from lymphplanner.anatomy.levels import ALL_LEVELS, Level
from lymphplanner.planning.structures.naming import make_unique_name
from lymphplanner.planning.structures.structure import Role
from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import ValueComboBox

ROLES = {
    "Nodal GTV": Role.NODAL_GTV,
    "Primary GTV": Role.PRIMARY_GTV,
    "Primary CTV": Role.PRIMARY_CTV,
    "Surgical bed": Role.BED,
    "Other": Role.OTHER,
}
_STANDARD_NAMES = {
    Role.NODAL_GTV: "GTVn",
    Role.PRIMARY_GTV: "GTVp",
    Role.PRIMARY_CTV: "CTVp",
    Role.BED: "Bed",
    Role.OTHER: "New",
}


class NewStructureDialog(CaseDialog):
    created = Signal()

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "New structure", 380)
        missing_levels = {
            f"Level {k}": k for k in ALL_LEVELS if k.roi_name not in self.case.structures
        }
        self.kind, self.name = ValueComboBox("Kind", {**ROLES, **missing_levels}), QLineEdit()
        form = QFormLayout()
        form.addRow("Kind", self.kind)
        form.addRow("Name", self.name)
        self.create_layout(form, buttons={"Create": self._create_structure})
        self.kind.value_selected.connect(self._suggest_name)
        self._suggest_name(self.kind.set_value(Role.NODAL_GTV).value)

    def _suggest_name(self, kind: Role | Level) -> None:
        is_role = isinstance(kind, Role)
        default_name = _STANDARD_NAMES[kind] if isinstance(kind, Role) else kind.roi_name
        self.name.setText(make_unique_name(default_name, self.case.structures))
        self.name.setEnabled(is_role)

    def _create_structure(self) -> None:
        role = self.kind.value if isinstance(self.kind.value, Role) else Role.LEVEL
        self.session.activate_structure(self.case.add_structure(self.name.text(), role))
        self.created.emit()
        self.accept()


class RenameDialog(CaseDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        self._old_name = session.active_name or ""
        super().__init__(session, parent, f"Rename {self._old_name}", 380)
        self.name = QLineEdit(self._old_name)
        self.name.selectAll()
        form = QFormLayout()
        form.addRow("Name", self.name)
        self.create_layout(form, buttons={"Rename": self._rename_structure})

    def _rename_structure(self) -> None:
        name = self.case.rename_structure(self._old_name, self.name.text())
        self.session.set_visible(name, self.session.is_visible(self._old_name))
        self.session.activate_structure(name)
        self.accept()
