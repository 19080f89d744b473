"""List the received CT series in the inbox directory, with the state of each."""

import hashlib
import shutil
import time
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from functools import lru_cache
from pathlib import Path

from lymphplanner.dicom.discovery import SeriesEntry, find_series
from lymphplanner.dicom.header import Patient
from lymphplanner.dicom.series_store import DICOM_SUBDIRECTORY, IMAGE_PATTERN, UNFINISHED_MARKER
from lymphplanner.errors import InputError, OutputError
from lymphplanner.locations import get_application_directories
from lymphplanner.planning.case_file.schemas import SUFFIX
from lymphplanner.settings import Settings
from lymphplanner.storage.atomic import write_file_atomically
from lymphplanner.storage.documents import JsonFormat
from lymphplanner.storage.schema import Schema

IDLE_TIMEOUT_S = 10.0
"""DICOM has no end-of-series message, and some scanners open one association per image."""
_MAX_LOCALISERS = 3
_FAILURE_SUFFIX, _PLAIN_TEXT_FAILURE_SUFFIX = ".failed.json", ".failed"
"""Release 0.1.0 stored the cause of a failure as plain text, under the second suffix."""


class _FailureRecord(Schema, frozen=True):
    cause: str


_FAILURE_FORMAT = JsonFormat(
    schema=_FailureRecord, noun="failure record", tag="lymphplanner-inbox-failure"
)


class InboxState(Enum):
    RECEIVING = "receiving"
    INCOMPLETE = "incomplete"
    WAITING = "waiting for levels"
    READY = "ready"
    FAILED = "failed"


@dataclass(frozen=True)
class InboxItem:
    directory: Path
    patient: Patient
    study_date: str
    description: str
    slice_count: int
    received_at: datetime
    state: InboxState
    note: str
    """The reason for the state INCOMPLETE or FAILED."""
    case_file: Path
    """Contains a fingerprint of the image files, so a changed series gets a new case file."""

    @property
    def input_path(self) -> Path:
        """The path to open: `case_file` in state READY, and otherwise the DICOM directory."""
        is_ready = self.state is InboxState.READY
        return self.case_file if is_ready else self.directory / DICOM_SUBDIRECTORY


def get_inbox_directory(settings: Settings) -> Path:
    """Return `settings.receiver.inbox`, or the default in the user's data directory."""
    default = get_application_directories().user_data_path / "inbox"
    return (settings.receiver and settings.receiver.inbox) or default


def list_inbox(directory: Path, idle_timeout_s: float = IDLE_TIMEOUT_S) -> tuple[InboxItem, ...]:
    """List the series in `directory`, newest first. Headers are cached until the files change.

    A series whose newest image is less than `idle_timeout_s` seconds old is in state RECEIVING.
    """
    dicom_directories = directory.glob(f"*/{DICOM_SUBDIRECTORY}")
    items = (read_item(each.parent, idle_timeout_s) for each in dicom_directories)
    return tuple(sorted(filter(None, items), key=lambda item: item.received_at, reverse=True))


def read_item(series_directory: Path, idle_timeout_s: float) -> InboxItem | None:
    """Describe `series_directory` as `list_inbox` does, or return None if it has no CT."""
    try:
        image_paths = sorted((series_directory / DICOM_SUBDIRECTORY).glob(IMAGE_PATTERN))
        if not image_paths:
            return None
        fingerprint, received_at = _compute_fingerprint(image_paths)
        case_file = series_directory / f"levels-{fingerprint}{SUFFIX}"
        patient, date, description, slice_count, state, note = _inspect_series(
            series_directory, fingerprint
        )
        if abs(time.time() - received_at) < idle_timeout_s:
            state, note = InboxState.RECEIVING, ""
        elif case_file.exists():
            state, note = InboxState.READY, ""
        elif (series_directory / UNFINISHED_MARKER).exists():
            state = InboxState.INCOMPLETE
            note = "The transfer did not finish. Send the whole CT again."
        elif (cause := _read_failure(case_file)) is not None:
            state, note = InboxState.FAILED, cause
    except OSError, InputError:  # Another process removed the series meanwhile.
        return None
    received = datetime.fromtimestamp(received_at)
    return InboxItem(
        series_directory, patient, date, description, slice_count, received, state, note, case_file
    )


