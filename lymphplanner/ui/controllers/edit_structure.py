"""Commands on the active structure."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QColorDialog, QWidget

from lymphplanner.errors import LymphPlannerError
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.editing import slices
from lymphplanner.ui.dialogs.structures import RenameDialog
from lymphplanner.ui.editable_mask import get_editable_mask
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.geometry import Plane
from lymphplanner.ui.viewer.state import ViewState

if TYPE_CHECKING:
    from lymphplanner.planning.structures.structure import Role


class EditController:
    """Applies editing commands to the active structure. `parent` owns the dialogs it opens."""

    def __init__(self, parent: QWidget, session: Session, state: ViewState) -> None:
        self._parent, self._session, self._state = parent, session, state

    def _run_on_active_structure(self, command: Callable[..., object]) -> None:
        self._session.run_command(lambda case: command(case, self._session.active_name))

    def _edit_current_slice(self, label: str, edit: Callable[[Mask, int], Mask]) -> bool:
        structure, slice_index = (
            get_editable_mask(self._session),
            self._state.crosshair_index[0],
        )
        return structure is not None and self._session.run_command(
            lambda case: case.replace_masks(
                {structure.name: edit(structure.mask, slice_index)}, label
            )
        )

    def _edit_in_background(self, label: str, edit: Callable[[Mask], Mask]) -> None:
        """Apply `edit` to the active mask in a worker thread, as one undo step named `label`."""
        session, case = self._session, self._session.open_case
        if (structure := get_editable_mask(session)) is None:
            return

        def on_success(mask: Mask) -> None:
            if session.case is case and structure.is_current(session):
                case.replace_masks({structure.name: mask}, label)
                change = f"{structure.mask.volume_cc:.1f} to {mask.volume_cc:.1f} cc"
                session.show_message(f"{label}: {structure.title} went from {change}.")
            elif session.case is case:
                session.show_message(
                    f"{label} was not applied: the structure had changed.", is_warning=True
                )

        def on_error(error: Exception) -> None:
            if isinstance(error, LymphPlannerError):
                session.show_message(str(error), is_warning=True)
            else:
                session.jobs.report_error(error)

        session.jobs.start_job(label, lambda _: edit(structure.mask), on_success, on_error=on_error)

    def copy_slice(self, slice_offset: int) -> None:
        if self._edit_current_slice(
            "Copy a slice", lambda mask, index: slices.copy_slice(mask, index, index + slice_offset)
        ):
            self._state.step_crosshair(Plane.AXIAL, slice_offset)

    def clear_slice(self) -> None:
        self._edit_current_slice("Clear a slice", slices.clear_slice)

    def copy_structure(self) -> None:
        from lymphplanner.ui.dialogs.derive_structure import CopyDialog

        CopyDialog(self._session, self._parent).open()

    def apply_margin(self) -> None:
        from lymphplanner.ui.dialogs.derive_structure import MarginDialog

        MarginDialog(self._session, self._parent).open()

    def combine_structures(self) -> None:
        from lymphplanner.ui.dialogs.derive_structure import CombineDialog

        CombineDialog(self._session, self._parent).open()

    def rename_structure(self) -> None:
        RenameDialog(self._session, self._parent).open()

    def toggle_avoided(self) -> None:
        self._run_on_active_structure(
            lambda case, name: case.set_avoided(name, name not in case.state.adjustments.avoided)
        )

    def reset_structure(self) -> None:
        self._run_on_active_structure(lambda case, name: case.reset_structure(name))

    def split_structure(self) -> None:
        self._session.split_structure(self._session.active_name or "")

    def remove_structure(self) -> None:
        self._run_on_active_structure(lambda case, name: case.remove_structure(name))
        self._session.activate_structure(None)

    def toggle_reviewed(self) -> None:
        self._run_on_active_structure(
            lambda case, name: case.set_reviewed(name, not case.structures[name].reviewed)
        )

    def toggle_exported(self) -> None:
        self._run_on_active_structure(
            lambda case, name: case.set_exported(name, not case.structures[name].exported)
        )

    def choose_colour(self) -> None:
        structure = self._session.active_structure
        if structure is not None:
            case, dialog = (
                self._session.open_case,
                QColorDialog(QColor(*structure.colour_rgb), self._parent),
            )
            dialog.colorSelected.connect(
                lambda colour: case.editor.set_colour(structure.name, colour.getRgb()[:3])
            )
            dialog.finished.connect(dialog.deleteLater)
            dialog.open()

    def interpolate_slices(self) -> None:
        self._edit_in_background("Interpolate", slices.interpolate_slices)

    def smooth_structure(self) -> None:
        self._edit_in_background("Smooth", slices.smooth_slices)

    def set_role(self, role: Role) -> None:
        self._run_on_active_structure(lambda case, name: case.set_role(name, role))
