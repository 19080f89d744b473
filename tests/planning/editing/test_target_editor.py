"""Edits of targets, avoided structures, and structures derived from others."""

import numpy as np
import pytest

from lymphplanner.anatomy.levels import Level
from lymphplanner.dicom.roi import Roi
from lymphplanner.errors import InputError
from lymphplanner.imaging.margins import Margins, apply_margin
from lymphplanner.planning.case import Case
from lymphplanner.planning.editing.target_editor import BooleanOperation
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.undo.changes import Change
from tests.support.case_queries import get_target_masks, is_subset, join_check_messages


@pytest.fixture
def case(tonsil_case, neck_phantom):
    tonsil_case.add_structure("GTVp", Role.PRIMARY_GTV, neck_phantom.make_sphere(22, -34, 60, 6))
    tonsil_case.add_structure("GTVn", Role.NODAL_GTV, neck_phantom.make_sphere(38, -9, 90, 7))
    return tonsil_case


def edit_target(case, name, added=None, removed=None):
    mask = case.snapshot().get_mask(name)
    mask = mask | added if added else mask
    mask = mask - removed if removed else mask
    case.replace_masks({name: mask})
    assert case.snapshot().get_mask(name).has_same_voxels(mask)


def assert_same_targets(actual, expected):
    assert actual.keys() == expected.keys()
    assert [name for name in actual if not actual[name].has_same_voxels(expected[name])] == []


def test_edit_survives_changes_of_levels_gtvs_and_preset(case, neck_phantom, tmp_path):
    added, removed = (neck_phantom.make_sphere(-x, y, 60, 5) for x, y in ((20, 40), (38, -9)))
    edit_target(case, "CTVn_5600", added, removed)
    case.tick(Level.parse("R-III"), False)
    edit_target(case, "CTVn_5600", neck_phantom.make_sphere(20, 40, 60, 5))
    case.tick(Level.parse("R-III"), True)
    case.replace_masks({"GTVn": neck_phantom.make_sphere(38, -9, 84, 8)})
    case.set_preset("66/60/54")
    masks = get_target_masks(case)
    for name in ("CTVn_5400", "CTV_5400"):
        assert is_subset(added, masks[name]) and (removed & masks[name]).is_empty
    assert is_subset(apply_margin(added, 4), masks["PTV_5400"])
    case.save(tmp_path / "a.lymphcase")
    assert_same_targets(get_target_masks(Case.open(tmp_path / "a.lymphcase")), masks)


def test_edit_is_undone_redone_and_reset(case, neck_phantom):
    before, changes = get_target_masks(case), []
    case.subscribe(changes.append)
    edit_target(case, "CTV_7000", neck_phantom.make_sphere(20, 40, 60, 5))
    after = get_target_masks(case)
    assert changes == [Change.TARGETS]
    assert [target.name for target in case.targets if target.is_edited] == ["CTV_7000"]
    assert is_subset(after["CTV_7000"], after["CTV_5600"])
    for command, expected in (
        (case.undo, before),
        (case.redo, after),
        (lambda: case.reset_structure("CTV_7000"), before),
    ):
        command()
        assert_same_targets(get_target_masks(case), expected)


def test_incremental_ptv_equals_the_full_expansion(case, neck_phantom):
    rng, tissue = np.random.default_rng(0), case.snapshot().tissue
    names = [target.name for target in case.targets if target.kind == "CTV"]
    for _ in range(16):
        added, removed = (
            neck_phantom.make_sphere(*rng.uniform((-55, -40, 0, 3), (55, 30, 130, 14)))
            for _ in range(2)
        )
        edit_target(case, str(rng.choice(names)), added, removed)
        masks = get_target_masks(case)
        for name in names:
            expected = tissue.crop_from_skin(apply_margin(masks[name], 4), 3) | masks[name]
            assert masks[f"P{name[1:]}"].has_same_voxels(expected)


def test_ptv_edit_reaches_the_joined_ptv(case, neck_phantom):
    masks = get_target_masks(case)
    added = neck_phantom.make_sphere(20, 40, 60, 5)
    removed = (masks["PTVn_5600"] - masks["CTVn_5600"]) & neck_phantom.make_sphere(-48, -9, 60, 6)
    edit_target(case, "PTVn_5600", added, removed)
    assert not removed.is_empty
    assert get_target_masks(case)["PTV_5600"].has_same_voxels((masks["PTV_5600"] | added) - removed)


@pytest.mark.parametrize(
    ("name", "gtv", "message"),
    [
        ("CTVp_7000", "GTVp", "GTVp is not inside CTVp_7000"),
        ("CTV_7000", "GTVn", "GTVn is not inside CTV_7000"),
        ("PTV_7000", "GTVp", "CTV_7000 is not inside PTV_7000"),
    ],
)
def test_edit_that_uncovers_a_gtv_stops_the_export(case, tmp_path, name, gtv, message):
    edit_target(case, name, removed=case.structures[gtv].mask)
    with pytest.raises(InputError, match=message):
        case.export(tmp_path / "RS.dcm")


def test_edit_of_a_missing_target_is_reported(case, neck_phantom):
    edit_target(case, "CTVn_6300", neck_phantom.make_sphere(20, 40, 60, 5))
    case.set_preset("70/56")
    assert "An edit is not applied" in join_check_messages(case)


def test_avoided_structure_leaves_the_ctvs_but_not_the_gtv(case, neck_phantom):
    before, gland = get_target_masks(case), neck_phantom.make_sphere(45, -9, 90, 8)
    case.import_structures([Roi("Gland", gland)])
    case.set_avoided("Gland")
    case.rename_structure("Gland", "Parotid")
    spared = gland - case.structures["GTVn"].mask
    for name in ("CTVn_7000", "CTV_5600"):
        assert get_target_masks(case)[name].has_same_voxels(before[name] - spared)
    case.set_avoided("Parotid", False)
    assert_same_targets(get_target_masks(case), before)


def test_structures_are_derived_from_imported_ones_and_targets(case, neck_phantom):
    a, b = (neck_phantom.make_box(x, (0, 12), (30, 42)) for x in ((0, 12), (6, 18)))
    case.import_structures([Roi("A", a), Roi("B", b)])
    for operation, x in zip(BooleanOperation, ((0, 18), (6, 12), (0, 6)), strict=True):
        case.combine_structures(operation, ["A", "B"], "Result")
        expected = neck_phantom.make_box(x, (0, 12), (30, 42))
        assert case.structures["Result"].mask.has_same_voxels(expected)
    case.expand_structure("A", "Result", Margins(left_mm=6, superior_mm=-3))
    expected = neck_phantom.make_box((0, 18), (0, 12), (30, 39))
    assert case.structures["Result"].mask.has_same_voxels(expected)
    case.copy_structure("CTV_7000", "Copy")
    case.combine_structures(BooleanOperation.UNION, ["Copy", "A"], "CTV_7000")
    assert get_target_masks(case)["CTV_7000"].has_same_voxels(case.structures["Copy"].mask | a)


@pytest.mark.parametrize(
    ("source", "name", "margin_mm", "cause"),
    [
        ("GTVp", "New", -20, "result is empty"),
        ("GTVp", "New", float("nan"), "between -50 and 50"),
        ("Nothing", "New", 1, "no structure called"),
        ("GTVp", "A b", 1, "may not take the name"),
    ],
)
def test_invalid_derivation_changes_nothing(case, source, name, margin_mm, cause):
    state = case.state
    with pytest.raises(InputError, match=cause):
        case.expand_structure(source, name, margin_mm)
    assert case.state is state
