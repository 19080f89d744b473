"""The display state that the three slice views share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QColor

from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.ui.viewer.geometry import (
    Plane,
    PointLps,
    VoxelIndex,
    find_nearest_voxel,
    get_voxel_centre,
)
from lymphplanner.ui.viewer.image_layers import ImageLayer
from lymphplanner.ui.viewer.outlines import OutlineLayer
from lymphplanner.ui.viewer.tool import Tool
from lymphplanner.ui.viewer.window_level import CT_WINDOWS, WindowLevel


@dataclass(frozen=True)
class Legend:
    title: str
    entries: tuple[tuple[QColor, str], ...]


class ViewState(QObject):
    """The display state that the three slice views share.

    The first of `image_layers` is the reference: its grid defines the slices, and the other
    layers are drawn over it in order.
    """

    changed = Signal()
    """Any attribute other than the outlines and their legend has changed."""
    outlines_changed = Signal()
    hovered = Signal(object)
    """The point under the mouse in LPS millimetres, or None."""
    brush_resized = Signal(int)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.image_layers: tuple[ImageLayer, ...] = ()
        self._overlays: dict[str, Sequence[ImageLayer]] = {}
        self.window_level = CT_WINDOWS["Soft tissue"]
        """The reference layer's window. It is retained while there is no layer."""
        self.gaps_z_mm: Sequence[tuple[float, float]] = ()
        self.crosshair_lps: PointLps = (0.0, 0.0, 0.0)
        self.outline_layers: Sequence[OutlineLayer] = ()
        self.legend: Legend | None = None
        self.preview_masks: Mapping[str, Mask] = {}
        """Masks that replace those of the outline layers of the same name during a drag."""
        self.preview_planes = tuple(Plane)
        self.tool = Tool()

    @property
    def reference_grid(self) -> Grid | None:
        return self.image_layers[0].image.grid if self.image_layers else None

    @property
    def crosshair_index(self) -> VoxelIndex:
        """The crosshair's voxel in the reference grid."""
        grid = self.reference_grid
        return (0, 0, 0) if grid is None else find_nearest_voxel(grid, self.crosshair_lps)

    def set_image_layers(self, layers: Sequence[ImageLayer]) -> None:
        """Display `layers`. A new reference image centres the crosshair and clears the outlines."""
        previous_image = self.image_layers[0].image if self.image_layers else None
        if (layers[0].image if layers else None) is not previous_image:
            self.tool.cancel_gesture()
            self.outline_layers, self.legend, self._overlays = (), None, {}
            if layers:
                grid = layers[0].image.grid
                nz, ny, nx = grid.shape_zyx
                self.crosshair_lps = get_voxel_centre(grid, (nz // 2, ny // 2, nx // 2))
        self.image_layers = tuple(layers)
        self.window_level = layers[0].window_level if layers else self.window_level
        self.changed.emit()

    def set_overlay_layers(self, owner: str, layers: Sequence[ImageLayer]) -> None:
        """Replace the layers that `owner` draws over the reference image."""
        if self.image_layers and (layers or self._overlays.get(owner)):
            self._overlays[owner] = layers
            self.set_image_layers([self.image_layers[0], *chain(*self._overlays.values())])

    def set_window_level(self, window_level: WindowLevel) -> None:
        """Set the window of the reference layer."""
        self.window_level = window_level
        reference = [replace(layer, window_level=window_level) for layer in self.image_layers[:1]]
        self.set_image_layers([*reference, *self.image_layers[1:]])

    def set_crosshair(self, point_lps: PointLps) -> None:
        """Move the crosshair to the centre of the reference voxel nearest to `point_lps` (mm)."""
        if (grid := self.reference_grid) is not None:
            z, y, x = np.clip(
                find_nearest_voxel(grid, point_lps), 0, np.subtract(grid.shape_zyx, 1)
            ).tolist()
            self.crosshair_lps = get_voxel_centre(grid, (z, y, x))
            self.changed.emit()

    def step_crosshair(self, plane: Plane, slice_count: int) -> None:
        """Move the crosshair by `slice_count` reference slices along the normal of `plane`."""
        if (grid := self.reference_grid) is not None:
            index_zyx = list(self.crosshair_index)
            index_zyx[plane.value] += slice_count
            self.set_crosshair(tuple(grid.to_lps(index_zyx)))

    def set_outline_layers(self, layers: Sequence[OutlineLayer], legend: Legend | None) -> None:
        if (layers, legend) != (self.outline_layers, self.legend):
            self.outline_layers, self.legend = layers, legend
            self.outlines_changed.emit()

    def set_preview(self, masks: Mapping[str, Mask], only_plane: Plane | None = None) -> None:
        self.preview_masks, self.preview_planes = (
            masks,
            (only_plane,) if only_plane else tuple(Plane),
        )
        self.changed.emit()

    def set_tool(self, tool: Tool) -> None:
        self.tool.cancel_gesture()
        self.tool = tool
        self.changed.emit()
