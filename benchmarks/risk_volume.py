"""Treated volume and missed involved levels per combination, over the lyDATA patients.

Volumes are the typical values in the segmentation model's manifest. The risk model was fitted to
the same patients. lyDATA has no node sizes, so each patient is evaluated with the smallest and the
largest burden.
"""

from functools import cache

import numpy as np

from benchmarks.common import DATA, print_table
from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Laterality, Tumour
from lymphplanner.planning.clinical import Burden, Clinical
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.selection.combinations import DEFAULT, GUIDELINE, RISK_ADAPTED
from lymphplanner.planning.suggestion import suggest
from lymphplanner.risk.cohort_files import read_cohorts
from lymphplanner.risk.findings import Findings
from lymphplanner.risk.level_mapping import PRIMARY_CONTOURS
from lymphplanner.risk.spread import LEVELS, Midline
from lymphplanner.segmentation.bundle import load_builtin_bundle
from lymphplanner.settings import Settings

# Every tumour is left-sided. Findings in level I map to Ib, and findings in V to Vb.
CONTOURS = np.array(
    [[Level(PRIMARY_CONTOURS[name][-1], side) for name in LEVELS] for side in Side], dtype=object
)
BURDENS = {
    "One small node a side": Burden(False, 20, False),
    "Not stated (largest)": Burden(),
}
NAMES = (GUIDELINE, RISK_ADAPTED, DEFAULT)
POLICY = Policy.load(Settings())


@cache
def compute_combinations(tumour, positive, burden):
    burdens = {level.side: burden for level in positive}
    options = suggest(Clinical(tumour, Findings.of(positive), burdens), POLICY).combinations
    return [options[name].levels for name in NAMES]


def iterate_treated_levels(cohort, burden):
    """Yield each combination's levels for each patient of `cohort`, given `burden`."""
    for index, site in enumerate(cohort.sites):
        midline = cohort.midline[index]
        side = Laterality.CENTRAL if midline == Midline.CENTRAL else Laterality.LEFT
        crosses = None if midline == Midline.UNKNOWN else bool(midline == Midline.CROSSING)
        tumour = Tumour(site, int(cohort.t_category[index]), side, crosses)
        yield compute_combinations(
            tumour, frozenset(CONTOURS[cohort.imaging_calls[..., index] == 1]), burden
        )


def main(typical_cc):
    cohort = read_cohorts([DATA / "lydata"])
    covered = [POLICY.risk_model.covers_site(site) for site in cohort.sites]
    cohort = cohort.select_patients(covered & ~np.isnan(cohort.imaging_calls).all(axis=(0, 1)))
    operated = cohort.evaluable_mask.any(axis=(0, 1))
    print(f"{len(cohort)} patients with imaging, {operated.sum()} of them with pathology.\n")
    overall, by_site = [], []
    for title, burden in BURDENS.items():
        plans = list(zip(*iterate_treated_levels(cohort, burden), strict=True))
        volumes = np.array(
            [[sum(typical_cc.get(v.roi_name, 0) for v in levels) for levels in p] for p in plans]
        )
        for name, plan, cc in zip(NAMES, plans, volumes, strict=True):
            inside = [[[level in levels for levels in plan] for level in row] for row in CONTOURS]
            spared = cohort.evaluable_mask & ~np.array(inside)
            missed = spared & (cohort.pathology_calls == 1)
            patients = missed.any(axis=(0, 1)).sum()
            overall.append(
                [
                    title,
                    name,
                    f"{cc.mean():.0f}",
                    f"{100 * (cc.mean() / volumes[0].mean() - 1):+.1f} %",
                    f"{missed.sum()} of {spared.sum()} ({100 * missed.sum() / spared.sum():.1f} %)",
                    f"{patients} ({100 * patients / operated.sum():.1f} %)",
                ]
            )
        for pooling_group in np.unique(cohort.pooling_group):
            means = volumes[:, cohort.pooling_group == pooling_group].mean(axis=1)
            changes = [f"{100 * (mean / means[0] - 1):+.1f} %" for mean in means[1:]]
            by_site.append([title, pooling_group, f"{means[0]:.0f}", *changes])
    print_table(
        ["Burden", "Combination", "Mean cc", "Change", "Spared levels involved", "Patients"],
        overall,
    )
    print_table(["Burden", "Site", "Guideline cc", *NAMES[1:]], by_site)


if __name__ == "__main__":
    main(load_builtin_bundle("levels").manifest.typical_cc)
