"""An asymmetric phantom that makes any mirroring, rotation or translation visible.

A water cylinder contains a bone letter L on the patient's left, an air rod on the right, a dense
anterior rod and a superior sphere. Its ROIs outline these, a ring and three single voxels.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.roi import Roi, RoiKind
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.imaging.ct_image import AIR_HU, CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.storage.atomic import write_directory_atomically

STRUCTURE_SET_FILE = "RS.dcm"
HU_BY_ROI = {
    "Body": 0,
    "Letter_L": 1000,
    "Air_R": -800,
    "Rod_Ant": 500,
    "Ball_Sup": 300,
    "Ring_Post": 150,
}
"""The HU value inside each ROI that is visible in the image."""


@dataclass(frozen=True)
class Phantom:
    volume: CtImage
    rois: tuple[Roi, ...]

    def get_roi(self, name: str) -> Roi:
        return next(roi for roi in self.rois if roi.name == name)


def make_phantom(spacing_xy_mm: tuple[float, float] = (1.0, 1.0)) -> Phantom:
    """Return the phantom, off-centre on 40 slices 3 mm apart, with pixels of `spacing_xy_mm`."""
    size_xy = np.rint(np.divide((192, 176), spacing_xy_mm))
    grid = Grid.from_origin((-90.0, -84.0, -55.0), (*spacing_xy_mm, 3.0), (*size_xy, 40))
    z, y, x = np.ix_(grid.z_mm, grid.y_mm, grid.x_mm)

    def is_in_range(mm: NDArray[np.float64], low: float, high: float) -> NDArray[np.bool_]:
        return (mm >= low) & (mm < high)

    def make_disc(centre_x: float, centre_y: float, radius: float) -> NDArray[np.bool_]:
        return np.hypot(x - centre_x, y - centre_y) < radius

    middle = is_in_range(z, -30, 30)
    stem = is_in_range(x, 30, 38) & is_in_range(y, -20, 20)
    foot = is_in_range(x, 30, 56) & is_in_range(y, 12, 20)
    ring = (make_disc(0, 42, 18) & ~make_disc(0, 42, 10)) | make_disc(0, 42, 4)
    single_voxels = np.zeros(grid.shape_zyx, bool)
    for point_lps in ((-20, -25, -1), (-26, -25, -1), (-20, -31, 5)):
        single_voxels[tuple(np.rint(grid.to_index(point_lps)).astype(int))] = True
    shapes = {
        "Body": (make_disc(0, 0, 72) & is_in_range(z, -50, 58), (0, 200, 0)),
        "Letter_L": ((stem | foot) & middle, (255, 60, 60)),
        "Air_R": (make_disc(-42, 0, 9) & is_in_range(z, -30, 0), (60, 140, 255)),
        "Rod_Ant": (make_disc(0, -50, 6) & middle, (255, 220, 0)),
        "Ball_Sup": (x**2 + y**2 + (z - 42) ** 2 < 12**2, (255, 0, 255)),
        "Ring_Post": (ring & middle, (0, 230, 230)),
        "Specks_R": (single_voxels, (255, 150, 0)),
    }
    hu = np.full(grid.shape_zyx, AIR_HU, np.int16)
    rois = []
    for name, (inside, colour_rgb) in shapes.items():
        if name in HU_BY_ROI:
            hu[inside] = HU_BY_ROI[name]
        kind = RoiKind.EXTERNAL if name == "Body" else RoiKind.ORGAN
        rois.append(Roi(name, Mask.from_array(grid, inside), colour_rgb, kind))
    return Phantom(CtImage(grid, hu), tuple(rois))


def write_phantom(
    directory: Path | str,
    *,
    position: str = "HFS",
    reverse_files: bool = False,
    spacing_xy_mm: tuple[float, float] = (1.0, 1.0),
    overwrite: bool = False,
) -> Phantom:
    """Write the phantom's CT series and its ROIs (`RS.dcm`) to `directory`, and return it.

    `position`, `reverse_files`, `overwrite` and the errors are those of `write_ct_series`.
    """
    phantom = make_phantom(spacing_xy_mm)
    with write_directory_atomically(Path(directory), overwrite=overwrite) as staging_directory:
        write_ct_series(
            staging_directory,
            phantom.volume,
            patient_name="Phantom^OneSided",
            patient_id="LP-PHANTOM",
            description=f"One-sided phantom, {position}",
            position=position,
            reverse_files=reverse_files,
        )
        ct = open_ct(staging_directory)
        grid = ct.volume.grid
        rois = [replace(roi, mask=replace(roi.mask, grid=grid)) for roi in phantom.rois]
        write_rtstruct(staging_directory / STRUCTURE_SET_FILE, ct, rois)
    return phantom
