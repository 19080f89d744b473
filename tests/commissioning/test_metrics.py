"""The metrics against MedPy, and against shapes whose answers are known, on anisotropic grids."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist

from lymphplanner.anatomy.regions import parse_region
from lymphplanner.commissioning.scores import BORDERS, score_region, score_regions
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import SurfaceDistances
from tests.support.datasets import get_region_mask

LEFT, RIGHT = parse_region("L-II"), parse_region("R-II")


def make_mask(grid, inside):
    z, y, x = np.meshgrid(grid.z_mm, grid.y_mm, grid.x_mm, indexing="ij")
    return Mask.from_array(grid, inside(x, y, z))


@given(st.integers(0, 10_000), st.tuples(*[st.floats(0.5, 4)] * 3))
def test_agreement_with_medpy(seed, spacing_xyz):
    binary = pytest.importorskip("medpy.metric.binary")
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 9, 20, 17)), 1.5)
    first, second = (field > np.quantile(field, 0.8) for field in noise)
    grid = Grid.from_origin((3, -40, 7), spacing_xyz, first.shape[::-1])
    actual = score_region("", LEFT, Mask.from_array(grid, first), Mask.from_array(grid, second))
    spacing, directed = spacing_xyz[::-1], getattr(binary, "__surface_distances")
    distances = np.hstack([directed(first, second, spacing), directed(second, first, spacing)])
    assert actual.dice == pytest.approx(binary.dc(first, second))
    assert actual.hd95_mm == pytest.approx(binary.hd95(first, second, spacing))
    assert actual.surface_dice == pytest.approx(np.mean(distances <= 2 + 1e-6))
    assert actual.volume_difference_percent == pytest.approx(100 * binary.ravd(second, first))


GRID = Grid.from_centre((0.1, 0.2, 0.3), (0.5, 0.7, 1.0), (130, 90, 62))


def make_sphere(radius, along=(0, 0, 0)):
    a, b, c = along
    return make_mask(GRID, lambda x, y, z: (x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2 < radius**2)


@pytest.mark.parametrize(("gap", "surface_dice"), [(1, 1), (5, 0)])
def test_concentric_balls(gap, surface_dice):
    actual = score_region("", LEFT, make_sphere(20), make_sphere(20 + gap))
    ratio = (1 + gap / 20) ** 3
    assert actual.dice == pytest.approx(2 / (1 + ratio), abs=0.003)
    assert actual.volume_difference_percent == pytest.approx(100 * (ratio - 1), abs=0.5)
    assert actual.hd95_mm == pytest.approx(gap, abs=0.5)
    assert actual.surface_dice == pytest.approx(surface_dice, abs=0.001)


@pytest.mark.parametrize("axis", range(3))
def test_a_ball_moved_along_each_axis(axis):
    """A point at angle t to the move lies about 6 |cos t| from the other ball."""
    actual = score_region("", LEFT, make_sphere(20), make_sphere(20, 6 * np.eye(3)[axis]))
    assert actual.dice == pytest.approx(1 - 3 * 6 / 80 + (6 / 20) ** 3 / 16, abs=0.003)
    assert actual.hd95_mm == pytest.approx(0.95 * 6, abs=0.5)


def test_surface_dice_is_the_fraction_of_the_area_within_tolerance():
    same, left = make_sphere(12, (-19, 0, 0)), (16, 0, 0)
    actual = score_region("", LEFT, same | make_sphere(10, left), same | make_sphere(15, left))
    assert actual.surface_dice == pytest.approx(2 * 12**2 / (2 * 12**2 + 10**2 + 15**2), abs=0.01)


@pytest.mark.parametrize(("region", "lateral", "medial"), [(LEFT, 4, -1.6), (RIGHT, -1.6, 4)])
def test_border_offsets_of_boxes_are_exact_and_follow_the_side(region, lateral, medial):
    grid = Grid.from_origin((0, 0, 0), (0.8, 1.5, 3), (40, 30, 20))
    reference, test = np.zeros((2, *grid.shape_zyx), bool)
    reference[5:12, 10:20, 10:25], test[4:14, 8:19, 12:30] = True, True
    actual = score_region("", region, Mask.from_array(grid, reference), Mask.from_array(grid, test))
    expected = dict(zip(BORDERS, (6, 3, 3, -1.5, lateral, medial), strict=True))
    assert actual.offsets_mm == pytest.approx(expected)
    assert actual.volume_difference_cc == pytest.approx((10 * 11 * 18 - 7 * 10 * 15) * 0.0036)


def test_a_missed_target_scores_as_in_the_paper():
    actual = score_region("", LEFT, make_sphere(5), Mask.make_empty(GRID))
    assert (actual.dice, actual.hd95_mm, actual.surface_dice, actual.missed) == (0, 100, 0, True)


def test_merged_volumes_are_compared_with_the_union_of_their_levels(neck_phantom):
    def make_masks(*texts):
        return {
            parse_region(text): get_region_mask(neck_phantom.segmentation, text) for text in texts
        }

    reference = make_masks("L-II+III+Va", "L-IVa+Vb+Vc", "R-II+III+Va")
    test = make_masks("L-II", "L-III", "L-Va", "L-IVa", "L-Vb", "L-Vc", "R-II", "R-III")
    test[parse_region("L-Vc")] = Mask.make_empty(neck_phantom.grid)
    scores = {one.structure: one for one in score_regions(reference, test)}
    assert list(scores) == ["L_II+III+Va", "L_IV+Vb+Vc", "L_II-V", "All levels"]
    assert scores["L_II+III+Va"].dice == 1
    lost_cc = get_region_mask(neck_phantom.segmentation, "L-Vc").volume_cc
    assert scores["L_II-V"].volume_difference_cc == pytest.approx(-lost_cc)


@pytest.mark.parametrize("steps_mm", [[2.5] * 11, [1, 1, 3, 3, 1, 5, 2, 2, 1, 4, 4]])
def test_surface_distances_equal_brute_force_near_and_far(steps_mm):
    grid = Grid((0, 0), (0.9, 1.1), (40, 16), (0.0, *np.cumsum(steps_mm).tolist()))
    arrays = np.random.default_rng(0).random((2, *grid.shape_zyx)) < 0.7
    arrays[0, ..., 12:] = False
    points = [grid.to_lps(np.argwhere(a & ~ndimage.binary_erosion(a))) for a in arrays]
    pairwise = cdist(*points)
    expected = np.sort(np.concatenate([pairwise.min(axis=0), pairwise.min(axis=1)]))
    actual = SurfaceDistances.from_masks(*(Mask.from_array(grid, a) for a in arrays))
    np.testing.assert_allclose(np.sort(actual.pooled_mm), expected, atol=1e-9)
