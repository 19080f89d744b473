"""Further images in the window: fusion, registration and findings from a PET."""

import numpy as np
import pytest
from PySide6.QtCore import Qt

from lymphplanner.anatomy.levels import Level
from lymphplanner.risk.findings import Modality, Status
from tests.support.layout import find_clipped_widgets
from tests.support.secondary_images import NODE_LPS, OFFSET_MM, write_pet, write_pet_ct


def add_directory(user, directory):
    user.window.images.commands["Add a PET, MR or CT folder…"].trigger()
    user.choose_path(directory)


def read_colour(view, point_lps):
    return view.viewport().grab().toImage().pixelColor(view.to_px(point_lps).toPoint())


@pytest.fixture
def user_with_pet(user_with_plan, tmp_path):
    frame_uid = user_with_plan.case.ct.frame_of_reference_uid
    add_directory(user_with_plan, write_pet(tmp_path / "pet", FrameOfReferenceUID=frame_uid))
    return user_with_plan


def test_each_mode_shows_the_uptake_on_its_side(user_with_pet):
    user, images = user_with_pet, user_with_pet.window.images
    assert user.find_dialog() is None and not find_clipped_widgets(user)
    user.window.viewer.show_outlines(False)
    user.window.viewer.state.set_crosshair((0, 40, NODE_LPS[2]))
    state, mirrored = user.case.state, (20 - NODE_LPS[0], *NODE_LPS[1:])
    background = read_colour(user.axial, mirrored)
    assert read_colour(user.axial, NODE_LPS).red() > background.red() + 40
    user.window.viewer.state.hovered.emit(NODE_LPS)
    assert user.window.status.readout.text().endswith("9.0 SUVbw")

    user.click_widget(images.bar.modes.buttons["Side by side"])
    assert read_colour(user.axial, NODE_LPS) == read_colour(user.axial, mirrored)
    assert read_colour(images.side_view, NODE_LPS).red() > 240
    assert read_colour(images.side_view, mirrored).red() < 100
    user.axial.zoom_by(2)
    assert images.side_view.range == user.axial.range and not find_clipped_widgets(user)

    user.click_widget(images.bar.modes.buttons["Checkerboard"])
    colours = [read_colour(user.axial, (x, -45, NODE_LPS[2])) for x in (-15, 15, 40)]
    is_grey = [colour.red() == colour.blue() for colour in colours]
    assert is_grey in ([True, False, True], [False, True, False]) and images.side_view.isHidden()
    user.type_text(images.bar.high, "4")
    user.press_keys("Esc")
    assert user.window.viewer.state.image_layers[1].window_level.width == 4
    assert user.case.state is state


def test_findings_and_draft_gtv_wait_for_the_user(user_with_pet):
    user, left_ii, left_iii = user_with_pet, Level.parse("L-II"), Level.parse("L-III")
    user.click_widget(user.window.images.bar.buttons["PET findings…"])
    dialog = user.find_dialog()
    assert dialog.rows[left_ii].text(1) == "9.0"
    assert Modality.PET not in user.case.clinical.findings.modalities
    dialog.rows[left_iii].setCheckState(0, Qt.CheckState.Checked)
    dialog.spots.setCurrentRow(0)
    user.click_widget(dialog.add_gtv)
    user.click_dialog_button("Confirm the levels")
    assert not user.case.structures["GTVn_PT1"].reviewed
    assert {
        level
        for modality, level, status in user.case.clinical.findings.entries
        if (modality, status) == (Modality.PET, Status.POSITIVE)
    } == {left_ii, left_iii}


def test_pet_ct_is_registered_adjusted_and_accepted(user_with_ct, neck, tmp_path):
    user, state = user_with_ct, user_with_ct.window.viewer.state
    add_directory(user, write_pet_ct(tmp_path / "pet-ct", neck))
    user.click_dialog_button("Add")
    assert user.case.images.names == ["CT", "PET"]
    assert "not accepted" in state.image_layers[1].warning
    before = user.case.images.get_registration("PET").transform
    point = np.array(NODE_LPS, float)
    # The phantom is a cylinder, so z is undetermined.
    np.testing.assert_allclose((before.transform_points(point) - point)[:2], OFFSET_MM[:2], atol=1)
    user.click_widget(user.find_dialog().steps["Left"])
    after = user.case.images.get_registration("PET").transform
    moved = after.invert_points(before.transform_points(point))
    np.testing.assert_allclose(moved - point, (2, 0, 0), atol=1e-6)
    user.click_dialog_button("Accept")
    assert user.case.images.get_registration("PET").is_accepted
    assert not state.image_layers[1].warning


def test_moved_image_is_found_by_hand(user_with_pet, tmp_path):
    user, path = user_with_pet, tmp_path / "cases" / "a.lymphcase"
    path.parent.mkdir()
    user.case.save(path)
    moved = (tmp_path / "pet").rename(tmp_path / "moved")
    user.drop_path(path)
    assert len(user.window.viewer.state.image_layers) == 1
    user.click_widget(user.window.images.bar.buttons["Find the image…"])
    user.choose_path(moved)
    assert user.window.viewer.state.image_layers[1].caption == "PET"


def test_other_patient_is_refused(user_with_ct, tmp_path):
    add_directory(user_with_ct, write_pet(tmp_path / "pet", slice_count=3, PatientID="OTHER"))
    assert "another patient" in user_with_ct.find_dialog().heading.text()
    assert user_with_ct.window.images.bar.isHidden()
