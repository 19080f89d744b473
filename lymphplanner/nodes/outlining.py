"""Segment a node from one seed voxel.

Region growing leaks into adjacent muscle or veins of equal attenuation. Instead, rays are cast from
the seed to the first voxel outside the node's HU range, an ellipsoid is fitted robustly to their
endpoints, and the mask is the tissue in that HU range within the ellipsoid.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.optimize import least_squares

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import AIR_HU, CtImage
from lymphplanner.imaging.mask import Mask

Floats = NDArray[np.float64]

SEARCH_RADIUS_MM = 35
NODE_HU = (-10, 250)
LOOSENESS_RANGE = range(-2, 5)
_FAT_HU = -90
_MIN_TOLERANCE_HU = 28
_RAY_COUNT, _STEP_MM = 240, 0.4
_MIN_BOUNDARY_FRACTION = 0.4
"""The minimum fraction of rays that must end on the ellipsoid's surface."""
_MANUAL_ADVICE = "Click nearer the middle of the node, or draw it with the brush."


def outline_node(volume: CtImage, index_zyx: tuple[int, int, int], looseness: int = 0) -> Mask:
    """Return a draft mask of the node that contains the voxel `index_zyx` of `volume`.

    Each unit of `looseness` multiplies the HU tolerance by 1.4, for example to include the rim of a
    necrotic node. Raises `InputError` if the seed is outside the volume or `NODE_HU`, or if no
    boundary is found.
    """
    grid = volume.grid
    if not all(0 <= index < size for index, size in zip(index_zyx, grid.shape_zyx, strict=True)):
        raise InputError("This point is outside the CT.")
    seed_lps = grid.to_lps(index_zyx)
    box = grid.find_box_between(seed_lps - SEARCH_RADIUS_MM, seed_lps + SEARCH_RADIUS_MM)
    cropped = volume.crop_to_box(box)
    raw = cropped.hu.astype(float)
    hu = ndimage.gaussian_filter(raw, 0.6 / np.array(grid.spacing_zyx_mm))
    points = cropped.grid.to_lps(np.moveaxis(np.indices(hu.shape), 0, -1))
    distance = np.linalg.norm(points - seed_lps, axis=-1)
    density = float(np.median(hu[distance <= 1.6]))
    if not NODE_HU[0] <= density <= NODE_HU[1]:
        cause = f"This is fat, air, bone or a vessel ({density:.0f} HU), not a node."
        raise InputError(cause, advice=_MANUAL_ADVICE)
    noise = 1.48 * np.median(np.abs(hu[distance <= 2.5] - density))
    tolerance = float(np.clip(3 * noise, _MIN_TOLERANCE_HU, 2 * _MIN_TOLERANCE_HU))
    tolerance *= 1.4**looseness
    fat_midpoint_hu = (density + _FAT_HU) / 2
    low, high = max(density - tolerance, fat_midpoint_hu), density + tolerance

    directions, steps = _make_ray_directions(), np.arange(0, SEARCH_RADIUS_MM, _STEP_MM)
    centre = seed_lps
    for _ in range(3):
        rays = cropped.grid.to_index(centre + directions[:, None] * steps[:, None])
        profiles = ndimage.map_coordinates(hu, np.moveaxis(rays, -1, 0), order=1, cval=AIR_HU)
        out_of_range = (profiles < low) | (profiles > high)
        out_of_range[:, :2], out_of_range[:, -1] = False, True
        endpoints = centre + directions * steps[out_of_range.argmax(axis=1), None]
        centre, to_unit_sphere = _fit_ellipsoid(endpoints, centre)
    on_border = np.abs(_compute_signed_distance_mm(endpoints, centre, to_unit_sphere)) < max(
        1.5, grid.spacing_zyx_mm[0] / 2
    )
    on_border &= np.linalg.norm(endpoints - seed_lps, axis=1) < SEARCH_RADIUS_MM - 2
    if (
        on_border.mean() < _MIN_BOUNDARY_FRACTION
        or _compute_signed_distance_mm(seed_lps, centre, to_unit_sphere) > 1.5
    ):
        raise InputError("No border of a node shows around this point.", advice=_MANUAL_ADVICE)

    signed_distance = _compute_signed_distance_mm(points, centre, to_unit_sphere)
    # Rays end early in the blurred edge; the true boundary is at the HU midpoint to fat.
    edge = (raw > fat_midpoint_hu) & (hu < low) & (signed_distance < 1.5)
    mask = edge | ((hu >= low) & (hu <= high) & (signed_distance < 0.8)) | (signed_distance < -1.5)
    mask = np.array([ndimage.binary_fill_holes(slice_mask) for slice_mask in mask])
    mask &= ndimage.uniform_filter(mask.astype(float), (1, 3, 3)) > 0.4
    labels, _ = ndimage.label(mask)
    if np.count_nonzero(mask) < 2:
        raise InputError(
            "The region at this point has fewer than two voxels.", advice=_MANUAL_ADVICE
        )
    return Mask.from_array(grid, labels == labels[mask][signed_distance[mask].argmin()], box)


def _make_ray_directions() -> Floats:
    """Return unit vectors distributed uniformly over the sphere by a Fibonacci spiral."""
    number = np.arange(_RAY_COUNT) + 0.5
    z, azimuth = 1 - 2 * number / _RAY_COUNT, np.pi * (3 - np.sqrt(5)) * number
    return np.column_stack(
        [np.sqrt(1 - z**2) * np.cos(azimuth), np.sqrt(1 - z**2) * np.sin(azimuth), z]
    )


def _compute_signed_distance_mm(points: Floats, centre: Floats, to_unit_sphere: Floats) -> Floats:
    """Return the signed radial distance (mm) of `points` from the ellipsoid; positive outside."""
    offsets = points - centre + 1e-6
    return np.linalg.norm(offsets, axis=-1) * (
        1 - 1 / np.linalg.norm(offsets @ to_unit_sphere, axis=-1)
    )


def _fit_ellipsoid(endpoints: Floats, start: Floats) -> tuple[Floats, Floats]:
    """Return the centre, and the matrix that maps the ellipsoid to a unit sphere."""

    def unpack_ellipsoid(values: Floats) -> tuple[Floats, Floats]:
        shear = np.eye(3)
        shear[np.triu_indices(3, 1)] = values[6:]
        return values[:3], shear * np.exp(-values[3:6])

    def compute_residuals(values: Floats) -> Floats:
        signed_distance = _compute_signed_distance_mm(endpoints, *unpack_ellipsoid(values))
        # Asymmetric robust loss: rays that leak into adjacent tissue get a bounded residual.
        residuals = np.where(
            signed_distance > 0, np.tanh(signed_distance / 1.5), np.arcsinh(signed_distance / 1.5)
        )
        return np.concatenate([residuals, 3 * (values[3:6] - values[3:6].mean()), 3 * values[6:]])

    radius = np.quantile(np.linalg.norm(endpoints - start, axis=1), 0.4)
    initial_parameters = np.concatenate([start, np.full(3, np.log(radius)), np.zeros(3)])
    return unpack_ellipsoid(
        least_squares(compute_residuals, initial_parameters, max_nfev=30, ftol=1e-4).x
    )
