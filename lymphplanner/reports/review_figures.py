"""SVG figures for the review report: CT slices at the findings, and DVHs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from lymphplanner.dose.dvh import Dvh
from lymphplanner.dose.interpolation import sample_dose
from lymphplanner.imaging.margins import pad_box
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.review.gaps import find_central_point
from lymphplanner.planning.review.result import Review
from lymphplanner.planning.review.summary import list_key_dvh_names
from lymphplanner.reports.plan_figures import (
    Overlay,
    format_hex_colour,
    format_path,
    format_svg,
    format_text,
    render_slice_svg,
)
from lymphplanner.reports.risk_colours import Colour

CTV_COLOUR, GTV_COLOUR, LEVEL_COLOUR = (255, 70, 70), (255, 255, 0), (255, 255, 255)
FINDING_COLOUR, ISODOSE_COLOUR = (255, 60, 255), (40, 220, 255)
_CURVE_COLOURS = (
    (213, 50, 30), (0, 114, 178), (230, 159, 0), (0, 158, 115), (204, 121, 167),
    (86, 180, 233), (130, 90, 40), (120, 80, 200), (130, 130, 130), (150, 170, 0),
)  # fmt: skip
_AXIAL_SLICE_COUNT, _PADDING_MM = 3, 10
_PLOT_WIDTH, _PLOT_HEIGHT = 220, 110


@dataclass(frozen=True)
class Curve:
    name: str
    dvh: Dvh
    colour: Colour


def select_curves(review: Review) -> list[Curve]:
    """Return the key DVHs of `review`, each with a colour."""
    dvhs, colours = review.all_dvhs, cycle(_CURVE_COLOURS)
    names = list_key_dvh_names(review)
    return [Curve(name, dvh, next(colours)) for name in names if (dvh := dvhs[name])]


def render_dvh_svg(curves: Sequence[Curve]) -> str:
    """Render the cumulative DVHs of `curves`. The colours repeat as dashed lines."""
    limit_gy = max(10, 10 * np.ceil(max(curve.dvh.max_gy for curve in curves) / 10))
    grid_style, black = 'fill="none" stroke="#ddd" stroke-width="0.5"', (0, 0, 0)
    parts = [format_text("Dose (Gy)", (_PLOT_WIDTH / 2, _PLOT_HEIGHT + 16), 7, black)]
    for dose_gy in np.arange(0, limit_gy + 1, 10 * np.ceil(limit_gy / 120)):
        x = _PLOT_WIDTH * dose_gy / limit_gy
        parts.append(format_path([[(x, 0), (x, _PLOT_HEIGHT)]], grid_style, end=""))
        parts.append(format_text(f"{dose_gy:g}", (x, _PLOT_HEIGHT + 7), 7, black))
    for percent in range(0, 101, 25):
        y = _PLOT_HEIGHT * (1 - percent / 100)
        parts.append(format_path([[(0, y), (_PLOT_WIDTH, y)]], grid_style, end=""))
        parts.append(format_text(f"{percent} %", (-12, y), 7, black))
    fractions = np.linspace(0, 1, 240)
    for index, curve in enumerate(curves):
        volumes = curve.dvh.compute_volume_fractions(limit_gy * fractions)
        points = np.column_stack([_PLOT_WIDTH * fractions, _PLOT_HEIGHT * (1 - volumes)])
        style = f'fill="none" stroke="{format_hex_colour(curve.colour)}" stroke-width="1"'
        style += ' stroke-dasharray="3 2"' * (index >= len(_CURVE_COLOURS))
        parts.append(format_path([points.tolist()], style, end=""))
    return format_svg((-24, -5, _PLOT_WIDTH + 31, _PLOT_HEIGHT + 26), parts)


def render_review_slices(review: Review) -> list[dict[str, str]]:
    """Render axial slices through the first findings of `review`, or else through the required
    levels, and one coronal slice. Each has `svg` and `caption`.
    """
    snapshot, grid = review.snapshot, review.snapshot.grid
    all_levels = Mask.from_union(grid, snapshot.level_masks.values())
    box = pad_box(grid, all_levels.box, _PADDING_MM)
    required = [each.mask for each in review.levels.values() if each.is_required and each.mask]
    shown = Mask.from_union(grid, required) if required else all_levels
    overlays: list[Overlay] = [(mask, LEVEL_COLOUR, 0.35) for mask in required]
    if review.dose:
        is_inside = sample_dose(review.dose.image, grid, box) >= review.isodoses_gy[-1]
        overlays.append((Mask.from_array(grid, is_inside, box), ISODOSE_COLOUR, 0.7))
    overlays += [(ctv.mask, CTV_COLOUR, 0.9) for ctv in review.ctvs]
    overlays += [(lesion.mask, GTV_COLOUR, 0.7) for lesion in snapshot.lesions]
    overlays += [(each.mask, FINDING_COLOUR, 1.1) for each in review.alarms if each.mask]

    numbers_by_slice: dict[int, list[str]] = {}
    for number, finding in enumerate(review.alarms, 1):
        if (mask := finding.mask) and (point_lps := finding.point_lps):
            slice_indices = mask.box[0].start + np.flatnonzero(mask.voxels.any(axis=(1, 2)))
            shared_slices = (z for z in numbers_by_slice if z in slice_indices)
            z = next(shared_slices, round(grid.to_index(point_lps)[0]))
            numbers_by_slice.setdefault(z, []).append(str(number))
    for fraction in (0.75, 0.2, 0.5):
        z = shown.box[0].start + int(fraction * len(shown.voxels))
        numbers_by_slice.setdefault(z, [])
    views = [
        (
            (slice(z, z + 1), *box[1:]),
            0,
            f"z = {grid.z_mm[z]:.1f} mm" + f", finding {', '.join(numbers)}" * bool(numbers),
        )
        for z, numbers in sorted(list(numbers_by_slice.items())[:_AXIAL_SLICE_COUNT], reverse=True)
    ]
    first_mask = next((each.mask for each in review.alarms if each.mask), shown)
    row = round(grid.to_index(find_central_point(first_mask))[1])
    views.append(
        ((box[0], slice(row, row + 1), box[2]), 1, f"coronal, y = {grid.y_mm[row]:.1f} mm")
    )
    return [
        {"svg": render_slice_svg(snapshot.volume, view_box, axis, overlays), "caption": caption}
        for view_box, axis, caption in views
    ]
