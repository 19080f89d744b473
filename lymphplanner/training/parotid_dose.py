"""Fit the parotid dose model: `python -m lymphplanner.training.parotid_dose OPENKBP_DIRECTORY`."""

import csv
import sys
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lymphplanner.dose.parotid_estimate import (
    MODEL_PATH,
    PAROTID_DOSE_FORMAT,
    ParotidDoseModel,
    compute_falloff_features,
)
from lymphplanner.imaging.image_files import read_image
from lymphplanner.imaging.mask import Mask
from lymphplanner.storage.atomic import write_file_atomically

FITTING_SPLITS = ("train", "validation")
_PTV_BIT_BY_DOSE_GY = {70: 0, 63: 1, 56: 2}
_GLAND_BIT_BY_NAME = {"LeftParotid": 3, "RightParotid": 4}
_FOLD_COUNT = 5


@dataclass(frozen=True, eq=False)
class PlannedGland:
    """One parotid gland of an OpenKBP plan, with that plan's PTVs and their doses in Gy."""

    plan_index: int
    mask: Mask
    ptvs: list[tuple[float, Mask]]
    mean_dose_gy: float

    def compute_features(self) -> NDArray[np.float64]:
        return compute_falloff_features([self.mask], self.ptvs)[0]


def read_planned_glands(directory: Path, splits: Container[str]) -> Iterator[PlannedGland]:
    """Yield each contoured parotid of the OpenKBP plans in `directory` that are in `splits`."""
    index, doses = (
        list(csv.DictReader((directory / name).read_text().splitlines()))
        for name in ("index.csv", "mean_dose_gy.csv")
    )
    split_by_case = {row["case"]: row["split"] for row in index}
    for plan_index, row in enumerate(doses):
        if split_by_case[row["case"]] not in splits:
            continue
        image = read_image(directory / f"{row['case']}_structures.nii.gz")
        masks = [Mask.from_array(image.grid, image.values & 1 << bit > 0) for bit in range(5)]
        ptvs = [
            (float(dose_gy), masks[bit])
            for dose_gy, bit in _PTV_BIT_BY_DOSE_GY.items()
            if not masks[bit].is_empty
        ]
        for name, bit in _GLAND_BIT_BY_NAME.items():
            if row[name] and not masks[bit].is_empty:
                yield PlannedGland(plan_index, masks[bit], ptvs, float(row[name]))


def fit_parotid_dose_model(glands: list[PlannedGland]) -> ParotidDoseModel:
    """Fit by least squares. The interval comes from folds that keep a plan's glands together."""
    features = np.array([gland.compute_features() for gland in glands])
    doses_gy = np.array([gland.mean_dose_gy for gland in glands])
    folds = np.array([gland.plan_index % _FOLD_COUNT for gland in glands])
    residuals_gy = np.empty_like(doses_gy)
    for held_out in (folds == fold for fold in range(_FOLD_COUNT)):
        coefficients = np.linalg.lstsq(features[~held_out], doses_gy[~held_out])[0]
        residuals_gy[held_out] = doses_gy[held_out] - features[held_out] @ coefficients
    intercept, near, far = np.linalg.lstsq(features, doses_gy)[0].round(4).tolist()
    low_gy, high_gy = np.quantile(residuals_gy, (0.05, 0.95)).round(2).tolist()
    return ParotidDoseModel(
        coefficients=(intercept, near, far), residual_quantiles_gy=(low_gy, high_gy)
    )


if __name__ == "__main__":
    model = fit_parotid_dose_model(list(read_planned_glands(Path(sys.argv[1]), FITTING_SPLITS)))
    with write_file_atomically(MODEL_PATH) as staged_path:
        staged_path.write_bytes(PAROTID_DOSE_FORMAT.encode_document(model))
