"""Export of a case as an RTSTRUCT, verified by reading the file back."""

from dataclasses import dataclass, replace
from pathlib import Path

from lymphplanner.dicom.roi import Roi, RoiKind, RoiOrigin
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.errors import InputError, OutputError
from lymphplanner.imaging.metrics import compute_dice
from lymphplanner.planning.checks.check import Severity
from lymphplanner.planning.checks.runner import run_checks
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.planning.structures.structure import Origin, Role
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.storage.atomic import write_file_atomically

_MIN_IMPORTED_DICE = 0.99
"""Writing may round imported contour points, which can flip the voxels on their outline."""
_KINDS = {
    Role.NODAL_GTV: RoiKind.GTV,
    Role.PRIMARY_GTV: RoiKind.GTV,
    Role.PRIMARY_CTV: RoiKind.CTV,
    Role.BED: RoiKind.CTV,
}
_ORIGINS = {
    Origin.PREDICTED: RoiOrigin.AUTOMATIC,
    Origin.EDITED: RoiOrigin.SEMIAUTOMATIC,
    Origin.MANUAL: RoiOrigin.MANUAL,
    Origin.PROPAGATED: RoiOrigin.SEMIAUTOMATIC,
}


@dataclass(frozen=True)
class ExportResult:
    """The ROI names and the warnings of a completed export."""

    names: tuple[str, ...]
    warnings: tuple[str, ...]
    """The writer's warnings, such as an imported ROI whose points could not be preserved."""


def export_rtstruct(
    path: Path,
    snapshot: CaseSnapshot,
    *,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> ExportResult:
    """Write the targets and exported structures of `snapshot` to `path`, atomically.

    Raises `InputError` if a check has severity STOP, and `OutputError` if the masks read back
    differently or if `path` exists and `overwrite` is false.
    """
    progress(0.0, "Checking the plan")
    if blocking_messages := [
        check.message for check in run_checks(snapshot) if check.severity is Severity.STOP
    ]:
        raise InputError(f"Nothing was exported. {' '.join(blocking_messages)}")
    rois = build_export_rois(snapshot)
    description = (
        "elective only"
        if snapshot.positive_levels_without_gtv
        else ""
        if snapshot.selected
        else "no elective neck"
    )
    with write_file_atomically(path, overwrite=overwrite) as temporary_path:
        progress(0.3, "Writing the structure set")
        written = write_rtstruct(temporary_path, snapshot.ct, rois, description=description)
        progress(0.6, "Reading it back")
        if mismatched_names := _find_mismatched_rois(
            rois, read_rtstruct(temporary_path, snapshot.ct).rois
        ):
            cause = (
                f"Nothing was exported: {', '.join(mismatched_names)} did not read back as written."
            )
            raise OutputError(cause, path=path)
        progress(1.0, "Reading it back")
    return ExportResult(tuple(roi.name for roi in rois), written.warnings)


def build_export_rois(snapshot: CaseSnapshot) -> list[Roi]:
    """Return the targets of `snapshot`, then its exported structures, under their export names."""
    rois = []
    for target in snapshot.targets:
        name, kind = snapshot.policy.get_export_name(target.name), RoiKind(target.kind)
        rois.append(Roi(name, target.mask, target.colour_rgb, kind, RoiOrigin.SEMIAUTOMATIC))
    for key, name in snapshot.export_names.items():
        structure = snapshot.structures[key]
        if structure.imported:
            rois.append(replace(structure.imported, name=name))
        else:
            kind, origin = _KINDS.get(structure.role, RoiKind.ORGAN), _ORIGINS[structure.origin]
            rois.append(Roi(name, structure.mask, structure.colour_rgb, kind, origin))
    return rois


def _find_mismatched_rois(written: list[Roi], read: tuple[Roi, ...]) -> list[str]:
    """Return the names of the ROIs in `written` that are missing or different in `read`."""
    masks_by_name = {roi.name: roi.mask for roi in read}

    def is_match(roi: Roi) -> bool:
        mask = masks_by_name.get(roi.name)
        if mask is None or roi.mask.has_same_voxels(mask):
            return mask is not None
        return roi.original is not None and compute_dice(roi.mask, mask) >= _MIN_IMPORTED_DICE

    return [roi.name for roi in written if not is_match(roi)]
