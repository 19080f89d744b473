"""Writing masks as an unapproved RT Structure Set (PS3.3 A.19, with IHE-RO's restrictions).

The data set is encoded here, in Implicit VR Little Endian, rather than by pydicom: patient
attributes then keep the CT's exact bytes, and no Python object is created per coordinate.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import uid
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_file_meta_info

from lymphplanner import __version__
from lymphplanner.dicom.contour_stack import match_positions
from lymphplanner.dicom.ct import CtSeries, SliceReference
from lymphplanner.dicom.elements import TAGS, Elements
from lymphplanner.dicom.encoding import AttributeTree, encode_text, encode_tree
from lymphplanner.dicom.identity import PRODUCT, build_file_meta, create_uid
from lymphplanner.dicom.roi import OriginalRoi, Roi, RoiKind, RoiOrigin, check_names
from lymphplanner.dicom.roi_attributes import NumberMap, RoiAttributes
from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.polygons import trace_slices
from lymphplanner.storage.atomic import validate_output_paths, write_file_atomically

MAX_CONTOUR_POINTS = 1_900
"""At 11 characters per coordinate, this fits the 65,534-byte value limit of Explicit VR."""
_MAX_VALUE_BYTES = 65_534
_MAX_PORTABLE_CONTOUR_COUNT = 100
"""The number of contours per slice that IHE-RO requires a receiver to accept."""
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
_OMITTED_IF_EMPTY = ("SpecificCharacterSet", "StudyDescription", "IssuerOfPatientID")

type Value = bytes | str | int | list[AttributeTree]


class _EncodedContour(NamedTuple):
    slice_index: int
    """-1 if it lies on no slice."""
    geometry: str
    point_count: int
    text: bytes


@dataclass(frozen=True)
class WrittenStructureSet:
    sop_instance_uid: str
    warnings: tuple[str, ...]


def write_rtstruct(
    path: Path | str,
    ct: CtSeries,
    rois: Sequence[Roi],
    overwrite: bool = False,
    *,
    description: str = "",
) -> WrittenStructureSet:
    """Atomically write `rois`, whose masks are on the grid of `ct`, to `path`.

    `description` is ASCII text for StructureSetDescription, of up to 1,024 characters.

    Raises:
        InputError: `rois` is empty, a name or `description` is invalid, or `ct` lacks a UID.
        OutputError: `path` exists and `overwrite` is false, or it cannot be written.
    """
    if len(description) > 1024:
        raise InputError("The description is longer than 1,024 characters.")
    path = Path(path)
    validate_output_paths(path, overwrite=overwrite)
    if ct.export_error_message:
        advice = "A planning system could not attach structures to it. Export the CT again."
        raise InputError(ct.export_error_message, path=ct.source, advice=advice)
    if not rois:
        raise InputError("There is no structure to export.")
    imported = {roi.name for roi in rois if roi.original and roi.original.name == roi.name}
    check_names((roi.name for roi in rois), imported)
    images = [_encode_image_item(reference) for reference in ct.slices]
    attributes = [
        RoiAttributes.from_bytes(roi.original.attributes if roi.original else b"") for roi in rois
    ]
    ct = _adopt_character_set(ct, attributes)
    definitions, contours, warnings = [], [], []
    for number, (roi, source) in enumerate(zip(rois, attributes, strict=True), start=1):
        roi.mask.check_grid(ct.volume.grid)
        contour_set = source.convert_item(source.contour_set, _get_character_set(ct))
        source_items = contour_set.pop(TAGS["ContourSequence"], [])
        outlines, notes = _encode_contour_items(
            roi, images, source_items if isinstance(source_items, list) else []
        )
        warnings += notes
        definitions.append(_encode_definition_item(number, roi, source, ct))
        colour = "\\".join(str(min(max(int(part), 0), 255)) for part in roi.colour_rgb)
        sequence = {"ContourSequence": outlines} if outlines else {}
        contours.append(
            contour_set
            | _encode_item(ROIDisplayColor=colour, ReferencedROINumber=number, **sequence)
        )
    observations = _encode_observation_items(rois, attributes, _get_character_set(ct))
    instance_uid = create_uid()
    content: dict[str, Value] = {
        **_build_identification(ct, instance_uid),
        "StructureSetDescription": description,
        "ReferencedFrameOfReferenceSequence": [_encode_frame_item(ct)],
        "StructureSetROISequence": definitions,
        "ROIContourSequence": contours,
        "RTROIObservationsSequence": observations,
    }
    meta = DicomBytesIO()
    write_file_meta_info(
        meta, build_file_meta(uid.RTStructureSetStorage, instance_uid, uid.ImplicitVRLittleEndian)
    )
    with write_file_atomically(path, overwrite=overwrite) as staged:
        staged.write_bytes(
            bytes(128) + b"DICM" + meta.getvalue() + encode_tree(_encode_item(**content))
        )
    return WrittenStructureSet(str(instance_uid), tuple(warnings))


def _build_identification(ct: CtSeries, instance_uid: str) -> dict[str, Value]:
    now = datetime.now()
    date, time = f"{now:%Y%m%d}", f"{now:%H%M%S}"
    return {
        **{key: raw for key, raw in ct.inherited.items() if raw or key not in _OMITTED_IF_EMPTY},
        "InstanceCreationDate": date,
        "InstanceCreationTime": time,
        "SOPClassUID": uid.RTStructureSetStorage,
        "SOPInstanceUID": instance_uid,
        "SeriesDate": date,
        "SeriesTime": time,
        "Modality": "RTSTRUCT",
        "Manufacturer": PRODUCT,
        "ManufacturerModelName": PRODUCT,
        "SoftwareVersions": __version__,
        "OperatorsName": "",
        "SeriesDescription": f"{PRODUCT} draft, UNAPPROVED",
        "SeriesInstanceUID": create_uid(),
        "SeriesNumber": 1,
        "InstanceNumber": 1,
        "StructureSetLabel": "LN UNAPPROVED",
        "StructureSetName": f"{PRODUCT} draft",
        "StructureSetDate": date,
        "StructureSetTime": time,
        "ApprovalStatus": "UNAPPROVED",
    }


def _encode_frame_item(ct: CtSeries) -> AttributeTree:
    files = dict.fromkeys(
        (reference.sop_class_uid, reference.sop_instance_uid) for reference in ct.slices
    )
    images = [_encode_image_item(SliceReference(*file, frame_number=None)) for file in files]
    series = _encode_item(SeriesInstanceUID=ct.series_instance_uid, ContourImageSequence=images)
    study = _encode_item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=ct.inherited["StudyInstanceUID"],
        RTReferencedSeriesSequence=[series],
    )
    frame_uid = ct.inherited["FrameOfReferenceUID"]
    return _encode_item(FrameOfReferenceUID=frame_uid, RTReferencedStudySequence=[study])


def _encode_definition_item(
    number: int, roi: Roi, source: RoiAttributes, ct: CtSeries
) -> AttributeTree:
    defaults = _encode_item(
        ROIGenerationAlgorithm=RoiOrigin(roi.origin),
        ROIGenerationDescription="Imported" if roi.original else f"{PRODUCT} {__version__}",
    )
    identification = _encode_item(
        ROINumber=number,
        ReferencedFrameOfReferenceUID=ct.inherited["FrameOfReferenceUID"],
        ROIName=_encode_roi_name(roi.name, ct),
    )
    return (
        defaults | source.convert_item(source.definition, _get_character_set(ct)) | identification
    )


def _encode_observation_items(
    rois: Sequence[Roi], attributes: Sequence[RoiAttributes], character_set: str
) -> list[AttributeTree]:
    """Return the imported observations of each of `rois`, renumbered, or else one new one."""
    entries = [
        (roi_number, roi, source, item)
        for roi_number, (roi, source) in enumerate(zip(rois, attributes, strict=True), start=1)
        for item in source.observations or [Elements(b"")]
    ]
    roi_numbers: NumberMap = {
        (source.source_uid, source.definition.get_number("ROINumber")): roi_number
        for roi_number, _, source, _ in entries
    }
    observation_numbers: NumberMap = {
        (source.source_uid, item.get_number("ObservationNumber")): number
        for number, (_, _, source, item) in enumerate(entries, start=1)
    }
    observations = []
    for number, (roi_number, roi, source, item) in enumerate(entries, start=1):
        # Some planning systems take the name from the label, so a renamed ROI must not keep it.
        is_renamed = roi.original is not None and roi.original.name != roi.name
        imported = source.convert_item(item, character_set, *["ROIObservationLabel"] * is_renamed)
        source.renumber_references(imported, roi_numbers, observation_numbers)
        kind = roi.original.interpreted_type if roi.original else RoiKind(roi.kind)
        observations.append(
            _encode_item(RTROIInterpretedType=kind, ROIInterpreter="")
            | imported
            | _encode_item(ObservationNumber=number, ReferencedROINumber=roi_number)
        )
    return observations


def _adopt_character_set(ct: CtSeries, attributes: Sequence[RoiAttributes]) -> CtSeries:
    """Return `ct` with the imported ROIs' character set, if it has none and only ASCII text."""
    if _get_character_set(ct) or not all(map(bytes.isascii, ct.inherited.values())):
        return ct
    character_set = next(filter(None, (source.character_set for source in attributes)), "")
    encoded = character_set.encode("ascii", "replace")
    return replace(ct, inherited={**ct.inherited, "SpecificCharacterSet": encoded})


