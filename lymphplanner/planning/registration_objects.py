"""Conversion between DICOM REG objects and the transform from one fixed to one moving image."""

from pathlib import Path

import numpy as np

from lymphplanner.dicom.loaded_image import LoadedImage
from lymphplanner.dicom.spatial_registration import (
    Deformation,
    RegisteredSource,
    SpatialRegistration,
    read_spatial_registration,
)
from lymphplanner.dicom.spatial_registration_writer import (
    write_deformable_registration,
    write_rigid_registration,
)
from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.oblique import resample_to_patient_axes
from lymphplanner.registration.interpolation import compute_voxel_centres
from lymphplanner.registration.transforms import (
    DeformableTransform,
    DisplacementField,
    RigidTransform,
    Transform,
)
from lymphplanner.storage.documents import attribute_errors_to


def read_transform(path: Path, fixed: LoadedImage, moving: LoadedImage) -> Transform:
    """Return the transform from `fixed` to `moving` that the REG object at `path` holds.

    Raise `InputError` if it is unreadable, relates other images, or scales or shears.
    """
    registration = read_spatial_registration(path)
    with attribute_errors_to(path):
        moving_source = _find_source(registration, moving)
        fixed_source = _find_source(registration, fixed, excluded=moving_source)
        to_registered, to_moving = RigidTransform.make_identity(), RigidTransform.make_identity()
        if fixed_source:
            to_registered = _convert_matrix(fixed_source)
        if moving_source and isinstance(moving_source.mapping, Deformation):
            return _convert_deformation(moving_source.mapping, to_registered.compute_inverse())
        if moving_source:
            to_moving = _convert_matrix(moving_source).compute_inverse()
        return to_moving.compose_after(to_registered)


def write_transform(
    path: Path, fixed: LoadedImage, moving: LoadedImage, transform: Transform
) -> None:
    """Write `transform`, from the DICOM series `fixed` to `moving`, as a REG object at `path`."""
    if isinstance(transform, RigidTransform):
        write_rigid_registration(path, fixed, moving, transform.compute_inverse().matrix)
        return
    # A receiver has no deformation outside the grid, so it is extended over all of `fixed`.
    grid = transform.field.grid
    origin, spacing = grid.corners_lps[0], np.array(grid.spacing_zyx_mm[::-1])
    low, high = (np.array(fixed.image.grid.corners_lps) - origin) / spacing
    first, last = np.floor(low), np.ceil(high)
    extended = Grid.from_origin(origin + first * spacing, spacing, last - first + 1)
    points = compute_voxel_centres(extended)
    vectors_mm = transform.transform_points(points) - points
    write_deformable_registration(path, fixed, moving, extended, vectors_mm)


def _find_source(
    registration: SpatialRegistration, image: LoadedImage, excluded: RegisteredSource | None = None
) -> RegisteredSource | None:
    """Return the source that references `image` or its frame; None for the registered frame."""
    frame_uid = image.image.frame_of_reference_uid
    if not frame_uid:
        raise InputError("A REG object applies only to DICOM images with a frame of reference.")
    instance_uids = {each.sop_instance_uid for each in image.slices}
    sources = [source for source in registration.sources if source is not excluded]
    matches = [source for source in sources if source.instance_uids & instance_uids]
    if not matches and frame_uid == registration.frame_of_reference_uid:
        return None
    matches += [source for source in sources if source.frame_of_reference_uid == frame_uid]
    if not matches:
        raise InputError(
            f"This registration does not map the frame of reference of {image.source.name} in "
            "this direction.",
            advice="Check the images, and which of them is the fixed one.",
        )
    return matches[0]


def _convert_matrix(source: RegisteredSource) -> RigidTransform:
    if isinstance(source.mapping, Deformation):
        cause = "This deformable registration has the opposite direction."
        raise InputError(cause, advice="Exchange the fixed and the moving image.")
    try:
        return RigidTransform.from_matrix(source.mapping)
    except ValueError as error:
        raise InputError("Its matrix scales, shears or mirrors; only rigid is read.") from error


def _convert_deformation(deformation: Deformation, to_fixed: RigidTransform) -> DeformableTransform:
    """Split `deformation` into its best rigid fit and a field, which is 0 where undefined."""
    affine, source_points = (
        to_fixed.matrix @ deformation.grid_affine_lps,
        deformation.source_points_lps,
    )
    index = np.moveaxis(np.indices(source_points.shape[:3], np.float32)[::-1], 0, -1)
    points = index @ affine[:3, :3].T + affine[:3, 3]
    is_defined = np.isfinite(source_points).all(axis=-1)
    if not is_defined.any():
        raise InputError("The deformation is undefined everywhere.")
    rigid = RigidTransform.from_point_pairs(points[is_defined], source_points[is_defined])
    vectors = np.where(
        is_defined[..., None], rigid.invert_points(source_points.astype(float)) - points, 0
    )
    grids, components = zip(
        *(resample_to_patient_axes(vectors[..., axis], affine[:3], 0) for axis in range(3)),
        strict=True,
    )
    return DeformableTransform(rigid, DisplacementField(grids[0], np.array(components, np.float32)))
