"""Splitting of a model's merged classes along the bundled model's sides and borders."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.imaging.grid import BoundingBox, Grid
from lymphplanner.imaging.mask import Mask, compute_enclosing_box
from lymphplanner.imaging.resample import resample_mask
from lymphplanner.segmentation.class_names import list_roi_names, rename_to_side, split_class_name
from lymphplanner.segmentation.prediction import Prediction

_MIN_PROBABILITY = 0.02


def split_classes(prediction: Prediction, guide: Mapping[Level, Mask]) -> Prediction:
    """Return `prediction` with one class per ROI name.

    A voxel takes the side of the nearest level in `guide`, regardless of its class's side, because
    nnU-Net's default mirroring augmentation confuses left and right. Within a merged class, a voxel
    takes the nearest of the merged levels.
    """
    grid = prediction.grid
    seeds = {level.roi_name: resample_mask(mask, grid) for level, mask in guide.items()}
    sides = _partition_sides(grid, seeds, [level for level in guide if level.side is Side.LEFT])
    predicted_names = list_roi_names(prediction.by_class)
    result: dict[str, NDArray[np.float32]] = defaultdict(
        lambda: np.zeros(grid.shape_zyx, np.float32)
    )
    for name, probability in prediction.by_class.items():
        if not split_class_name(name):
            continue
        likely = Mask.from_array(grid, probability > _MIN_PROBABILITY)
        components = [(rename_to_side(side, name), likely & half) for side, half in sides.items()]
        for parts, component in components or [(split_class_name(name), likely)]:
            for part, mask in partition_by_nearest(component, parts, seeds):
                if part in predicted_names:
                    result[part][mask.box] += probability[mask.box] * mask.voxels
    return Prediction(grid, dict(result))


def _partition_sides(
    grid: Grid, seeds: Mapping[str, Mask], left: Sequence[Level]
) -> dict[Side, Mask]:
    """Partition `grid` into left and right by the nearest paired level; empty if there is none."""
    pairs = [(seeds[level.roi_name], seeds[level.mirrored_level.roi_name]) for level in left]
    complete_pairs = [pair for pair in pairs if not any(mask.is_empty for mask in pair)]
    if not complete_pairs:
        return {}
    halves = [Mask.from_union(grid, masks) for masks in zip(*complete_pairs, strict=True)]
    is_left = _find_nearest_mask(halves, grid.full_box) == 0
    return {Side.LEFT: Mask.from_array(grid, is_left), Side.RIGHT: Mask.from_array(grid, ~is_left)}


def partition_by_nearest(
    component: Mask, parts: Sequence[str], seeds: Mapping[str, Mask]
) -> Iterator[tuple[str, Mask]]:
    """Partition the mask `component` among the ROI names `parts` by the nearest mask in `seeds`."""
    if component.is_empty:
        return
    found = [part for part in parts if part in seeds and not seeds[part].is_empty]
    if len(found) < 2:
        yield (found or parts)[0], component
        return
    box = compute_enclosing_box([component.box, *(seeds[part].box for part in found)])
    nearest, voxels = (
        _find_nearest_mask([seeds[part] for part in found], box),
        component.to_array(box),
    )
    for mask_index, part in enumerate(found):
        yield part, Mask.from_array(component.grid, voxels & (nearest == mask_index), box)


def _find_nearest_mask(masks: Sequence[Mask], box: BoundingBox) -> NDArray[np.int8]:
    """Return the index of the nearest of `masks` for each voxel of `box`."""
    mask_indices = np.full(masks[0].to_array(box).shape, -1, np.int8)
    for mask_index, mask in enumerate(masks):
        mask_indices[mask.to_array(box)] = mask_index
    index = ndimage.distance_transform_edt(
        mask_indices < 0, masks[0].grid.spacing_zyx_mm, return_distances=False, return_indices=True
    )
    return mask_indices[tuple(index)]
