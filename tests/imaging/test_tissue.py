"""Tissue classification and artefact flags, on a noisy cylindrical phantom."""

import numpy as np
import pytest

from lymphplanner.anatomy.levels import Level
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import compute_dice
from lymphplanner.imaging.tissue import AIR, BONE, TissueClassifier
from lymphplanner.segmentation.artefact_flags import flag_cropped_levels, flag_scan_artefacts
from lymphplanner.segmentation.postprocessing import crop_levels
from lymphplanner.segmentation.result import QualityIssue
from tests.support import artefacts

GRID = Grid.from_centre((0, 0, 0), (1, 0.9, 3), (190, 210, 15))
LEFT, RIGHT = Level.parse("L-II"), Level.parse("R-II")
STREAKED_SLICES = slice(6, 9)


def make_disc(x, y, radius_mm):
    return artefacts.compute_polar_coordinates(GRID, (x, y))[0] < radius_mm


def make_cylinder(x, y, radius_mm):
    return Mask.from_array(GRID, np.broadcast_to(make_disc(x, y, radius_mm), GRID.shape_zyx))


LEVELS = {LEFT: make_cylinder(42, 0, 15), RIGHT: make_cylinder(-42, 0, 15)}


@pytest.fixture
def hu():
    """Fat around muscle, an airway, a uniform vertebral body, and two bones with marrow."""
    pixels = np.full(GRID.shape_zyx[1:], -1000)
    for disc, value in (
        ((0, 0, 80), -100),
        ((0, 0, 64), 50),
        ((0, -12, 9), -1000),
        ((0, 20, 11), 550),
        *(((x, -38, radius), value) for x in (-30, 30) for radius, value in ((9, 1400), (6, 500))),
    ):
        pixels[make_disc(*disc)] = value
    noise = np.random.default_rng(0).normal(0, 12, GRID.shape_zyx)
    return (pixels + noise).astype(np.int16)


def add_dental_streaks(hu):
    rng = np.random.default_rng(1)
    for pixels in hu[STREAKED_SLICES]:
        artefacts.add_streaks(pixels, GRID, (12, -48), rng, 1000)


def list_flags(hu):
    return [(flag.level, flag.issue) for flag in flag_scan_artefacts(LEVELS, CtImage(GRID, hu))]


def test_clean_scan_has_real_bone_and_air_and_no_flag(hu):
    classes = TissueClassifier(CtImage(GRID, hu)).get_classes(GRID.full_box)
    assert (classes[:, make_disc(0, 20, 10) | make_disc(30, -38, 8)] == BONE).all()
    assert (classes[:, make_disc(0, -12, 8)] == AIR).all()
    assert not classes[LEVELS[LEFT].to_array()].any()
    assert list_flags(hu) == []


@pytest.mark.parametrize("enhancement_hu", [400, 550, 900, 1500, 3000])
@pytest.mark.parametrize("centre_xy", [(42, 0), (42, 14), (38, -23)], ids=str)
def test_enhanced_vein_is_not_bone_even_beside_a_bone(hu, enhancement_hu, centre_xy):
    for pixels in hu:
        artefacts.add_vein(pixels, GRID, centre_xy, enhancement_hu)
    classes = TissueClassifier(CtImage(GRID, hu)).get_classes(GRID.full_box)
    assert not classes[:, make_disc(*centre_xy, 6)].any()
    assert (classes[:, make_disc(-30, -38, 8) | make_disc(28, -42, 3)] == BONE).all()


def test_undiluted_contrast_stays_in_the_level(hu):
    rng = np.random.default_rng(2)
    for pixels in hu:
        artefacts.add_undiluted_contrast(pixels, GRID, (42, 10), rng)
    hu[5] = np.minimum(hu[5], 2200)
    assert compute_dice(crop_levels(LEVELS, CtImage(GRID, hu))[LEFT], LEVELS[LEFT]) > 0.99


def test_streaks_are_not_cropped_but_bone_and_air_on_their_slices_are(hu):
    add_dental_streaks(hu)
    in_level = hu[STREAKED_SLICES][:, make_disc(42, 0, 15)]
    assert np.mean(np.abs(in_level) > 450) > 0.1
    volume = CtImage(GRID, hu)
    assert crop_levels(LEVELS, volume)[LEFT].has_same_voxels(LEVELS[LEFT])
    classes = TissueClassifier(volume).get_classes(GRID.full_box)[STREAKED_SLICES]
    assert np.mean(classes[:, make_disc(-30, -38, 8)] == BONE) > 0.7
    assert np.mean(classes[:, make_disc(0, -12, 8)] == AIR) > 0.7


def test_streak_flag_gives_the_slices_and_only_their_levels(hu):
    add_dental_streaks(hu)
    below = Mask.from_array(GRID, LEVELS[RIGHT].to_array() & (GRID.z_mm < -6)[:, None, None])
    (flag,) = flag_scan_artefacts({LEFT: LEVELS[LEFT], RIGHT: below}, CtImage(GRID, hu))
    assert (flag.level, flag.issue) == (LEFT, QualityIssue.STREAKED)
    assert "z = -3 to 3 mm" in flag.message


def test_dense_object_without_streaks_is_not_flagged(hu):
    hu[STREAKED_SLICES, make_disc(12, -48, 5)] = 2800
    assert list_flags(hu) == []


@pytest.mark.parametrize(
    ("centre_xy", "diameter_mm", "expected_levels"),
    [((40, 0), 170, [RIGHT]), ((-40, 0), 170, [LEFT]), ((0, 0), 150, []), ((0, 0), 170, [])],
)
def test_only_a_level_at_the_edge_of_a_round_field_is_flagged(
    hu, centre_xy, diameter_mm, expected_levels
):
    artefacts.limit_field_of_view(hu, GRID, centre_xy, diameter_mm)
    assert list_flags(hu) == [(level, QualityIssue.CUT_OFF) for level in expected_levels]


@pytest.mark.parametrize(("slope", "offset"), [(1, 70), (1, -70), (1, 300), (2, 0)])
def test_miscalibrated_scan_is_flagged(hu, slope, offset):
    hu = np.where(hu > -500, hu * slope + offset, hu).astype(np.int16)
    flags = flag_scan_artefacts(LEVELS, CtImage(GRID, hu))
    assert [flag.issue for flag in flags] == [QualityIssue.UNUSUAL_HU] * 2


def test_large_loss_to_cropping_is_flagged(hu):
    hu[4, make_disc(50, 0, 14)] = -1000
    (flag,) = flag_cropped_levels(LEVELS, crop_levels(LEVELS, CtImage(GRID, hu)))
    assert flag.message == "L-II lost over a third of its area to bone or air at z = -9 mm."
