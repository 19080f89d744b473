"""Synthetic PET and CT series of the box phantom's patient."""

import numpy as np

from lymphplanner.commissioning.suv_check import make_pet_attributes
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from tests.support.box_phantom import MIDLINE_MM

NODE_LPS = (MIDLINE_MM + 38, -10, 90)
"""In left level II."""
NODE_SIGMA_MM = 6
OFFSET_MM = np.array([12.0, -8.0, 0.0])
"""From the planning CT's coordinates to those of the PET-CT."""


def write_pet(directory, peaks=((NODE_LPS, 9),), offset_mm=(0, 0, 0), slice_count=44, **attributes):
    """Write a PET with SUV 1 in the body, and a Gaussian for each (position, SUVmax) of `peaks`."""
    origin = np.array([-72.0, -79.0, 0.0])
    grid = Grid.from_origin(origin, (3, 3, 3), (56, 54, slice_count))
    z, y, x = np.ix_(grid.z_mm, grid.y_mm, grid.x_mm)
    suv = (np.hypot(x - MIDLINE_MM, y) < 64) + 0 * z
    for (peak_x, peak_y, peak_z), suv_max in peaks:
        squared_mm2 = (x - peak_x) ** 2 + (y - peak_y) ** 2 + (z - peak_z) ** 2
        suv = suv + (suv_max - 1) * np.exp(-squared_mm2 / (2 * NODE_SIGMA_MM**2))
    grid = Grid.from_origin(origin + offset_mm, (3, 3, 3), grid.shape_zyx[::-1])
    volume = CtImage(grid, np.rint(1000 * suv).astype(np.int16))
    write_ct_series(
        directory, volume, description="", attributes=make_pet_attributes() | attributes
    )
    return directory


def write_pet_ct(directory, phantom):
    """Write a PET and its CT in a frame of reference of their own, displaced by `OFFSET_MM`."""
    grid = phantom.grid
    origin = grid.corners_lps[0] + OFFSET_MM
    grid = Grid.from_origin(origin, grid.spacing_zyx_mm[::-1], grid.shape_zyx[::-1])
    ct = phantom.write_series(directory / "ct", CtImage(grid, phantom.volume.hu), uid_seed="pet-ct")
    write_pet(directory / "pet", offset_mm=OFFSET_MM, FrameOfReferenceUID=ct.frame_of_reference_uid)
    return directory
