"""The mapping between the levels of a spread model and the contours of the 2013 consensus."""

from dataclasses import dataclass
from functools import cached_property

from lymphplanner.anatomy.levels import MIDLINE_NAMES, Level, Side

PRIMARY_CONTOURS = {
    "I": ("Ia", "Ib"),
    "II": ("II",),
    "III": ("III",),
    "IV": ("IVa",),
    "V": ("Va", "Vb"),
    "VII": ("VIIa",),
}
"""The contours that make up each level of a spread model."""

_SUBLEVEL_CONTOURS = {
    **{name: (name,) for name in ("Ia", "Ib", "Va", "Vb")},
    **dict.fromkeys(("IIa", "IIb"), ("II",)),
}

EXTENSIONS = {"IV": ("IVb",), "V": ("Vc",), "VII": ("VIIb",)}
"""Contours whose findings apply to the model level, but which have no risk estimate."""


def has_sublevel_contours(name: str) -> bool:
    """Return whether each sublevel of the model level `name` has its own contour."""
    return len(PRIMARY_CONTOURS[name]) == 2


@dataclass(frozen=True)
class ModelLevel:
    """A level or sublevel of a risk model on one side, formatted as `L-IV` or `R-IIb`.

    `side` is None only for the midline sublevel Ia.
    """

    name: str
    side: Side | None

    def __str__(self) -> str:
        return self.name if self.side is None else f"{self.side.value}-{self.name}"

    @property
    def parent_name(self) -> str:
        """The name of the whole level: `name` without the sublevel's letter."""
        return self.name.rstrip("ab")

    @cached_property
    def sublevels(self) -> tuple[ModelLevel, ...]:
        """The sublevels a and b of a whole level."""
        names = (f"{self.name}a", f"{self.name}b")
        return tuple(ModelLevel(n, None if n in MIDLINE_NAMES else self.side) for n in names)

    @cached_property
    def contours(self) -> frozenset[Level]:
        return self._make_levels(_SUBLEVEL_CONTOURS.get(self.name) or PRIMARY_CONTOURS[self.name])

    @cached_property
    def extension_contours(self) -> frozenset[Level]:
        return self._make_levels(EXTENSIONS.get(self.name, ()))

    def _make_levels(self, names: tuple[str, ...]) -> frozenset[Level]:
        return frozenset(Level(n, None if n in MIDLINE_NAMES else self.side) for n in names)
