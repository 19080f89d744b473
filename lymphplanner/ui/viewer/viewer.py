"""The widget that arranges the three slice views and synchronises them with the session."""

import numpy as np
from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QSplitter

from lymphplanner.imaging.grid import BoundingBox
from lymphplanner.imaging.image import Unit
from lymphplanner.imaging.mask import Mask, compute_enclosing_box
from lymphplanner.ui import theme
from lymphplanner.ui.formatting import format_level_status
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.geometry import Plane, PointLps, find_nearest_voxel, get_voxel_centre
from lymphplanner.ui.viewer.image_layers import ImageLayer
from lymphplanner.ui.viewer.outline_layers import (
    APPEARANCE_CHANGES,
    OutlineBuilder,
    build_outline_layers,
)
from lymphplanner.ui.viewer.slice_view import SliceView
from lymphplanner.ui.viewer.state import ViewState
from lymphplanner.ui.widgets import create_label

_MESSAGE_MS = 5000
_FRAME_PADDING = {Plane.AXIAL: 0.07, Plane.CORONAL: 0.04, Plane.SAGITTAL: 0.12}


class Viewer(QSplitter):
    readout = Signal(str)
    """The level and the voxel value under the cursor, as text."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._by_risk, self._outlines_visible, self._has_zoomed_to_neck = True, True, False
        self._build_outline_layers: OutlineBuilder = build_outline_layers
        self.state = ViewState(self)
        self._initial_crosshair_lps = self.state.crosshair_lps
        self.views = {plane: SliceView(plane, self.state) for plane in Plane}
        self.axial = self.views[Plane.AXIAL]
        side_splitter = QSplitter(Qt.Orientation.Vertical)
        side_splitter.addWidget(self.views[Plane.CORONAL])
        side_splitter.addWidget(self.views[Plane.SAGITTAL])
        self.addWidget(self.axial)
        self.addWidget(side_splitter)
        for splitter, sizes in ((self, [6400, 3600]), (side_splitter, [5000, 5000])):
            splitter.setHandleWidth(3)
            splitter.setSizes(sizes)

        self.message = create_label(wrap=True)
        self.message.setParent(self.axial)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.message.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.message.hide()
        self._message_timer = QTimer(self, singleShot=True, interval=_MESSAGE_MS)
        self._message_timer.timeout.connect(self.message.hide)

        session.opened.connect(self._load_images)
        session.subscribe_to_changes(self, APPEARANCE_CHANGES, self._update_outlines)
        session.active_changed.connect(self._update_outlines)
        session.derived_changed.connect(self._update_outlines)
        session.message_posted.connect(self._show_message)
        session.reveal_requested.connect(self._reveal_mask)
        session.slice_requested.connect(self._reveal_if_absent)
        self.state.hovered.connect(self._update_readout)

    def set_colour_by_risk(self, by_risk: bool) -> None:
        self._by_risk = by_risk
        self._update_outlines()

    def set_outline_builder(self, builder: OutlineBuilder) -> None:
        """Draw the outlines that `builder` returns, now and after each change."""
        self._build_outline_layers = builder
        self._update_outlines()

    def show_outlines(self, visible: bool) -> None:
        self._outlines_visible = visible
        self._update_outlines()

    def zoom_to_fit(self, *, whole: bool = False) -> None:
        """Zoom each view to the levels' bounding box, or to the whole grid if `whole` is true."""
        neck_box = None if whole else self._compute_neck_box()
        for plane, view in self.views.items():
            padding = _FRAME_PADDING[plane] if neck_box else 0
            view.zoom_to_box(neck_box or self._session.open_case.grid.full_box, padding)

    def _compute_neck_box(self) -> BoundingBox | None:
        masks = self._session.open_case.level_masks.values()
        boxes = [mask.box for mask in masks if not mask.is_empty]
        return compute_enclosing_box(boxes) if boxes else None

    def _load_images(self) -> None:
        case, self._has_zoomed_to_neck = self._session.case, False
        self.message.hide()
        self.readout.emit("")
        self.state.gaps_z_mm = case.ct.gaps_z_mm if case else ()
        self.state.set_image_layers(
            [ImageLayer(case.ct.volume, self.state.window_level)] if case else []
        )
        self._initial_crosshair_lps = self.state.crosshair_lps

    def _update_outlines(self) -> None:
        if (case := self._session.case) is None:
            return
        layers, legend = self._build_outline_layers(self._session, by_risk=self._by_risk)
        self.state.set_outline_layers(*((layers, legend) if self._outlines_visible else ((), None)))
        if case.state.segmentation_model and not self._has_zoomed_to_neck:
            self._has_zoomed_to_neck = True
            if not any(view.moved_by_user for view in self.views.values()):
                self.zoom_to_fit()
            largest = max(case.level_masks.values(), key=lambda mask: mask.volume_cc, default=None)
            if (
                self.state.crosshair_lps == self._initial_crosshair_lps
                and largest
                and not largest.is_empty
            ):
                self.state.set_crosshair(_find_nearest_voxel_lps(largest, largest.centroid_lps))

    def _reveal_if_absent(self, mask: Mask) -> None:
        if not mask.is_empty and not mask.box[0].start <= self.axial.slice_index < mask.box[0].stop:
            self._reveal_mask(mask)

    def _reveal_mask(self, mask: Mask) -> None:
        """Move the crosshair into `mask`, keeping the axial slice if it intersects the mask's
        box.
        """
        target = mask.centroid_lps.copy()
        slice_index = self.state.crosshair_index[0]
        if mask.box[0].start <= slice_index < mask.box[0].stop:
            target[2] = mask.grid.z_mm[slice_index]
        self.state.set_crosshair(_find_nearest_voxel_lps(mask, target))

    def _update_readout(self, point: PointLps | None) -> None:
        case, text = self._session.case, ""
        if case is not None and point is not None:
            index = find_nearest_voxel(case.grid, point)
            if all(
                0 <= position < size
                for position, size in zip(index, case.grid.shape_zyx, strict=True)
            ):
                level = case.snapshot().find_level_at(index)
                level_text = f"{format_level_status(case, level)}     " if level else ""
                text = f"{level_text}{case.volume.hu[index]} HU"
                text += "".join(_format_value(layer, point) for layer in self.state.image_layers)
        self.readout.emit(text)

    def _show_message(self, text: str, is_warning: bool) -> None:
        message, border_colour = self.message, theme.WARNING if is_warning else theme.LINE
        style = f"background: {theme.RAISED}; border: 1px solid {border_colour}; padding: 5px"
        if style != message.styleSheet():
            message.setStyleSheet(style)
        message.setText(text)
        width = min(message.fontMetrics().horizontalAdvance(text) + 30, self.axial.width() - 24)
        message.setGeometry(
            (self.axial.width() - width) // 2, 44, width, message.heightForWidth(width)
        )
        message.show()
        self._message_timer.start()


