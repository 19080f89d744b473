"""Detect patients who are listed in two cohort tables."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from lymphplanner.errors import InputError
from lymphplanner.risk.cohort import Cohort
from lymphplanner.storage.tables import normalise_name

_MIN_AGREEING_FRACTION = 0.8
_MIN_IDS_ACROSS_CENTRES = 10
_RUN_LENGTH, _MIN_DISTINCT_IN_RUN = 12, 8
"""Without IDs, this many consecutive equal patients, this many of them distinct, are a copy."""


@dataclass(frozen=True, eq=False)
class CohortTable:
    path: Path
    cohort: Cohort
    ids: tuple[str, ...]
    """Each patient's normalised ID; empty if there is none."""
    has_centres: bool

    @cached_property
    def records(self) -> list[tuple[str, int, bytes]]:
        """Each patient's subsite, T category and positive levels on any source."""
        cohort = self.cohort
        is_positive = np.any([calls == 1 for calls in cohort.calls.values()], axis=0)
        levels = (each.tobytes() for each in np.moveaxis(is_positive, -1, 0))
        return list(zip(cohort.subsite.tolist(), cohort.t_category.tolist(), levels, strict=True))

    @cached_property
    def rows_by_id(self) -> dict[str, dict[str, int]]:
        """Each patient's index, by ID and then by centre, which is empty if it is not stated."""
        rows: dict[str, dict[str, int]] = {}
        for row, (name, centre) in enumerate(zip(self.ids, self.cohort.centre, strict=True)):
            if name:
                rows.setdefault(name, {})[normalise_name(centre) * self.has_centres] = row
        return rows

    @cached_property
    def runs(self) -> set[int]:
        """The hashes of the sufficiently varied runs of consecutive `records`."""
        starts = range(len(self.records) - _RUN_LENGTH + 1)
        windows = (tuple(self.records[start : start + _RUN_LENGTH]) for start in starts)
        return {hash(run) for run in windows if len(set(run)) >= _MIN_DISTINCT_IN_RUN}


def reject_shared_patients(first: CohortTable, second: CohortTable) -> None:
    """Raise an `InputError` that names both files if they have a patient in common."""
    if count := _count_shared_ids(first, second):
        cause = f"{count:,} of its patients {'is' if count == 1 else 'are'} also in {first.path}."
        advice = "Leave one copy out or, if they are different people, give them distinct ids."
        raise InputError(cause, path=second.path, advice=advice)
    is_reordered = len(set(first.records)) > 2 and Counter(first.records) == Counter(second.records)
    if is_reordered or first.runs & second.runs:
        cause = f"It repeats patients of {first.path}: their tumours and findings are the same."
        raise InputError(cause, path=second.path, advice="Leave one copy out.")


def _count_shared_ids(first: CohortTable, second: CohortTable) -> int:
    """Count the patients in both tables. IDs alone do not suffice: many tables count from 1."""
    same_centre: list[bool] = []
    other_centre: list[bool] = []
    for name in first.rows_by_id.keys() & second.rows_by_id.keys():
        for centre, row in first.rows_by_id[name].items():
            for second_centre, second_row in second.rows_by_id[name].items():
                may_be_same = centre == second_centre or not (centre and second_centre)
                agreements = same_centre if may_be_same else other_centre
                agreements.append(first.records[row] == second.records[second_row])
    # Restarted numbering makes most IDs coincide. A few that do at one centre are the same people.
    smaller_count = min(len(first.rows_by_id), len(second.rows_by_id))
    if first.has_centres and second.has_centres and 0 < len(same_centre) < smaller_count / 2:
        return len(same_centre)
    for agreements, min_count in ((same_centre, 1), (other_centre, _MIN_IDS_ACROSS_CENTRES)):
        if len(agreements) >= min_count and np.mean(agreements) >= _MIN_AGREEING_FRACTION:
            return len(agreements)
    return 0
