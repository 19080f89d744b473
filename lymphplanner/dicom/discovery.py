"""Listing the DICOM series and structure sets in a directory or zip, by file content."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import uid

from lymphplanner.dicom.elements import RECOPY_ADVICE
from lymphplanner.dicom.header import CT_CLASSES, Header, Patient, read_header
from lymphplanner.dicom.sources import Source, SourceReader, list_directory, list_zip
from lymphplanner.dicom.stack import (
    Stack,
    UnsupportedSeriesError,
    build_stack,
    select_axial_images,
    split_acquisitions,
)
from lymphplanner.errors import InputError
from lymphplanner.progress import Progress, ignore_progress


@dataclass(frozen=True, eq=False)
class SeriesEntry:
    uid: str
    """SeriesInstanceUID, followed by `#` and the acquisition number if the series was split."""
    description: str
    modality: str
    slice_count: int
    patient: Patient
    study_date: str
    frame_of_reference_uid: str
    source: Path
    """The directory or zip that was scanned."""
    warnings: tuple[str, ...]
    stack: Stack | None = field(repr=False)
    error: InputError | None = field(repr=False)
    headers: tuple[Header, ...] = field(repr=False)

    @property
    def series_instance_uid(self) -> str:
        return self.uid.partition("#")[0]

    @property
    def is_usable(self) -> bool:
        return self.error is None

    @property
    def error_message(self) -> str | None:
        """The reason that the series cannot be opened, or None."""
        if self.error is None:
            return None
        prefix = f"{self.error.path.name}: " if self.error.path else ""
        return f"{prefix}{self.error.cause} {self.error.advice}".strip()


@dataclass(frozen=True)
class StructureSetEntry:
    file: Source
    label: str
    patient: Patient
    frame_of_reference_uid: str
    referenced_series_uids: tuple[str, ...]

    @property
    def path(self) -> Path:
        return self.file.path


@dataclass(frozen=True)
class Inventory:
    series: tuple[SeriesEntry, ...]
    """Usable series first, then by decreasing slice count."""
    structure_sets: tuple[StructureSetEntry, ...]
    skipped: tuple[tuple[Path, str], ...]
    """Files and directories that are in neither list, each with the reason."""

    def find_structure_sets(self, frame_of_reference_uid: str) -> tuple[StructureSetEntry, ...]:
        """Return the structure sets whose frame of reference is `frame_of_reference_uid`."""
        return tuple(
            entry
            for entry in self.structure_sets
            if entry.frame_of_reference_uid == frame_of_reference_uid
        )


def find_series(path: Path | str, progress: Progress = ignore_progress) -> Inventory:
    """Scan `path`: a directory, a zip, a DICOMDIR (its directory) or a CT slice (its series).

    Raises:
        InputError: `path` is missing or unreadable, or exceeds a limit in `limits`.
    """
    path = Path(path)
    with SourceReader() as opener:
        sources, unreadable_directories, selected_header = list_sources(path, opener)
        headers = read_headers(sources, opener, progress)
    by_series: dict[str, list[Header]] = defaultdict(list)
    structure_sets, ungrouped = [], []
    for header in headers:
        if header.sop_class == uid.RTStructureSetStorage:
            structure_sets.append(_make_structure_set_entry(header))
        elif header.series_uid and "Image" in (header.non_ct_class_name or "Image"):
            by_series[header.series_uid].append(header)
        else:
            ungrouped.append(header)
    suspects = _SuspectFileIndex(ungrouped, by_series.values())
    if selected_header:
        by_series, ungrouped = (
            {selected_header.series_uid: by_series[selected_header.series_uid]},
            [],
        )
    series = [
        entry
        for group in by_series.values()
        for entry in _build_series_entries(group, suspects, path)
    ]
    series.sort(key=lambda entry: (not entry.is_usable, -entry.slice_count))
    skipped = [(directory, "This folder cannot be opened.") for directory in unreadable_directories]
    skipped += [(header.source.path, _get_skip_reason(header)) for header in ungrouped]
    inventory = Inventory(tuple(series), tuple(structure_sets), tuple(skipped))
    if selected_header:
        return Inventory(
            inventory.series,
            inventory.find_structure_sets(selected_header.frame_of_reference_uid),
            (),
        )
    return inventory


def read_headers(
    sources: Sequence[Source], opener: SourceReader, progress: Progress
) -> list[Header]:
    """Return the header of each of `sources`, omitting macOS resource forks."""
    headers = []
    for index, source in enumerate(sources):
        if index % 64 == 0:
            progress(index / len(sources), "Looking for CT series")
        if header := read_header(source, opener):
            headers.append(header)
    return headers


def list_sources(
    path: Path, opener: SourceReader
) -> tuple[list[Source], list[Path], Header | None]:
    """Return the files to scan, the unreadable directories, and the header if `path` is a slice."""
    try:
        if path.is_dir():
            return *list_directory(path), None
        if not path.is_file():
            raise InputError("There is no such file or folder.", path=path)
        source = Source(str(path), path.stat().st_size)
    except OSError as error:
        raise InputError(f"This cannot be opened: {error.strerror}.", path=path) from error
    header = read_header(source, opener) or Header(source)
    if not header.is_dicom and (
        opener.read_bytes(source, 2) == b"PK" or path.suffix.lower() == ".zip"
    ):
        return list_zip(path), [], None
    if header.sop_class == uid.MediaStorageDirectoryStorage:
        return *list_directory(path.parent), None
    if header.sop_class in CT_CLASSES and header.series_uid:
        return *list_directory(path.parent, recurse=False), header
    return [source], [], None


class _SuspectFileIndex:
    """An index of files outside any series that may be corrupted slices of one."""

    def __init__(self, ungrouped: Sequence[Header], series: Iterable[Sequence[Header]]) -> None:
        self._by_similarity_key: dict[tuple[Path, object], Header] = {}
        for header in (*ungrouped, *(group[0] for group in series if len(group) == 1)):
            if header.non_ct_class_name:
                continue
            path = header.source.path
            similarity_key: object
            if header.is_dicom and header.parse_error and path.name.upper() != "DICOMDIR":
                similarity_key = None
            elif header.series_uid:
                similarity_key = _make_attribute_key(header, header.series_number)
            elif header.parse_error and path.suffix.lower() in (".dcm", ".ima"):
                similarity_key = None
            else:
                similarity_key = (
                    None if header.sop_class in CT_CLASSES else _make_name_pattern(path)
                )
            self._by_similarity_key.setdefault((path.parent, similarity_key), header)

    def find_suspect(self, slices: Sequence[Header]) -> Header | None:
        """Return a file beside `slices` that is corrupted, or has a similar name or attributes."""
        for header in slices if self._by_similarity_key else ():
            path = header.source.path
            numbers = (header.series_number, "") if len(slices) > 1 else ()
            for similarity_key in (
                None,
                _make_name_pattern(path),
                *(_make_attribute_key(header, n) for n in numbers),
            ):
                suspect = self._by_similarity_key.get((path.parent, similarity_key))
                if suspect and suspect.series_uid != header.series_uid:
                    return suspect
        return None


def _make_attribute_key(header: Header, series_number: str) -> tuple[object, ...]:
    layout = ((f.image_type, f.orientation, f.position_lps[:2]) for f in header.frames[:1])
    return header.frame_of_reference_uid, series_number, header.description, *layout


def _make_name_pattern(path: Path) -> str:
    return re.sub(r"[0-9a-f]{8,}|[0-9][0-9.]*", "#", path.name.lower())


def _build_series_entries(
    headers: list[Header], suspects: _SuspectFileIndex, search_root: Path
) -> list[SeriesEntry]:
    def make_entry(
        members: Sequence[Header],
        slices: int,
        outcome: Stack | InputError,
        acquisition: int | None = None,
        warnings: tuple[str, ...] = (),
    ) -> SeriesEntry:
        first = next((header for header in members if not header.parse_error), members[0])
        split = acquisition is not None
        return SeriesEntry(
            first.series_uid + f"#{acquisition}" * split,
            (first.description + f" (acquisition {acquisition})" * split).strip(),
            first.modality,
            slices,
            first.patient,
            first.study_date,
            first.frame_of_reference_uid,
            search_root,
            warnings + (outcome.warnings if isinstance(outcome, Stack) else ()),
            outcome if isinstance(outcome, Stack) else None,
            None if isinstance(outcome, Stack) else outcome,
            tuple(members),
        )

    try:
        _check_headers_intact(headers)
        images, others = select_axial_images(headers)
        if suspect := suspects.find_suspect(headers):
            raise InputError(
                f"{_get_skip_reason(suspect)} It lies among the slices and may be one of them.",
                path=suspect.source.path,
                advice=f"{RECOPY_ADVICE} If the file is not part of it, move the file away.",
            )
    except InputError as error:
        return [make_entry(headers, sum(len(header.frames) or 1 for header in headers), error)]
    names = ", ".join(header.source.path.name for header in others[:5])
    more = f" and {len(others) - 5} more" * (len(others) > 5)
    exclusion_warnings = (f"Left out, as they are not axial slices of this scan: {names}{more}.",)
    entries = []
    for acquisition, part in split_acquisitions(images).items():
        members = list({image.header.source: image.header for image in part}.values())
        try:
            outcome: Stack | InputError = build_stack(part)
        except InputError as error:
            outcome = error
        entries.append(
            make_entry(members, len(part), outcome, acquisition, exclusion_warnings * bool(others))
        )
    return entries


def _check_headers_intact(headers: Sequence[Header]) -> None:
    intact = {header.sop_uid for header in headers if not header.parse_error}
    has_ct = any(header.sop_class in CT_CLASSES for header in headers)
    for header in headers:
        if (
            header.parse_error
            and header.sop_uid not in intact
            and not (has_ct and header.non_ct_class_name)
        ):
            kind = InputError if has_ct else UnsupportedSeriesError
            raise kind(header.parse_error, path=header.source.path, advice=RECOPY_ADVICE)


def _make_structure_set_entry(header: Header) -> StructureSetEntry:
    return StructureSetEntry(
        header.source,
        header.description,
        header.patient,
        header.frame_of_reference_uid,
        header.referenced_series_uids,
    )


def _get_skip_reason(header: Header) -> str:
    if header.parse_error:
        return header.parse_error
    if header.sop_class == uid.MediaStorageDirectoryStorage:
        return "This is a DICOMDIR index."
    if header.non_ct_class_name:
        return f"This is not used: {header.non_ct_class_name}."
    if header.is_dicom:
        return "This file has a missing or unshared SeriesInstanceUID."
    return "This file is not DICOM."
