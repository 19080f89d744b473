"""Build a complete case from a CT and clinical data, without user interaction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lymphplanner.anatomy.levels import Level
from lymphplanner.dicom.ct import open_ct
from lymphplanner.errors import InputError, OutputError
from lymphplanner.imaging.file_names import get_image_suffix
from lymphplanner.planning.case import Case
from lymphplanner.planning.clinical import Clinical, format_levels
from lymphplanner.planning.editing.gtv_roles import assign_lesion_roles
from lymphplanner.planning.editing.target_editor import find_dose_key
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.presets import Preset
from lymphplanner.planning.selection.combinations import GUIDELINE, RISK_ADAPTED
from lymphplanner.planning.selection.overrides import (
    MANUAL_SELECTION,
    LevelOverrides,
    MissingReasonError,
    resolve_selection,
)
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.suggestion import suggest
from lymphplanner.planning.targets.gtv_analysis import fill_burdens
from lymphplanner.progress import Progress
from lymphplanner.storage.atomic import validate_output_paths
from lymphplanner.workflows.export import PLAN_FILE_NAMES
from lymphplanner.workflows.gtv_findings import GtvFindings, accept_proposal
from lymphplanner.workflows.structure_import import import_structure_set


@dataclass(frozen=True, kw_only=True)
class PlanRequest:
    ct_path: Path
    policy: Policy
    build_clinical: Callable[[GtvFindings], Clinical]
    """Returns the stated clinical data, completed with the findings accepted from the GTVs."""
    series_uid: str | None = None
    preset: Preset | None = None
    selection: str | None = None
    """A combination, named volumes or levels, as for `Case.choose`."""
    spared_levels: frozenset[Level] = frozenset()
    spare_reason: str = ""
    structure_set_path: Path | None = None
    roi_names_by_role: Mapping[Role, Sequence[str]] = field(default_factory=dict)
    doses_gy: Mapping[Level | str, float] = field(default_factory=dict)
    """By level or ROI name, as for `Case.set_dose_level`."""
    avoided_names: Sequence[str] = ()
    is_bone_invaded: bool = False
    accept_gtv_levels: bool = False
    accept_gtv_side: bool = False


def validate_plan_paths(
    ct_path: Path,
    output_directory: Path,
    file_names: Sequence[str] = PLAN_FILE_NAMES,
    *,
    overwrite: bool,
) -> None:
    """Raise unless `ct_path` can be DICOM and `output_directory` can take `file_names`."""
    if output_directory.is_file():
        raise OutputError("This is a file, not a folder.", path=output_directory)
    if get_image_suffix(ct_path):
        cause = "An RTSTRUCT can refer only to a DICOM series."
        advice = "Give the DICOM folder, or use `lymphplanner segment` for a label map."
        raise InputError(cause, path=ct_path, advice=advice)
    validate_output_paths(*(output_directory / name for name in file_names), overwrite=overwrite)


def build_case(
    request: PlanRequest,
    progress: Progress,
    report_status: Callable[[str], None],
    before_segmentation: Callable[[Case], None] = lambda case: None,
) -> Case:
    """Read and segment the CT of `request`, and apply its clinical data and selection.

    Notes for the user go to `report_status`. Raise `InputError` for an invalid request, before
    the CT is read unless the error depends on the GTVs. `before_segmentation` receives the case
    with its imported structures, so that it can reject further input early.
    """
    uses_gtvs = request.accept_gtv_levels or request.accept_gtv_side
    uses_rois = uses_gtvs or any(request.roi_names_by_role.values())
    if uses_rois and request.structure_set_path is None:
        raise InputError("ROIs are needed for these options.", advice="Add --structures RS.")
    if conflicts := request.spared_levels.intersection(request.doses_gy):
        raise InputError(f"{format_levels(conflicts)} cannot be both spared and given a dose.")
    if not uses_gtvs:
        _validate_selection(request, report_status)

    case = Case(open_ct(request.ct_path, request.series_uid, progress), request.policy)
    if request.structure_set_path:
        import_structure_set(
            case, request.structure_set_path, request.roi_names_by_role, report_status
        )
    before_segmentation(case)
    case.segment(progress)
    if uses_gtvs:
        _assign_guessed_roles(case, request, report_status)
    proposal = case.snapshot().proposal(include_guesses=False)
    for note in proposal.notes:
        report_status(note)
    findings = accept_proposal(
        proposal, accept_levels=request.accept_gtv_levels, accept_side=request.accept_gtv_side
    )
    case.set_clinical(fill_burdens(request.build_clinical(findings), proposal.lesions))
    if request.preset:
        case.set_preset(request.preset)
    if request.selection is not None:
        case.choose(request.selection, request.spare_reason)
        _validate_reason(case.state.overrides, request)
    for level in sorted(request.spared_levels):
        case.tick(level, False, request.spare_reason)
    for subject, dose_gy in request.doses_gy.items():
        is_level = isinstance(subject, Level)
        case.set_dose_level(subject if is_level else _find_name(case, str(subject)), dose_gy)
    for name in request.avoided_names:
        case.set_avoided(_find_name(case, name))
    case.set_bone_invaded(request.is_bone_invaded)
    return case


def _find_name(case: Case, name: str) -> str:
    """Return the structure name in `case` that equals `name` in any letter case, else `name`."""
    return next((n for n in case.structures if n.casefold() == name.strip().casefold()), name)


def _assign_guessed_roles(
    case: Case, request: PlanRequest, report_status: Callable[[str], None]
) -> None:
    """Assign each guessed GTV role for which `request` names no ROI."""
    guesses = [
        lesion
        for lesion in case.snapshot().lesions
        if not lesion.is_confirmed and not request.roi_names_by_role.get(lesion.role)
    ]
    with case.one_step("Confirm the GTVs"):
        assign_lesion_roles(case.editor, guesses, {})
    for lesion in guesses:
        report_status(f"Using {lesion.name} as {lesion.role.value}, guessed from its position.")


def _validate_reason(overrides: LevelOverrides, request: PlanRequest) -> None:
    if overrides.name == RISK_ADAPTED and not request.spare_reason.strip():
        cause = "The risk-adapted combination is investigational, so it needs a reason."
        raise InputError(cause, advice="Add --reason TEXT.")


def _validate_selection(request: PlanRequest, report_status: Callable[[str], None]) -> None:
    clinical = request.build_clinical(GtvFindings())
    preset = request.preset or request.policy.get_default_preset(clinical.intent)
    for subject, dose_gy in request.doses_gy.items():
        if isinstance(subject, str) and request.structure_set_path is None:
            Level.parse(subject)
        find_dose_key(preset, dose_gy)
    spared_positive = clinical.positive_levels & request.spared_levels
    if spared_positive and not request.spare_reason.strip():
        raise InputError(
            MissingReasonError(min(spared_positive)).cause, advice="Add --reason TEXT."
        )
    suggestion = suggest(clinical, request.policy)
    if request.selection is not None:
        choice = LevelOverrides.from_request(request.selection, suggestion)
        _validate_reason(choice, request)
        retained = resolve_selection(choice, clinical, suggestion).levels - choice.inclusions.keys()
        if choice.name == MANUAL_SELECTION and retained:
            report_status(
                "Positive and equivocal levels stay selected: "
                f"{format_levels(retained)}. See --spare."
            )
    elif GUIDELINE not in suggestion.combinations:
        advice = "Choose the levels by hand with --select, such as --select L-II,L-III."
        raise InputError("The protocol does not cover this site.", advice=advice)
