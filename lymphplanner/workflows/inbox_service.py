"""Receive CTs and segment each complete series in the background."""

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.receiver import StorageScp
from lymphplanner.errors import CancelledError, InputError, LymphPlannerError, OutputError
from lymphplanner.memory import convert_memory_error
from lymphplanner.planning.case import Case
from lymphplanner.planning.policy import Policy
from lymphplanner.progress import Progress
from lymphplanner.settings import Settings
from lymphplanner.workflows.inbox import (
    IDLE_TIMEOUT_S,
    InboxItem,
    InboxState,
    get_inbox_directory,
    list_inbox,
    read_item,
    record_failure,
)

_IDLE_POLL_INTERVAL_S = 60


def segment_item(item: InboxItem, settings: Settings, progress: Progress) -> Case:
    """Return a new case for the CT of `item`, segmented with the model in `settings`."""
    case = Case(open_ct(item.input_path, progress=progress), Policy.load(settings))
    case.segment(progress)
    return case


class InboxService:
    """Runs the receiver in `settings`, and saves the case that `create_case` makes per series.

    `on_change` is called from a worker thread with each item whose state has changed. Raises
    `InputError` if `settings.receiver` is None.
    """

    def __init__(
        self,
        settings: Settings,
        on_change: Callable[[InboxItem], None] = lambda item: None,
        *,
        create_case: Callable[[InboxItem, Settings, Progress], Case] = segment_item,
        idle_timeout_s: float = IDLE_TIMEOUT_S,
    ) -> None:
        if settings.receiver is None:
            advice = "Give the settings a receiver, with an address, a port and the senders."
            raise InputError("Receiving is off.", advice=advice)
        self._settings, self.directory = settings, get_inbox_directory(settings)
        self._on_change, self._create_case = on_change, create_case
        self._idle_timeout_s = idle_timeout_s
        self._wake_event, self._stop_event = threading.Event(), threading.Event()
        self._scp = StorageScp(
            settings.receiver, settings.ae_title, self.directory, self._wake_event.set
        )
        self._worker: threading.Thread | None = None
        self._reported_states: dict[Path, tuple[InboxState, str]] = {}

    def start_receiving(self) -> None:
        """Start the server and the worker. Raise `NetworkError` if the address cannot be bound."""
        self._scp.start_server()
        self._stop_event.clear()
        self._worker = threading.Thread(target=self._run_worker, name="inbox", daemon=True)
        self._worker.start()

    def stop_receiving(self) -> None:
        """Stop the server, cancel any segmentation and wait for the worker thread."""
        self._stop_event.set()
        self._wake_event.set()
        self._scp.stop_server()
        if self._worker:
            self._worker.join()

    def list_items(self) -> tuple[InboxItem, ...]:
        """Return `list_inbox`, with state RECEIVING where the sender is still connected."""
        return tuple(
            replace(item, state=InboxState.RECEIVING, note="")
            if self._scp.is_receiving(item.directory)
            else item
            for item in list_inbox(self.directory, self._idle_timeout_s)
        )

    def _run_worker(self) -> None:
        while not self._stop_event.is_set():
            self._wake_event.clear()
            items = self.list_items()
            for item in items:
                if self._reported_states.get(item.directory) != (item.state, item.note):
                    self._reported_states[item.directory] = item.state, item.note
                    self._on_change(item)
            waiting = [item for item in items if item.state is InboxState.WAITING]
            if not (waiting and self._process_item(waiting[-1])) and not self._stop_event.is_set():
                is_receiving = any(item.state is InboxState.RECEIVING for item in items)
                self._wake_event.wait(
                    self._idle_timeout_s / 4 if is_receiving else _IDLE_POLL_INTERVAL_S
                )

    def _process_item(self, item: InboxItem) -> bool:
        """Save a case or a failure record for `item`. Return False if neither could be written."""

        def check_cancelled(fraction: float, step: str) -> None:
            if self._stop_event.is_set():
                raise CancelledError

        try:
            case = self._create_case(item, self._settings, check_cancelled)
            current = read_item(item.directory, self._idle_timeout_s)
            if current and current.case_file == item.case_file:
                case.save(item.case_file, overwrite=False)
        except CancelledError:
            return False
        except Exception as error:  # One invalid scan must not terminate the service.
            cause = f"Drawing the levels failed ({type(error).__name__})."
            if isinstance(reported_error := convert_memory_error(error), LymphPlannerError):
                cause = reported_error.cause
            try:
                record_failure(item, cause)
            except OutputError:
                return False
        return True
