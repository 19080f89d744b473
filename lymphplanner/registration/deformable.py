"""Deformable registration of two CTs: regularised Gauss-Newton on a displacement field.

The field is trilinear between control points. It minimises a robust squared difference of the
high-pass filtered images plus its own membrane energy, from coarse to fine. Both directions are
registered separately; their disagreement is a quality measure, and the result is their mean.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Image, Modality
from lymphplanner.imaging.resample import resample_array
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.registration.field_solver import MetricPair, optimise_field
from lymphplanner.registration.interpolation import (
    FloatArray,
    LpsBounds,
    Points,
    compute_box_corners,
    compute_voxel_centres,
    convert_to_index,
    interpolate_array,
    is_index_inside,
)
from lymphplanner.registration.metric_images import (
    find_body,
    make_isotropic_grid,
    make_metric_image,
)
from lymphplanner.registration.quality import assess_registration
from lymphplanner.registration.rigid import Registration, find_rigid_transform
from lymphplanner.registration.transforms import (
    DeformableTransform,
    DisplacementField,
    RigidTransform,
)


@dataclass(frozen=True)
class _Stage:
    voxel_mm: float
    control_spacing_mm: float
    iteration_count: int
    stiffness: float


_STAGES = (_Stage(8, 20, 12, 0.1), _Stage(3.5, 10, 12, 0.03), _Stage(1.75, 6, 7, 0.02))
_MAX_VOXEL_COUNT = 4_000_000
"""In a larger region than a neck's, all stages are scaled to keep within this."""
_REGION_MARGIN_MM = 10
_MIN_JACOBIAN = 0.15
_MAX_SMOOTHING_PASSES = 100


def register_deformable(
    fixed: Image,
    moving: Image,
    region: LpsBounds | None = None,
    progress: Progress = ignore_progress,
    *,
    rigid: RigidTransform | None = None,
) -> Registration[DeformableTransform]:
    """Deformably register the CT `moving` to the part of the CT `fixed` within `region`.

    `rigid` is the initial alignment, by default that of `register_rigid`. Check `quality.is_poor`
    before using the result. Raise `InputError` unless both images are CTs that overlap.
    """
    if not fixed.modality is moving.modality is Modality.CT:
        raise InputError("Deformable registration needs two CTs.", advice="Register rigidly.")
    progress(0, "Registering rigidly")
    rigid = rigid or find_rigid_transform(fixed, moving, region)
    bounds = region and (region[0] - _REGION_MARGIN_MM, region[1] + _REGION_MARGIN_MM)
    coarse = make_isotropic_grid(fixed.grid, bounds, _STAGES[0].voxel_mm)
    voxel_count = math.prod(coarse.shape_zyx) * (_STAGES[0].voxel_mm / _STAGES[-1].voxel_mm) ** 3
    scale = max(math.cbrt(voxel_count / _MAX_VOXEL_COUNT), 1)
    fine = make_metric_image(fixed, bounds, scale * _STAGES[-1].voxel_mm)
    aligned, coverage = _align_moving(moving, rigid, fine.grid)
    fields: list[DisplacementField | None] = [None, None]
    for number, stage in enumerate(_STAGES):
        progress(0.2 + 0.2 * number, "Registering deformably")
        is_last = stage is _STAGES[-1]
        grid = (
            fine.grid if is_last else make_isotropic_grid(fine.grid, None, scale * stage.voxel_mm)
        )
        first, second, covered = (
            values if is_last else resample_array(values, fine.grid, grid)
            for values in (fine.values, aligned, coverage)
        )
        pair = MetricPair.from_images(grid, first, second, covered > 0.99)
        starts = [
            _resample_field(field, fine.grid, scale * stage.control_spacing_mm) for field in fields
        ]
        with ThreadPoolExecutor(2) as executor:
            jobs = [
                executor.submit(optimise_field, item, start, stage.iteration_count, stage.stiffness)
                for item, start in zip((pair, pair.swap_images()), starts, strict=True)
            ]
        forward, backward = (_remove_folding(job.result()) for job in jobs)
        mean = _average_directions(forward, backward)
        fields = [mean, None if is_last else _average_directions(backward, forward)]
    progress(0.9, "Measuring the registration")
    transform = DeformableTransform(rigid, _remove_folding(mean))
    body = np.argwhere((find_body(fine) & (coverage > 0))[::3, ::3, ::3]) * 3
    errors_mm = compute_round_trip_errors(forward, backward, fine.grid.to_lps(body))
    quality = replace(
        assess_registration(fixed, moving, transform, region),
        inverse_consistency_mm=float(errors_mm.mean()) if len(body) else None,
    )
    return Registration(transform, quality)


def compute_round_trip_errors(
    forward: DisplacementField, backward: DisplacementField, points_lps: Points
) -> NDArray[np.float32]:
    """Return the distance in mm from each of `points_lps` to its image under both fields."""
    vectors = forward.sample_vectors(points_lps)
    errors = vectors + backward.sample_vectors(points_lps + vectors)
    return np.asarray(np.linalg.norm(errors, axis=-1))


def _align_moving(
    moving: Image, rigid: RigidTransform, grid: Grid
) -> tuple[FloatArray, FloatArray]:
    """Return the metric image of `moving` on `grid`, and 1 where it has data, else 0."""
    corners = rigid.transform_points(compute_box_corners(grid.corners_lps))
    bounds = corners.min(axis=0) - 5, corners.max(axis=0) + 5
    part = make_metric_image(moving, bounds, grid.spacing_xy_mm[0])
    index = convert_to_index(part.grid, rigid.transform_points(compute_voxel_centres(grid)))
    coverage = is_index_inside(part.grid.shape_zyx, index).astype(np.float32)
    return interpolate_array(part.values, index), coverage


def _resample_field(
    field: DisplacementField | None, image_grid: Grid, spacing_mm: float
) -> DisplacementField:
    """Return `field`, or zeros for None, on control points that enclose `image_grid`."""
    low, high = image_grid.corners_lps
    size = np.ceil((high - low) / spacing_mm) + 1
    grid = Grid.from_centre((low + high) / 2, [spacing_mm] * 3, size)
    points = compute_voxel_centres(grid)
    return _make_field(grid, field.sample_vectors(points) if field else np.zeros_like(points))


def _make_field(grid: Grid, vectors_mm: NDArray[np.floating]) -> DisplacementField:
    return DisplacementField(grid, np.moveaxis(vectors_mm, -1, 0).astype(np.float32, order="C"))


def _average_directions(
    forward: DisplacementField, backward: DisplacementField
) -> DisplacementField:
    """Return `forward`, corrected by half of its round-trip error with `backward`."""
    vectors = np.moveaxis(forward.vectors_mm, 0, -1)
    returned = backward.sample_vectors(compute_voxel_centres(forward.grid) + vectors)
    return _make_field(forward.grid, (vectors - returned) / 2)


def _remove_folding(field: DisplacementField) -> DisplacementField:
    """Smooth `field` around the cells whose Jacobian determinant is under `_MIN_JACOBIAN`."""
    for _ in range(_MAX_SMOOTHING_PASSES):
        is_collapsed = field.compute_min_jacobians() < _MIN_JACOBIAN
        if not is_collapsed.any():
            break
        is_near = ndimage.maximum_filter(np.pad(is_collapsed, (0, 1)), 4)
        smoothed = ndimage.uniform_filter(field.vectors_mm, (1, 3, 3, 3), mode="nearest")
        vectors = np.where(is_near, (smoothed + field.vectors_mm) / 2, field.vectors_mm)
        field = DisplacementField(field.grid, vectors)
    return field
