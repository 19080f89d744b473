"""Plan a bilateral neck on each DICOM directory given, and save its CTV and flags beside it.

It uses only calls that release 0.1.0 documents, so PYTHONPATH can select that release.
"""

import sys

import numpy as np

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.dicom.ct import open_ct
from lymphplanner.planning.case import Case

LEVELS = [Level(name, side) for name in ("Ib", "II", "III", "IVa", "IVb") for side in Side]


def save_ctv(directory):
    """Write `directory`.npz: the CTV, each level's mask, and the flags of the selected levels."""
    case = Case(open_ct(directory))
    case.segment()
    case.set_tumour(Tumour(Site.parse("tonsil"), 2, Laterality.LEFT))
    case.set_positive("L-II")
    case.choose(LEVELS)
    ctv = np.any([t.mask.to_array() for t in case.targets if t.kind == "CTV"], axis=0)
    labels = np.zeros(ctv.shape, np.uint8)
    for number, level in enumerate(LEVELS, start=1):
        labels[case.structures[level.roi_name].mask.to_array()] = number
    flags = [flag for level in LEVELS for flag in case.structures[level.roi_name].flags]
    np.savez_compressed(f"{directory}.npz", ctv=ctv, labels=labels, flags=np.array(flags, str))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        save_ctv(argument)
