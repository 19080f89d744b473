"""Cropping of targets and brush strokes by the CT's tissue classes."""

import numpy as np
from numpy.typing import NDArray

from lymphplanner.imaging.grid import BoundingBox
from lymphplanner.imaging.margins import dilate_voxels, pad_box
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.tissue import OUTSIDE, TissueClassifier


class TissueMap(TissueClassifier):
    """The tissue classes of a planning CT, with the queries that targets and painting need."""

    def get_soft_tissue(self, box: BoundingBox) -> NDArray[np.bool_]:
        """Return which voxels of `box` are inside the body and are neither bone nor air."""
        return self.get_classes(box) == 0

    def crop_from_skin(self, mask: Mask, depth_mm: float) -> Mask:
        """Return the part of `mask` that is more than `depth_mm` below the skin."""
        if mask.is_empty:
            return mask
        box = pad_box(mask.grid, mask.box, depth_mm)
        shallow = dilate_voxels(self.get_classes(box) & OUTSIDE > 0, mask.grid, box, depth_mm)
        return Mask.from_array(mask.grid, mask.to_array(box) & ~shallow, box)
