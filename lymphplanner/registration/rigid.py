"""Rigid registration of two images of any modalities, by mutual information."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lymphplanner.imaging.image import Image
from lymphplanner.registration.interpolation import LpsBounds, compute_box_corners
from lymphplanner.registration.metric_images import (
    MetricImage,
    NoOverlapError,
    find_body,
    make_metric_image,
)
from lymphplanner.registration.mutual_information import (
    FixedSamples,
    maximise_information,
    score_transform,
)
from lymphplanner.registration.quality import RegistrationQuality, assess_registration
from lymphplanner.registration.transforms import RigidTransform, Transform

_SEARCH_VOXEL_MM, _SEARCH_SAMPLE_COUNT = 6.0, 2500
_SEARCH_STEP_MM, _SEARCH_START_COUNT = 12, 4
_VOXELS_MM = (4.0, 2.0)
_SAMPLE_COUNTS = (12_000, 40_000)
_MOVING_MARGIN_VOXELS = 5


@dataclass(frozen=True, eq=False)
class Registration[Kind: Transform = Any]:
    """A transform from fixed to moving LPS coordinates, and its quality."""

    transform: Kind
    quality: RegistrationQuality


def register_rigid(
    fixed: Image,
    moving: Image,
    region: LpsBounds | None = None,
    *,
    initial: RigidTransform | None = None,
) -> Registration[RigidTransform]:
    """Rigidly register `moving` to the part of `fixed` between the LPS corners `region`.

    Without `initial`, all of `moving` is searched. Check `quality.is_poor` before using the
    result. Raise `InputError` if the images do not overlap or one is blank.
    """
    transform = find_rigid_transform(fixed, moving, region, initial=initial)
    return Registration(transform, assess_registration(fixed, moving, transform, region))


def find_rigid_transform(
    fixed: Image, moving: Image, region: LpsBounds | None, *, initial: RigidTransform | None = None
) -> RigidTransform:
    """Return the transform of `register_rigid`, without assessing it."""
    coarse_fixed = make_metric_image(fixed, region, _SEARCH_VOXEL_MM)
    coarse_moving = make_metric_image(moving, None, _SEARCH_VOXEL_MM)
    samples = FixedSamples.from_image(coarse_fixed, _SEARCH_SAMPLE_COUNT)
    if not find_body(coarse_moving).any():
        raise NoOverlapError
    starts = [initial] if initial else _list_starts(samples, coarse_fixed, coarse_moving)
    candidates = []
    for candidate in starts:
        for _ in range(2):  # The second run selects the samples at the improved overlap.
            candidate = maximise_information(samples, coarse_moving, candidate, 20)
        candidates.append(candidate)
    best = max(candidates, key=lambda item: score_transform(samples, coarse_moving, item))
    return refine_rigid_transform(fixed, moving, coarse_fixed.grid.corners_lps, best)


def refine_rigid_transform(
    fixed: Image,
    moving: Image,
    region: LpsBounds,
    transform: RigidTransform,
    voxels_mm: Sequence[float] = _VOXELS_MM,
) -> RigidTransform:
    """Optimise `transform` locally on `region` of `fixed`, at each of the two `voxels_mm`."""
    for voxel_mm, sample_count in zip(voxels_mm, _SAMPLE_COUNTS, strict=True):
        samples = FixedSamples.from_image(make_metric_image(fixed, region, voxel_mm), sample_count)
        corners = transform.transform_points(compute_box_corners(region))
        margin_mm = _MOVING_MARGIN_VOXELS * voxel_mm
        bounds = corners.min(axis=0) - margin_mm, corners.max(axis=0) + margin_mm
        moving_part = make_metric_image(moving, bounds, voxel_mm)
        transform = maximise_information(samples, moving_part, transform, 25)
    return transform


def _list_starts(
    samples: FixedSamples, fixed: MetricImage, moving: MetricImage
) -> list[RigidTransform]:
    """Return the identity, and the best translations along the body axis of `moving`."""
    fixed_body, moving_body = (
        image.grid.to_lps(np.argwhere(find_body(image))) for image in (fixed, moving)
    )
    centre = fixed_body.mean(axis=0)
    half_length_mm = np.ptp(fixed_body[:, 2]) / 2
    scored = []
    low_mm, high_mm = moving.grid.z_mm[[0, -1]] + np.array([-0.5, 0.5]) * half_length_mm
    for z_mm in np.arange(low_mm, high_mm, _SEARCH_STEP_MM):
        slab = moving_body[np.abs(moving_body[:, 2] - z_mm) <= half_length_mm]
        for y_offset_mm in (-15, 0, 15) if len(slab) else ():
            x_mm, y_mm, _ = slab.mean(axis=0)
            start = RigidTransform(np.eye(3), np.array([x_mm, y_mm + y_offset_mm, z_mm]) - centre)
            scored.append((score_transform(samples, moving, start), start))
    starts: list[RigidTransform] = []
    for _, start in sorted(scored, key=lambda item: -item[0]):
        distances = (abs(start.translation_mm[2] - other.translation_mm[2]) for other in starts)
        if min(distances, default=np.inf) > 1.5 * _SEARCH_STEP_MM:
            starts.append(start)
    return [RigidTransform.make_identity(), *starts[:_SEARCH_START_COUNT]]
