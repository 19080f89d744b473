"""Model class names: `background`, an ROI name, or several ROI names joined by `+`."""

from collections.abc import Iterable

from lymphplanner.anatomy.levels import ALL_LEVELS, Level, Side
from lymphplanner.anatomy.organs import ORGAN_BY_NAME, ORGANS, Organ, mirror_roi_name

BACKGROUND = "background"
_KNOWN_ROI_NAMES = {*(level.roi_name for level in ALL_LEVELS), *ORGAN_BY_NAME}


def split_class_name(name: str) -> tuple[str, ...]:
    """Return the ROI names of the known levels and organs in the class `name`."""
    return tuple(part for part in name.split("+") if part in _KNOWN_ROI_NAMES)


def list_roi_names(classes: Iterable[str]) -> set[str]:
    """Return the ROI names of the known levels and organs in the class names `classes`."""
    return {part for name in classes for part in split_class_name(name)}


def list_levels(classes: Iterable[str]) -> tuple[Level, ...]:
    """Return the levels that occur in the class names `classes`, in anatomical order."""
    names = list_roi_names(classes)
    return tuple(level for level in ALL_LEVELS if level.roi_name in names)


def list_organs(classes: Iterable[str]) -> tuple[Organ, ...]:
    """Return the catalogue's organs that occur in the class names `classes`."""
    names = list_roi_names(classes)
    return tuple(organ for organ in ORGANS if organ.roi_name in names)


def get_class_side(name: str) -> Side | None:
    """Return the side of the class `name`, or None unless all its structures are on one side."""
    suffixes = {part[-2:] for part in split_class_name(name)}
    return next((side for side in Side if suffixes == {f"_{side.value}"}), None)


def rename_to_side(side: Side, name: str) -> tuple[str, ...]:
    """Return the ROI names in the class `name`, with paired structures renamed to `side`."""
    parts = (
        mirror_roi_name(p) if get_class_side(p) is side.opposite_side else p
        for p in split_class_name(name)
    )
    return tuple(dict.fromkeys(parts))


def mirror_class_name(name: str) -> str:
    return "+".join(map(mirror_roi_name, name.split("+")))


def format_class_name(name: str) -> str:
    """Format the class `name` for display, such as `L-Va+L-Vb`."""
    levels = {level.roi_name: str(level) for level in ALL_LEVELS}
    return "+".join(levels.get(part, part) for part in name.split("+"))
