import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import compute_dice, compute_overlap_fraction

UNEVEN = Grid((-10.0, 20.0), (0.5, 2.0), (9, 7), (0.0, 1.0, 2.0, 5.0, 8.0))


def make_random_array(seed):
    rng = np.random.default_rng(seed)
    array = rng.random(UNEVEN.shape_zyx) < rng.choice([0, 0.01, 0.5])
    array[: rng.integers(5)] = array[..., rng.integers(10) :] = False
    return array


def test_index_and_lps_conversions_round_trip_on_uneven_slices():
    indices = [(3, 2, 4), (2.5, 0, 0), (-2, -1, 20), (5, 0, 0)]
    points = [(-8, 24, 5), (-10, 20, 3.5), (0, 18, -2), (-10, 20, 11)]
    np.testing.assert_allclose(UNEVEN.to_lps(indices), points, atol=1e-9)
    np.testing.assert_allclose(UNEVEN.to_index(points), indices, atol=1e-9)


def test_decreasing_slice_positions_are_rejected():
    with pytest.raises(ValueError, match="must increase"):
        Grid((0, 0), (1, 1), (2, 2), (1.0, 0.0))


def test_volume_uses_each_slice_thickness():
    array = np.zeros(UNEVEN.shape_zyx, bool)
    array[1:4, 2, 3] = True
    assert Mask.from_array(UNEVEN, array).volume_cc == pytest.approx((1 + 2 + 3) / 1000)


@given(st.integers(0, 10**6), st.integers(0, 10**6))
def test_set_operations_match_dense_arrays(first_seed, second_seed):
    a, b = make_random_array(first_seed), make_random_array(second_seed)
    first, second = Mask.from_array(UNEVEN, a), Mask.from_array(UNEVEN, b)
    for mask, array in ((first | second, a | b), (first & second, a & b), (first - second, a & ~b)):
        np.testing.assert_array_equal(mask.to_array(), array)
        assert mask.is_empty == (not array.any())
    assert first.contains_voxel((4, 3, 1)) == a[4, 3, 1]


def test_overlap_metrics_match_analytic_values():
    grid = Grid.from_origin((0, 0, 0), (1, 2, 3), (10, 4, 4))
    x = np.broadcast_to(grid.x_mm, grid.shape_zyx)
    first, second = Mask.from_array(grid, x < 4), Mask.from_array(grid, x > 1)
    assert compute_dice(first, second) == pytest.approx(2 * 2 / (4 + 8))
    assert compute_overlap_fraction(first, second) == pytest.approx(0.5)
