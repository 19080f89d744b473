"""Convert the target adjustments to and from their schema and the archive's binary members."""

from collections.abc import Mapping
from zipfile import ZipFile

from lymphplanner.imaging.grid import Grid
from lymphplanner.planning.adjustments import TargetAdjustments, TargetEdit
from lymphplanner.planning.case_file.schemas import StoredAdjustments, StoredTargetEdit
from lymphplanner.planning.case_file.structure_codec import read_mask, write_mask


def write_adjustments(archive: ZipFile, adjustments: TargetAdjustments) -> StoredAdjustments:
    """Add the masks of `adjustments` to `archive`, and return its record."""
    return StoredAdjustments(
        edits={
            key: StoredTargetEdit(
                added=write_mask(archive, edit.added), removed=write_mask(archive, edit.removed)
            )
            for key, edit in adjustments.edits.items()
        },
        dose_levels=dict(adjustments.dose_levels),
        avoided=tuple(sorted(adjustments.avoided)),
        is_bone_invaded=adjustments.is_bone_invaded,
    )


def read_adjustments(
    members: Mapping[str, bytes], stored: StoredAdjustments, grid: Grid
) -> TargetAdjustments:
    """Rebuild the adjustments `stored` from the zip `members`, on the CT's `grid`."""
    return TargetAdjustments(
        edits={
            key: TargetEdit(
                read_mask(members, edit.added, grid), read_mask(members, edit.removed, grid)
            )
            for key, edit in stored.edits.items()
        },
        dose_levels=stored.dose_levels,
        avoided=frozenset(stored.avoided),
        is_bone_invaded=stored.is_bone_invaded,
    )
