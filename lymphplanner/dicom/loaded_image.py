"""The entry point for an image of any modality: a DICOM series, or a NIfTI or NRRD file."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lymphplanner.dicom import ct
from lymphplanner.dicom.discovery import SeriesEntry, find_series
from lymphplanner.dicom.general_stack import GeneralStack, read_general_stack
from lymphplanner.dicom.header import Patient
from lymphplanner.dicom.pixels import PixelFile
from lymphplanner.dicom.sources import SourceReader
from lymphplanner.dicom.stack import UnsupportedSeriesError
from lymphplanner.dicom.suv import SuvError, compute_suv_factors, get_units
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import AIR_BELOW_HU, AIR_HU, CtImage
from lymphplanner.imaging.file_names import check_image_format, get_image_suffix
from lymphplanner.imaging.hounsfield import check_hounsfield_units
from lymphplanner.imaging.image import Image, Modality, Unit
from lymphplanner.imaging.image_files import read_image
from lymphplanner.imaging.oblique import align_to_patient_axes
from lymphplanner.progress import Progress, ignore_progress, scale_progress
from lymphplanner.storage.documents import attribute_errors_to

_MODALITIES = (Modality.CT, Modality.PET, Modality.MR)


@dataclass(frozen=True, eq=False)
class LoadedImage:
    """An image in true patient coordinates. The DICOM fields are empty for NIfTI and NRRD."""

    image: Image
    """A `CtImage` for a CT. A PET is in SUVbw unless `suv_error` is set."""
    source: Path
    warnings: tuple[str, ...] = ()
    patient: Patient | None = field(default=None, repr=False)
    study_date: str = ""
    description: str = ""
    series_uid: str = ""
    slices: tuple[ct.SliceReference, ...] = field(default=(), repr=False)
    inherited: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """The undecoded values of `ct.INHERITED_KEYWORDS`."""
    suv_error: str = ""
    """Why a PET is not in SUV. `warnings` includes it."""
    source_sha256: str = ""
    """The hash before resampling and SUV conversion, whose rounding depends on the platform."""

    @classmethod
    def from_ct_series(cls, series: ct.CtSeries) -> Self:
        """Wrap a CT `series` that has already been read."""
        return cls(
            series.volume,
            series.source,
            series.warnings,
            series.patient,
            series.study_date,
            series.description,
            series.series_uid,
            series.slices,
            series.inherited,
        )

    @property
    def series_instance_uid(self) -> str:
        return self.series_uid.partition("#")[0]

    @cached_property
    def sha256(self) -> str:
        """A hash of the source's voxel values and geometry."""
        return self.source_sha256 or _hash_content(self.image.values, self.image.grid.corners_lps)


def load_image(
    path: Path | str,
    series_uid: str | None = None,
    progress: Progress = ignore_progress,
    *,
    modality: Modality | None = None,
    series_option: str = "--series",
) -> LoadedImage:
    """Read the CT, PET or MR at `path`: a DICOM directory or zip, or a NIfTI or NRRD file.

    `series_uid` selects among several series; the error that asks for it names `series_option`.
    `modality` applies to NIfTI and NRRD: PET values are taken as SUVbw, and by default the image is
    a CT if it is in HU. Raises `InputError` if there is no usable image.
    """
    path = Path(path)
    check_image_format(path)
    if get_image_suffix(path):
        return _load_image_file(path, modality)
    entries = find_image_series(path, scale_progress(progress, 0, 0.2))
    matches = [
        e for e in entries if (series_uid or e.uid).strip() in (e.uid, e.series_instance_uid)
    ]
    if len(matches) != 1:
        cause = (
            f"There are {len(matches)} series. Choose one with {series_option} UID."
            if matches
            else f"There is no series {series_uid}."
        )
        listed = tuple(replace(entry, error=None) for entry in matches or entries)
        raise InputError(cause + ct.format_series_list(listed), path=path)
    return read_image_series(matches[0], scale_progress(progress, 0.2, 1))


def find_image_series(path: Path, progress: Progress = ignore_progress) -> tuple[SeriesEntry, ...]:
    """Return the CT, PET and MR series at `path`, omitting localisers if other series exist.

    One slice stands for its series. Raises `InputError` if there is none.
    """
    entries = find_series(path, progress).series
    if len(entries) == 1 and [header.source.path for header in entries[0].headers] == [path]:
        siblings = find_series(path.parent, progress).series
        entries = tuple(entry for entry in siblings if entry.uid == entries[0].uid)
    entries = tuple(entry for entry in entries if entry.modality in _MODALITIES)
    if not entries:
        raise InputError("There is no CT, PET or MR series here.", path=path)
    return tuple(entry for entry in entries if _may_be_volume(entry)) or entries


