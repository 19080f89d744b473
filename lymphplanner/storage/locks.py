"""Inter-process locks. The operating system releases them however their process ends."""

import errno
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lymphplanner.errors import OutputError

TEMPORARY_PREFIX = ".lymphplanner-"
"""Starts the name of every lock file and staging directory; directory scans skip these."""
LOCK_TIMEOUT_S = 60.0
_UNSUPPORTED_ERRNOS = errno.ENOLCK, errno.ENOTSUP
_held_locks: set[tuple[int, Path]] = set()
"""Thread identifier and directory of each `lock_directory` block that is active."""


@contextmanager
def hold_lock(lock_path: Path, timeout_s: float = 0) -> Iterator[bool]:
    """Lock `lock_path` exclusively, and delete it on exit.

    Yield True, or False if the file system has no locks. Raise `TimeoutError` if another holder
    does not release it within `timeout_s` seconds.
    """
    from filelock import FileLock

    lock = FileLock(lock_path, timeout_s, mode=0o666, poll_interval=0.01)
    try:
        lock.acquire()
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRNOS:
            raise
    try:
        yield lock.is_locked
    finally:
        # Unlinking precedes the release, so a waiter detects the unlinked inode and retries.
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, and exclude other writers from it. A thread may nest these blocks.

    Raise `OutputError` if it is not writable, or stays locked for `LOCK_TIMEOUT_S` seconds.
    """
    key = threading.get_ident(), directory.resolve()
    if key in _held_locks:
        yield
        return
    with convert_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        with hold_lock(directory / f"{TEMPORARY_PREFIX}write.lock", LOCK_TIMEOUT_S):
            _held_locks.add(key)
            try:
                yield
            finally:
                _held_locks.remove(key)


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Exclude other writers of `path`, through any symlink, during a read-modify-write cycle."""
    with lock_directory(path.resolve().parent):
        yield


@contextmanager
def convert_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an `OSError` in the block as an `OutputError` that names `path`."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise OutputError(f"Cannot write here: {reason}.", path=path) from error
