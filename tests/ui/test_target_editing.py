"""Target edits and derived structures, through the window. L-II is x 37-58, y -24-6, z 75-105."""

import pytest

from lymphplanner.anatomy.levels import Level
from lymphplanner.dicom.roi import Roi
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.planning.structures.structure import Role
from lymphplanner.workflows.structure_import import add_imported_rois

II = "LN_Neck_II_L"


def get_mask(user, name):
    return user.case.snapshot().get_mask(name)


def get_row_text(user, name):
    return user.window.structure_panel.structures.items_by_name[name].text(1)


@pytest.fixture
def user_with_imports(user_with_plan, neck, tmp_path):
    rois = [
        Roi("GTV", neck.make_sphere(14, -18, 60, 7) | neck.make_sphere(38, -9, 90, 6), (255, 0, 0)),
        Roi("Spinal cord", neck.make_sphere(38, -9, 60, 7)),
        Roi("PTV old", neck.make_sphere(0, -9, 60, 20)),
    ]
    write_rtstruct(tmp_path / "old.dcm", neck.ct, rois)
    user_with_plan.trigger_command("Import a structure set…")
    user_with_plan.choose_path(tmp_path / "old.dcm")
    user_with_plan.click_dialog_button("Import")
    return user_with_plan


def test_target_edit_survives_selection_change_and_resets(user_with_plan):
    user, name = user_with_plan, "CTVn_5600"
    user.click_structure(name)
    before = get_mask(user, name)
    user.press_keys("B")
    user.drag_through_points(user.axial, [(0, -40, 0), (10, -40, 0)])
    added = get_mask(user, name) - before
    assert added.centroid_lps[:2] == pytest.approx((5, -40), abs=1)
    assert get_row_text(user, name) == f"{name} (edited)"
    user.click_widget(user.window.combinations.chips[Level.parse("R-III")])
    assert (added - get_mask(user, name)).is_empty
    assert (added - get_mask(user, "PTVn_5600")).is_empty
    assert (get_mask(user, "LN_Neck_III_R") & get_mask(user, name)).is_empty
    user.trigger_command("Reset the contour")
    assert (added & get_mask(user, name)).is_empty


def test_directional_margin_follows_patient_directions(user_with_ct):
    user = user_with_ct
    user.click_structure(II)
    before = get_mask(user, II)
    user.trigger_command("Margin…")
    dialog = user.find_dialog()
    user.type_text(dialog.margin, "0")
    user.type_text(dialog.directions["left_mm"], "6")
    user.type_text(dialog.directions["superior_mm"], "-6")
    user.type_text(dialog.destination.lineEdit(), "Wider")
    user.click_dialog_button("Apply")
    (old_low, old_high), (low, high) = (
        mask.compute_bounds_lps() for mask in (before, get_mask(user, "Wider"))
    )
    assert low == pytest.approx(old_low) and get_mask(user, II) is before
    assert high - old_high == pytest.approx((6, 0, -6), abs=1)


def test_imported_roi_can_be_copied_subtracted_and_avoided(user_with_imports):
    user, cord = user_with_imports, get_mask(user_with_imports, "Spinal cord")
    user.click_structure("Spinal cord")
    user.trigger_command("Copy…")
    user.click_dialog_button("Apply")
    assert not user.session.active_structure.read_only
    assert user.session.active_structure.mask.has_same_voxels(cord)

    user.click_structure("CTVn_5600")
    before = get_mask(user, "CTVn_5600")
    user.trigger_command("Combine…")
    user.click_dialog_button("Apply")
    dialog = user.find_dialog()
    assert "Choose the operation" in dialog.error_label.text()
    user.click_widget(dialog.operation.buttons["Subtraction"])
    user.select_option(dialog.operand, "Spinal cord")
    user.click_dialog_button("Apply")
    assert not (before & cord).is_empty
    assert get_mask(user, "CTVn_5600").has_same_voxels(before - cord)

    user.press_keys("Ctrl+Z")
    user.click_structure("Spinal cord")
    user.trigger_command("Keep the CTVs out of it")
    assert get_mask(user, "CTVn_5600").has_same_voxels(before - cord)
    assert get_row_text(user, "Spinal cord") == "Spinal cord (avoided)"


