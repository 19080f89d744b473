"""DVHs against analytic shapes in linear gradients."""

import numpy as np
import pytest

from lymphplanner.commissioning import dvh_check
from lymphplanner.dose.dvh import compute_dvh
from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Image
from lymphplanner.imaging.mask import Mask

CENTRE_LPS = np.array([20.0, -30.0, 100.0])
CT_GRID = Grid.from_centre(CENTRE_LPS, (0.9, 1.1, 3), (70, 60, 20))
DOSE_GRID = Grid((-20, -70), (2.5, 2), (33, 41), tuple(60 + np.cumsum([2.0, 5, 3] * 8)))
PERCENTS = np.array([98, 95, 50, 5, 2])


def compute_offsets_mm(grid):
    return grid.to_lps(np.moveaxis(np.indices(grid.shape_zyx), 0, -1)) - CENTRE_LPS


def make_dose(gradient, grid=DOSE_GRID):
    return Image(grid, (50 + compute_offsets_mm(grid) @ gradient).astype(np.float32))


def select_sphere(x, y, z):
    return x**2 + y**2 + z**2 < 24**2


def select_cylinder(x, y, z):
    return (np.hypot(x, y) < 6) & (np.abs(z) < 12)


def select_cone(x, y, z):
    return (np.hypot(x, y) < (24 - z) / 2) & (z > -24)


@pytest.mark.parametrize("gradient", [(1, 0, 0), (0, -1, 0), (0, 0, 1), (0.3, 0.4, -0.5)])
def test_sphere_matches_analytic_dvh(gradient):
    mask = Mask.from_array(CT_GRID, select_sphere(*np.moveaxis(compute_offsets_mm(CT_GRID), -1, 0)))
    dvh = compute_dvh(make_dose(gradient), mask)
    radii = np.linspace(1, -1, 2001)
    cap_fractions = (1 - radii) ** 2 * (2 + radii) / 4
    doses_gy = 50 + 24 * np.linalg.norm(gradient) * radii
    expected = np.interp(PERCENTS / 100, cap_fractions, doses_gy)
    assert list(map(dvh.compute_dose_gy, PERCENTS)) == pytest.approx(expected, rel=0.01)
    assert dvh.compute_volume_fractions(doses_gy) == pytest.approx(cap_fractions, abs=0.01)
    assert (dvh.mean_gy, dvh.outside_fraction) == (pytest.approx(50, rel=1e-3), 0)


@pytest.mark.parametrize(
    ("select_shape", "expected_gy", "mean_gy"),
    [
        (select_cylinder, 62 - 24 * PERCENTS / 100, 50),
        (select_cone, 74 - 48 * np.cbrt(PERCENTS / 100), 38),
    ],
)
def test_gradient_across_thick_slices_matches_analytic_dvh(select_shape, expected_gy, mean_gy):
    mask = Mask.from_array(CT_GRID, select_shape(*np.moveaxis(compute_offsets_mm(CT_GRID), -1, 0)))
    dvh = compute_dvh(make_dose((0, 0, 1)), mask)
    assert list(map(dvh.compute_dose_gy, PERCENTS)) == pytest.approx(expected_gy, rel=0.01)
    assert dvh.mean_gy == pytest.approx(mean_gy, rel=0.01)


def test_uneven_ct_slices_are_weighted_by_thickness():
    grid = Grid((15, -35), (1, 1), (9, 9), (91, 92, 93, 94, 99, 104, 109))
    dvh = compute_dvh(make_dose((0, 0, 1)), Mask.from_array(grid, np.ones(grid.shape_zyx, bool)))
    assert (dvh.mean_gy, dvh.compute_dose_gy(50)) == pytest.approx((51, 51), abs=0.05)


def test_large_mask_is_decimated_without_bias():
    grid = Grid.from_centre(CENTRE_LPS, (0.25, 0.25, 2), (240, 240, 20))
    dvh = compute_dvh(make_dose((0.5, 0, 0)), Mask.from_array(grid, np.ones(grid.shape_zyx, bool)))
    assert (dvh.mean_gy, dvh.compute_dose_gy(95)) == pytest.approx((50, 36.5), rel=0.005)


def test_part_outside_dose_grid_is_reported_and_left_out():
    dose = make_dose((0, 0, 1), Grid.from_origin((-20, -70, 101), (2, 2, 2), (40, 40, 20)))
    inside = select_cylinder(*np.moveaxis(compute_offsets_mm(CT_GRID), -1, 0))
    dvh = compute_dvh(dose, Mask.from_array(CT_GRID, inside))
    assert (dvh.outside_fraction, dvh.mean_gy) == pytest.approx((0.5, 56), rel=0.002)
    inside[10:] = False
    assert compute_dvh(dose, Mask.from_array(CT_GRID, inside)) is None


def test_selftest_check_passes_and_detects_a_shifted_dose(tmp_path, monkeypatch):
    assert "Mean: 60.00 Gy, expected 60.00 Gy" in dvh_check.check_dvh(tmp_path)
    monkeypatch.setattr(
        dvh_check,
        "compute_dvh",
        lambda dose, mask: compute_dvh(dose.replace_values(np.roll(dose.values, 1, 0)), mask),
    )
    with pytest.raises(InputError, match="D95"):
        dvh_check.check_dvh(tmp_path)
