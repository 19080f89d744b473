"""The geometry that a NIfTI or NRRD file stores: its checks, and its conversion to a `Grid`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import (
    MAX_ANGLE_RAD,
    MAX_SPACING_MM,
    MAX_VOXELS,
    MIN_SPACING_MM,
    FileLayout,
    Image,
)

MAX_OBLIQUITY_DEGREES = 30
CONVERSION_ADVICE = "Open the DICOM series, or convert it again."
_SLICE_POSITION_TOLERANCE_MM = 0.05


@dataclass(frozen=True, eq=False)
class StoredImage:
    """The content of an image file, in the file's own axis order."""

    layers: NDArray[Any]
    """Indexed layer, k, j, i. Only a segmentation with overlapping segments has several layers."""
    affine_lps: NDArray[np.float64]
    """The 3 x 4 matrix from (i, j, k, 1) to LPS millimetres."""
    layout: FileLayout = field(default_factory=FileLayout)
    metadata: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def to_image(self, layer: int = 0) -> Image:
        """Return `layer` with its axes in LPS order. Raises `InputError` for invalid geometry."""
        axes, origin = self.affine_lps[:, :3], self.affine_lps[:, 3]
        warnings = (*self.warnings, *_check_geometry(self.affine_lps))
        spacing = np.linalg.norm(axes, axis=0)
        stored_axes = np.abs(axes / spacing).argmax(axis=1)
        signs = np.sign(axes[range(3), stored_axes]).astype(int)
        values = self.layers[layer].T.transpose(stored_axes)
        origin = origin + axes[:, stored_axes] @ ((signs < 0) * (np.array(values.shape) - 1))
        layout = replace(
            self.layout,
            direction=tuple(((axes / spacing)[:, stored_axes] * signs).ravel().tolist()),
            stored_axes=tuple(stored_axes.tolist()),
            stored_signs=tuple(signs.tolist()),
        )
        grid = Grid.from_origin(origin, spacing[stored_axes], values.shape)
        values = values[:: signs[0], :: signs[1], :: signs[2]].T
        values = np.require(values, values.dtype.newbyteorder("="), ("C", "W"))
        return Image(grid, values, file_layout=layout, warnings=warnings)

    @staticmethod
    def from_image(image: Image) -> StoredImage:
        """Invert `to_image`. Raises `InputError` if the slices of `image` are unevenly spaced."""
        grid, layout = image.grid, image.file_layout
        uniform_z_mm = np.linspace(grid.z_mm[0], grid.z_mm[-1], len(grid.z_mm))
        if np.abs(grid.z_mm - uniform_z_mm).max() > _SLICE_POSITION_TOLERANCE_MM:
            raise InputError(
                "The CT's slices are unevenly spaced, which this format cannot represent.",
                advice="Write an RTSTRUCT (.dcm) instead.",
            )
        spacing = (*grid.spacing_xy_mm, grid.thickness_mm.mean())
        axes, signs = np.reshape(layout.direction, (3, 3)) * spacing, np.array(layout.stored_signs)
        origin = grid.corners_lps[0] + axes @ ((signs < 0) * (np.array(grid.shape_zyx[::-1]) - 1))
        order = np.argsort(layout.stored_axes).tolist()
        values = image.values.T[:: signs[0], :: signs[1], :: signs[2]].transpose(order).T
        affine_lps = np.column_stack([(axes * signs)[:, order], origin]).round(10)
        return StoredImage(values[None], affine_lps, layout)


def check_voxel_count(size: tuple[int, ...]) -> None:
    """Raise `InputError` if an image of `size` has no voxel, or more than `MAX_VOXELS`."""
    if min(size) < 1:
        raise InputError(f"The image has no voxels: its size is {format_numbers(size, ' x ')}.")
    if math.prod(size) > MAX_VOXELS:
        raise InputError(
            f"The image has more than {MAX_VOXELS:,} voxels: {format_numbers(size, ' x ')}."
        )


def format_numbers(numbers: Any, separator: str = ", ") -> str:
    """Join `numbers`, an array or a sequence, with five significant digits each."""
    return separator.join(f"{number + 0:.5g}" for number in np.ravel(numbers).tolist())


def _check_geometry(affine_lps: NDArray[np.float64]) -> list[str]:
    """Raise `InputError` unless `affine_lps` is a regular grid with known sides; give warnings."""
    if not np.isfinite(affine_lps).all():
        cause = f"The image's transform is not finite: {format_numbers(affine_lps)}."
        raise InputError(cause, advice=CONVERSION_ADVICE)
    spacing = np.linalg.norm(affine_lps[:, :3], axis=0)
    if spacing.min() < MIN_SPACING_MM or spacing.max() > MAX_SPACING_MM:
        raise InputError(
            f"The voxel size is {format_numbers(spacing, ' x ')} mm; it must be from "
            f"{MIN_SPACING_MM:g} to {MAX_SPACING_MM:g} mm.",
            advice=CONVERSION_ADVICE,
        )
    direction = affine_lps[:, :3] / spacing
    if (shear := np.abs(direction.T @ direction - np.eye(3)).max()) > MAX_ANGLE_RAD:
        raise InputError(
            f"The image's axes are sheared by {math.degrees(math.asin(min(shear, 1))):.2g} "
            "degrees, as by a gantry tilt.",
            advice="Resample it to perpendicular axes.",
        )
    angle_rad = math.acos(min(np.abs(direction).max(axis=0).min(), 1))
    obliquity = f"The image is oblique by {math.degrees(angle_rad):.2g} degrees"
    if math.degrees(angle_rad) > MAX_OBLIQUITY_DEGREES:
        cause = f"{obliquity}; the limit is {MAX_OBLIQUITY_DEGREES}."
        raise InputError(cause, advice="Resample it to axial slices.")
    if angle_rad > MAX_ANGLE_RAD:
        return [f"{obliquity}. Its own axes are used as the patient's."]
    if np.array_equal(np.abs(affine_lps), np.eye(3, 4)):
        return [
            "The image has 1 mm voxels and origin 0, which programs write by default when the "
            "geometry is lost. Check its sides and its scale."
        ]
    return []
