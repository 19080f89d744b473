"""The 13 nasopharynx target volumes of LNCTVSeg (Luo et al., Scientific Data, 2024)."""

from dataclasses import dataclass

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.organs import SUBMANDIBULAR, Organ


@dataclass(frozen=True)
class Combination:
    """The union of `levels`, minus the organs in `minus_organs`."""

    levels: frozenset[Level]
    minus_organs: frozenset[Organ] = frozenset()


_UPPER, _LOWER = ("II", "III", "Va"), ("IVa", "Vb", "Vc")
_NAMES = {
    "Ib": ("Ib",),
    "II+III+Va": _UPPER,
    "IV+Vb+Vc": _LOWER,
    "II-V": (*_UPPER, *_LOWER),
    "Ib-V": ("Ib", *_UPPER, *_LOWER),
}
_SIDES = {"L": (Side.LEFT,), "R": (Side.RIGHT,), "B": tuple(Side)}

COMBINATIONS = {
    f"{prefix}_{title}": Combination(
        frozenset(Level(name, side) for name in names for side in sides),
        frozenset(SUBMANDIBULAR[side] for side in sides if "Ib" in names),
    )
    for prefix, sides in _SIDES.items()
    for title, names in _NAMES.items()
    if prefix != "B" or "II" in names
}
"""By the paper's names, such as `L_II+III+Va`; B is both sides. Its IV is taken as IVa."""
