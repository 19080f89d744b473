"""The frequency of midline crossing by subsite and T category."""

from collections.abc import Iterable

import numpy as np

from lymphplanner.anatomy.tumour import Site
from lymphplanner.risk.cohort import Cohort, get_pooling_group
from lymphplanner.risk.inference import SamplingSettings
from lymphplanner.risk.spread import T_CATEGORY_COUNT, Booleans, Floats, Midline

_POOLED_PATIENTS = 5
"""The weight, in pseudo-observations, of the broader group's frequency in each estimate."""


def estimate_crossing(
    cohort: Cohort, subsites: Iterable[str], sampling: SamplingSettings | None = None
) -> dict[str, Floats]:
    """Return P(crossing | not central) as `[T category, sample]` for each code in `subsites`.

    A subsite's frequency is shrunk towards that of its pooling group, and that towards the whole
    cohort's, within each T category. T0 is pooled with T1. If `sampling` is None, the result is the
    mean of the beta posterior.
    """
    categories = np.maximum(np.arange(T_CATEGORY_COUNT), 1)
    in_category = np.maximum(cohort.t_category, 1) == categories[:, None]
    outcomes = np.array([cohort.midline == Midline.CROSSING, cohort.midline == Midline.LATERAL])

    def update_counts(prior_counts: Floats, patient_mask: Booleans) -> Floats:
        counts = (outcomes & patient_mask).astype(float) @ in_category.T
        return counts + _POOLED_PATIENTS * prior_counts / prior_counts.sum(axis=0)

    overall = update_counts(np.ones((2, T_CATEGORY_COUNT)), np.ones(len(cohort), dtype=bool))
    rng = np.random.default_rng(0 if sampling is None else sampling.seed)
    frequencies = {}
    for code in subsites:
        group = update_counts(overall, cohort.pooling_group == get_pooling_group(Site.parse(code)))
        crossing, lateral = update_counts(group, cohort.subsite == code)[..., None]
        frequencies[code] = (
            crossing / (crossing + lateral)
            if sampling is None
            else rng.beta(crossing, lateral, (T_CATEGORY_COUNT, sampling.samples))
        )
    return frequencies
