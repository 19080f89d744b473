"""Errors of the parotid dose estimate on OpenKBP's test split, beside two baselines."""

from dataclasses import astuple

import numpy as np

from benchmarks.common import DATA, print_table
from lymphplanner.dose.parotid_estimate import load_parotid_dose_model
from lymphplanner.imaging.mask import Mask
from lymphplanner.training.parotid_dose import FITTING_SPLITS, read_planned_glands


def compute_overlap_fraction(gland):
    union = Mask.from_union(gland.mask.grid, (mask for _, mask in gland.ptvs))
    return (gland.mask & union).volume_cc / gland.mask.volume_cc


def main():
    fitting, test = (
        list(read_planned_glands(DATA / "openkbp", splits)) for splits in (FITTING_SPLITS, ["test"])
    )
    fitting_gy, test_gy = (np.array([g.mean_dose_gy for g in each]) for each in (fitting, test))
    model = load_parotid_dose_model()
    mean_gy, low_gy, high_gy = np.transpose(
        [astuple(model.estimate_dose(gland.compute_features())) for gland in test]
    )
    line = np.polyfit(list(map(compute_overlap_fraction, fitting)), fitting_gy, 1)
    predictions = {
        "Distance to the PTVs": mean_gy,
        "Overlap alone": np.polyval(line, list(map(compute_overlap_fraction, test))),
        "Constant": np.median(fitting_gy),
    }
    print_table(
        ("Predictor", "Mean absolute error (Gy)"),
        [(name, f"{np.abs(gy - test_gy).mean():.1f}") for name, gy in predictions.items()],
    )
    coverage = np.mean((low_gy <= test_gy) & (test_gy <= high_gy))
    print(
        f"{len(fitting)} glands fitted; the interval covers {coverage:.0%} of {len(test)} tested."
    )


if __name__ == "__main__":
    main()
