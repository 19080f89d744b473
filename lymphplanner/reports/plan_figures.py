"""SVG figures for the plan report: the neck diagram, and CT slices with the targets."""

import base64
import io
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import BoundingBox
from lymphplanner.imaging.margins import pad_box
from lymphplanner.imaging.mask import Mask, compute_enclosing_box
from lymphplanner.imaging.polygons import trace_boundaries
from lymphplanner.planning.formatting import format_percent
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.planning.structures.structure import Role
from lymphplanner.reports import neck_diagram as neck
from lymphplanner.reports.risk_colours import (
    NO_MODEL,
    POSITIVE,
    Colour,
    get_risk_colour,
    get_text_colour,
)

WINDOW_HU = (-160, 240)
_AXIAL_SLICE_COUNT, _PADDING_MM = 3, 18
Overlay = tuple[Mask, Colour, float]
"""A mask, and the colour and the width in millimetres of its outline."""


def format_hex_colour(colour: Colour) -> str:
    """Format `colour` as `#rrggbb`."""
    return f"#{bytes(colour).hex()}"


def render_neck_svg(snapshot: CaseSnapshot) -> str:
    """Render the levels of `snapshot` in their risk colours. Selected levels have a thick
    outline.
    """
    assessment = snapshot.suggestion and snapshot.suggestion.assessment
    parts = [
        format_path([neck.BODY], 'fill="#ececec" stroke="#999" stroke-width="0.7"'),
        format_path([neck.HEAD], 'fill="#f7f7f7" stroke="#999" stroke-width="0.7"'),
        format_path(neck.LINES, 'fill="none" stroke="#999" stroke-width="0.7"', end=""),
        *(
            format_text(letter, position_xy, 15, (0, 0, 0))
            for letter, position_xy in neck.SIDE_LETTERS.items()
        ),
    ]
    for shape in sorted(neck.SHAPES, key=lambda shape: shape.level in snapshot.treated_levels):
        level, (x, y) = shape.level, shape.label_position
        estimate = assessment and assessment.level(level)
        colour = get_risk_colour(estimate.risk) if estimate else (255, 255, 255)
        figure = f"{format_percent(estimate.risk)}%" if estimate else ""
        if level in snapshot.clinical.positive_levels:
            colour, figure = POSITIVE, "pos."
        edge = f'stroke="{format_hex_colour(NO_MODEL)}" stroke-width="0.5"'
        edge = 'stroke="black" stroke-width="2"' if level in snapshot.treated_levels else edge
        parts.append(format_path([shape.outline], f'fill="{format_hex_colour(colour)}" {edge}'))
        parts.append(
            format_text(level.name, (x, y - 4.5 * bool(figure)), 8.5, get_text_colour(colour))
        )
        parts.append(
            format_text(figure.replace("<", "&lt;"), (x, y + 4.5), 7, get_text_colour(colour))
        )
    return format_svg((0, 0, neck.WIDTH, neck.HEIGHT), parts)


def render_key_slices(snapshot: CaseSnapshot) -> list[dict[str, str]]:
    """Render three axial slices and one coronal slice of `snapshot`, each as `svg` and
    `caption`.
    """
    levels = snapshot.state.nonempty_level_masks
    if not levels:
        return []
    treated = [mask for level, mask in levels.items() if level in snapshot.selected]
    gtvs = snapshot.get_masks(Role.NODAL_GTV)
    all_masks = (
        *levels.values(),
        *gtvs,
        *(t.mask for t in snapshot.targets if not t.mask.is_empty),
    )
    box = pad_box(snapshot.grid, compute_enclosing_box(mask.box for mask in all_masks), _PADDING_MM)
    shown = Mask.from_union(snapshot.grid, treated or levels.values())
    areas = np.cumsum(shown.voxels.sum(axis=(1, 2)))
    fractions = (np.arange(_AXIAL_SLICE_COUNT, 0, -1) - 0.5) / _AXIAL_SLICE_COUNT
    slice_indices = shown.box[0].start + np.searchsorted(areas, fractions * areas[-1])
    involved = gtvs or [
        levels[level] for level in snapshot.clinical.positive_levels if level in levels
    ]
    free_indices = list(range(_AXIAL_SLICE_COUNT))
    for masks in filter(None, (involved, snapshot.get_masks(Role.PRIMARY_GTV))):
        largest = max(masks, key=lambda mask: mask.volume_cc)
        largest_slice = largest.box[0].start + int(largest.voxels.sum(axis=(1, 2)).argmax())
        if largest_slice not in slice_indices:
            nearest = int(np.abs(slice_indices[free_indices] - largest_slice).argmin())
            slice_indices[free_indices[nearest]] = largest_slice
        free_indices = [index for index in free_indices if slice_indices[index] != largest_slice]
    slice_indices[::-1].sort()
    row = shown.box[1].start + int(shown.voxels.sum(axis=(0, 2)).argmax())
    grid = snapshot.grid
    views = [((slice(z, z + 1), *box[1:]), 0, f"z = {grid.z_mm[z]:.1f} mm") for z in slice_indices]
    views.append(
        ((box[0], slice(row, row + 1), box[2]), 1, f"coronal, y = {grid.y_mm[row]:.1f} mm")
    )
    overlays = _collect_overlays(snapshot)
    return [
        {"svg": render_slice_svg(snapshot.volume, view_box, axis, overlays), "caption": text}
        for view_box, axis, text in views
    ]


