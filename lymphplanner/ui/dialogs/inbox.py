"""The dialog that lists, opens and deletes the received CT series."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from lymphplanner.errors import InputError
from lymphplanner.ui.dialogs.base import Dialog, MessageDialog
from lymphplanner.ui.formatting import format_date, format_patient
from lymphplanner.ui.jobs import Job, JobManager
from lymphplanner.ui.tables import add_row, create_table
from lymphplanner.ui.widgets import create_label

if TYPE_CHECKING:
    from lymphplanner.workflows.inbox import InboxItem

_REFRESH_MS = 2000


class InboxDialog(Dialog):
    def __init__(
        self,
        parent: QWidget,
        jobs: JobManager,
        status: str,
        list_items: Callable[[], Sequence[InboxItem]],
        callback: Callable[[InboxItem], None],
    ) -> None:
        super().__init__(parent, "Inbox", 860, 400)
        self._jobs, self._list_items, self._on_selected = jobs, list_items, callback
        self._items: Sequence[InboxItem] = ()
        self._job: Job | None = None
        self.table = create_table(
            ["Patient", "Scan", "Series", "Slices", "Received", "State"], stretch_column=5
        )
        self._empty = create_label("The inbox is empty.")
        buttons = {"Open": self._open_selected_item, "Delete…": self._confirm_deletion}
        self.create_layout(
            create_label(status, "muted", wrap=True),
            self._empty,
            self.table,
            buttons=buttons,
            close_text="Close",
        )
        self.table.itemDoubleClicked.connect(
            lambda: self.call_with_error_handling(self._open_selected_item)
        )
        self.table.itemSelectionChanged.connect(self._update_buttons)
        self._update_buttons()
        self._timer = QTimer(self, singleShot=True, interval=_REFRESH_MS)
        self._timer.timeout.connect(self._request_items)
        self.finished.connect(self._stop_polling)
        self._request_items()

    def _update_buttons(self) -> None:
        for text in ("Open", "Delete…"):
            self.buttons[text].setEnabled(bool(self.table.selectedItems()))

    def _stop_polling(self) -> None:
        self._timer.stop()
        self._jobs.cancel_jobs(self._job)

    def _request_items(self) -> None:
        list_items = self._list_items
        self._jobs.cancel_jobs(self._job)
        self._job = self._jobs.start_job(
            "", lambda _: list_items(), self._show_items, on_error=self.display_error
        )

    def _show_items(self, items: Sequence[InboxItem]) -> None:
        self._timer.start()
        self._empty.setVisible(not items)
        if items == self._items:
            return
        selected_directory = (
            self._get_selected_item().directory if self.table.selectedItems() else None
        )
        self._items = items
        self.table.clear()
        for item in items:
            state = ": ".join(filter(None, (item.state.value.capitalize(), item.note)))
            scan = format_date(item.study_date), item.description, str(item.slice_count)
            row_item = add_row(
                self.table,
                [format_patient(item.patient), *scan, f"{item.received_at:%Y-%m-%d %H:%M}", state],
            )
            row_item.setSelected(item.directory == selected_directory)

    def _get_selected_item(self) -> InboxItem:
        for row_item in self.table.selectedItems():
            return self._items[self.table.indexOfTopLevelItem(row_item)]
        raise InputError("Choose a CT in the list.")

    def _open_selected_item(self) -> None:
        from lymphplanner.workflows.inbox import InboxState

        item = self._get_selected_item()
        if item.state is InboxState.RECEIVING:
            raise InputError("This CT is still arriving.")
        self.accept()
        self._on_selected(item)

    def _confirm_deletion(self) -> None:
        from lymphplanner.workflows.inbox import remove_item

        item = self._get_selected_item()

        def delete_item() -> None:
            self._timer.stop()
            self._jobs.cancel_jobs(self._job)
            self._job = self._jobs.start_job(
                "",
                lambda _: remove_item(item),
                lambda _: self._request_items(),
                on_error=self.display_error,
            )

        text = "A case that was saved from it cannot be opened until the CT is sent again."
        MessageDialog(
            self, f"Delete the CT of {format_patient(item.patient)}?", text, {"Delete": delete_item}
        ).open()
