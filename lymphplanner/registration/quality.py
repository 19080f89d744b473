"""Measures of a registration's quality, and the limits beyond which it is poor."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from lymphplanner.imaging.image import Image, Modality
from lymphplanner.registration.interpolation import (
    FloatArray,
    LpsBounds,
    compute_box_corners,
    compute_voxel_centres,
    convert_to_index,
    interpolate_array,
    is_index_inside,
)
from lymphplanner.registration.metric_images import (
    MetricImage,
    NoOverlapError,
    find_body,
    make_metric_image,
)
from lymphplanner.registration.mutual_information import (
    FixedSamples,
    compute_mutual_information,
    maximise_information,
)
from lymphplanner.registration.transforms import DeformableTransform, RigidTransform, Transform

MIN_OVERLAP, FULL_OVERLAP = 0.3, 0.8
MIN_OUTLINE_DICE = 0.87
MIN_RIGID_CORRELATION, MIN_DEFORMABLE_CORRELATION, MIN_INFORMATION = 0.38, 0.85, 0.6
SAME_POSTURE_CORRELATION = 0.6
MAX_RESIDUAL_MM = 5.0
MAX_INVERSE_CONSISTENCY_MM = 3.0
MAX_ANGLE_DEGREES = 35.0
_VOXEL_MM, _MARGIN_MM = 4.0, 30
_DETAIL_SIGMA_MM = 12


@dataclass(frozen=True)
class RegistrationQuality:
    """The measures of one registration, within the patient in the fixed image's region."""

    similarity: float
    """For two CTs, the correlation of their high-pass detail. Otherwise Linfoot's informational
    coefficient of correlation. Both are 0 for unrelated images and 1 for identical ones."""
    min_similarity: float
    overlap: float
    """The fraction that the moving image covers."""
    outline_dice: float
    """The Dice coefficient of the two body outlines, where both images have data."""
    angle_degrees: float
    residual_mm: float | None = None
    """Rigid only: the mean distance by which a local optimisation would move the result."""
    min_jacobian: float | None = None
    """Deformable only: the lowest local volume ratio. At or below 0, the field folds."""
    inverse_consistency_mm: float | None = None
    """Deformable only: the mean round-trip error of the two directions, registered separately."""

    @property
    def failures(self) -> tuple[str, ...]:
        """One message for each limit that is exceeded."""
        if self.overlap < MIN_OVERLAP:
            return (f"The images overlap in only {self.overlap:.0%} of the region.",)
        residual_mm, round_trip_mm = self.residual_mm or 0, self.inverse_consistency_mm or 0
        checks = {
            f"The anatomy does not match: similarity {self.similarity:.2f}, "
            f"under {self.min_similarity:g}.": self.similarity < self.min_similarity,
            f"The body outlines differ: Dice {self.outline_dice:.2f}, "
            f"under {MIN_OUTLINE_DICE:g}.": self.outline_dice < MIN_OUTLINE_DICE,
            f"A rotation of {self.angle_degrees:.0f} degrees is implausible.": (
                self.angle_degrees > MAX_ANGLE_DEGREES
            ),
            f"The images match better {residual_mm:.0f} mm away.": residual_mm > MAX_RESIDUAL_MM,
            "The deformation folds.": self.min_jacobian is not None and self.min_jacobian <= 0,
            f"The two directions disagree by {round_trip_mm:.1f} mm.": (
                round_trip_mm > MAX_INVERSE_CONSISTENCY_MM
            ),
        }
        return tuple(message for message, has_failed in checks.items() if has_failed)

    @property
    def is_poor(self) -> bool:
        return bool(self.failures)

    @property
    def warnings(self) -> tuple[str, ...]:
        """The `failures`, and notes on a partial overlap and on a differing posture."""
        notes = []
        if MIN_OVERLAP <= self.overlap < FULL_OVERLAP:
            notes.append(f"The images overlap in {self.overlap:.0%} of the region.")
        if self.min_similarity <= self.similarity < SAME_POSTURE_CORRELATION:
            notes.append("The posture differs, so a rigid registration leaves local errors.")
        return (*self.failures, *notes)

    def format_summary(self) -> str:
        """Return the verdict and the measures as one line."""
        parts = [
            f"similarity {self.similarity:.2f}",
            f"outline Dice {self.outline_dice:.2f}",
            f"overlap {self.overlap:.0%}",
            f"rotation {self.angle_degrees:.1f} degrees",
        ]
        if self.min_jacobian is not None:
            parts.append(f"lowest Jacobian {self.min_jacobian:.2f}")
        if self.inverse_consistency_mm is not None:
            parts.append(f"inverse consistency {self.inverse_consistency_mm:.1f} mm")
        return f"{'Poor' if self.is_poor else 'Within limits'}: {', '.join(parts)}"

    def to_json(self) -> dict[str, Any]:
        """Return the measures and `is_poor` as JSON values."""
        measures = {k: v if v is None else round(v, 3) for k, v in asdict(self).items()}
        return measures | {"is_poor": self.is_poor}


