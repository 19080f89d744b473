"""The RTSTRUCT export, verified with pydicom, dciodvfy and plastimatch."""

import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.errors import InputError, OutputError
from lymphplanner.planning import export
from lymphplanner.planning.case import Case

II = "LN_Neck_II_L"


def read_contours(path):
    """Return the contour points in `path` by ROI name, as pydicom reads them."""
    data = pydicom.dcmread(path)
    names = {roi.ROINumber: roi.ROIName for roi in data.StructureSetROISequence}
    return {
        names[roi.ReferencedROINumber]: [
            np.reshape(one.ContourData, (-1, 3)).astype(float).tolist()
            for one in roi.get("ContourSequence", ())
        ]
        for roi in data.ROIContourSequence
    }


def test_export_has_levels_and_targets_with_correct_laterality(tonsil_case, tmp_path):
    tonsil_case.export(tmp_path / "RS.dcm")
    found = read_contours(tmp_path / "RS.dcm")
    assert len(found) == 23 + 4
    assert min(point[0] for ring in found["CTVn_6300"] for point in ring) > 30
    assert max(point[0] for ring in found["LN_Neck_II_R"] for point in ring) < -10
    assert pydicom.dcmread(tmp_path / "RS.dcm").StructureSetDescription == "elective only"
    with pytest.raises(OutputError, match="exists"):
        tonsil_case.export(tmp_path / "RS.dcm")


def test_export_passes_dciodvfy_and_matches_plastimatch(edited_case, neck_phantom, tmp_path):
    path = tmp_path / "RS.dcm"
    edited_case.export(path)
    validator_output = subprocess.run(["dciodvfy", path], capture_output=True, text=True).stderr
    assert "RTStructureSet" in validator_output and "Error" not in validator_output
    line = ["plastimatch", "convert", "--input", path, "--referenced-ct", neck_phantom.directory]
    subprocess.run([*line, "--output-prefix", tmp_path / "rois"], capture_output=True, check=True)
    generated_rois = [
        roi for roi in export.build_export_rois(edited_case.snapshot()) if roi.original is None
    ]
    assert len(generated_rois) == 23 + 6
    for roi in generated_rois:
        reference = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "rois" / f"{roi.name}.mha"))
        assert np.array_equal(reference > 0, roi.mask.to_array()), roi.name


def test_imported_contour_points_are_preserved_after_reopening(edited_case, external_rtstruct):
    edited_case.save(external_rtstruct.with_name("a.lymphcase"))
    Case.open(external_rtstruct.with_name("a.lymphcase")).export(
        external_rtstruct.with_name("RS.dcm")
    )
    old, new = (
        read_contours(external_rtstruct),
        read_contours(external_rtstruct.with_name("RS.dcm")),
    )
    for name in ("Nodal GTV, left level two", "Glnd_Submand_L"):
        assert new[name] == old[name]
    assert new["zOld_CTVn_5600"] == old["CTVn_5600"] != new["CTVn_5600"]
    assert any("exported as zOld_CTVn_5600" in check.message for check in edited_case.checks())


def test_export_is_discarded_if_verification_fails(tonsil_case, tmp_path, monkeypatch):
    def write_swapped_rtstruct(path, ct, rois, **more):
        other = {II: "LN_Neck_II_R", "LN_Neck_II_R": II}
        return write_rtstruct(
            path, ct, [replace(r, name=other.get(r.name, r.name)) for r in rois], **more
        )

    monkeypatch.setattr(export, "write_rtstruct", write_swapped_rtstruct)
    with pytest.raises(OutputError, match="LN_Neck_II_L, LN_Neck_II_R did not read back"):
        tonsil_case.export(tmp_path / "RS.dcm")
    assert not list(tmp_path.iterdir())


def test_stop_check_blocks_the_export(segmented_case, tmp_path):
    with pytest.raises(InputError, match="State the tumour"):
        segmented_case.export(tmp_path / "RS.dcm")
    assert not list(tmp_path.iterdir())
