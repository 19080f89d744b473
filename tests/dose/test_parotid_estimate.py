"""The falloff features against closed forms, and the bundled model against OpenKBP."""

import numpy as np
import pytest

from lymphplanner.dose.parotid_estimate import compute_falloff_features, load_parotid_dose_model
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.training.parotid_dose import read_planned_glands

GRID = Grid.from_origin((0, 0, 0), (4, 4, 2.5), (40, 40, 40))


def make_box(low_lps, high_lps, grid=GRID):
    voxels = np.zeros(grid.shape_zyx, bool)
    voxels[grid.find_box_between(low_lps, high_lps)] = True
    return Mask.from_array(grid, voxels)


@pytest.mark.parametrize(
    ("low_lps", "high_lps", "weighted_distance_mm"),
    [
        ((20, 20, 20), (40, 40, 30), 0),
        ((80, 20, 20), (80, 40, 30), 20),
        ((20, 20, 60), (40, 40, 60), 30),
    ],
)
def test_features_decay_with_the_weighted_distance(low_lps, high_lps, weighted_distance_mm):
    ptv = make_box((0, 0, 0), (60, 60, 50))
    [features] = compute_falloff_features([make_box(low_lps, high_lps)], [(70, ptv)])
    expected = [1, *(70 * np.exp(-weighted_distance_mm / length) for length in (10, 40))]
    assert features == pytest.approx(expected)


def test_a_voxel_takes_the_highest_dose_of_the_ptvs():
    gland = make_box((80, 20, 20), (80, 40, 30))
    ptvs = [(70, make_box((0, 0, 0), (76, 60, 50))), (56, make_box((0, 0, 0), (100, 60, 50)))]
    assert compute_falloff_features([gland], ptvs)[0] == pytest.approx([1, 56, 70 * np.exp(-0.1)])


def test_features_do_not_depend_on_the_pixel_size():
    fine_grid = Grid.from_origin((0, 0, 0), (1, 1, 2.5), (160, 160, 40))
    coarse, fine = (
        compute_falloff_features(
            [make_box((50, 18, 20), (90, 50, 70), grid)],
            [(70, make_box((2, 2, 0), (62, 62, 50), grid))],
        )
        for grid in (GRID, fine_grid)
    )
    assert fine == pytest.approx(coarse)


def test_bundled_model_predicts_the_validation_plans(shared_data):
    model = load_parotid_dose_model()
    errors_gy = [
        model.estimate_dose(gland.compute_features()).mean_gy - gland.mean_dose_gy
        for gland in read_planned_glands(shared_data / "openkbp", ["validation"])
    ]
    assert len(errors_gy) > 50 and np.abs(errors_gy).mean() < 4
