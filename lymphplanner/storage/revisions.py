"""Optimistic concurrency control for a file that several processes read, edit and write."""

import hashlib
from collections.abc import Callable
from datetime import datetime
from itertools import count
from pathlib import Path

from lymphplanner.errors import InputError, OutputError
from lymphplanner.storage.atomic import copy_permissions, write_file_atomically
from lymphplanner.storage.locks import lock_file


class WriteConflictError(OutputError):
    """Another writer changed `path`. The rejected content was written to `copy_path`."""

    def __init__(self, path: Path, copy_path: Path) -> None:
        super().__init__(
            "Another window or script has changed this file, so it was not overwritten.",
            path=path,
            advice=f"Your version is saved beside it, as {copy_path.name}.",
        )
        self.copy_path = copy_path


def read_revision(path: Path) -> str | None:
    """Return the SHA-256 of the file at `path`, or None if it is absent or unreadable."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None


class RevisionTracker:
    """Remembers the revision of each file that one in-memory document was read from or saved to."""

    def __init__(self) -> None:
        self._revisions: dict[Path, str | None] = {}
        self._copy_paths: dict[Path, Path] = {}

    def read_file[T](self, path: Path, read: Callable[[Path], T]) -> T:
        """Return `read(path)`, repeating the call if the file was replaced while it ran."""
        while True:
            revision = read_revision(path)
            try:
                content = read(path)
            except InputError:
                if read_revision(path) == revision:
                    raise
                continue
            if read_revision(path) == revision:
                self._revisions[path.resolve()] = revision
                return content

    def write_file(
        self, path: Path, write: Callable[[Path], None], *, overwrite: bool = True
    ) -> None:
        """Replace `path` with the file that `write` creates at the temporary path it is given.

        Raise `WriteConflictError`, after writing a copy beside `path`, if `path` changed since it
        was last read or written here; and `OutputError` if it exists while `overwrite` is false.
        """
        with lock_file(path):
            real_path = path.resolve()
            is_conflict = overwrite and self._is_stale(real_path)
            target_path = self._choose_copy_path(real_path) if is_conflict else path
            with write_file_atomically(target_path, overwrite=overwrite) as staged_path:
                write(staged_path)
                revision = read_revision(staged_path)
                if is_conflict:
                    copy_permissions(real_path, staged_path)
            self._revisions[target_path.resolve()] = revision
        if is_conflict:
            raise WriteConflictError(path, target_path)

    def _is_stale(self, real_path: Path) -> bool:
        if real_path not in self._revisions or not real_path.exists():
            return False
        return read_revision(real_path) != self._revisions[real_path]

    def _choose_copy_path(self, real_path: Path) -> Path:
        """Reuse the copy from an earlier conflict unless another writer changed that too."""
        copy_path = self._copy_paths.get(real_path)
        if copy_path is None or self._is_stale(copy_path):
            stem = f"{real_path.stem[:50]}-conflict-{datetime.now():%Y%m%d}"
            candidates = (real_path.with_stem(f"{stem}-{number}") for number in count(1))
            copy_path = next(each for each in candidates if not each.exists(follow_symlinks=False))
            self._copy_paths[real_path] = copy_path
        return copy_path
