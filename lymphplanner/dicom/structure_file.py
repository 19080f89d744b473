"""Parsing the ROIs and contours of an RT Structure Set, without its CT."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import config, uid

from lymphplanner.dicom import limits
from lymphplanner.dicom.elements import DicomFile, Elements, has_dicom_signature, parse_numbers
from lymphplanner.dicom.header import Patient, read_references
from lymphplanner.dicom.roi import DEFAULT_COLOUR_RGB, Contour, OriginalRoi
from lymphplanner.dicom.roi_attributes import encode_roi_attributes
from lymphplanner.dicom.sources import Source, SourceReader
from lymphplanner.errors import InputError

_STANDARD_GEOMETRIES = {
    "": "CLOSED_PLANAR",
    "CLOSEDPLANAR": "CLOSED_PLANAR",
    "INTERPOLATEDPLANAR": "CLOSED_PLANAR",
    "CLOSEDPLANARXOR": "CLOSEDPLANAR_XOR",
}
"""By the letters of ContourGeometricType. Some planning systems mark interpolated contours."""


@dataclass(frozen=True)
class ParsedRoi:
    number: int
    original: OriginalRoi
    colour_rgb: tuple[int, int, int]
    algorithm: str
    frame_of_reference_uid: str


@dataclass(frozen=True)
class StructureFile:
    path: Path
    label: str
    patient: Patient
    frame_of_reference_uid: str
    referenced_series_uids: tuple[str, ...]
    rois: tuple[ParsedRoi, ...]
    warnings: tuple[str, ...]


def read_structure_file(source: Source) -> StructureFile:
    """Parse `source`. Raises `InputError` if it is corrupted, over a limit or no RTSTRUCT."""
    try:
        if source.size > limits.MAX_RTSTRUCT_BYTES:
            raise InputError(f"This file is larger than {limits.MAX_RTSTRUCT_BYTES // 10**6} MB.")
        with SourceReader() as opener:
            data = opener.read_bytes(source)
        if not has_dicom_signature(data):
            raise InputError("This file is not DICOM.")
        file = DicomFile(data, max_bytes=limits.MAX_RTSTRUCT_BYTES)
        if file.parse_error:
            raise file.parse_error
        if file.sop_class != uid.RTStructureSetStorage:
            sop_class = uid.UID(file.sop_class, config.IGNORE).name
            raise InputError(f"This file is not an RT structure set: SOPClassUID is {sop_class!r}.")
        return _parse_structure_set(file.body, source.path)
    except InputError as error:
        raise InputError(error.cause, path=source.path) from error


def _parse_structure_set(body: Elements, path: Path) -> StructureFile:
    if "ROIContourSequence" not in body and "RTROIObservationsSequence" not in body:
        raise InputError(
            "This structure set has no contours: ROIContourSequence and RTROIObservationsSequence "
            "are absent. It is empty or truncated."
        )
    character_set = body.get_code("SpecificCharacterSet")
    frame_of_reference, series = read_references(body)
    definitions = {}
    for item in body.iterate_items("StructureSetROISequence"):
        number = item.get_number("ROINumber")
        if number is None or number in definitions:
            raise InputError(f"A structure has a missing or duplicate ROINumber: {number}.")
        definitions[number] = item
        _check_limit(len(definitions), limits.MAX_ROIS, "structures")
    observations, items_by_roi, contour_sets = defaultdict(list), defaultdict(list), {}
    for item in body.iterate_items("RTROIObservationsSequence"):
        observations[item.get_number("ReferencedROINumber")].append(item)
    contours = points = 0
    for outlines in body.iterate_items("ROIContourSequence"):
        number = outlines.get_number("ReferencedROINumber")
        contour_sets[number] = outlines
        for item in outlines.iterate_items("ContourSequence"):
            start, length = item.get_span("ContourData")
            contours += 1
            points += (item.data.count(b"\\", start, start + length) + 1) // 3
            _check_limit(contours, limits.MAX_CONTOURS, "contours")
            _check_limit(points, limits.MAX_POINTS, "contour points")
            items_by_roi[number].append(item)
    rois = []
    for number, item in definitions.items():
        name = item.get_text("ROIName", character_set) or f"ROI {number:g}"
        contour_set = contour_sets.get(number, Elements(b""))
        parsed = {each: _parse_contour(each, name) for each in items_by_roi.pop(number, ())}
        contours_by_item = {each: contour for each, contour in parsed.items() if contour}
        attributes = encode_roi_attributes(
            body, item, contour_set, list(contours_by_item), observations[number]
        )
        types = (each.get_code("RTROIInterpretedType").upper() for each in observations[number])
        original = OriginalRoi(
            name, next(filter(None, types), ""), tuple(contours_by_item.values()), attributes
        )
        colour = contour_set.get_numbers("ROIDisplayColor")
        red, green, blue = np.clip(colour if len(colour) == 3 else DEFAULT_COLOUR_RGB, 0, 255)
        rois.append(
            ParsedRoi(
                int(number),
                original,
                (int(red), int(green), int(blue)),
                item.get_code("ROIGenerationAlgorithm").upper(),
                item.get_code("ReferencedFrameOfReferenceUID") or frame_of_reference,
            )
        )
    orphans = sum(map(len, items_by_roi.values()))
    warnings = (f"{orphans} contours belong to no structure and were left out.",) * (orphans > 0)
    for name, count in Counter(roi.original.name for roi in rois).items():
        if count > 1:
            numbers = ", ".join(str(roi.number) for roi in rois if roi.original.name == name)
            warnings += (f"{name}: {count} ROIs have this name (ROINumber {numbers}).",)
    label, patient = body.get_text("StructureSetLabel", character_set), Patient.from_elements(body)
    return StructureFile(path, label, patient, frame_of_reference, series, tuple(rois), warnings)


def _parse_contour(item: Elements, name: str) -> Contour | None:
    declared_count = item.get_number("NumberOfContourPoints") or 0
    prefix = f"A contour of {name!r} is not valid:"
    try:
        numbers = parse_numbers(item.get_bytes("ContourData"))
    except ValueError as error:
        raise InputError(f"{prefix} in ContourData, {error}.") from None
    if not len(numbers) and not declared_count:
        return None
    # Writers disagree on whether a repeated first point counts.
    if len(numbers) % 3 or len(numbers) < 3 * max(declared_count - 1, 1):
        raise InputError(
            f"{prefix} ContourData has {len(numbers)} values, and NumberOfContourPoints is "
            f"{declared_count:g}."
        )
    if (largest_mm := np.abs(numbers).max()) >= limits.MAX_POSITION_MM:
        raise InputError(
            f"{prefix} ContourData reaches {largest_mm:g} mm; the limit is "
            f"{limits.MAX_POSITION_MM:g}."
        )
    points = numbers.reshape(-1, 3)
    points.flags.writeable = False
    geometry = item.get_code("ContourGeometricType").upper()
    return Contour(_STANDARD_GEOMETRIES.get(re.sub("[^A-Z]", "", geometry), geometry), points)


def _check_limit(count: int, limit: int, noun: str) -> None:
    if count > limit:
        raise InputError(f"This structure set has more than {limit:,} {noun}.")
