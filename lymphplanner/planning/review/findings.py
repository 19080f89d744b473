"""The findings of a review, from its measurements."""

from collections.abc import Iterable, Iterator

import numpy as np

from lymphplanner.dose.dvh import Dvh, compute_dvh
from lymphplanner.dose.interpolation import sample_dose
from lymphplanner.imaging.image import Image
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.clinical import format_levels
from lymphplanner.planning.formatting import format_percent
from lymphplanner.planning.review.gaps import Gap, format_z_range
from lymphplanner.planning.review.result import (
    ADEQUATE_DOSE_FRACTION,
    MAX_OUTSIDE_FRACTION,
    MIN_DELIBERATE_COVERAGE,
    FindingKind,
    LevelReview,
    Review,
    ReviewFinding,
)
from lymphplanner.planning.selection.risk_rules import CONSIDER_RISK

_MIN_GTV_OUTSIDE_CC, _MIN_GTV_OUTSIDE_FRACTION = 0.1, 0.1
"""A GTV is reported if either is exceeded, more than one pixel outside the CTVs."""
_GTV_NEIGHBOURHOOD_MM = 10
"""Within this distance of a GTV, a CTV needs no elective reason."""


def list_findings(review: Review, union: Mask) -> tuple[ReviewFinding, ...]:
    """Return the findings of `review`, whose CTVs make up `union`, in descending severity."""
    positive_levels = review.snapshot.clinical.positive_levels
    required = sorted(
        (each for each in review.levels.values() if each.is_required),
        key=lambda each: (each.level not in positive_levels, -(each.risk.risk if each.risk else 0)),
    )
    findings = [
        *_check_gtvs(review, union),
        *_check_target_doses(review),
        *(finding for each in required for finding in _check_level(review, each)),
        *_check_unrequired_levels(review, union),
    ]
    return tuple(sorted(findings, key=lambda finding: list(FindingKind).index(finding.kind)))


def _check_level(review: Review, measured: LevelReview) -> Iterator[ReviewFinding]:
    level, dvh = measured.level, measured.dvh
    is_positive = level in review.snapshot.clinical.positive_levels
    reasons = ["guideline" if measured.is_in_guideline else "selected"]
    reasons += [f"risk {format_percent(measured.risk.risk)} %"] if measured.risk else []
    title = f"{level} ({'positive' if is_positive else ', '.join(reasons)})"
    if measured.mask is None or measured.coverage is None:
        message = f"{title} has no contour here: check it by eye."
        yield ReviewFinding(FindingKind.NOT_ASSESSED, str(level), message)
        return
    d95 = f"D95 {dvh.compute_dose_gy(95):.1f} Gy" if dvh else ""
    if gaps := measured.gaps:
        message = (
            f"{title} is {100 * measured.coverage:.0f} % covered. Missed: {_format_gaps(gaps)}."
        )
        if measured.dose_gaps is not None:
            message += (
                f" Underdosed: {d95}."
                if measured.dose_gaps
                else f" The elective dose covers it: {d95}."
            )
        yield ReviewFinding(FindingKind.LEVEL_MISSED, str(level), message, gaps[0].mask)
    elif gaps := measured.dose_gaps or ():
        message = (
            f"{title} is underdosed: {d95} against {review.elective_dose_gy:g} Gy. "
            f"Below {100 * ADEQUATE_DOSE_FRACTION:g} %: {_format_gaps(gaps)}."
        )
        yield ReviewFinding(FindingKind.LEVEL_UNDERDOSED, str(level), message, gaps[0].mask)
    if review.dose and measured.dose_gaps is None:
        yield _make_outside_grid_finding(str(level), measured.mask, dvh)


def _format_gaps(gaps: Iterable[Gap]) -> str:
    return "; ".join(gap.format_location() for gap in gaps)


def _make_outside_grid_finding(name: str, mask: Mask, dvh: Dvh | None) -> ReviewFinding:
    percent = 100 * (dvh.outside_fraction if dvh else 1)
    message = f"{percent:.0f} % of {name} is outside the dose grid: its dose is not judged."
    return ReviewFinding(FindingKind.NOT_ASSESSED, name, message, mask)


