"""The dialog that lists the case's audit trail, newest entry first."""

from PySide6.QtWidgets import QWidget

from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.session import Session
from lymphplanner.ui.tables import create_table


class AuditDialog(CaseDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "Audit trail", 860, 480)
        rows = (
            (entry.time.replace("T", " "), entry.user, entry.action)
            for entry in reversed(self.case.audit)
        )
        self.table = create_table(["When", "Who", "What"], rows, stretch_column=2)
        self.create_layout(self.table, close_text="Close")
