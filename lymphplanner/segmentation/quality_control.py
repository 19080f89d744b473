"""Quality control: flag implausible levels, and detect scans that contain no neck."""

from collections.abc import Iterator, Mapping

import numpy as np

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.imaging.mask import Mask
from lymphplanner.segmentation.postprocessing import get_level_classes
from lymphplanner.segmentation.prediction import Prediction
from lymphplanner.segmentation.result import QualityFlag, QualityIssue

SIZE_RATIO = 2.5
SIDE_RATIO = 2.0
MIN_DIFFERENCE_CC = 3.0
MIN_CERTAINTY = 0.6
_NECK_CERTAINTY, _NECK_VOLUME_FRACTION = 0.65, 0.2


def compute_certainties(prediction: Prediction, levels: Mapping[Level, Mask]) -> dict[Level, float]:
    """Return the expected Dice of each of `levels` under `prediction`, from 0 to 1."""
    expected = {}
    for level in levels:
        probability = prediction.sum_classes(get_level_classes(level))
        foreground = probability[probability > 0.5]
        expected[level] = float(2 * foreground.sum() / (len(foreground) + probability.sum() + 1e-6))
    return expected


def contains_neck(
    levels: Mapping[Level, Mask], certainty: Mapping[Level, float], typical_cc: Mapping[str, float]
) -> bool:
    """Return whether two adjacent jugular levels on one side have a plausible volume and
    certainty.
    """

    def is_plausible(level: Level) -> bool:
        large = levels[level].volume_cc >= _NECK_VOLUME_FRACTION * typical_cc.get(level.roi_name, 0)
        return large and certainty[level] >= _NECK_CERTAINTY

    pairs = (("II", "III"), ("III", "IVa"))
    return any(
        is_plausible(Level(a, side)) and is_plausible(Level(b, side))
        for side in Side
        for a, b in pairs
    )


def flag_levels(
    levels: Mapping[Level, Mask], certainty: Mapping[Level, float], typical_cc: Mapping[str, float]
) -> tuple[QualityFlag, ...]:
    """Flag the `levels` that are missing, truncated, asymmetric, uncertain or implausible in size.

    `certainty` is the expected Dice per level, and `typical_cc` the typical volume by ROI name.
    """
    return tuple(
        QualityFlag(level, issue, f"{level} {text}.")
        for level, mask in levels.items()
        for issue, text in _find_quality_issues(
            mask, levels[level.mirrored_level], certainty[level], typical_cc.get(level.roi_name)
        )
    )


def _find_quality_issues(
    mask: Mask, other_side: Mask, certainty: float, typical_cc: float | None
) -> Iterator[tuple[QualityIssue, str]]:
    if mask.is_empty:
        yield QualityIssue.MISSING, "was not found; it may lie beyond the scan"
        return
    cc = mask.volume_cc
    extents = zip(mask.box, mask.grid.shape_zyx, strict=True)
    if any(axis.start == 0 or axis.stop == size for axis, size in extents):
        yield QualityIssue.CUT_OFF, "reaches the edge of the scan, and may be cut off"
    elif typical_cc and _exceeds_volume_ratio(cc, typical_cc, SIZE_RATIO):
        yield QualityIssue.SIZE, f"measures {cc:.1f} cc, where about {typical_cc:.0f} cc is usual"
    if not other_side.is_empty and _exceeds_volume_ratio(cc, other_side.volume_cc, SIDE_RATIO):
        yield (
            QualityIssue.ASYMMETRIC,
            f"measures {cc:.1f} cc, its other side {other_side.volume_cc:.1f} cc",
        )
    if certainty < MIN_CERTAINTY:
        yield QualityIssue.UNCERTAIN, "has a border that the network is unsure of"


def _exceeds_volume_ratio(first_cc: float, second_cc: float, ratio: float) -> bool:
    small, large = np.sort([first_cc, second_cc])
    return bool(large > ratio * small and large - small > min(MIN_DIFFERENCE_CC, 0.8 * large))
