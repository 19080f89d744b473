"""Conversion of a user's contours, which may be merged or incomplete, to a label map.

The contours take precedence. An existing model's segmentation of the same CT, the guide, splits
merged contours and supplies the classes that the dataset lacks, so the new model keeps them all.
"""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from lymphplanner.anatomy.level_stacks import LEVEL_STACKS
from lymphplanner.anatomy.organs import mirror_roi_name
from lymphplanner.anatomy.regions import Region
from lymphplanner.datasets.reading import Contours
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.resample import resample_ct, resample_mask
from lymphplanner.segmentation.result import Segmentation
from lymphplanner.segmentation.splitting import partition_by_nearest
from lymphplanner.training.classes import CLASS_INDEX, IGNORE_INDEX
from lymphplanner.training.labelled_scan import LabelledScan, make_training_grid

IGNORE_MARGIN_MM = 6
"""The margin ignored around the guide's level if only other scans have its contour."""
_CONTEXT_MM, _LABEL_MARGIN_MM = 60, IGNORE_MARGIN_MM + 4


def list_region_classes(region: Region) -> list[str]:
    """Return the class names in `region`. Levels without a class are omitted."""
    glands = () if region.spares_gland else region.contained_glands
    names = [level.roi_name for level in sorted(region.levels)]
    names += sorted(organ.roi_name for organ in (*glands, region.organ) if organ)
    return [name for name in names if name in CLASS_INDEX]


def find_contoured_classes(regions: Iterable[Region]) -> frozenset[str]:
    """Return the class names in `regions` and, as patches are mirrored, on their other sides."""
    names = {name for region in regions for name in list_region_classes(region)}
    return frozenset(names | set(map(mirror_roi_name, names)))


def make_labelled_scan(
    volume: CtImage,
    contours: Contours,
    guide: Segmentation,
    dataset_classes: Collection[str],
    spacing_xyz_mm: tuple[float, float, float],
) -> LabelledScan:
    """Label `volume` for a model of `spacing_xyz_mm`.

    `dataset_classes` are the class names that are contoured anywhere in the dataset.
    """
    masks = (*contours.masks.values(), *guide.levels.values(), *guide.organs.values())
    neck = Mask.from_union(volume.grid, masks)
    ct_grid = make_training_grid(volume.grid, *neck.compute_bounds_lps(_CONTEXT_MM), spacing_xyz_mm)
    grid = ct_grid.crop_to_box(ct_grid.find_box_between(*neck.compute_bounds_lps(_LABEL_MARGIN_MM)))
    guide_masks = {level.roi_name: resample_mask(m, grid) for level, m in guide.levels.items()}
    for organ, mask in guide.organs.items():
        organ_mask = resample_mask(mask, grid)
        guide_masks = {name: other - organ_mask for name, other in guide_masks.items()}
        guide_masks[organ.roi_name] = organ_mask
    labels = np.zeros(grid.shape_zyx, np.uint8)
    contour_masks = {region: resample_mask(mask, grid) for region, mask in contours.masks.items()}
    missing_classes = CLASS_INDEX.keys() - _paint_contours(labels, contour_masks, guide_masks)
    missing_masks = {name: mask for name, mask in guide_masks.items() if name in missing_classes}
    _paint_missing_classes(labels, missing_masks, dataset_classes)
    if contours.ignored:
        labels[resample_mask(contours.ignored, grid).to_array()] = IGNORE_INDEX
    return LabelledScan(resample_ct(volume, ct_grid), grid, labels)


def _paint_contours(
    labels: NDArray[np.uint8], masks: Mapping[Region, Mask], guide_masks: Mapping[str, Mask]
) -> set[str]:
    """Paint `masks` into `labels`, the least merged first. Return their class names."""
    painted_classes: set[str] = set()
    glands = {gland for region in masks for gland in region.contained_glands}

    def get_sort_key(region: Region) -> tuple[int, int]:
        rank = 1 if region.levels else 0 if region.organ in glands else 2
        return rank, len(list_region_classes(region))

    for region in sorted(masks, key=get_sort_key):
        mask = masks[region]
        names = [name for name in list_region_classes(region) if name not in painted_classes]
        remainder = Mask.from_array(mask.grid, mask.voxels & (labels[mask.box] == 0), mask.box)
        for name, part in partition_by_nearest(remainder, names, guide_masks) if names else ():
            labels[part.box][part.voxels] = CLASS_INDEX[name]
        painted_classes.update(names)
    return painted_classes


def _paint_missing_classes(
    labels: NDArray[np.uint8], guide_masks: Mapping[str, Mask], dataset_classes: Collection[str]
) -> None:
    """Paint `guide_masks` into the background of `labels`, `dataset_classes` as ignored."""
    is_on_slice = np.array([np.bincount(row.ravel(), minlength=256) > 0 for row in labels])
    for name in sorted(guide_masks, key=lambda name: name in dataset_classes):
        is_ignored = name in dataset_classes
        mask = (
            apply_margin(guide_masks[name], IGNORE_MARGIN_MM) if is_ignored else guide_masks[name]
        )
        is_available = mask.voxels & (labels[mask.box] == 0)
        for stack in ([CLASS_INDEX[level.roi_name] for level in s] for s in LEVEL_STACKS):
            if CLASS_INDEX[name] in stack:  # A slice holds one level of a stack: the user's.
                is_available[is_on_slice[mask.box[0]][:, stack].any(axis=1)] = False
        labels[mask.box][is_available] = IGNORE_INDEX if is_ignored else CLASS_INDEX[name]
