"""Post-processing and quality flags, on synthetic probabilities with known results."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lymphplanner.anatomy.levels import Level
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.segmentation.postprocessing import postprocess_levels, postprocess_organs
from lymphplanner.segmentation.prediction import Prediction
from lymphplanner.segmentation.quality_control import flag_levels
from lymphplanner.segmentation.result import QualityIssue
from lymphplanner.segmentation.slice_assignment import assign_slices_to_levels

NETWORK_GRID = Grid.from_origin((-40, -40, 0), (2, 2, 3), (41, 41, 30))
CT_GRID = Grid.from_origin((-50, -50, -4), (1, 0.8, 2), (101, 126, 50))
II, III, VA, IB = map(Level.parse, ("L-II", "L-III", "L-Va", "L-Ib"))


def make_block(grid, low, high):
    array = np.zeros(grid.shape_zyx, np.float32)
    array[grid.find_box_between(low, high)] = 1
    return array


def run_postprocessing(by_class, hu=None):
    hu = np.zeros(CT_GRID.shape_zyx) if hu is None else hu
    return postprocess_levels(
        Prediction(NETWORK_GRID, by_class), CtImage(CT_GRID, hu.astype(np.int16))
    )


@given(st.integers(0, 10**6))
def test_slice_assignment_matches_exhaustive_search(seed):
    mass = np.random.default_rng(seed).random((7, 3))
    best = max(combinations_with_replacement(range(3), 7), key=lambda c: mass[range(7), c].sum())
    assert tuple(assign_slices_to_levels(mass)) == best


def test_a_slanted_border_moves_onto_a_slice():
    column = make_block(NETWORK_GRID, (10, -10, 9), (30, 10, 78))
    above = NETWORK_GRID.z_mm[:, None, None] > 43.5 + NETWORK_GRID.y_mm[:, None]
    levels = run_postprocessing({II.roi_name: column * above, III.roi_name: column * ~above})
    assert levels[II].box[0].start == levels[III].box[0].stop
    assert CT_GRID.slab_edges_mm[levels[II].box[0].start] == pytest.approx(43.5, abs=1)
    assert (levels[II] | levels[III]).volume_cc == pytest.approx(22 * 22 * 72 / 1000, rel=0.12)
    assert levels[II.mirrored_level].is_empty


def test_a_narrow_top_is_kept_up_to_the_skull_base():
    level_viib = Level.parse("L-VIIb")
    by_class = {
        II.roi_name: make_block(NETWORK_GRID, (0, -20, 9), (30, 20, 60)),
        level_viib.roi_name: make_block(NETWORK_GRID, (10, -4, 62), (20, 6, 78)),
    }
    top_index = run_postprocessing(by_class)[level_viib].box[0].stop
    assert CT_GRID.slab_edges_mm[top_index] == pytest.approx(79.5, abs=1)


def test_a_level_stays_out_of_the_parotid():
    parotid = make_block(NETWORK_GRID, (20, -10, 30), (36, 10, 60))
    level = make_block(NETWORK_GRID, (0, -10, 30), (18, 10, 60)) + 0.44 * parotid
    by_class = {II.roi_name: level, "Parotid_L": 0.56 * parotid}
    [gland] = postprocess_organs(Prediction(NETWORK_GRID, by_class), CT_GRID).values()
    assert gland.volume_cc > 5 and (run_postprocessing(by_class)[II] & gland).is_empty


@pytest.mark.parametrize(("side_mm", "is_kept"), [(6, False), (14, True)])
def test_a_gland_under_one_cc_is_not_drawn(side_mm, is_kept):
    by_class = {"Glnd_Submand_L": make_block(NETWORK_GRID, (0, 0, 0), [side_mm] * 3)}
    [gland] = postprocess_organs(Prediction(NETWORK_GRID, by_class), CT_GRID).values()
    assert gland.is_empty != is_kept


def test_an_uncertain_border_leaves_no_gap():
    both = make_block(NETWORK_GRID, (10, -20, 30), (30, 20, 60)) * 0.7
    fraction = np.clip(0.5 + NETWORK_GRID.y_mm[:, None] / 30, 0, 1).astype(np.float32)
    levels = run_postprocessing({VA.roi_name: both * fraction, III.roi_name: both * (1 - fraction)})
    core = Mask.from_array(CT_GRID, make_block(CT_GRID, (12, -18, 32), (28, 18, 58)) > 0)
    assert (core - levels[VA] - levels[III]).is_empty
    assert (levels[VA] & levels[III]).is_empty
    assert levels[VA].centroid_lps[1] > 5 > -5 > levels[III].centroid_lps[1]


def test_bone_air_and_islands_are_removed_but_plaque_and_the_gland_are_kept():
    bone, air = (
        make_block(CT_GRID, (25, -50, 0), (40, 0, 99)),
        make_block(CT_GRID, (0, 10, 0), (14, 50, 99)),
    )
    plaque = make_block(CT_GRID, (18, 2, 40), (20, 4, 46))
    gland = make_block(NETWORK_GRID, (10, -20, 30), (30, 0, 60))
    level = make_block(NETWORK_GRID, (10, -20, 30), (30, 20, 60)) - gland
    stray = make_block(NETWORK_GRID, (-30, -30, 9), (-22, -22, 15))
    by_class = {IB.roi_name: level + stray, "Glnd_Submand_L": gland}
    voxels = run_postprocessing(by_class, 900 * (bone + plaque - air))[IB].to_array()
    assert not voxels[bone + air > 0].any()
    assert not voxels[..., CT_GRID.x_mm < 0].any()
    assert voxels[plaque + make_block(CT_GRID, (12, -18, 32), (22, -2, 58)) > 0].all()


@pytest.mark.parametrize(
    ("low", "high", "certainty", "expected_issues"),
    [
        ((10, 0, 20), (30, 30, 60), 0.9, set()),
        ((10, 0, 20), (30, 30, 60), 0.4, {QualityIssue.UNCERTAIN}),
        ((10, 0, -9), (30, 30, 40), 0.9, {QualityIssue.CUT_OFF}),
        ((10, 0, 20), (30, 30, 36), 0.9, {QualityIssue.ASYMMETRIC}),
        ((10, 0, 20), (20, 10, 40), 0.9, {QualityIssue.SIZE, QualityIssue.ASYMMETRIC}),
        ((99, 0, 20), (99, 30, 60), 0.9, {QualityIssue.MISSING}),
    ],
)
def test_each_quality_issue_is_flagged_for_its_own_cause(low, high, certainty, expected_issues):
    levels = {
        II: Mask.from_array(CT_GRID, make_block(CT_GRID, low, high) > 0),
        II.mirrored_level: Mask.from_array(
            CT_GRID, make_block(CT_GRID, (-30, 0, 20), (-10, 30, 60)) > 0
        ),
    }
    flags = flag_levels(levels, {II: certainty, II.mirrored_level: 0.9}, {II.roi_name: 25})
    assert {flag.issue for flag in flags if flag.level == II} == expected_issues
