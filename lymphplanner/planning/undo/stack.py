"""Undo and redo of case states, stored as differences."""

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.state import CaseState
from lymphplanner.planning.structures.structure import Structure, sort_structures

_RECENT_MASK_COUNT = 8


@dataclass(frozen=True, eq=False)
class UndoRecord:
    """Previous values of the changed fields, and the XOR difference of each changed mask.

    Unchanged fields are not stored, so undo keeps a segmentation result that arrived later.
    """

    label: str
    values: Mapping[str, Any]
    structures: Mapping[str, Structure | None]
    """None for an added structure. For a changed one, its mask is the XOR difference."""

    @staticmethod
    def from_states(label: str, before: CaseState, after: CaseState) -> UndoRecord:
        """Return the record that restores `before` when it is applied to `after`."""
        values = {n: getattr(before, n) for n in after.find_changed_fields(before) - {"structures"}}
        structures = {}
        for name in {*before.structures, *after.structures}:
            old, new = before.structures.get(name), after.structures.get(name)
            if old is not new:
                structures[name] = _xor_masks(old, new)
        return UndoRecord(label, values, structures)

    def restore_state(self, state: CaseState, known_masks: Collection[Mask] = ()) -> CaseState:
        """Return `state` with the recorded change reverted.

        A restored mask that equals one of `known_masks` is that object, so caches still apply.
        """
        current = state.structures
        restored = {n: _xor_masks(old, current.get(n)) for n, old in self.structures.items()}
        for name, structure in restored.items():
            if structure and (
                mask := next(filter(structure.mask.has_same_voxels, known_masks), None)
            ):
                restored[name] = replace(structure, mask=mask)
        structures = sort_structures(s for s in {**current, **restored}.values() if s is not None)
        return replace(state, **self.values, structures=structures if restored else current)


class UndoStack:
    """The undo records and the redo records of one case, most recent last."""

    def __init__(self) -> None:
        self.undo_records: list[UndoRecord] = []
        self.redo_records: list[UndoRecord] = []
        self._recent_masks = deque[Mask](maxlen=_RECENT_MASK_COUNT)

    @property
    def undo_label(self) -> str | None:
        """The label of the change that undo would revert, or None if there is none."""
        return self.undo_records[-1].label if self.undo_records else None

    @property
    def redo_label(self) -> str | None:
        """The label of the change that redo would repeat, or None if there is none."""
        return self.redo_records[-1].label if self.redo_records else None

    def push_change(self, label: str, before: CaseState, after: CaseState) -> None:
        """Record the change from `before` to `after`, and discard the redo records."""
        self.undo_records.append(self._create_record(label, before, after))
        self.redo_records.clear()

    def undo_change(self, state: CaseState) -> CaseState:
        """Return `state` with the last change reverted. Requires an undo record."""
        return self._apply_last_record(state, self.undo_records, self.redo_records)

    def redo_change(self, state: CaseState) -> CaseState:
        """Return `state` with the last undone change repeated. Requires a redo record."""
        return self._apply_last_record(state, self.redo_records, self.undo_records)

    def references_structures(self, names: Collection[str]) -> bool:
        """Return whether any undo or redo record changes a structure in `names`."""
        records = (*self.undo_records, *self.redo_records)
        return any(name in names for record in records for name in record.structures)

    def _create_record(self, label: str, before: CaseState, after: CaseState) -> UndoRecord:
        record = UndoRecord.from_states(label, before, after)
        replaced = filter(None, map(before.structures.get, record.structures))
        self._recent_masks.extend(structure.mask for structure in replaced)
        return record

    def _apply_last_record(
        self, state: CaseState, source: list[UndoRecord], destination: list[UndoRecord]
    ) -> CaseState:
        record = source.pop()
        restored = record.restore_state(state, self._recent_masks)
        destination.append(self._create_record(record.label, state, restored))
        return restored


def _xor_masks(structure: Structure | None, other: Structure | None) -> Structure | None:
    """Return `structure` with the XOR of both masks, which computes or applies a difference."""
    if structure is None or other is None:
        return structure
    a, b = structure.mask, other.mask
    if a is b:
        return replace(structure, mask=Mask.make_empty(a.grid))
    return replace(structure, mask=b if a.is_empty else a ^ b)
