"""Render a CT with its outlines, to draw or to check them."""

import argparse
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.image_files import read_ct_image
from lymphplanner.training.classes import CLASS_NAMES
from lymphplanner.training.labelling.outlines import read_outlines
from lymphplanner.training.labelling.rasterisation import rasterise_outlines, resample_for_labelling
from lymphplanner.training.level_volumes import extract_levels

_AXES = {"axial": 0, "coronal": 1, "sagittal": 2}
_COLOURS = {
    "IA": "white", "IB": "yellow", "II": "red", "III": "lime", "IVA": "deepskyblue",
    "IVB": "violet", "VA": "orange", "VB": "aquamarine", "VC": "hotpink", "VIA": "khaki",
    "VIB": "slateblue", "VIIA": "cyan", "VIIB": "magenta",
}  # fmt: skip


def render_slices(
    volume: CtImage,
    labels: NDArray[np.uint8],
    views: Sequence[tuple[str, float]],
    limits_mm: Sequence[float] = (),
    window_hu: Sequence[float] = (-160, 240),
) -> Figure:
    """Render `views`, each an orientation and a position in mm.

    x and y are relative to the centre of `volume`. `limits_mm` is left, right, low and high.
    """
    column_count = int(np.ceil(np.sqrt(len(views))))
    figure = Figure(figsize=(10.9, 10.9), dpi=100, layout="constrained")
    grid = volume.grid
    mm = grid.z_mm, grid.y_mm - grid.y_mm.mean(), grid.x_mm - grid.x_mm.mean()
    for panel_number, (plane, position_mm) in enumerate(views, start=1):
        axis = _AXES[plane]
        index = int(np.argmin(np.abs(mm[axis] - position_mm)))
        vertical_mm, horizontal_mm = (mm[other] for other in range(3) if other != axis)
        axes = figure.add_subplot(-(-len(views) // column_count), column_count, panel_number)
        half_x, half_y = (
            (horizontal_mm[1] - horizontal_mm[0]) / 2,
            (vertical_mm[1] - vertical_mm[0]) / 2,
        )
        extent = (
            horizontal_mm[0] - half_x,
            horizontal_mm[-1] + half_x,
            vertical_mm[0] - half_y,
            vertical_mm[-1] + half_y,
        )
        axes.imshow(
            volume.hu.take(index, axis), cmap="gray", vmin=window_hu[0], vmax=window_hu[1],
            origin="lower", extent=extent, interpolation="bicubic",
        )  # fmt: skip
        _draw_contours(
            axes,
            np.asarray(labels.take(index, axis)),
            horizontal_mm,
            vertical_mm,
            show_names=column_count < 3,
        )
        left, right, low, high = limits_mm or extent
        ticks = [
            np.arange(np.ceil(a / 10) * 10, b + 1, 10) for a, b in ((left, right), (low, high))
        ]
        if column_count < 3:
            axes.plot(*np.meshgrid(*ticks), "+", color="cyan", ms=4 / column_count, mew=0.6)
        axes.set(
            xticks=ticks[0][::column_count], yticks=ticks[1][::column_count], xlim=(left, right)
        )
        axes.set_ylim((high, low) if axis == 0 else (low, high))
        axes.tick_params(labelsize=8, labeltop=column_count == 1, labelright=column_count == 1)
        axes.set_title(f"{plane} {'zyx'[axis]} = {mm[axis][index]:.1f}", fontsize=9)
    return figure


def _draw_contours(
    axes: Axes,
    labels: NDArray[np.uint8],
    horizontal_mm: NDArray[np.float64],
    vertical_mm: NDArray[np.float64],
    show_names: bool,
) -> None:
    for label in np.unique(labels[(labels > 0) & (labels < len(CLASS_NAMES))]):
        name = CLASS_NAMES[label].removeprefix("LN_Neck_")
        colour = _COLOURS.get(name.partition("_")[0], "tan")
        axes.contour(
            horizontal_mm, vertical_mm, labels == label, [0.5], colors=colour, linewidths=0.9
        )
        if show_names:
            row, column = np.argwhere(labels == label).mean(axis=0).astype(int)
            axes.text(
                horizontal_mm[column], vertical_mm[row], name, color=colour, size=6, clip_on=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ct", type=Path, help="a NIfTI or NRRD file")
    parser.add_argument("outlines", type=Path)
    parser.add_argument("plane", choices=list(_AXES))
    parser.add_argument("positions_mm", type=float, nargs="+")
    parser.add_argument("--out", type=Path, required=True, help="the output directory")
    parser.add_argument("--per-image", type=int, default=1)
    parser.add_argument("--limits", type=float, nargs=4, default=(), help="left right low high")
    parser.add_argument("--window", type=float, nargs=2, default=(-160, 240))
    parser.add_argument("--bare", action="store_true", help="omit the outlines")
    arguments = parser.parse_args()

    outlines = read_outlines(arguments.outlines)
    volume = resample_for_labelling(read_ct_image(arguments.ct), outlines)
    labels = (
        np.zeros(volume.hu.shape, np.uint8)
        if arguments.bare
        else rasterise_outlines(outlines, volume)
    )
    arguments.out.mkdir(parents=True, exist_ok=True)
    for positions in batched(arguments.positions_mm, arguments.per_image, strict=False):
        views = [(arguments.plane, position) for position in positions]
        path = arguments.out / f"{arguments.plane}_{positions[0]:g}.png"
        render_slices(volume, labels, views, arguments.limits, arguments.window).savefig(path)
        print(path)
    levels = extract_levels(labels, volume.grid).items()
    print(", ".join(f"{level} {mask.volume_cc:.1f} cc" for level, mask in levels))


if __name__ == "__main__":
    main()
