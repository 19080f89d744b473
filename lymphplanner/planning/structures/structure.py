"""The data model of a structure: predicted, imported or manual."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum
from typing import TYPE_CHECKING

from lymphplanner.anatomy.levels import ALL_LEVELS, Level

if TYPE_CHECKING:
    from lymphplanner.dicom.roi import Roi
    from lymphplanner.imaging.mask import Mask
    from lymphplanner.planning.policy import RgbColour


class Role(Enum):
    NODAL_GTV = "nodal GTV"
    PRIMARY_GTV = "primary GTV"
    PRIMARY_CTV = "primary CTV"
    BED = "surgical bed"
    LEVEL = "level"
    ORGAN = "organ"
    OTHER = "other"


class Origin(Enum):
    PREDICTED = "network"
    EDITED = "edited"
    MANUAL = "drawn"
    IMPORTED = "imported"
    PROPAGATED = "propagated"


LEVEL_BY_NAME = {level.roi_name: level for level in ALL_LEVELS}


@dataclass(frozen=True, eq=False)
class Structure:
    """A named mask on the planning CT, with its role, origin and review state."""

    name: str
    mask: Mask
    role: Role
    origin: Origin
    colour_rgb: RgbColour
    reviewed: bool = False
    exported: bool = True
    flags: tuple[str, ...] = ()
    """The messages of the segmentation's quality control."""
    predicted_mask: Mask | None = None
    """The segmentation model's mask, which `reset_structure` restores."""
    imported: Roi | None = None
    """The ROI as it was read, which the export writes unchanged."""
    is_node: bool = False
    """Whether the node outlining tool created this structure."""
    is_role_stated: bool = False
    """Whether the user set `role`, in which case no GTV role is guessed."""
    sort_name: str | None = None
    """The name before the first renaming, which keeps the structure's position in the list."""

    @property
    def level(self) -> Level | None:
        return LEVEL_BY_NAME[self.name] if self.role is Role.LEVEL else None

    @property
    def is_gtv(self) -> bool:
        """Whether it has a GTV's role, or has no role and is named as a GTV."""
        is_named = self.role is Role.OTHER and "gtv" in self.name.casefold()
        return is_named or self.role in (Role.NODAL_GTV, Role.PRIMARY_GTV)

    @property
    def read_only(self) -> bool:
        return self.origin is Origin.IMPORTED

    def with_mask(self, mask: Mask) -> Structure:
        """Return a copy with `mask`, the corresponding origin, and `reviewed` cleared."""
        origin = Origin.MANUAL
        if self.predicted_mask is not None:
            origin = (
                Origin.PREDICTED if mask.has_same_voxels(self.predicted_mask) else Origin.EDITED
            )
        return replace(self, mask=mask, origin=origin, reviewed=False)


def sort_structures(structures: Iterable[Structure]) -> dict[str, Structure]:
    """Return `structures` by name: levels in anatomical order, then organs, then the others
    alphabetically, with numbers in numeric order.
    """

    def get_sort_key(structure: Structure) -> tuple[int, str]:
        if structure.level:
            return ALL_LEVELS.index(structure.level), ""
        name = structure.sort_name or structure.name
        padded_name = re.sub(r"\d+", lambda number: number[0].zfill(6), name.casefold())
        return len(ALL_LEVELS) + (structure.predicted_mask is None), padded_name

    return {structure.name: structure for structure in sorted(structures, key=get_sort_key)}
