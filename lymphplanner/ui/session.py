"""The UI's model of the open case, and its change notifications."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal

from lymphplanner.anatomy.levels import Level
from lymphplanner.errors import LymphPlannerError
from lymphplanner.planning.undo.changes import Change, compare_states
from lymphplanner.risk.findings import Findings, Status
from lymphplanner.ui.jobs import Job, JobManager
from lymphplanner.ui.latest_job import LatestJobRunner

if TYPE_CHECKING:
    from lymphplanner.imaging.mask import Mask
    from lymphplanner.planning.case import Case
    from lymphplanner.planning.snapshot import CaseSnapshot
    from lymphplanner.planning.state import CaseState
    from lymphplanner.planning.structures.structure import Structure
    from lymphplanner.planning.targets.builder import Target
    from lymphplanner.planning.targets.gtv_analysis import Proposal


ALL_CHANGES = ~Change(0)


@dataclass(frozen=True)
class DerivedData:
    """Values derived from a case's state that are too slow to compute in the UI thread."""

    targets: tuple[Target, ...] = ()
    volumes_cc: Mapping[frozenset[Level], float] = field(default_factory=dict)
    """The volume of each suggested combination and of the selected levels."""
    proposal: Proposal | None = None
    state: CaseState | None = None
    """The state from which the other fields were computed."""

    def find_target(self, name: str | None) -> Target | None:
        return next((target for target in self.targets if target.name == name), None)


class _Subscription(QObject):
    """Filters notifications by flag. Qt disconnects it when `owner` is destroyed."""

    def __init__(self, owner: QObject, flags: Change, callback: Callable[[], Any]) -> None:
        super().__init__(owner)
        self._flags, self._callback = flags, callback

    def deliver_change(self, change: Change) -> None:
        if change & self._flags:
            self._callback()


