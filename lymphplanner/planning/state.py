"""The immutable state of a case."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING

from lymphplanner.anatomy.levels import Level
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.adjustments import TargetAdjustments
from lymphplanner.planning.clinical import Clinical
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.presets import Preset
from lymphplanner.planning.replan_record import ReplanRecord
from lymphplanner.planning.secondary_image import SecondaryImage
from lymphplanner.planning.selection.overrides import LevelOverrides
from lymphplanner.planning.structures.structure import Role, Structure
from lymphplanner.segmentation.result import ModelInfo

if TYPE_CHECKING:
    from lymphplanner.dicom.ct import CtSeries


@dataclass(frozen=True, eq=False)
class CaseState:
    """All inputs of a plan. A command replaces the state; selection and targets derive from it."""

    policy: Policy
    preset: Preset
    clinical: Clinical = field(default_factory=Clinical)
    overrides: LevelOverrides = field(default_factory=LevelOverrides)
    structures: Mapping[str, Structure] = field(default_factory=dict)
    segmentation_model: ModelInfo | None = None
    """The segmentation model that predicted the levels, or None before segmentation."""
    reviewer: str = ""
    adjustments: TargetAdjustments = field(default_factory=TargetAdjustments, kw_only=True)
    replan: ReplanRecord | None = field(default=None, kw_only=True)
    """Set if the case was propagated from an earlier CT."""
    ct: CtSeries = field(kw_only=True)
    """The planning CT. Every structure is defined on its grid."""
    secondary_images: Mapping[str, SecondaryImage] = field(default_factory=dict, kw_only=True)
    """Images other than the planning CT, by name, each in its own coordinates."""

    @property
    def grid(self) -> Grid:
        return self.ct.volume.grid

    @cached_property
    def nonempty_level_masks(self) -> dict[Level, Mask]:
        """The non-empty level masks."""
        return {
            s.level: s.mask for s in self.structures.values() if s.level and not s.mask.is_empty
        }

    def get_masks(self, role: Role) -> list[Mask]:
        """Return the non-empty masks of the structures with `role`."""
        return [s.mask for s in self.structures.values() if s.role is role and not s.mask.is_empty]

    def find_changed_fields(self, other: CaseState) -> set[str]:
        """Return the names of the fields whose values differ from those of `other`."""
        names = (item.name for item in fields(self))
        return {name for name in names if getattr(self, name) != getattr(other, name)}
