"""The second axial view of the side-by-side mode."""

from PySide6.QtCore import Qt

from lymphplanner.ui.images.fusion import Fusion
from lymphplanner.ui.viewer.geometry import Plane
from lymphplanner.ui.viewer.image_layers import ImageLayer
from lymphplanner.ui.viewer.slice_view import SliceView
from lymphplanner.ui.viewer.viewer import Viewer
from lymphplanner.ui.viewer.window_level import WindowLevel


class SideView(SliceView):
    """Shows the layers that are beside the CT, with the axial view's slice, zoom and tools."""

    def __init__(self, viewer: Viewer, fusion: Fusion) -> None:
        super().__init__(Plane.AXIAL, viewer.state)
        self._viewer, self._fusion, self._is_synchronising = viewer, fusion, False
        self.setAccessibleName("Axial view of the further image")
        viewer.insertWidget(1, self)
        self.hide()
        self._sizes_without = viewer.sizes()
        viewer.state.changed.connect(self._update_visibility)
        for view, other in ((viewer.axial, self), (self, viewer.axial)):
            view.sigDeviceRangeChanged.connect(
                lambda *_, view=view, other=other: self._copy_range(view, other),
                Qt.ConnectionType.DirectConnection,
            )

    @property
    def image_layers(self) -> list[ImageLayer]:
        return [layer for layer in self.state.image_layers if layer.is_beside]

    def adjust_window(self, right_px: float, down_px: float) -> None:
        if settings := self._fusion.settings:
            width, level = settings.window_level.width, settings.window_level.level
            step = width / 300
            window_level = WindowLevel(
                max(width + step * right_px, width / 2), level + step * down_px
            )
            self._fusion.update_settings(window_level=window_level)

    def _update_outlines(self) -> None:
        if self.image_layers:
            super()._update_outlines()

    def _update_visibility(self) -> None:
        if self.isHidden() != bool(self.image_layers):
            return
        viewer, axial_range = self._viewer, self._viewer.axial.range
        if self.isHidden():
            self._sizes_without = viewer.sizes()
        self._is_synchronising = True
        self.setHidden(not self.image_layers)
        viewer.setSizes([3900, 3900, 2200] if self.image_layers else self._sizes_without)
        for view in (viewer.axial, self):
            view.setRange(axial_range, padding=0)
        self._is_synchronising = False

    def _copy_range(self, source: SliceView, target: SliceView) -> None:
        if not self._is_synchronising and not self.isHidden():
            self._is_synchronising = True
            target.setRange(source.range, padding=0)
            self._is_synchronising = False
