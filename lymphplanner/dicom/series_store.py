"""Store received CT images and structure sets, in one directory per series and patient.

No text from a sender becomes part of a path: names are hashes of UIDs. No stored file is ever
replaced: an image that reuses a series' UIDs for other content goes to a separate directory.
"""

import hashlib
import shutil
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from pydicom import uid

from lymphplanner.dicom import limits
from lymphplanner.dicom.elements import DicomFile
from lymphplanner.dicom.header import Patient, read_header, read_references
from lymphplanner.dicom.network import STORED_CLASSES
from lymphplanner.dicom.sources import Source, SourceReader
from lymphplanner.errors import InputError, OutputError
from lymphplanner.storage.atomic import write_file_atomically

DICOM_SUBDIRECTORY = "dicom"
"""Holds a series directory's received files, `CT-*.dcm` and `RS-*.dcm`."""
IMAGE_PATTERN = "CT-*.dcm"
UNFINISHED_MARKER = "unfinished"
"""An empty file in a series directory, present during a transfer and after one that failed."""

_RESERVED_DISK_BYTES = 500_000_000
_MAX_FILES_PER_SERIES = limits.MAX_SLICES + 100


@dataclass(eq=False)
class _SeriesTransfer:
    """The images that one association has sent to one series directory."""

    directory: Path
    file_count: int
    sent_names: set[str] = field(default_factory=set)
    created_names: set[str] = field(default_factory=set)


@dataclass(eq=False)
class Transfer:
    """The state of one association. `series` is keyed by series UID and patient."""

    series: dict[tuple[str, Patient], _SeriesTransfer] = field(default_factory=dict)
    superseded_series: list[_SeriesTransfer] = field(default_factory=list)
    """Those that the transfer left when an image conflicted with a stored one."""
    has_failed: bool = False

    @property
    def series_directories(self) -> set[Path]:
        return {series.directory for series in self.series.values()}


class SeriesStore:
    """Writes into `inbox_directory`. The caller serialises all calls."""

    def __init__(self, inbox_directory: Path) -> None:
        self._inbox_directory = inbox_directory
        self._active: set[_SeriesTransfer] = set()
        self._resent_names: dict[Path, set[str]] = {}
        """For each interrupted series, the images that successful transfers have sent since."""

    def store_object(self, data: bytes, transfer: Transfer) -> None:
        """Store the encoded DICOM file `data`, which arrived in `transfer`.

        Raise `InputError` if it is invalid, and `OutputError` or `OSError` if it cannot be written.
        """
        file = DicomFile(data, max_bytes=limits.MAX_RECEIVED_BYTES)
        series_uid, sop_uid = (
            file.body.get_code("SeriesInstanceUID"),
            file.body.get_code("SOPInstanceUID"),
        )
        if file.parse_error or not (series_uid and sop_uid) or file.sop_class not in STORED_CLASSES:
            raise InputError("The object is not a complete CT image or structure set.")
        patient = Patient.from_elements(file.body)
        if file.sop_class == uid.RTStructureSetStorage:
            ct_series_uid = next(iter(read_references(file.body)[1]), series_uid)
            self._store_structure_set(data, ct_series_uid, sop_uid, patient, transfer)
        else:
            self._store_image(data, series_uid, f"CT-{_hash_uid(sop_uid)}.dcm", patient, transfer)

    def finish_transfer(self, transfer: Transfer) -> None:
        """Remove the unfinished marker of each series that `transfer` has completed."""
        for series in (*transfer.superseded_series, *transfer.series.values()):
            self._finish_series(series, has_failed=transfer.has_failed)

    def _store_image(
        self, data: bytes, series_uid: str, name: str, patient: Patient, transfer: Transfer
    ) -> None:
        previous = series = transfer.series.get((series_uid, patient))
        if series is None or _has_other_content(series.directory, name, data):
            directory = next(
                directory
                for directory in self._iterate_directories(series_uid)
                if _accepts_patient(directory, patient)
                and not _has_other_content(directory, name, data)
                and not (previous and _has_images(directory))
            )
            series = transfer.series[series_uid, patient] = self._start_series(directory)
            if previous:
                transfer.superseded_series.append(previous)
                if name not in previous.sent_names:
                    self._move_series(previous, series)
        self._add_image(series, name, data)

    def _store_structure_set(
        self, data: bytes, series_uid: str, sop_uid: str, patient: Patient, transfer: Transfer
    ) -> None:
        """Prefer this transfer's series, then the same patient's, then the same patient ID's."""
        candidates = []
        for directory in self._iterate_directories(series_uid):
            stored_patient = _read_patient(directory)
            if stored_patient is None or stored_patient.id == patient.id:
                is_in_transfer = directory in transfer.series_directories
                candidates.append((not is_in_transfer, stored_patient != patient, directory))
            if stored_patient is None:
                break
        directory = min(candidates)[-1]
        name = f"RS-{_hash_uid(sop_uid)}.dcm"
        if _has_other_content(directory, name, data):
            name = f"RS-{hashlib.sha256(data).hexdigest()[:24]}.dcm"
        _write_new_file(directory, name, data, _count_files(directory))

    def _iterate_directories(self, series_uid: str) -> chain[Path]:
        first = self._inbox_directory / _hash_uid(series_uid)
        return chain([first], (first.with_name(f"{first.name}-{number}") for number in count(2)))

    def _start_series(self, directory: Path) -> _SeriesTransfer:
        marker = directory / UNFINISHED_MARKER
        if marker.exists() and not self._is_active(directory):
            self._resent_names.setdefault(directory, set())
        (directory / DICOM_SUBDIRECTORY).mkdir(parents=True, exist_ok=True)
        marker.touch()
        series = _SeriesTransfer(directory, _count_files(directory))
        self._active.add(series)
        return series

    def _add_image(self, series: _SeriesTransfer, name: str, data: bytes) -> None:
        if _write_new_file(series.directory, name, data, series.file_count):
            series.file_count += 1
            series.created_names.add(name)
        series.sent_names.add(name)

    def _move_series(self, source: _SeriesTransfer, target: _SeriesTransfer) -> None:
        """Take a transfer's images out of the stored series that a later image conflicted with."""
        source_directory = source.directory / DICOM_SUBDIRECTORY
        for name in source.sent_names:
            self._add_image(target, name, (source_directory / name).read_bytes())
        for name in source.created_names:
            (source_directory / name).unlink()
        source.sent_names.clear()

    def _finish_series(self, series: _SeriesTransfer, *, has_failed: bool) -> None:
        """An interrupted series is complete only once every stored image has been sent again."""
        directory = series.directory
        self._active.discard(series)
        if has_failed:
            self._resent_names[directory] = set()
        elif directory in self._resent_names:
            self._resent_names[directory] |= series.sent_names
            stored_paths = (directory / DICOM_SUBDIRECTORY).glob(IMAGE_PATTERN)
            if {path.name for path in stored_paths} <= self._resent_names[directory]:
                del self._resent_names[directory]
        if directory not in self._resent_names and not self._is_active(directory):
            (directory / UNFINISHED_MARKER).unlink(missing_ok=True)

    def _is_active(self, directory: Path) -> bool:
        return any(series.directory == directory for series in self._active)


