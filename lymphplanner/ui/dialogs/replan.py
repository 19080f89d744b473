"""The dialog in which the user inspects and accepts a replan's registration."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QWidget

from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.case import Case
from lymphplanner.planning.replan.changes import CHANGE_HEADERS, list_replan_notes
from lymphplanner.registration.resampling import resample_image
from lymphplanner.registration.transforms import RigidTransform
from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.layouts import STRETCH, create_column, create_row
from lymphplanner.ui.session import Session
from lymphplanner.ui.tables import create_table
from lymphplanner.ui.widgets import create_check_box, create_label
from lymphplanner.workflows.replan import Replan

_SIZE_PX, _PIXEL_MM = 250, 1.0
_WINDOW_HU = -250, 500
_CAPTIONS = "Sagittal, anterior at left", "Coronal, right at left", "Axial, right at left"


@dataclass(frozen=True, eq=False)
class ReplanPreview:
    replan: Replan
    overlays_rgb: list[NDArray[np.uint8]]
    """One for each of `_CAPTIONS`."""
    rows: list[tuple[str, ...]]


def build_preview(replan: Replan) -> ReplanPreview:
    """Render three planes through the centre of the levels, and the table's rows. Thread-safe."""
    draft = replan.draft
    bounds = Mask.from_union(draft.grid, draft.level_masks.values()).compute_bounds_lps()
    overlays = []
    for axis, size in enumerate(np.where(np.eye(3), 1, _SIZE_PX)):
        grid = Grid.from_centre(np.mean(bounds, axis=0), [_PIXEL_MM] * 3, size)
        new, old = (
            np.interp(resample_image(image, transform, grid).values.squeeze(), _WINDOW_HU, (0, 255))
            for image, transform in (
                (draft.volume, RigidTransform.make_identity()),
                (replan.previous.volume, replan.registration.transform),
            )
        )
        pixels = np.stack([old, new, old], axis=-1).astype(np.uint8)
        overlays.append(pixels if axis == 2 else pixels[::-1])
    return ReplanPreview(replan, overlays, [change.format_cells() for change in replan.changes])


class ReplanDialog(CaseDialog):
    """Shows `preview`, and passes the new case to `on_accepted`."""

    def __init__(
        self,
        session: Session,
        parent: QWidget,
        preview: ReplanPreview,
        on_accepted: Callable[[Case], None],
    ) -> None:
        super().__init__(session, parent, "Replan", 820, 690)
        self._replan, self._on_accepted = preview.replan, on_accepted
        record, is_poor = self._replan.draft.state.replan, self._replan.registration.quality.is_poor
        assert record is not None
        self.table = create_table(CHANGE_HEADERS, preview.rows)
        self.notes = create_label(" ".join(list_replan_notes(record)), wrap=True)
        self.warnings = create_label(" ".join(record.warnings), "danger", wrap=True)
        self.allow_poor = create_check_box("Use this poor registration; the report will say so")
        planes = map(_create_plane, preview.overlays_rgb, _CAPTIONS, strict=True)
        legend = "Grey where the CTs agree. Green: the new CT. Magenta: the earlier CT, deformed."
        self.create_layout(
            create_label("Do the two CTs match?", "heading"),
            create_row(*(create_column(*plane, spacing=2) for plane in planes), STRETCH),
            create_label(legend, "small"),
            self.notes,
            self.warnings,
            self.table,
            self.allow_poor,
            buttons={"Accept the registration": self._accept_registration},
        )
        self.warnings.setVisible(bool(record.warnings))
        self.allow_poor.setVisible(is_poor)
        button = self.buttons["Accept the registration"]
        button.setEnabled(not is_poor)
        self.allow_poor.toggled.connect(button.setEnabled)

    def _accept_registration(self) -> None:
        case = self._replan.accept_registration(allow_poor=self.allow_poor.isChecked())
        self.accept()
        self._on_accepted(case)


def _create_plane(pixels: NDArray[np.uint8], caption: str) -> tuple[QWidget, QWidget]:
    data = pixels.tobytes()
    image = QImage(data, _SIZE_PX, _SIZE_PX, 3 * _SIZE_PX, QImage.Format.Format_RGB888)
    label = create_label()
    label.setPixmap(QPixmap.fromImage(image.copy()))
    label.setAlignment(Qt.AlignmentFlag.AlignTop)
    return label, create_label(caption, "small")
