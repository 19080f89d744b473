"""Datasets of DICOM CTs and structure sets, in any tree of directories and zips."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lymphplanner.datasets.scans import Scan, StructureNames
from lymphplanner.dicom.ct import find_candidate_series
from lymphplanner.dicom.discovery import Inventory, SeriesEntry, StructureSetEntry, find_series
from lymphplanner.dicom.header import Patient
from lymphplanner.dicom.structure_file import read_structure_file
from lymphplanner.errors import InputError
from lymphplanner.progress import Progress, scale_progress


def find_dicom_scans(root: Path, progress: Progress) -> list[Scan]:
    """Return a scan for each CT below `root` with structure sets, and for each unpaired one."""
    inventory, scans = _build_inventory(root, progress)
    by_frame = defaultdict(list)
    for series in inventory.series:
        by_frame[series.frame_of_reference_uid].append(series)
    entries_by_ct: dict[SeriesEntry | str, list[StructureSetEntry]] = defaultdict(list)
    for entry in inventory.structure_sets:
        same_frame = by_frame[entry.frame_of_reference_uid]
        referenced = [
            s for s in same_frame if s.series_instance_uid in entry.referenced_series_uids
        ]
        candidates = find_candidate_series(Inventory(tuple(referenced or same_frame), (), ()))
        entries_by_ct[
            candidates[0] if len(candidates) == 1 else entry.frame_of_reference_uid
        ].append(entry)
    for number, (ct, entries) in enumerate(entries_by_ct.items()):
        progress(0.7 + 0.3 * number / len(entries_by_ct), "Reading the names of the structures")
        scans.append(_make_scan(root, ct if isinstance(ct, SeriesEntry) else None, entries))
    with_contours = {entry.frame_of_reference_uid for entry in inventory.structure_sets}
    for series in find_candidate_series(inventory):
        if series.frame_of_reference_uid not in with_contours:
            name = _derive_scan_name(root, [series.headers[0].source.path])
            problem = series.error_message or "It has no readable structure set."
            scans.append(
                Scan(
                    name,
                    _make_patient_key(series.patient, name),
                    "",
                    series,
                    (),
                    error_message=problem,
                )
            )
    return list(_assign_cohorts(root, sorted(scans, key=lambda scan: scan.name)))


def _build_inventory(root: Path, progress: Progress) -> tuple[Inventory, list[Scan]]:
    """Return the inventory of `root` and its zips, and a failed scan for each unreadable zip."""
    parts, failed_scans = [find_series(root, scale_progress(progress, 0, 0.7))], []
    for path, _ in parts[0].skipped:
        if path.suffix.lower() == ".zip" and path.is_file():
            try:
                parts.append(find_series(path, lambda _, step: progress(0.7, step)))
            except InputError as error:
                name = path.relative_to(root).as_posix()
                failed_scans.append(Scan(name, name, "", None, (), error_message=error.cause))
    series = tuple(entry for part in parts for entry in part.series)
    return Inventory(
        series, tuple(s for part in parts for s in part.structure_sets), ()
    ), failed_scans


def _make_scan(root: Path, ct: SeriesEntry | None, entries: Sequence[StructureSetEntry]) -> Scan:
    files = [entry.path for entry in entries]
    name = _derive_scan_name(root, [ct.headers[0].source.path, *files] if ct else files)
    scan = Scan(name, _make_patient_key(entries[0].patient, name), "", ct, ())
    try:
        read = ((entry, read_structure_file(entry.file).rois) for entry in entries)
        contours = tuple(
            StructureNames(entry, tuple(r.original.name for r in rois if r.original.contours))
            for entry, rois in read
        )
    except InputError as error:
        return replace(scan, error_message=str(error))
    return replace(scan, contours=contours)


def _derive_scan_name(root: Path, files: Sequence[Path]) -> str:
    """Return the common directory of `files` below `root`, or else that of the first file."""
    directories = [file.parent for file in files]
    for directory in (Path(os.path.commonpath(directories)), directories[0]):
        if directory != root and directory.is_relative_to(root):
            return directory.relative_to(root).as_posix()
    return files[-1].stem


def _make_patient_key(patient: Patient, default: str) -> str:
    return (patient.id or patient.name).casefold() or default


def _assign_cohorts(root: Path, scans: Sequence[Scan]) -> Iterator[Scan]:
    """Use the top-level directories as cohorts if any of them contains several patients."""
    patients = defaultdict(set)
    for scan in scans:
        if "/" in scan.name:
            patients[scan.name.partition("/")[0]].add(scan.patient)
    are_cohorts = any(len(group) > 1 for group in patients.values())
    for scan in scans:
        top = scan.name.partition("/")[0]
        yield replace(scan, cohort=top if are_cohorts and top in patients else root.resolve().name)