def _format_value(layer: ImageLayer, point: PointLps) -> str:
    """Return the value of a captioned `layer` at `point`, as a suffix of the readout."""
    image, index = layer.image, find_nearest_voxel(layer.image.grid, point)
    if not layer.caption or min(index) < 0 or any(np.greater_equal(index, image.grid.shape_zyx)):
        return ""
    decimals = int(image.unit is Unit.SUV_BODY_WEIGHT or layer.window_level.width < 50)
    return f"  ·  {image.values[index]:.{decimals}f} {image.unit}"


def _find_nearest_voxel_lps(mask: Mask, point_lps: np.ndarray) -> PointLps:
    """Return the centre of the voxel of `mask` nearest to `point_lps`, in the nearest non-empty
    slice.
    """
    target_index = mask.grid.to_index(point_lps) - [axis.start for axis in mask.box]
    slice_indices = np.flatnonzero(mask.voxels.any(axis=(1, 2)))
    slice_index = int(slice_indices[np.argmin(np.abs(slice_indices - target_index[0]))])
    pixels = np.argwhere(mask.voxels[slice_index])
    row, column = pixels[np.argmin(np.hypot(*(pixels - target_index[1:]).T))].tolist()
    z_start, y_start, x_start = (axis.start for axis in mask.box)
    return get_voxel_centre(mask.grid, (slice_index + z_start, row + y_start, column + x_start))
