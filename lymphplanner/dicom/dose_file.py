"""Decoding of one RTDOSE file into an image in Gy."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.uid import ImplicitVRLittleEndian

from lymphplanner.dicom import limits
from lymphplanner.dicom.elements import DicomFile, Elements, parse_numbers
from lymphplanner.dicom.sources import Source, SourceReader
from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import MAX_ANGLE_RAD, Image, Modality, Unit
from lymphplanner.memory import raise_if_out_of_memory
from lymphplanner.storage.documents import attribute_errors_to

EXPORT_ADVICE = "Export the whole plan's dose, in Gy."


@dataclass(frozen=True, eq=False)
class DoseFile:
    """An RTDOSE's attributes. Its pixels are decoded by `decode_image`."""

    path: Path
    data: bytes
    body: Elements

    @property
    def summation_type(self) -> str:
        return self.body.get_code("DoseSummationType").upper()

    @property
    def plan_uid(self) -> str:
        return self._plan_reference.get_code("ReferencedSOPInstanceUID")

    @property
    def beam_numbers(self) -> list[int]:
        group = self._plan_reference.get_first_item("ReferencedFractionGroupSequence")
        beams = group.iterate_items("ReferencedBeamSequence")
        return [int(beam.get_number("ReferencedBeamNumber") or 0) for beam in beams]

    @property
    def _plan_reference(self) -> Elements:
        return self.body.get_first_item("ReferencedRTPlanSequence")

    def decode_image(self) -> Image[np.float32]:
        """Return the dose in Gy. Raises `InputError` for another unit or an invalid geometry."""
        body = self.body
        with attribute_errors_to(self.path):
            if (unit := body.get_code("DoseUnits").upper()) != "GY":
                cause = f"This dose is not in Gy: DoseUnits is {unit or 'absent'}."
                raise InputError(cause, advice=EXPORT_ADVICE)
            if body.get_code("DoseType").upper() == "ERROR":
                cause = "This is a dose difference: DoseType is ERROR."
                raise InputError(cause, advice=EXPORT_ADVICE)
            if (scaling := body.get_number("DoseGridScaling") or 0) <= 0:
                raise InputError("DoseGridScaling is absent or not positive.")
            stored_values = self._decode_pixels()
            low_gy, high_gy = (
                scaling * float(stored_values.min()),
                scaling * float(stored_values.max()),
            )
            if low_gy < 0 or not 0 < high_gy <= limits.MAX_DOSE_GY:
                raise InputError(
                    f"The dose ranges from {low_gy:g} to {high_gy:g} Gy; expected values from 0 "
                    f"to a positive maximum of at most {limits.MAX_DOSE_GY} Gy."
                )
            grid, values = _reorient_to_lps(body, stored_values)
        values_gy = np.multiply(values, scaling, dtype=np.float32, order="C")
        frame_uid = body.get_code("FrameOfReferenceUID")
        return Image(grid, values_gy, Modality.DOSE, Unit.GRAY, frame_uid)

    def _decode_pixels(self) -> NDArray[np.integer]:
        frame_count = int(self.body.get_number("NumberOfFrames") or 1)
        rows, columns = (self.body.get_short(key) or 0 for key in ("Rows", "Columns"))
        if min(frame_count, rows, columns) < 2:
            cause = f"This dose is no volume: it has {columns} x {rows} x {frame_count} voxels."
            raise InputError(cause, advice=EXPORT_ADVICE)
        if frame_count * rows * columns > limits.MAX_DOSE_VOXELS:
            raise InputError(f"This dose has more than {limits.MAX_DOSE_VOXELS:,} voxels.")
        try:
            with warnings.catch_warnings(action="ignore"):
                dataset = pydicom.dcmread(io.BytesIO(self.data), force=True)
                dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
                return dataset.pixel_array.reshape(frame_count, rows, columns)
        except Exception as error:  # pydicom's decoders raise many exception types.
            raise_if_out_of_memory(error)
            raise InputError("The dose's PixelData is truncated or cannot be decoded.") from error


