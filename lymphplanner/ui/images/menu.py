"""The Images menu, which adds further images and opens their dialogs. These are imported lazily."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QMenu, QWidget

from lymphplanner.errors import InputError, LymphPlannerError
from lymphplanner.imaging.file_names import get_image_suffix
from lymphplanner.imaging.image import Modality
from lymphplanner.progress import Progress
from lymphplanner.ui.dialogs.base import MessageDialog
from lymphplanner.ui.dialogs.file_dialogs import choose_directory, choose_files
from lymphplanner.ui.images.fusion import Fusion
from lymphplanner.ui.images.image_bar import ImageBar
from lymphplanner.ui.images.side_view import SideView
from lymphplanner.ui.jobs import Job
from lymphplanner.ui.notifications import NotificationArea
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.viewer import Viewer
from lymphplanner.ui.widgets import create_action

if TYPE_CHECKING:
    from lymphplanner.dicom.discovery import Inventory, SeriesEntry
    from lymphplanner.dicom.loaded_image import LoadedImage
    from lymphplanner.ui.images.image_dialog import ImageDialog
    from lymphplanner.ui.images.registration_dialog import RegistrationDialog

_FILE_FILTER = "Images (*.zip *.dcm *.nii *.nii.gz *.nrrd);;All files (*)"
_FILE_MODALITIES = {"CT": Modality.CT, "MR": Modality.MR, "PET in SUV": Modality.PET}


class ImagesMenu(QMenu):
    """Also owns `bar`, which the window places above the viewer, and the side-by-side view."""

    def __init__(
        self, window: QWidget, session: Session, viewer: Viewer, notices: NotificationArea
    ) -> None:
        super().__init__("&Images", window)
        self._window, self._session, self._viewer, self._notices = window, session, viewer, notices
        self._jobs: list[Job] = []
        self._dialog: ImageDialog | None = None
        self.fusion = Fusion(session, viewer.state)
        self.side_view = SideView(viewer, self.fusion)
        self.commands = {
            text: create_action(self, text, callback)
            for text, callback in (
                ("Add a PET, MR or CT folder…", self._choose_directory),
                ("Add an image file or zip…", self._choose_file),
                ("Registration…", self._show_registration_dialog),
                ("PET findings…", self._show_pet_dialog),
                ("Find the image…", self._choose_moved_image),
                ("Remove the image", self._remove_image),
            )
        }
        actions = list(self.commands.values())
        self.addActions([*actions[:2], self.addSeparator(), *actions[2:]])
        self.fusion.changed.connect(self._update_actions)
        self.bar = ImageBar(session, self.fusion, {each.text(): each for each in actions[2:5]})
        session.opened.connect(self._cancel_jobs)
        session.inventory_found.connect(self._offer_images)

    def add_path(self, path: Path) -> None:
        """Add the image at `path`, after asking which series or modality if that is ambiguous."""
        if get_image_suffix(path):
            text = (
                "This file names no patient and no modality: make sure that it is this patient's."
            )
            choices = {
                name: partial(self._read_file, path, modality)
                for name, modality in _FILE_MODALITIES.items()
            }
            dialog = MessageDialog(self._window, f"What is {path.name}?", text, choices)
            self._session.opened.connect(dialog.reject)
            dialog.open()
            return
        state = self._session.open_case.state
        used_uids = {image.reference.series_uid for image in state.secondary_images.values()}

        def find_new_series(progress: Progress) -> list[SeriesEntry]:
            from lymphplanner.dicom.loaded_image import find_image_series

            entries = find_image_series(path, progress)
            if new := [e for e in entries if e.uid not in (*used_uids, state.ct.series_uid)]:
                return sorted(new, key=lambda entry: entry.modality == Modality.CT)
            raise InputError("Every image here is already in the case.", path=path)

        self._start_job("Looking for images", find_new_series, self._choose_series)

    def _choose_directory(self) -> None:
        choose_directory(self._window, "Add an image's DICOM folder", "images", self.add_path)

    def _choose_file(self, callback: Callable[[Path], Any] | None = None) -> None:
        handle_path = callback or self.add_path
        choose_files(
            self._window,
            "Add an image",
            "images",
            _FILE_FILTER,
            lambda paths: handle_path(paths[0]),
        )

    def _offer_images(self, inventory: Inventory) -> None:
        ct = self._session.open_case.ct
        if any(
            entry.modality in (Modality.PET, Modality.MR) and entry.patient.id == ct.patient.id
            for entry in inventory.series
        ):
            choices = {"Add…": partial(self.add_path, ct.source)}
            text = "A PET or MR lies beside this CT."
            self._notices.show_notification("images", text, choices, warning=False)

    def _choose_series(self, entries: Sequence[SeriesEntry]) -> None:
        from lymphplanner.ui.images.series_dialog import ImageSeriesDialog

        if len(entries) == 1:
            self._read_series(entries, entries[0])
        else:
            read = partial(self._read_series, entries)
            ImageSeriesDialog(self._session, self._window, entries, read).open()

    def _read_series(self, entries: Sequence[SeriesEntry], entry: SeriesEntry) -> None:
        from lymphplanner.planning.images.lookup import read_with_own_ct

        task = partial(read_with_own_ct, self._session.open_case.state, entry, entries)
        self._start_job("Reading the image", task, self._add_images)

    def _read_file(self, path: Path, modality: Modality) -> None:
        def read_file(progress: Progress) -> list[LoadedImage]:
            from lymphplanner.dicom.loaded_image import load_image

            return [load_image(path, progress=progress, modality=modality)]

        self._start_job("Reading the image", read_file, self._add_images)

    def _add_images(self, images: Sequence[LoadedImage]) -> None:
        case = self._session.open_case
        try:
            with case.one_step("Add image"):
                names = [case.images.add_image(loaded) for loaded in images]
        except LymphPlannerError as error:
            self._session.jobs.failed.emit(error)
            return
        self._notices.remove_notification("images")
        if warnings := [
            f"{name}: {' '.join(loaded.warnings)}"
            for name, loaded in zip(names, images, strict=True)
            if loaded.warnings
        ]:
            self._notices.show_notification("images", " ".join(warnings))
        self.fusion.select_image(names[-1])
        if self.fusion.registration is None:
            self._show_registration_dialog().register_image()

    def _show_registration_dialog(self) -> RegistrationDialog:
        from lymphplanner.ui.images.registration_dialog import RegistrationDialog

        dialog = RegistrationDialog(self._session, self._window, self._selected_name)
        self._show_dialog(dialog)
        return dialog

    def _show_pet_dialog(self) -> None:
        from lymphplanner.ui.images.pet_dialog import PetDialog

        name, state = self._selected_name, self._viewer.state
        self._show_dialog(PetDialog(self._session, self._window, name, state))

    def _show_dialog(self, dialog: ImageDialog) -> None:
        if self._dialog is not None and not self._dialog.is_closed:
            self._dialog.reject()
        self._dialog = dialog
        dialog.finished.connect(lambda: setattr(self, "_dialog", None))
        dialog.show_beside_views()

    def _choose_moved_image(self) -> None:
        from lymphplanner.planning.images.lookup import find_image

        name = self._selected_name
        reference = self._session.open_case.state.secondary_images[name].reference

        def restore_image(loaded: LoadedImage) -> None:
            self._session.run_command(lambda case: case.images.restore_image(name, loaded))

        def search_path(path: Path) -> None:
            self._start_job(
                "Reading the image", partial(find_image, reference, [path]), restore_image
            )

        if Path(reference.path).suffix.lower() == ".zip":
            self._choose_file(search_path)
        else:
            choose_directory(self._window, f"Where is {name}?", "images", search_path)

    def _remove_image(self) -> None:
        self._session.run_command(lambda case: case.images.remove_image(self._selected_name))

    @property
    def _selected_name(self) -> str:
        return self.fusion.name or ""

    def _start_job[Result](
        self, title: str, task: Callable[[Progress], Result], on_success: Callable[[Result], Any]
    ) -> None:
        self._jobs.append(self._session.jobs.start_job(title, task, on_success))

    def _cancel_jobs(self) -> None:
        self._session.jobs.cancel_jobs(*self._jobs)
        self._jobs.clear()

    def _update_actions(self) -> None:
        has_case, image = self._session.case is not None, self.fusion.image
        is_selected = self.fusion.name is not None
        is_pet = image is not None and image.modality is Modality.PET
        states = (
            has_case,
            has_case,
            image is not None,
            is_pet,
            is_selected and not image,
            is_selected,
        )
        for action, is_enabled in zip(self.commands.values(), states, strict=True):
            action.setEnabled(is_enabled)
