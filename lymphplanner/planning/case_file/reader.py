"""Read a case file of any released version."""

import zlib
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from lymphplanner.errors import InputError
from lymphplanner.planning.case_file.adjustment_codec import read_adjustments
from lymphplanner.planning.case_file.ct_lookup import find_ct
from lymphplanner.planning.case_file.image_codec import read_images
from lymphplanner.planning.case_file.schemas import CASE_FORMAT, JSON_MEMBER, StoredCase
from lymphplanner.planning.case_file.structure_codec import read_structure
from lymphplanner.planning.clinical import Clinical, format_levels
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.protocol import decode_protocol
from lymphplanner.planning.rule_changes import SAVED_REASON, describe_rule_changes
from lymphplanner.planning.selection.overrides import LevelOverrides, resolve_selection
from lymphplanner.planning.state import CaseState
from lymphplanner.planning.structures.structure import Role, sort_structures
from lymphplanner.planning.suggestion import build_suggestion
from lymphplanner.planning.targets.dose_levels import find_dissected_at_risk
from lymphplanner.planning.undo.audit import AuditEntry
from lymphplanner.progress import Progress
from lymphplanner.risk.bundle import RiskModel, load_risk_model
from lymphplanner.storage.documents import attribute_errors_to

MAX_UNPACKED_BYTES = 500_000_000


@dataclass(frozen=True, eq=False)
class LoadedCase:
    """The content of a case file, with warnings about what differs from the saved state."""

    state: CaseState
    audit: tuple[AuditEntry, ...]
    hidden: frozenset[str]
    warnings: tuple[str, ...]


def read_case_json(path: Path) -> StoredCase:
    """Read only `case.json` of the case file at `path`. Raises `InputError` if it is invalid."""
    with _open_archive(path) as archive:
        return _read_json_member(archive)


def read_case(
    path: Path, ct_path: Path | str | None, policy: Policy, progress: Progress
) -> LoadedCase:
    """Read the case file at `path` and its CT, which is searched for in `ct_path` if given.

    The file supplies the protocol, thresholds, names, colours and preset; `policy` supplies the
    rest. Raises `CtNotFoundError` if the CT is missing, and `InputError` if the file is invalid.
    """
    # Read in one pass: another process may replace the file while the CT loads.
    with _open_archive(path) as archive:
        stored = _read_json_member(archive)
        members = {name: archive.read(name) for name in archive.namelist()}
    ct = find_ct(stored.ct, path, ct_path, progress)
    with _convert_read_errors(path):
        policy, warnings = _restore_policy(stored, policy)
        clinical = stored.clinical.to_value()
        images, image_warnings = read_images(members, stored, path, ct.source, progress)
        warnings += image_warnings
        state = CaseState(
            ct=ct,
            secondary_images=images,
            policy=policy,
            preset=stored.preset.to_value(),
            clinical=clinical,
            overrides=_restore_overrides(stored, clinical, policy),
            structures=sort_structures(
                read_structure(members, each, ct.volume.grid) for each in stored.structures
            ),
            segmentation_model=stored.network.to_value() if stored.network else None,
            reviewer=stored.reviewer,
            replan=stored.replan.to_value() if stored.replan else None,
            adjustments=read_adjustments(members, stored.adjustments, ct.volume.grid),
        )
    if rule_changes := describe_rule_changes(state.overrides, clinical, policy):
        warnings += (rule_changes,)
    if stored.program == "LymphPlanner 0.1.0":
        warnings += tuple(_list_target_changes(state))
    audit = tuple(entry.to_value() for entry in stored.audit)
    return LoadedCase(state, audit, frozenset(stored.hidden), warnings)


@contextmanager
def _convert_read_errors(path: Path) -> Generator[None]:
    with attribute_errors_to(path):
        try:
            yield
        except OSError as error:
            raise InputError(f"Cannot read this file: {error.strerror}.") from error
        except (ValueError, LookupError, EOFError, RuntimeError, BadZipFile, zlib.error) as error:
            raise InputError("This is not a case file, or it is damaged.") from error


@contextmanager
def _open_archive(path: Path) -> Generator[ZipFile]:
    with _convert_read_errors(path), ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"This file unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB.")
        yield archive


def _read_json_member(archive: ZipFile) -> StoredCase:
    if archive.getinfo(JSON_MEMBER).file_size > CASE_FORMAT.max_bytes:
        raise InputError(f"{JSON_MEMBER} is larger than {CASE_FORMAT.max_bytes // 10**6} MB.")
    return CASE_FORMAT.parse_bytes(archive.read(JSON_MEMBER))


def _list_target_changes(state: CaseState) -> Generator[str]:
    """Yield a warning for each target rule that `state` uses and release 0.1.0 lacked."""
    if state.get_masks(Role.PRIMARY_GTV):
        yield "The primary GTV now has CTVs, which are joined with the nodal ones."
    elif state.get_masks(Role.BED) and len(state.preset.nodal_targets) < len(state.preset.targets):
        yield "The surgical bed's targets are now also joined with the nodal ones."
    if levels := find_dissected_at_risk(state.clinical) - state.clinical.positive_levels:
        yield (
            "The dissected levels of a node-positive side now get the involved levels' dose: "
            f"{format_levels(levels)}."
        )


def _restore_policy(stored: StoredCase, current: Policy) -> tuple[Policy, tuple[str, ...]]:
    """Return `current` with the stored values applied, and a warning for each mismatch."""
    protocol, warnings = decode_protocol(stored.protocol), []
    if protocol != current.protocol:
        warnings.append("This case keeps the protocol that it was saved with, not the site's.")
    model = _find_risk_model(stored, current.risk_model)
    if model is None:
        model = current.risk_model
        warnings.append(
            f"The risk model of this case ({stored.risk_model_sha256[:12]}) is not installed. The "
            f"risks now come from {model.name} ({model.sha256[:12]}); the levels stay as saved."
        )
    policy = replace(
        current,
        protocol=protocol,
        installed_protocol=None if protocol == current.protocol else current.protocol,
        risk_model=model,
        thresholds=stored.thresholds.to_value(),
        names=stored.names,
        colours=stored.colours,
    )
    return policy, tuple(warnings)


def _find_risk_model(stored: StoredCase, current: RiskModel) -> RiskModel | None:
    model = current if current.sha256 == stored.risk_model_sha256 else load_risk_model()
    expected_identity = stored.risk_model_name, stored.risk_model_sha256
    variants = (model, model.with_literature_accuracy())
    return next((each for each in variants if (each.name, each.sha256) == expected_identity), None)


def _restore_overrides(stored: StoredCase, clinical: Clinical, policy: Policy) -> LevelOverrides:
    """Return the stored overrides, plus any that are needed to select exactly the stored levels."""
    overrides = LevelOverrides(
        stored.chosen, stored.ticks, stored.tick_reasons, stored.chosen_reason
    )
    saved_levels = set(stored.selected)
    if clinical.tumour and clinical.findings:
        for level in (
            saved_levels
            ^ resolve_selection(overrides, clinical, build_suggestion(clinical, policy)).levels
        ):
            overrides = overrides.with_override(level, level in saved_levels, SAVED_REASON)
    return overrides
