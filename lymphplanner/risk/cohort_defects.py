"""Detect, from their cells, finding columns that are not what their names say."""

from collections.abc import Mapping, Sequence

import numpy as np

from lymphplanner.risk.cohort import NOT_IMAGING, RECORDED
from lymphplanner.risk.lydata import Correction
from lymphplanner.risk.spread import Floats

_MIN_NEVER_POSITIVE_PATIENTS = 5
_MIN_IDENTICAL_POSITIVE_LEVELS = 50
_MIN_POSITIVE_NECKS = 10
_MAX_WHOLLY_POSITIVE_FRACTION = 0.75
"""Of positive necks with three or more dissected levels. Per-level tables have under 0.05."""


def find_corrections(patient_calls: Sequence[Mapping[str, Floats]]) -> list[Correction]:
    """Return one centre's corrections, from each patient's `[side, level]` calls by source."""
    sources = sorted(set.intersection(*map(set, patient_calls)))
    if "pathology" not in sources:
        return []
    calls = {source: np.stack([each[source] for each in patient_calls]) for source in sources}
    scans = [source for source in sources if source not in NOT_IMAGING]
    corrections = []
    if scans and _is_inferred(np.fmax.reduce([calls[s] for s in scans]), calls["pathology"]):
        note = (
            "The imaging findings never disagree with pathology, so they were inferred from it "
            "and are not used as imaging."
        )
        corrections += [Correction(source, RECORDED, note) for source in scans]
    if _is_per_specimen(calls["pathology"]):
        note = (
            "Pathology is left out: a positive neck nearly always has every dissected level "
            "positive, so it was recorded per specimen."
        )
        corrections.append(Correction("pathology", None, note))
    return corrections


def _is_inferred(imaging: Floats, pathology: Floats) -> bool:
    """Return whether `imaging` copies `pathology`, or is negative only where that is not positive.

    A true cN0 cohort differs from the second: its imaging is negative in involved levels too.
    """
    is_involved = pathology == 1
    if (np.abs(imaging - pathology) == 1).any():
        return False
    if (imaging == 1).any():
        return bool((is_involved & (imaging == 1)).sum() >= _MIN_IDENTICAL_POSITIVE_LEVELS)
    is_informative = is_involved.any(axis=(1, 2)) & (imaging == 0).any(axis=(1, 2))
    return bool(is_informative.sum() >= _MIN_NEVER_POSITIVE_PATIENTS)


def _is_per_specimen(pathology: Floats) -> bool:
    involved, dissected = (pathology == 1).sum(axis=2), (~np.isnan(pathology)).sum(axis=2)
    is_wholly_positive = (involved == dissected)[(involved > 0) & (dissected >= 3)]
    return len(is_wholly_positive) >= _MIN_POSITIVE_NECKS and bool(
        is_wholly_positive.mean() > _MAX_WHOLLY_POSITIVE_FRACTION
    )
