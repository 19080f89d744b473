"""Commands that add, change and remove the structures of a case."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lymphplanner.anatomy.levels import Level
from lymphplanner.anatomy.organs import ORGANS
from lymphplanner.errors import InputError
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.policy import RgbColour
from lymphplanner.planning.state import CaseState
from lymphplanner.planning.structures.colours import get_component_colour, get_default_colour
from lymphplanner.planning.structures.components import name_components, partition_mask
from lymphplanner.planning.structures.naming import make_unique_name
from lymphplanner.planning.structures.predictions import build_predicted_structures
from lymphplanner.planning.structures.structure import (
    LEVEL_BY_NAME,
    Origin,
    Role,
    Structure,
    sort_structures,
)
from lymphplanner.planning.undo.store import StateStore
from lymphplanner.segmentation.result import Segmentation
from lymphplanner.settings_schema import ROI_NAME_PATTERN

if TYPE_CHECKING:
    from lymphplanner.dicom.roi import Roi


class StructureEditor:
    """Edits the structures in `store`. Each command is one undo record, and raises `InputError`
    for an unknown structure name or a mask on another grid.
    """

    def __init__(self, store: StateStore) -> None:
        self._store = store

    def accept_segmentation(self, segmentation: Segmentation) -> None:
        """Merge the predicted structures of `segmentation`, keeping edited masks.

        The first segmentation creates no undo record, unless an existing record involves its
        structures.
        """
        self.validate_grid((*segmentation.levels.values(), *segmentation.organs.values()))
        model_info = segmentation.model_info
        predicted = build_predicted_structures(
            segmentation, self._current_state.structures, self._current_state.policy
        )
        structures = sort_structures({**self._current_state.structures, **predicted}.values())
        action = f"Levels drawn by {model_info.name} ({model_info.sha256})"
        state = replace(self._current_state, structures=structures, segmentation_model=model_info)
        if self._current_state.segmentation_model or self._store.undo_stack.references_structures(
            predicted
        ):
            self._store.apply_change("Draw levels", state, action)
        else:
            self._store.apply_without_undo(state, action)

    def replace_masks(self, masks: Mapping[str, Mask], label: str = "Edit") -> None:
        """Replace `masks`, keyed by structure name, as one undo record named `label`.

        Raises `InputError` for an imported structure, which is read-only.
        """
        self.validate_grid(masks.values())
        edited = []
        for name, mask in masks.items():
            structure = self.get_structure(name)
            if structure.read_only:
                cause = f"{name} was imported, so it cannot be edited."
                raise InputError(cause, advice="Edit a copy of it.")
            if not mask.has_same_voxels(structure.mask):
                edited.append(structure.with_mask(mask))
        self._commit_structures(label, edited)

    def reset_structure(self, name: str) -> None:
        """Restore the predicted mask of `name`. Raises `InputError` if it has none."""
        original = self.get_structure(name).predicted_mask
        if original is None:
            raise InputError(f"The network did not draw {name}.")
        self.replace_masks({name: original}, "Reset")

    def add_structure(
        self, name: str, role: Role = Role.OTHER, mask: Mask | None = None, *, is_node: bool = False
    ) -> str:
        """Add a manual structure with `role` and `mask` (by default, empty), and return its name.

        A `name` that parses as a level creates that level. `is_node` marks an outlined node. Raises
        `InputError` if `name` is in use or is not a valid ROI name.
        """
        name, mask = name.strip(), mask or Mask.make_empty(self._current_state.grid)
        with suppress(InputError):
            name, role = Level.parse(name).roi_name, Role.LEVEL
        self.validate_grid([mask])
        if role is Role.LEVEL and name not in LEVEL_BY_NAME:
            raise InputError(f"{name!r} is not the name of a level.")
        is_level = role is Role.LEVEL
        _validate_name(
            name, self._current_state.structures if is_level else self._get_reserved_names()
        )
        colour = get_default_colour(
            name, role, self._current_state.policy, len(self._current_state.structures)
        )
        self._commit_structures(
            "New structure", [Structure(name, mask, role, Origin.MANUAL, colour, is_node=is_node)]
        )
        return name

    def import_structures(
        self, rois: Iterable[Roi], reserved_names: Collection[str] = ()
    ) -> list[str]:
        """Add `rois` as read-only structures without a role, and return their names. A name that
        is in use or in `reserved_names` gets a numeric suffix.
        """
        added: dict[str, Structure] = {}
        for roi in rois:
            self.validate_grid([roi.mask])
            name = make_unique_name(
                roi.name, (*self._get_reserved_names(), *reserved_names, *added)
            )
            added[name] = Structure(
                name, roi.mask, Role.OTHER, Origin.IMPORTED, roi.colour_rgb, imported=roi
            )
        self._commit_structures("Import", list(added.values()))
        return list(added)

    def split_structure(self, name: str, masks: Sequence[Mask] = ()) -> list[str]:
        """Copy each connected component of the structure `name` to a new structure with its own
        colour, and return the new names, largest first. `masks` gives another partition.

        The components take over the role, so the targets do not change. The original is exported
        and the components are not. Raises `InputError` for a level, an organ or a single component.
        """
        original = self.get_structure(name)
        if original.role in (Role.LEVEL, Role.ORGAN):
            raise InputError("Levels and the network's organs are not split.")
        masks = masks or partition_mask(name, original.mask)
        if len(masks) == 1:
            raise InputError(f"{name} is in one piece.")
        names = name_components(name, len(masks), self._current_state.structures)
        changed = [replace(original, role=Role.OTHER, is_role_stated=True)]
        for index, (new_name, mask) in enumerate(zip(names, masks, strict=True)):
            colour = get_component_colour(index)
            roi = original.imported and replace(
                original.imported, name=new_name, mask=mask, colour_rgb=colour, original=None
            )
            origin = original.origin
            changed.append(
                Structure(
                    new_name, mask, original.role, origin, colour, exported=False, imported=roi
                )
            )
        self._commit_structures(f"Split {name}", changed)
        return names

    def rename_structure(self, name: str, new_name: str) -> str:
        """Rename the structure `name`, which keeps its position, and return the stripped
        `new_name`.

        Raises `InputError` for a level or a predicted organ, and for an unusable `new_name`.
        """
        old, new_name = self.get_structure(name), new_name.strip()
        if old.level or old.predicted_mask is not None:
            raise InputError("Levels and the network's organs keep their names.")
        if new_name != name:
            _validate_name(new_name, self._get_reserved_names() - {name})
            roi = old.imported and replace(old.imported, name=new_name)
            new = replace(old, name=new_name, imported=roi, sort_name=old.sort_name or name)
            state = self._current_state
            structures = sort_structures(new if s is old else s for s in state.structures.values())
            adjustments = state.adjustments.rename_structure(name, new_name)
            state = replace(state, structures=structures, adjustments=adjustments)
            self._store.apply_change("Rename", state, f"Rename {name} to {new_name}")
        return new_name

    def remove_structure(self, name: str) -> None:
        """Remove the structure `name`. Raises `InputError` if it was predicted."""
        if self.get_structure(name).predicted_mask is not None:
            raise InputError(f"{name} was drawn by the network. Hide it, or leave it unticked.")
        kept = dict(self._current_state.structures)
        del kept[name]
        adjustments = self._current_state.adjustments.rename_structure(name, None)
        state = replace(self._current_state, structures=kept, adjustments=adjustments)
        self._store.apply_change(f"Remove {name}", state)

    def set_role(self, name: str, role: Role) -> None:
        """Set the `role` of the structure `name`. Raises `InputError` for a level or a predicted
        organ.
        """
        structure = self.get_structure(name)
        if Role.LEVEL in (role, structure.role) or structure.predicted_mask is not None:
            raise InputError("Levels and the network's organs keep their role.")
        self._update_attributes(f"Use as {role.value}", [name], role=role, is_role_stated=True)

    def set_reviewed(self, names: str | Iterable[str], reviewed: bool = True) -> None:
        """Set the `reviewed` flag of the structures in `names`."""
        self._update_attributes("Review" if reviewed else "Clear review", names, reviewed=reviewed)

    def set_exported(self, names: str | Iterable[str], exported: bool) -> None:
        """Set the `exported` flag of the structures in `names`."""
        self._update_attributes(
            "Export" if exported else "Leave out of the export", names, exported=exported
        )

    def set_colour(self, name: str, colour_rgb: RgbColour) -> None:
        """Set the display colour of the structure `name` to `colour_rgb`, each channel 0 to 255."""
        self._update_attributes("Colour", [name], colour_rgb=tuple(colour_rgb))

    def set_reviewer(self, name: str) -> None:
        """Set the reviewer's `name`, without surrounding whitespace."""
        state = replace(self._current_state, reviewer=name.strip())
        self._store.apply_change("Reviewer", state, f"Reviewer: {name.strip()}")

    @property
    def _current_state(self) -> CaseState:
        return self._store.state

    def _update_attributes(self, label: str, names: str | Iterable[str], **values: Any) -> None:
        structures = map(self.get_structure, [names] if isinstance(names, str) else names)
        differing = (s for s in structures if any(getattr(s, k) != v for k, v in values.items()))
        self._commit_structures(label, [replace(structure, **values) for structure in differing])

    def _commit_structures(self, label: str, changed: list[Structure]) -> None:
        if changed:
            named = {structure.name: structure for structure in changed}
            structures = sort_structures({**self._current_state.structures, **named}.values())
            state = replace(self._current_state, structures=structures)
            self._store.apply_change(label, state, f"{label}: {', '.join(named)}")

    def get_structure(self, name: str) -> Structure:
        """Return the structure `name`."""
        if name not in self._current_state.structures:
            known = ", ".join(self._current_state.structures) or "none"
            raise InputError(f"There is no structure called {name!r}.", advice=f"Found: {known}.")
        return self._current_state.structures[name]

    def _get_reserved_names(self) -> set[str]:
        organ_names = (organ.roi_name for organ in ORGANS)
        return {*self._current_state.structures, *LEVEL_BY_NAME, *organ_names}

    def validate_grid(self, masks: Iterable[Mask]) -> None:
        """Raise `InputError` unless all `masks` are on the case's grid."""
        grid = self._current_state.grid
        if any(mask.grid is not grid and mask.grid != grid for mask in masks):
            raise InputError("These contours belong to another CT: their grid is not the case's.")


def _validate_name(name: str, used_names: Iterable[str]) -> None:
    if not re.fullmatch(ROI_NAME_PATTERN, name):
        advice = "Use 1 to 16 ASCII letters, digits or signs, without spaces."
        raise InputError(f"A planning system may not take the name {name!r}.", advice=advice)
    if make_unique_name(name, used_names) != name:
        raise InputError(f"The name {name} is taken.")
