"""Scoring of every scan in a dataset; a failed scan is recorded and does not stop the run."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from lymphplanner.anatomy.regions import Region
from lymphplanner.commissioning.contour_sources import ContourSource, EvaluatedContours
from lymphplanner.commissioning.scores import (
    ALL_LEVELS_NAME,
    Score,
    compose_region,
    score_regions,
    unite_common_levels,
)
from lymphplanner.datasets.dataset import Dataset
from lymphplanner.datasets.reading import Contours, read_contours, read_ct
from lymphplanner.datasets.scans import Scan
from lymphplanner.dicom.loaded_ct import LoadedCt
from lymphplanner.errors import CancelledError, InputError, LymphPlannerError
from lymphplanner.imaging.margins import pad_box
from lymphplanner.imaging.mask import Mask, compute_enclosing_box
from lymphplanner.memory import is_out_of_memory
from lymphplanner.progress import Progress, ignore_progress, scale_progress
from lymphplanner.reports.plan_figures import render_slice_svg

WORST_CASE_COUNT = 4
REFERENCE_RGB, TEST_RGB = (255, 214, 10), (0, 200, 255)
POOLED_COHORT_NAME = "All"


@dataclass(frozen=True)
class CaseResult:
    name: str
    cohort: str
    patient: str
    scores: tuple[Score, ...]
    finest_scores: tuple[Score, ...]
    """The scores of the finest parts that could be compared, without combinations or organs."""
    notes: tuple[str, ...]
    slice_images: tuple[tuple[str, str], ...] = ()
    """Pairs of SVG and caption, retained only for the `WORST_CASE_COUNT` lowest-scoring cases."""

    @property
    def mean_dice(self) -> float:
        return float(np.mean([score.dice for score in self.finest_scores]))


@dataclass(frozen=True)
class Failure:
    name: str
    cohort: str
    cause: str


@dataclass(frozen=True, eq=False)
class Evaluation:
    dataset: Dataset
    source: ContourSource
    cases: tuple[CaseResult, ...]
    failures: tuple[Failure, ...]

    @property
    def mean_dice(self) -> float:
        return float(np.mean([case.mean_dice for case in self.cases]))

    @property
    def worst_cases(self) -> list[CaseResult]:
        return _select_worst_cases(self.cases)

    @property
    def cases_by_cohort(self) -> Mapping[str, list[CaseResult]]:
        """Cases by cohort name, preceded by a pooled group if there are several cohorts."""
        groups: dict[str, list[CaseResult]] = {}
        for case in sorted(self.cases, key=lambda case: case.cohort):
            groups.setdefault(case.cohort, []).append(case)
        pooled = POOLED_COHORT_NAME + " cohorts" * (POOLED_COHORT_NAME in groups)
        return groups if len(groups) == 1 else {pooled: list(self.cases), **groups}


def group_by_structure(cases: Iterable[CaseResult]) -> dict[str, list[Score]]:
    """Group the scores of `cases` by structure name, in display order."""
    groups: dict[str, list[Score]] = {}
    for score in sorted((s for case in cases for s in case.scores), key=lambda s: s.sort_key):
        groups.setdefault(score.structure, []).append(score)
    return groups


def evaluate_dataset(
    dataset: Dataset, source: ContourSource, progress: Progress = ignore_progress
) -> Evaluation:
    """Score the contours of `source` against `dataset`; raise `InputError` if no scan can be
    scored.
    """
    dataset.check_has_levels()
    cases: list[CaseResult] = []
    failures: list[Failure] = []
    total = len(dataset.scans)
    for index, scan in enumerate(dataset.scans):
        title = f"Scoring scan {index + 1} of {total}"
        report = scale_progress(progress, index / total, (index + 0.8) / total, title)
        report(0, "")
        for outcome in _evaluate_scan(scan, dataset, source, report):
            if isinstance(outcome, Failure):
                failures.append(outcome)
            else:
                cases.append(outcome)
        worst = _select_worst_cases(cases)
        cases = [
            c if not c.slice_images or c in worst else replace(c, slice_images=()) for c in cases
        ]
    if not cases:
        causes = (f"\n  {failure.name}: {failure.cause}" for failure in failures[:10])
        raise InputError(f"No scan could be scored.{''.join(causes)}", path=dataset.root)
    return Evaluation(dataset, source, tuple(cases), tuple(failures))


def _select_worst_cases(cases: Iterable[CaseResult]) -> list[CaseResult]:
    return sorted(cases, key=lambda case: case.mean_dice)[:WORST_CASE_COUNT]


def _evaluate_scan(
    scan: Scan, dataset: Dataset, source: ContourSource, progress: Progress
) -> Iterator[CaseResult | Failure]:
    matching_scans = source.find_matching_scans(scan)
    if not matching_scans:
        yield Failure(scan.name, scan.cohort, "The second set has no contours of this patient.")
    for matching_scan in matching_scans:
        try:
            ct = read_ct(scan)
            reference = read_contours(scan, ct, dataset.name_mapping)
            if not any(region.levels for region in reference.masks):
                raise InputError(" ".join(["It holds no level.", *reference.notes]))
            test_contours = source.produce_contours(scan, matching_scan, ct, reference, progress)
            yield _score_scan(scan, ct, reference, test_contours)
        except CancelledError:
            raise
        except LymphPlannerError as error:
            where = f"{error.path.name}: " if error.path else ""
            yield Failure(scan.name, scan.cohort, f"{where}{error.cause} {error.advice}".strip())
        except (MemoryError, RuntimeError, ValueError) as error:
            cause = f"It could not be processed ({type(error).__name__}: {str(error)[:200]})."
            if is_out_of_memory(error):
                cause = "There is not enough memory for this scan."
            yield Failure(scan.name, scan.cohort, cause)


def _score_scan(
    scan: Scan, ct: LoadedCt, reference: Contours, test_contours: EvaluatedContours
) -> CaseResult:
    test = test_contours.masks
    if ignored := reference.ignored:
        test = {region: mask - ignored for region, mask in test.items()}
    scores = score_regions(reference.masks, test)
    unions = unite_common_levels(reference.masks, test)
    if unions is None:
        raise InputError("The two sets have no level in common.")
    named = [s for s in scores if s.region.levels and s.structure != ALL_LEVELS_NAME]
    finest = [s for s in named if not any(o.region.levels < s.region.levels for o in named)]
    reference_levels = {s.region.levels for s in finest if s.region in reference.masks}
    finest_scores = [
        s for s in finest if s.region in reference.masks or s.region.levels not in reference_levels
    ]
    notes = [
        *filter(None, [reference.laterality_error_message]),
        *reference.notes,
        *test_contours.notes,
    ]
    if unscored := sorted(str(r) for r in reference.masks if not r.levels <= unions[0].levels):
        notes.append(f"Not scored, having no counterpart: {'; '.join(unscored)}.")
    worst = min(finest_scores, key=lambda score: score.dice)
    slice_images = _render_slices(ct, worst, reference, test, unions)
    name, cohort = test_contours.name, test_contours.cohort
    return CaseResult(
        name, cohort, scan.patient, tuple(scores), tuple(finest_scores), tuple(notes), slice_images
    )


def _render_slices(
    ct: LoadedCt,
    worst: Score,
    reference: Contours,
    test: Mapping[Region, Mask],
    unions: tuple[Region, Mask, Mask],
) -> tuple[tuple[str, str], ...]:
    """Render two slices through the lowest-scoring level, and the slice with the most
    disagreement.
    """
    grid = ct.volume.grid
    reference_mask, test_mask = (
        compose_region(worst.region, reference.masks),
        compose_region(worst.region, test),
    )
    assert reference_mask and test_mask
    _, reference_union, test_union = unions
    box = pad_box(
        grid,
        compute_enclosing_box(m.box for m in (reference_union, test_union) if not m.is_empty),
        15,
    )

    def find_largest_slice(mask: Mask, axis: int) -> slice:
        areas = mask.voxels.sum(axis=tuple({0, 1, 2} - {axis}))
        index = mask.box[axis].start + int(areas.argmax())
        return slice(index, index + 1)

    differing = (reference_union - test_union) | (test_union - reference_union)
    z, y = find_largest_slice(reference_mask, 0), find_largest_slice(reference_mask, 1)
    most = find_largest_slice(reference_union if differing.is_empty else differing, 0)
    pair = [(reference_mask, REFERENCE_RGB, 0.9), (test_mask, TEST_RGB, 0.9)]
    both = [(reference_union, REFERENCE_RGB, 0.9), (test_union, TEST_RGB, 0.9)]
    views = (
        ((z, *box[1:]), 0, pair, f"{worst.structure}, z = {grid.z_mm[z.start]:.1f} mm"),
        ((box[0], y, box[2]), 1, pair, f"{worst.structure}, y = {grid.y_mm[y.start]:.1f} mm"),
        ((most, *box[1:]), 0, both, f"All levels, z = {grid.z_mm[most.start]:.1f} mm"),
    )
    return tuple((render_slice_svg(ct.volume, *view[:3]), view[3]) for view in views)
