"""The anatomical region that a contour represents, and the parsing of region and ROI names."""

import re
from dataclasses import dataclass

from lymphplanner.anatomy.combinations import COMBINATIONS
from lymphplanner.anatomy.levels import ALL_LEVELS, MIDLINE_NAMES, Level, Side
from lymphplanner.anatomy.organs import ORGANS, SUBMANDIBULAR, Organ
from lymphplanner.errors import InputError

_WITHOUT_GLAND = " without gland"


@dataclass(frozen=True)
class Region:
    """Levels or one organ. Prints as `parse_region` reads it, such as `L-II+III+Va`."""

    levels: frozenset[Level] = frozenset()
    organ: Organ | None = None
    spares_gland: bool = False
    """Whether its level Ib leaves out the submandibular gland, unlike the consensus."""

    @staticmethod
    def from_structure(part: Level | Organ) -> Region:
        """Return the region that consists of the single level or organ `part`."""
        return Region(organ=part) if isinstance(part, Organ) else Region(frozenset({part}))

    @property
    def contained_glands(self) -> frozenset[Organ]:
        """The submandibular glands within this region's levels Ib, regardless of `spares_gland`."""
        return frozenset(SUBMANDIBULAR[side] for side in Side if Level("Ib", side) in self.levels)

    @property
    def side(self) -> Side | None:
        """The side of a unilateral region; None for a bilateral or midline one."""
        if self.organ:
            return self.organ.side
        sides = {level.side for level in self.levels}
        return sides.pop() if len(sides) == 1 else None

    def __str__(self) -> str:
        if self.organ:
            return self.organ.roi_name
        midline, left, right = (
            "+".join(level.name for level in sorted(self.levels) if level.side is side)
            for side in (None, Side.LEFT, Side.RIGHT)
        )
        sides = {"B": left} if left == right else {"L": left, "R": right}
        parts = (midline, *(names and f"{side}-{names}" for side, names in sides.items()))
        return ", ".join(filter(None, parts)) + _WITHOUT_GLAND * self.spares_gland


NASOPHARYNX_VOLUMES = {
    name: Region(combination.levels, spares_gland=bool(combination.minus_organs))
    for name, combination in COMBINATIONS.items()
}
LNCTVSEG_LABELS = {
    number: f"{side}_{name}"
    for name, first in (("II+III+Va", 1), ("IV+Vb+Vc", 3), ("Ib", 5))
    for number, side in enumerate("RL", start=first)
}
"""The values in LNCTVSeg's label maps."""

_SIDES = {
    word: sides
    for words, sides in (
        ("l lt left li links gauche sin sinister izq sx", (Side.LEFT,)),
        ("r rt right re rechts droit droite dex dexter der dx", (Side.RIGHT,)),
        ("b both bilat bilateral", tuple(Side)),
    )
    for word in words.split()
}
_NODAL = frozenset(
    ("level", "levels", "lvl", "lev", "niveau", "nivel", "livello", "ln", "lk", "node", "nodes")
)
_IGNORED_TOKENS = _NODAL | {"neck", "lymph", "nodal", "ctv", "ctvn", "gland", "glnd", "bone"}
_ORGAN_BY_KEYWORD: dict[tuple[str, tuple[Side, ...]], Organ] = {
    (keyword, (organ.side,) if organ.side else ()): organ
    for organ in ORGANS
    for keyword in organ.keywords
}
_NAMES = {level.name.casefold(): (level.name,) for level in ALL_LEVELS} | {
    "i": ("Ib",),
    "iv": ("IVa",),
    "v": ("Va", "Vb"),
    "vab": ("Va", "Vb"),
    "vi": ("VIa", "VIb"),
    "vii": ("VIIa", "VIIb"),
}
_ROMAN = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_RANGE_ORDER = ("Ia", "Ib", "II", "III", "IVa", "IVb", "Va", "Vb", "Vc")
"""The order in which a range is expanded. A range includes IVb only as an endpoint."""


