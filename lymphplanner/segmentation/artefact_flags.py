"""Quality flags for faults of the CT: streaks, truncation, miscalibration and heavy cropping."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from lymphplanner.anatomy.levels import Level
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask, compute_enclosing_box
from lymphplanner.imaging.scan_quality import find_truncation_edge, measure_soft_tissue_hu
from lymphplanner.imaging.streaks import is_slice_streaked
from lymphplanner.segmentation.result import QualityFlag, QualityIssue

MUSCLE_RANGE_HU, FAT_RANGE_HU = (10, 90), (-150, -40)
_TRUNCATION_MARGIN_MM = 10
"""The network keeps a level several mm from a truncation edge, which it takes for skin."""
_MAX_CROPPED_FRACTION, _MIN_CROPPED_MM2 = 1 / 3, 100

LevelMasks = Mapping[Level, Mask]


def flag_scan_artefacts(levels: LevelMasks, volume: CtImage) -> list[QualityFlag]:
    """Flag the `levels` that streaks, truncation or unusual HU values in `volume` affect."""
    found = {level: mask for level, mask in levels.items() if not mask.is_empty}
    if not found:
        return []
    return [
        *_flag_unusual_hu(found, volume),
        *_flag_truncation(found, volume),
        *_flag_streaks(found, volume),
    ]


def flag_cropped_levels(uncropped: LevelMasks, cropped: LevelMasks) -> Iterator[QualityFlag]:
    """Flag each level that has lost a large part of a slice between `uncropped` and `cropped`."""
    for level, mask in uncropped.items():
        pixel_mm2 = np.prod(mask.grid.spacing_xy_mm)
        area_mm2 = mask.voxels.sum(axis=(1, 2)) * pixel_mm2
        lost_mm2 = area_mm2 - cropped[level].to_array(mask.box).sum(axis=(1, 2)) * pixel_mm2
        is_large = lost_mm2 > np.maximum(_MAX_CROPPED_FRACTION * area_mm2, _MIN_CROPPED_MM2)
        if is_large.any():
            positions = _format_slices(mask.grid, mask.box[0].start + np.flatnonzero(is_large))
            message = f"{level} lost over a third of its area to bone or air at {positions}."
            yield QualityFlag(level, QualityIssue.CROPPED, message)


def _flag_streaks(levels: LevelMasks, volume: CtImage) -> Iterator[QualityFlag]:
    """Yield one message per run of streaked slices, for each level on them."""
    grid, slices = volume.grid, compute_enclosing_box(mask.box for mask in levels.values())[0]
    streaked = np.array(
        [
            z
            for z in range(slices.start, slices.stop)
            if is_slice_streaked(volume.hu[z], grid.spacing_xy_mm)
        ],
        int,
    )
    for run in np.split(streaked, 1 + np.flatnonzero(np.diff(grid.z_mm[streaked]) > 20)):
        affected = [
            level
            for level, mask in levels.items()
            if np.any((run >= mask.box[0].start) & (run < mask.box[0].stop))
        ]
        for level in affected:
            message = (
                f"Metal or undiluted contrast causes streaks at {_format_slices(grid, run)}: "
                f"check {_format_levels(affected)} and the targets on those slices."
            )
            yield QualityFlag(level, QualityIssue.STREAKED, message)


def _flag_truncation(levels: LevelMasks, volume: CtImage) -> Iterator[QualityFlag]:
    slices = compute_enclosing_box(mask.box for mask in levels.values())[0]
    near_edge = apply_margin(find_truncation_edge(volume, slices), _TRUNCATION_MARGIN_MM)
    for level, mask in levels.items():
        if not (mask & near_edge).is_empty:
            message = f"{level} reaches the edge of the field of view, and may be cut off."
            yield QualityFlag(level, QualityIssue.CUT_OFF, message)


def _flag_unusual_hu(levels: LevelMasks, volume: CtImage) -> Iterator[QualityFlag]:
    measured = measure_soft_tissue_hu(volume, compute_enclosing_box(m.box for m in levels.values()))
    if measured is None:
        return
    tissues = ("muscle", measured.muscle, MUSCLE_RANGE_HU), ("fat", measured.fat, FAT_RANGE_HU)
    deviations = [
        f"{name} measures {hu} HU (usually {low} to {high})"
        for name, hu, (low, high) in tissues
        if hu is not None and not low <= hu <= high
    ]
    if deviations:
        message = (
            f"In this CT, {' and '.join(deviations)}, so every level and target may be wrong: "
            "check the CT's calibration and rescale values."
        )
        yield from (QualityFlag(level, QualityIssue.UNUSUAL_HU, message) for level in levels)


def _format_levels(levels: Iterable[Level]) -> str:
    return ", ".join(map(str, levels))


def _format_slices(grid: Grid, indices: NDArray[np.intp]) -> str:
    """Return the z range of the slices `indices`, which are sorted."""
    limits = dict.fromkeys(f"{z:g}" for z in grid.z_mm[indices[[0, -1]]].round(1))
    return f"z = {' to '.join(limits)} mm"
