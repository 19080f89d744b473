"""A DICOM storage SCP that accepts CT images and structure sets from listed senders."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from lymphplanner.dicom import limits
from lymphplanner.dicom.association import NetworkError
from lymphplanner.dicom.network import STORED_CLASSES, create_entity, set_tcp_nodelay
from lymphplanner.dicom.pixels import SYNTAXES
from lymphplanner.dicom.series_store import SeriesStore, Transfer
from lymphplanner.errors import InputError, OutputError
from lymphplanner.settings import Receiver

_STATUS_SUCCESS, _STATUS_OUT_OF_RESOURCES, _STATUS_CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
_REJECTED_PERMANENT, _SOURCE_SERVICE_USER, _CALLING_AE_NOT_RECOGNIZED = 1, 1, 3


class StorageScp:
    """Listens on one address, from `start_server` to `stop_server`.

    `on_change` is called from a network thread whenever an association ends.
    """

    def __init__(
        self,
        receiver: Receiver,
        ae_title: str,
        inbox_directory: Path,
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self._receiver, self._inbox_directory = receiver, inbox_directory
        self._on_change = on_change
        self._lock = threading.Lock()
        self._store = SeriesStore(inbox_directory)
        self._transfers: dict[Association, Transfer] = defaultdict(Transfer)
        self._pending_bytes: Counter[Association] = Counter()
        self._entity = create_entity(ae_title)
        self._entity.require_called_aet = True
        self._entity.maximum_associations = 4
        self._entity.add_supported_context(Verification)
        # A sender uses the first transfer syntax that it supports, so lossless ones come first.
        for sop_class in STORED_CLASSES:
            self._entity.add_supported_context(sop_class, list(SYNTAXES))

    def start_server(self) -> None:
        """Raise `OutputError` if the inbox cannot be created, `NetworkError` if binding fails."""
        address, port = self._receiver.address, self._receiver.port
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_CONN_OPEN, set_tcp_nodelay),
            (evt.EVT_REQUESTED, self._check_sender),
            (evt.EVT_DATA_RECV, self._count_bytes),
            (evt.EVT_C_STORE, self._handle_store),
            (evt.EVT_RELEASED, self._handle_association_end, [False]),
            (evt.EVT_ABORTED, self._handle_association_end, [True]),
        ]
        try:
            self._inbox_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            cause = f"Cannot create the inbox directory: {error.strerror}."
            raise OutputError(cause, path=self._inbox_directory) from error
        try:
            self._entity.start_server((address, port), block=False, evt_handlers=handlers)
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or "the address is not valid"
            raise NetworkError(f"Cannot listen on {address}, port {port}: {reason}.") from error

    def stop_server(self) -> None:
        self._entity.shutdown()

    def is_receiving(self, series_directory: Path) -> bool:
        """Return whether a live association has sent images to `series_directory`."""
        with self._lock:
            return any(
                series_directory in transfer.series_directories and association.is_alive()
                for association, transfer in self._transfers.items()
            )

    def _check_sender(self, event: Event) -> None:
        """Reject the association unless `TITLE` or `TITLE@address` is among the senders."""
        requestor = event.assoc.requestor
        title = requestor.primitive.calling_ae_title.strip()  # type: ignore[union-attr]
        senders = {sender.strip() for sender in self._receiver.senders}
        is_title_allowed = title in senders and "@" not in title
        if not is_title_allowed and f"{title}@{requestor.address}" not in senders:
            event.assoc.acse.send_reject(
                _REJECTED_PERMANENT, _SOURCE_SERVICE_USER, _CALLING_AE_NOT_RECOGNIZED
            )
            event.assoc.kill()

    def _count_bytes(self, event: Event) -> None:
        """Close the connection once the buffered object exceeds `limits.MAX_RECEIVED_BYTES`."""
        if event.assoc.is_established:
            self._pending_bytes[event.assoc] += len(event.data)
            if self._pending_bytes[event.assoc] > limits.MAX_RECEIVED_BYTES:
                event.assoc.dul.socket.close()  # type: ignore[union-attr]

    def _handle_store(self, event: Event) -> int:
        self._pending_bytes.pop(event.assoc, None)
        with self._lock:
            transfer = self._transfers[event.assoc]
            try:
                self._store.store_object(event.encoded_dataset(), transfer)
            except (InputError, OutputError, OSError, MemoryError) as error:
                transfer.has_failed = True
                is_invalid = isinstance(error, InputError)
                return _STATUS_CANNOT_UNDERSTAND if is_invalid else _STATUS_OUT_OF_RESOURCES
        return _STATUS_SUCCESS

    def _handle_association_end(self, event: Event, was_aborted: bool) -> None:
        self._pending_bytes.pop(event.assoc, None)
        with self._lock:
            transfer = self._transfers.pop(event.assoc, Transfer())
            transfer.has_failed |= was_aborted
            self._store.finish_transfer(transfer)
        self._on_change()
