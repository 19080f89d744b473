"""Gauss-Newton optimisation of a displacement field, at one resolution and in one direction."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lymphplanner.imaging.grid import Grid
from lymphplanner.registration.interpolation import FloatArray, interpolate_array, is_index_inside
from lymphplanner.registration.transforms import DisplacementField

_LOCAL_MEAN_VOXELS, _LOCAL_MEAN_FRACTION = 7, 0.5
"""Subtracting part of the local mean suppresses contrast enhancement and shading."""
_OUTLIER_INTENSITY = 0.05
"""The scale of the Cauchy loss: streaks, boluses and vanished tumour have larger residuals."""
_GRADIENT_SCALE = 0.03
_DAMPING = 1e-3
_CONJUGATE_GRADIENT_STEPS = 15

Weights = list[FloatArray]
"""One matrix for each of z, y and x."""


@dataclass(frozen=True, eq=False)
class MetricPair:
    """Two high-pass filtered images on the isotropic `grid`, and where both have data."""

    grid: Grid
    fixed: FloatArray
    moving: FloatArray
    coverage: FloatArray

    @staticmethod
    def from_images(
        grid: Grid, fixed: FloatArray, moving: FloatArray, is_covered: NDArray[np.bool_]
    ) -> MetricPair:
        first, second = (
            values - _LOCAL_MEAN_FRACTION * ndimage.uniform_filter(values, _LOCAL_MEAN_VOXELS)
            for values in (fixed, moving)
        )
        return MetricPair(grid, first, second, is_covered.astype(np.float32))

    def swap_images(self) -> MetricPair:
        return MetricPair(self.grid, self.moving, self.fixed, self.coverage)


def optimise_field(
    pair: MetricPair, start: DisplacementField, iteration_count: int, stiffness: float
) -> DisplacementField:
    """Return `start` after `iteration_count` steps. `stiffness` weights the membrane energy."""
    voxel_mm, control_mm = pair.grid.spacing_xy_mm[0], start.grid.spacing_xy_mm[0]
    upsampling = [
        np.maximum(1 - np.abs(voxels[:, None] - controls) / control_mm, 0).astype(np.float32)
        for voxels, controls in (
            (pair.grid.z_mm, start.grid.z_mm),
            (pair.grid.y_mm, start.grid.y_mm),
            (pair.grid.x_mm, start.grid.x_mm),
        )
    ]
    averaging = [np.ascontiguousarray(m.T) * np.float32(voxel_mm / control_mm) for m in upsampling]
    vectors = start.vectors_mm[::-1] / np.float32(voxel_mm)  # In voxels, ordered z, y, x.
    identity = np.indices(pair.fixed.shape, np.float32)
    fixed_gradient = np.array(np.gradient(pair.fixed))
    for _ in range(iteration_count):
        index = identity + _apply_weights(upsampling, vectors)
        warped = interpolate_array(pair.moving, index)
        residual = warped - pair.fixed
        # The mean of both images' gradients gives second-order convergence.
        gradient = (np.array(np.gradient(warped)) + fixed_gradient) / (2 * _GRADIENT_SCALE)
        weights = pair.coverage * is_index_inside(warped.shape, index)
        weighted = gradient * (weights / (1 + (residual / _OUTLIER_INTENSITY) ** 2))
        force = _apply_weights(averaging, weighted * (residual / _GRADIENT_SCALE))
        hessian = np.empty((3, *force.shape), np.float32)
        for i, j in combinations_with_replacement(range(3), 2):
            hessian[i, j] = hessian[j, i] = _apply_weights(averaging, weighted[i] * gradient[j])
        vectors = vectors + _solve_step(hessian, force, vectors, stiffness)
    return DisplacementField(start.grid, np.ascontiguousarray(vectors[::-1] * np.float32(voxel_mm)))


def _apply_weights(weights: Weights, values: FloatArray) -> FloatArray:
    """Multiply the last three axes of `values` by the separable `weights`."""
    planes = weights[1] @ (values @ weights[2].T)
    result = weights[0] @ planes.reshape(*planes.shape[:-2], -1)
    return result.reshape(*result.shape[:-1], *planes.shape[-2:])


def _apply_laplacian(vectors: FloatArray) -> FloatArray:
    """Return the gradient of the membrane energy of `vectors`, with free boundaries."""
    result = np.zeros_like(vectors)
    for axis in (1, 2, 3):
        source, target = np.moveaxis(vectors, axis, 0), np.moveaxis(result, axis, 0)
        difference = source[1:] - source[:-1]
        target[1:] += difference
        target[:-1] -= difference
    return result


def _solve_step(
    hessian: FloatArray, force: FloatArray, vectors: FloatArray, stiffness: float
) -> FloatArray:
    """Solve the normal equations by conjugate gradients, with a Jacobi preconditioner."""
    inverse_diagonal = 1 / (hessian[[0, 1, 2], [0, 1, 2]] + 6 * stiffness + _DAMPING)
    residual = -force - stiffness * _apply_laplacian(vectors)
    step, direction, previous = np.zeros_like(force), np.zeros_like(force), 1.0
    for _ in range(_CONJUGATE_GRADIENT_STEPS):
        preconditioned = inverse_diagonal * residual
        if (norm := float(np.vdot(residual, preconditioned))) < 1e-12:
            break
        direction = preconditioned + norm / previous * direction
        product = (hessian * direction).sum(axis=1) + _DAMPING * direction
        product += stiffness * _apply_laplacian(direction)
        length, previous = norm / float(np.vdot(direction, product)), norm
        step += length * direction
        residual -= length * product
    return step
