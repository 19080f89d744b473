"""Change notification: which parts of a case a listener must read again."""

from collections.abc import Callable
from enum import Flag, auto
from typing import TYPE_CHECKING

from lymphplanner.planning.structures.structure import Role, Structure

if TYPE_CHECKING:
    from lymphplanner.planning.state import CaseState


class Change(Flag):
    """The parts of a case that a state change may have affected."""

    CLINICAL = auto()
    """`clinical` or `suggestion`, which holds the risks and the combinations."""
    SELECTION = auto()
    """The selected levels, their reasons or the residual risk."""
    TARGETS = auto()
    PRESET = auto()
    POLICY = auto()
    STRUCTURES = auto()
    """The set of structures, or any of their attributes."""
    CONTOURS = auto()
    """A mask was added, removed or replaced."""
    COLOURS = auto()
    """A structure's colour."""
    VISIBILITY = auto()
    IMAGES = auto()


class ChangeNotifier:
    """The listeners of one case."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[Change], None]] = []

    def add_listener(self, listener: Callable[[Change], None]) -> Callable[[], None]:
        """Register `listener`, and return a function that unsubscribes it."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def notify_listeners(self, change: Change) -> None:
        """Call each listener with `change`, synchronously and in order of registration."""
        for listener in tuple(self._listeners):
            listener(change)


def compare_states(before: CaseState, after: CaseState) -> Change:
    """Return the flags for everything that differs between `before` and `after`."""
    selection = Change.SELECTION | Change.TARGETS
    change = Change(0)
    for old, new, flags in (
        (before.policy, after.policy, Change.POLICY | Change.CLINICAL | selection),
        (before.clinical, after.clinical, Change.CLINICAL | selection),
        (before.overrides, after.overrides, selection),
        (before.preset, after.preset, Change.PRESET | Change.TARGETS),
        (before.adjustments, after.adjustments, Change.TARGETS),
        (before.structures, after.structures, Change.STRUCTURES),
        (before.segmentation_model, after.segmentation_model, Change.STRUCTURES),
        (before.reviewer, after.reviewer, Change.STRUCTURES),
        (before.secondary_images, after.secondary_images, Change.IMAGES),
    ):
        if old != new:
            change |= flags
    for name in find_changed_structures(before, after):
        change |= _compare_structures(before.structures.get(name), after.structures.get(name))
        if name in after.adjustments.avoided or name in after.adjustments.dose_levels:
            change |= Change.TARGETS
    return change


def find_changed_structures(before: CaseState, after: CaseState) -> set[str]:
    """Return the names of the structures that `after` adds to, removes from or changes in
    `before`."""
    names = {*before.structures, *after.structures}
    return {name for name in names if before.structures.get(name) is not after.structures.get(name)}


def _compare_structures(old: Structure | None, new: Structure | None) -> Change:
    change = Change(0)
    if (
        old is None
        or new is None
        or not (old.mask is new.mask or old.mask.has_same_voxels(new.mask))
    ):
        change |= Change.CONTOURS
    roles = {structure.role for structure in (old, new) if structure}
    if len(roles) > 1 or (change and roles != {Role.OTHER}):
        change |= Change.TARGETS
    if old and new and old.colour_rgb != new.colour_rgb:
        change |= Change.COLOURS
    return change
