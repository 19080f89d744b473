"""Writing an image as a DICOM CT series: the demo patient, the phantom and test scans."""

import uuid
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from lymphplanner import __version__
from lymphplanner.dicom.identity import PRODUCT, build_file_meta
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.storage.atomic import write_directory_atomically

ORIENTATIONS = {
    "HFS": (1, 0, 0, 0, 1, 0),
    "FFS": (-1, 0, 0, 0, 1, 0),
    "HFP": (-1, 0, 0, 0, -1, 0),
    "FFP": (1, 0, 0, 0, -1, 0),
    "HFDL": (0, -1, 0, 1, 0, 0),
    "HFDR": (0, 1, 0, -1, 0, 0),
    "FFDL": (0, 1, 0, 1, 0, 0),
    "FFDR": (0, -1, 0, -1, 0, 0),
}
"""ImageOrientationPatient for each PatientPosition."""
_EMPTY_KEYWORDS = (
    "PatientBirthDate",
    "PatientSex",
    "ReferringPhysicianName",
    "AccessionNumber",
    "PositionReferenceIndicator",
    "KVP",
)


def write_ct_series(
    directory: Path | str,
    volume: CtImage,
    *,
    patient_name: str = "Test^Patient",
    patient_id: str = "TEST",
    description: str = "CT",
    position: str = "HFS",
    reverse_files: bool = False,
    study_date: str = "20000101",
    uid_seed: str | None = None,
    attributes: Mapping[str, object] | None = None,
    software_version: str = __version__,
    overwrite: bool = False,
) -> list[Path]:
    """Write `volume` to `directory`, one file per slice, and return the paths.

    `position` is the PatientPosition; it changes the stored pixel order, not the patient
    coordinates. Files are numbered from inferior to superior, or the reverse with `reverse_files`.
    Equal `uid_seed` values give equal UIDs; None gives random ones. `attributes` are set last, by
    DICOM keyword.

    Raises:
        InputError: `position` is not in `ORIENTATIONS`.
        OutputError: A file exists and `overwrite` is false.
    """
    if position not in ORIENTATIONS:
        advice = f"Use one of {', '.join(ORIENTATIONS)}."
        raise InputError(f"{position!r} is not a patient position.", advice=advice)
    namespace = uuid.uuid4() if uid_seed is None else uuid.uuid5(uuid.NAMESPACE_OID, uid_seed)

    def derive_uid(name: str) -> str:
        return f"2.25.{uuid.uuid5(namespace, name).int}"

    grid, orientation = volume.grid, ORIENTATIONS[position]
    step_x, step_y = (orientation[axis] + orientation[axis + 3] for axis in (0, 1))
    stored = volume.hu[:, ::step_y, ::step_x]
    spacing_mm = grid.spacing_xy_mm[::-1]
    if orientation[0] == 0:
        stored, spacing_mm = stored.transpose(0, 2, 1), grid.spacing_xy_mm
    corner_mm = grid.x_mm[::step_x][0], grid.y_mm[::step_y][0]
    image = _make_base_dataset()
    _set_attributes(
        image,
        {
            "PatientName": patient_name,
            "PatientID": patient_id,
            "PatientPosition": position,
            "StudyDate": study_date,
            "SeriesDescription": description,
            "SoftwareVersions": software_version,
            "StudyInstanceUID": derive_uid("study"),
            "SeriesInstanceUID": derive_uid("series"),
            "FrameOfReferenceUID": derive_uid("frame"),
            "ImageOrientationPatient": list(orientation),
            "PixelSpacing": _format_decimals(*spacing_mm),
            "Rows": stored.shape[1],
            "Columns": stored.shape[2],
        },
    )
    if not (patient_name + patient_id + description).isascii():
        image.SpecificCharacterSet = "ISO_IR 192"
    names = []
    with write_directory_atomically(Path(directory), overwrite=overwrite) as staging_directory:
        for number, slice_index in enumerate(
            range(len(stored))[:: -1 if reverse_files else 1], start=1
        ):
            image.SOPInstanceUID = derive_uid(f"slice {slice_index}")
            image.InstanceNumber = number
            image.ImagePositionPatient = _format_decimals(*corner_mm, grid.z_mm[slice_index])
            image.SliceThickness = _format_decimals(grid.thickness_mm[slice_index])[0]
            image.add_new("PixelData", "OW", np.asarray(stored[slice_index], "<i2").tobytes())
            _set_attributes(image, attributes or {})
            image.file_meta = build_file_meta(
                image.SOPClassUID,
                image.SOPInstanceUID,
                uid.ExplicitVRLittleEndian,
                software_version,
            )
            names.append(f"CT{number:04}.dcm")
            image.save_as(staging_directory / names[-1], enforce_file_format=True)
    return [Path(directory) / name for name in names]


def _make_base_dataset() -> Dataset:
    image = Dataset()
    _set_attributes(
        image,
        {
            **dict.fromkeys(_EMPTY_KEYWORDS),
            "SOPClassUID": uid.CTImageStorage,
            "Modality": "CT",
            "ImageType": ["DERIVED", "SECONDARY", "AXIAL"],
            "Manufacturer": PRODUCT,
            "BodyPartExamined": "NECK",
            "StudyTime": "120000",
            "StudyID": "1",
            "SeriesNumber": 1,
            "AcquisitionNumber": 1,
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "BitsAllocated": 16,
            "BitsStored": 16,
            "HighBit": 15,
            "PixelRepresentation": 1,
            "RescaleIntercept": 0,
            "RescaleSlope": 1,
            "RescaleType": "HU",
            "WindowCenter": 40,
            "WindowWidth": 400,
        },
    )
    return image


def _set_attributes(image: Dataset, values: Mapping[str, object]) -> None:
    for keyword, value in values.items():
        setattr(image, keyword, value)


def _format_decimals(*values: float) -> list[str]:
    """Format `values` as decimal strings within the 16 characters of the DS representation."""
    return [f"{round(float(value), 8):.10g}" for value in values]
