"""Write a case file."""

from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from pydantic import ValidationError

from lymphplanner import __version__
from lymphplanner.errors import OutputError
from lymphplanner.planning.case_file.adjustment_codec import write_adjustments
from lymphplanner.planning.case_file.clinical_schemas import StoredClinical
from lymphplanner.planning.case_file.ct_lookup import describe_ct
from lymphplanner.planning.case_file.image_codec import write_image
from lymphplanner.planning.case_file.replan_schemas import StoredReplan
from lymphplanner.planning.case_file.schemas import (
    CASE_FORMAT,
    JSON_MEMBER,
    StoredAuditEntry,
    StoredCase,
    StoredModelInfo,
    StoredThresholds,
)
from lymphplanner.planning.case_file.structure_codec import write_structure
from lymphplanner.planning.presets import StoredPreset
from lymphplanner.planning.protocol import encode_protocol
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.storage.atomic import write_file_atomically
from lymphplanner.storage.schema import format_validation_error


def write_case(path: Path, snapshot: CaseSnapshot, *, overwrite: bool = True) -> None:
    """Atomically write `snapshot` to `path`.

    Raises `OutputError` if `path` cannot be written, exists while `overwrite` is false, or the
    state has a value that the format cannot store.
    """
    with (
        write_file_atomically(path, overwrite=overwrite) as staged_path,
        ZipFile(staged_path, "w", ZIP_DEFLATED, compresslevel=3) as archive,
    ):
        try:
            stored = _encode_case(archive, snapshot, path)
        except ValidationError as error:
            cause = f"This case cannot be stored. {format_validation_error(error)}"
            raise OutputError(cause, path=path) from None
        archive.writestr(JSON_MEMBER, CASE_FORMAT.encode_document(stored))


def _encode_case(archive: ZipFile, snapshot: CaseSnapshot, path: Path) -> StoredCase:
    state, policy = snapshot.state, snapshot.state.policy
    return StoredCase(
        program=f"LymphPlanner {__version__}",
        ct=describe_ct(state.ct, path),
        clinical=StoredClinical.from_value(state.clinical),
        chosen=state.overrides.name,
        chosen_reason=state.overrides.combination_reason,
        ticks=dict(state.overrides.inclusions),
        tick_reasons=dict(state.overrides.reasons),
        selected=tuple(sorted(snapshot.selected)),
        preset=StoredPreset.from_value(state.preset),
        adjustments=write_adjustments(archive, state.adjustments),
        replan=StoredReplan.from_value(state.replan) if state.replan else None,
        protocol=encode_protocol(policy.protocol),
        thresholds=StoredThresholds.from_value(policy.thresholds),
        names=dict(policy.names),
        colours=dict(policy.colours),
        risk_model_name=policy.risk_model.name,
        risk_model_sha256=policy.risk_model.sha256,
        network=StoredModelInfo.from_value(state.segmentation_model)
        if state.segmentation_model
        else None,
        reviewer=state.reviewer,
        hidden=tuple(sorted(snapshot.hidden)),
        structures=tuple(write_structure(archive, each) for each in state.structures.values()),
        images=tuple(write_image(archive, *each, path) for each in state.secondary_images.items()),
        audit=tuple(map(StoredAuditEntry.from_value, snapshot.audit)),
    )
