"""Sides and the lymph-node levels of the 2013 consensus (doi:10.1016/j.radonc.2013.10.010)."""

import re
from dataclasses import dataclass
from enum import Enum

from lymphplanner.errors import InputError


class Side(Enum):
    """The patient's side."""

    LEFT = "L"
    RIGHT = "R"

    __hash__ = object.__hash__  # Members are singletons, and `Enum.__hash__` is slow Python code.

    @property
    def opposite_side(self) -> Side:
        return Side.RIGHT if self is Side.LEFT else Side.LEFT


MIDLINE_NAMES = ("Ia", "VIa", "VIb")
PAIRED_NAMES = ("Ib", "II", "III", "IVa", "IVb", "Va", "Vb", "Vc", "VIIa", "VIIb")
MANUAL_LEVEL_NAMES = ("VIII", "IX", "Xa", "Xb")
"""Paired levels that a protocol may ask for, but the bundled network does not draw."""


@dataclass(frozen=True)
class Level:
    """One level on one side; `side` is None on the midline. Prints as `L-II` or `Ia`."""

    name: str
    side: Side | None = None

    def __str__(self) -> str:
        return self.name if self.side is None else f"{self.side.value}-{self.name}"

    def __repr__(self) -> str:
        return f"Level.parse({str(self)!r})"

    def __lt__(self, other: Level) -> bool:
        return _INDEX_BY_LEVEL[self] < _INDEX_BY_LEVEL[other]

    @property
    def roi_name(self) -> str:
        """The TG-263 style name, such as `LN_Neck_IVA_L`."""
        suffix = "" if self.side is None else f"_{self.side.value}"
        return f"LN_Neck_{self.name.upper()}{suffix}"

    @property
    def mirrored_level(self) -> Level:
        return self if self.side is None else Level(self.name, self.side.opposite_side)

    @staticmethod
    def parse(text: str) -> Level:
        """Parse `text` such as `L-II`, `r-iva`, `left II`, `Ia` or an ROI name, in any letter case.

        Raise `InputError` if it names no level, or a paired level without its side.
        """
        normalised_text = re.sub(r"[\s_\-\u2010-\u2015]+", "-", text.strip().casefold())
        level = _BY_SPELLING.get(re.sub(r"^(l)eft-|^(r)ight-", r"\1\2-", normalised_text))
        if level is None:
            raise InputError(
                f"Unknown level {text!r}.",
                advice=f"Use L- or R- with one of {', '.join(PAIRED_NAMES + MANUAL_LEVEL_NAMES)}"
                f" (such as L-II), or one of {', '.join(MIDLINE_NAMES)} without a side.",
            )
        return level


ALL_LEVELS = (
    *(Level(name) for name in MIDLINE_NAMES),
    *(Level(name, side) for side in Side for name in PAIRED_NAMES + MANUAL_LEVEL_NAMES),
)
PREDICTED_LEVELS = tuple(level for level in ALL_LEVELS if level.name not in MANUAL_LEVEL_NAMES)
"""The 23 levels that the bundled network draws."""

_INDEX_BY_LEVEL = {level: index for index, level in enumerate(ALL_LEVELS)}
_BY_SPELLING = {
    spelling.casefold().replace("_", "-"): level
    for level in ALL_LEVELS
    for spelling in (str(level), level.roi_name)
}
