"""Hidden staging directories, and the removal of those that a killed process left behind.

A writer holds `NAME.lock` from before it creates the directory `NAME` until after it removes it,
so a directory whose lock is free is abandoned. Each is also recorded in the user's state
directory, so that the next start finds it wherever it is.
"""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lymphplanner.locations import get_application_directories
from lymphplanner.storage.locks import TEMPORARY_PREFIX, hold_lock

_STAGING_NAME = re.compile(re.escape(TEMPORARY_PREFIX) + "[0-9a-f]{16}")
_UNLOCKED_STAGING_NAME = re.compile(re.escape(TEMPORARY_PREFIX) + "[0-9a-f]{8}")
"""Release 0.1.0 took no lock, so only the age shows that its directory is abandoned."""
_UNLOCKED_MAX_AGE_S = 24 * 3600
_destinations: dict[Path, Path] = {}
"""The output directory of each of this process's staging directories."""


@contextmanager
def create_staging_directory(output_directory: Path) -> Iterator[Path]:
    """Yield an empty directory on the file system of `output_directory`, and remove it on exit."""
    output_directory = output_directory.resolve()
    parent = _find_existing_ancestor(output_directory)
    remove_abandoned_staging(parent)
    staging_directory = parent / f"{TEMPORARY_PREFIX}{os.urandom(8).hex()}"
    with hold_lock(_get_lock_path(staging_directory)), _record_location(staging_directory):
        # On Windows a file keeps the access rights of the directory in which it was created, so
        # mode 0o700 would lock the planning system out of an export to a shared directory.
        staging_directory.mkdir(0o777 if os.name == "nt" else 0o700)
        _destinations[staging_directory] = output_directory
        try:
            yield staging_directory
        finally:
            del _destinations[staging_directory]
            shutil.rmtree(staging_directory, ignore_errors=True)


def resolve_destination(path: Path) -> Path:
    """Return the real path that `path` will have once all enclosing atomic writes commit.

    A relative path stored inside a file must be computed from this, not from the staged path.
    """
    path = path.resolve()
    for parent in path.parents:
        if output_directory := _destinations.get(parent):
            return resolve_destination(output_directory / path.relative_to(parent))
    return path


def _find_existing_ancestor(path: Path) -> Path:
    """Return the absolute `path` if it exists, and otherwise its nearest existing parent."""
    return next((each for each in (path, *path.parents) if each.exists()), path)


def remove_abandoned_staging(directory: Path) -> None:
    """Remove the staging directories in `directory` that no live process holds."""
    for entry in directory.glob(f"{TEMPORARY_PREFIX}*"):
        _remove_if_abandoned(entry.with_name(entry.name.removesuffix(".lock")))


def remove_recorded_staging() -> None:
    """Remove the staging directories that this user's killed processes left in any directory."""
    for record_path in _get_record_directory().glob(f"{TEMPORARY_PREFIX}*"):
        with suppress(OSError):
            parent = Path(os.fsdecode(record_path.read_bytes()))
            # A record whose parent is missing stays, since a drive may only be unmounted.
            if (
                parent.is_absolute()
                and parent.is_dir()
                and _remove_if_abandoned(parent / record_path.name)
            ):
                record_path.unlink()


def _remove_if_abandoned(staging_directory: Path) -> bool:
    """Return whether `staging_directory` was abandoned and no longer exists."""
    if staging_directory in _destinations:
        return False
    with suppress(OSError):  # This includes the TimeoutError of a lock that is held.
        if _STAGING_NAME.fullmatch(staging_directory.name):
            with hold_lock(_get_lock_path(staging_directory)) as is_locked:
                if is_locked:
                    shutil.rmtree(staging_directory, ignore_errors=True)
                    return not staging_directory.exists()
        elif (
            _UNLOCKED_STAGING_NAME.fullmatch(staging_directory.name)
            and time.time() - staging_directory.stat().st_mtime > _UNLOCKED_MAX_AGE_S
        ):
            shutil.rmtree(staging_directory)
            return True
    return False


@contextmanager
def _record_location(staging_directory: Path) -> Iterator[None]:
    """Record the parent of `staging_directory`. A read-only home directory fails no write."""
    record_path = _get_record_directory() / staging_directory.name
    with suppress(OSError):
        record_path.parent.mkdir(0o700, parents=True, exist_ok=True)
        record_path.write_bytes(os.fsencode(staging_directory.parent))
    try:
        yield
    finally:
        with suppress(OSError):
            record_path.unlink()


def _get_lock_path(staging_directory: Path) -> Path:
    return staging_directory.with_name(f"{staging_directory.name}.lock")


def _get_record_directory() -> Path:
    return get_application_directories().user_state_path / "staging"
