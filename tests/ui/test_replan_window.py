"""From a saved case and a new CT to an export, in the window."""

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import compute_dice
from lymphplanner.registration import quality
from lymphplanner.ui.dialogs.replan import ReplanDialog
from tests.support.pdf import read_pdf_pages
from tests.support.rescan import write_replan_inputs

ACCEPT = "Accept the registration"


def test_saved_case_is_replanned_and_exported(
    scripted_user, demo_directory, demo_segmentation, tmp_path
):
    user = scripted_user
    previous, rescan, ct_path = write_replan_inputs(demo_directory, demo_segmentation, tmp_path)
    saved_bytes = previous.path.read_bytes()
    user.drop_path(previous.path)
    opened = user.case
    user.trigger_command("Replan on a new CT…")
    user.choose_path(ct_path)
    dialog = user.find_dialog(ReplanDialog)
    assert user.case is opened and not dialog.allow_poor.isVisible()
    assert "Within limits" in dialog.notes.text() and "Couch" in dialog.notes.text()
    assert dialog.table.topLevelItem(0).text(0) == "GTV_node_left_II"
    user.click_dialog_button(ACCEPT)
    assert user.case.ct.source == ct_path and user.case.selected == previous.selected
    user.click_widget(user.window.top_bar.export)
    user.click_dialog_button("Export")

    [exported] = (tmp_path / "export").glob("*.dcm")
    ct = open_ct(ct_path)
    rois = {roi.name: roi.mask for roi in read_rtstruct(exported, ct)}
    truth = rescan.resample_values(previous.structures["GTV node left II a"].mask.to_array()) > 0.5
    assert compute_dice(rois["GTV_node_left_II"], Mask.from_array(ct.volume.grid, truth)) > 0.85
    assert (rois["GTV_node_left_II"] - rois["CTVn_7000"]).is_empty
    assert rois["LN_Neck_II_R"].centroid_lps[0] < rois["GTV_node_left_II"].centroid_lps[0] - 40
    assert "Changes since" in read_pdf_pages(exported.with_suffix(".pdf"))[-1]
    assert previous.path.read_bytes() == saved_bytes


def test_poor_registration_needs_check_box(
    scripted_user, demo_directory, demo_segmentation, tmp_path, monkeypatch
):
    monkeypatch.setattr(quality, "MIN_DEFORMABLE_CORRELATION", 1)
    user = scripted_user
    previous, _, ct_path = write_replan_inputs(demo_directory, demo_segmentation, tmp_path)
    user.drop_path(previous.path)
    opened = user.case
    user.trigger_command("Replan on a new CT…")
    user.choose_path(ct_path)
    dialog = user.find_dialog(ReplanDialog)
    assert "does not match" in dialog.warnings.text() and not dialog.buttons[ACCEPT].isEnabled()
    user.toggle_check_box(dialog.allow_poor)
    assert dialog.buttons[ACCEPT].isEnabled()
    user.click_dialog_button("Cancel")
    assert user.case is opened and not opened.is_modified
