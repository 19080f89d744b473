"""`lymphplanner segment` on one CT."""

import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from lymphplanner.anatomy.levels import PREDICTED_LEVELS
from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.locations import get_resource_path
from tests.support.cli import run_main


def test_rtstruct_includes_organs_and_combinations(demo_directory, demo_segmentation, tmp_path):
    output = tmp_path / "levels.dcm"
    assert run_main("segment", demo_directory, "-o", output, "--organs", "--combinations") == 0
    rois = {roi.name: roi.mask for roi in read_rtstruct(output, open_ct(demo_directory))}
    assert len(rois) == 23 + 7 + 13
    for level, mask in demo_segmentation.levels.items():
        assert rois[level.roi_name].has_same_voxels(mask)
    assert rois["CTVn^L_Ib"].has_same_voxels(rois["LN_Neck_IB_L"] - rois["Glnd_Submand_L"])


def test_label_map_keeps_input_orientation(tmp_path):
    ct = sitk.DICOMOrient(sitk.ReadImage(get_resource_path("resources", "demo-neck.nrrd")), "RAI")
    sitk.WriteImage(ct, tmp_path / "ct.nii")
    assert run_main("segment", tmp_path / "ct.nii", "-o", tmp_path / "out.nii.gz") == 0
    labels = sitk.ReadImage(tmp_path / "out.nii.gz")
    assert labels.GetDirection() == pytest.approx(ct.GetDirection())
    np.testing.assert_allclose(labels.GetOrigin(), ct.GetOrigin(), atol=1e-3)
    numbers = json.loads((tmp_path / "out.json").read_text())["labels"]
    assert set(numbers) == {level.roi_name for level in PREDICTED_LEVELS}
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(labels)
    assert shapes.GetCentroid(numbers["LN_Neck_II_L"])[0] > 20
    assert shapes.GetCentroid(numbers["LN_Neck_II_R"])[0] < -20


def test_batch_continues_after_invalid_ct_and_skips_existing_results(
    demo_directory, tmp_path, capsys
):
    (tmp_path / "empty").mkdir()
    arguments = "segment", tmp_path / "empty", demo_directory, "-o", tmp_path / "out"
    assert run_main(*arguments) == 1
    [written] = (tmp_path / "out").iterdir()
    before = written.read_bytes()
    assert "1 of 2 CTs failed" in capsys.readouterr().err
    run_main(*arguments)
    assert "skipped" in capsys.readouterr().err
    assert written.read_bytes() == before


@pytest.mark.parametrize(
    ("kind", "cause"), [("empty", "no CT"), ("truncated", "CT0050.dcm"), ("phantom", "No neck")]
)
def test_invalid_input_reports_cause_and_writes_nothing(
    demo_directory, tmp_path, capsys, kind, cause
):
    ct_directory = tmp_path / "ct"
    if kind == "truncated":
        shutil.copytree(demo_directory, ct_directory)
        (ct_directory / "CT0050.dcm").write_bytes((ct_directory / "CT0050.dcm").read_bytes()[:5000])
    elif kind == "phantom":
        assert run_main("demo", "--phantom", "--write", ct_directory) == 0
    ct_directory.mkdir(exist_ok=True)
    assert run_main("segment", ct_directory, "-o", tmp_path / "out" / "levels.dcm") == 1
    assert cause in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [ct_directory]


def test_existing_output_is_not_overwritten(demo_directory, tmp_path, capsys):
    (tmp_path / "out.json").write_text("mine")
    assert run_main("segment", demo_directory, "-o", tmp_path / "out.nii.gz") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_unknown_command_suggests_closest_match(capsys):
    assert run_main("segmnet") == 1
    assert "Did you mean `segment`" in capsys.readouterr().err
