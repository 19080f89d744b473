"""Occult risk against pathology, leaving out one centre at a time.

It scores the bundled structure, and everything else that the model card lists as tried.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from benchmarks.common import DATA, print_table
from lymphplanner.risk.calibration import LOW_RISK
from lymphplanner.risk.cohort_files import read_cohorts
from lymphplanner.risk.covariates import NEAR_MIDLINE_MM, Covariate
from lymphplanner.risk.fitting import cross_validate
from lymphplanner.risk.spread import LEVELS, SIDES, Midline
from lymphplanner.risk.sublevel_fit import fit_sublevels, predict_sublevel_risks
from lymphplanner.risk.sublevels import SPLIT_LEVELS
from lymphplanner.risk.validation import assign_stratified_folds
from lymphplanner.risk.variants import (
    BUNDLED_VARIANT,
    AccuracyMethod,
    Pooling,
    SpreadConfiguration,
    Variant,
)

HEADER = ["Log loss", "O/E (95 %)", "Rated under 5 %", "Involved", "O/E there (95 %)"]
REFERENCE = Variant(SpreadConfiguration(pooling=Pooling.SITE), AccuracyMethod.LITERATURE)
BASE = Variant(BUNDLED_VARIANT.spread)
SITE_GROUPS = ("oral cavity", "oropharynx", "hypopharynx", "larynx")


def format_row(name, calibration):
    def format_ratio(calibration_bin):
        return "{:.2f} ({:.2f}-{:.2f})".format(
            calibration_bin.ratio, *calibration_bin.ratio_interval
        )

    overall, low = calibration.overall, calibration.low_risk
    involved = f"{100 * low.observed / low.levels:.1f} %"
    return [
        name,
        f"{calibration.log_loss:.4f}",
        format_ratio(overall),
        low.levels,
        involved,
        format_ratio(low),
    ]


def tabulate_selection_bias(cohort, predictions):
    """Yield table rows comparing dissected and undissected imaging-negative levels."""
    negative = (cohort.imaging_calls == 0) & ~np.isnan(predictions.risks)
    negative[:, -1] = False
    low = predictions.risks < LOW_RISK
    for name, mask in (("All", negative), ("Rated under 5 %", negative & low)):
        dissected, undissected = mask & cohort.evaluable_mask, mask & ~cohort.evaluable_mask
        observed = cohort.pathology_calls[dissected].sum()
        yield [
            name,
            f"{dissected.sum()} of {mask.sum()}",
            *(
                f"{100 * predictions.risks[where].mean():.1f} %"
                for where in (dissected, undissected)
            ),
            f"{observed / predictions.risks[dissected].sum():.2f}",
            f"{observed / predictions.risks[mask].sum():.2f}",
        ]


def split_held_out_risks(cohort, risks):
    """Split the held-out `risks` into sublevels, by models fitted without the patient's centre.

    Only Bern has enough pathology of II and V by sublevel, so its patients' split of those levels
    is fitted to the other two random thirds of the cohort instead.
    """
    result = np.full(cohort.imaging_sublevel_calls.shape, np.nan)
    for folds in (cohort.centre, assign_stratified_folds(cohort, 0)):
        for fold in np.unique(folds):
            training = cohort.select_patients(folds != fold)
            sublevels, _ = fit_sublevels(training, BUNDLED_VARIANT.spread.model)
            predicted = predict_sublevel_risks(sublevels, cohort, risks)
            result = np.where(np.isnan(result) & (folds == fold), predicted, result)
    return result


def format_cell(risks, involved):
    """Format observed / expected (count), with the 95 % predictive interval if it is missed."""
    if not len(risks):
        return ""
    count_probabilities = reduce(np.convolve, np.transpose([1 - risks, risks]))
    low, high = np.searchsorted(count_probabilities.cumsum(), (0.025, 0.975))
    text = f"{involved.sum():.0f} / {risks.sum():.1f} ({len(risks)})"
    return text if low <= involved.sum() <= high else f"**{text}** [{low:.0f}-{high:.0f}]"


def iterate_negative_levels(cohort, risks, sublevel_risks):
    """Yield each level's name, and its risks, imaging calls and pathology calls per patient."""
    imaging, pathology = cohort.imaging_sublevel_calls, cohort.get_sublevel_calls("pathology")
    # Ia lies on the midline, so a finding in either side's column counts.
    yield (
        "Ia",
        1 - (1 - sublevel_risks[:, 0, 0]).prod(axis=0),
        *(np.fmax.reduce(calls[:, 0, 0]) for calls in (imaging, pathology)),
    )
    for side, side_name in enumerate(SIDES):
        for index, name in enumerate(LEVELS[:-1]):
            level_calls = cohort.imaging_calls[side, index]
            yield (
                f"{side_name} {name}",
                risks[side, index],
                level_calls,
                cohort.pathology_calls[side, index],
            )
            for part, letter in enumerate("ab"):
                if name in SPLIT_LEVELS and name + letter != "Ia":
                    key = side, SPLIT_LEVELS.index(name), part
                    calls = level_calls if name == "II" else imaging[key]
                    yield f"{side_name} {name}{letter}", sublevel_risks[key], calls, pathology[key]