def _get_character_set(ct: CtSeries) -> str:
    return ct.inherited["SpecificCharacterSet"].decode("ascii", "replace").strip("\0 ")


def _encode_image_item(reference: SliceReference) -> AttributeTree:
    frame = {"ReferencedFrameNumber": reference.frame_number} if reference.frame_number else {}
    return _encode_item(
        ReferencedSOPClassUID=reference.sop_class_uid,
        ReferencedSOPInstanceUID=reference.sop_instance_uid,
        **frame,
    )


def _encode_roi_name(name: str, ct: CtSeries) -> bytes:
    """Encode `name` in the character set of `ct`; an imported name may be non-ASCII."""
    encoded = encode_text(name, _get_character_set(ct))
    if encoded is None or len(name) > 64 or "\\" in name:
        cause = f"The name {name!r} cannot be written in the CT's character set and 64 characters."
        raise InputError(cause, advice="Rename the structure.")
    return encoded


def _encode_contour_items(
    roi: Roi, images: Sequence[AttributeTree], source_items: Sequence[AttributeTree]
) -> tuple[list[AttributeTree], list[str]]:
    """Return the ContourSequence items of `roi`, and warnings.

    `source_items` is empty, or has the other attributes of each original contour.
    """
    outlines = _encode_original_contours(roi.original, roi.mask.grid) if roi.original else None
    warnings = []
    if outlines is None:
        outlines, source_items = _trace_mask(roi.mask), ()
        if roi.original:
            warnings.append(f"{roi.name} was traced again: its contours are off-slice or too long.")
    max_contour_count = max(
        Counter(outline.slice_index for outline in outlines).values(), default=0
    )
    if max_contour_count == 0:
        warnings.append(f"{roi.name} is empty.")
    elif max_contour_count > _MAX_PORTABLE_CONTOUR_COUNT:
        warnings.append(
            f"{roi.name} has {max_contour_count} contours on one slice; some systems accept fewer."
        )
    items = [
        _encode_item(
            ContourGeometricType=geometry,
            NumberOfContourPoints=count,
            ContourData=text,
            **({"ContourImageSequence": [images[slice_index]]} if slice_index >= 0 else {}),
        )
        for slice_index, geometry, count, text in outlines
    ]
    if source_items:
        items = [source | item for source, item in zip(source_items, items, strict=True)]
    return items, warnings


