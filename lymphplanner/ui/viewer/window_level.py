"""The linear mapping from voxel values to display intensities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class WindowLevel:
    """A display window. `width` and `level` are in the unit of the image's values."""

    width: float
    level: float

    def to_uint8(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """Map `level` ± `width` / 2 linearly to 0..255, and clip the values outside it."""
        scaled = np.subtract(values, self.level - self.width / 2, dtype=np.float32, order="C")
        scaled *= 255 / self.width
        return np.clip(scaled, 0, 255, out=scaled).astype(np.uint8)


CT_WINDOWS = {
    "Soft tissue": WindowLevel(400, 40),
    "Nodes": WindowLevel(250, 50),
    "Bone": WindowLevel(2000, 450),
    "Airway": WindowLevel(1500, -500),
}


def adjust_ct_window(window: WindowLevel, right_px: float, down_px: float) -> WindowLevel:
    """Return `window` (HU) after a mouse drag, at a rate proportional to its width.

    A positive `right_px` increases the width, and a positive `down_px` raises the level.
    """
    hu_per_px = max(window.width / 300, 0.3)
    width_hu = min(max(window.width + hu_per_px * right_px, 10), 6000)
    return WindowLevel(width_hu, min(max(window.level + hu_per_px * down_px, -1200), 3000))
