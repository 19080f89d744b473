"""The dialog that compares the installed protocol and models with the sign-off, and records one."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QFormLayout, QLineEdit, QWidget

from lymphplanner.errors import InputError
from lymphplanner.progress import Progress
from lymphplanner.ui.dialogs.base import Dialog
from lymphplanner.ui.tables import add_row, create_table
from lymphplanner.ui.widgets import create_label, format_tooltip, set_text_or_hide

if TYPE_CHECKING:
    from lymphplanner.planning.sign_off import SignOffStatus


def load_installation_status(_: Progress) -> SignOffStatus:
    from lymphplanner.planning.policy import Policy
    from lymphplanner.planning.sign_off import standing

    return standing(Policy.load())


class SignOffDialog(Dialog):
    """Signs off the components that the settings reference, never the overrides of one case."""

    def __init__(
        self, parent: QWidget, installation_status: SignOffStatus, case_status: SignOffStatus | None
    ) -> None:
        super().__init__(parent, "Sign off the protocol and models", 760, 440)
        self._installation_status = installation_status
        self.summary = create_label(
            str(installation_status),
            "strong" if installation_status.is_commissioned else "warning",
            wrap=True,
        )
        self.parts = create_table(("Part", "In use", "SHA-256", "Signed"), stretch_column=1)
        for part, item in installation_status.items.items():
            signed = "No" if part in installation_status.changed_components else "Yes"
            row = add_row(self.parts, (part.capitalize(), item.name, item.sha256[:12], signed))
            row.setToolTip(2, format_tooltip(item.sha256))
        items = case_status.items if case_status else installation_status.items
        differing_parts = ", ".join(
            part
            for part in installation_status.items
            if items.get(part) != installation_status.items[part]
        )
        self.departure = create_label(kind="warning", wrap=True)
        self.name = QLineEdit(placeholderText="The person who answers for it")
        self.note = QLineEdit(placeholderText="What it rests on, such as an evaluation's report")
        form = QFormLayout()
        form.addRow("Name", self.name)
        form.addRow("Note", self.note)
        buttons = {"Sign off": lambda: self._write_sign_off(withdraw=False)}
        if installation_status.latest_sign_off and installation_status.latest_sign_off.items:
            buttons["Withdraw"] = lambda: self._write_sign_off(withdraw=True)
        self.create_layout(
            self.summary, self.parts, self.departure, form, buttons=buttons, close_text="Close"
        )
        set_text_or_hide(
            self.departure,
            differing_parts and f"The open patient does not use these: {differing_parts}.",
        )
        self.name.setFocus()

    def _write_sign_off(self, *, withdraw: bool) -> None:
        from lymphplanner.planning.sign_off import append_sign_off

        if self._installation_status.read_error:
            raise InputError(self._installation_status.read_error)
        append_sign_off(
            {} if withdraw else self._installation_status.items, self.name.text(), self.note.text()
        )
        self.accept()
