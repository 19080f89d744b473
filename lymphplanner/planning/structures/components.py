"""Connected components of a structure mask."""

import re
from collections.abc import Iterable

import numpy as np

from lymphplanner.errors import InputError
from lymphplanner.imaging.components import find_connected_components
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.structures.naming import make_unique_name

MAX_COMPONENT_COUNT, MAX_VOLUME_CC = 200, 1000
MIN_COMPONENT_CC = 0.01


def find_significant_components(name: str, mask: Mask) -> list[Mask]:
    """Return the connected components of `mask` in descending volume, omitting fragments under
    `MIN_COMPONENT_CC` or three voxels unless all are.

    Raises an `InputError` that mentions `name` if `mask` exceeds `MAX_VOLUME_CC` or
    `MAX_COMPONENT_COUNT`.
    """
    if mask.volume_cc > MAX_VOLUME_CC:
        size = f"larger than {MAX_VOLUME_CC:,} cc ({mask.volume_cc:,.0f} cc)"
        raise InputError(f"{name} is {size}: it is not a node.")
    components = sorted(find_connected_components(mask), key=lambda component: -component.volume_cc)
    if len(components) > MAX_COMPONENT_COUNT:
        raise InputError(
            f"{name} has more than {MAX_COMPONENT_COUNT} separate pieces: these are not nodes."
        )
    large = [p for p in components if p.volume_cc >= MIN_COMPONENT_CC and p.voxels.sum() > 2]
    return large or components[:1] or [mask]


def partition_mask(name: str, mask: Mask) -> list[Mask]:
    """Return the `find_significant_components` of `mask`, with each omitted fragment joined to the
    nearest one, so that their union is `mask`.
    """
    components = find_significant_components(name, mask)
    fragments = find_connected_components(mask - Mask.from_union(mask.grid, components))
    centroids_lps = [component.centroid_lps for component in components] if fragments else []
    for fragment in fragments:
        distances_mm = np.linalg.norm(np.subtract(centroids_lps, fragment.centroid_lps), axis=1)
        components[distances_mm.argmin()] |= fragment
    return components


def name_components(name: str, count: int, existing_names: Iterable[str]) -> list[str]:
    """Return `count` names such as `GTV#2` that are not in `existing_names`, or `[name]` if `count`
    is 1.
    """
    if count == 1:
        return [name]
    stem, used_names = re.sub(r"[^\w+-]", "_", name, flags=re.ASCII)[:12], list(existing_names)
    return [make_unique_name(f"{stem}#{number}", used_names) for number in range(1, count + 1)]
