"""The mask operations behind the editing tools, against Shapely and analytic shapes."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from lymphplanner.anatomy.levels import Level
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.editing import slices
from lymphplanner.planning.editing.borders import find_nearest_border
from lymphplanner.planning.editing.painting import Stroke
from lymphplanner.planning.targets.tissue import TissueMap

GRID = Grid((-40.0, -30.0), (0.8, 1.3), (100, 50), (0.0, 2.0, 4.0, 10.0, 12.0, 14.0, 16.0, 18.0))
X, Y = np.meshgrid(GRID.x_mm, GRID.y_mm)
EMPTY = Mask.make_empty(GRID)
seeds = st.integers(0, 2**32 - 1)


def make_disc_mask(discs_by_slice):
    array = np.zeros(GRID.shape_zyx, bool)
    for slice_index, (x, y, radius) in discs_by_slice.items():
        array[slice_index] = np.hypot(X - x, Y - y) <= radius
    return Mask.from_array(GRID, array)


def measure_disc(mask, slice_index):
    pixels = slices.get_slice_pixels(mask, slice_index)
    return X[pixels].mean(), Y[pixels].mean(), np.sqrt(pixels.sum() * 0.8 * 1.3 / np.pi)


@given(seeds, st.floats(2, 25), st.booleans())
def test_stroke_changes_pixels_within_the_brush_radius(seed, diameter_mm, erase):
    rng = np.random.default_rng(seed)
    before = rng.random(GRID.shape_zyx) < 0.3
    path = [tuple(point) for point in rng.uniform(-60, 60, (4, 2))]
    stroke = Stroke(Mask.from_array(GRID, before), 3, erase=erase)
    for point in path:
        stroke.sweep_brush(point, diameter_mm)
    expected = before.copy()
    distance = shapely.distance(shapely.LineString(path), shapely.points(X, Y))
    expected[3][distance <= diameter_mm / 2] = not erase
    assert np.array_equal(stroke.get_edited_mask().to_array(), expected)


def test_subpixel_brush_paints_at_least_one_pixel():
    stroke = Stroke(EMPTY, 0)
    stroke.sweep_brush((0.3, 0.5), 0.1)
    assert 1 <= stroke.get_edited_mask().voxels.sum() <= 4


def test_soft_tissue_restriction_applies_to_brush_but_not_eraser():
    hu = np.broadcast_to(np.select([X < -5, X > 5], [-1000, 900], 40), GRID.shape_zyx)
    tissue = TissueMap(CtImage(GRID, hu.astype(np.int16)))
    paint = Stroke(EMPTY, 2, tissue=tissue)
    erase = Stroke(make_disc_mask({2: (0, 0, 12)}), 2, erase=True, tissue=tissue)
    for stroke in (paint, erase):
        stroke.sweep_brush((0, 0), 30)
    assert np.array_equal(paint.pixels, (np.hypot(X, Y) <= 15) & (abs(X) <= 5))
    assert erase.get_edited_mask().is_empty


@given(seeds)
def test_lasso_fills_polygon_in_either_orientation(seed):
    rng = np.random.default_rng(seed)
    angles = (np.arange(9) + rng.random(9)) * 2 * np.pi / 9 * rng.choice([-1, 1])
    corners = rng.uniform(3, 50, (9, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    stroke = Stroke(EMPTY, 1)
    stroke.fill_polygon([tuple(corner) for corner in corners])
    assert np.array_equal(stroke.pixels, shapely.contains_xy(shapely.Polygon(corners), X, Y))


def test_lasso_uses_the_nonzero_winding_rule():
    stroke = Stroke(EMPTY, 1)
    stroke.fill_polygon([(-9.9, -9.9), (9.9, -9.9), (9.9, 9.9), (-9.9, 9.9)] * 2)
    assert np.array_equal(stroke.pixels, (abs(X) < 9.9) & (abs(Y) < 9.9))


def test_interpolation_uses_slice_positions_and_preserves_input_slices():
    sparse_mask = make_disc_mask({0: (-20, 0, 4), 4: (16, 6, 10)})
    filled = slices.interpolate_slices(sparse_mask)
    for slice_index in (1, 2, 3):
        weight = GRID.slice_positions_mm[slice_index] / 12
        expected = (-20 + 36 * weight, 6 * weight, 4 + 6 * weight)
        assert measure_disc(filled, slice_index) == pytest.approx(expected, abs=0.6)
    assert np.array_equal(filled.to_array()[[0, 4, 5]], sparse_mask.to_array()[[0, 4, 5]])
    with pytest.raises(InputError, match="no empty slices"):
        slices.interpolate_slices(filled)


def test_copy_and_clear_change_one_slice():
    mask = make_disc_mask({2: (5, 5, 6), 3: (-20, 0, 9)})
    assert slices.copy_slice(mask, 2, 3).has_same_voxels(
        make_disc_mask({2: (5, 5, 6), 3: (5, 5, 6)})
    )
    assert slices.clear_slice(mask, 3).has_same_voxels(make_disc_mask({2: (5, 5, 6)}))
    assert slices.clear_slice(mask, 7).has_same_voxels(mask)
    with pytest.raises(InputError, match="no contour"):
        slices.copy_slice(mask, 5, 6)
    with pytest.raises(InputError, match="ends here"):
        slices.copy_slice(make_disc_mask({0: (0, 0, 5)}), 0, -1)


def test_smoothing_removes_a_spike_without_reducing_volume():
    array = make_disc_mask({1: (0, 0, 10), 2: (0, 0, 1)}).to_array()
    array[1, 23, 50:75] = True
    mask = smoothed = Mask.from_array(GRID, array)
    for _ in range(5):
        smoothed = slices.smooth_slices(smoothed)
    assert not smoothed.contains_voxel((1, 23, 72))
    assert slices.list_nonempty_slices(smoothed) == [1, 2]
    assert mask.volume_cc <= smoothed.volume_cc <= 1.05 * mask.volume_cc


def test_moving_the_nearest_border_keeps_both_levels_nonempty():
    levels = {
        Level.parse(f"{side}-{name}"): make_disc_mask(dict.fromkeys(span, (x, 0, 8)))
        for side, x in (("L", 25), ("R", -25))
        for name, span in (("III", range(4)), ("II", range(4, 8)))
    }
    assert find_nearest_border(levels, (0, 0, 11), 5) is None
    border = find_nearest_border(levels, (22, 3, 12), 5)
    assert (str(border.lower), str(border.upper), border.slice_index) == ("L-III", "L-II", 4)
    moved = border.split_at_slice(border.find_nearest_slice(6))
    assert slices.list_nonempty_slices(moved[border.upper]) == [3, 4, 5, 6, 7]
    assert slices.list_nonempty_slices(moved[border.lower]) == [0, 1, 2]
    assert (border.find_nearest_slice(-99), border.find_nearest_slice(99)) == (1, 7)
