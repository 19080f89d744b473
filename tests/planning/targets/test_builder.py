"""CTVs and PTVs on the box phantom."""

from dataclasses import replace

import numpy as np
import pytest

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.clinical import Burden, Intent
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.targets.tissue import TissueMap
from tests.support.case_queries import get_target_masks, is_subset, join_check_messages

parse_level = Level.parse
II = "LN_Neck_II_L"


def test_elective_ctv_equals_selected_levels_after_overrides_and_edits(tonsil_case, neck_phantom):
    def compute_expected_mask():
        return Mask.from_union(
            neck_phantom.grid, (tonsil_case.level_masks[level] for level in tonsil_case.selected)
        )

    assert get_target_masks(tonsil_case)["CTVn_5600"].has_same_voxels(compute_expected_mask())
    assert get_target_masks(tonsil_case)["CTVn_6300"].has_same_voxels(
        tonsil_case.level_masks[parse_level("L-II")]
    )
    tonsil_case.tick(parse_level("R-III"), False)
    tonsil_case.replace_masks({II: neck_phantom.make_sphere(38, -9, 90, 9)})
    assert get_target_masks(tonsil_case)["CTVn_5600"].has_same_voxels(compute_expected_mask())
    assert "CTVn_7000" not in get_target_masks(tonsil_case)


def test_nodal_margin_depends_on_the_burden_of_its_side(tonsil_case, neck_phantom):
    left, right = neck_phantom.make_sphere(38, -9, 90, 7), neck_phantom.make_sphere(-38, -9, 60, 7)
    tonsil_case.add_structure("GTVn", Role.NODAL_GTV, left | right)
    tonsil_case.set_positive("L-II,R-III")
    tonsil_case.set_burden(Side.RIGHT, Burden(False, 14, False))
    target_masks = get_target_masks(tonsil_case)
    assert target_masks["CTVn_7000"].has_same_voxels(
        apply_margin(left, 10) | apply_margin(right, 5)
    )
    assert is_subset(target_masks["CTVn_7000"], target_masks["CTVn_6300"])
    assert is_subset(target_masks["CTVn_6300"], target_masks["CTVn_5600"])
    assert not tonsil_case.snapshot().positive_levels_without_gtv


def test_node_on_a_negative_side_uses_the_extranodal_margin(tonsil_case, neck_phantom):
    right = neck_phantom.make_sphere(-38, -9, 60, 7)
    tonsil_case.add_structure("GTVn", Role.NODAL_GTV, right)
    tonsil_case.set_burden(Side.LEFT, Burden(False, 14, False))
    assert get_target_masks(tonsil_case)["CTVn_7000"].has_same_voxels(apply_margin(right, 10))
    assert "not marked positive: R-III" in join_check_messages(tonsil_case)
    assert "Elective only: no nodal GTV lies in L-II" in join_check_messages(tonsil_case)


def test_cropping_is_per_target_and_preserves_the_gtv(tonsil_case, neck_phantom):
    gtv = neck_phantom.make_sphere(8, 1, 90, 14) | neck_phantom.make_sphere(60, 0, 90, 7)
    tonsil_case.add_structure("GTVn", Role.NODAL_GTV, gtv)
    hu = neck_phantom.volume.hu
    outside = np.broadcast_to(np.hypot(neck_phantom.x, neck_phantom.y) >= 64, hu.shape)
    assert {-1000, 900} <= set(hu[gtv.to_array()]) and outside[gtv.to_array()].any()
    high, *others = tonsil_case.state.preset.targets
    for recipe, values in (
        (high, {40}),
        (replace(high, crop_bone=False), {40, 900}),
        (replace(high, crop_air=False), {40, -1000}),
    ):
        tonsil_case.set_preset(replace(tonsil_case.state.preset, targets=(recipe, *others)))
        ctv = get_target_masks(tonsil_case)["CTVn_7000"]
        margin = (ctv - gtv).to_array()
        assert is_subset(gtv, ctv) and set(hu[margin]) == values and not outside[margin].any()


