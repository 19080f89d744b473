"""Commands that edit the targets, and that derive one mask from others."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import Enum
from functools import reduce
from typing import Any

from lymphplanner.anatomy.levels import Level
from lymphplanner.errors import InputError
from lymphplanner.imaging.margins import Margins, apply_directional_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.adjustments import TargetEdit
from lymphplanner.planning.editing.structure_editor import StructureEditor
from lymphplanner.planning.presets import Preset
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.planning.structures.structure import LEVEL_BY_NAME
from lymphplanner.planning.target_layout import TargetGroup, list_row_specs
from lymphplanner.planning.targets.builder import Target
from lymphplanner.planning.undo.store import StateStore


class BooleanOperation(Enum):
    UNION = "union"
    INTERSECTION = "intersection"
    SUBTRACTION = "subtraction"


_OPERATORS: dict[BooleanOperation, Callable[[Mask, Mask], Mask]] = {
    BooleanOperation.UNION: operator.or_,
    BooleanOperation.INTERSECTION: operator.and_,
    BooleanOperation.SUBTRACTION: operator.sub,
}


class TargetEditor:
    """Edits `adjustments` in `store`, and structures through `structure_editor`. `get_snapshot`
    returns the current targets. Each command is one undo record.
    """

    def __init__(
        self,
        store: StateStore,
        structure_editor: StructureEditor,
        get_snapshot: Callable[[], CaseSnapshot],
    ) -> None:
        self._store, self._structure_editor = store, structure_editor
        self._get_snapshot = get_snapshot

    def replace_masks(self, masks: Mapping[str, Mask], label: str) -> None:
        """Replace `masks`, keyed by structure or target name, as one undo record named `label`.

        A target stores the difference from its computed mask.
        """
        self._structure_editor.validate_grid(masks.values())
        snapshot = self._get_snapshot()
        target_names = [name for name in masks if snapshot.find_target(name)]
        with self._store.open_transaction(label):
            self._structure_editor.replace_masks(
                {name: mask for name, mask in masks.items() if name not in target_names}, label
            )
            for name in target_names:
                if target := self._get_snapshot().find_target(name):
                    self._edit_target(target, masks[name], label)

    def reset_mask(self, name: str) -> None:
        """Discard the edits of the target `name`, or restore the predicted structure `name`."""
        if target := self._get_snapshot().find_target(name):
            self._set_edit(target, None, "Reset")
        else:
            self._structure_editor.reset_structure(name)

    def derive_structure(self, name: str, mask: Mask, label: str = "New structure") -> str:
        """Store `mask` in the editable structure or target `name`, else in a new structure.

        Return the normalised `name`. Raises `InputError` if `mask` is empty.
        """
        name, snapshot = name.strip(), self._get_snapshot()
        if mask.is_empty:
            raise InputError(f"The result is empty, so {name} was not changed.")
        with self._store.open_transaction(label):
            if name in snapshot.structures or snapshot.find_target(name):
                self.replace_masks({name: mask}, label)
                return name
            return self._structure_editor.add_structure(name, mask=mask)

    def copy_structure(self, source: str, name: str) -> str:
        """Derive `name` as a copy of the structure or target `source`."""
        return self.derive_structure(name, self._get_snapshot().get_mask(source), "Copy")

    def expand_structure(self, source: str, name: str, margin_mm: float | Margins) -> str:
        """Derive `name` from `source` with `margin_mm`, which contracts it where negative."""
        margins = margin_mm if isinstance(margin_mm, Margins) else Margins(*[margin_mm] * 6)
        mask = apply_directional_margin(self._get_snapshot().get_mask(source), margins)
        return self.derive_structure(name, mask, "Margin")

    def combine_structures(
        self, operation: BooleanOperation, sources: Sequence[str], name: str
    ) -> str:
        """Derive `name` by applying `operation` to `sources`, from left to right."""
        if isinstance(sources, str) or len(sources) < 2:
            raise InputError(f"The {operation.value} needs at least two structures.")
        mask = reduce(_OPERATORS[operation], map(self._get_snapshot().get_mask, sources))
        return self.derive_structure(name, mask, operation.value.capitalize())

    def set_avoided(self, name: str, is_avoided: bool) -> None:
        """Set whether the structure `name` is subtracted from the CTVs, except from the GTVs."""
        self._structure_editor.get_structure(name)
        others = self._store.state.adjustments.avoided - {name}
        label = f"{'Avoid' if is_avoided else 'Stop avoiding'} {name}"
        self._update_fields(label, label, avoided=others | {name} if is_avoided else others)

    def set_bone_invaded(self, is_invaded: bool) -> None:
        """Set whether the primary CTVs include the bone that the primary GTV touches."""
        action = f"Bone invasion: {'yes' if is_invaded else 'no'}"
        self._update_fields("Bone invasion", action, is_bone_invaded=is_invaded)

    def set_dose_level(self, subject: Level | str, dose_gy: float | None) -> None:
        """Give `subject`, a level or a structure's name, the preset's `dose_gy`, or with None the
        dose by rule. Raises `InputError` if the preset has no such dose.
        """
        state, name = self._store.state, subject.roi_name if isinstance(subject, Level) else subject
        if name not in LEVEL_BY_NAME:
            self._structure_editor.get_structure(name)
        dose_levels = {k: key for k, key in state.adjustments.dose_levels.items() if k != name}
        if dose_gy is not None:
            dose_levels[name] = find_dose_key(state.preset, dose_gy)
        action = f"Dose level of {subject}: {'by rule' if dose_gy is None else f'{dose_gy:g} Gy'}"
        self._update_fields("Dose level", action, dose_levels=dose_levels)

    def _edit_target(self, target: Target, mask: Mask, label: str) -> None:
        if not mask.has_same_voxels(target.mask):
            empty = Mask.make_empty(mask.grid)
            edit = self._store.state.adjustments.edits.get(target.key, TargetEdit(empty, empty))
            self._set_edit(target, edit.merge_change(target.computed_mask, mask), label)

    def _set_edit(self, target: Target, edit: TargetEdit | None, label: str) -> None:
        edits = {**self._store.state.adjustments.edits, target.key: edit}
        edits = {key: each for key, each in edits.items() if each and not each.is_empty}
        self._update_fields(label, f"{label}: {target.name}", edits=edits)

    def _update_fields(self, label: str, action: str, **values: Any) -> None:
        state = self._store.state
        adjustments = replace(state.adjustments, **values)
        self._store.apply_change(label, replace(state, adjustments=adjustments), action)


def find_dose_key(preset: Preset, dose_gy: float) -> str:
    """Return the key of the nodal row of `preset` with `dose_gy`. Raises `InputError` if there is
    none.
    """
    for spec in list_row_specs(preset):
        if spec.group is TargetGroup.NODAL and spec.definition.dose_gy == dose_gy:
            return spec.key
    doses = ", ".join(f"{each:g}" for each in preset.nodal_doses_gy)
    cause = f"The preset {preset.name} has no dose level of {dose_gy:g} Gy."
    raise InputError(cause, advice=f"Use one of {doses}.")