class Session(QObject):
    """The open case, the active structure and the data derived from them."""

    opened = Signal()
    """`case` was replaced, possibly by None."""
    changed = Signal()
    """Anything about the case may have changed. Widgets use `subscribe_to_changes` instead."""
    active_changed = Signal()
    derived_changed = Signal()
    message_posted = Signal(str, bool)
    """A transient message, and whether it is a warning."""
    reveal_requested = Signal(object)
    """A mask into which the crosshair should move."""
    slice_requested = Signal(object)
    """A mask into which the crosshair should move, unless the axial view already shows it."""
    inventory_found = Signal(object)
    """The `Inventory` of the directory from which the new case's CT was read."""
    _change_notified = Signal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.jobs = JobManager(self)
        self.case: Case | None = None
        self.active_name: str | None = None
        """The name of the highlighted structure or target, to which the tools apply."""
        self.segmentation_job: Job | None = None
        """The most recent segmentation job."""
        self.derived = DerivedData()
        self._visible_part_names: set[str] = set()
        self._derived_runner = LatestJobRunner(self.jobs, self._clear_derived)
        # An error is ignored, because the click itself would raise it again.
        self._prefetch_runner = LatestJobRunner(self.jobs, lambda _: None)
        self._submitted_state: CaseState | None = None
        self._unsubscribe: Callable[[], None] = lambda: None

    @property
    def open_case(self) -> Case:
        """`case`, for callers that run only while it is not None."""
        assert self.case is not None
        return self.case

    @property
    def active_structure(self) -> Structure | None:
        if self.case is None or self.active_target is not None:
            return None
        return self.case.structures.get(self.active_name or "")

    @property
    def active_target(self) -> Target | None:
        return self.derived.find_target(self.active_name)

    def set_case(self, case: Case | None) -> None:
        self._unsubscribe()
        self._unsubscribe = case.subscribe(self.notify_change) if case else lambda: None
        self.case, self.active_name, self.derived = case, None, DerivedData()
        self._derived_runner.cancel_request()
        self._submitted_state, self._visible_part_names = None, set()
        self.opened.emit()
        self.notify_change()

    def subscribe_to_changes(
        self, owner: QObject, flags: Change, callback: Callable[[], Any]
    ) -> None:
        """Invoke `callback` after each change that has any of `flags`, while `owner` exists.

        Opening or closing a case counts as a change with all flags.
        """
        self._change_notified.connect(_Subscription(owner, flags, callback).deliver_change)

    def notify_change(self, change: Change = ALL_CHANGES) -> None:
        """Notify the subscribers of `change`, which also resets controls to the case's values."""
        self._request_derived_data()
        self._change_notified.emit(change)
        self.changed.emit()

    def activate_structure(self, name: str | None, *, reveal: bool = False) -> None:
        if name != self.active_name:
            self.active_name = name
            self.active_changed.emit()
        mask = self.get_mask(name)
        if reveal and mask is not None and not mask.is_empty:
            self.reveal_requested.emit(mask)

    def get_mask(self, name: str | None) -> Mask | None:
        found = self.derived.find_target(name) or self.open_case.structures.get(name or "")
        return found.mask if found else None

    def is_visible(self, name: str) -> bool:
        """Return whether `name` is displayed. The parts of a joined target start hidden."""
        if (target := self.derived.find_target(name)) and not target.is_final:
            return name in self._visible_part_names
        return self.open_case.visibility.is_visible(name)

    def set_visible(self, name: str, visible: bool) -> None:
        if (target := self.derived.find_target(name)) is None or target.is_final:
            self.open_case.visibility.set_visible(name, visible)
        elif visible != self.is_visible(name):
            self._visible_part_names ^= {name}
            self.notify_change(Change.VISIBILITY)

    def run_command(self, command: Callable[[Case], Any]) -> bool:
        """Apply `command` to the open case, and return whether it succeeded.

        On a `LymphPlannerError`, show its message and reset the controls.
        """
        try:
            command(self.open_case)
        except LymphPlannerError as error:
            self.show_message(str(error), is_warning=True)
            self.notify_change()
            return False
        return True

    def show_message(self, message: str, *, is_warning: bool = False) -> None:
        self.message_posted.emit(message, is_warning)

    def toggle_positive(self, level: Level) -> None:
        """Toggle the CT finding of `level` between positive and negative."""
        case = self.open_case
        findings = case.clinical.findings
        if findings is None or level not in findings.positive:
            case.mark(level, Status.POSITIVE)
            self.show_message(f"{level} is marked positive. Click it again to take that back.")
            return
        updated_findings = findings.with_status(level, Status.NEGATIVE)
        if level in updated_findings.positive:
            self.show_message(
                f"{level} is positive on more than CT: see More findings.", is_warning=True
            )
            return
        # Removing the only positive finding resets the findings to unset, not to N0.
        case.set_findings(None if updated_findings == Findings.of(()) else updated_findings)
        self.show_message(f"{level} is no longer marked positive.")

    def prefetch_toggle(self, level: Level) -> None:
        """Compute in the background the risks that `toggle_positive(level)` would give."""
        snapshot = self.open_case.snapshot()
        if snapshot.clinical.tumour is None:
            return
        findings = snapshot.clinical.findings or Findings.of(())
        status = Status.NEGATIVE if level in findings.positive else Status.POSITIVE
        clinical = snapshot.clinical.with_findings(findings.with_status(level, status))
        self._prefetch_runner.submit_job(
            lambda _: snapshot.suggestion_cache.get_suggestion(clinical, snapshot.policy),
            lambda _: None,
        )

    def split_structure(self, name: str) -> None:
        def split_components(case: Case) -> None:
            from lymphplanner.planning.pieces import split_structure

            component_names = split_structure(case, name)
            self.activate_structure(component_names[0], reveal=True)
            self.show_message(
                f"{name} has {len(component_names)} pieces."
                " Right-click each in the list for “Use as”."
            )

        self.run_command(split_components)

    def _request_derived_data(self) -> None:
        """Recompute `derived` in the background if the case's state has changed."""
        if (case := self.case) is None or case.state is self._submitted_state:
            return
        snapshot, previous = case.snapshot(), self.derived
        _ = (
            snapshot.level_selection
        )  # Cached before the worker thread starts, so it is computed once.
        self._submitted_state = snapshot.state
        self._derived_runner.submit_job(
            lambda _: _compute_derived_data(snapshot, previous), self._set_derived
        )

    def _set_derived(self, derived: DerivedData) -> None:
        self.derived = derived
        self.derived_changed.emit()

    def _clear_derived(self, error: Exception) -> None:
        self._set_derived(DerivedData())
        self.jobs.failed.emit(error)


def _compute_derived_data(snapshot: CaseSnapshot, previous: DerivedData) -> DerivedData:
    """Compute the derived values of `snapshot`, reusing those of `previous` whose inputs are
    unchanged.
    """
    change = (
        ALL_CHANGES if previous.state is None else compare_states(previous.state, snapshot.state)
    )
    options = snapshot.suggestion.combinations.values() if snapshot.suggestion else ()
    level_sets = {snapshot.selected, *(option.levels for option in options)}
    cached_volumes_cc = {} if change & Change.STRUCTURES else previous.volumes_cc
    volumes = {
        key: cached_volumes_cc[key] if key in cached_volumes_cc else snapshot.compute_volume_cc(key)
        for key in level_sets
    }
    proposal = snapshot.proposal()
    targets = snapshot.targets if change & Change.TARGETS else previous.targets
    return DerivedData(targets, volumes, proposal, snapshot.state)
