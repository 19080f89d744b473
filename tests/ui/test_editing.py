"""Each tool, through mouse and key events. L-II is the box x 37-58, y -24-6, z 75-105."""

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPointF

from lymphplanner.planning.editing.slices import get_slice_pixels, list_nonempty_slices
from lymphplanner.ui.panels.structure_list import REVIEW_COLUMN, VISIBILITY_COLUMN
from tests.support.scripted_user import LEFT, SHIFT

II, III = "LN_Neck_II_L", "LN_Neck_III_L"


@pytest.fixture
def user_with_active_level(user_with_ct):
    user_with_ct.click_structure(II)
    return user_with_ct


def get_mask(user, name=II):
    return user.case.structures[name].mask


def compute_area_mm2(user, area_mask):
    return get_slice_pixels(area_mask, user.axial.slice_index).sum() * np.prod(
        area_mask.grid.spacing_xy_mm
    )


def make_axial_points(*points_xy):
    return [(x, y, 0) for x, y in points_xy]


def test_brush_stroke_is_zoom_independent_and_one_undo_step(user_with_active_level):
    before = get_mask(user_with_active_level)
    user_with_active_level.click_structure(II, REVIEW_COLUMN)
    assert user_with_active_level.case.structures[II].reviewed
    user_with_active_level.press_keys("B")
    user_with_active_level.press_keys("Ctrl+=")
    user_with_active_level.scroll_wheel(user_with_active_level.axial, 4, SHIFT)
    user_with_active_level.drag_through_points(
        user_with_active_level.axial, make_axial_points((-20, -40), (-5, -40), (10, -40))
    )
    added = get_mask(user_with_active_level) - before
    assert list_nonempty_slices(added) == [user_with_active_level.axial.slice_index]
    assert compute_area_mm2(user_with_active_level, added) == pytest.approx(
        30 * 12 + np.pi * 6**2, rel=0.08
    )
    assert added.centroid_lps[:2] == pytest.approx((-5, -40), abs=0.6)
    assert not user_with_active_level.case.structures[II].reviewed
    painted = get_mask(user_with_active_level)
    user_with_active_level.press_keys("Ctrl+Z")
    assert (
        get_mask(user_with_active_level).has_same_voxels(before)
        and user_with_active_level.case.structures[II].reviewed
    )
    user_with_active_level.press_keys("Ctrl+Y")
    assert get_mask(user_with_active_level).has_same_voxels(painted)
    user_with_active_level.trigger_command("Reset the contour")
    assert get_mask(user_with_active_level).has_same_voxels(before)


@pytest.mark.parametrize(("key", "drag_options"), [("E", {}), ("B", {"modifiers": SHIFT})])
def test_eraser_and_shift_brush_remove_disc(user_with_active_level, key, drag_options):
    before = get_mask(user_with_active_level)
    user_with_active_level.press_keys(key)
    user_with_active_level.drag_through_points(
        user_with_active_level.axial, make_axial_points((47, -9)), **drag_options
    )
    assert compute_area_mm2(
        user_with_active_level, before - get_mask(user_with_active_level)
    ) == pytest.approx(np.pi * 4**2, rel=0.15)
    assert (get_mask(user_with_active_level) - before).is_empty


def test_soft_tissue_brush_excludes_bone_and_air(user_with_active_level):
    before = get_mask(user_with_active_level)
    user_with_active_level.press_keys("B")
    user_with_active_level.toggle_check_box(
        user_with_active_level.window.edit_toolbar.soft_tissue_box
    )
    user_with_active_level.drag_through_points(
        user_with_active_level.axial, make_axial_points((10, -35), (10, 45))
    )
    added = get_mask(user_with_active_level) - before
    assert compute_area_mm2(user_with_active_level, added) > 200
    assert set(user_with_active_level.case.volume.hu[added.to_array()]) == {40}


def test_lasso_adds_and_removes_polygon(user_with_active_level):
    before = get_mask(user_with_active_level)
    user_with_active_level.press_keys("L")
    user_with_active_level.drag_through_points(
        user_with_active_level.axial, make_axial_points((-30, -40), (0, -40), (-30, 0))
    )
    assert compute_area_mm2(
        user_with_active_level, get_mask(user_with_active_level) - before
    ) == pytest.approx(600, rel=0.05)
    user_with_active_level.drag_through_points(
        user_with_active_level.axial,
        make_axial_points((-40, -50), (70, -50), (70, 20), (-40, 20)),
        modifiers=SHIFT,
    )
    assert compute_area_mm2(user_with_active_level, get_mask(user_with_active_level)) == 0


@pytest.mark.parametrize("key", ["Esc", "Ctrl+Z"])
def test_escape_or_undo_cancels_active_stroke(user_with_active_level, key):
    before, plane = get_mask(user_with_active_level), user_with_active_level.axial.slice_index
    user_with_active_level.press_keys("B")
    user_with_active_level.press_keys("Del")
    cleared = get_mask(user_with_active_level)
    user_with_active_level.drag_through_points(
        user_with_active_level.axial, make_axial_points((0, -40), (20, -40)), release=False
    )
    user_with_active_level.scroll_wheel(user_with_active_level.axial, 1)
    user_with_active_level.press_keys(key)
    user_with_active_level.release_mouse(user_with_active_level.axial, QPointF(10, 10))
    assert user_with_active_level.axial.slice_index == plane
    assert get_mask(user_with_active_level).has_same_voxels(cleared if key == "Esc" else before)
    assert not user_with_active_level.window.viewer.state.preview_masks


