"""The CTVs under review, and their dose levels."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from lymphplanner.dicom.roi import RoiKind
from lymphplanner.errors import InputError
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.planning.structures.structure import Role, Structure

MAX_PRESCRIPTION_GY = 100
_NAMED_DOSE_RANGE_GY = (20, 90)
"""A smaller number in a name is an ordinal, a level or a margin."""
_MIN_PTV_OVERLAP = 0.9
_EXCLUDED_NAME_PATTERN = re.compile(r"old|opt|ring|prv|test|copy|not.?use|[-\s_]ptv")


@dataclass(frozen=True, eq=False)
class ReviewedCtv:
    name: str
    mask: Mask
    dose_gy: float | None
    """The prescribed dose; None if it is unknown."""


def parse_named_dose_gy(name: str) -> float | None:
    """Return the dose in `name`, in Gy or cGy: `CTV56`, `CTV 59,4 Gy` and `CTVn_5400` have one."""
    low_gy, high_gy = _NAMED_DOSE_RANGE_GY
    name = re.sub(r"(?i)(?<=\d\d)(?:p|gy|_)(?=\d(?:gy)?$)(?<!\d{3}.)", ".", name.strip())
    for text in re.findall(r"(?i)(?<![\d.,])\d+(?:[.,]\d+)?(?!\d|\s*(?:mm|fx|fr|#))", name):
        number = float(text.replace(",", "."))
        for dose_gy in (number, number / 100 if number >= 3000 else 0):
            if low_gy <= dose_gy <= high_gy:
                return dose_gy
    return None


def propose_ctvs(snapshot: CaseSnapshot) -> dict[str, float | None]:
    """Return the structures of `snapshot` that are named or typed as CTVs, with their doses."""
    return {
        name: propose_dose_gy(snapshot, name)
        for name, structure in snapshot.structures.items()
        if _is_ctv(structure)
    }


def propose_dose_gy(snapshot: CaseSnapshot, name: str) -> float | None:
    """Return the dose in `name`, else the highest of a PTV that encloses the structure `name`,
    else the preset's for `High`, `Mid` or `Low`, else None.
    """
    if dose_gy := parse_named_dose_gy(name):
        return dose_gy
    mask = _get_mask(snapshot, name)
    enclosing_gy = [
        dose_gy
        for ptv, dose_gy in list_named_ptvs(snapshot)
        if (mask & ptv.mask).volume_cc >= _MIN_PTV_OVERLAP * mask.volume_cc
    ]
    doses_gy = snapshot.preset.nodal_doses_gy
    by_word = {"high": doses_gy[0], "mid": doses_gy[len(doses_gy) // 2], "low": doses_gy[-1]}
    words = re.findall(r"[a-z]+", name.casefold().replace("ctv", " "))
    return max(enclosing_gy, default=next((by_word[w] for w in words if w in by_word), None))


def list_named_ptvs(snapshot: CaseSnapshot) -> list[tuple[Structure, float]]:
    """Return each structure of `snapshot` that is named only as a PTV and a dose, with the dose."""
    return [
        (structure, dose_gy)
        for name, structure in snapshot.structures.items()
        if re.fullmatch(r"(?i)ptv[pn]?[\d\s_.,-]+(c?gy)?", name.strip())
        and (dose_gy := parse_named_dose_gy(name))
    ]


def resolve_ctvs(
    snapshot: CaseSnapshot, doses_gy: Mapping[str, float | None] | None
) -> tuple[ReviewedCtv, ...]:
    """Return the CTVs that `doses_gy` names in any letter case, by default those proposed.

    A dose of None is proposed. Raises `InputError` for no CTV, or an invalid name or dose.
    """
    doses_gy = propose_ctvs(snapshot) if doses_gy is None else doses_gy
    if not doses_gy:
        names = ", ".join(name for name, each in snapshot.structures.items() if each.imported)
        advice = f"Name the CTVs among: {names}." if names else "Import a structure set."
        raise InputError("There is no CTV to review.", advice=advice)
    names_by_key = {name.strip().casefold(): name for name in snapshot.structures}
    ctvs = {}
    for requested_name, dose_gy in doses_gy.items():
        name = names_by_key.get(requested_name.strip().casefold(), requested_name)
        if (mask := _get_mask(snapshot, name)).is_empty:
            raise InputError(f"{name} covers no voxel of the CT.")
        if dose_gy is not None and not 0 < dose_gy <= MAX_PRESCRIPTION_GY:
            cause = f"The dose of {name} is {dose_gy:g}; expected 0 to {MAX_PRESCRIPTION_GY} Gy."
            raise InputError(cause)
        ctvs[name] = ReviewedCtv(name, mask, dose_gy or propose_dose_gy(snapshot, name))
    return tuple(sorted(ctvs.values(), key=lambda ctv: -(ctv.dose_gy or 0)))


def _get_mask(snapshot: CaseSnapshot, name: str) -> Mask:
    """Unlike `CaseSnapshot.get_mask`, prefer an imported ROI to a target of the same name."""
    structure = snapshot.structures.get(name)
    return structure.mask if structure else snapshot.get_mask(name)


def _is_ctv(structure: Structure) -> bool:
    name = structure.name.strip().casefold()
    kind = structure.imported.kind if structure.imported else RoiKind.OTHER
    if structure.mask.is_empty or structure.role in (Role.NODAL_GTV, Role.PRIMARY_GTV):
        return False
    if structure.role in (Role.PRIMARY_CTV, Role.BED):
        return True
    is_auxiliary = name.startswith(("z", "ptv", "gtv")) or _EXCLUDED_NAME_PATTERN.search(name)
    if is_auxiliary or kind is RoiKind.PTV or re.search(r"\d\s*mm|\+\s*\d", name):
        return False
    return name.startswith("ctv") or kind is RoiKind.CTV