def test_dose_menu_moves_level_to_another_target(user_with_plan):
    user, name = user_with_plan, "LN_Neck_III_L"
    assert get_row_text(user, name) == "L-III · 56 Gy"
    user.click_structure(name)
    menu = user.window.edit_toolbar.doses
    menu.popup(user.window.rect().center())
    action = next(action for action in menu.actions() if action.text() == "63 Gy")
    user.click_widget(menu, menu.actionGeometry(action).center())
    assert get_row_text(user, name) == "L-III · 63 Gy"
    level = get_mask(user, name)
    assert (level & get_mask(user, "CTVn_6300")).volume_cc > 0.95 * level.volume_cc


def test_imported_rois_start_hidden_and_gtv_has_no_fill(user_with_imports):
    layers = {layer.name: layer for layer in user_with_imports.window.viewer.state.outline_layers}
    assert "Spinal cord" not in layers and "PTV old" not in layers
    assert layers["GTV"].excludes_fills and not layers[II].fill_opacity
    assert layers["GTV"].colour.green() > 200, "Red is the colour of the high-dose CTV."


def test_imported_roi_named_like_target_does_not_hide_it(user_with_plan, neck):
    roi = Roi("CTVn_5600", neck.make_sphere(0, -9, 60, 20))
    (name,) = add_imported_rois(user_with_plan.case, [roi])
    user_with_plan.wait_until_idle()
    assert not user_with_plan.session.is_visible(name)
    assert user_with_plan.session.is_visible("CTVn_5600")
    assert get_row_text(user_with_plan, name) != get_row_text(user_with_plan, "CTVn_5600")


def test_guessed_role_can_be_corrected_and_component_renamed(user_with_imports):
    user, box = user_with_imports, user_with_imports.window.findings.proposal
    assert [control.value for control in box.roles.values()] == [Role.PRIMARY_GTV, Role.NODAL_GTV]
    user.click_widget(box.roles["GTV#2"].buttons["Primary"])
    assert user.case.structures["GTV#2"].role is Role.PRIMARY_GTV
    user.click_structure("GTV#1")
    user.trigger_command("Rename…")
    user.type_text(user.find_dialog().name, "Tonsil")
    user.click_dialog_button("Rename")
    assert list(user.case.structures).index("Tonsil") < list(user.case.structures).index("GTV#2")
    assert user.session.active_name == "Tonsil"


def test_rejected_lesion_stays_out_of_findings_and_targets(user_with_ct, neck):
    user, box = user_with_ct, user_with_ct.window.findings.proposal
    node, artefact = neck.make_sphere(38, -9, 90, 7), neck.make_sphere(-38, -9, 60, 5)
    user.enter_tumour()
    add_imported_rois(user.case, [Roi("GTV", node | artefact)])
    user.wait_until_idle()
    assert "L-II, R-III positive" in box.summary.text()
    user.click_widget(box.roles["GTV#2"].buttons["Neither"])
    assert "L-II positive" in box.summary.text()
    user.click_widget(box.confirm)
    assert user.case.clinical.positive_levels == {Level.parse("L-II")} and not box.isVisible()
    assert (artefact & get_mask(user, "CTVn_7000")).is_empty


def test_export_scope_keeps_targets_gtvs_and_treated_levels(user_with_imports, neck, tmp_path):
    user = user_with_imports
    user.click_widget(user.window.findings.proposal.confirm)
    shown_names = {layer.name for layer in user.window.viewer.state.outline_layers}
    assert "CTV_7000" in shown_names and "CTVp_7000" not in shown_names
    user.trigger_command("Export…")
    user.select_option(user.find_dialog().scope, "Targets, GTVs and the treated")
    user.toggle_check_box(user.find_dialog().report)
    user.click_dialog_button("Export")
    (path,) = (tmp_path / "export").iterdir()
    names = {roi.name for roi in read_rtstruct(path, neck.ct)}
    treated_names = {level.roi_name for level in user.case.selected} & user.case.structures.keys()
    assert names == {"GTV", *treated_names, *(target.name for target in user.case.targets)}
