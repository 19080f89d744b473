"""The two-sided model of doi:10.1038/s41598-025-99978-7: a refit, and its 15 risks."""

import time

from benchmarks.common import DATA, print_table
from lymphplanner.risk.cohort_files import read_cohorts
from tests.support.published_models import (
    PUBLISHED_MEANS,
    PUBLISHED_MODEL,
    PUBLISHED_RISKS,
    PUBLISHED_SDS,
    compute_risk_percent,
    refit_published_model,
)


def main():
    cohort = read_cohorts([DATA / "lydata"])
    start = time.perf_counter()
    patients, samples = refit_published_model(cohort)
    print(f"Refit of {patients} patients: {time.perf_counter() - start:.1f} s\n")
    moments = zip(samples.mean(axis=1), samples.std(axis=1), strict=True)
    print_table(
        ["Parameter", "Published (%)", "Refit (%)", "Difference in published sd"],
        [
            [name, f"{mean} ± {sd}", f"{m:.2f} ± {s:.2f}", f"{(m - mean) / sd:+.2f}"]
            for name, mean, sd, (m, s) in zip(
                PUBLISHED_MODEL.parameter_names,
                PUBLISHED_MEANS,
                PUBLISHED_SDS,
                moments,
                strict=True,
            )
        ],
    )
    max_difference = max(
        abs(compute_risk_percent(*case[:-1]) - case[-1]) for case in PUBLISHED_RISKS
    )
    print(
        f"The {len(PUBLISHED_RISKS)} published risks differ by at most {max_difference:.3f} points."
    )


if __name__ == "__main__":
    main()