def read_dose_file(source: Source, opener: SourceReader) -> DoseFile:
    """Read the RTDOSE `source` through `opener`. Raises `InputError` if it is corrupted."""
    with attribute_errors_to(source.path):
        if source.size > limits.MAX_RTDOSE_BYTES:
            raise InputError(f"This RTDOSE is larger than {limits.MAX_RTDOSE_BYTES:,} bytes.")
        data = opener.read_bytes(source)
        file = DicomFile(data, max_bytes=limits.MAX_RTDOSE_BYTES)
        if file.parse_error:
            raise file.parse_error
    return DoseFile(source.path, data, file.body)


def _reorient_to_lps(
    body: Elements, values: NDArray[np.integer]
) -> tuple[Grid, NDArray[np.integer]]:
    """Return the grid that `body` describes, and `values` (frame, row, column) in its order."""
    origin_lps = body.get_numbers("ImagePositionPatient")
    cosines = np.array(body.get_numbers("ImageOrientationPatient"))
    spacing_mm = body.get_numbers("PixelSpacing")
    if (len(origin_lps), len(cosines), len(spacing_mm)) != (3, 6, 2) or min(spacing_mm) <= 0:
        raise InputError(
            "ImagePositionPatient, ImageOrientationPatient or PixelSpacing is absent or invalid."
        )
    along_row, along_column = np.rint(cosines).reshape(2, 3)
    normal = np.cross(along_row, along_column)
    is_oblique = np.abs(cosines - np.rint(cosines)).max() > MAX_ANGLE_RAD
    if is_oblique or np.abs(np.rint(cosines)).sum() != 2 or abs(normal[2]) != 1:
        raise InputError(f"The dose grid is not axial: ImageOrientationPatient={cosines.tolist()}.")
    z_mm = _compute_frame_positions_mm(body, len(values), origin_lps[2], float(normal[2]))
    steps_mm = along_column * spacing_mm[0] + along_row * spacing_mm[1]
    values = values if along_row[0] else values.swapaxes(1, 2)
    x_mm = origin_lps[0] + steps_mm[0] * np.arange(values.shape[2])
    y_mm = origin_lps[1] + steps_mm[1] * np.arange(values.shape[1])
    order = np.argsort(z_mm)
    grid = Grid(
        (float(x_mm.min()), float(y_mm.min())),
        (float(abs(steps_mm[0])), float(abs(steps_mm[1]))),
        (len(x_mm), len(y_mm)),
        tuple(z_mm[order].tolist()),
    )
    return grid, values[order, :: int(np.sign(steps_mm[1])), :: int(np.sign(steps_mm[0]))]


def _compute_frame_positions_mm(
    body: Elements, frame_count: int, origin_z_mm: float, normal_z: float
) -> NDArray[np.float64]:
    """Interpret GridFrameOffsetVector (PS3.3 C.8.8.3.2): offsets along the normal if the first is
    0, otherwise z coordinates, of which the first is `origin_z_mm`.
    """
    try:
        offsets_mm = parse_numbers(body.get_bytes("GridFrameOffsetVector"))
    except ValueError:
        offsets_mm = np.zeros(0)
    if len(offsets_mm) != frame_count or len(np.unique(offsets_mm)) != frame_count:
        raise InputError(f"GridFrameOffsetVector does not have {frame_count} distinct values.")
    if abs(offsets_mm[0]) < 0.01:
        return origin_z_mm + normal_z * offsets_mm
    if abs(offsets_mm[0] - origin_z_mm) > 0.1:
        raise InputError(
            f"GridFrameOffsetVector starts at {offsets_mm[0]:g} mm, which is neither 0 nor the z "
            f"of ImagePositionPatient ({origin_z_mm:g} mm)."
        )
    return offsets_mm
