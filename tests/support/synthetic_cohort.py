"""A simulated cohort with known spread and imaging parameters."""

import numpy as np

NAMES = ("II", "III", "IV")
SEEDING_RATES, ARC_PROBABILITY, LATE_P = np.array([0.25, 0.06, 0.02]), 0.15, 0.5
SENSITIVITY, SPECIFICITY = 0.6, 0.92


def write_simulated_cohort(path, patients, pathology=True):
    """Write a one-sided, three-centre nasopharynx cohort of size `patients` as CSV to `path`."""
    rng = np.random.default_rng(1)
    sources = ("MRI", "pathology") if pathology else ("MRI",)
    lines = [",".join(["centre,site,T", *(f"{m} ipsi {n}" for m in sources for n in NAMES)])]
    for index in range(patients):
        t_category, state = rng.integers(1, 5), np.zeros(3, dtype=bool)
        for _ in range(rng.binomial(10, LATE_P if t_category > 2 else 0.3)):
            state |= rng.random(3) > (1 - SEEDING_RATES) * (
                1 - ARC_PROBABILITY * np.r_[0, state[:2]]
            )
        scan = rng.random(3) < np.where(state, SENSITIVITY, 1 - SPECIFICITY)
        calls = np.r_[scan, state][: 3 * len(sources)].astype(int)
        lines.append(",".join(map(str, ["ABC"[index % 3], "C11", t_category, *calls])))
    path.write_text("\n".join(lines))
    return path