def _trace_mask(mask: Mask) -> list[_EncodedContour]:
    grid, (z, y, x) = mask.grid, mask.box
    corner_mm = grid.to_lps((z.start, y.start, x.start))[:2]
    spacing_mm = np.array(grid.spacing_xy_mm)
    outlines = []
    for slice_index, polygons in enumerate(trace_slices(mask.voxels, MAX_CONTOUR_POINTS), z.start):
        point = b"%%.3f\\%%.3f\\%.3f" % grid.slice_positions_mm[slice_index]
        for polygon in polygons:
            numbers = tuple((corner_mm + polygon * spacing_mm).ravel().tolist())
            text = b"\\".join([point] * len(polygon)) % numbers
            outlines.append(_EncodedContour(slice_index, "CLOSED_PLANAR", len(polygon), text))
    return outlines


def _encode_original_contours(original: OriginalRoi, grid: Grid) -> list[_EncodedContour] | None:
    """Encode the original points; None if a closed contour is off-slice or a value is too long."""
    outlines = []
    for contour in original.contours:
        points = contour.points_lps
        slice_indices = match_positions(points[:, 2], grid.z_mm)
        slice_index = int(slice_indices[0]) if np.ptp(slice_indices) == 0 else -1
        text = b"\\".join([b"%.10g"] * points.size) % tuple(points.round(8).ravel().tolist())
        if (contour.is_area and slice_index < 0) or len(text) > _MAX_VALUE_BYTES:
            return None
        outlines.append(_EncodedContour(slice_index, contour.geometry, len(points), text))
    return outlines


def _encode_item(**content: Value) -> AttributeTree:
    return {
        TAGS[keyword]: value
        if isinstance(value, bytes | list)
        else str(value).encode("ascii", "replace")
        for keyword, value in content.items()
    }
