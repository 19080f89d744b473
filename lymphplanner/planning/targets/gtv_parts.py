"""Geometric distinction of nodes from a primary tumour, also where their outlines touch."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy import ndimage

from lymphplanner.anatomy.levels import Level
from lymphplanner.imaging.components import find_connected_components, split_labels
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.targets.mask_cache import MaskCache

MIN_NODE_LEVEL_FRACTION = 0.4
"""A mask is a node if this fraction of it is in a level or within `LEVEL_TOLERANCE_MM` of one."""
LEVEL_TOLERANCE_MM = 2
EROSIONS_MM = 2, 4, 6
MIN_CORE_CC = 0.1


def is_in_levels(mask: Mask, levels: Mapping[Level, Mask]) -> bool:
    """Return whether the non-empty `mask` lies where a node would among `levels`."""
    expanded = apply_margin(mask, LEVEL_TOLERANCE_MM)
    nearby = Mask.from_union(mask.grid, (level & expanded for level in levels.values()))
    in_levels = mask & apply_margin(nearby, LEVEL_TOLERANCE_MM)
    return in_levels.volume_cc >= MIN_NODE_LEVEL_FRACTION * mask.volume_cc


def separate_nodes(mask: Mask, levels: Mapping[Level, Mask], cache: MaskCache) -> list[Mask]:
    """Partition the connected `mask` into a primary tumour and the nodes that touch it.

    If one of `EROSIONS_MM` leaves separate cores both in and outside `levels`, each voxel goes to
    the nearest core. Otherwise the result is `[mask]`.
    """
    for erosion_mm in EROSIONS_MM:
        cores = cache.get_value(mask, ("cores", erosion_mm), partial(_find_cores, erosion_mm))
        nodes = tuple(core for core in cores if len(cores) > 1 and is_in_levels(core, levels))
        if 0 < len(nodes) < len(cores):
            primary = Mask.from_union(mask.grid, (core for core in cores if core not in nodes))
            return cache.get_value(mask, nodes, partial(_assign_to_nearest, (primary, *nodes)))
    return [mask]


def _find_cores(erosion_mm: float, mask: Mask) -> list[Mask]:
    cores = find_connected_components(apply_margin(mask, -erosion_mm))
    return [core for core in cores if core.volume_cc >= MIN_CORE_CC]


def _assign_to_nearest(cores: Sequence[Mask], mask: Mask) -> list[Mask]:
    spacing_mm = mask.grid.spacing_zyx_mm
    distances_mm = [
        ndimage.distance_transform_edt(~core.to_array(mask.box), spacing_mm) for core in cores
    ]
    labels = (np.argmin(distances_mm, axis=0) + 1) * mask.voxels
    return list(split_labels(labels, mask.grid, mask.box).values())