def assess_registration(
    fixed: Image, moving: Image, transform: Transform, region: LpsBounds | None = None
) -> RegistrationQuality:
    """Measure how well `transform` aligns `moving` with `region` of `fixed`.

    The transform may come from anywhere: a shared frame of reference, a file or the user.
    """
    is_ct_pair = fixed.modality is moving.modality is Modality.CT
    is_deformable = isinstance(transform, DeformableTransform)
    min_correlation = MIN_DEFORMABLE_CORRELATION if is_deformable else MIN_RIGID_CORRELATION
    min_similarity = min_correlation if is_ct_pair else MIN_INFORMATION
    angle_degrees = transform.rigid.angle_degrees
    disjoint = RegistrationQuality(0, min_similarity, 0, 0, angle_degrees)
    try:
        fixed_part = make_metric_image(fixed, region, _VOXEL_MM)
        corners = transform.transform_points(compute_box_corners(fixed_part.grid.corners_lps))
        bounds = corners.min(axis=0) - _MARGIN_MM, corners.max(axis=0) + _MARGIN_MM
        moving_part = make_metric_image(moving, bounds, _VOXEL_MM)
    except NoOverlapError:
        return disjoint
    points = transform.transform_points(compute_voxel_centres(fixed_part.grid))
    index = convert_to_index(moving_part.grid, points)
    is_covered = is_index_inside(moving_part.grid.shape_zyx, index)
    warped = interpolate_array(moving_part.values, index).clip(0, 1)
    fixed_body = find_body(fixed_part)
    moving_body = find_body(Image(fixed_part.grid, warped, moving.modality))
    if not (common := fixed_body & moving_body & is_covered).any():
        return disjoint
    if is_ct_pair:
        similarity = _correlate_detail(fixed_part.values, warped, common)
    else:
        near = find_body(fixed_part, 12) & is_covered
        information = compute_mutual_information(fixed_part.values[near], warped[near])[0]
        similarity = float(np.sqrt(max(1 - np.exp(-2 * information), 0)))
    fixed_count, moving_count = (int(body[is_covered].sum()) for body in (fixed_body, moving_body))
    residual_mm = min_jacobian = None
    if isinstance(transform, DeformableTransform):
        min_jacobian = float(transform.field.compute_min_jacobians().min())
    else:
        residual_mm = _measure_residual(fixed_part, moving_part, transform)
    return RegistrationQuality(
        similarity,
        min_similarity,
        fixed_count / int(fixed_body.sum()),
        2 * int(common.sum()) / (fixed_count + moving_count),
        angle_degrees,
        residual_mm,
        min_jacobian,
    )


def _correlate_detail(fixed: FloatArray, warped: FloatArray, body: np.ndarray) -> float:
    """Return the correlation within `body` of the images minus their local means in `body`.

    The contrast between any patient and the air would otherwise dominate it.
    """
    weights = body.astype(np.float32)
    *sums, total = (
        ndimage.gaussian_filter(values * weights, _DETAIL_SIGMA_MM / _VOXEL_MM, truncate=2.5)[body]
        for values in (fixed, warped, weights)
    )
    first, second = fixed[body] - sums[0] / total, warped[body] - sums[1] / total
    return float(first @ second / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-3))


def _measure_residual(fixed: MetricImage, moving: MetricImage, transform: RigidTransform) -> float:
    samples = FixedSamples.from_image(fixed, 12_000)
    optimum = maximise_information(samples, moving, transform, 15)
    before, after = (item.transform_points(samples.points_lps) for item in (transform, optimum))
    return float(np.linalg.norm(after - before, axis=1).mean())
