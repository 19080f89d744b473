"""An institution's planning configuration: its settings, with the referenced files loaded."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lymphplanner.anatomy.levels import ALL_LEVELS
from lymphplanner.anatomy.organs import ORGANS
from lymphplanner.errors import InputError
from lymphplanner.planning.clinical import Intent
from lymphplanner.planning.presets import Preset, load_presets
from lymphplanner.planning.protocol import Protocol, load_protocol
from lymphplanner.planning.target_layout import list_target_specs
from lymphplanner.risk.adaptive import Thresholds
from lymphplanner.risk.bundle import RiskModel, load_risk_model
from lymphplanner.settings import Settings, load_settings

RgbColour = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Policy:
    """The protocol, risk model, thresholds, presets, export names and colours used for planning."""

    protocol: Protocol
    risk_model: RiskModel
    thresholds: Thresholds
    presets: tuple[Preset, ...]
    names: Mapping[str, str] = field(default_factory=dict)
    colours: Mapping[str, str] = field(default_factory=dict)
    network: Path | None = None
    installed_protocol: Protocol | None = None
    """This installation's protocol, if `protocol` is a different one from a saved case."""

    @staticmethod
    def load(settings: Settings | None = None) -> Policy:
        """Load the files that `settings` refers to; by default, this installation's settings.

        Raises `InputError` if a file, an export name or a colour key is invalid.
        """
        settings = settings or load_settings()
        presets = load_presets(settings.presets)
        _validate_names(settings, presets)
        return Policy(
            load_protocol(settings.protocol),
            load_risk_model(settings.risk_model),
            Thresholds(settings.level_threshold, settings.residual_threshold),
            presets,
            settings.names,
            settings.colours,
            settings.network,
        )

    def get_default_preset(self, intent: Intent) -> Preset:
        """Return the first preset for `intent`."""
        return next(preset for preset in self.presets if preset.intent is intent)

    def find_preset(self, name: str) -> Preset:
        """Find the preset called `name`, ignoring letter case, whitespace and a trailing "Gy".

        Raises `InputError` listing the known names.
        """

        def normalise_name(text: str) -> str:
            return "".join(text.casefold().split()).removesuffix("gy")

        for preset in self.presets:
            if normalise_name(preset.name) == normalise_name(name):
                return preset
        known = ", ".join(repr(preset.name) for preset in self.presets)
        raise InputError(f"Unknown preset {name!r}.", advice=f"Use one of {known}.")

    def get_export_name(self, name: str) -> str:
        """Return the institution's name for the structure whose standard name is `name`."""
        return self.names.get(name, name)

    def get_colour(self, name: str, default_hex: str) -> RgbColour:
        """Return the RGB colour configured for the structure `name`, else `default_hex`
        (`#ff8000`).
        """
        red, green, blue = bytes.fromhex(self.colours.get(name, default_hex)[1:])
        return red, green, blue


def list_standard_names(presets: tuple[Preset, ...]) -> list[str]:
    """Return the names that settings can rename or recolour: levels, organs, targets of
    `presets`.
    """
    rows = (spec.definition for preset in presets for spec in list_target_specs(preset, {}))
    targets = {name for row in rows for name in (row.ctv_name, row.ptv_name)}
    return [
        *(each.roi_name for each in ALL_LEVELS),
        *(o.roi_name for o in ORGANS),
        *sorted(targets),
    ]


def _validate_names(settings: Settings, presets: tuple[Preset, ...]) -> None:
    known_names = set(list_standard_names(presets))
    for table, entries in (("names", settings.names), ("colours", settings.colours)):
        for name in sorted(entries.keys() - known_names):
            advice = "Use its standard name, such as LN_Neck_IVA_L or CTVn_5600."
            raise InputError(f"Settings, [{table}]: no structure is called {name}.", advice=advice)
    standard_by_export_name: dict[str, str] = {}
    # A generated target name yields to an export name, so it cannot collide with one.
    row_names = {n for preset in presets for t in preset.targets for n in (t.ctv_name, t.ptv_name)}
    for name in sorted({*list_standard_names(()), *row_names, *settings.names}):
        renamed = settings.names.get(name, name)
        if (other := standard_by_export_name.setdefault(renamed.casefold(), name)) != name:
            raise InputError(f"Settings, [names]: {other} and {name} are both called {renamed}.")
        wrong_side = {"_L": "r|rt|right", "_R": "l|lt|left"}.get(name[-2:])
        if wrong_side and re.search(rf"(?<![a-z])({wrong_side})(?![a-z])", renamed.casefold()):
            raise InputError(f"Settings, [names]: {renamed} names the other side than {name}.")
