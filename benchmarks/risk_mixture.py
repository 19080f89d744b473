"""Mixture weights per subsite, and held-out log-likelihood for each pooling method."""

import numpy as np

from benchmarks.common import DATA, print_table
from lymphplanner.anatomy.tumour import Site
from lymphplanner.risk.cohort_files import read_cohorts
from lymphplanner.risk.spread import ModelKind, SpreadModel
from lymphplanner.risk.validation import BY_CENTRE, CrossValidator, assign_stratified_folds
from lymphplanner.risk.variants import Pooling, SpreadConfiguration
from tests.support.published_models import (
    IPSILATERAL_MODEL,
    fit_tonsil_component_weights,
    select_oral_and_oropharyngeal,
)

BOTH_SIDES = SpreadModel(ModelKind.FIXED_MIDLINE, by_t_category=True)


def tabulate_held_out(name, cohort, model, components):
    for validator in (
        CrossValidator(cohort, assign_stratified_folds(cohort, 0), "Random thirds"),
        CrossValidator(cohort, cohort.centre, BY_CENTRE),
    ):
        logs = np.array(
            [
                validator.compute_held_out_log_likelihood(SpreadConfiguration(model, p, components))
                for p in Pooling
            ]
        )
        logs = logs[:, np.isfinite(logs).all(axis=0)]
        gain = logs[2] - logs[0]
        totals = [f"{total:.1f}" for total in logs.sum(axis=1)]
        error = gain.std() * np.sqrt(len(gain))
        yield [name, validator.method, len(gain), *totals, f"{gain.sum():+.1f} ± {error:.1f}"]


def main():
    full_cohort = read_cohorts([DATA / "lydata"])
    cohort = select_oral_and_oropharyngeal(full_cohort)
    weights = sorted(fit_tonsil_component_weights(cohort).items(), key=lambda item: -item[1].mean())
    print_table(
        ["Subsite", "Patients", "Share of the tonsil's component (95 %)"],
        [
            [
                Site.parse(code),
                (cohort.subsite == code).sum(),
                "{:.2f} ({:.2f}-{:.2f})".format(s.mean(), *np.quantile(s, (0.025, 0.975))),
            ]
            for code, s in weights
        ],
    )
    print_table(
        ["Model", "Folds", "Patients", "Per site", "Per subsite", "Mixture", "Mixture - site (se)"],
        [
            *tabulate_held_out("Ipsilateral I-IV, 2 components", cohort, IPSILATERAL_MODEL, 2),
            *tabulate_held_out("Both sides, I-V and VII, 4 components", full_cohort, BOTH_SIDES, 4),
        ],
    )


if __name__ == "__main__":
    main()
