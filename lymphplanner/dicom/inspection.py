"""A JSON description of a directory or zip, with ROI volumes even if the CT is absent."""

from pathlib import Path
from typing import Any

from lymphplanner.dicom.discovery import Inventory, SeriesEntry, StructureSetEntry, find_series
from lymphplanner.dicom.header import Patient
from lymphplanner.dicom.roi_geometry import build_roi_geometries
from lymphplanner.dicom.structure_file import read_structure_file
from lymphplanner.errors import InputError
from lymphplanner.progress import Progress, ignore_progress

VERSION = 1


def inspect_path(path: Path | str, progress: Progress = ignore_progress) -> dict[str, Any]:
    """Return the `lymphplanner inspect --json` result for `path`, without reading pixel data.

    Raises:
        InputError: `path` is unreadable, or contains no series or structure set.
    """
    inventory = find_series(path, progress)
    if not inventory.series and not inventory.structure_sets:
        detail = f" {inventory.skipped[0][1]}" if len(inventory.skipped) == 1 else ""
        raise InputError(f"There is no DICOM series or structure set here.{detail}", path=path)
    return {
        "version": VERSION,
        "series": [_describe_series(entry) for entry in inventory.series],
        "structure_sets": [
            _describe_structure_set(entry, inventory) for entry in inventory.structure_sets
        ],
        "skipped": [{"file": str(file), "reason": reason} for file, reason in inventory.skipped],
    }


def _describe_patient(patient: Patient) -> dict[str, str]:
    return {"patient_name": patient.name, "patient_id": patient.id}


def _describe_series(entry: SeriesEntry) -> dict[str, Any]:
    stack = entry.stack
    return {
        "uid": entry.uid,
        "slices": entry.slice_count,
        "usable": entry.is_usable,
        "problem": entry.error_message,
        "modality": entry.modality,
        "description": entry.description,
        **_describe_patient(entry.patient),
        "study_date": entry.study_date,
        "size_xy": stack and list(stack.grid.size_xy),
        "spacing_xyz_mm": stack and [round(mm, 6) for mm in stack.grid.spacing_zyx_mm[::-1]],
        "origin_lps": stack and [*stack.grid.origin_xy_mm, stack.grid.slice_positions_mm[0]],
        "gaps_z_mm": stack and [list(gap) for gap in stack.gaps_z_mm],
        "warnings": list(entry.warnings),
    }


def _describe_structure_set(entry: StructureSetEntry, inventory: Inventory) -> dict[str, Any]:
    referenced = (s for s in inventory.series if s.uid in entry.referenced_series_uids)
    series = next(referenced, None)
    grid = series.stack.grid if series and series.stack and series.slice_count > 1 else None
    result: dict[str, Any] = {
        "file": str(entry.path),
        "label": entry.label,
        **_describe_patient(entry.patient),
        "series_uid": series and series.uid,
        "problem": None,
        "rois": [],
        "warnings": [],
    }
    try:
        file = read_structure_file(entry.file)
        result["warnings"] = list(file.warnings)
        result["rois"] = [
            {
                "name": roi.parsed.original.name,
                "volume_cc": (volume_cc := roi.compute_volume_cc()) and round(volume_cc, 6),
                "number": roi.parsed.number,
                "type": roi.parsed.original.interpreted_type,
                "contours": len(roi.parsed.original.contours),
                "notes": list(roi.notes),
            }
            for roi in build_roi_geometries(file.rois, grid)
        ]
    except InputError as error:
        result["problem"] = error.cause
    return result
