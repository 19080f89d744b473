"""Rendering and navigation of the slice views, verified on the rendered pixels."""

import numpy as np
import pytest
import shapely
from PySide6.QtCore import QPointF
from PySide6.QtGui import QImage

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import ORIENTATIONS, write_ct_series
from lymphplanner.dicom.phantom import write_phantom
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Image, Modality, Unit
from lymphplanner.imaging.mask import Mask
from lymphplanner.segmentation import pipeline
from lymphplanner.ui.viewer import annotations
from lymphplanner.ui.viewer.geometry import Plane
from lymphplanner.ui.viewer.image_layers import ImageLayer
from lymphplanner.ui.viewer.outlines import get_outline_path
from lymphplanner.ui.viewer.window_level import WindowLevel
from tests.support.scripted_user import CTRL, MIDDLE, RIGHT


def grab_pixels(view):
    image = view.viewport().grab().toImage().convertToFormat(QImage.Format.Format_RGBX8888)
    shape = image.height(), image.width(), 4
    return np.frombuffer(image.constBits(), np.uint8).reshape(shape)[..., :3].astype(int)


def compute_median_position(pixel_mask):
    """Return the median x and y of the true pixels in `pixel_mask`."""
    assert pixel_mask.sum() > 20
    return np.median(np.argwhere(pixel_mask), axis=0)[::-1]


def find_pixels_with_hu(view, hu):
    """Return a mask of the pixels of `view` that display `hu`, for a window of -1000 to 1550 HU."""
    rgb = grab_pixels(view)
    return (np.ptp(rgb, axis=-1) == 0) & (np.abs(rgb[..., 0] - (hu + 1000) / 10) <= 1)


@pytest.fixture
def no_neck(monkeypatch):
    def raise_no_neck(*_):
        raise pipeline.NoNeckError

    monkeypatch.setattr(pipeline, "segment", raise_no_neck)


@pytest.mark.parametrize("position", ORIENTATIONS)
def test_direction_letters_match_anatomy_for_each_patient_position(
    scripted_user, no_neck, tmp_path, position, monkeypatch
):
    write_phantom(tmp_path / "ct", position=position, reverse_files=True, spacing_xy_mm=(1.5, 2.0))
    scripted_user.drop_path(tmp_path / "ct")
    scripted_user.click_widget(
        scripted_user.window.notices.by_key[str(tmp_path / "ct/RS.dcm")].buttons["Import…"]
    )
    scripted_user.click_dialog_button("Import")
    scripted_user.click_structure("Letter_L")
    red, green, _ = np.moveaxis(grab_pixels(scripted_user.axial), -1, 0)
    outlined_x, _ = compute_median_position((red > 240) & (green < 90))
    scripted_user.press_keys("H")
    state = scripted_user.window.viewer.state
    state.set_window_level(WindowLevel(2550, 275))
    state.set_crosshair((0, 0, -10))

    letters, write = {}, annotations.paint_label

    def record_label(painter, area, alignment, text, colour):
        letters[text] = painter.boundingRect(area, alignment, text).center().toTuple()
        write(painter, area, alignment, text, colour)

    monkeypatch.setattr(annotations, "paint_label", record_label)

    def find_nearest_letter(view, hu):
        letters.clear()
        offset = compute_median_position(find_pixels_with_hu(view, hu)) - compute_median_position(
            find_pixels_with_hu(view, 0)
        )
        middle = np.array(view.viewport().rect().center().toTuple())
        directions = {
            k: np.subtract(position, middle) for k, position in letters.items() if len(k) == 1
        }
        return max(directions, key=lambda k: directions[k] @ offset / np.linalg.norm(directions[k]))

    assert [find_nearest_letter(scripted_user.axial, hu) for hu in (1000, -800, 500, 150)] == list(
        "LRAP"
    )
    assert letters["R"][0] < scripted_user.axial.width() / 2 < outlined_x < letters["L"][0]
    assert letters["A"][1] < letters["P"][1]
    assert [find_nearest_letter(scripted_user.coronal, hu) for hu in (1000, -800, 300)] == list(
        "LRS"
    )
    assert letters["R"][0] < letters["L"][0] and letters["S"][1] < letters["I"][1]
    assert [find_nearest_letter(scripted_user.sagittal, hu) for hu in (500, 150, 300)] == list(
        "APS"
    )

    water = find_pixels_with_hu(scripted_user.axial, 0)
    width, height = (np.count_nonzero(water.sum(axis=axis) > 5) for axis in (0, 1))
    assert width == pytest.approx(height, rel=0.03), "The aspect ratio must be 1."
    scripted_user.move_mouse(
        scripted_user.axial,
        QPointF(*compute_median_position(find_pixels_with_hu(scripted_user.axial, -800))),
    )
    assert scripted_user.window.status.readout.text() == "-800 HU"