def _check_gtvs(review: Review, union: Mask) -> Iterator[ReviewFinding]:
    """Check each GTV against all CTVs, and then against those with the highest dose."""
    volumes = {"every CTV": union}
    if highest_gy := review.ctvs[0].dose_gy:
        masks = [ctv.mask for ctv in review.ctvs if ctv.dose_gy in (highest_gy, None)]
        volumes[f"the {highest_gy:g} Gy CTVs"] = Mask.from_union(union.grid, masks)
    pixel_mm = max(union.grid.spacing_xy_mm)
    for lesion in review.snapshot.lesions:
        limit_cc = min(_MIN_GTV_OUTSIDE_CC, _MIN_GTV_OUTSIDE_FRACTION * lesion.mask.volume_cc)
        for description, volume in volumes.items():
            outside = lesion.mask - volume
            if outside.volume_cc <= limit_cc:
                continue
            nearby = apply_margin(apply_margin(outside, 2 * pixel_mm) & volume, pixel_mm)
            if (outside - nearby).volume_cc > limit_cc:
                message = (
                    f"{lesion.name} ({lesion.role.value}) has {outside.volume_cc:.1f} of its "
                    f"{lesion.mask.volume_cc:.1f} cc outside {description} "
                    f"({format_z_range(outside)})."
                )
                yield ReviewFinding(FindingKind.GTV_OUTSIDE_CTV, lesion.name, message, outside)
                break


def _check_target_doses(review: Review) -> Iterator[ReviewFinding]:
    """Check D95 of each CTV against its dose, and of each GTV against the highest dose level."""
    if review.dose is None:
        return
    image = review.dose.image
    targets = [(c.name, c.mask, c.dose_gy, review.dvhs[c.name]) for c in review.ctvs if c.dose_gy]
    targets += [
        (lesion.name, lesion.mask, highest_gy, compute_dvh(image, lesion.mask))
        for lesion in review.snapshot.lesions
        for highest_gy in review.dose_levels_gy[:1]
    ]
    for name, mask, dose_gy, dvh in targets:
        if dvh is None or dvh.outside_fraction > MAX_OUTSIDE_FRACTION:
            yield _make_outside_grid_finding(name, mask, dvh)
        elif (d95_gy := dvh.compute_dose_gy(95)) < ADEQUATE_DOSE_FRACTION * dose_gy:
            message = f"{name} is underdosed: D95 {d95_gy:.1f} Gy against {dose_gy:g} Gy."
            cold = _find_cold_part(image, mask, ADEQUATE_DOSE_FRACTION * dose_gy)
            yield ReviewFinding(FindingKind.TARGET_UNDERDOSED, name, message, cold)


def _find_cold_part(dose: Image, mask: Mask, threshold_gy: float) -> Mask:
    """Return the voxels of `mask` below `threshold_gy`; all of `mask` if no centre is."""
    is_cold = np.logical_and(mask.voxels, sample_dose(dose, mask.grid, mask.box) < threshold_gy)
    return Mask.from_array(mask.grid, is_cold, mask.box) if is_cold.any() else mask


def _check_unrequired_levels(review: Review, union: Mask) -> Iterator[ReviewFinding]:
    """Yield one finding for all the levels that are treated with no reason."""
    elective = union
    for lesion in review.snapshot.lesions:
        elective -= apply_margin(lesion.mask, _GTV_NEIGHBOURHOOD_MM)
    parts = {
        level: part
        for level, each in review.levels.items()
        if each.mask and each.is_covered and not each.is_required
        if not (each.risk and each.risk.risk >= CONSIDER_RISK)
        if (part := each.mask & elective).volume_cc >= MIN_DELIBERATE_COVERAGE * each.mask.volume_cc
    }
    if parts:
        mask, names = Mask.from_union(union.grid, parts.values()), format_levels(parts)
        message = (
            f"Treated without a guideline or risk reason: {names} ({mask.volume_cc:.0f} cc in all)."
        )
        yield ReviewFinding(FindingKind.LEVEL_WITHOUT_REASON, names, message, mask)