def render_slice_svg(
    volume: CtImage, box: BoundingBox, flat_axis: int, overlays: Iterable[Overlay]
) -> str:
    """Render `box` of `volume`, one voxel thick along `flat_axis`, with the outlines of `overlays`.

    SVG units are millimetres: x increases toward the patient's left, and y posteriorly or
    inferiorly.
    """
    grid = volume.grid
    horizontal_mm = grid.x_mm[box[2]]
    vertical_mm = -grid.z_mm[box[0]] if flat_axis else grid.y_mm[box[1]]
    step_mm = min(grid.spacing_xy_mm)
    order = np.argsort(vertical_mm)
    even_mm = np.linspace(
        vertical_mm.min(), vertical_mm.max(), int(np.ptp(vertical_mm) / step_mm) + 2
    )
    position = np.interp(even_mm, vertical_mm[order], order)
    before, weight = position.astype(int), (position % 1)[:, None]
    hu = volume.hu[box].squeeze(flat_axis)
    interpolated_hu = (1 - weight) * hu[before] + weight * hu[np.minimum(before + 1, len(hu) - 1)]
    grey = np.interp(interpolated_hu, WINDOW_HU, (0, 255))
    png = io.BytesIO()
    Image.fromarray(grey.astype(np.uint8)).save(png, "PNG")
    half_x, half_y = grid.spacing_xy_mm[0] / 2, (even_mm[1] - even_mm[0]) / 2
    left, top = horizontal_mm[0] - half_x, vertical_mm.min() - half_y
    width, height = np.ptp(horizontal_mm) + 2 * half_x, np.ptp(vertical_mm) + 2 * half_y
    parts = [
        f'<image x="{left}" y="{top}" width="{width}" height="{height}" preserveAspectRatio="none" '
        f'href="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"/>'
    ]

    def convert_to_mm(polygon_xy: NDArray[np.float64]) -> NDArray[np.float64]:
        axes = zip(polygon_xy.T, (horizontal_mm, vertical_mm), strict=True)
        return np.transpose(
            [np.interp(position_xy, np.arange(len(mm)), mm) for position_xy, mm in axes]
        )

    for mask, colour, line_mm in overlays:
        polygons = [
            convert_to_mm(one).tolist()
            for one in trace_boundaries(mask.to_array(box).squeeze(flat_axis))
        ]
        style = f'fill="none" stroke="{format_hex_colour(colour)}" stroke-width="{line_mm}"'
        parts += [format_path(polygons, style)] if polygons else []
    size = width / 16
    for letter, x in (("R", left + size * 0.7), ("L", left + width - size * 0.7)):
        parts.append(format_text(letter, (x, top + size * 0.8), size, (255, 255, 255)))
    return format_svg((left, top, width, height), parts)


def _collect_overlays(snapshot: CaseSnapshot) -> list[Overlay]:
    ctvs = [
        (t.mask, t.colour_rgb, 1.1)
        for t in reversed(snapshot.targets)
        if t.kind == "CTV" and t.is_final
    ]
    return [
        *((mask, (255, 255, 255), 0.35) for mask in snapshot.level_masks.values()),
        *ctvs,
        *((mask, (255, 255, 0), 0.8) for mask in snapshot.get_masks(Role.NODAL_GTV)),
        *((mask, (64, 255, 96), 0.8) for mask in snapshot.get_masks(Role.PRIMARY_GTV)),
    ]


def format_svg(view: tuple[float, float, float, float], parts: list[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{" ".join(map(str, view))}" '
        f'font-family="Noto Sans" stroke-linejoin="round">{"".join(parts)}</svg>'
    )


def format_path(polygons: Iterable[Iterable[Iterable[float]]], style: str, end: str = "Z") -> str:
    lines = (" ".join(f"{x:.2f},{y:.2f}" for x, y in polygon) for polygon in polygons)
    return f'<path d="{" ".join(f"M{line}{end}" for line in lines)}" {style}/>'


def format_text(text: str, position_xy: tuple[float, float], size: float, colour: Colour) -> str:
    return (
        f'<text x="{position_xy[0]}" y="{position_xy[1] + 0.36 * size}" font-size="{size}" '
        f'text-anchor="middle" fill="{format_hex_colour(colour)}">{text}</text>'
    )
