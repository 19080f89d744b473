"""The current state of a case, and the transactions that replace it."""

from collections.abc import Iterator
from contextlib import contextmanager

from lymphplanner.planning.state import CaseState
from lymphplanner.planning.undo.audit import AuditTrail
from lymphplanner.planning.undo.changes import ChangeNotifier, compare_states
from lymphplanner.planning.undo.stack import UndoStack


class StateStore:
    """Holds `state`. Each committed change is pushed to `undo_stack`, appended to `audit` and
    published through `notifier`. The store contains no clinical logic."""

    def __init__(self, state: CaseState) -> None:
        self.state = state
        self.undo_stack = UndoStack()
        self.audit = AuditTrail()
        self.notifier = ChangeNotifier()
        self._saved_state: CaseState | None = state
        self._pending_actions: list[str] | None = None

    @property
    def is_modified(self) -> bool:
        """Whether `state` differs from the state that was last saved."""
        return self._saved_state is None or bool(self.state.find_changed_fields(self._saved_state))

    def mark_saved(self, state: CaseState | None) -> None:
        """Set the state that `is_modified` compares with. With None, every state is modified."""
        self._saved_state = state

    @contextmanager
    def open_transaction(self, label: str) -> Iterator[None]:
        """Commit the enclosed changes as one undo record named `label`.

        An exception rolls them back. A nested transaction joins the outermost one.
        """
        if self._pending_actions is not None:
            yield
            return
        before, actions = self.state, list[str]()
        self._pending_actions = actions
        try:
            yield
        except BaseException:
            self.state = before
            raise
        finally:
            self._pending_actions = None
        if self.state.find_changed_fields(before):
            self.undo_stack.push_change(label, before, self.state)
            self._publish_change(before, *actions)

    def apply_change(self, label: str, after: CaseState, action: str = "") -> None:
        """Replace the state with `after`, unless they are equal.

        `label` names the undo record. `action` is the audit entry, and defaults to `label`.
        """
        with self.open_transaction(label):
            if self._pending_actions is not None and after.find_changed_fields(self.state):
                self._pending_actions.append(action or label)
                self.state = after

    def apply_without_undo(self, after: CaseState, action: str) -> None:
        """Replace the state with `after` and audit `action`, without an undo record and without
        changing `is_modified`."""
        before = self.state
        if not self.is_modified:
            self._saved_state = after
        self.state = after
        self._publish_change(before, action)

    def undo_change(self) -> None:
        """Revert the last change, if there is one."""
        if (label := self.undo_stack.undo_label) is not None:
            before, self.state = self.state, self.undo_stack.undo_change(self.state)
            self._publish_change(before, f"Undo: {label}")

    def redo_change(self) -> None:
        """Repeat the last undone change, if there is one."""
        if (label := self.undo_stack.redo_label) is not None:
            before, self.state = self.state, self.undo_stack.redo_change(self.state)
            self._publish_change(before, f"Redo: {label}")

    def _publish_change(self, before: CaseState, *actions: str) -> None:
        for action in actions:
            self.audit.record_action(action)
        self.notifier.notify_listeners(compare_states(before, self.state))
