"""Measure each level against the CTVs and the dose, and assemble the review."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from lymphplanner.anatomy.levels import PREDICTED_LEVELS, Level
from lymphplanner.dicom.rtdose import PlanDose
from lymphplanner.dose.dvh import Dvh, compute_dvh
from lymphplanner.dose.interpolation import sample_dose
from lymphplanner.errors import InputError
from lymphplanner.imaging.image import Image
from lymphplanner.imaging.mask import Mask, compute_enclosing_box
from lymphplanner.planning.case import Case
from lymphplanner.planning.formatting import format_percent
from lymphplanner.planning.review.ctv_selection import list_named_ptvs, resolve_ctvs
from lymphplanner.planning.review.findings import list_findings
from lymphplanner.planning.review.gaps import Gap, find_gaps, get_tolerance
from lymphplanner.planning.review.result import (
    ADEQUATE_DOSE_FRACTION,
    MAX_OUTSIDE_FRACTION,
    MIN_DELIBERATE_COVERAGE,
    LevelReview,
    Review,
)
from lymphplanner.planning.selection.combinations import GUIDELINE, ONE_SIDED, Suggestion
from lymphplanner.planning.snapshot import CaseSnapshot

_MIN_ELECTIVE_DOSE_GY = 44
"""A lower elective dose gets a note: it is hypofractionated, de-escalated or one phase."""
_MAX_COLD_FRACTION = 0.1
"""Of the part of a level that is inside the CTVs, where no contour uncertainty applies."""


def review_case(
    case: Case | CaseSnapshot,
    ctvs: Mapping[str, float | None] | None = None,
    dose: PlanDose | None = None,
) -> Review:
    """Check the CTVs and `dose` against the levels and risks of `case`, without changing it.

    `ctvs` maps structure names to their prescribed doses in Gy, or to None for the proposed dose.
    By default the structures that are named or typed as CTVs are reviewed.

    Raises:
        InputError: `case` has no levels, tumour or findings; `ctvs` is empty or invalid; or `dose`
            has another frame of reference.
    """
    snapshot = case.snapshot()
    suggestion, masks = snapshot.suggestion, snapshot.state.nonempty_level_masks
    if suggestion is None:
        raise InputError("A review needs the tumour, and the positive levels or none.")
    if not masks:
        raise InputError("A review needs the levels.", advice="Segment the CT first.")
    if dose and dose.image.frame_of_reference_uid != snapshot.ct.frame_of_reference_uid:
        raise InputError("The dose's frame of reference is not the CT's.")
    reviewed_ctvs = resolve_ctvs(snapshot, ctvs)
    union = Mask.from_union(snapshot.grid, (ctv.mask for ctv in reviewed_ctvs))
    prescribed_gy = {ctv.dose_gy for ctv in reviewed_ctvs if ctv.dose_gy}
    prescribed_gy.update(dose.plan.prescriptions_gy if dose and dose.plan else ())
    elective_gy = min({*prescribed_gy, snapshot.preset.nodal_doses_gy[-1]})
    prescribed_gy.update(dose_gy for _, dose_gy in list_named_ptvs(snapshot))

    levels = _measure_coverage(snapshot, suggestion, union)
    spared_levels = _find_one_sided_sparing(suggestion, levels)
    for level in spared_levels:
        reason = "one side alone is a guideline option"
        levels[level] = replace(levels[level], is_required=False, reason=reason)
    dvhs: dict[str, Dvh | None] = {}
    if dose:
        levels |= _measure_level_doses(levels, dose.image, elective_gy, union)
        named_masks = {name: s.mask for name, s in snapshot.structures.items() if not s.level}
        named_masks |= {ctv.name: ctv.mask for ctv in reviewed_ctvs}
        dvhs = {n: compute_dvh(dose.image, m) for n, m in named_masks.items() if not m.is_empty}
    review = Review(
        snapshot=snapshot,
        ctvs=reviewed_ctvs,
        dose=dose,
        dose_levels_gy=tuple(sorted(prescribed_gy, reverse=True)),
        elective_dose_gy=elective_gy,
        levels=levels,
        dvhs=dvhs,
        findings=(),
        notes=(),
    )
    notes = ["One side is untreated, which is a guideline option."] * bool(spared_levels)
    if GUIDELINE not in suggestion.combinations:
        notes.append("The protocol does not cover this site: no guideline level is checked.")
    notes += _list_dose_notes(review)
    return replace(review, findings=list_findings(review, union), notes=tuple(notes))


def _measure_coverage(
    snapshot: CaseSnapshot, suggestion: Suggestion, union: Mask
) -> dict[Level, LevelReview]:
    masks, assessment = snapshot.state.nonempty_level_masks, suggestion.assessment
    guideline = suggestion.combinations.get(GUIDELINE)
    omitted = snapshot.level_selection.omitted_levels
    required = snapshot.selected | omitted | snapshot.clinical.positive_levels
    levels = {}
    for level in sorted({*PREDICTED_LEVELS, *masks, *required}):
        mask = masks.get(level)
        levels[level] = LevelReview(
            level=level,
            mask=mask,
            risk=assessment.level(level) if assessment else None,
            is_required=level in required,
            is_in_guideline=guideline is not None and level in guideline.levels,
            reason=suggestion.default.reasons[level]
            if level in omitted
            else snapshot.reason(level),
        )
        if mask is not None:
            levels[level] = replace(
                levels[level],
                coverage=(mask & union).volume_cc / mask.volume_cc,
                gaps=find_gaps(level, mask, union, get_tolerance(level).min_coverage),
            )
    return levels


def _find_one_sided_sparing(
    suggestion: Suggestion, levels: Mapping[Level, LevelReview]
) -> frozenset[Level]:
    """Return the levels that the one-sided guideline option spares, if the CTVs treat none."""
    if ONE_SIDED not in suggestion.combinations:
        return frozenset()
    spared = suggestion.combinations[GUIDELINE].levels - suggestion.combinations[ONE_SIDED].levels
    spared = spared.intersection(levels)
    is_treated = any((levels[level].coverage or 0) >= MIN_DELIBERATE_COVERAGE for level in spared)
    return frozenset() if is_treated else spared


def _measure_level_doses(
    levels: Mapping[Level, LevelReview], dose: Image, elective_gy: float, union: Mask
) -> dict[Level, LevelReview]:
    masks = {level: each.mask for level, each in levels.items() if each.mask is not None}
    box = compute_enclosing_box(mask.box for mask in masks.values())
    # NaN, outside the dose grid, compares as false: the dose there is unknown, not low.
    is_cold = sample_dose(dose, union.grid, box) < ADEQUATE_DOSE_FRACTION * elective_gy
    isodose = Mask.from_array(union.grid, ~is_cold, box)
    measured = {}
    for level, mask in masks.items():
        dvh, gaps = compute_dvh(dose, mask), None
        if dvh and dvh.outside_fraction <= MAX_OUTSIDE_FRACTION:
            gaps = find_gaps(level, mask, isodose, get_tolerance(level).min_isodose_coverage)
            targeted = mask & union
            cold = targeted - isodose
            if not gaps and cold.volume_cc > _MAX_COLD_FRACTION * targeted.volume_cc:
                gaps = (Gap(cold, "targeted"),)
        measured[level] = replace(levels[level], dvh=dvh, dose_gaps=gaps)
    return measured


def _list_dose_notes(review: Review) -> Iterator[str]:
    if (dose := review.dose) is None:
        return
    yield from dose.warnings
    if not (dose.plan and dose.plan.prescriptions_gy):
        source = "The RTPLAN has no prescription" if dose.plan else "No RTPLAN was found"
        yield f"{source}: the dose levels are those of the targets."
    if names := ", ".join(ctv.name for ctv in review.ctvs if ctv.dose_gy is None):
        yield f"The prescribed dose of {names} is unknown."
    if review.elective_dose_gy not in review.dose_levels_gy:
        yield f"The levels are checked against the preset's {review.elective_dose_gy:g} Gy."
    elif review.elective_dose_gy < _MIN_ELECTIVE_DOSE_GY:
        yield f"The elective dose is only {review.elective_dose_gy:g} Gy."
    if (max_gy := float(dose.image.values.max())) < review.elective_dose_gy / 2:
        yield f"The highest dose is {max_gy:.1f} Gy: it may be for one fraction or one phase."
    outside = [
        f"{name} ({'all' if dvh is None else f'{format_percent(dvh.outside_fraction)} %'})"
        for name, dvh in review.all_dvhs.items()
        if dvh is None or dvh.outside_fraction >= 0.001
    ]
    if outside:
        yield f"Outside the dose grid, and left out of the dose figures: {', '.join(outside)}."
