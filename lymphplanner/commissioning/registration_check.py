"""The self-test's check of rigid registration against a known motion of the demo patient."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import AIR_HU, CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image_files import read_ct_image
from lymphplanner.locations import get_resource_path
from lymphplanner.registration import rigid

_ANGLE_DEGREES, _SHIFT_MM = 6, (14, -9, 21)
_TOLERANCE_MM = 1
_PROBE_OFFSETS_MM = 50 * np.vstack([np.eye(3), -np.eye(3)])


def check_registration() -> str:
    """Register the demo CT to a rotated and shifted copy, and return a summary.

    Raises `InputError` if a point 50 mm from the centre is mapped over 1 mm from its true position.
    """
    fixed = read_ct_image(get_resource_path("resources", "demo-neck.nrrd"))
    low, high = fixed.grid.corners_lps
    grid = Grid.from_origin(
        low + _SHIFT_MM, fixed.grid.spacing_zyx_mm[::-1], fixed.grid.shape_zyx[::-1]
    )
    hu = ndimage.rotate(fixed.hu, _ANGLE_DEGREES, (1, 2), reshape=False, order=1, cval=AIR_HU)
    transform = rigid.register_rigid(fixed, CtImage(grid, hu)).transform
    centre_lps = (low + high) / 2
    rotation = Rotation.from_euler("z", -_ANGLE_DEGREES, degrees=True)
    expected_lps = centre_lps + _SHIFT_MM + rotation.apply(_PROBE_OFFSETS_MM)
    actual_lps = transform.transform_points(centre_lps + _PROBE_OFFSETS_MM)
    error_mm = np.linalg.norm(actual_lps - expected_lps, axis=1).max()
    summary = (
        f"A rotation of {_ANGLE_DEGREES} degrees and a shift of {_SHIFT_MM} mm were recovered "
        f"with an error of {error_mm:.2f} mm; the limit is {_TOLERANCE_MM} mm."
    )
    if not error_mm <= _TOLERANCE_MM:
        raise InputError(summary)
    return summary
