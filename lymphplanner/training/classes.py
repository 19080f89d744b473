"""The output classes of the models that this package trains."""

import numpy as np

from lymphplanner.anatomy.levels import PREDICTED_LEVELS
from lymphplanner.anatomy.organs import mirror_roi_name

LEVEL_CLASS_NAMES = tuple(level.roi_name for level in PREDICTED_LEVELS)
ORGAN_CLASS_NAMES = (
    *("Parotid_L", "Parotid_R", "Glnd_Submand_L", "Glnd_Submand_R", "Bone_Mandible"),
    *("SpinalCord", "Brainstem"),
)
CLASS_NAMES = ("background", *LEVEL_CLASS_NAMES, *ORGAN_CLASS_NAMES)
"""Append only: a model with fewer classes, such as one of release 0.1.0, has a prefix of these."""
CLASS_INDEX = {name: index for index, name in enumerate(CLASS_NAMES)}
IGNORE_INDEX = 255
"""The label of voxels that are excluded from the loss, such as those beyond a scan's ends."""

MIRRORED_CLASS = np.arange(256, dtype=np.uint8)
"""Lookup table from a label to the label of the contralateral structure."""
MIRRORED_CLASS[: len(CLASS_NAMES)] = [CLASS_INDEX[mirror_roi_name(name)] for name in CLASS_NAMES]
