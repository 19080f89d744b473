"""Target presets and their file format. An institution can replace resources/presets.toml."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from lymphplanner.errors import InputError
from lymphplanner.locations import get_resource_path
from lymphplanner.planning.clinical import Intent
from lymphplanner.settings_schema import HexColour, RoiName
from lymphplanner.storage.documents import TomlFormat, attribute_errors_to
from lymphplanner.storage.schema import Schema, map_enum_codes, validate_content


class SourceVolume(Enum):
    """The source volume of a CTV. Levels always include the nodal GTVs and their margin."""

    NODAL_GTV = "nodal GTV"
    EXTRANODAL_LEVELS = "levels with extranodal extension"
    INVOLVED_LEVELS = "involved levels"
    SELECTED_LEVELS = "selected levels"
    BED = "bed"
    BED_WITH_POSITIVE_MARGINS = "bed with positive margins"


BED_VOLUMES = SourceVolume.BED, SourceVolume.BED_WITH_POSITIVE_MARGINS


@dataclass(frozen=True)
class TargetDefinition:
    """The names, dose, source volume and cropping of one CTV and its PTV."""

    ctv_name: str
    ptv_name: str
    dose_gy: float
    source_volume: SourceVolume
    colour: str
    crop_bone: bool = True
    crop_air: bool = True
    fraction_count: int | None = None
    """The number of fractions of a plan in which this target has the highest dose."""


@dataclass(frozen=True)
class Preset:
    """The targets and margins of one prescription."""

    name: str
    intent: Intent
    targets: tuple[TargetDefinition, ...]
    gtv_margin_mm: float = 5
    extranodal_margin_mm: float = 10
    ptv_margin_mm: float = 4
    skin_crop_mm: float = 3
    primary_margin_mm: float = 5
    primary_outer_margin_mm: float = 10

    def __post_init__(self) -> None:
        names = [name.casefold() for t in self.targets for name in (t.ctv_name, t.ptv_name)]
        if len(set(names)) < len(names):
            raise InputError(f"Two targets of the preset {self.name!r} have the same name.")
        if all(target.source_volume is not SourceVolume.SELECTED_LEVELS for target in self.targets):
            raise InputError(f"No target of the preset {self.name!r} holds the selected levels.")

    @property
    def nodal_targets(self) -> tuple[TargetDefinition, ...]:
        return tuple(target for target in self.targets if target.source_volume not in BED_VOLUMES)

    @property
    def nodal_doses_gy(self) -> tuple[float, ...]:
        """The doses that a level can have, in descending order."""
        return tuple(sorted({target.dose_gy for target in self.nodal_targets}, reverse=True))

    def validate_limits(self) -> Preset:
        """Validate a preset built in code against the file's limits. Raises `InputError`."""
        return StoredPreset.from_value(self).to_value()


MarginMm = Annotated[float, Field(ge=0, le=30)]
IntentCode = Annotated[
    Intent,
    map_enum_codes({"definitive": Intent.DEFINITIVE, "post-operative": Intent.POST_OPERATIVE}),
]
_PART_CODES = {
    "nodal GTV": SourceVolume.NODAL_GTV,
    "levels with extranodal extension": SourceVolume.EXTRANODAL_LEVELS,
    "involved levels": SourceVolume.INVOLVED_LEVELS,
    "selected levels": SourceVolume.SELECTED_LEVELS,
    "bed": SourceVolume.BED,
    "bed with positive margins": SourceVolume.BED_WITH_POSITIVE_MARGINS,
}


class StoredTarget(Schema, frozen=True):
    ctv_name: RoiName
    ptv_name: RoiName
    dose_gy: Annotated[float, Field(gt=0, le=100)]
    holds: Annotated[SourceVolume, map_enum_codes(_PART_CODES)]
    colour: HexColour
    crop_bone: bool = True
    crop_air: bool = True
    fractions: Annotated[int, Field(ge=1, le=100)] | None = None

    def to_value(self) -> TargetDefinition:
        return TargetDefinition(
            ctv_name=self.ctv_name,
            ptv_name=self.ptv_name,
            dose_gy=self.dose_gy,
            source_volume=self.holds,
            colour=self.colour,
            crop_bone=self.crop_bone,
            crop_air=self.crop_air,
            fraction_count=self.fractions,
        )


class StoredPreset(Schema, frozen=True):
    """A preset in the presets file. Case files embed it, so a new key needs a case migration."""

    name: str
    intent: IntentCode
    targets: Annotated[tuple[StoredTarget, ...], Field(min_length=1)]
    gtv_margin_mm: MarginMm = 5.0
    extranodal_margin_mm: MarginMm = 10.0
    ptv_margin_mm: MarginMm = 4.0
    skin_crop_mm: MarginMm = 3.0
    primary_margin_mm: MarginMm = 5.0
    primary_outer_margin_mm: MarginMm = 10.0

    @classmethod
    def from_value(cls, preset: Preset) -> Self:
        """Convert `preset`. Raises `InputError` naming any value outside its limits."""
        targets = [
            {
                "ctv_name": target.ctv_name,
                "ptv_name": target.ptv_name,
                "dose_gy": target.dose_gy,
                "holds": target.source_volume,
                "colour": target.colour,
                "crop_bone": target.crop_bone,
                "crop_air": target.crop_air,
                "fractions": target.fraction_count,
            }
            for target in preset.targets
        ]
        content = {
            "name": preset.name,
            "intent": preset.intent,
            "targets": targets,
            "gtv_margin_mm": preset.gtv_margin_mm,
            "extranodal_margin_mm": preset.extranodal_margin_mm,
            "ptv_margin_mm": preset.ptv_margin_mm,
            "skin_crop_mm": preset.skin_crop_mm,
            "primary_margin_mm": preset.primary_margin_mm,
            "primary_outer_margin_mm": preset.primary_outer_margin_mm,
        }
        return validate_content(content, cls)

    def to_value(self) -> Preset:
        return Preset(
            name=self.name,
            intent=self.intent,
            targets=tuple(target.to_value() for target in self.targets),
            gtv_margin_mm=self.gtv_margin_mm,
            extranodal_margin_mm=self.extranodal_margin_mm,
            ptv_margin_mm=self.ptv_margin_mm,
            skin_crop_mm=self.skin_crop_mm,
            primary_margin_mm=self.primary_margin_mm,
            primary_outer_margin_mm=self.primary_outer_margin_mm,
        )


class StoredPresets(Schema, frozen=True):
    presets: tuple[StoredPreset, ...]


PRESETS_FORMAT = TomlFormat(schema=StoredPresets, noun="presets file")


def load_presets(path: Path | None = None) -> tuple[Preset, ...]:
    """Read the presets at `path`, by default the bundled ones. Each intent's first is its default.

    Raises `InputError` if the file is invalid or an intent has no preset.
    """
    path = path or get_resource_path("resources", "presets.toml")
    with attribute_errors_to(path):
        presets = tuple(each.to_value() for each in PRESETS_FORMAT.read_file(path).presets)
        for intent in set(Intent) - {preset.intent for preset in presets}:
            raise InputError(f"There is no preset with the intent {intent.value!r}.")
    return presets
