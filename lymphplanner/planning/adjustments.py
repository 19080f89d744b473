"""The user's changes to the computed targets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from lymphplanner.imaging.mask import Mask


@dataclass(frozen=True, eq=False)
class TargetEdit:
    """The voxels that the user added to and removed from one target. They are disjoint."""

    added: Mask
    removed: Mask

    @property
    def is_empty(self) -> bool:
        return self.added.is_empty and self.removed.is_empty

    def apply_to_mask(self, computed: Mask) -> Mask:
        """Return `computed` with this edit."""
        return (computed | self.added) - self.removed

    def merge_change(self, computed: Mask, edited: Mask) -> TargetEdit:
        """Return the edit that turns `computed` into `edited`.

        Earlier differences that have no effect on `computed` are kept, unless `edited` reverses
        them.
        """
        dormant_added = self.added & computed & edited
        dormant_removed = self.removed - computed - edited
        return TargetEdit(
            (edited - computed) | dormant_added, (computed - edited) | dormant_removed
        )


@dataclass(frozen=True)
class TargetAdjustments:
    """Everything, besides the preset, the selection and the contours, that shapes the targets."""

    edits: Mapping[str, TargetEdit] = field(default_factory=dict)
    """By `Target.key`."""
    dose_levels: Mapping[str, str] = field(default_factory=dict)
    """By ROI name, the `TargetSpec.key` of the preset's row whose dose that level or structure
    gets."""
    avoided: frozenset[str] = frozenset()
    """The names of the structures that are subtracted from the CTVs."""
    is_bone_invaded: bool = False
    """Whether the primary CTVs include the bone that the primary GTV touches."""

    def rename_structure(self, name: str, new_name: str | None) -> TargetAdjustments:
        """Return a copy that refers to the structure `name` as `new_name`, or with None not at
        all.
        """

        def map_name(old_name: str) -> str | None:
            return new_name if old_name == name else old_name

        return replace(
            self,
            dose_levels={
                new: key for old, key in self.dose_levels.items() if (new := map_name(old))
            },
            avoided=frozenset(filter(None, map(map_name, self.avoided))),
        )
