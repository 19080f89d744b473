"""The volumes of the levels in label maps."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from lymphplanner.anatomy.levels import PREDICTED_LEVELS, Level
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.segmentation.postprocessing import get_level_classes
from lymphplanner.training.classes import CLASS_INDEX
from lymphplanner.training.labelled_scan import ScanFile


def extract_levels(labels: NDArray[np.uint8], grid: Grid) -> dict[Level, Mask]:
    """Return each level's mask in the class indices `labels`. Ib includes its gland."""
    return {
        level: Mask.from_array(
            grid, np.isin(labels, [CLASS_INDEX[name] for name in get_level_classes(level)])
        )
        for level in PREDICTED_LEVELS
    }


def compute_typical_volumes(scan_files: Iterable[ScanFile]) -> dict[str, float]:
    """Return by ROI name the median volume in cc, over both sides, of each level that occurs."""
    volumes_cc: dict[str, list[float]] = {level.name: [] for level in PREDICTED_LEVELS}
    for scan in (file.load_scan() for file in scan_files):
        for level, mask in extract_levels(scan.labels, scan.label_grid).items():
            if mask.volume_cc >= 0.1:
                volumes_cc[level.name].append(mask.volume_cc)
    return {
        level.roi_name: round(float(np.median(volumes_cc[level.name])), 1)
        for level in PREDICTED_LEVELS
        if volumes_cc[level.name]
    }
