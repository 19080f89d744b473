"""Register two images without user interaction, and write the results to a directory."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lymphplanner import __version__
from lymphplanner.dicom.loaded_image import (
    LoadedImage,
    check_same_patient,
    find_image_series,
    read_image_series,
)
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Image, Modality
from lymphplanner.imaging.image_files import write_image
from lymphplanner.planning.registration_objects import read_transform, write_transform
from lymphplanner.progress import Progress
from lymphplanner.registration.deformable import register_deformable
from lymphplanner.registration.interpolation import LpsBounds
from lymphplanner.registration.quality import assess_registration
from lymphplanner.registration.resampling import resample_image, warp_labels
from lymphplanner.registration.rigid import Registration, register_rigid
from lymphplanner.registration.transforms import DeformableTransform, RigidTransform
from lymphplanner.segmentation.localisation import locate_neck
from lymphplanner.storage.atomic import write_directory_atomically

SUMMARY_NAME, IMAGE_NAME, LABELS_NAME, REG_NAME = REGISTRATION_FILE_NAMES = (
    "registration.json",
    "moving.nii.gz",
    "labels.nii.gz",
    "REG.dcm",
)
_SLICE_TOLERANCE_MM = 0.05


@dataclass(frozen=True, eq=False)
class PairRegistration:
    """The registration of `moving` to `fixed`, the `method` that gave it, and `notes` on it."""

    fixed: LoadedImage
    moving: LoadedImage
    registration: Registration
    method: str
    notes: tuple[str, ...] = ()


def register_pair(
    fixed: LoadedImage,
    moving: LoadedImage,
    progress: Progress,
    *,
    is_deformable: bool = False,
    ignore_frame: bool = False,
    reg_path: Path | None = None,
) -> PairRegistration:
    """Register `moving` to the neck of `fixed`, or to all of it if it is no CT of a neck.

    `reg_path` supplies the transform instead. A shared frame of reference gives the identity,
    unless that is poor or `ignore_frame` is set. Raise `InputError` for two patients.
    """
    check_same_patient(fixed.patient, moving)
    progress(0, "Finding the neck")
    region = locate_neck(fixed.image) if isinstance(fixed.image, CtImage) else None
    notes = [*fixed.warnings, *moving.warnings]
    if region is None:
        notes.append("The fixed image is no CT of a neck, so all of it is the region.")

    def make_result(registration: Registration, method: str) -> PairRegistration:
        return PairRegistration(fixed, moving, registration, method, tuple(notes))

    if reg_path is not None:
        transform = read_transform(reg_path, fixed, moving)
        quality = assess_registration(fixed.image, moving.image, transform, region)
        return make_result(Registration(transform, quality), "REG object")
    if is_deformable:
        deformable = register_deformable(fixed.image, moving.image, region, progress)
        return make_result(deformable, "deformable")
    progress(0.3, "Registering rigidly")
    is_shared = fixed.image.shares_frame_of_reference(moving.image)
    if is_shared and not ignore_frame:
        identity = RigidTransform.make_identity()
        quality = assess_registration(fixed.image, moving.image, identity, region)
        if not quality.is_poor:
            return make_result(Registration(identity, quality), "shared frame of reference")
        notes.append(
            f"The images share a frame of reference, but were registered. {quality.failures[0]}"
        )
    if not is_shared and (own_ct := _register_own_ct(fixed, moving, region)):
        return make_result(own_ct, "rigid, by the PET's own CT")
    return make_result(register_rigid(fixed.image, moving.image, region), "rigid")


def write_registration_files(
    pair: PairRegistration, labels: Image | None, output_directory: Path, *, overwrite: bool
) -> dict[str, Any]:
    """Write the results of `pair`, and the moving image's `labels` if given, or nothing on failure.

    Return the content of `registration.json`.
    """
    transform, quality = pair.registration.transform, pair.registration.quality
    fixed, moving = pair.fixed.image, pair.moving.image
    warnings, grid = [*quality.warnings, *pair.notes], _make_even_grid(fixed.grid)
    if grid is not fixed.grid:
        warnings.append("The fixed slices are unevenly spaced, so the output has even ones.")
    values = resample_image(moving, transform, grid).values
    outputs: dict[str, Any] = {
        IMAGE_NAME: np.rint(values).astype(np.int16) if isinstance(moving, CtImage) else values
    }
    if labels is not None:
        outputs[LABELS_NAME] = warp_labels(labels, transform, grid)
    has_frames = bool(fixed.frame_of_reference_uid and moving.frame_of_reference_uid)
    summary = {
        "version": 1,
        "program": f"LymphPlanner {__version__}",
        "method": pair.method,
        "deformable": isinstance(transform, DeformableTransform),
        "matrix": transform.rigid.matrix.round(9).tolist(),
        "quality": quality.to_json(),
        "warnings": warnings,
        "unit": moving.unit.value,
        "files": [SUMMARY_NAME, *outputs, *[REG_NAME] * has_frames],
    }
    with write_directory_atomically(output_directory, overwrite=overwrite) as staging_directory:
        for name, array in outputs.items():
            write_image(staging_directory / name, Image(grid, array, file_layout=fixed.file_layout))
        if has_frames:
            write_transform(staging_directory / REG_NAME, pair.fixed, pair.moving, transform)
        text = f"{json.dumps(summary, indent=1)}\n"
        (staging_directory / SUMMARY_NAME).write_text(text, encoding="utf-8")
    for name in set(REGISTRATION_FILE_NAMES).difference(summary["files"]) if overwrite else ():
        (output_directory / name).unlink(missing_ok=True)  # It belongs to an earlier transform.
    return summary


def _register_own_ct(
    fixed: LoadedImage, moving: LoadedImage, region: LpsBounds | None
) -> Registration | None:
    """Return the registration of a CT that lies beside the PET `moving` and shares its frame."""
    frame_uid = moving.image.frame_of_reference_uid
    if moving.image.modality is not Modality.PET or not frame_uid:
        return None
    for entry in find_image_series(moving.source):
        if entry.is_usable and (entry.modality, entry.frame_of_reference_uid) == ("CT", frame_uid):
            registration = register_rigid(fixed.image, read_image_series(entry).image, region)
            if not registration.quality.is_poor:
                return registration
    return None


def _make_even_grid(grid: Grid) -> Grid:
    """Return `grid` if its slices are evenly spaced, else its extent at the median spacing."""
    first, last = grid.z_mm[[0, -1]]
    if np.abs(grid.z_mm - np.linspace(first, last, len(grid.z_mm))).max() <= _SLICE_TOLERANCE_MM:
        return grid
    slice_count = round((last - first) / grid.spacing_zyx_mm[0]) + 1
    return replace(grid, slice_positions_mm=tuple(np.linspace(first, last, slice_count).tolist()))
