"""The nodal burden per side: stated values, else those that the N category implies, else the
worst case.
"""

import re
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

from lymphplanner.anatomy.levels import Side
from lymphplanner.errors import InputError
from lymphplanner.planning.clinical import Burden, Clinical
from lymphplanner.planning.protocol import SideCategory
from lymphplanner.planning.selection.n_category import (
    N1_MM,
    N2_MM,
    NodalExtent,
    find_category_contradiction,
    list_possible_extents,
)


@dataclass(frozen=True)
class SideBurden:
    """The burden of a node-positive side with every field resolved. `assumed` lists the values
    that were not stated.
    """

    several: bool
    largest_mm: float
    extranodal: bool
    assumed: tuple[str, ...]

    @property
    def burden_row(self) -> SideCategory:
        if self.extranodal or self.largest_mm > N2_MM:
            return "N3"
        return "N2" if self.several or self.largest_mm > N1_MM else "N1"


def parse_burden(text: str) -> Burden:
    """Parse `text`: any of `one` or `several`, a size such as `25mm`, and `ene` or `no-ene`.

    Raises `InputError` for an unknown token or conflicting values.
    """
    normalised = re.sub(r"\s+(?=[mc]m)|\bnodes?\b", "", text.casefold())
    normalised = re.sub(r"\bno[\s_\-]+", "no-", normalised)
    stated: dict[str, Any] = {}
    for token in re.findall(r"[^\s,;]+", normalised) or [""]:
        if size := re.fullmatch(r"(\d+(?:\.\d+)?)([mc])m", token):
            key, value = "largest_mm", float(size[1]) * (10 if size[2] == "c" else 1)
        elif re.fullmatch(r"one|single|several|multiple", token):
            key, value = "several", token not in ("one", "single")
        elif token in ("ene", "no-ene"):
            key, value = "extranodal", token == "ene"
        else:
            advice = "Write, for example, several,40mm,ene or one,2.5cm,no-ene."
            raise InputError(f"Cannot read {token!r} in the nodes {text!r}.", advice=advice)
        if stated.setdefault(key, value) != value:
            advice = "Describe the side once, with the size of its largest node."
            raise InputError(f"The nodes {text!r} are described in two ways.", advice=advice)
    return Burden(**stated)


def find_contradiction(clinical: Clinical) -> str | None:
    """Return a message if the N category or a burden in `clinical` contradicts its positive
    levels, else None.
    """
    for side, burden in clinical.burdens.items():
        if burden != Burden() and not clinical.get_positive_levels(side):
            return f"Nodes are described on the {side.name.lower()}, where no level is positive."
    return find_category_contradiction(clinical)


def find_laterality_warning(clinical: Clinical) -> str | None:
    """Return a warning if all positive levels in `clinical` are contralateral, else None.

    This occurs, but a left-right input error is more likely.
    """
    side = clinical.tumour.laterality.side if clinical.tumour else None
    if (
        side
        and clinical.get_positive_levels(side.opposite_side)
        and not clinical.get_positive_levels(side)
    ):
        stated = side.name.lower()
        return f"The tumour is on the {stated}, but all positive levels are on the other side."
    return None


def resolve_side_burdens(clinical: Clinical) -> dict[Side, SideBurden]:
    """Return the resolved burden of each side that has a positive level in `clinical`."""
    possible = list_possible_extents(clinical)
    unrestricted = list_possible_extents(clinical, use_category=False)
    return {
        side: _resolve_burden(
            clinical,
            side,
            _find_upper_bound(extents[side] for extents in possible),
            _find_upper_bound(extents[side] for extents in unrestricted),
        )
        for side in possible[0]
    }


def _find_upper_bound(extents: Iterable[NodalExtent]) -> NodalExtent:
    return NodalExtent._make(map(max, zip(*extents, strict=True)))


def _resolve_burden(
    clinical: Clinical, side: Side, resolved: NodalExtent, worst: NodalExtent
) -> SideBurden:
    """Return `resolved`, with the origin of each value that `clinical` does not state."""
    stated = list(astuple(clinical.burdens.get(side, Burden())))
    if stated[0] is None and len(clinical.get_positive_levels(side)) > 1:
        stated[0] = True
    assumed = []
    for is_limited, explanation in (
        (True, f"taken from {clinical.n_category}"),
        (False, "not stated, so the larger volume is taken"),
    ):
        values: list[Any] = [
            value if stated_value is None and (value != worst_value) == is_limited else None
            for stated_value, value, worst_value in zip(stated, resolved, worst, strict=True)
        ]
        if phrases := Burden(*values).format_phrases():
            assumed.append(f"{side.name.capitalize()} neck: {', '.join(phrases)} ({explanation}).")
    return SideBurden(*resolved, tuple(assumed))
