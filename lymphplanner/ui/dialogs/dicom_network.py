"""The dialog that configures the DICOM peers and the storage SCP."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFormLayout, QGridLayout, QLineEdit, QWidget

from lymphplanner.settings import (
    Peer,
    Receiver,
    Settings,
    change_settings,
    get_settings_path,
    validate_peer,
    validate_settings,
)
from lymphplanner.ui.dialogs.base import Dialog
from lymphplanner.ui.jobs import Job, JobManager
from lymphplanner.ui.layouts import STRETCH, create_row
from lymphplanner.ui.widgets import (
    create_button,
    create_check_box,
    create_label,
    create_spin_box,
    set_text_or_hide,
)

_PORT_RANGE = 1, 65535
_DEFAULT_PEER_PORT, _RECEIVING_PORT = 104, 11112


class PeerRow:
    def __init__(self, peer: Peer | None) -> None:
        texts = (peer.name, peer.ae_title, peer.host) if peer else ("", "", "")
        self.name, self.ae_title, self.host = (QLineEdit(text) for text in texts)
        self.port = create_spin_box(peer.port if peer else _DEFAULT_PEER_PORT, *_PORT_RANGE, "")

    @property
    def is_blank(self) -> bool:
        return not (self.ae_title.text() + self.host.text()).strip()

    @property
    def validated_peer(self) -> Peer:
        title, host = self.ae_title.text().strip(), self.host.text().strip()
        name = self.name.text().strip() or title
        return validate_peer(Peer(name, title, host, int(self.port.value())))


class DicomNetworkDialog(Dialog):
    def __init__(self, parent: QWidget, jobs: JobManager, settings: Settings) -> None:
        super().__init__(parent, "DICOM network", 680)
        self._jobs, receiver = jobs, settings.receiver
        self._original = settings
        self._job: Job | None = None
        self.ae_title = QLineEdit(settings.ae_title)
        self.rows = [PeerRow(peer) for peer in (*settings.peers, None)]
        self.echo_buttons = [
            create_button(
                "Test", partial(self.call_with_error_handling, partial(self._echo_peer, peer_row))
            )
            for peer_row in self.rows
        ]
        grid = QGridLayout()
        for column_index, text in enumerate(("Name", "AE title", "Host", "Port")):
            grid.addWidget(create_label(text, "muted"), 0, column_index)
        for row_index, (peer_row, echo_button) in enumerate(
            zip(self.rows, self.echo_buttons, strict=True), start=1
        ):
            for column_index, widget in enumerate(
                (peer_row.name, peer_row.ae_title, peer_row.host, peer_row.port, echo_button)
            ):
                grid.addWidget(widget, row_index, column_index)
        self.echo_status = create_label(kind="muted")
        self.receive = create_check_box(
            "Receive CTs while this window is open", checked=bool(receiver)
        )
        self.address = QLineEdit(receiver.address if receiver else "")
        self.address.setPlaceholderText("An address of this computer")
        self.port = create_spin_box(
            receiver.port if receiver else _RECEIVING_PORT, *_PORT_RANGE, ""
        )
        self.senders = QLineEdit(", ".join(receiver.senders) if receiver else "")
        self.senders.setPlaceholderText("AE titles, or TITLE@address, with commas between them")
        self.inbox = QLineEdit(str(receiver.inbox or "") if receiver else "")
        self.inbox.setPlaceholderText("A private folder of this user")
        form = QFormLayout()
        form.addRow("Listen on", create_row(self.address, create_label("Port"), self.port))
        form.addRow("Accept from", self.senders)
        form.addRow("Inbox", self.inbox)
        for field in (self.address, self.port, self.senders, self.inbox):
            field.setEnabled(bool(receiver))
            self.receive.toggled.connect(field.setEnabled)
        self.create_layout(
            create_row(create_label("This computer's AE title"), self.ae_title, STRETCH),
            create_row(
                create_label("Planning systems to send to", "heading"), STRETCH, self.echo_status
            ),
            grid,
            create_label("Inbox", "heading"),
            self.receive,
            form,
            create_label(f"Stored in {get_settings_path()}", "small", wrap=True),
            buttons={"Save": self._save_settings},
        )
        self.finished.connect(lambda: jobs.cancel_jobs(self._job))

    def _echo_peer(self, entry: PeerRow) -> None:
        peer, title = entry.validated_peer, self.ae_title.text().strip()
        validate_settings(Settings(ae_title=title))

        def run_task(_: object) -> None:
            from lymphplanner.dicom.network import send_echo

            send_echo(peer, title)

        def on_finished(error: Exception | None) -> None:
            set_text_or_hide(self.echo_status, "" if error else f"{peer.name} answers.")
            if error:
                self.display_error(error)

        set_text_or_hide(self.echo_status, f"Calling {peer.name}…")
        self._jobs.cancel_jobs(self._job)
        self._job = self._jobs.start_job("", run_task, on_finished, on_error=on_finished)

    def _save_settings(self) -> None:
        senders = tuple(filter(None, map(str.strip, self.senders.text().split(","))))
        inbox = Path(self.inbox.text().strip()) if self.inbox.text().strip() else None
        receiver = None
        if self.receive.isChecked():
            receiver = Receiver(self.address.text().strip(), int(self.port.value()), senders, inbox)
        peers = tuple(peer_row.validated_peer for peer_row in self.rows if not peer_row.is_blank)
        title = self.ae_title.text().strip()
        change_settings(self._original, ae_title=title, peers=peers, receiver=receiver)
        self.accept()
