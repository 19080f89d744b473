"""A DICOM file's identifying and geometric attributes, without pixel or contour data."""

from dataclasses import dataclass
from functools import lru_cache

from pydicom import config, uid

from lymphplanner.dicom import limits
from lymphplanner.dicom.elements import (
    TAGS,
    DicomFile,
    Elements,
    InvalidDicomError,
    TruncatedError,
    has_dicom_signature,
)
from lymphplanner.dicom.encoding import UNDEFINED
from lymphplanner.dicom.sources import Source, SourceReader
from lymphplanner.errors import InputError

MULTI_FRAME_CT = (uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
CT_CLASSES = (uid.CTImageStorage, *MULTI_FRAME_CT)
NATIVE_SYNTAXES = (
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
)
_FIRST_READ_BYTES = 16_384
_RT_PAYLOAD_TAGS = range(TAGS["ROIContourSequence"], 0x30100000)


@dataclass(frozen=True, slots=True)
class Patient:
    name: str
    """PatientName: `Family^Given`, with further component groups after `=`."""
    id: str
    birth_date: str
    """YYYYMMDD, or empty."""
    sex: str

    @staticmethod
    def from_elements(elements: Elements) -> Patient:
        character_set = elements.get_code("SpecificCharacterSet")
        return Patient(
            elements.get_text("PatientName", character_set),
            elements.get_text("PatientID", character_set),
            elements.get_code("PatientBirthDate"),
            elements.get_code("PatientSex"),
        )

    @property
    def display_name(self) -> str:
        """`Family, Given`, for each component group of PatientName."""
        scripts = ([part for part in group.split("^") if part] for group in self.name.split("="))
        names = (f"{parts[0]}, {' '.join(parts[1:])}".strip(", ") for parts in scripts if parts)
        return " / ".join(names)


@dataclass(frozen=True, slots=True)
class Frame:
    """One CT image. A value that is absent or malformed is empty or None."""

    index: int
    image_type: str
    position_lps: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing_mm: tuple[float, ...]
    """Between rows, then between columns."""
    slope: float | None
    intercept: float | None
    unit: str
    acquisition: float | None


@dataclass(frozen=True, slots=True)
class Header:
    source: Source
    is_dicom: bool = False
    parse_error: str = ""
    sop_class: str = ""
    sop_uid: str = ""
    series_uid: str = ""
    frame_of_reference_uid: str = ""
    patient: Patient = Patient("", "", "", "")
    study_date: str = ""
    modality: str = ""
    description: str = ""
    rows: int = 0
    columns: int = 0
    frames: tuple[Frame, ...] = ()
    referenced_series_uids: tuple[str, ...] = ()
    series_number: str = ""
    instance_number: int = 0
    declared_image_count: int = 0
    """NumberOfSeriesRelatedInstances or ImagesInAcquisition; 0 if absent."""

    @property
    def non_ct_class_name(self) -> str:
        """The name of a standard non-CT SOP class, such as `MR Image`; otherwise empty."""
        return "" if self.sop_class in CT_CLASSES else _get_sop_class_name(self.sop_class)


def read_header(source: Source, opener: SourceReader) -> Header | None:
    """Read the header of `source`; return None for a macOS resource fork.

    Read and parse errors are returned in `Header.parse_error`, not raised.
    """
    try:
        data = opener.read_bytes(source, _FIRST_READ_BYTES)
    except InputError as error:
        return Header(source, is_dicom=source.member is not None, parse_error=error.cause)
    if not has_dicom_signature(data):
        if data.startswith(b"\0\5\x16\7"):
            return None
        return Header(
            source, parse_error="" if data.strip(b"\0") else "This file is empty or all zeros."
        )
    count = _FIRST_READ_BYTES
    try:
        while True:
            file = DicomFile(data, stop=_RT_PAYLOAD_TAGS, max_bytes=count * 2)
            if not _is_rt_object(file) and not _has_pixels(file):
                # An image may have attributes of the RT groups too, such as IsocenterPosition.
                file = DicomFile(data, max_bytes=count * 2)
            inflated = file.body.data is not data
            needs_more_data = isinstance(file.parse_error, TruncatedError) or (
                not file.parse_error
                and file.end + 8 > len(file.body.data)
                and not _has_pixels(file)
            )
            is_fully_read = len(data) < count and (not inflated or len(file.body.data) < count * 2)
            if not needs_more_data or is_fully_read:
                return _parse_header(source, file)
            if count >= limits.MAX_HEADER_BYTES:
                cause = f"This file's header is larger than {limits.MAX_HEADER_BYTES:,} bytes."
                file.parse_error = InvalidDicomError(cause)
                return _parse_header(source, file)
            count = min(count * 8, limits.MAX_HEADER_BYTES)
            data = opener.read_bytes(source, count)
    except InputError as error:
        return Header(source, is_dicom=True, parse_error=error.cause)


@lru_cache(256)
def _get_sop_class_name(sop_class: str) -> str:
    known = uid.UID(sop_class, config.IGNORE)
    return known.name.partition(" Storage")[0] if known.keyword else ""


def _is_rt_object(file: DicomFile) -> bool:
    return _get_sop_class_name(file.sop_class).startswith("RT ")


def _has_pixels(file: DicomFile) -> bool:
    return "PixelData" in file.body


def _parse_header(source: Source, file: DicomFile) -> Header:
    body, sop_class = file.body, _resolve_sop_class(file)
    character_set = body.get_code("SpecificCharacterSet")
    damage, frame_of_reference = file.parse_error, body.get_code("FrameOfReferenceUID")
    frames: tuple[Frame, ...] = ()
    referenced: tuple[str, ...] = ()
    description = body.get_text("SeriesDescription", character_set)
    try:
        if sop_class == uid.RTStructureSetStorage:
            description = body.get_text("StructureSetLabel", character_set) or description
            frame_of_reference, referenced = read_references(body)
        elif not damage and sop_class in CT_CLASSES:
            frames = _parse_frames(source, file)
    except InvalidDicomError as error:
        damage = error
    return Header(
        source,
        True,
        damage.cause if damage else "",
        sop_class,
        body.get_code("SOPInstanceUID"),
        body.get_code("SeriesInstanceUID"),
        frame_of_reference,
        Patient.from_elements(body),
        body.get_code("StudyDate") or body.get_code("SeriesDate"),
        body.get_code("Modality"),
        description,
        body.get_short("Rows") or 0,
        body.get_short("Columns") or 0,
        frames,
        referenced,
        body.get_code("SeriesNumber"),
        int(body.get_number("InstanceNumber") or 0),
        int(
            body.get_number("NumberOfSeriesRelatedInstances")
            or body.get_number("ImagesInAcquisition")
            or 0
        ),
    )


def read_references(structure_set: Elements) -> tuple[str, tuple[str, ...]]:
    """Return the frame of reference UID and the series UIDs that `structure_set` references."""
    frames = list(structure_set.iterate_items("ReferencedFrameOfReferenceSequence"))
    series = tuple(
        item.get_code("SeriesInstanceUID")
        for frame in frames
        for study in frame.iterate_items("RTReferencedStudySequence")
        for item in study.iterate_items("RTReferencedSeriesSequence")
    )
    names = (
        structure_set.get_first_item("StructureSetROISequence").get_code(
            "ReferencedFrameOfReferenceUID"
        ),
        *(item.get_code("FrameOfReferenceUID") for item in (*frames, structure_set)),
    )
    return next(filter(None, names), ""), series


def _resolve_sop_class(file: DicomFile) -> str:
    """Return the SOP class UID, inferring CT for a CT slice on which it is corrupted."""
    in_meta = file.meta.get_code("MediaStorageSOPClassUID")
    is_known = bool(_get_sop_class_name(file.sop_class))
    if in_meta in CT_CLASSES and (file.parse_error or not is_known):
        return in_meta
    is_slice = file.body.get_code("Modality") == "CT" and "ImagePositionPatient" in file.body
    return uid.CTImageStorage if is_slice and not is_known else file.sop_class


def _parse_frames(source: Source, file: DicomFile) -> tuple[Frame, ...]:
    body = file.body
    start, length = body.get_span("PixelData")
    is_native_length = length != UNDEFINED and file.syntax != uid.DeflatedExplicitVRLittleEndian
    if not length:
        raise InvalidDicomError("This image has no PixelData: it is a header only, or truncated.")
    if is_native_length and start + length > source.size:
        remaining = source.size - start
        raise TruncatedError(f"PixelData declares {length:,} bytes, and {remaining:,} remain")
    count = body.get_number("NumberOfFrames") or 1
    if count > limits.MAX_SLICES:
        raise InvalidDicomError(f"This file has more than {limits.MAX_SLICES:,} slices.")
    if _resolve_sop_class(file) not in MULTI_FRAME_CT:
        if count != 1:
            raise InvalidDicomError(
                f"NumberOfFrames is {count:g}, but the SOP class is single-frame."
            )
        return (
            _parse_frame(0, body, body, body, body, body, body.get_number("AcquisitionNumber")),
        )
    shared = body.get_first_item("SharedFunctionalGroupsSequence")
    frames = []
    for index, per_frame in enumerate(body.iterate_items("PerFrameFunctionalGroupsSequence")):
        position, orientation, measures, rescale, content = (
            (per_frame if keyword in per_frame else shared).get_first_item(keyword)
            for keyword in (
                "PlanePositionSequence",
                "PlaneOrientationSequence",
                "PixelMeasuresSequence",
                "PixelValueTransformationSequence",
                "FrameContentSequence",
            )
        )
        acquisition = content.get_short("FrameAcquisitionNumber")
        frames.append(
            _parse_frame(index, body, position, orientation, measures, rescale, acquisition)
        )
    if len(frames) != count:
        raise InvalidDicomError(
            f"NumberOfFrames is {count:g}, but PerFrameFunctionalGroupsSequence "
            f"has {len(frames)} items."
        )
    return tuple(frames)


def _parse_frame(
    index: int,
    body: Elements,
    position: Elements,
    orientation: Elements,
    measures: Elements,
    rescale: Elements,
    acquisition: float | None,
) -> Frame:
    return Frame(
        index,
        body.get_code("ImageType").upper(),
        position.get_numbers("ImagePositionPatient"),
        orientation.get_numbers("ImageOrientationPatient"),
        measures.get_numbers("PixelSpacing"),
        rescale.get_number("RescaleSlope"),
        rescale.get_number("RescaleIntercept"),
        rescale.get_code("RescaleType").upper(),
        acquisition,
    )
