"""Rasterising an existing structure set on a CT."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from lymphplanner.dicom import limits
from lymphplanner.dicom.ct import CtSeries
from lymphplanner.dicom.discovery import StructureSetEntry, find_series
from lymphplanner.dicom.header import Patient
from lymphplanner.dicom.roi import Roi, RoiKind, RoiOrigin
from lymphplanner.dicom.roi_geometry import build_roi_geometries
from lymphplanner.dicom.sources import Source
from lymphplanner.dicom.structure_file import StructureFile, read_structure_file
from lymphplanner.errors import InputError
from lymphplanner.imaging.mask import Mask
from lymphplanner.progress import Progress, ignore_progress


@dataclass(frozen=True)
class StructureSet:
    path: Path
    label: str
    rois: tuple[Roi, ...]
    """In file order. An ROI that covers no voxel of the CT has an empty mask."""
    warnings: tuple[str, ...]

    def __iter__(self) -> Iterator[Roi]:
        return iter(self.rois)

    def __len__(self) -> int:
        return len(self.rois)

    def select_warnings(self, rois: Iterable[Roi]) -> list[str]:
        """Return the warnings about the whole structure set and about `rois`."""
        other_names = {roi.name for roi in self.rois} - {roi.name for roi in rois}
        prefixes = tuple(f"{name}: " for name in other_names)
        return [warning for warning in self.warnings if not warning.startswith(prefixes)]


def read_rtstruct(
    source: Path | str | StructureSetEntry, ct: CtSeries, progress: Progress = ignore_progress
) -> StructureSet:
    """Read `source` as masks on `ct`: a file, or the one structure set in a directory or zip.

    Raises:
        InputError: The structure set is missing, ambiguous, corrupted or over a limit, or has
            another patient or frame of reference than `ct`.
    """
    entry = source if isinstance(source, StructureSetEntry) else None
    file = read_structure_file(entry.file if entry else _find_structure_file(Path(str(source)), ct))
    warnings = [*file.warnings, *_check_matches_ct(file, ct)]
    grid = ct.volume.grid
    for roi in file.rois:
        if roi.frame_of_reference_uid != ct.frame_of_reference_uid:
            warnings.append(f"{roi.original.name} was drawn on another scan and was left out.")
    matching_rois = [
        roi for roi in file.rois if roi.frame_of_reference_uid == ct.frame_of_reference_uid
    ]
    is_own_series = file.referenced_series_uids in ((), (ct.series_instance_uid,))
    geometries = build_roi_geometries(matching_rois, grid, is_own_series=is_own_series)
    boxes = (
        geometry.stack.compute_bounding_box(grid, geometry.extents_mm)
        for geometry in geometries
        if geometry.stack and geometry.extents_mm is not None
    )
    if sum(math.prod(a.stop - a.start for a in box) for box in boxes) > limits.MAX_MASK_VOXELS:
        cause = f"The structures span more than {limits.MAX_MASK_VOXELS:,} voxels in all."
        raise InputError(cause, path=file.path, advice="Export only those that you need.")
    rois = []
    for index, geometry in enumerate(geometries):
        progress(index / len(geometries), "Reading the structures")
        roi, mask = geometry.parsed, Mask.make_empty(grid)
        name = roi.original.name
        warnings += [f"{name}: {note}" for note in geometry.notes]
        if geometry.stack and geometry.extents_mm is not None:
            try:
                mask = geometry.stack.to_mask(grid, geometry.extents_mm)
            except InputError as error:
                raise InputError(f"{name}: {error.cause}", path=file.path) from error
            warnings += [f"{name}: It covers no voxel of this CT."] * mask.is_empty
        kind = next((k for k in RoiKind if k == roi.original.interpreted_type), RoiKind.OTHER)
        origin = next((o for o in RoiOrigin if o == roi.algorithm), RoiOrigin.MANUAL)
        rois.append(Roi(name, mask, roi.colour_rgb, kind, origin, roi.original))
    return StructureSet(file.path, file.label, tuple(rois), tuple(warnings))


def _find_structure_file(path: Path, ct: CtSeries) -> Source:
    if path.is_file() and path.suffix.lower() != ".zip":
        return Source(str(path), path.stat().st_size)
    entries = find_series(path).structure_sets
    matches = [
        e for e in entries if e.frame_of_reference_uid == ct.frame_of_reference_uid
    ] or entries
    if len(matches) == 1:
        return matches[0].file
    if not matches:
        raise InputError("There is no structure set here.", path=path)
    names = ", ".join(entry.path.name for entry in matches[:5])
    raise InputError(
        f"There are {len(matches)} structure sets ({names}).", path=path, advice="Choose one."
    )


def _check_matches_ct(file: StructureFile, ct: CtSeries) -> list[str]:
    """Raise `InputError` if the patient or frame of reference differs; return other warnings."""
    warnings = check_rt_patient(file.patient, ct, "structure set", file.path)
    frames = {roi.frame_of_reference_uid for roi in file.rois} or {file.frame_of_reference_uid}
    references_series = ct.series_instance_uid in file.referenced_series_uids
    if ct.frame_of_reference_uid not in frames or not (
        ct.frame_of_reference_uid or references_series
    ):
        raise InputError(
            "This structure set was drawn on another scan: its frame of reference is not the CT's "
            f"(FrameOfReferenceUID {min(frames)!r} against {ct.frame_of_reference_uid!r}).",
            path=file.path,
            advice="Open the CT that it was drawn on.",
        )
    if not references_series:
        detail = "names another image series" if file.referenced_series_uids else "names no images"
        warnings.append(f"The structure set {detail}: it was placed by its coordinates. Check it.")
    return warnings


def check_rt_patient(patient: Patient, ct: CtSeries, noun: str, path: Path) -> list[str]:
    """Raise `InputError` if `patient`, of the `noun` at `path`, is not the patient of `ct`.

    Return a warning if only the name or the birth date differs.
    """
    has_ids = bool(ct.patient.id and patient.id)
    has_other_name = bool(ct.patient.name and patient.name) and (
        _normalise_name(ct.patient) != _normalise_name(patient)
    )
    if ct.patient.id.casefold() != patient.id.casefold() if has_ids else has_other_name:
        keyword = "PatientID" if has_ids else "PatientName"
        cause = f"This {noun} belongs to another patient: its {keyword} is not the CT's."
        raise InputError(cause, path=path)
    if has_other_name or len({ct.patient.birth_date, patient.birth_date} - {""}) > 1:
        return [f"The {noun} has the CT's patient ID, but another name or birth date."]
    return []


def _normalise_name(patient: Patient) -> list[str]:
    words = patient.name.partition("=")[0].casefold().replace("^", " ").replace(",", " ")
    return sorted(words.split())
