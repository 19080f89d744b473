"""The N category by TNM editions 8 and 9, and the nodal burdens that are compatible with it.

Every unstated input is enumerated. Derivation, validation and the burden that a stated category
implies all follow from that one enumeration, so they cannot disagree.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import SiteGroup, Tumour
from lymphplanner.errors import InputError
from lymphplanner.planning.clinical import MAX_NODE_MM, Burden, Clinical, Intent

N1_MM, N2_MM = 30, 60
N_CATEGORIES = ("N0", "N1", "N1a", "N1b", "N2", "N2a", "N2b", "N2c", "N3", "N3a", "N3b")

_MANY_NODES = 5
"""No edition distinguishes node counts above this."""
_BELOW_CRICOID = frozenset(("IVa", "IVb", "Vb", "Vc", "VIb"))


class NodalExtent(NamedTuple):
    """The nodes of one side of the neck, with every value known."""

    several: bool
    largest_mm: float
    extranodal: bool


@dataclass(frozen=True)
class _Neck:
    """The staging inputs of the whole neck, with every value known."""

    node_count: int
    largest_mm: float
    extranodal: bool
    contralateral: bool
    levels: frozenset[Level]
    pathological: bool
    edition: int


@dataclass(frozen=True)
class NCategory:
    """The N categories that the findings and the stated category allow, in ascending order."""

    candidates: tuple[str, ...]
    pathological: bool
    edition: int
    is_stated: bool = False

    @property
    def value(self) -> str | None:
        """The category, such as `N2b`, or `N2` if only its letter is open; else None."""
        for length in (3, 2):
            if len(names := {name[:length] for name in self.candidates}) == 1:
                return names.pop()
        return None

    @property
    def label(self) -> str:
        """The category or its range, such as `cN2b` or `pN1-N3b`."""
        extent = self.value or f"{self.candidates[0]}-{self.candidates[-1]}"
        return f"{'p' if self.pathological else 'c'}{extent}"

    def __str__(self) -> str:
        origin = "stated" if self.is_stated else "derived"
        return f"{self.label} ({origin}, TNM {self.edition})"


def parse_n_category(text: str) -> str:
    """Parse `text` such as `2b`, `N2b` or `pN2B` as `N2b`, and `cN2b` as `cN2b`.

    Raises `InputError` if it is unknown.
    """
    match = re.fullmatch(r"(?:([cp]?)\s*n)?\s*([0-3][abc]?)", text.strip().casefold())
    if match is None or f"N{match[2]}" not in N_CATEGORIES:
        advice = f"Use one of {', '.join(N_CATEGORIES)}."
        raise InputError(f"Unknown N category {text!r}.", advice=advice)
    return f"{'c' * (match[1] == 'c')}N{match[2]}"


def get_stated_category(clinical: Clinical) -> str | None:
    """Return `clinical.n_category` without its prefix. After surgery, a clinical category
    describes the neck before it, so the result is None.
    """
    if clinical.n_category is None:
        return None
    category = parse_n_category(clinical.n_category)
    if category.startswith("c") and clinical.intent is Intent.POST_OPERATIVE:
        return None
    return category.removeprefix("c")


def derive_n_category(clinical: Clinical) -> NCategory:
    """Return the N category of `clinical`. A stated one narrows it, unless it is contradicted."""
    staged, stated = _enumerate_stagings(clinical), get_stated_category(clinical)
    matching = {name for _, names in staged for name in names if stated and name.startswith(stated)}
    candidates = matching or {names[0] for _, names in staged}
    return NCategory(
        tuple(sorted(candidates)), _is_pathological(clinical), clinical.edition, bool(matching)
    )


def list_allowed_categories(clinical: Clinical) -> list[str]:
    """Return the categories that can be stated for the findings and burdens of `clinical`."""
    names = {name for _, names in _enumerate_stagings(clinical) for name in names}
    return sorted(names | {name[:2] for name in names})


def find_category_contradiction(clinical: Clinical) -> str | None:
    """Return a message if the findings in `clinical` exclude its stated N category, else None."""
    stated = get_stated_category(clinical)
    if stated is None or clinical.findings is None or stated in list_allowed_categories(clinical):
        return None
    if stated == "N0":
        return "The N category is N0, but some levels are positive."
    if not clinical.positive_levels:
        return f"The N category is {stated}, but no level is positive."
    side = clinical.tumour.laterality.side if clinical.tumour else None
    if stated == "N2c" and side and not clinical.get_positive_levels(side.opposite_side):
        other_side = side.opposite_side.name.lower()
        return f"The N category is N2c, but no level is positive on the {other_side}."
    nodes = "; ".join(
        ", ".join(
            [*map(str, sorted(levels)), *clinical.burdens.get(side, Burden()).format_phrases()]
        )
        for side in Side
        if (levels := clinical.get_positive_levels(side))
    )
    derived = derive_n_category(clinical)
    return (
        f"The N category is {stated}, but the nodes ({nodes}) make it {derived.label} "
        f"by TNM {derived.edition}."
    )


def list_possible_extents(
    clinical: Clinical, *, use_category: bool = True
) -> list[Mapping[Side, NodalExtent]]:
    """Return every assignment of an extent to each positive side that `clinical` allows.

    With `use_category`, the stated N category restricts the result, unless it is contradicted.
    """
    staged = _enumerate_stagings(clinical)
    stated = get_stated_category(clinical) if use_category else None
    matching = [
        extents
        for extents, names in staged
        if stated and any(name.startswith(stated) for name in names)
    ]
    return matching or [extents for extents, _ in staged]


type _Stagings = tuple[tuple[Mapping[Side, NodalExtent], tuple[str, ...]], ...]
type _Scheme = Callable[[_Neck], tuple[str, ...]]
"""Returns the derived category, followed by any other that may be stated for the same neck."""


def _is_pathological(clinical: Clinical) -> bool:
    is_nasopharynx = clinical.tumour and clinical.tumour.site.group is SiteGroup.NASOPHARYNX
    return clinical.intent is Intent.POST_OPERATIVE and not is_nasopharynx


def _enumerate_stagings(clinical: Clinical) -> _Stagings:
    counts = clinical.node_counts if clinical.intent is Intent.POST_OPERATIVE else ()
    return _enumerate_cached(
        clinical.tumour,
        tuple(
            (side, levels, clinical.burdens.get(side, Burden()))
            for side in Side
            if (levels := clinical.get_positive_levels(side))
        ),
        tuple((level, count.positive) for level, count in counts if count.positive),
        _is_pathological(clinical),
        clinical.edition,
    )


@lru_cache(maxsize=256)
def _enumerate_cached(
    tumour: Tumour | None,
    sides: tuple[tuple[Side, frozenset[Level], Burden], ...],
    positive_counts: tuple[tuple[Level, int], ...],
    pathological: bool,
    edition: int,
) -> _Stagings:
    if not sides:
        return (({}, ("N0",)),)
    levels = frozenset[Level]().union(*(side_levels for _, side_levels, _ in sides))
    node_sides = {level.side for level in levels if level.side}
    contralateral = len(node_sides) > 1 or any(
        tumour and not tumour.is_ipsilateral(side) for side in node_sides
    )
    stagings = []
    for extents in product(*(_iterate_extents(*each[1:]) for each in sides)):
        extents_by_side = {each[0]: extent for each, extent in zip(sides, extents, strict=True)}
        for node_count in _list_node_counts(sides, extents, dict(positive_counts), levels):
            neck = _Neck(
                node_count,
                max(extent.largest_mm for extent in extents),
                any(extent.extranodal for extent in extents),
                contralateral,
                levels,
                pathological,
                edition,
            )
            stagings += [(extents_by_side, f(neck)) for f in _select_schemes(tumour, edition)]
    return tuple(stagings)


def _iterate_extents(levels: frozenset[Level], burden: Burden) -> Iterator[NodalExtent]:
    """Yield the completions of `burden`. Several `levels` are several nodes, unless it says one."""
    open_counts = (True,) if len(levels) > 1 else (False, True)
    for values in product(
        open_counts if burden.several is None else (burden.several,),
        (N1_MM, N2_MM, MAX_NODE_MM) if burden.largest_mm is None else (burden.largest_mm,),
        (False, True) if burden.extranodal is None else (burden.extranodal,),
    ):
        yield NodalExtent(*values)


def _list_node_counts(
    sides: tuple[tuple[Side, frozenset[Level], Burden], ...],
    extents: tuple[NodalExtent, ...],
    positive_counts: Mapping[Level, int],
    levels: frozenset[Level],
) -> range:
    """Return the possible numbers of positive nodes in the neck, capped at `_MANY_NODES`."""
    if positive_counts:
        minimum = sum(positive_counts.get(level, 1) for level in levels)
        is_exact = levels <= positive_counts.keys()
    else:
        minima = [
            max(2, len(side_levels)) if extent.several else 1
            for (_, side_levels, _), extent in zip(sides, extents, strict=True)
        ]
        # A central tumour has its midline levels on both sides.
        shared_count = sum(len(side_levels) for _, side_levels, _ in sides) - len(levels)
        minimum = max(*minima, sum(minima) - shared_count)
        is_exact = not any(extent.several for extent in extents)
    minimum = min(minimum, _MANY_NODES)
    return range(minimum, (minimum if is_exact else _MANY_NODES) + 1)


def _select_schemes(tumour: Tumour | None, edition: int) -> tuple[_Scheme, ...]:
    if tumour is None:
        return _stage_p16_negative, _stage_p16_positive, _stage_nasopharynx
    if tumour.site.group is SiteGroup.NASOPHARYNX:
        return (_stage_nasopharynx,)
    if tumour.site.code[:3] in ("C07", "C08") and edition == 9:
        return (_stage_salivary,)
    if not tumour.site.is_staged_by_p16 or tumour.p16 is False:
        return (_stage_p16_negative,)
    return (_stage_p16_positive,) if tumour.p16 else (_stage_p16_negative, _stage_p16_positive)


def _stage_p16_negative(neck: _Neck) -> tuple[str, ...]:
    if neck.largest_mm > N2_MM:
        category = "N3a"
    elif neck.contralateral:
        category = "N2c"
    elif neck.node_count > 1:
        category = "N2b"
    else:
        category = "N2a" if neck.largest_mm > N1_MM else "N1"
    if not neck.extranodal:
        return (category,)
    if neck.pathological:
        return ("N2a",) if category == "N1" else ("N3b",)
    return category, "N3b"  # Only clinically overt extension is cN3b; imaging alone is not.


def _stage_p16_positive(neck: _Neck) -> tuple[str, ...]:
    extension_step = int(neck.extranodal and neck.edition == 9)
    if neck.pathological:
        number = (2 if neck.node_count > 4 else 1) + extension_step
        if number == 1 and neck.edition == 9:
            return ("N1a",) if neck.node_count == 1 else ("N1b",)
        return (f"N{number}",)
    number = 3 if neck.largest_mm > N2_MM else 2 if neck.contralateral else 1
    # Edition 9 counts only unequivocal extension, so the lower category may still be stated.
    return f"N{min(3, number + extension_step)}", f"N{number}"


def _stage_nasopharynx(neck: _Neck) -> tuple[str, ...]:
    if neck.largest_mm > N2_MM or any(level.name in _BELOW_CRICOID for level in neck.levels):
        return ("N3",)
    cervical_sides = {level.side for level in neck.levels if level.side and level.name != "VIIa"}
    category = "N2" if len(cervical_sides) > 1 else "N1"
    # Edition 9 counts only extension into muscle, skin or the neurovascular bundle.
    return (category, "N3") if neck.extranodal and neck.edition == 9 else (category,)


def _stage_salivary(neck: _Neck) -> tuple[str, ...]:
    return ("N2",) if neck.extranodal or neck.node_count > 3 else ("N1",)
