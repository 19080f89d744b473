"""Segment many CTs into one output directory, and skip those that already have a result."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pydicom

from lymphplanner.dicom.ct import select_series
from lymphplanner.dicom.discovery import find_series
from lymphplanner.errors import InputError, LymphPlannerError
from lymphplanner.imaging.file_names import get_image_suffix, get_label_sidecar_path
from lymphplanner.memory import convert_memory_error
from lymphplanner.progress import Progress
from lymphplanner.workflows.segmentation_export import SegmentationExporter, hash_image_file


@dataclass(frozen=True)
class BatchResult:
    """The outcome for one CT: written, skipped because `path` exists, or failed with `error`."""

    path: Path
    warnings: Sequence[str] = ()
    is_skipped: bool = False
    is_from_other_model: bool = False
    error: LymphPlannerError | None = None


def segment_batch(
    writer: SegmentationExporter,
    ct_paths: Sequence[Path],
    output_directory: Path,
    series_uid: str | None,
    progress: Progress,
) -> Iterator[BatchResult]:
    """Write each of `ct_paths` with `writer`, and yield its result. A failed CT stops no other.

    Raise `InputError` if `output_directory` has a file suffix or a CT is listed twice.
    """
    if output_directory.suffix.lower() == ".dcm" or get_image_suffix(output_directory):
        raise InputError("Several CTs need a folder as their output.", path=output_directory)
    for ct_path, name in zip(ct_paths, make_result_names(ct_paths), strict=True):
        path = output_directory / name
        try:
            if path.exists() and not writer.overwrite:
                model_description = _read_model_description(ct_path, path, series_uid)
                is_from_other_model = writer.bundle.manifest.sha256 not in model_description
                yield BatchResult(path, is_skipped=True, is_from_other_model=is_from_other_model)
            else:
                yield BatchResult(
                    path, writer.export_segmentation(ct_path, path, series_uid, progress)
                )
        except Exception as error:
            reported_error = convert_memory_error(error)
            if not isinstance(reported_error, LymphPlannerError):
                raise
            yield BatchResult(path, error=reported_error)


def make_result_names(ct_paths: Sequence[Path]) -> list[str]:
    """Return a file name per CT, with as many parent names as make them unique, ignoring case.

    Raise `InputError` if no depth does.
    """
    real_paths = [path.resolve() for path in ct_paths]
    for depth in range(1, max(len(path.parts) for path in real_paths) + 1):
        names = [_make_result_name(path, depth) for path in real_paths]
        folded = [name.casefold() for name in names]
        if len(set(folded)) == len(names):
            return names
    duplicate = ct_paths[folded.index(max(folded, key=folded.count))]
    raise InputError("This CT, or another of its name, is given twice.", path=duplicate)


def _make_result_name(ct_path: Path, depth: int) -> str:
    name = "_".join(ct_path.parts[1:][-depth:])
    if suffix := get_image_suffix(ct_path):
        return f"{name[: -len(suffix)]}_levels.nii.gz"
    return f"{name[:-4] if ct_path.suffix.lower() == '.zip' else name}.dcm"


def _read_model_description(ct_path: Path, result_path: Path, series_uid: str | None) -> str:
    """Return the text in `result_path` that contains its model's SHA-256.

    Raise `InputError` if `result_path` is not a result for `ct_path`.
    """
    is_image = get_image_suffix(ct_path)
    read_provenance = _read_label_map_provenance if is_image else _read_rtstruct_provenance
    try:
        description, source = read_provenance(result_path)
    except Exception:  # The existing file can have any content.
        description = source = ""
    if is_image:
        expected = hash_image_file(ct_path)
    else:
        expected = select_series(find_series(ct_path), ct_path, series_uid).uid.partition("#")[0]
    if source != expected:
        cause = f"This file exists, but is no result for {ct_path}."
        raise InputError(
            cause, path=result_path, advice="Choose another folder, or use --overwrite."
        )
    return description


def _read_label_map_provenance(result_path: Path) -> tuple[str, str]:
    sidecar = json.loads(get_label_sidecar_path(result_path).read_bytes())
    return sidecar["network"]["sha256"], sidecar["image_sha256"]


def _read_rtstruct_provenance(result_path: Path) -> tuple[str, str]:
    tags = ["StructureSetDescription", "ReferencedFrameOfReferenceSequence"]
    dataset = pydicom.dcmread(result_path, specific_tags=tags)
    study = dataset.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0]
    series = study.RTReferencedSeriesSequence[0]
    return dataset.get("StructureSetDescription") or "", series.SeriesInstanceUID
