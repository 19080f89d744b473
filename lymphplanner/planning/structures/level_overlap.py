"""Assignment of a node to the levels that it overlaps."""

from lymphplanner.anatomy.levels import Level
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask

MIN_OVERLAP_FRACTION, MIN_OVERLAP_CC = 0.15, 0.5
"""A node is in a level that has this fraction of its overlap with all levels, or this volume."""
SEARCH_MARGIN_MM = 5
"""The margin by which a node that overlaps no level is expanded."""


def compute_overlaps_cc(node: Mask, levels: dict[Level, Mask]) -> dict[Level, float]:
    """Return the non-zero overlaps of `node` with `levels`, in cc. A node that overlaps none, as
    a bulky one may, is first expanded by `SEARCH_MARGIN_MM`.
    """
    for margin_mm in (0, SEARCH_MARGIN_MM):
        expanded = apply_margin(node, margin_mm)
        overlaps_cc = {level: (expanded & mask).volume_cc for level, mask in levels.items()}
        if found := {level: volume_cc for level, volume_cc in overlaps_cc.items() if volume_cc}:
            return found
    return {}


def find_overlapping_levels(node: Mask, levels: dict[Level, Mask]) -> frozenset[Level]:
    """Return the `levels` whose overlap with `node` reaches `MIN_OVERLAP_FRACTION` or
    `MIN_OVERLAP_CC`.
    """
    overlaps_cc = compute_overlaps_cc(node, levels)
    threshold_cc = min(MIN_OVERLAP_FRACTION * sum(overlaps_cc.values()), MIN_OVERLAP_CC)
    return frozenset(level for level, volume_cc in overlaps_cc.items() if volume_cc >= threshold_cc)
