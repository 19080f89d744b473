"""Listing and reading the files in a directory tree or a zip, without extracting to disk."""

import os
import stat
import zipfile
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from lymphplanner.dicom import limits
from lymphplanner.errors import InputError
from lymphplanner.memory import raise_if_out_of_memory
from lymphplanner.storage.locks import TEMPORARY_PREFIX


@dataclass(frozen=True, slots=True)
class Source:
    file: str
    size: int
    member: str | None = None
    """The member name, if `file` is a zip."""

    @property
    def path(self) -> Path:
        """The path for messages, in which a zip appears as a directory."""
        return Path(self.file if self.member is None else f"{self.file}/{self.member}")


class SourceReader(ExitStack):
    """Reads sources, and keeps each zip open until the `with` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._archives: dict[str, zipfile.ZipFile] = {}

    def read_bytes(self, source: Source, count: int | None = None) -> bytes:
        """Return the first `count` bytes of `source`, by default all. Raises `InputError`."""
        # Reading one extra byte reaches the end of a zip member, which triggers its CRC check.
        count = source.size + 1 if count is None else count
        try:
            if source.member is None:
                with open(source.file, "rb") as stream:  # noqa: PTH123 (Path doubles the time)
                    return stream.read(count)
            if source.file not in self._archives:
                self._archives[source.file] = self.enter_context(zipfile.ZipFile(source.file))
            with self._archives[source.file].open(source.member) as member:
                return member.read(count)
        except Exception as error:  # zipfile propagates any decompressor exception.
            raise_if_out_of_memory(error)
            reason = getattr(error, "strerror", None) or "the zip is damaged"
            raise InputError(f"This file cannot be read: {reason}.", path=source.path) from error


def list_directory(directory: Path, *, recurse: bool = True) -> tuple[list[Source], list[Path]]:
    """Return the regular files in `directory`, sorted by name, and the unreadable directories.

    Raises:
        InputError: There are more than `limits.MAX_FILES` entries.
    """
    sources: list[Source] = []
    unreadable_directories: list[Path] = []
    pending, seen = [str(directory)], set()
    while pending:
        current = pending.pop()
        if (real := os.path.realpath(current)) in seen:
            continue
        seen.add(real)
        try:
            with os.scandir(current) as listing:
                entries = list(islice(listing, limits.MAX_FILES + 1))
        except OSError:
            unreadable_directories.append(Path(current))
            continue
        for entry in entries:
            if entry.name.startswith(TEMPORARY_PREFIX):
                continue
            try:
                if entry.is_dir():
                    pending += [entry.path] * recurse
                elif stat.S_ISREG((status := entry.stat()).st_mode):
                    sources.append(Source(entry.path, status.st_size))
            except OSError:  # Keep the entry, so that reading it reports the cause.
                sources.append(Source(entry.path, 0))
        _check_count(max(len(entries), len(sources) + len(seen) + len(pending)), directory)
    return sorted(sources, key=lambda source: source.file), unreadable_directories


def list_zip(path: Path) -> list[Source]:
    """Return the files in the zip at `path`, sorted by name.

    Raises:
        InputError: The zip is corrupted, encrypted, over a limit, or not stored or deflated.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            _check_all_listed(path, len(archive.infolist()))
            members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    except Exception as error:  # A corrupted central directory raises many exception types.
        advice = "Download or copy it again."
        raise InputError("This zip is damaged or incomplete.", path=path, advice=advice) from error
    _check_count(len(members), path)
    advice = "Unpack it, and open the folder with the CT."
    if sum(member.file_size for member in members) > limits.MAX_UNPACKED_BYTES:
        size = f"{limits.MAX_UNPACKED_BYTES / 1e9:g} GB"
        raise InputError(f"This zip unpacks to more than {size}.", path=path, advice=advice)
    if any(member.flag_bits & 1 for member in members):
        raise InputError("This zip needs a password.", path=path, advice=advice)
    # Python's bzip2 and LZMA readers do not limit the output size of one read.
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise InputError(
            "This zip uses a method other than stored or deflated.", path=path, advice=advice
        )
    if len({member.filename for member in members}) < len(members):
        raise InputError("This zip contains duplicate file names.", path=path)
    sources = [Source(str(path), member.file_size, member.filename) for member in members]
    return sorted(sources, key=lambda source: source.member or "")


def _check_all_listed(path: Path, count: int) -> None:
    """Compare `count` with the end record, since zipfile silently skips corrupted entries."""
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - 66_000))
        end_record = stream.read().rpartition(b"PK\5\6")[2]
    if int.from_bytes(end_record[6:8], "little") not in (count & 0xFFFF, 0xFFFF):
        raise zipfile.BadZipFile


def _check_count(count: int, path: Path) -> None:
    if count > limits.MAX_FILES:
        advice = "Choose the patient's own folder."
        raise InputError(
            f"There are more than {limits.MAX_FILES:,} files.", path=path, advice=advice
        )