def test_ptv_is_the_expanded_ctv_cropped_from_the_skin(tonsil_case, neck_phantom):
    tonsil_case.set_preset(replace(tonsil_case.state.preset, ptv_margin_mm=6, skin_crop_mm=5))
    target_masks = get_target_masks(tonsil_case)
    ctv, ptv = target_masks["CTVn_5600"], target_masks["PTVn_5600"]
    expanded, depth_mm = (
        apply_margin(ctv, 6).to_array(),
        64 - np.hypot(neck_phantom.x, neck_phantom.y),
    )
    assert is_subset(ctv, ptv) and not (ptv.to_array() & ~expanded).any()
    assert (expanded & (depth_mm < 4)).any() and not ((ptv - ctv).to_array() & (depth_mm < 4)).any()
    assert not (expanded & (depth_mm > 6.5) & ~ptv.to_array()).any()


def test_crop_keeps_contrast_and_clips_and_excludes_the_immobilisation_mask(neck_phantom):
    hu, radius = neck_phantom.volume.hu.copy(), np.hypot(neck_phantom.x, neck_phantom.y)[0]
    hu[neck_phantom.make_sphere(38, -15, 90, 8).to_array()] = 380
    hu[neck_phantom.make_sphere(38, -2, 90, 3).to_array()] = 2000
    hu[:, (radius > 70) & (radius < 72.5)] = 100
    tissue, level = (
        TissueMap(CtImage(neck_phantom.grid, hu)),
        neck_phantom.segmentation.levels[parse_level("L-II")],
    )
    assert tissue.crop_mask(level, bone=True, air=True).has_same_voxels(level)
    assert tissue.crop_mask(neck_phantom.make_sphere(70, 0, 90, 5), bone=False, air=False).is_empty


def test_postoperative_preset_builds_nodal_and_bed_targets(tonsil_case, neck_phantom):
    tonsil_case.set_intent(Intent.POST_OPERATIVE)
    tonsil_case.set_positive("L-II,R-III")
    tonsil_case.set_dissected([parse_level("R-Vb")])
    tonsil_case.set_burden(Side.RIGHT, Burden(False, 10, False))
    assert "No surgical bed" in join_check_messages(
        tonsil_case
    ) and "operated necks: check R-Vb" in join_check_messages(tonsil_case)
    bed = neck_phantom.make_sphere(20, -30, 60, 8)
    tonsil_case.add_structure("Bed", Role.BED, bed)
    target_masks, masks = get_target_masks(tonsil_case), tonsil_case.level_masks
    assert target_masks["CTVn_6600"].has_same_voxels(masks[parse_level("L-II")])
    assert target_masks["CTVn_6000"].has_same_voxels(
        masks[parse_level("L-II")] | masks[parse_level("R-III")] | masks[parse_level("R-Vb")]
    )
    assert is_subset(masks[parse_level("R-Vb")], target_masks["CTVn_5400"])
    assert target_masks["CTVsb_6000"].has_same_voxels(bed) and "CTVsb_6600" not in target_masks
    tonsil_case.set_condition("positive-margins", True)
    assert get_target_masks(tonsil_case)["CTVsb_6600"].has_same_voxels(bed)


def test_named_volume_excludes_its_gland_unless_the_level_is_positive(tonsil_case):
    gland = tonsil_case.structures["Glnd_Submand_L"].mask
    tonsil_case.choose("l_ib-v, R-II")
    assert {parse_level("L-Ib"), parse_level("L-Vc"), parse_level("R-II")} <= tonsil_case.selected
    assert (gland & get_target_masks(tonsil_case)["CTVn_5600"]).is_empty
    tonsil_case.set_positive("L-Ib")
    assert is_subset(gland, get_target_masks(tonsil_case)["CTVn_5600"])


def test_nasopharynx_ctv_extends_viia_to_the_skull_base(tonsil_case, neck_phantom):
    above = neck_phantom.make_box((9, 18), (-9, 0), (111, 117), Side.RIGHT)
    tonsil_case.tick(parse_level("R-VIIa"), True)
    assert (above & get_target_masks(tonsil_case)["CTVn_5600"]).is_empty
    tonsil_case.set_tumour(Tumour(Site.parse("nasopharynx"), 3, Laterality.LEFT))
    ctv = get_target_masks(tonsil_case)["CTVn_5600"]
    assert is_subset(above, ctv) and ctv.box[0].stop == above.box[0].stop


def test_set_preset_validates_margins(tonsil_case):
    with pytest.raises(InputError, match="ptv_margin_mm"):
        tonsil_case.set_preset(replace(tonsil_case.state.preset, ptv_margin_mm=-3))
