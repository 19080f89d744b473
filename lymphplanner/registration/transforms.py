"""Rigid and deformable transforms. Each maps fixed LPS coordinates to moving LPS coordinates."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lymphplanner.imaging.grid import Grid
from lymphplanner.registration.interpolation import (
    FloatArray,
    Points,
    convert_to_index,
    interpolate_array,
)

_ORTHONORMALITY_TOLERANCE = 1e-3
_INVERSION_ITERATIONS, _INVERSION_STEP = 25, 0.6


@dataclass(frozen=True, eq=False)
class RigidTransform:
    """Maps an LPS point to `rotation @ point + translation_mm`."""

    rotation: NDArray[np.float64]
    translation_mm: NDArray[np.float64]

    @staticmethod
    def make_identity() -> RigidTransform:
        return RigidTransform(np.eye(3), np.zeros(3))

    @staticmethod
    def from_matrix(matrix: ArrayLike) -> RigidTransform:
        """Return the transform of the 4 x 4 `matrix`. Raise `ValueError` unless it is rigid."""
        values = np.array(matrix, float).reshape(4, 4)
        rotation = values[:3, :3]
        if not (
            np.isfinite(values).all()
            and np.allclose(values[3], [0, 0, 0, 1])
            and np.allclose(rotation @ rotation.T, np.eye(3), atol=_ORTHONORMALITY_TOLERANCE)
            and np.linalg.det(rotation) > 0
        ):
            raise ValueError(f"The matrix is not a rotation and a translation: {values.tolist()}.")
        return RigidTransform(rotation, values[:3, 3])

    @staticmethod
    def from_parameters(
        angles_xyz_degrees: ArrayLike, translation_mm: ArrayLike, centre_lps: ArrayLike = (0, 0, 0)
    ) -> RigidTransform:
        """Return right-handed rotations about x, y and z through `centre_lps`, in that order,
        followed by `translation_mm`.
        """
        rotation, centre = np.eye(3), np.asarray(centre_lps, float)
        for axis, angle in enumerate(np.radians(np.asarray(angles_xyz_degrees, float))):
            cross = np.cross(np.eye(3), np.eye(3)[axis])
            step = np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
            rotation = step @ rotation
        return RigidTransform(rotation, centre - rotation @ centre + np.asarray(translation_mm))

    @staticmethod
    def from_point_pairs(fixed_lps: Points, moving_lps: ArrayLike) -> RigidTransform:
        """Return the least-squares fit that maps `fixed_lps` (n, 3) to `moving_lps`."""
        moving = np.asarray(moving_lps, float)
        fixed_centre, moving_centre = fixed_lps.mean(axis=0), moving.mean(axis=0)
        u, _, v = np.linalg.svd((moving - moving_centre).T @ (fixed_lps - fixed_centre))
        rotation = u @ np.diag(np.array([1, 1, np.linalg.det(u @ v)])) @ v
        return RigidTransform(rotation, moving_centre - rotation @ fixed_centre)

    @property
    def matrix(self) -> NDArray[np.float64]:
        """The homogeneous 4 x 4 matrix."""
        return np.vstack([np.column_stack([self.rotation, self.translation_mm]), [0, 0, 0, 1]])

    @property
    def angle_degrees(self) -> float:
        return float(np.degrees(np.arccos(np.clip((np.trace(self.rotation) - 1) / 2, -1, 1))))

    @property
    def rigid(self) -> RigidTransform:
        """The rigid part, as for `DeformableTransform`."""
        return self

    def compose_after(self, first: RigidTransform) -> RigidTransform:
        """Return the transform that applies `first`, then this one."""
        translation_mm = self.transform_points(first.translation_mm)
        return RigidTransform(self.rotation @ first.rotation, translation_mm)

    def compute_inverse(self) -> RigidTransform:
        return RigidTransform(self.rotation.T, -self.rotation.T @ self.translation_mm)

    def transform_points(self, points_lps: Points) -> Points:
        """Map fixed `points_lps` to the moving image."""
        return points_lps @ self.rotation.T + self.translation_mm

    def invert_points(self, points_lps: Points) -> Points:
        """Map moving `points_lps` to the fixed image."""
        return self.compute_inverse().transform_points(points_lps)


@dataclass(frozen=True, eq=False)
class DisplacementField:
    """Displacements on the regular `grid`: trilinear within it, and those of its edge beyond."""

    grid: Grid
    vectors_mm: FloatArray
    """Indexed by LPS component, z, y, x."""

    def sample_vectors(self, points_lps: Points) -> FloatArray:
        """Return the displacements (..., 3) at `points_lps`."""
        index = convert_to_index(self.grid, points_lps)
        return np.stack([interpolate_array(part, index) for part in self.vectors_mm], axis=-1)

    def invert_points(self, points_lps: Points) -> Points:
        """Return the points that the field moves to `points_lps`, by fixed-point iteration."""
        result = points_lps - self.sample_vectors(points_lps)
        for _ in range(_INVERSION_ITERATIONS):
            result += _INVERSION_STEP * (points_lps - result - self.sample_vectors(result))
        return result

    def compute_min_jacobians(self) -> FloatArray:
        """Return the lowest Jacobian determinant at the eight corners of each grid cell."""
        derivatives = [
            np.diff(self.vectors_mm, axis=3 - axis) / np.float32(step_mm)
            + np.eye(3, dtype=np.float32)[axis, :, None, None, None]
            for axis, step_mm in enumerate(self.grid.spacing_zyx_mm[::-1])
        ]
        lowest = np.full(np.subtract(self.grid.shape_zyx, 1), np.inf, np.float32)
        for z, y, x in product([slice(None, -1), slice(1, None)], repeat=3):
            a, b, c = derivatives[0][:, z, y], derivatives[1][:, z, :, x], derivatives[2][..., y, x]
            determinant = sum(a[i] * (b[i - 2] * c[i - 1] - b[i - 1] * c[i - 2]) for i in range(3))
            np.minimum(lowest, determinant, out=lowest)
        return lowest


@dataclass(frozen=True, eq=False)
class DeformableTransform:
    """Displaces a fixed point by `field`, then maps it with `rigid`."""

    rigid: RigidTransform
    field: DisplacementField

    def transform_points(self, points_lps: Points) -> Points:
        """Map fixed `points_lps` to the moving image."""
        return self.rigid.transform_points(points_lps + self.field.sample_vectors(points_lps))

    def invert_points(self, points_lps: Points) -> Points:
        """Map moving `points_lps` to the fixed image."""
        return self.field.invert_points(self.rigid.invert_points(points_lps))


Transform = RigidTransform | DeformableTransform
