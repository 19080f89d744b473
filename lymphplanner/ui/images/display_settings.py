"""How one secondary image is displayed: fusion mode, window, colour map and opacity."""

from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Self

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray

from lymphplanner.imaging.image import Image, Modality, Unit
from lymphplanner.ui.viewer.image_layers import ImageLayer
from lymphplanner.ui.viewer.window_level import CT_WINDOWS, WindowLevel

COLOUR_MAPS = {
    "Grey": ("#000000", "#ffffff"),
    "Inverted": ("#ffffff", "#000000"),
    "Hot iron": ("#000000", "#d02000", "#ffa000", "#ffffff"),
    "Green": ("#000000", "#00c060", "#e0ffe0"),
    "Rainbow": ("#000020", "#2040ff", "#00d0d0", "#30e030", "#ffe000", "#ff2000"),
}
"""Evenly spaced colour stops."""
_SUV_WINDOW = WindowLevel(10, 5)
_CHECKER_MM = 30
_OPAQUE_FROM_INDEX = 100


class FusionMode(Enum):
    OFF = "Off"
    BLEND = "Blend"
    SIDE_BY_SIDE = "Side by side"
    CHECKERBOARD = "Checkerboard"


@dataclass(frozen=True)
class DisplaySettings:
    window_level: WindowLevel
    colour_map: str = "Grey"
    mode: FusionMode = FusionMode.BLEND
    opacity: float = 0.6

    @classmethod
    def from_image(cls, image: Image) -> Self:
        """Return the defaults for the modality and the unit of `image`."""
        if image.unit is Unit.HU:
            return cls(CT_WINDOWS["Soft tissue"], mode=FusionMode.CHECKERBOARD, opacity=0.5)
        if image.unit is Unit.SUV_BODY_WEIGHT:
            return cls(_SUV_WINDOW, "Hot iron")
        low, high = np.percentile(image.values[::2, ::3, ::3], (0, 99.8)).tolist()
        window_level = WindowLevel(high - low or 1, (low + high) / 2)
        if image.modality is Modality.PET:
            return cls(window_level, "Hot iron")
        return cls(window_level, mode=FusionMode.SIDE_BY_SIDE, opacity=0.5)

    def make_layer(self, image: Image, caption: str, warning: str) -> ImageLayer:
        """Return the layer that shows `image`, which is in the planning CT's coordinates."""
        is_blend = self.mode is FusionMode.BLEND
        return ImageLayer(
            image,
            self.window_level,
            _make_lookup_table(self.colour_map, is_blend and image.modality is Modality.PET),
            self.opacity if is_blend else 1,
            checker_mm=_CHECKER_MM if self.mode is FusionMode.CHECKERBOARD else 0,
            is_beside=self.mode is FusionMode.SIDE_BY_SIDE,
            caption=caption,
            warning=warning,
        )


@cache
def _make_lookup_table(colour_map: str, fades_low_values: bool) -> NDArray[np.uint8]:
    """Return 256 RGBA rows. With `fades_low_values`, a PET's background leaves the CT clear."""
    stops = COLOUR_MAPS[colour_map]
    table = pg.ColorMap(None, stops).getLookupTable(nPts=256, alpha=True)
    if fades_low_values:
        table[:, 3] = np.interp(range(256), (0, _OPAQUE_FROM_INDEX), (0, 255))
    return np.asarray(table, np.uint8)
