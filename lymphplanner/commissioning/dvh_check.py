"""The self-test's DVH: a sphere in a linear dose gradient, against the analytic answer."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid

from lymphplanner.dicom.dose_file import read_dose_file
from lymphplanner.dicom.identity import build_file_meta, create_uid
from lymphplanner.dicom.sources import Source, SourceReader
from lymphplanner.dose.dvh import compute_dvh
from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask

_RELATIVE_TOLERANCE = 0.01
_CENTRE_LPS, _RADIUS_MM, _CENTRE_GY = np.array([31.0, -12.0, 54.0]), 20, 60
_GRADIENT_GY_PER_MM = np.array([0.2, -0.3, 0.4])
_DOSE_SCALING = 1e-4


def build_dose_dataset(
    compute_dose_gy: Callable[[NDArray[np.float64]], NDArray[np.float64]],
    origin_lps: Sequence[float],
    offsets_mm: Sequence[float],
    shape: tuple[int, int],
    spacing_mm: tuple[float, float] = (2.5, 2.0),
    orientation: Sequence[int] = (1, 0, 0, 0, 1, 0),
) -> Dataset:
    """Return an RTDOSE of `compute_dose_gy`, which takes LPS points (..., 3).

    `shape` and `spacing_mm` are for rows, then columns. `offsets_mm` are along the normal.
    """
    along_row, along_column = np.reshape(orientation, (2, 3))
    offset, row, column = np.ix_(np.asarray(offsets_mm), np.arange(shape[0]), np.arange(shape[1]))
    points_lps = (
        np.asarray(origin_lps)
        + offset[..., None] * np.cross(along_row, along_column)
        + row[..., None] * spacing_mm[0] * along_column
        + column[..., None] * spacing_mm[1] * along_row
    )
    dataset = Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.RTDoseStorage, create_uid()
    dataset.file_meta = build_file_meta(
        dataset.SOPClassUID, dataset.SOPInstanceUID, uid.ImplicitVRLittleEndian
    )
    attributes: dict[Any, Any] = {
        "Modality": "RTDOSE",
        "ImagePositionPatient": list(origin_lps),
        "ImageOrientationPatient": list(orientation),
        "PixelSpacing": list(spacing_mm),
        "GridFrameOffsetVector": list(offsets_mm),
        "NumberOfFrames": len(offsets_mm),
        "Rows": shape[0],
        "Columns": shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 32,
        "BitsStored": 32,
        "HighBit": 31,
        "PixelRepresentation": 0,
        "DoseUnits": "GY",
        "DoseType": "PHYSICAL",
        "DoseSummationType": "PLAN",
        "DoseGridScaling": _DOSE_SCALING,
    }
    dataset.update(attributes)
    dataset.PixelData = np.rint(compute_dose_gy(points_lps) / _DOSE_SCALING).astype("<u4").tobytes()
    return dataset


def compute_sphere_dose_gy(percent: float, centre_gy: float, half_range_gy: float) -> float:
    """Return the dose to the hottest `percent` of a sphere in a linear gradient.

    The cap beyond u radii holds (1 - u)^2 (2 + u) / 4 of the volume, which this solves for u.
    """
    return float(centre_gy + half_range_gy * 2 * np.sin(np.arcsin(1 - percent / 50) / 3))


def check_dvh(directory: Path) -> str:
    """Write an RTDOSE to `directory`, read it, and return a summary of a sphere's DVH.

    Raises `InputError` if a figure differs from the analytic one by more than 1 %.
    """
    path = directory / "RD.dcm"
    build_dose_dataset(
        lambda points_lps: _CENTRE_GY + (points_lps - _CENTRE_LPS) @ _GRADIENT_GY_PER_MM,
        origin_lps=(0, -45, 85),
        offsets_mm=(-np.cumsum([0, *[2, 3, 5] * 6])).tolist(),
        shape=(27, 32),
    ).save_as(path, enforce_file_format=True)
    with SourceReader() as opener:
        dose = read_dose_file(Source(str(path), path.stat().st_size), opener).decode_image()
    grid = Grid.from_centre(_CENTRE_LPS, (1, 1, 2), (50, 50, 26))
    points_lps = grid.to_lps(np.moveaxis(np.indices(grid.shape_zyx), 0, -1))
    is_inside = np.linalg.norm(points_lps - _CENTRE_LPS, axis=-1) < _RADIUS_MM
    if (dvh := compute_dvh(dose, Mask.from_array(grid, is_inside))) is None:
        raise InputError("The sphere is outside the dose grid.")
    half_range_gy = _RADIUS_MM * float(np.linalg.norm(_GRADIENT_GY_PER_MM))
    figures = {"Mean": (dvh.mean_gy, float(_CENTRE_GY))} | {
        f"D{percent}": (
            dvh.compute_dose_gy(percent),
            compute_sphere_dose_gy(percent, _CENTRE_GY, half_range_gy),
        )
        for percent in (95, 50, 5)
    }
    summary = "\n".join(
        f"{name}: {actual:.2f} Gy, expected {expected:.2f} Gy"
        for name, (actual, expected) in figures.items()
    )
    if any(abs(a / b - 1) > _RELATIVE_TOLERANCE for a, b in figures.values()):
        raise InputError(summary)
    return summary
