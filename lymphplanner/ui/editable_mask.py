"""The active structure or target, as the input of an editing tool."""

from dataclasses import dataclass

from lymphplanner.imaging.mask import Mask
from lymphplanner.ui.formatting import format_structure_title
from lymphplanner.ui.session import Session


@dataclass(frozen=True)
class EditableMask:
    """The `mask` that the structure or target `name` had when an edit began."""

    name: str
    mask: Mask
    title: str

    def is_current(self, session: Session) -> bool:
        """Return whether `name` still has `mask`. An undo during the edit can replace it."""
        mask = _find_current_mask(session, self.name)
        return mask is not None and (mask is self.mask or mask.has_same_voxels(self.mask))


def get_editable_mask(session: Session) -> EditableMask | None:
    """Return the active mask and make it visible, or show a warning and return None."""
    name, structure = session.active_name or "", session.active_structure
    if (mask := _find_current_mask(session, name)) is None:
        reason = "First choose a structure in the list on the left."
    elif structure and structure.read_only:
        reason = f"{name} was imported, so it is read-only. Structure > Copy gives one to edit."
    else:
        session.set_visible(name, True)
        return EditableMask(name, mask, format_structure_title(structure) if structure else name)
    session.show_message(reason, is_warning=True)
    return None


def _find_current_mask(session: Session, name: str) -> Mask | None:
    """Read the case itself, because `session.derived` can lag behind the last edit."""
    snapshot = session.open_case.snapshot()
    found = snapshot.find_target(name) or snapshot.structures.get(name)
    return found.mask if found else None
