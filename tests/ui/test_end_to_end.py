"""End-to-end tests from a DICOM directory to an export, with the bundled models."""

import subprocess

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.segmentation import pipeline
from tests.support.dicom import find_tool, list_verifier_errors


def test_export_of_real_ct_takes_at_most_ten_clicks(scripted_user, neck_ct, tmp_path):
    directory = neck_ct("0522c0002")
    scripted_user.click_widget(scripted_user.window.welcome.buttons["Open a CT folder…"])
    scripted_user.choose_path(directory)
    assert "0522c0002" in scripted_user.window.top_bar.patient.text()
    scripted_user.enter_tumour("Tonsil", "T2", "Right", "No")
    under_crosshair = scripted_user.case.snapshot().find_level_at(
        scripted_user.window.viewer.state.crosshair_index
    )
    assert under_crosshair is not None, "The initial crosshair must lie in a level."
    scripted_user.click_diagram("R-II")
    scripted_user.click_widget(scripted_user.window.top_bar.export)
    scripted_user.click_dialog_button("Export")
    assert scripted_user.click_count <= 10

    (exported,) = (tmp_path / "export").glob("*.dcm")
    assert list_verifier_errors(exported) == []
    rois = {roi.name: roi.mask for roi in read_rtstruct(exported, open_ct(directory))}
    right, left = rois["LN_Neck_II_R"], rois["LN_Neck_II_L"]
    assert right.centroid_lps[0] < left.centroid_lps[0] - 40
    assert (right & rois["CTVn_6300"]).volume_cc > 0.9 * right.volume_cc
    assert (left & rois["CTVn_6300"]).is_empty
    assert (left & rois["CTVn_5600"]).volume_cc > 0.9 * left.volume_cc
    assert (rois["CTVn_5600"] - rois["PTVn_5600"]).is_empty
    command = [find_tool("pdftotext"), exported.with_suffix(".pdf"), "-"]
    report = subprocess.check_output(command, text=True)
    assert "0522c0002" in report and "(C09), T2, right" in report


def test_welcome_page_opens_demo_patient(scripted_user, demo_segmentation, monkeypatch):
    monkeypatch.setattr(pipeline, "segment", lambda *_: demo_segmentation)
    scripted_user.click_widget(scripted_user.window.welcome.buttons["Try the demo patient"])
    assert "Population average" in scripted_user.window.top_bar.patient.text()
    assert len(scripted_user.case.level_masks) == 23
    assert "No clinician drew" in scripted_user.window.structure_panel.provenance.text()
