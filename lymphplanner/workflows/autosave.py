"""Store unsaved cases in a private directory, and list them for recovery after a crash.

Each open case has a directory and a lock. The operating system releases the lock however its
process ends, so a directory whose lock is free is abandoned. Writes are atomic.
"""

import shutil
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from lymphplanner.errors import InputError, OutputError
from lymphplanner.locations import get_application_directories
from lymphplanner.planning.case import Case
from lymphplanner.planning.case_file.reader import read_case_json
from lymphplanner.planning.case_file.schemas import SUFFIX
from lymphplanner.planning.case_file.writer import write_case
from lymphplanner.planning.state import CaseState
from lymphplanner.progress import Progress, ignore_progress

_FILE_NAME = f"autosave{SUFFIX}"


def get_autosave_directory() -> Path:
    """Return the parent of this user's autosave directories."""
    return get_application_directories().user_state_path / "autosave"


class Autosave:
    """The autosave of one open `case`, in a subdirectory of `directory`. All methods are
    thread-safe.
    """

    def __init__(self, case: Case, directory: Path | None = None) -> None:
        self._case = case
        self._directory = (directory or get_autosave_directory()) / uuid.uuid4().hex
        self._lock = _create_lock(self._directory)
        self._write_mutex = threading.Lock()
        self._written_state: CaseState | None = None
        self._is_closed = False

    @property
    def file_path(self) -> Path:
        return self._directory / _FILE_NAME

    def write_if_modified(self) -> None:
        """Write the case if it is modified, and otherwise remove the file. Raises `OutputError`."""
        with self._write_mutex:
            snapshot = self._case.snapshot()
            if self._is_closed or not self._case.is_modified:
                self._remove_files()
            elif snapshot.state is not self._written_state:
                try:
                    self._directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    if not self._lock.is_locked:
                        self._lock.acquire()
                    self._directory.mkdir(mode=0o700, exist_ok=True)
                except OSError as error:
                    cause = f"Cannot autosave here: {error.strerror}."
                    raise OutputError(cause, path=self._directory.parent) from error
                write_case(self.file_path, snapshot)
                self._written_state = snapshot.state

    def close_and_delete(self) -> None:
        """Remove the autosave, and make all later writes no-ops."""
        with self._write_mutex:
            self._is_closed = True
            self._remove_files()

    def _remove_files(self) -> None:
        self._written_state = None
        if self._lock.is_locked:
            _remove_directory(self._directory, self._lock)


@dataclass(frozen=True)
class AbandonedAutosave:
    """The autosave of a terminated process. It remains on disk until it is deleted explicitly."""

    path: Path
    patient_name: str
    patient_id: str
    saved_at: datetime

    def open_case(
        self, ct_path: Path | str | None = None, progress: Progress = ignore_progress
    ) -> Case:
        """Open the autosave as a modified case; `ct_path` and `progress` are as for `Case.open`.

        The caller must write the new case's autosave before deleting this one.
        """
        return Case.open(self.path, ct_path, progress, recovered=True)

    def delete_files(self) -> None:
        _remove_directory(self.path.parent, _create_lock(self.path.parent))


def find_abandoned_autosaves(directory: Path | None = None) -> list[AbandonedAutosave]:
    """List the abandoned autosaves in `directory`, newest first, and remove those without a
    file.
    """
    autosaves = []
    entries = (directory or get_autosave_directory()).glob("[0-9a-f]" * 32 + "*")
    for case_directory in {entry.with_suffix("") for entry in entries}:
        lock, path = _create_lock(case_directory), case_directory / _FILE_NAME
        # An unreadable autosave may come from a newer version, so it is not removed.
        with suppress(Timeout, InputError), lock.acquire(blocking=False):
            if path.exists():
                ct, saved_at = read_case_json(path).ct, datetime.fromtimestamp(path.stat().st_mtime)
                autosaves.append(AbandonedAutosave(path, ct.patient_name, ct.patient_id, saved_at))
            else:
                _remove_directory(case_directory, lock)
    return sorted(autosaves, key=lambda autosave: autosave.saved_at, reverse=True)


def _create_lock(directory: Path) -> FileLock:
    return FileLock(directory.with_suffix(".lock"), mode=0o600, thread_local=False)


def _remove_directory(directory: Path, lock: FileLock) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    lock.release(force=True)
    with suppress(OSError):
        Path(lock.lock_file).unlink()
