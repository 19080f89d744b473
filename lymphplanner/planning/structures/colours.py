"""Default display colours of structures."""

import colorsys

from lymphplanner.planning.policy import Policy, RgbColour
from lymphplanner.planning.structures.structure import LEVEL_BY_NAME, Role

_LEVEL_COLOURS = {
    "Ia": "#f2e14c",
    "Ib": "#e69f00",
    "II": "#56b4e9",
    "III": "#2fbf8f",
    "IVa": "#cc79a7",
    "IVb": "#9b8cf2",
    "Va": "#f0785a",
    "Vb": "#b5d65a",
    "Vc": "#4fd6d6",
    "VIa": "#c9a27e",
    "VIb": "#7f9fd6",
    "VIIa": "#ff8fb8",
    "VIIb": "#d6b8ff",
}
_ROLE_COLOURS = {
    Role.NODAL_GTV: "#ffff30",
    Role.PRIMARY_GTV: "#40ff60",
    Role.PRIMARY_CTV: "#ff90d0",
    Role.BED: "#ffd040",
    Role.LEVEL: "#a0e0a0",
    Role.ORGAN: "#c8c8b4",
}
_COMPONENT_COLOURS = "#40ff60", "#ffff30", "#30ffff", "#c080ff", "#ffffff", "#ffc0a0", "#a0c040"


def get_component_colour(index: int) -> RgbColour:
    """Return the colour of the component at `index` of a split structure."""
    red, green, blue = bytes.fromhex(_COMPONENT_COLOURS[index % len(_COMPONENT_COLOURS)][1:])
    return red, green, blue


def get_default_colour(name: str, role: Role, policy: Policy, index: int = 0) -> RgbColour:
    """Return the colour of the structure `name`: from `policy`, else by level (the same on both
    sides), else by `role`, else a hue derived from `index`.
    """
    level = LEVEL_BY_NAME.get(name)
    generated_rgb = colorsys.hsv_to_rgb(index * 0.382 % 1, 0.6, 1)
    fallback = _ROLE_COLOURS.get(role, "#" + bytes(int(255 * part) for part in generated_rgb).hex())
    return policy.get_colour(name, _LEVEL_COLOURS.get(level.name, fallback) if level else fallback)
