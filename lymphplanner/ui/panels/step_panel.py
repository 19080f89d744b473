"""The base class of the four workflow panels on the right."""

from PySide6.QtWidgets import QFrame, QLayout, QWidget

from lymphplanner.planning.undo.changes import Change
from lymphplanner.ui.layouts import STRETCH, LayoutItem, create_column, create_row
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import create_label


class StepPanel(QFrame):
    input_changes = Change.CLINICAL
    """The changes after which the controls are updated."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.setProperty("kind", "step")
        session.subscribe_to_changes(self, self.input_changes, self.update_controls)

    def create_layout(self, title: str, header_widgets: list[QWidget], *body: LayoutItem) -> None:
        heading = create_row(create_label(title, "heading"), STRETCH, *header_widgets, spacing=4)
        layout = create_column(heading, *body, spacing=4)
        layout.setContentsMargins(10, 5, 10, 6)
        self.setLayout(layout)

    def update_controls(self) -> None:
        """Update the controls from the open case."""
        raise NotImplementedError


def clear_layout(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