def tabulate_site_groups(cohort, risks, sublevel_risks):
    """Yield a row of `format_cell` per site group for each imaging-negative level and sublevel."""
    for name, predicted, imaging, pathology in iterate_negative_levels(
        cohort, risks, sublevel_risks
    ):
        is_scored = (imaging == 0) & ~np.isnan(predicted + pathology)
        masks = (is_scored & (cohort.site_group == group) for group in SITE_GROUPS)
        yield [name, *(format_cell(predicted[mask], pathology[mask]) for mask in masks)]


def tabulate_positive_levels(cohort, risks, sublevel_risks):
    """Yield calibration rows for imaging-positive levels, by risk and by level."""
    pathology = cohort.pathology_calls
    is_scored = (cohort.imaging_calls == 1) & ~np.isnan(pathology + risks)
    masks = {
        f"{low}-{high} %": (100 * risks >= low) & (100 * risks < high)
        for low, high in ((0, 20), (20, 40), (40, 60), (60, 100))
    }
    masks |= {name: np.equal(LEVELS, name)[:, None] for name in LEVELS[:-1]}
    for name, mask in masks.items():
        yield [name, format_cell(risks[is_scored & mask], pathology[is_scored & mask])]
    level_iib = cohort.get_sublevel_calls("pathology")[:, 1, 1]
    mask = is_scored[:, 1] & ~np.isnan(level_iib)
    yield ["IIb, with II positive", format_cell(sublevel_risks[:, 1, 1][mask], level_iib[mask])]


def tabulate_distances(cohort):
    """Yield contralateral involvement by consensus, for tumours that do not cross the midline."""
    distance_mm = cohort.covariate_inputs[Covariate.NEAR_MIDLINE]
    calls = cohort.consensus_calls[1, :-1]
    is_included = (cohort.midline == Midline.LATERAL) & ~np.isnan(calls[LEVELS.index("II")])
    outcomes = (True, (calls == 1).any(axis=0), cohort.evaluable_mask.any(axis=(0, 1)))
    for name, mask in (
        ("Near", distance_mm <= NEAR_MIDLINE_MM),
        ("Far", distance_mm > NEAR_MIDLINE_MM),
    ):
        yield [name, *((is_included & mask & outcome).sum() for outcome in outcomes)]


def main():
    validator = cross_validate(read_cohorts([DATA / "lydata"]), BUNDLED_VARIANT).study
    cohort = validator.cohort
    variants = [REFERENCE, BASE, *(replace(BASE, covariates=(each,)) for each in Covariate)]
    print_table(
        ["Variant", *HEADER],
        [
            format_row(variant, validator.predict_held_out(variant).compute_calibration(cohort, ""))
            for variant in (*variants, BUNDLED_VARIANT)
        ],
    )
    predictions = validator.predict_held_out(BUNDLED_VARIANT)
    calibration = predictions.compute_calibration(cohort, "")
    print_table(
        ["The bundled variant", "Levels", "Involved", "Expected"],
        [
            [each.label, each.levels, each.observed, f"{each.expected:.1f}"]
            for each in (*calibration.by_centre, *calibration.bins)
        ],
    )
    risks = predictions.risks, split_held_out_risks(cohort, predictions.risks)
    print_table(
        ["Involved / expected (levels)", *SITE_GROUPS], tabulate_site_groups(cohort, *risks)
    )
    print_table(
        ["Imaging-positive", "Involved / expected (levels)"],
        tabulate_positive_levels(cohort, *risks),
    )
    print_table(
        ["Distance to the midline", "Tumours", "Far side involved", "Evaluable"],
        tabulate_distances(cohort),
    )
    operated = ~np.isnan(predictions.any_involved)
    any_found = (
        (cohort.evaluable_mask & (cohort.pathology_calls == 1)).any(axis=(0, 1))[operated].sum()
    )
    print(
        f"Joint risk: {any_found} of {operated.sum()} patients had an occult level;"
        f" {predictions.any_involved[operated].sum():.0f} were expected."
    )
    late = [100 * (cohort.t_category[mask] > 2).mean() for mask in (operated, ~operated)]
    print("T3-4: {:.0f} % of these patients, and {:.0f} % of the others.\n".format(*late))
    print_table(
        [
            "Imaging-negative levels",
            "Dissected",
            "Risk if dissected",
            "Risk if not",
            "O/E",
            "O/E if all undissected were clear",
        ],
        tabulate_selection_bias(cohort, predictions),
    )


if __name__ == "__main__":
    main()
