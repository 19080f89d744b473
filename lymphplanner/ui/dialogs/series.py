"""The dialog that selects one of several DICOM series."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QImage, QPixmap
from PySide6.QtWidgets import QListWidgetItem, QWidget

from lymphplanner.progress import Progress
from lymphplanner.ui import theme
from lymphplanner.ui.dialogs.base import Dialog
from lymphplanner.ui.formatting import format_date, format_patient
from lymphplanner.ui.jobs import JobManager
from lymphplanner.ui.widgets import create_colour_icon, create_label, create_wrapping_list

if TYPE_CHECKING:
    from lymphplanner.dicom.discovery import Inventory, SeriesEntry

_THUMBNAIL_PX = 96


class SeriesDialog(Dialog):
    def __init__(
        self,
        parent: QWidget,
        jobs: JobManager,
        inventory: Inventory,
        callback: Callable[[SeriesEntry], None],
    ) -> None:
        height = min(150 + (_THUMBNAIL_PX + 8) * len(inventory.series), 640)
        super().__init__(parent, "Choose a series", 680, height)
        self._entries, self._on_selected = inventory.series, callback
        self.list = create_wrapping_list(_THUMBNAIL_PX)
        blank = create_colour_icon(QColor(theme.CANVAS), _THUMBNAIL_PX)
        for entry in self._entries:
            item = QListWidgetItem(blank, _format_series(entry, inventory), self.list)
            if not entry.is_usable:
                item.setFlags(Qt.ItemFlag.ItemIsEnabled)
                item.setForeground(QColor(theme.MUTED))
        patients, skipped = (
            len({format_patient(entry.patient) for entry in self._entries}),
            len(inventory.skipped),
        )
        heading = "Which series is the planning CT?"
        heading += f" They are of {patients} patients." * (patients > 1)
        skipped_label = create_label(
            f"Files that belong to no series: {skipped}." if skipped else "", "small"
        )
        self.create_layout(
            create_label(heading, "heading"),
            self.list,
            skipped_label,
            buttons={"Open": self._open_selected_series},
        )
        self.buttons["Open"].setEnabled(False)
        self.list.itemSelectionChanged.connect(self._update_buttons)
        self.list.itemDoubleClicked.connect(self._open_selected_series)
        job = jobs.start_job("", partial(self._load_thumbnails, jobs))
        self.finished.connect(lambda: jobs.cancel_jobs(job))

    def _load_thumbnails(self, jobs: JobManager, progress: Progress) -> None:
        from lymphplanner.dicom.thumbnails import render_thumbnail

        for index, entry in enumerate(self._entries):
            progress(0, "")
            if (pixels := render_thumbnail(entry, 2 * _THUMBNAIL_PX)) is not None:
                jobs.post_callback(partial(self._show_thumbnail, index, pixels))

    def _show_thumbnail(self, index: int, grey: np.ndarray) -> None:
        if not self.is_closed:
            height, width = grey.shape
            image = QImage(grey.tobytes(), width, height, width, QImage.Format.Format_Grayscale8)
            thumbnail_icon = QIcon(pixmap := QPixmap.fromImage(image.copy()))
            thumbnail_icon.addPixmap(pixmap, QIcon.Mode.Selected)
            self.list.item(index).setIcon(thumbnail_icon)

    def _update_buttons(self) -> None:
        self.buttons["Open"].setEnabled(bool(self.list.selectedItems()))

    def _open_selected_series(self) -> None:
        for item in self.list.selectedItems():
            entry = self._entries[self.list.row(item)]
            self.accept()
            self._on_selected(entry)


def _format_series(entry: SeriesEntry, inventory: Inventory) -> str:
    details = [entry.modality, f"{entry.slice_count} slice{'s' * (entry.slice_count != 1)}"]
    if entry.stack:
        dz, _, dx = entry.stack.grid.spacing_zyx_mm
        details.append(f"{dz:.3g} mm apart, {dx:.2f} mm pixels")
    structure_sets = inventory.find_structure_sets(entry.frame_of_reference_uid)
    if any(
        entry.uid.partition("#")[0] in structure_set.referenced_series_uids
        for structure_set in structure_sets
    ):
        details.append("has a structure set")
    problem = (
        [f"Cannot be opened: {entry.error_message}"] if entry.error_message else entry.warnings
    )
    title = f"{entry.description or 'No description'}  ·  {format_date(entry.study_date)}"
    return "\n".join(
        [format_patient(entry.patient), title, ", ".join(filter(None, details)), *problem]
    )
