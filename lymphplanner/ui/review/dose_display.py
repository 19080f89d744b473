"""The colour wash and the isodose lines of a review's dose."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtGui import QColor

from lymphplanner.dose.interpolation import sample_dose
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Image
from lymphplanner.imaging.mask import Mask
from lymphplanner.ui.viewer.image_layers import ImageLayer
from lymphplanner.ui.viewer.outlines import OutlineLayer
from lymphplanner.ui.viewer.state import Legend
from lymphplanner.ui.viewer.window_level import WindowLevel

_WASH_START_FRACTION = 0.25
"""Of the maximum dose. Lower doses are transparent."""
_WASH_OPACITY = 0.3
_BLUE_HUE = 240


@dataclass(frozen=True, eq=False)
class DoseDisplay:
    dose: Image
    isodoses_gy: tuple[float, ...]
    wash: ImageLayer | None
    """None if the displayed doses are outside the CT."""
    isodose_layers: tuple[OutlineLayer, ...]
    legend: Legend


def build_dose_display(dose: Image, grid: Grid, isodoses_gy: tuple[float, ...]) -> DoseDisplay:
    """Resample `dose` to the CT's `grid`, and build its wash and the lines of `isodoses_gy`."""
    max_gy = float(dose.values.max())
    start_gy = _WASH_START_FRACTION * max_gy
    colours = [QColor.fromHsv(round(_BLUE_HUE * (1 - i / 255)), 255, 255) for i in range(256)]
    window = WindowLevel(max_gy - start_gy, (max_gy + start_gy) / 2)

    def get_colour(dose_gy: float) -> QColor:
        return colours[int(window.to_uint8(np.array([dose_gy]))[0])]

    entries = [(get_colour(gy), f"{gy:.1f} Gy") for gy in (max_gy, *isodoses_gy, start_gy)]
    entries[0] = entries[0][0], f"{entries[0][1]} (max)"
    legend = Legend("Dose", tuple(entries))
    shown = Mask.from_array(dose.grid, dose.values >= min((start_gy, *isodoses_gy)))
    box = grid.find_box_between(*shown.compute_bounds_lps(max(dose.grid.spacing_zyx_mm)))
    if any(axis.stop <= axis.start for axis in box):
        return DoseDisplay(dose, isodoses_gy, None, (), legend)
    values = np.nan_to_num(sample_dose(dose, grid, box), copy=False)
    lookup_table = np.array([colour.getRgb() for colour in colours], np.uint8)
    lookup_table[0, 3] = 0
    wash = ImageLayer(Image(grid.crop_to_box(box), values), window, lookup_table, _WASH_OPACITY)
    isodose_layers = tuple(
        OutlineLayer(
            f"{dose_gy:g} Gy",
            Mask.from_array(grid, values >= dose_gy, box),
            get_colour(dose_gy),
            line_px=2,
            dashed=True,
        )
        for dose_gy in isodoses_gy
    )
    return DoseDisplay(dose, isodoses_gy, wash, isodose_layers, legend)