def _write_new_file(directory: Path, name: str, data: bytes, file_count: int) -> bool:
    """Write `data` unless `name` exists in the series directory. Return whether it was written."""
    path = directory / DICOM_SUBDIRECTORY / name
    if path.exists():
        return False
    if file_count >= _MAX_FILES_PER_SERIES:
        raise OutputError(f"The series already has {file_count} files, which is the limit.")
    if shutil.disk_usage(directory.parent).free - len(data) < _RESERVED_DISK_BYTES:
        raise OutputError(f"Fewer than {_RESERVED_DISK_BYTES} bytes would stay free on the disk.")
    with write_file_atomically(path, overwrite=False) as staged_path:
        staged_path.write_bytes(data)
    return True


def _count_files(directory: Path) -> int:
    return sum(1 for _ in (directory / DICOM_SUBDIRECTORY).glob("*.dcm"))


def _has_other_content(directory: Path, name: str, data: bytes) -> bool:
    path = directory / DICOM_SUBDIRECTORY / name
    return path.exists() and path.read_bytes() != data


def _has_images(directory: Path) -> bool:
    return any((directory / DICOM_SUBDIRECTORY).glob(IMAGE_PATTERN))


def _accepts_patient(directory: Path, patient: Patient) -> bool:
    """Images must agree in every patient attribute, and a structure set in the patient ID."""
    stored_patient = _read_patient(directory)
    if stored_patient is None:
        return True
    return stored_patient == patient if _has_images(directory) else stored_patient.id == patient.id


def _read_patient(directory: Path) -> Patient | None:
    """Return the patient of a series directory's images, or else of its structure sets."""
    path = min((directory / DICOM_SUBDIRECTORY).glob("*.dcm"), default=None)
    if path is None:
        return None
    with SourceReader() as opener:
        header = read_header(Source(str(path), path.stat().st_size), opener)
    return header.patient if header else None


def _hash_uid(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