def test_new_gtv_supports_brush_copy_interpolation_smoothing_and_margin(user_with_plan):
    user = user_with_plan
    user.click_widget(user.window.structure_panel.new)
    user.click_dialog_button("Create")
    first = user.axial.slice_index
    user.drag_through_points(user.axial, make_axial_points((47, -12), (47, -6)))
    user.press_keys("Ctrl+Down")
    assert user.axial.slice_index == first - 1
    user.scroll_wheel(user.axial, 4)
    user.drag_through_points(user.axial, make_axial_points((44, -9), (50, -9)))
    assert list_nonempty_slices(get_mask(user, "GTVn")) == [first - 1, first, first + 3]
    user.press_keys("I")
    assert list_nonempty_slices(get_mask(user, "GTVn")) == list(range(first - 1, first + 4))
    user.drag_through_points(user.axial, make_axial_points((47, -9), (47, -18)))
    rough = get_mask(user, "GTVn")
    user.press_keys("S")
    smooth = get_mask(user, "GTVn")
    assert not smooth.has_same_voxels(rough)
    assert smooth.volume_cc == pytest.approx(rough.volume_cc, rel=0.05)
    user.trigger_command("Margin…")
    user.type_text(user.find_dialog().margin, "6")
    user.click_dialog_button("Apply")
    grown = get_mask(user, "GTVn")
    assert list_nonempty_slices(grown) == list(range(first - 3, first + 6))
    boost = next(target for target in user.session.derived.targets if target.dose_gy == 70)
    assert (grown - boost.mask).is_empty, "The targets must be rebuilt after the edit."


@pytest.mark.parametrize("plane", ["coronal", "sagittal"])
def test_border_drag_edits_both_levels_in_one_undo_step(user_with_active_level, plane):
    before = get_mask(user_with_active_level), get_mask(user_with_active_level, III)
    user_with_active_level.press_keys("D")
    user_with_active_level.drag_through_points(
        getattr(user_with_active_level, plane), [(47, -9, z_mm) for z_mm in (75.5, 70, 66)]
    )
    edges_mm = user_with_active_level.case.grid.slab_edges_mm
    assert (
        edges_mm[get_mask(user_with_active_level).box[0].start]
        == edges_mm[get_mask(user_with_active_level, III).box[0].stop]
        == 66
    )
    assert (
        get_mask(user_with_active_level) | get_mask(user_with_active_level, III)
    ).has_same_voxels(before[0] | before[1])
    user_with_active_level.press_keys("Ctrl+Z")
    assert get_mask(user_with_active_level).has_same_voxels(before[0]) and get_mask(
        user_with_active_level, III
    ).has_same_voxels(before[1])
    assert user_with_active_level.case.store.undo_stack.undo_label is None


def test_ruler_measures_millimetres_with_anisotropic_voxels(user_with_active_level):
    user_with_active_level.press_keys("U")
    user_with_active_level.drag_through_points(
        user_with_active_level.coronal, [(0, 0, 20), (30, 0, 60)]
    )
    assert str(user_with_active_level.window.viewer.state.tool.ruler) == "50.0 mm"
    assert not user_with_active_level.case.is_modified


def test_rejected_edit_shows_warning_and_keeps_state(user_with_plan):
    user_with_plan.session.activate_structure(None)
    user_with_plan.press_keys("B")
    state = user_with_plan.case.state
    user_with_plan.drag_through_points(user_with_plan.axial, make_axial_points((0, 0), (9, 9)))
    assert "First choose" in user_with_plan.window.viewer.message.text()
    user_with_plan.click_structure(II)
    user_with_plan.press_keys("I")
    assert "no empty slices" in user_with_plan.window.viewer.message.text()
    assert user_with_plan.case.state is state


def test_marking_tool_toggles_only_visible_levels_and_ignores_double_click(user_with_active_level):
    position = user_with_active_level.axial.to_px((-27, -9, 0))
    user_with_active_level.drag_mouse(user_with_active_level.axial, [position])
    assert not user_with_active_level.case.is_modified, "The default tool must change nothing."
    user_with_active_level.press_keys("M")
    user_with_active_level.drag_mouse(user_with_active_level.axial, [position])
    user_with_active_level.send_mouse_event(
        user_with_active_level.axial, QEvent.Type.MouseButtonDblClick, position, LEFT, LEFT
    )
    user_with_active_level.release_mouse(user_with_active_level.axial, position)
    assert [str(level) for level in user_with_active_level.case.clinical.positive_levels] == [
        "R-II"
    ]
    assert user_with_active_level.window.status.readout.text().split() == [
        "R-II:",
        "positive",
        "40",
        "HU",
    ]
    user_with_active_level.click_structure(II, VISIBILITY_COLUMN)
    user_with_active_level.drag_through_points(
        user_with_active_level.axial, make_axial_points((47, -9))
    )
    user_with_active_level.press_keys("C")
    user_with_active_level.drag_mouse(user_with_active_level.axial, [position])
    assert [str(level) for level in user_with_active_level.case.clinical.positive_levels] == [
        "R-II"
    ]
