"""Propagation of an edited case to a rescan with a known deformation."""

import json
from dataclasses import replace

import pytest

from lymphplanner import Case, InputError, Role, open_ct, prepare_replan
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import compute_dice, compute_overlap_fraction
from lymphplanner.planning.structures.structure import Origin
from lymphplanner.registration import quality
from tests.support.pdf import read_pdf_pages
from tests.support.rescan import write_replan_inputs

NODE_NAME = "GTV_node_left_II"


@pytest.fixture(scope="module")
def inputs(demo_directory, demo_segmentation, tmp_path_factory):
    return write_replan_inputs(demo_directory, demo_segmentation, tmp_path_factory.mktemp("replan"))


@pytest.fixture(scope="module")
def replan(inputs):
    return prepare_replan(inputs[0], open_ct(inputs[2]))


def warp_by_truth(mask, rescan, case):
    return Mask.from_array(case.grid, rescan.resample_values(mask.to_array()) > 0.5)


def test_inputs_are_propagated_and_nothing_is_reviewed(inputs, replan):
    previous, rescan, _ = inputs
    case = replan.accept_registration()
    assert (case.clinical, case.selected) == (previous.clinical, previous.selected)
    assert not any(structure.reviewed for structure in case.structures.values())
    assert case.state.reviewer == "" and case.path is None and case.is_modified
    node = case.structures[NODE_NAME]
    expected = warp_by_truth(previous.structures["GTV node left II a"].mask, rescan, case)
    assert compute_dice(node.mask, expected) > 0.85
    assert (node.role, node.origin, node.read_only) == (Role.NODAL_GTV, Origin.PROPAGATED, False)
    assert case.state.replan.omitted_names == ("Couch",)
    assert any(f"not reviewed: {NODE_NAME}" in check.message for check in case.checks())
    assert "registration accepted" in case.audit[-1].action
    assert not previous.is_modified and previous.state.replan is None


def test_edits_apply_as_differences_to_fresh_levels(inputs, replan):
    previous, rescan, _ = inputs
    case = replan.accept_registration()
    fresh = Case(case.ct)
    fresh.segment()
    for name, structure in fresh.structures.items():
        assert case.structures[name].predicted_mask.has_same_voxels(structure.mask)
        is_edited = name in ("LN_Neck_III_L", "LN_Neck_III_R")
        assert case.structures[name].mask.has_same_voxels(structure.mask) != is_edited
    left, right = (previous.structures[f"LN_Neck_III_{side}"] for side in "LR")
    [target_edit] = previous.state.adjustments.edits.values()
    for difference, name, expected_fraction in (
        (left.mask - left.predicted_mask, left.name, 1),
        (right.predicted_mask - right.mask, right.name, 0),
        (target_edit.added, "CTVn_5600", 1),
    ):
        assert difference.volume_cc > 1
        warped = warp_by_truth(difference, rescan, case)
        fraction = compute_overlap_fraction(warped, case.snapshot().get_mask(name))
        assert fraction == pytest.approx(expected_fraction, abs=0.15)


def test_changes_follow_later_edits(replan):
    case = replan.accept_registration()
    case.expand_structure(NODE_NAME, NODE_NAME, -3)
    before, after = (each.changes[0] for each in (replan, replace(replan, draft=case.snapshot())))
    assert before.name == after.name == NODE_NAME
    assert abs(before.volume_change_percent) < 15 and after.volume_change_percent < -40
    assert before.shift_mm < 8, "The rigid motion of 38 mm must not count as a shift."


def test_other_patient_is_refused(inputs, replan):
    ct = replan.draft.ct
    with pytest.raises(InputError, match="another patient"):
        prepare_replan(inputs[0], replace(ct, patient=replace(ct.patient, id="OTHER")))


def test_command_writes_plan_with_changes(run_cli, inputs, tmp_path):
    previous, _, ct_path = inputs
    saved_bytes = previous.path.read_bytes()
    status, out, error = run_cli("replan", previous.path, ct_path, "-o", tmp_path)
    assert status == 0, error
    summary = json.loads((tmp_path / "plan.json").read_text())
    for name, entry in (summary["structures"] | summary["targets"]).items():
        assert summary["changes"][name]["volume_cc"] == entry["volume_cc"] and name in out
    expected_cc = previous.structures["LN_Neck_II_L"].mask.volume_cc
    assert summary["changes"]["LN_Neck_II_L"]["previous_volume_cc"] == round(expected_cc, 2)
    last_page = read_pdf_pages(tmp_path / "report.pdf")[-1]
    assert "Changes since the earlier CT (2000-01-01)" in last_page and NODE_NAME in last_page
    reopened = Case.open(tmp_path / "plan.lymphcase")
    assert reopened.state.replan.quality == summary["replan"]["quality"]
    assert reopened.structures[NODE_NAME].origin is Origin.PROPAGATED
    assert previous.path.read_bytes() == saved_bytes
    status, _, error = run_cli("replan --overwrite", reopened.path, ct_path, "-o", tmp_path)
    assert status == 1 and "replace the earlier case" in error


def test_poor_registration_needs_acceptance(run_cli, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr(quality, "MIN_DEFORMABLE_CORRELATION", 1)
    arguments = inputs[0].path, inputs[2], "-o", tmp_path / "out"
    status, _, error = run_cli("replan", *arguments)
    assert status == 1 and "is poor" in error and not (tmp_path / "out").exists()
    status, _, error = run_cli("replan --accept-poor-registration", *arguments)
    assert status == 0 and "does not match" in error
    assert "does not match" in read_pdf_pages(tmp_path / "out/report.pdf")[-1]
