"""An off-centre cylinder with box-shaped levels, which replaces a neck CT and its segmentation."""

import numpy as np

from lymphplanner.anatomy.levels import PREDICTED_LEVELS, Level, Side
from lymphplanner.anatomy.organs import SUBMANDIBULAR
from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.segmentation.result import ModelInfo, QualityFlag, QualityIssue, Segmentation

MIDLINE_MM = 10
"""The x coordinate of the midline, which is deliberately not 0."""
BOXES = {
    "Ia": ((-6, 6), (-54, -42), (75, 90)),
    "VIa": ((-6, 6), (-54, -42), (15, 60)),
    "VIb": ((-6, 6), (-39, -30), (15, 45)),
    "Ib": ((9, 27), (-48, -27), (75, 96)),
    "II": ((27, 48), (-24, 6), (75, 105)),
    "III": ((27, 48), (-24, 6), (45, 75)),
    "IVa": ((27, 48), (-24, 6), (24, 45)),
    "IVb": ((27, 48), (-24, 6), (12, 24)),
    "Va": ((36, 57), (6, 24), (45, 75)),
    "Vb": ((36, 57), (6, 24), (30, 45)),
    "Vc": ((36, 57), (6, 24), (18, 30)),
    "VIIa": ((9, 18), (-9, 0), (90, 111)),
    "VIIb": ((27, 39), (-12, 0), (105, 117)),
}
"""Each level's ranges in mm: distance from the midline, y and z."""


class BoxPhantom:
    """Skin at 64 mm, an airway of 9 mm radius at y = -18, and bone of 14 mm radius at y = 20."""

    def __init__(self, directory):
        grid = Grid.from_origin((-74.25, -79.375, 1.5), (1.5, 1.25, 3.0), (112, 128, 44))
        self.z, self.y, x = np.ix_(grid.z_mm, grid.y_mm, grid.x_mm)
        self.x = x - MIDLINE_MM
        hu = np.where(np.hypot(self.x, self.y) < 64, 40, -1000)
        hu = np.where(np.hypot(self.x, self.y + 18) < 9, -1000, hu)
        hu = np.where(np.hypot(self.x, self.y - 20) < 14, 900, hu)
        self.volume = CtImage(grid, np.broadcast_to(hu, grid.shape_zyx).astype(np.int16))
        self.directory = directory
        self.ct = self.write_series(directory)
        self.grid = self.ct.volume.grid
        self.segmentation = Segmentation(
            {level: self.make_box(*BOXES[level.name], level.side) for level in PREDICTED_LEVELS},
            {SUBMANDIBULAR[Side.LEFT]: self.make_box((15, 27), (-39, -27), (78, 90))},
            (QualityFlag(Level.parse("L-IVa"), QualityIssue.SIZE, "L-IVa is unusually large."),),
            ModelInfo("boxes", "ab" * 32, "No clinician drew its training levels.", "Untested."),
        )

    def write_series(self, directory, volume=None, **details):
        details = {"patient_name": "Test^Patient", "uid_seed": "neck", **details}
        write_ct_series(directory, volume or self.volume, **details)
        return open_ct(directory)

    def make_box(self, x, y, z, side=Side.LEFT):
        across = -self.x if side is Side.RIGHT else self.x
        inside = True
        for mm, (low, high) in zip((across, self.y, self.z), (x, y, z), strict=True):
            inside = inside & (mm >= low) & (mm < high)
        return Mask.from_array(self.grid, inside)

    def make_sphere(self, x, y, z, radius):
        distance = np.sqrt((self.x - x) ** 2 + (self.y - y) ** 2 + (self.z - z) ** 2)
        return Mask.from_array(self.grid, distance < radius)
