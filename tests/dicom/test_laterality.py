"""Laterality is preserved in every patient position, verified by independent readers."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import ORIENTATIONS, write_ct_series
from lymphplanner.dicom.phantom import HU_BY_ROI, make_phantom, write_phantom
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from tests.support.dicom import (
    edit_dicom_file,
    list_verifier_errors,
    make_mask_from_points,
    rasterise_with_plastimatch,
)

NON_SQUARE_MM = (1.5, 2.25)


def test_phantom_roi_positions_match_their_name_suffixes():
    phantom = make_phantom()
    x, y, z = ({roi.name: roi.mask.centroid_lps[k] for roi in phantom.rois} for k in range(3))
    assert x["Letter_L"] > 30 and x["Air_R"] < -30 and x["Specks_R"] < -15
    assert y["Rod_Ant"] < -30 and y["Ring_Post"] > 30 and z["Ball_Sup"] > 30


@pytest.mark.parametrize("position", ORIENTATIONS)
@pytest.mark.parametrize("reverse_files", [False, True])
def test_every_patient_position_matches_simpleitk(ct_directory, ct_image, position, reverse_files):
    write_ct_series(ct_directory, ct_image, position=position, reverse_files=reverse_files)
    actual = open_ct(ct_directory).volume
    reference = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(ct_directory)))
    reference = sitk.DICOMOrient(reference, "LPS")
    assert actual.grid == ct_image.grid and np.array_equal(actual.hu, ct_image.hu)
    assert np.array_equal(sitk.GetArrayFromImage(reference), actual.hu)
    assert reference.GetOrigin() == pytest.approx(actual.grid.to_lps((0, 0, 0)))
    assert reference.GetSpacing() == pytest.approx(actual.grid.spacing_zyx_mm[::-1])


@pytest.mark.parametrize(
    ("position", "reverse_files"), [("HFS", True), ("FFS", False), ("HFP", True), ("FFP", False)]
)
def test_plastimatch_rasterises_phantom_rois_identically(
    tmp_path, ct_directory, position, reverse_files
):
    phantom = write_phantom(
        ct_directory, position=position, reverse_files=reverse_files, spacing_xy_mm=NON_SQUARE_MM
    )
    structure_set = (ct_directory / "RS.dcm").rename(tmp_path / "RS.dcm")
    ct = open_ct(ct_directory)
    reference = rasterise_with_plastimatch(structure_set, ct_directory, tmp_path)
    for roi, read in zip(phantom.rois, read_rtstruct(structure_set, ct), strict=True):
        assert make_mask_from_points(ct.volume.grid, reference[roi.name]).has_same_voxels(
            roi.mask
        ), roi.name
        assert read.mask.has_same_voxels(roi.mask)
        if roi.name in HU_BY_ROI and roi.name != "Body":
            assert set(ct.volume.hu[read.mask.to_array()]) == {HU_BY_ROI[roi.name]}
    assert reference["Letter_L"][:, 0].min() > 0
    assert (
        list_verifier_errors(structure_set)
        == list_verifier_errors(ct_directory / "CT0001.dcm")
        == []
    )


def test_decubitus_and_supine_exports_have_equal_contour_data(tmp_path):
    def export_contour_data(position):
        write_phantom(tmp_path / position, position=position, spacing_xy_mm=NON_SQUARE_MM)
        rois = pydicom.dcmread(tmp_path / position / "RS.dcm").ROIContourSequence
        return [
            contour_item.get_item("ContourData").value
            for roi in rois
            for contour_item in roi.ContourSequence
        ]

    assert export_contour_data("HFDL") == export_contour_data("HFS")


def test_patient_position_attribute_does_not_flip_axes(ct_directory, ct_files, ct_image):
    for path in ct_files:
        edit_dicom_file(path, PatientPosition="FFP")
    assert np.array_equal(open_ct(ct_directory).volume.hu, ct_image.hu)


def test_clinical_ct_is_invariant_to_stored_orientation(neck_ct, tmp_path):
    neck = open_ct(neck_ct("0522c0002")).volume.crop_to_box(np.s_[60:80, 150:380, 140:390])
    for position in ("FFS", "HFP"):
        write_ct_series(tmp_path / position, neck, position=position, reverse_files=True)
        reloaded = open_ct(tmp_path / position).volume
        assert np.array_equal(reloaded.hu, neck.hu)
        assert reloaded.grid.to_lps((3, 4, 5)) == pytest.approx(neck.grid.to_lps((3, 4, 5)))