def read_image_series(entry: SeriesEntry, progress: Progress = ignore_progress) -> LoadedImage:
    """Decode `entry`, one of `find_image_series`. Raises `InputError` if it is unreadable."""
    modality = Modality(entry.modality)
    if modality is Modality.CT and not isinstance(entry.error, UnsupportedSeriesError):
        return LoadedImage.from_ct_series(ct.read_series(entry, progress))
    try:
        stack = read_general_stack(entry.headers, progress)
    except InputError as error:
        path = error.path or entry.source
        raise InputError(error.cause, path=path, advice=error.advice) from error
    sha256 = _hash_content(stack.values, [image.frame.position_lps for image in stack.images])
    with attribute_errors_to(entry.source):
        unit, suv_error = (
            _convert_to_suv(stack) if modality is Modality.PET else (Unit.ARBITRARY, "")
        )
        grid, values = stack.place_on_grid(AIR_HU if modality is Modality.CT else 0)
        image: Image = Image(grid, values, modality, unit, entry.frame_of_reference_uid)
        warnings = (*filter(None, [suv_error]), *stack.warnings)
        if modality is Modality.CT:
            image = CtImage.from_image(image)
            warnings += tuple(check_hounsfield_units(image))
    with SourceReader() as opener:
        body = PixelFile(stack.images[0].header, opener).body
    return LoadedImage(
        image,
        entry.source,
        warnings,
        entry.patient,
        entry.study_date,
        entry.description,
        entry.uid,
        tuple(ct.make_slice_reference(header, frame.index) for header, frame in stack.images),
        {keyword: body.get_bytes(keyword) for keyword in ct.INHERITED_KEYWORDS},
        suv_error,
        sha256,
    )


def check_same_patient(expected: Patient | None, loaded: LoadedImage) -> None:
    """Raise `InputError` if `loaded` is not of the patient `expected`.

    PatientID must agree, and so must birth date and sex where both state them. Without an ID, the
    names must agree. NIfTI and NRRD files state no patient and pass.
    """
    if expected is None or (actual := loaded.patient) is None:
        return
    has_id = bool(expected.id or actual.id)
    compared = {
        "PatientID": (expected.id, actual.id),
        "PatientName": ("", "") if has_id else (expected.display_name, actual.display_name),
        "PatientBirthDate": (
            expected.birth_date or actual.birth_date,
            actual.birth_date or expected.birth_date,
        ),
        "PatientSex": (
            expected.sex,
            actual.sex if {expected.sex, actual.sex} == {"M", "F"} else expected.sex,
        ),
    }
    for keyword, (first, second) in compared.items():
        if first.strip().casefold() != second.strip().casefold():
            raise InputError(
                f"This image is of another patient: its {keyword} differs.",
                path=loaded.source,
                advice="If it is the same patient, correct its details and export it again.",
            )


def _may_be_volume(entry: SeriesEntry) -> bool:
    is_multi_frame = any("Enhanced" in header.non_ct_class_name for header in entry.headers[:1])
    is_capture = "Capture" in entry.headers[0].non_ct_class_name
    return is_multi_frame or (entry.slice_count >= ct.MIN_SLICE_COUNT and not is_capture)


def _convert_to_suv(stack: GeneralStack) -> tuple[Unit, str]:
    """Scale `stack.values` in place. Return their unit, and why it is not SUV if it is not."""
    try:
        factors = compute_suv_factors(stack.attributes)
    except SuvError as error:
        is_activity = get_units(stack.attributes[0])[0] == "BQML"
        return Unit.BECQUEREL_PER_ML if is_activity else Unit.ARBITRARY, error.cause
    np.multiply(stack.values, np.array(factors, np.float32)[:, None, None], out=stack.values)
    return Unit.SUV_BODY_WEIGHT, ""


def _load_image_file(path: Path, modality: Modality | None) -> LoadedImage:
    image = read_image(path)
    if image.values.dtype.kind == "f":
        np.nan_to_num(image.values, copy=False, posinf=0, neginf=0)
    sha256 = _hash_content(image.values, image.grid.corners_lps)
    if modality is None and image.values.min() < AIR_BELOW_HU:
        with suppress(InputError):
            check_hounsfield_units(image)
            modality = Modality.CT
    if modality is Modality.CT:
        with attribute_errors_to(path):
            warnings = (*image.warnings, *check_hounsfield_units(image))
        image = CtImage.from_image(replace(image, warnings=warnings))
    elif modality is not None:
        unit = Unit.SUV_BODY_WEIGHT if modality is Modality.PET else Unit.ARBITRARY
        image = replace(image, modality=modality, unit=unit)
    image = align_to_patient_axes(image)
    return LoadedImage(image, path, image.warnings, source_sha256=sha256)


def _hash_content(values: NDArray[Any], geometry_mm: ArrayLike) -> str:
    digest = hashlib.sha256(np.rint(100 * np.asarray(geometry_mm, float)).astype("<i8").tobytes())
    digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
    return digest.hexdigest()