def parse_region(text: str) -> Region:
    """Parse `text` such as `L-II`, `R-II+III+Va`, `B-II-IVa`, `Ia, L-Ib without gland` or an organ.

    Raise `InputError` if any part is unknown, or if an organ is combined with another part.
    """
    stripped_text, spared = re.subn(r"[\s_]+without[\s_]+gland\s*$", "", text, flags=re.IGNORECASE)
    parts = [_parse_tokens(part, nodal=True) for part in re.split("[,;]", stripped_text)]
    known = [part for part in parts if part]
    if len(known) < len(parts) or (len(parts) > 1 and any(part.organ for part in known)):
        raise InputError(
            f"{text[:60]!r} is not a level, a group of levels or an organ.",
            advice="Write it like L-II, R-II+III+Va, B-VIIa, Ia, L-Ib without gland or Parotid_L.",
        )
    region = Region(frozenset().union(*(part.levels for part in known)), known[0].organ)
    return Region(region.levels, region.organ, bool(spared and region.contained_glands))


def guess_region(name: str) -> Region | None:
    """Infer the region from an institution's ROI `name`, such as `Level 2-4 left`.

    Return None if any token is unknown.
    """
    paper_name = name.removeprefix("CTVn^")
    if paper_name != name and paper_name in NASOPHARYNX_VOLUMES:
        return NASOPHARYNX_VOLUMES[paper_name]
    is_difference = re.search(r"[-\u2013]\s*ctvn?\s*$", name, re.IGNORECASE)
    return None if is_difference else _parse_tokens(name, nodal=False)


def _parse_tokens(text: str, *, nodal: bool) -> Region | None:
    """Parse one region. With `nodal`, digits denote levels and cannot be dose levels."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\d)(?=[D-Zd-z])", " ", text).casefold()
    tokens = re.findall(r"\d+[abc]?|[^\W\d_]+|[-+\u2013]", spaced)
    nodal = nodal or not _NODAL.isdisjoint(tokens)
    sides = {_SIDES[token] for token in tokens if token in _SIDES}
    tokens = [token for token in tokens if token not in _IGNORED_TOKENS and token not in _SIDES]
    if len(sides) > 1:
        return None
    named_sides = sides.pop() if sides else ()
    if organ := _ORGAN_BY_KEYWORD.get((" ".join(filter(str.isalnum, tokens)), named_sides)):
        return Region.from_structure(organ)
    names = _expand_level_names(tokens, nodal)
    if not names or (not named_sides and not names <= set(MIDLINE_NAMES)):
        return None
    if names <= set(MIDLINE_NAMES) and len(named_sides) == 1:  # One half of a midline level.
        return None
    return Region(
        frozenset(
            Level(name, side)
            for name in names
            for side in ((None,) if name in MIDLINE_NAMES else named_sides)
        )
    )


def _expand_level_names(tokens: list[str], nodal: bool) -> set[str] | None:
    groups: list[tuple[str, ...]] = []
    intermediate_names: set[str] = set()
    separator = ""
    for token in tokens:
        if not token.isalnum() or token == "to":
            separator = token
            continue
        number = re.fullmatch(r"([1-9])([abc]?)", token)
        group = _NAMES.get(_ROMAN[int(number[1])] + number[2] if number else token)
        if group is None or (not nodal and (number or token == "i")):
            return None
        if groups and separator != "+" and {groups[-1][-1], group[0]} <= set(_RANGE_ORDER):
            low, high = _RANGE_ORDER.index(groups[-1][-1]), _RANGE_ORDER.index(group[0])
            skipped = set(_RANGE_ORDER[low + 1 : high]) - {"IVb"}
            if skipped and not separator:  # `II_IV` may be a range or a pair.
                return None
            intermediate_names |= skipped
        groups.append(group)
        separator = ""
    return intermediate_names.union(*groups)