def test_uneven_slices_render_at_true_z_and_gap_is_hatched(scripted_user, no_neck, tmp_path):
    planes_z_mm = (*range(0, 40, 2), *range(60, 80, 2))
    grid = Grid((-40.0, -40.0), (2.0, 2.0), (41, 41), tuple(map(float, planes_z_mm)))
    hu = np.zeros(grid.shape_zyx, np.int16)
    hu[8:12] = 1000
    write_ct_series(tmp_path / "ct", CtImage(grid, hu))
    scripted_user.drop_path(tmp_path / "ct")
    scripted_user.window.viewer.state.set_window_level(WindowLevel(2550, 275))
    view = scripted_user.coronal
    bright_px = compute_median_position(find_pixels_with_hu(view, 1000))
    assert view.to_lps(QPointF(*bright_px))[2] == pytest.approx(19, abs=1)
    red, _, blue = np.moveaxis(grab_pixels(view), -1, 0)
    rows = np.flatnonzero(((red > 230) & (blue < 90)).any(axis=1))
    ends_mm = [view.to_lps(QPointF(0, row))[2] for row in rows[[-1, 0]]]
    assert ends_mm == pytest.approx([38, 60], abs=1)
    assert "missing" in scripted_user.window.notices.by_key["ct"].text.text()


@pytest.mark.parametrize("plane", Plane)
def test_outline_contains_exactly_the_mask_voxel_centres(plane):
    grid = Grid((-9.0, 4.0), (0.7, 1.1), (14, 12), (0.0, 2.0, 4.0, 9.0, 11.0, 13.0, 15.0))
    array = np.random.default_rng(plane.value).random(grid.shape_zyx) < 0.55
    path = get_outline_path(Mask.from_array(grid, array), plane, 3)
    rings = [[point.toTuple() for point in ring] for ring in path.toSubpathPolygons()]
    index = np.argwhere(np.ones(grid.shape_zyx))
    index = index[index[:, plane.value] == 3]
    right, down = plane.to_screen(grid.to_lps(index).T)
    crossings = sum(shapely.contains_xy(shapely.Polygon(ring), right, down) for ring in rings)
    assert np.array_equal(crossings % 2 == 1, array[tuple(index.T)])


def test_wheel_keys_and_drags_change_slice_zoom_pan_and_window(user_with_ct):
    user, view, state = user_with_ct, user_with_ct.axial, user_with_ct.window.viewer.state
    start = view.slice_index
    user.scroll_wheel(view, 2)
    user.press_keys("Down")
    for _ in range(4):
        user.scroll_wheel(view, 0.25)
    assert view.slice_index == start + 2
    user.scroll_wheel(view, 500)
    assert view.slice_index == user.case.grid.shape_zyx[0] - 1

    position, scale = QPointF(120, 150), view.px_per_mm
    point_lps = view.to_lps(position)
    user.scroll_wheel(view, 3, CTRL, position)
    assert view.px_per_mm == pytest.approx(scale * 1.2**3, rel=0.01)
    assert view.to_lps(position) == pytest.approx(point_lps, abs=0.5)
    user.drag_mouse(
        view, [position, position + QPointF(20, 10), position + QPointF(60, -30)], MIDDLE
    )
    assert view.to_lps(position + QPointF(60, -30)) == pytest.approx(point_lps, abs=0.7)
    user.press_keys("F")
    assert view.px_per_mm == pytest.approx(scale)

    user.drag_mouse(view, [position, position + QPointF(30, 15)], RIGHT)
    assert state.window_level == WindowLevel(440, 60)
    user.select_option(user.window.top_bar.window_presets, "Bone")
    assert state.window_level == WindowLevel(2000, 450)
    assert not user.case.is_modified


def test_crosshair_drag_updates_all_views_without_setting_findings(user_with_ct, neck):
    start, end = (47, user_with_ct.coronal.to_lps(QPointF())[1], 90), (-25, 0, 31.5)
    user_with_ct.drag_through_points(user_with_ct.coronal, [start, end])
    z, _, x = np.rint(open_ct(neck.directory).volume.grid.to_index(end))
    assert (user_with_ct.axial.slice_index, user_with_ct.sagittal.slice_index) == (z, x)
    assert user_with_ct.case.clinical.findings is None


def test_overlay_on_another_grid_is_rendered_at_its_patient_coordinates(user_with_ct):
    state = user_with_ct.window.viewer.state
    grid = Grid.from_origin((-50, -50, 40), (5, 4, 6), (20, 25, 10))
    dose_gy = np.zeros(grid.shape_zyx, np.float32)
    dose_gy[grid.find_box_between((15, -38, 52), (25, -30, 64))] = 70
    lookup_table = np.zeros((256, 4), np.uint8)
    lookup_table[128:] = 0, 255, 0, 255
    dose = Image(grid, dose_gy, Modality.DOSE, Unit.GRAY)
    centre_lps = 20, -34, 58
    user_with_ct.press_keys("H")
    state.set_crosshair(centre_lps)
    crosshair_lps, (ct_layer,) = state.crosshair_lps, state.image_layers
    assert crosshair_lps == pytest.approx(centre_lps, abs=1.5)

    def find_overlay_pixels(view):
        return (grab_pixels(view) == (0, 255, 0)).all(axis=-1)

    state.set_image_layers([ct_layer, ImageLayer(dose, WindowLevel(70, 35), lookup_table)])
    assert state.crosshair_lps == crosshair_lps
    for view in (user_with_ct.axial, user_with_ct.coronal, user_with_ct.sagittal):
        overlay_lps = view.to_lps(QPointF(*compute_median_position(find_overlay_pixels(view))))
        assert overlay_lps == pytest.approx(centre_lps, abs=1.5)
    state.set_crosshair((20, -34, 10))
    assert not find_overlay_pixels(user_with_ct.axial).any(), "z = 10 mm is outside the dose grid."
    assert find_overlay_pixels(user_with_ct.coronal).any()
    state.set_image_layers([ct_layer])
    assert not find_overlay_pixels(user_with_ct.coronal).any()
