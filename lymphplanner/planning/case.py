"""`Case`: the facade through which the window, the command line and scripts edit one plan."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Site, Tumour
from lymphplanner.errors import InputError
from lymphplanner.imaging.margins import Margins
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.checks.check import Check
from lymphplanner.planning.checks.runner import run_checks
from lymphplanner.planning.clinical import Burden, Clinical, Intent, parse_levels
from lymphplanner.planning.editing.clinical_editor import ClinicalEditor
from lymphplanner.planning.editing.gtv_roles import assign_lesion_roles
from lymphplanner.planning.editing.image_editor import ImageEditor
from lymphplanner.planning.editing.structure_editor import StructureEditor
from lymphplanner.planning.editing.target_editor import BooleanOperation, TargetEditor
from lymphplanner.planning.editing.visibility import Visibility
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.presets import Preset
from lymphplanner.planning.selection.combinations import Suggestion
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.planning.state import CaseState
from lymphplanner.planning.structures.structure import Role, Structure
from lymphplanner.planning.targets.builder import Target
from lymphplanner.planning.targets.gtv_analysis import Proposal
from lymphplanner.planning.undo.changes import Change
from lymphplanner.planning.undo.store import StateStore
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.risk.adaptive import Thresholds
from lymphplanner.risk.assessment import Estimate
from lymphplanner.risk.bundle import RiskModel
from lymphplanner.risk.findings import Findings, Modality, Status
from lymphplanner.storage.revisions import RevisionTracker

if TYPE_CHECKING:
    from lymphplanner.dicom.ct import CtSeries
    from lymphplanner.dicom.roi import Roi
    from lymphplanner.planning.export import ExportResult
    from lymphplanner.segmentation.result import Segmentation


class Case:
    """One patient's plan on `ct`, under `policy` (by default, this installation's settings).

    `store` holds the state and its history, the editors change it, and `snapshot()` derives the
    selection and the targets from it. Each command is one undo record. A rejected command raises
    `InputError` and changes nothing. Call commands from one thread only.
    """

    def __init__(self, ct: CtSeries, policy: Policy | None = None) -> None:
        policy = policy or Policy.load()
        self.volume, self.grid = ct.volume, ct.volume.grid
        self.store = StateStore(
            CaseState(policy, policy.get_default_preset(Intent.DEFINITIVE), ct=ct)
        )
        self.audit = self.store.audit
        self.editor = StructureEditor(self.store)
        self.visibility = Visibility(self.store.notifier)
        self.path: Path | None = None
        """The file that the case was last saved to or opened from."""
        self.warnings: tuple[str, ...] = ()
        """Differences between the saved case's models and the installed ones."""
        self._clinical_editor = ClinicalEditor(self.store)
        self.images = ImageEditor(self.store, self.editor, self._clinical_editor)
        """The commands on further images: PET, MR and other CTs."""
        self._target_editor = TargetEditor(self.store, self.editor, self.snapshot)
        self._revisions = RevisionTracker()
        self._last_snapshot = CaseSnapshot(self.state)

    # Queries

    def snapshot(self) -> CaseSnapshot:
        """Return an immutable view of the current state, which any thread may read."""
        snapshot = self._last_snapshot.with_state(self.state, self.audit, self.visibility.hidden)
        self._last_snapshot = snapshot
        return snapshot

    @property
    def state(self) -> CaseState:
        return self.store.state

    @property
    def ct(self) -> CtSeries:
        return self.state.ct

    @property
    def policy(self) -> Policy:
        return self.state.policy

    @property
    def clinical(self) -> Clinical:
        return self.state.clinical

    @property
    def structures(self) -> Mapping[str, Structure]:
        return self.state.structures

    @property
    def level_masks(self) -> dict[Level, Mask]:
        return self.snapshot().level_masks

    @property
    def suggestion(self) -> Suggestion | None:
        """The risks and the combinations; None until the tumour and the findings are stated."""
        return self.snapshot().suggestion

    @property
    def selected(self) -> frozenset[Level]:
        return self.snapshot().selected

    @property
    def departures(self) -> tuple[str, ...]:
        return self.snapshot().departures

    @property
    def residual(self) -> Estimate | None:
        return self.snapshot().residual

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.snapshot().targets

    @property
    def is_modified(self) -> bool:
        """Whether the case has unsaved changes."""
        return self.store.is_modified

    def reason(self, level: Level) -> str:
        """Return why `level` is or is not selected."""
        return self.snapshot().reason(level)

    def proposal(self) -> Proposal:
        """Return the roles and findings that the GTVs imply, without changing the case."""
        return self.snapshot().proposal()

    def checks(self) -> tuple[Check, ...]:
        """Run the export checks, and return the results in descending severity."""
        return run_checks(self.snapshot())

    # Structures: `StructureEditor` documents the parameters and errors.

    def segment(self, progress: Progress = ignore_progress) -> None:
        """Predict the levels and organs with the policy's model, reporting to `progress`."""
        self.editor.accept_segmentation(self.predict_segmentation(progress))

    def predict_segmentation(self, progress: Progress = ignore_progress) -> Segmentation:
        """Return the result of `segment` without changing the case. Thread-safe."""
        from lymphplanner.segmentation.bundle import load_bundle_or_builtin
        from lymphplanner.segmentation.pipeline import segment

        return segment(self.volume, load_bundle_or_builtin(self.policy.network), progress)

    def import_structures(self, rois: Iterable[Roi]) -> list[str]:
        """Add `rois` as read-only structures, and return their unique names."""
        return self.editor.import_structures(rois)

    def add_structure(self, name: str, role: Role = Role.OTHER, mask: Mask | None = None) -> str:
        """Add an editable structure with `role` and `mask`, and return its normalised `name`."""
        return self.editor.add_structure(name, role, mask)

    def replace_masks(self, masks: Mapping[str, Mask], label: str = "Edit") -> None:
        """Replace `masks`, keyed by structure or target name, as one undo record named `label`."""
        self._target_editor.replace_masks(masks, label)

    def reset_structure(self, name: str) -> None:
        """Restore the predicted mask of the structure `name`, or a target's computed mask."""
        self._target_editor.reset_mask(name)

    def remove_structure(self, name: str) -> None:
        """Remove the manual or imported structure `name`."""
        self.editor.remove_structure(name)

    def rename_structure(self, name: str, new_name: str) -> str:
        """Rename the manual or imported structure `name`, and return the stripped `new_name`."""
        return self.editor.rename_structure(name, new_name)

    def set_role(self, name: str, role: Role) -> None:
        """Set the `role` of the manual or imported structure `name`."""
        self.editor.set_role(name, role)

    def set_reviewed(self, names: str | Iterable[str], reviewed: bool = True) -> None:
        """Set the `reviewed` flag of the structures in `names`."""
        self.editor.set_reviewed(names, reviewed)

    def set_exported(self, names: str | Iterable[str], exported: bool) -> None:
        """Set the `exported` flag of the structures in `names`."""
        self.editor.set_exported(names, exported)

    def set_reviewer(self, name: str) -> None:
        """Set the reviewer's `name`, which the report shows."""
        self.editor.set_reviewer(name)

    # Targets and derived structures: `TargetEditor` documents the parameters and errors.

    def derive_structure(self, name: str, mask: Mask) -> str:
        """Store `mask` in the structure or target `name`, which is added if it is new."""
        return self._target_editor.derive_structure(name, mask)

    def copy_structure(self, source: str, name: str) -> str:
        """Derive `name` as an editable copy of the structure or target `source`."""
        return self._target_editor.copy_structure(source, name)

    def expand_structure(self, source: str, name: str, margin_mm: float | Margins) -> str:
        """Derive `name` from `source` with `margin_mm`, which contracts it where negative."""
        return self._target_editor.expand_structure(source, name, margin_mm)

    def combine_structures(
        self, operation: BooleanOperation, sources: Sequence[str], name: str
    ) -> str:
        """Derive `name` by applying `operation` to `sources`, from left to right."""
        return self._target_editor.combine_structures(operation, sources, name)

    def set_avoided(self, name: str, is_avoided: bool = True) -> None:
        """Set whether the structure `name` is subtracted from the CTVs."""
        self._target_editor.set_avoided(name, is_avoided)

    def set_bone_invaded(self, is_invaded: bool = True) -> None:
        """Set whether the primary CTVs include the bone that the primary GTV touches."""
        self._target_editor.set_bone_invaded(is_invaded)

    def set_dose_level(self, subject: Level | str, dose_gy: float | None) -> None:
        """Give a level, which this selects, or the structure named `subject` the preset's
        `dose_gy`. None restores the dose by rule.
        """
        with self.one_step("Dose level"):
            self._target_editor.set_dose_level(subject, dose_gy)
            if isinstance(subject, Level) and dose_gy is not None and subject not in self.selected:
                self.tick(subject, True)

    # Clinical details and selection

    def set_clinical(self, clinical: Clinical, label: str = "Clinical details") -> None:
        """Replace all details with `clinical`, as one undo record named `label`."""
        self._clinical_editor.set_clinical(clinical, label)

    def confirm_proposal(
        self,
        site: Site | None = None,
        t_category: int | None = None,
        roles: Mapping[str, Role] | None = None,
    ) -> None:
        """Apply `proposal()`: split the GTVs, assign their roles and add their findings.

        `roles` corrects the guessed roles, by lesion name. `site` and `t_category` default to those
        of the stated tumour. With a primary GTV and no node, an unstated neck becomes N0.
        """
        with self.one_step("Confirm the GTVs"):
            assign_lesion_roles(self.editor, self.proposal().lesions, roles or {})
            proposal = self.snapshot().proposal(include_guesses=False)
            clinical = proposal.apply_to_clinical(self.clinical, site, t_category)
            self.set_clinical(clinical, "Findings from the GTVs")

    def set_tumour(self, tumour: Tumour | None) -> None:
        """Set `tumour`, and discard the level overrides that were made for another tumour."""
        self._clinical_editor.set_tumour(tumour)

    def set_findings(self, findings: Findings | None, label: str = "Findings") -> None:
        """Replace `findings` (None means not stated), as one undo record named `label`."""
        self._clinical_editor.set_findings(findings, label)

    def set_positive(self, levels: Iterable[Level] | str, modality: Modality = Modality.CT) -> None:
        """Set `levels` positive and all others negative on `modality`. No levels means N0."""
        levels = parse_levels(levels) if isinstance(levels, str) else levels
        self.set_findings(Findings.of(levels, modality))

    def mark(self, level: Level, status: Status, modality: Modality = Modality.CT) -> None:
        """Set the `status` of `level` on `modality`. The first sets all other levels negative."""
        self._clinical_editor.set_finding(level, status, modality)

    def set_burden(self, side: Side, burden: Burden) -> None:
        """Set the nodal `burden` of `side`, which must have a positive level."""
        self._clinical_editor.set_burden(side, burden)

    def set_n_category(self, category: str | None, edition: int | None = None) -> None:
        """State `category` (None derives it) and its TNM `edition`. Refuses a contradicted one."""
        self._clinical_editor.set_n_category(category, edition)

    def set_condition(self, key: str, present: bool | None) -> None:
        """Answer the protocol condition `key`, or with `present=None` remove the answer."""
        self._clinical_editor.set_condition(key, present)

    def set_intent(self, intent: Intent) -> None:
        """Set `intent`. A different intent also selects its default preset."""
        self._clinical_editor.update_fields("Intent", intent=intent)

    def set_dissected(self, levels: Iterable[Level]) -> None:
        """Set the `levels` that the neck dissection included."""
        self._clinical_editor.update_fields("Dissected levels", dissected=frozenset(levels))

    def choose(self, wanted: str | Iterable[Level], reason: str = "") -> None:
        """Select `wanted`: a combination, named volumes or levels. Positive levels stay in.

        For the risk-adapted combination, a check asks for `reason` until it is given.
        """
        self._clinical_editor.select_levels(wanted, self._require_suggestion(), reason)

    def tick(self, level: Level, treat: bool, reason: str = "") -> None:
        """Include `level` if `treat`, else exclude it. Excluding a positive one needs `reason`."""
        self._require_suggestion()
        self._clinical_editor.override_level(level, treat, reason)

    def _require_suggestion(self) -> Suggestion:
        if (suggestion := self.suggestion) is None:
            raise InputError("First state the tumour, and the positive levels or none.")
        return suggestion

    # Policy and preset

    def set_thresholds(self, thresholds: Thresholds) -> None:
        """Set the per-level and residual risk `thresholds` of this case."""
        if thresholds != self.policy.thresholds:
            action = f"Thresholds: {thresholds.level:g} per level, {thresholds.residual:g} in all"
            policy = replace(self.policy, thresholds=thresholds)
            state = replace(self.state, policy=policy)
            self.store.apply_change("Thresholds", state, action)

    def set_risk_model(self, model: RiskModel) -> None:
        """Estimate this case's risks with `model`."""
        action = f"Risk model: {model.name} ({model.sha256})"
        state = replace(self.state, policy=replace(self.policy, risk_model=model))
        self.store.apply_change("Risk model", state, action)

    def set_network(self, folder: Path | None) -> None:
        """Make `segment` use the model bundle in `folder`, or with None the built-in bundle."""
        action = f"Network to draw with: {folder.name if folder else 'bundled'}"
        state = replace(self.state, policy=replace(self.policy, network=folder))
        self.store.apply_change("Network", state, action)

    def set_preset(self, preset: Preset | str) -> None:
        """Build the targets with `preset`: a `Preset`, or the name of one in the policy."""
        preset = (
            self.policy.find_preset(preset) if isinstance(preset, str) else preset.validate_limits()
        )
        state = replace(self.state, preset=preset)
        self.store.apply_change("Targets", state, f"Target preset: {preset.name}")

    # History

    def undo(self) -> None:
        """Revert the last change, if there is one."""
        self.store.undo_change()

    def redo(self) -> None:
        """Repeat the last undone change, if there is one."""
        self.store.redo_change()

    def one_step(self, label: str) -> AbstractContextManager[None]:
        """Return a transaction: one undo record named `label`, rolled back on an exception."""
        return self.store.open_transaction(label)

    def subscribe(self, listener: Callable[[Change], None]) -> Callable[[], None]:
        """Register `listener`, called synchronously after each change with its `Change` flags.

        Return a function that unsubscribes it.
        """
        return self.store.notifier.add_listener(listener)

    # Files

    def export(
        self,
        path: Path | str,
        *,
        overwrite: bool = False,
        progress: Progress = ignore_progress,
        snapshot: CaseSnapshot | None = None,
    ) -> ExportResult:
        """Write the RTSTRUCT to `path` and verify it by reading it back. Thread-safe.

        Raises `InputError` if a check has severity STOP, and `OutputError` if verification fails.
        An existing file is replaced only with `overwrite`. `snapshot` defaults to the current one.
        """
        from lymphplanner.planning.export import export_rtstruct

        path = Path(path)
        result = export_rtstruct(
            path, snapshot or self.snapshot(), overwrite=overwrite, progress=progress
        )
        names = ", ".join(result.names)
        self.audit.record_action(f"Export {path.name}, read back and compared: {names}")
        return result

    def save(self, path: Path | str, *, overwrite: bool = True) -> None:
        """Write the case file to `path`, replacing an existing file if `overwrite`. Thread-safe.

        If another writer changed `path` since this case read or wrote it, save a copy beside it
        and raise `WriteConflictError`.
        """
        from lymphplanner.planning.case_file.writer import write_case

        snapshot = self.snapshot()
        self._revisions.write_file(
            Path(path), lambda staged_path: write_case(staged_path, snapshot), overwrite=overwrite
        )
        self.store.mark_saved(snapshot.state)
        self.path = Path(path)

    @staticmethod
    def open(
        path: Path | str,
        ct_path: Path | str | None = None,
        progress: Progress = ignore_progress,
        *,
        policy: Policy | None = None,
        recovered: bool = False,
    ) -> Case:
        """Read the case file at `path`. Raises `InputError` if it or its CT cannot be read.

        `ct_path` locates a CT that was moved. `policy` supplies the settings that the file does
        not store. With `recovered`, the file is an autosave and the case counts as modified.
        """
        from lymphplanner.planning.case_file.reader import read_case

        revisions, policy = RevisionTracker(), policy or Policy.load()
        stored = revisions.read_file(
            Path(path), lambda source: read_case(source, ct_path, policy, progress)
        )
        case = Case(stored.state.ct, stored.state.policy)
        case._revisions = revisions
        case.store.state, case.visibility.hidden = stored.state, stored.hidden
        case.store.mark_saved(None if recovered else stored.state)
        case.path, case.warnings = None if recovered else Path(path), stored.warnings
        case.audit.extend(stored.audit)
        for warning in stored.warnings:
            case.audit.record_action(warning)
        return case
