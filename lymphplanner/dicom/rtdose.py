"""Finding a plan's dose among DICOM files, and checking that it belongs to a CT."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydicom import uid

from lymphplanner.dicom.ct import CtSeries
from lymphplanner.dicom.discovery import list_sources, read_headers
from lymphplanner.dicom.dose_file import EXPORT_ADVICE, DoseFile, read_dose_file
from lymphplanner.dicom.header import Header
from lymphplanner.dicom.rtplan import RtPlan, read_rtplan
from lymphplanner.dicom.rtstruct_reader import check_rt_patient
from lymphplanner.dicom.sources import SourceReader, list_directory
from lymphplanner.errors import InputError
from lymphplanner.imaging.image import Image
from lymphplanner.progress import ignore_progress

_WHOLE_PLAN_TYPES = ("PLAN", "MULTI_PLAN")
_PLAN_CLASSES = (uid.RTPlanStorage, uid.RTIonPlanStorage)


@dataclass(frozen=True, eq=False)
class PlanDose:
    """The dose of a whole plan."""

    image: Image[np.float32]
    """In Gy, on its own grid."""
    plan: RtPlan | None = None
    """The RTPLAN that the dose references, if it was found."""
    warnings: tuple[str, ...] = ()
    file_name: str = ""


def read_rtdose(path: Path | str, ct: CtSeries, rtplan_path: Path | str | None = None) -> PlanDose:
    """Read the dose for `ct` at `path`: an RTDOSE file, or a directory or zip with one plan's dose.

    The doses of all of a plan's beams are summed. The RTPLAN is read from `rtplan_path`, by default
    from the dose's directory or the CT's, if it is there.

    Raises:
        InputError: The dose is missing, ambiguous, corrupted, not in Gy or for part of a plan, or
            has another patient or frame of reference than `ct`.
    """
    path = Path(path)
    with SourceReader() as opener:
        headers = _read_all_headers(path, opener)
        dose_headers = _select_dose_headers(headers, ct, path)
        warnings = [
            warning
            for header in dose_headers
            for warning in check_rt_patient(header.patient, ct, "dose", header.source.path)
        ]
        files = [read_dose_file(header.source, opener) for header in dose_headers]
        files = [file for file in files if file.summation_type in _WHOLE_PLAN_TYPES] or files
        are_beams = {(f.summation_type, f.plan_uid) for f in files} == {("BEAM", files[0].plan_uid)}
        if len(files) > 1 and not are_beams:
            names = ", ".join(file.path.name for file in files[:5])
            cause = f"There are {len(files)} doses ({names})."
            raise InputError(cause, path=path, advice="Choose one, or export their sum.")
        plan = _find_plan(files[0], headers, ct, rtplan_path, opener)
    warnings += _check_whole_plan(files, plan)
    image = files[0].decode_image()
    for file in files[1:]:
        if (beam := file.decode_image()).grid != image.grid:
            cause = "The beams' doses are on different grids."
            raise InputError(cause, path=file.path, advice=EXPORT_ADVICE)
        image = replace(image, values=image.values + beam.values)
    if files[0].body.get_code("DoseType").upper() == "EFFECTIVE":
        warnings.append("The dose is biologically weighted (DoseType EFFECTIVE), not physical.")
    file_name = files[0].path.name if len(files) == 1 else path.name
    return PlanDose(image, plan, tuple(dict.fromkeys(warnings)), file_name)


def _read_all_headers(path: Path, opener: SourceReader) -> list[Header]:
    return read_headers(list_sources(path, opener)[0], opener, ignore_progress)


def _select_dose_headers(headers: Sequence[Header], ct: CtSeries, path: Path) -> list[Header]:
    """Return the distinct RTDOSE instances among `headers` in the frame of reference of `ct`."""
    doses = [header for header in headers if header.sop_class == uid.RTDoseStorage]
    if not doses:
        raise InputError("There is no RTDOSE here.", path=path)
    matches = {
        header.sop_uid or header.source: header
        for header in doses
        if "" != header.frame_of_reference_uid == ct.frame_of_reference_uid
    }
    if not matches:
        header = doses[0]
        if header.parse_error:
            raise InputError(header.parse_error, path=header.source.path)
        check_rt_patient(header.patient, ct, "dose", header.source.path)
        raise InputError(
            "This dose was calculated on another scan: its frame of reference is not the CT's "
            f"({header.frame_of_reference_uid!r} against {ct.frame_of_reference_uid!r}).",
            path=header.source.path,
            advice="Open the CT that it was calculated on.",
        )
    return list(matches.values())


def _find_plan(
    dose: DoseFile,
    headers: Sequence[Header],
    ct: CtSeries,
    rtplan_path: Path | str | None,
    opener: SourceReader,
) -> RtPlan | None:
    def find_among(candidates: Sequence[Header]) -> RtPlan | None:
        for header in candidates:
            if header.sop_class in _PLAN_CLASSES and "" != header.sop_uid == dose.plan_uid:
                return read_rtplan(header.source, opener)
        return None

    if rtplan_path is not None:
        if plan := find_among(_read_all_headers(Path(rtplan_path), opener)):
            return plan
        cause = f"This is not the RTPLAN that the dose references ({dose.plan_uid!r})."
        raise InputError(cause, path=rtplan_path)
    plan = find_among(headers)
    if plan is None and dose.path.parent.is_dir():
        sources, _ = list_directory(dose.path.parent, recurse=False)
        plan = find_among(read_headers(sources, opener, ignore_progress))
    if plan is None and ct.source.exists():
        plan = find_among(_read_all_headers(ct.source, opener))
    return plan


def _check_whole_plan(files: Sequence[DoseFile], plan: RtPlan | None) -> list[str]:
    """Raise `InputError` unless `files` add up to all of `plan`; return warnings."""
    summation_type = files[0].summation_type
    if summation_type in _WHOLE_PLAN_TYPES:
        return []
    cause = f"This is not a whole plan's dose: DoseSummationType is {summation_type or 'absent'}."
    if summation_type == "BEAM":
        numbers = sorted(number for file in files for number in file.beam_numbers)
        if plan and numbers and numbers == sorted(plan.beam_numbers):
            return [f"The dose is the sum of the plan's {len(numbers)} beams."]
        expected = f"the plan has {sorted(plan.beam_numbers)}" if plan else "there is no RTPLAN"
        cause += f" The beam numbers are {numbers}, and {expected}."
    elif summation_type == "FRACTION" and (plan is None or len(plan.fraction_counts) == 1):
        return [
            "The dose of one fraction group (DoseSummationType FRACTION) is taken as the plan's."
        ]
    raise InputError(cause, path=files[0].path, advice=EXPORT_ADVICE)
