"""Computing the registration of a secondary image. Nothing here changes a case."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lymphplanner.dicom.loaded_image import LoadedImage
from lymphplanner.errors import InputError
from lymphplanner.imaging.mask import compute_enclosing_box
from lymphplanner.planning.images.queries import (
    get_loaded_image,
    get_registered_name,
    get_registration,
)
from lymphplanner.planning.registration_objects import read_transform
from lymphplanner.planning.secondary_image import ImageRegistration, RegistrationMethod
from lymphplanner.planning.state import CaseState
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.registration.deformable import register_deformable
from lymphplanner.registration.interpolation import LpsBounds
from lymphplanner.registration.quality import assess_registration
from lymphplanner.registration.rigid import register_rigid
from lymphplanner.registration.transforms import RigidTransform, Transform

_NECK_MARGIN_MM = 25


def compute_registration(
    state: CaseState, name: str, progress: Progress = ignore_progress, *, deformable: bool = False
) -> ImageRegistration:
    """Register the image `name`, or a PET's own CT, to the neck of the planning CT.

    A manual adjustment is the starting point. Raises `InputError` if the images do not overlap, or
    with `deformable` if the image is no CT.
    """
    fixed, moving = state.ct.volume, get_loaded_image(state, get_registered_name(state, name)).image
    current, region = get_registration(state, name), find_neck_bounds(state)
    is_manual = current is not None and current.method is RegistrationMethod.MANUAL
    initial = current.transform.rigid if current and is_manual else None
    if deformable:
        result = register_deformable(fixed, moving, region, progress, rigid=initial)
        return ImageRegistration(RegistrationMethod.DEFORMABLE, result.transform, result.quality)
    progress(0, "Registering rigidly")
    rigid = register_rigid(fixed, moving, region, initial=initial)
    return ImageRegistration(RegistrationMethod.RIGID, rigid.transform, rigid.quality)


def compute_adjusted_registration(
    state: CaseState, name: str, translation_mm: ArrayLike, angles_xyz_degrees: ArrayLike
) -> ImageRegistration:
    """Return the rigid part of the registration of `name`, with the image moved over the CT.

    `translation_mm` is toward the patient's left, posterior and superior. The rotations are
    right-handed about the same axes, through the centre of the neck. An unregistered image starts
    with its centre there.
    """
    if not np.isfinite(np.append(translation_mm, angles_xyz_degrees)).all():
        raise InputError("translation_mm and angles_xyz_degrees must be finite.")
    centre_lps = np.mean(find_neck_bounds(state) or state.grid.corners_lps, axis=0)
    if current := get_registration(state, name):
        start = current.transform.rigid
    else:
        grid = get_loaded_image(state, get_registered_name(state, name)).image.grid
        start = RigidTransform(np.eye(3), np.mean(grid.corners_lps, axis=0) - centre_lps)
    motion = RigidTransform.from_parameters(angles_xyz_degrees, translation_mm, centre_lps)
    transform = start.compose_after(motion.compute_inverse())
    return _assess_transform(state, name, RegistrationMethod.MANUAL, transform)


def read_registration(state: CaseState, name: str, path: Path) -> ImageRegistration:
    """Read the registration of `name` from the DICOM REG object at `path`, and measure it.

    Raises `InputError` unless it links the frames of reference of the two images.
    """
    moving = get_loaded_image(state, get_registered_name(state, name))
    transform = read_transform(path, LoadedImage.from_ct_series(state.ct), moving)
    return _assess_transform(state, name, RegistrationMethod.IMPORTED, transform)


def find_neck_bounds(state: CaseState) -> LpsBounds | None:
    """Return the LPS corners of the neck on the planning CT, or None if none is found."""
    if not (masks := state.nonempty_level_masks.values()):
        from lymphplanner.segmentation.localisation import locate_neck

        return locate_neck(state.ct.volume)
    box = compute_enclosing_box(mask.box for mask in masks)
    low, high = state.grid.crop_to_box(box).corners_lps
    return low - _NECK_MARGIN_MM, high + _NECK_MARGIN_MM


def _assess_transform(
    state: CaseState, name: str, method: RegistrationMethod, transform: Transform
) -> ImageRegistration:
    moving = get_loaded_image(state, get_registered_name(state, name)).image
    quality = assess_registration(state.ct.volume, moving, transform, find_neck_bounds(state))
    return ImageRegistration(method, transform, quality)
