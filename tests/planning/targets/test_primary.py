"""The primary's CTVs, the joined targets and the dose levels, on the box phantom."""

from dataclasses import replace

import numpy as np
import pytest

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.clinical import Burden, Intent, parse_levels
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.targets.primary import expand_primary
from lymphplanner.planning.targets.tissue import TissueMap
from tests.support.case_queries import get_target_masks, is_subset, join_check_messages


def test_primary_ctvs_follow_the_margins_and_join_the_nodal_ones(tonsil_case, neck_phantom):
    assert all(target.is_final for target in tonsil_case.targets)
    gtv = neck_phantom.make_sphere(22, -34, 60, 6)
    tonsil_case.add_structure("GTVp", Role.PRIMARY_GTV, gtv)
    tonsil_case.add_structure("GTVn", Role.NODAL_GTV, neck_phantom.make_sphere(38, -9, 90, 7))
    masks = get_target_masks(tonsil_case)
    assert masks["CTVp_7000"].has_same_voxels(apply_margin(gtv, 5))
    assert masks["CTVp_6300"].has_same_voxels(apply_margin(gtv, 10))
    for kind in ("CTV", "PTV"):
        for dose, primary_dose in ((7000, 7000), (6300, 6300), (5600, 6300)):
            expected = masks[f"{kind}n_{dose}"] | masks[f"{kind}p_{primary_dose}"]
            assert masks[f"{kind}_{dose}"].has_same_voxels(expected)
    final = {target.name for target in tonsil_case.targets if target.is_final}
    assert final == {f"{kind}_{dose}" for kind in ("CTV", "PTV") for dose in (7000, 6300, 5600)}
    assert {target.fraction_count for target in tonsil_case.targets} == {35}
    tonsil_case.set_preset("70/56")
    assert get_target_masks(tonsil_case)["CTVp_5600"].has_same_voxels(masks["CTVp_6300"])


def test_primary_margin_stops_at_air_and_at_bone_unless_it_is_invaded(tonsil_case, neck_phantom):
    gtv = neck_phantom.make_sphere(0, -1, 60, 9)
    tonsil_case.add_structure("GTVp", Role.PRIMARY_GTV, gtv)
    for is_invaded, expected_hu in ((False, {40}), (True, {40, 900})):
        tonsil_case.set_bone_invaded(is_invaded)
        ctv = get_target_masks(tonsil_case)["CTVp_6300"]
        assert is_subset(gtv, ctv)
        assert set(neck_phantom.volume.hu[(ctv - gtv).to_array()]) == expected_hu


def test_bone_in_the_primary_gtv_is_reported_until_it_is_marked(tonsil_case, neck_phantom):
    tonsil_case.add_structure("GTVp", Role.PRIMARY_GTV, neck_phantom.make_sphere(0, 6, 60, 10))
    assert "cc of bone" in join_check_messages(tonsil_case)
    tonsil_case.set_bone_invaded()
    assert "cc of bone" not in join_check_messages(tonsil_case)


def test_primary_margin_does_not_cross_an_air_gap(neck_phantom):
    hu = np.full(neck_phantom.grid.shape_zyx, 40, np.int16)
    hu[neck_phantom.make_box((20, 24), (-40, 40), (0, 200)).to_array()] = -1000
    gtv, beyond = (neck_phantom.make_box(x, (-5, 5), (54, 66)) for x in ((10, 20), (24, 28)))
    ctv = expand_primary(gtv, [10], TissueMap(CtImage(gtv.grid, hu)), is_bone_invaded=False)[10]
    assert is_subset(beyond, apply_margin(gtv, 10)) and (beyond & ctv).is_empty
    assert is_subset(neck_phantom.make_box((2, 10), (-5, 5), (54, 66)), ctv)


def test_supplied_primary_ctv_replaces_the_margin_at_its_dose(tonsil_case, neck_phantom):
    gtv, supplied = (neck_phantom.make_sphere(22, -34, 60, radius) for radius in (6, 8))
    tonsil_case.add_structure("GTVp", Role.PRIMARY_GTV, gtv)
    tonsil_case.add_structure("Own", Role.PRIMARY_CTV, supplied)
    assert "Own has no dose level" in join_check_messages(tonsil_case)
    tonsil_case.rename_structure("Own", "Own_70Gy")
    masks = get_target_masks(tonsil_case)
    assert masks["CTV_7000"].has_same_voxels(supplied)
    assert masks["CTVp_6300"].has_same_voxels(apply_margin(gtv, 10))
    assert "no dose level" not in join_check_messages(tonsil_case)


