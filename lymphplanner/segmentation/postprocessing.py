"""Post-processing of class probabilities into masks on the CT's grid."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lymphplanner.anatomy.level_stacks import LEVEL_STACKS
from lymphplanner.anatomy.levels import PREDICTED_LEVELS, Level
from lymphplanner.anatomy.organs import PAROTID, SUBMANDIBULAR, Organ
from lymphplanner.imaging.components import keep_large_components, remove_small_islands
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import BoundingBox, Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.resample import resample_array
from lymphplanner.imaging.tissue import TissueClassifier
from lymphplanner.segmentation.class_names import list_organs
from lymphplanner.segmentation.prediction import Prediction
from lymphplanner.segmentation.slice_assignment import assign_slices_to_levels

LEVEL_THRESHOLD = 0.4
"""Probability threshold; below 0.5 because under-segmentation is the more dangerous error."""
_ORGAN_THRESHOLD = 0.5
_MIN_ISLAND_MM2, _MAX_FILLED_HOLE_MM2 = 12, 150
_MIN_COMPONENT_FRACTION = 0.25
_MIN_END_AREA_FRACTION, _MIN_TOP_AREA_MM2 = 0.25, 40
"""A top slice is removed only if it is below both, so that VIIb reaches the skull base."""

_SALIVARY_GLANDS, _MIN_GLAND_CC = (*PAROTID.values(), *SUBMANDIBULAR.values()), 1.0
"""A smaller prediction is scar or a node in the bed of a resected gland."""
_GLAND_BY_LEVEL = {Level("Ib", side): gland for side, gland in SUBMANDIBULAR.items()}
_STACKS = (
    *LEVEL_STACKS,
    *((level,) for level in PREDICTED_LEVELS if not any(level in c for c in LEVEL_STACKS)),
)


def get_level_classes(level: Level) -> list[str]:
    """Return the class names that make up `level`; Ib includes the submandibular gland."""
    return [part.roi_name for part in (level, _GLAND_BY_LEVEL.get(level)) if part]


def postprocess_levels(prediction: Prediction, volume: CtImage) -> dict[Level, Mask]:
    """Convert `prediction` into disjoint level masks on `volume`, without bone and air."""
    return crop_levels(threshold_levels(prediction, volume), volume)


def crop_levels(levels: Mapping[Level, Mask], volume: CtImage) -> dict[Level, Mask]:
    """Remove the bone and air of `volume` from `levels`, and the islands that this leaves."""
    union = Mask.from_union(volume.grid, levels.values())
    if union.is_empty:
        return dict(levels)
    kept = TissueClassifier(volume, union.box).crop_mask(union, bone=True, air=True)
    voxels = remove_small_islands(kept.to_array(union.box), _MIN_ISLAND_MM2, volume.grid)
    kept = Mask.from_array(volume.grid, voxels, union.box)
    return {level: mask & kept for level, mask in levels.items()}


def threshold_levels(prediction: Prediction, volume: CtImage) -> dict[Level, Mask]:
    """Convert `prediction` into disjoint, uncropped level masks on the grid of `volume`.

    Threshold the union of all levels, assign each voxel to a stack, then split each stack at
    slices. This order leaves no gap or overlap between neighbours, however uncertain their border.
    """
    grid = volume.grid
    levels = {level: Mask.make_empty(grid) for level in PREDICTED_LEVELS}
    stacks = [
        prediction.sum_classes(n for level in stack for n in get_level_classes(level))
        for stack in _STACKS
    ]
    any_level = np.sum(stacks, axis=0)
    box = _find_foreground_box(any_level, prediction.grid, grid)
    if box is None:
        return levels
    neck = volume.crop_to_box(box)
    inside = _smooth_and_resample(neck.grid, any_level, prediction.grid) > LEVEL_THRESHOLD
    outside = np.pad(~inside, ((0, 0), (4, 4), (4, 4)), constant_values=True)
    inside = ~remove_small_islands(outside, _MAX_FILLED_HOLE_MM2, grid)[:, 4:-4, 4:-4]
    parotids = prediction.sum_classes(gland.roi_name for gland in PAROTID.values())
    inside &= _smooth_and_resample(neck.grid, parotids, prediction.grid) <= _ORGAN_THRESHOLD

    stack_indices = np.full(inside.shape, -1, np.int8)
    max_probability = np.zeros(inside.shape, np.float32)
    parts = [
        _find_foreground_box(probability, prediction.grid, neck.grid) for probability in stacks
    ]
    for index, (probability, part) in enumerate(zip(stacks, parts, strict=True)):
        if part:
            stack_probability = _smooth_and_resample(
                neck.grid.crop_to_box(part), probability, prediction.grid
            )
            stack_indices[part][(stack_probability > max_probability[part]) & inside[part]] = index
            np.maximum(max_probability[part], stack_probability, out=max_probability[part])
    for index, (stack, part) in enumerate(zip(_STACKS, parts, strict=True)):
        if part:
            voxels = _keep_main_components(stack_indices[part] == index, grid)
            for level, level_voxels in _split_stack(
                stack, voxels, neck.grid.z_mm[part[0]], prediction
            ):
                levels[level] = Mask.from_array(grid, level_voxels, _offset_box(part, box))
    return levels


def postprocess_organs(prediction: Prediction, grid: Grid) -> dict[Organ, Mask]:
    """Return a mask on `grid` for each catalogue organ that `prediction` has a class for."""
    organs = {}
    for organ in list_organs(prediction.by_class):
        probability = prediction.sum_classes([organ.roi_name])
        organs[organ] = Mask.make_empty(grid)
        if box := _find_foreground_box(probability, prediction.grid, grid):
            resampled = _smooth_and_resample(grid.crop_to_box(box), probability, prediction.grid)
            voxels = resampled > _ORGAN_THRESHOLD
            mask = Mask.from_array(grid, _keep_main_components(voxels, grid), box)
            if organ not in _SALIVARY_GLANDS or mask.volume_cc >= _MIN_GLAND_CC:
                organs[organ] = mask
    return organs


def _split_stack(
    stack: tuple[Level, ...],
    voxels: NDArray[np.bool_],
    z_mm: NDArray[np.float64],
    prediction: Prediction,
) -> Iterator[tuple[Level, NDArray[np.bool_]]]:
    masses = [prediction.sum_classes(get_level_classes(level)).sum(axis=(1, 2)) for level in stack]
    level_indices = assign_slices_to_levels(
        np.stack([np.interp(z_mm, prediction.grid.z_mm, m) for m in masses], 1)
    )
    for index, level in enumerate(stack):
        yield level, voxels & (level_indices == index)[:, None, None]


def _smooth_and_resample(
    target: Grid, probability: NDArray[np.float32], source: Grid
) -> NDArray[np.float32]:
    """Smooth `probability` in the axial plane, and resample it from `source` to `target`."""
    low, high = target.corners_lps
    box = source.find_box_between(low - 12, high + 12)
    smooth = ndimage.gaussian_filter(probability[box], (0, 0.6, 0.6))
    return resample_array(smooth, source.crop_to_box(box), target)


def _find_foreground_box(
    probability: NDArray[np.float32], source: Grid, target: Grid
) -> BoundingBox | None:
    likely = Mask.from_array(source, probability > 0.12)
    if likely.is_empty:
        return None
    limits = [[axis.start - 1 for axis in likely.box], [axis.stop for axis in likely.box]]
    box = target.find_box_between(*source.to_lps(limits))
    return box if all(axis.stop > axis.start for axis in box) else None


def _offset_box(inner: BoundingBox, outer: BoundingBox) -> BoundingBox:
    z, y, x = (
        slice(a.start + b.start, a.stop + b.start) for a, b in zip(inner, outer, strict=True)
    )
    return z, y, x


def _keep_main_components(voxels: NDArray[np.bool_], grid: Grid) -> NDArray[np.bool_]:
    """Remove small islands, small connected components, and tapering cranial and caudal slices."""
    voxels = remove_small_islands(voxels, _MIN_ISLAND_MM2, grid)
    if not voxels.any():
        return voxels
    body = keep_large_components(voxels, _MIN_COMPONENT_FRACTION)
    areas_mm2 = body.sum(axis=(1, 2)) * np.prod(grid.spacing_xy_mm)
    relative_limit_mm2 = _MIN_END_AREA_FRACTION * np.median(areas_mm2[areas_mm2 > 0])
    bottom = np.flatnonzero(areas_mm2 >= relative_limit_mm2)[0]
    top = np.flatnonzero(areas_mm2 >= min(relative_limit_mm2, _MIN_TOP_AREA_MM2))[-1]
    body[:bottom] = body[top + 1 :] = False
    return body