def remove_item(item: InboxItem) -> None:
    """Delete the images and case files of `item`. Raise `OutputError` on failure."""
    try:
        shutil.rmtree(item.directory)
    except OSError as error:
        cause = f"Cannot remove this directory: {error.strerror}."
        raise OutputError(cause, path=item.directory) from error


def record_failure(item: InboxItem, cause: str) -> None:
    """Put `item` in state FAILED with `cause`, until its images change. Raises `OutputError`."""
    with write_file_atomically(item.case_file.with_suffix(_FAILURE_SUFFIX)) as staged_path:
        staged_path.write_bytes(_FAILURE_FORMAT.encode_document(_FailureRecord(cause=cause)))


def _read_failure(case_file: Path) -> str | None:
    if (path := case_file.with_suffix(_FAILURE_SUFFIX)).exists():
        try:
            return _FAILURE_FORMAT.read_file(path).cause
        except InputError as error:  # An unreadable record must not hide the series.
            return error.cause
    path = case_file.with_suffix(_PLAIN_TEXT_FAILURE_SUFFIX)
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else None


def _compute_fingerprint(image_paths: list[Path]) -> tuple[str, float]:
    """Return a hash of the files' names, sizes and times, and the newest modification time."""
    statuses = {path.name: path.stat() for path in image_paths}
    # The hash is part of stored file names, so this encoding must not change.
    entries = (f"('{name}', {each.st_size}, {each.st_mtime_ns})" for name, each in statuses.items())
    digest = hashlib.sha256(f"[{', '.join(entries)}]".encode()).hexdigest()
    return digest[:12], max(each.st_mtime for each in statuses.values())


@lru_cache(1000)
def _inspect_series(
    series_directory: Path, fingerprint: str
) -> tuple[Patient, str, str, int, InboxState, str]:
    """Read the headers. `fingerprint` is only the cache key."""
    inventory = find_series(series_directory / DICOM_SUBDIRECTORY)
    if not inventory.series:
        raise InputError("This directory holds no CT series.", path=series_directory)
    first = inventory.series[0]
    if not first.is_usable:
        state, note = InboxState.FAILED, first.error_message or ""
    elif len(inventory.series) > 1:
        state, note = InboxState.FAILED, "The series holds several scans. Open it and choose one."
    else:
        note = _describe_missing_images(first)
        state = InboxState.INCOMPLETE if note else InboxState.WAITING
    return first.patient, first.study_date, first.description, first.slice_count, state, note


def _describe_missing_images(entry: SeriesEntry) -> str:
    """Return the evidence in the headers that `entry` is partial, or an empty string."""
    stated_count = max(header.declared_image_count for header in entry.headers)
    numbers = {header.instance_number for header in entry.headers}
    image_count = sum(1 for _ in entry.source.glob(IMAGE_PATTERN))
    if entry.stack and entry.stack.gaps_z_mm:
        return "There are gaps between the slices."
    if stated_count > max(image_count, entry.slice_count):
        return f"Only {image_count} of {stated_count} images have arrived."
    if stated_count != image_count and _has_missing_numbers(numbers, image_count):
        return f"The images are numbered up to {max(numbers)}, but only {image_count} have arrived."
    return ""


def _has_missing_numbers(instance_numbers: set[int], image_count: int) -> bool:
    """Return whether `instance_numbers` imply more than `image_count` images.

    Scanners start a series at 0, 1 or in a later hundred (101, 2001), and localisers may take the
    first few numbers. Any other start indicates that the first images are missing.
    """
    if len(instance_numbers) < 2:
        return False
    first, last = min(instance_numbers), max(instance_numbers)
    skipped_count = first % 100 - 1
    return last - first >= image_count or skipped_count > min(_MAX_LOCALISERS, image_count / 4)
