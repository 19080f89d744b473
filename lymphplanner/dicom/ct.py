"""Selecting a CT series and reading it."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lymphplanner.dicom.discovery import Inventory, SeriesEntry, find_series
from lymphplanner.dicom.header import NATIVE_SYNTAXES, Header, Patient
from lymphplanner.dicom.pixels import PixelFile
from lymphplanner.dicom.sources import Source, SourceReader
from lymphplanner.dicom.stack import Stack, UnsupportedSeriesError
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.hounsfield import check_hounsfield_units
from lymphplanner.progress import Progress, ignore_progress, scale_progress

INHERITED_KEYWORDS = (
    "SpecificCharacterSet",
    "StudyDate",
    "StudyTime",
    "AccessionNumber",
    "ReferringPhysicianName",
    "StudyDescription",
    "PatientName",
    "PatientID",
    "IssuerOfPatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyInstanceUID",
    "StudyID",
    "FrameOfReferenceUID",
    "PositionReferenceIndicator",
)
"""The attributes that a structure set copies, byte for byte, from its CT."""
MIN_SLICE_COUNT = 3
"""A shorter series, such as a bolus-tracking slice, is a candidate only if no other exists."""
_MAX_LISTED_SERIES = 12


@dataclass(frozen=True)
class SliceReference:
    sop_class_uid: str
    sop_instance_uid: str
    frame_number: int | None
    """One-based; None for a single-frame file."""


@dataclass(frozen=True, eq=False)
class CtSeries:
    volume: CtImage
    patient: Patient = field(repr=False)
    study_date: str
    description: str
    series_uid: str
    """The `series_uid` that selects this series in `open_ct`: see `SeriesEntry.uid`."""
    source: Path
    warnings: tuple[str, ...]
    gaps_z_mm: tuple[tuple[float, float], ...]
    """The positions of the slices below and above each gap."""
    slices: tuple[SliceReference, ...] = field(repr=False)
    """One for each slice of the grid."""
    inherited: Mapping[str, bytes] = field(repr=False)

    @property
    def frame_of_reference_uid(self) -> str:
        return self.volume.frame_of_reference_uid

    @property
    def series_instance_uid(self) -> str:
        return self.series_uid.partition("#")[0]

    @property
    def export_error_message(self) -> str | None:
        """The reason that a structure set cannot reference this CT, or None."""
        if not self.frame_of_reference_uid:
            return "The CT has no frame of reference."
        if not self.inherited["StudyInstanceUID"].strip(b"\0 "):
            return "The CT has no study UID."
        if len({reference for reference in self.slices if reference.sop_instance_uid}) < len(
            self.slices
        ):
            return "The CT's slices do not have unique SOPInstanceUIDs."
        return None


def open_ct(
    path: Path | str, series_uid: str | None = None, progress: Progress = ignore_progress
) -> CtSeries:
    """Read the CT series at `path`, a directory or zip. `series_uid` selects among several.

    Raises:
        InputError: There is no usable series, the choice is ambiguous, or a slice is unreadable.
    """
    inventory = find_series(path, scale_progress(progress, 0, 0.3))
    entry = select_series(inventory, Path(path), series_uid)
    return read_series(entry, scale_progress(progress, 0.3, 1))


def find_candidate_series(inventory: Inventory) -> tuple[SeriesEntry, ...]:
    """Return the axial CT series of `inventory`, omitting very short ones if others exist.

    Damaged series are included, so that another series is never selected in their stead.
    """
    axial = [
        entry for entry in inventory.series if not isinstance(entry.error, UnsupportedSeriesError)
    ]
    return tuple([entry for entry in axial if entry.slice_count >= MIN_SLICE_COUNT] or axial)


def select_series(inventory: Inventory, path: Path, series_uid: str | None = None) -> SeriesEntry:
    """Return the series of `inventory` with `series_uid`, or else the only candidate.

    Raises:
        InputError: No series or several match. The error names `path`.
    """
    if series_uid:
        requested_uid = series_uid.strip()
        matches = tuple(
            e for e in inventory.series if requested_uid in (e.uid, e.series_instance_uid)
        )
        if not matches:
            raise InputError(
                f"There is no series {requested_uid}.{format_series_list(inventory.series)}",
                path=path,
            )
    else:
        matches = find_candidate_series(inventory)
    if len(matches) > 1:
        cause = f"There are {len(matches)} CT series. Choose one with --series UID."
        raise InputError(cause + format_series_list(matches), path=path)
    if matches:
        return matches[0]
    if inventory.series:
        raise InputError(
            f"There is no usable CT series.{format_series_list(inventory.series)}", path=path
        )
    zips = [file.name for file, _ in inventory.skipped if file.suffix.lower() == ".zip"]
    if inventory.structure_sets:
        advice = "There is a structure set, but not the CT that it was drawn on."
    elif inventory.skipped and len({reason for _, reason in inventory.skipped}) == 1 and not zips:
        file, reason = inventory.skipped[0]
        advice = f"{file.name}: {reason}"
    else:
        advice = f"If it is in {zips[0]}, open that." if zips else "Choose the CT's DICOM folder."
    raise InputError("There is no CT here.", path=path, advice=advice)


def read_series(
    entry: SeriesEntry,
    progress: Progress = ignore_progress,
    *,
    shared_hu: NDArray[np.int16] | None = None,
) -> CtSeries:
    """Decode every slice of `entry`. Raises `InputError` for the first unreadable one.

    If the decoded values equal `shared_hu`, an array that is already in memory, the result uses
    that array and no second one is allocated.
    """
    stack = entry.stack
    if stack is None:
        error = entry.error or InputError("This series cannot be read.")
        raise InputError(error.cause, path=error.path or entry.source, advice=error.advice)
    hu, inherited, is_lossy = _read_values(stack, entry.source, progress, shared_hu)
    warnings = list(entry.warnings)
    if is_lossy:
        warnings.append("The images were compressed with loss, so their values are approximate.")
    if stack.images[0].frame.intercept is None:
        warnings.append("The files give no rescale: the values are taken as Hounsfield units.")
    volume = CtImage(stack.grid, hu, frame_of_reference_uid=entry.frame_of_reference_uid)
    try:
        warnings += check_hounsfield_units(volume)
    except InputError as error:
        frame = stack.images[0].frame
        cause = f"{error.cause} RescaleSlope={frame.slope}, RescaleIntercept={frame.intercept}."
        raise InputError(cause, path=entry.source, advice=error.advice) from error
    ct = CtSeries(
        volume,
        entry.patient,
        entry.study_date,
        entry.description,
        entry.uid,
        entry.source,
        tuple(warnings),
        stack.gaps_z_mm,
        tuple(make_slice_reference(header, frame.index) for header, frame in stack.images),
        inherited,
    )
    if ct.export_error_message:
        warnings.append(f"{ct.export_error_message} No structure set can be exported for it.")
    return replace(ct, warnings=tuple(warnings))


def _read_values(
    stack: Stack, source: Path, progress: Progress, shared_hu: NDArray[np.int16] | None
) -> tuple[NDArray[np.int16], dict[str, bytes], bool]:
    """Return the values of `stack`, followed by the result of `_decode_slices`."""
    if shared_hu is not None and shared_hu.shape == stack.grid.shape_zyx:
        matches: list[bool] = []
        attributes = _decode_slices(
            lambda index, values: matches.append(np.array_equal(shared_hu[index], values)),
            stack,
            progress,
        )
        if all(matches):
            return shared_hu, *attributes
    try:
        hu = np.empty(stack.grid.shape_zyx, np.int16)
    except MemoryError:
        raise InputError("There is not enough memory for this scan.", path=source) from None
    return hu, *_decode_slices(hu.__setitem__, stack, progress)


def _decode_slices(
    store_slice: Callable[[int, NDArray[np.float32]], None], stack: Stack, progress: Progress
) -> tuple[dict[str, bytes], bool]:
    """Pass each slice to `store_slice`; return the inherited attributes and whether it is lossy.

    Files are read sequentially and decoded in a thread pool, since the codecs release the GIL.
    """
    indices_by_source: dict[Source, list[int]] = defaultdict(list)
    for slice_index, image in enumerate(stack.images):
        indices_by_source[image.header.source].append(slice_index)

    def decode_slice(file: PixelFile, slice_index: int) -> None:
        hu = file.decode_hu(stack.images[slice_index].frame)
        store_slice(slice_index, stack.reorient_slice(hu))

    workers = min(4, os.cpu_count() or 1)
    pending: deque[Future[None]] = deque()
    inherited: dict[str, bytes] = {}
    is_lossy, completed_count = False, 0
    with SourceReader() as opener, ThreadPoolExecutor(workers) as pool:
        for slice_indices in indices_by_source.values():
            file = PixelFile(stack.images[slice_indices[0]].header, opener)
            inherited = inherited or {
                keyword: file.body.get_bytes(keyword) for keyword in INHERITED_KEYWORDS
            }
            is_lossy |= file.is_lossy
            for slice_index in slice_indices:
                progress(completed_count / len(stack.images), "Reading the CT")
                completed_count += 1
                if file.syntax in NATIVE_SYNTAXES:
                    decode_slice(file, slice_index)
                else:
                    pending.append(pool.submit(decode_slice, file, slice_index))
                if len(pending) > 2 * workers:
                    pending.popleft().result()
        for future in pending:
            future.result()
    return inherited, is_lossy


def make_slice_reference(header: Header, index: int) -> SliceReference:
    number = index + 1 if len(header.frames) > 1 else None
    return SliceReference(header.sop_class, header.sop_uid, number)


def format_series_list(series: tuple[SeriesEntry, ...]) -> str:
    lines = [
        f"\n  {entry.uid}  {entry.slice_count} x {entry.modality}  {entry.study_date}  "
        f"{entry.description}{f'  [{entry.error_message}]' if entry.error_message else ''}".rstrip()
        for entry in series[:_MAX_LISTED_SERIES]
    ]
    if len(series) > len(lines):
        lines.append(f"\n  And {len(series) - len(lines)} more: see `lymphplanner inspect`.")
    return "".join(lines)
