"""Structure names: uniqueness, and the role that a name implies."""

import re
from collections.abc import Iterable

from lymphplanner.planning.structures.structure import Role

DERIVED_ROI_PATTERN = re.compile(r"[+&]|\d\s*mm")
_DATE_OR_VERSION_PATTERN = re.compile(
    r"\d{5}|(?<!\d)(199|20[0-4])\d(?!\d)|\d+[./-]\d+[./-]\d+|(?<![a-z])v\d"
)
_QUALIFIERS = (
    r"( ([lr]t?|left|right|bilat(eral)?|ipsi|contra|neck|ln|nodes?|rp|level|lvl?"
    r"|(i{1,3}|i?[vx]|vi{1,3})[abc]?|[abc]|ct|pet|pt|mri?|c?gy|high|mid|low))*"
)
"""The words that may follow a role: a side, a level, a modality or a dose."""
_ROLE_PATTERNS = {
    Role.NODAL_GTV: r"gtv ?(n[lr]?|ln|nd|nodes?|nodal)|gtv [lr] (n|ln|nodes?)",
    Role.PRIMARY_GTV: r"gtv ?(p|t|prim|primary|tumou?r)",
    Role.PRIMARY_CTV: r"ctv ?(p|t|prim|primary|tumou?r)",
    Role.BED: r"ctv ?sb|(tumou?r|surgical|ctv) ?bed",
}


def infer_role(name: str) -> Role:
    """Infer a role from the ROI `name`, only if every word of it is recognised.

    A bare `GTV`, a union, a margin, a date, a version and any other word, such as `old` in any
    language, give `Role.OTHER`.
    """
    name = name.casefold()
    if DERIVED_ROI_PATTERN.search(name) or _DATE_OR_VERSION_PATTERN.search(name):
        return Role.OTHER
    words = " ".join(re.findall(r"[^\d\s_.,^#~()/-]+", name))
    for role, pattern in _ROLE_PATTERNS.items():
        if re.fullmatch(f"({pattern}){_QUALIFIERS}", words):
            return role
    return Role.OTHER


def is_gtv_name(name: str) -> bool:
    """Return whether `name` denotes a current GTV: a primary, a nodal or an unspecified one."""
    specified_name = re.sub(r"(?i)^\s*gtv([\s_-]*(total|all|combined))?", "GTVp ", name)
    roles = {infer_role(name), infer_role(specified_name)}
    return not roles.isdisjoint((Role.PRIMARY_GTV, Role.NODAL_GTV))


def make_unique_name(requested: str, existing_names: Iterable[str]) -> str:
    """Return `requested`, with a TG-263 note such as `^2` if it is in `existing_names` (ignoring
    case).

    A suffixed name is truncated to 16 characters from the start, which preserves its side.
    """
    used = {name.casefold() for name in existing_names}
    numbered = (f"{requested}^{number}"[-16:].strip() for number in range(2, len(used) + 2))
    return next(name for name in (requested, *numbered) if name.casefold() not in used)
