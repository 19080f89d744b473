"""The dialog that selects the series to add to a case."""

from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QWidget

from lymphplanner.dicom.discovery import SeriesEntry
from lymphplanner.imaging.image import Modality
from lymphplanner.planning.secondary_image import MODALITY_NAMES
from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.formatting import format_date, format_patient
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import create_label, create_wrapping_list


class ImageSeriesDialog(CaseDialog):
    def __init__(
        self,
        session: Session,
        parent: QWidget,
        entries: Sequence[SeriesEntry],
        callback: Callable[[SeriesEntry], None],
    ) -> None:
        super().__init__(session, parent, "Add an image", 560, 400)
        self._entries, self._on_selected = entries, callback
        self.list = create_wrapping_list(0)
        self.list.addItems(
            [
                f"{MODALITY_NAMES[Modality(entry.modality)]}  ·  "
                f"{entry.description or 'No description'}  ·  {format_date(entry.study_date)}\n"
                f"{format_patient(entry.patient)}, images: {entry.slice_count}"
                for entry in entries
            ]
        )
        self.list.setCurrentRow(0)
        self.list.itemDoubleClicked.connect(lambda: self._add_selected_series())
        heading = create_label("Which series should be added?", "heading")
        self.create_layout(heading, self.list, buttons={"Add": self._add_selected_series})

    def _add_selected_series(self) -> None:
        entry = self._entries[self.list.currentRow()]
        self.accept()
        self._on_selected(entry)
