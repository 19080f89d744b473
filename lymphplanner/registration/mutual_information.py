"""The mutual information of two images at sample points, and its maximisation by a rigid motion."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from lymphplanner.registration.interpolation import (
    FloatArray,
    Points,
    convert_to_index,
    interpolate_array,
    interpolate_with_gradient,
    is_index_inside,
)
from lymphplanner.registration.metric_images import MetricImage, NoOverlapError, find_body
from lymphplanner.registration.transforms import RigidTransform

_BODY_MARGIN_MM = 12
_MIN_SAMPLE_COUNT = 100


@dataclass(frozen=True, eq=False)
class FixedSamples:
    """Random points in and around the patient, and the fixed image's intensities at them."""

    points_lps: Points
    intensities: FloatArray

    @staticmethod
    def from_image(fixed: MetricImage, sample_count: int) -> FixedSamples:
        """Draw `sample_count` points with a fixed seed. Raise `NoOverlapError` if it is blank."""
        voxels = np.argwhere(find_body(fixed, _BODY_MARGIN_MM))
        if not len(voxels):
            raise NoOverlapError
        generator = np.random.default_rng(0)
        centres = voxels[np.sort(generator.integers(len(voxels), size=sample_count))]
        # Samples at voxel centres would favour transforms that align the two grids.
        index = centres + generator.uniform(-0.5, 0.5, centres.shape)
        index = np.clip(index, 0, np.subtract(fixed.grid.shape_zyx, 1))
        return FixedSamples(fixed.grid.to_lps(index), interpolate_array(fixed.values, index.T))


def compute_mutual_information(
    fixed: FloatArray, moving: FloatArray, weights: FloatArray | None = None
) -> tuple[float, NDArray[np.float64]]:
    """Return the mutual information in nats of paired intensities in 0..1, and its derivative by
    each of `moving`. The histogram spreads `moving` over three bins by a quadratic B-spline.
    """
    weights = np.ones_like(fixed) if weights is None else weights
    if (total := float(weights.sum())) < _MIN_SAMPLE_COUNT:
        return 0.0, np.zeros(len(fixed))
    bin_count = 16 if len(fixed) < 5000 else 32
    position = moving * (bin_count - 1)
    nearest = np.rint(position)
    offset = position - nearest
    column_count = bin_count + 2
    cells = (np.rint(fixed * (bin_count - 1)) * column_count + nearest).astype(np.intp)
    kernel = (0.5 - offset) ** 2 / 2, 0.75 - offset**2, (0.5 + offset) ** 2 / 2
    counts = [
        np.bincount(cells + shift, part * weights, bin_count * column_count)
        for shift, part in enumerate(kernel)
    ]
    joint = np.sum(counts, axis=0).reshape(bin_count, column_count) / total + 1e-9
    log_ratio = np.log(joint / np.outer(joint.sum(axis=1), joint.sum(axis=0)))
    below, middle, above = (log_ratio.take(cells + shift) for shift in range(3))
    slope = (offset - 0.5) * below - 2 * offset * middle + (offset + 0.5) * above
    return float((joint * log_ratio).sum()), slope * weights * ((bin_count - 1) / total)


def score_transform(samples: FixedSamples, moving: MetricImage, transform: RigidTransform) -> float:
    """Return the mutual information under `transform`, times the fraction of samples in `moving`.

    Without that factor, a small overlap of skin and air can outscore the correct alignment.
    """
    index = convert_to_index(moving.grid, transform.transform_points(samples.points_lps))
    weights = is_index_inside(moving.grid.shape_zyx, index).astype(np.float32)
    intensities = interpolate_array(moving.values, index)
    information = compute_mutual_information(samples.intensities, intensities, weights)[0]
    return information * float(weights.mean())


def maximise_information(
    samples: FixedSamples, moving: MetricImage, start: RigidTransform, max_iterations: int
) -> RigidTransform:
    """Return the local maximum of the mutual information nearest to `start`, by L-BFGS.

    The samples are those that `start` maps into `moving`, which keeps the objective continuous.
    """
    points = start.transform_points(samples.points_lps)
    is_inside = is_index_inside(moving.grid.shape_zyx, convert_to_index(moving.grid, points))
    if is_inside.sum() < _MIN_SAMPLE_COUNT:
        return start
    points, fixed = points[is_inside], samples.intensities[is_inside]
    voxel_mm, centre = moving.grid.spacing_xy_mm[0], points.mean(axis=0)
    offsets = ((points - centre).T / voxel_mm).astype(np.float32, order="C")
    origin = (centre - moving.grid.corners_lps[0]) / voxel_mm
    # Every parameter is in voxels: the rotations as arcs at the samples' RMS distance.
    radius = float(np.sqrt((offsets**2).sum(axis=0).mean() * 2 / 3))

    def make_step(parameters: NDArray[np.float64]) -> RigidTransform:
        angles = np.degrees(parameters[:3] / radius)
        return RigidTransform.from_parameters(angles, parameters[3:] * voxel_mm, centre)

    def compute_cost(parameters: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        rotation = make_step(parameters).rotation
        rotated = rotation.astype(np.float32) @ offsets
        index = rotated + (origin + parameters[3:]).astype(np.float32)[:, None]
        intensities, gradient = interpolate_with_gradient(moving.values, index[::-1])
        information, slope = compute_mutual_information(fixed, intensities.clip(0, 1))
        forces = gradient[::-1] * slope
        moments = rotated @ forces.T
        torque = (moments - moments.T)[[1, 2, 0], [2, 0, 1]]
        yaw = parameters[2] / radius
        axes = np.array([rotation[:, 0], [-np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
        return -information, -np.concatenate([axes @ torque / radius, forces.sum(axis=1)])

    options = {"maxiter": max_iterations, "maxfun": 2 * max_iterations, "ftol": 2e-5, "maxls": 5}
    result = optimize.minimize(
        compute_cost, np.zeros(6), jac=True, method="L-BFGS-B", options=options
    )
    return make_step(result.x).compose_after(start)
