"""Placing an oblique, sheared or non-axial volume on a `Grid` in true patient coordinates."""

import math
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lymphplanner.imaging.ct_image import AIR_HU
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import MAX_ANGLE_RAD, FileLayout, Image, Unit

MAX_RESAMPLED_VOXELS = 150_000_000


def resample_to_patient_axes(
    values: NDArray[Any],
    affine_lps: NDArray[np.float64],
    outside_value: float,
    *,
    is_label_map: bool = False,
) -> tuple[Grid, NDArray[Any]]:
    """Resample `values` (k, j, i) to an axial grid that encloses them, keeping their data type.

    `affine_lps` is the 3 x 4 matrix from (i, j, k, 1) to LPS mm. Interpolation is linear, or
    nearest-neighbour if `is_label_map`. Axes that are only permuted or reversed are copied exactly.
    """
    axes, origin = affine_lps[:, :3], affine_lps[:, 3]
    inverse = np.linalg.inv(axes)
    spacing_mm = 1 / np.abs(inverse).max(axis=0)
    corners = np.array(list(product(*((0, size - 1) for size in values.shape[::-1])))) @ axes.T
    if not _is_permutation(axes):
        # Thick slices are oversampled, so that interpolation does not blur them a second time.
        spacing_mm = np.maximum(spacing_mm / 2, spacing_mm.min())
        voxel_count = math.prod(np.ptp(corners, axis=0) / spacing_mm + 1)
        spacing_mm *= max(1, voxel_count / MAX_RESAMPLED_VOXELS) ** (1 / 3)
    size_xyz = np.rint(np.ptp(corners, axis=0) / spacing_mm).astype(int) + 1
    grid = Grid.from_origin(origin + corners.min(axis=0), spacing_mm, size_xyz)
    resampled = ndimage.affine_transform(
        values,
        (inverse * spacing_mm)[::-1, ::-1].round(9),
        (inverse @ corners.min(axis=0))[::-1].round(9),
        grid.shape_zyx,
        order=0 if is_label_map else 1,
        mode="grid-constant",
        cval=outside_value,
    )
    return grid, resampled


def align_to_patient_axes(image: Image, *, is_label_map: bool = False) -> Image:
    """Return `image`, read from a NIfTI or NRRD file, in that file's true patient coordinates.

    An image that is not oblique is returned as it is.
    """
    direction = np.reshape(image.file_layout.direction, (3, 3))
    if _is_permutation(direction):
        return image
    axes = direction * image.grid.spacing_zyx_mm[::-1]
    grid, values = resample_to_patient_axes(
        image.values,
        np.column_stack([axes, image.grid.corners_lps[0]]),
        AIR_HU if image.unit is Unit.HU else 0,
        is_label_map=is_label_map,
    )
    warnings = tuple(warning for warning in image.warnings if "oblique" not in warning)
    return replace(image, grid=grid, values=values, file_layout=FileLayout(), warnings=warnings)


def _is_permutation(axes: NDArray[np.float64]) -> bool:
    cosines = np.abs(axes / np.linalg.norm(axes, axis=0))
    return bool(np.abs(cosines - np.rint(cosines)).max() <= MAX_ANGLE_RAD)