def test_generated_names_yield_to_those_of_the_preset(tonsil_case, neck_phantom):
    tonsil_case.add_structure("GTVp", Role.PRIMARY_GTV, neck_phantom.make_sphere(22, -34, 60, 6))
    *others, low = tonsil_case.state.preset.targets
    targets = (*others, replace(low, ctv_name="CTV_5600"))
    tonsil_case.set_preset(replace(tonsil_case.state.preset, targets=targets))
    names = [target.name for target in tonsil_case.targets]
    assert len(set(names)) == len(names) and {"CTV_5600", "CTV_5600_2"} <= set(names)


def test_dose_level_moves_a_level_and_follows_the_preset(tonsil_case):
    ii, iii, va = map(Level.parse, ("L-II", "L-III", "R-Va"))
    levels = tonsil_case.level_masks
    tonsil_case.set_dose_level(iii, 63)
    tonsil_case.set_dose_level(va, 70)
    tonsil_case.set_dose_level(ii, 56)
    masks = get_target_masks(tonsil_case)
    assert masks["CTVn_7000"].has_same_voxels(levels[va])
    assert masks["CTVn_6300"].has_same_voxels(levels[va] | levels[iii])
    assert is_subset(levels[va] | levels[ii], masks["CTVn_5600"])
    assert "L-II gets 56 Gy, where the preset gives it 63 Gy" in join_check_messages(tonsil_case)
    tonsil_case.set_preset("66/60/54")
    assert [tonsil_case.snapshot().level_doses_gy[k] for k in (ii, iii, va)] == [54, 60, 66]
    with pytest.raises(InputError, match="no dose level of 63 Gy"):
        tonsil_case.set_dose_level(iii, 63)
    tonsil_case.set_preset("70/56")
    assert "this preset lacks" in join_check_messages(tonsil_case)
    tonsil_case.set_dose_level(iii, None)
    assert "this preset lacks" not in join_check_messages(tonsil_case)


def test_structure_with_a_dose_level_joins_the_targets(tonsil_case, neck_phantom):
    muscle = neck_phantom.make_sphere(54, -9, 90, 5)
    tonsil_case.add_structure("Muscle", mask=muscle)
    tonsil_case.set_dose_level("Muscle", 63)
    masks = get_target_masks(tonsil_case)
    assert masks["CTV_6300"].has_same_voxels(masks["CTVn_6300"] | muscle)
    tonsil_case.remove_structure("Muscle")
    assert "CTV_6300" not in get_target_masks(tonsil_case)


def test_postoperative_doses(tonsil_case, neck_phantom):
    tonsil_case.set_intent(Intent.POST_OPERATIVE)
    tonsil_case.set_dissected(parse_levels("L-Ib,L-II,L-III,R-II"))
    tonsil_case.set_burden(Side.LEFT, Burden(True, 20, False))
    bed, gtv = (neck_phantom.make_sphere(22, -34, 60, radius) for radius in (9, 4))
    tonsil_case.add_structure("Bed", Role.BED, bed)
    tonsil_case.add_structure("GTVp", Role.PRIMARY_GTV, gtv)
    doses_gy = {str(k): gy for k, gy in tonsil_case.snapshot().level_doses_gy.items()}
    assert {name for name, gy in doses_gy.items() if gy != 54} == {"L-Ib", "L-II", "L-III"}
    masks = get_target_masks(tonsil_case)
    dissected = (tonsil_case.level_masks[level] for level in parse_levels("L-Ib,L-II,L-III"))
    expected = Mask.from_union(bed.grid, (bed, apply_margin(gtv, 10), *dissected))
    assert masks["CTV_6000"].has_same_voxels(expected) and "CTV_6600" not in masks
    assert tonsil_case.targets[0].fraction_count == 30
    tonsil_case.set_condition("positive-margins", True)
    assert get_target_masks(tonsil_case)["CTV_6600"].has_same_voxels(bed | apply_margin(gtv, 5))
    assert tonsil_case.targets[0].fraction_count == 33
