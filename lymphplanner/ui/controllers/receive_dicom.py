"""Run the inbox service while the settings define a receiver, and show the inbox."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from lymphplanner.errors import LymphPlannerError
from lymphplanner.progress import Progress
from lymphplanner.ui.controllers.open_case import OpenController
from lymphplanner.ui.dialogs.inbox import InboxDialog
from lymphplanner.ui.jobs import JobManager
from lymphplanner.ui.notifications import NotificationArea

if TYPE_CHECKING:
    from lymphplanner.workflows.inbox import InboxItem
    from lymphplanner.workflows.inbox_service import InboxService


class ReceiveController:
    def __init__(
        self, window: QWidget, jobs: JobManager, notices: NotificationArea, opening: OpenController
    ) -> None:
        self._window, self._jobs, self._notices, self._opening = window, jobs, notices, opening
        self._service: InboxService | None = None

    def start_receiver(self) -> None:
        """Start or restart the inbox service with the current settings, in a background job."""

        def restart_service(_: Progress) -> None:
            from lymphplanner.settings import load_settings

            self.stop_receiver()
            if (settings := load_settings()).receiver is not None:
                from lymphplanner.workflows.inbox_service import InboxService

                service = InboxService(
                    settings,
                    lambda item: self._jobs.post_callback(partial(self._notify_if_ready, item)),
                )
                service.start_receiving()
                self._service = service

        def on_error(error: Exception) -> None:
            if isinstance(error, LymphPlannerError):
                self._notices.show_notification("inbox", str(error), persistent=True)
            else:
                self._jobs.report_error(error)

        self._notices.remove_notification("inbox")
        self._jobs.start_job("", restart_service, on_error=on_error)

    def stop_receiver(self) -> None:
        service, self._service = self._service, None
        if service is not None:
            service.stop_receiving()

    def open_network_settings(self) -> None:
        from lymphplanner.settings import load_settings
        from lymphplanner.ui.dialogs.dicom_network import DicomNetworkDialog

        dialog = DicomNetworkDialog(self._window, self._jobs, load_settings())
        dialog.accepted.connect(self.start_receiver)
        dialog.open()

    def show_inbox(self) -> None:
        from lymphplanner.settings import load_settings

        settings, service = load_settings(), self._service

        def list_items() -> tuple[InboxItem, ...]:
            from lymphplanner.workflows.inbox import get_inbox_directory, list_inbox

            return service.list_items() if service else list_inbox(get_inbox_directory(settings))

        status = "This window is not receiving. See File > DICOM network."
        if service and (receiver := settings.receiver):
            status = (
                f"Receiving as {settings.ae_title} on {receiver.address}, port {receiver.port}."
            )
        self._notices.remove_notification("inbox")
        InboxDialog(self._window, self._jobs, status, list_items, self._open_item).open()

    def _open_item(self, item: InboxItem) -> None:
        from lymphplanner.workflows.inbox import InboxState

        is_incomplete = item.state is InboxState.INCOMPLETE
        warning = f"This CT may be incomplete. {item.note}" * is_incomplete
        self._opening.open_path(item.input_path, warning, as_copy=True)

    def _notify_if_ready(self, item: InboxItem) -> None:
        """Notify that `item` is ready. The patient is not named, since another patient may be
        open.
        """
        from lymphplanner.workflows.inbox import InboxState

        if item.state is InboxState.READY:
            choices = {"Show the inbox": self.show_inbox}
            self._notices.show_notification(
                "inbox", "A CT is ready in the inbox.", choices, warning=False, persistent=True
            )
