from dataclasses import replace

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import ORIENTATIONS, write_ct_series
from lymphplanner.dicom.roi import Roi, RoiKind, RoiOrigin
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.errors import InputError, OutputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from tests.support.dicom import (
    edit_dicom_file,
    list_verifier_errors,
    make_contour,
    make_mask_from_points,
    make_noise_ct,
    make_square,
    rasterise_with_plastimatch,
    run_tool,
    write_enhanced_copy,
    write_pydicom_structure_set,
)


def make_random_roi(ct, name="Noise", fraction=0.6, seed=0):
    grid = ct.volume.grid
    return Roi(
        name, Mask.from_array(grid, np.random.default_rng(seed).random(grid.shape_zyx) < fraction)
    )


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "RS.dcm"


@pytest.fixture
def written_dataset(ct_series, output_path):
    target = Roi(
        "CTVn", make_random_roi(ct_series).mask, (1, 2, 3), RoiKind.CTV, RoiOrigin.SEMIAUTOMATIC
    )
    rois = [target, Roi("Empty", Mask.make_empty(ct_series.volume.grid))]
    assert write_rtstruct(output_path, ct_series, rois, description="elective only").warnings == (
        "Empty is empty.",
    )
    return pydicom.dcmread(output_path)


@settings(max_examples=20)
@given(st.integers(0, 9999), st.sampled_from(list(ORIENTATIONS)))
def test_random_masks_round_trip_on_random_grids(tmp_path_factory, seed, position):
    directory, random = tmp_path_factory.mktemp("random"), np.random.default_rng(seed)
    positions_mm = random.uniform(-1500, 500) + np.cumsum(
        random.uniform(0.3, 6, random.integers(1, 6))
    )
    origin, spacing = random.uniform(-600, 300, 2), random.uniform(0.2, 3, 2)
    grid = Grid(
        tuple(origin), tuple(spacing), tuple(random.integers(1, 40, 2)), tuple(positions_mm)
    )
    write_ct_series(directory, CtImage(grid, np.zeros(grid.shape_zyx, np.int16)), position=position)
    ct = open_ct(directory)
    rois = [make_random_roi(ct, f"R{fraction}", fraction, seed) for fraction in (0.02, 0.5, 0.9)]
    write_rtstruct(directory / "RS", ct, rois)
    for roi, read in zip(rois, read_rtstruct(directory, ct), strict=True):
        assert read.name == roi.name and read.mask.has_same_voxels(roi.mask)


@pytest.mark.parametrize("options", [(), ("--xor-contours",)])
def test_plastimatch_reproduces_holes_islands_and_single_voxels(
    tmp_path, ct_directory, ct_series, output_path, options
):
    rois = [make_random_roi(ct_series, f"R{percent}", percent / 100) for percent in (2, 60, 95)]
    write_rtstruct(output_path, ct_series, rois)
    reference = rasterise_with_plastimatch(output_path, ct_directory, tmp_path, *options)
    for roi in rois:
        assert make_mask_from_points(ct_series.volume.grid, reference[roi.name]).has_same_voxels(
            roi.mask
        )


def test_validators_accept_export_and_reject_missing_attribute(written_dataset, output_path):
    assert list_verifier_errors(output_path) == []
    assert run_tool("drtdump", output_path).stderr == ""
    assert list_verifier_errors(edit_dicom_file(output_path, OperatorsName=None)) != []


def test_contours_are_valid_polygons_on_their_referenced_slices(
    ct_directory, ct_files, output_path
):
    for k, file in enumerate(ct_files):
        edit_dicom_file(
            file, ImagePositionPatient=["-123.45678901234", "1.2345678901e-3", f"{k / 3:.12f}"]
        )
    ct = open_ct(ct_directory)
    write_rtstruct(output_path, ct, [make_random_roi(ct, fraction=0.3)])
    z_of = {d.SOPInstanceUID: d.ImagePositionPatient[2] for d in map(pydicom.dcmread, ct_files)}
    for actual_item in pydicom.dcmread(output_path).ROIContourSequence[0].ContourSequence:
        numbers = actual_item.get_item("ContourData").value.split(b"\\")
        points = np.array(numbers, float).reshape(-1, 3)
        (image,) = actual_item.ContourImageSequence
        assert max(map(len, numbers)) <= 16 and actual_item.ContourGeometricType == "CLOSED_PLANAR"
        assert (
            len(np.unique(points, axis=0)) >= 3 and len(points) == actual_item.NumberOfContourPoints
        )
        assert np.any(points[0] != points[-1])
        assert np.abs(points[:, 2] - z_of[image.ReferencedSOPInstanceUID]).max() < 0.01


def test_long_contour_round_trips_through_explicit_vr(ct_directory, output_path):
    write_ct_series(ct_directory, make_noise_ct([-1000.5], size_xy=(150, 150)))
    ct = open_ct(ct_directory)
    roi = make_random_roi(ct, fraction=0.85)
    write_rtstruct(output_path, ct, [roi])
    assert pydicom.dcmread(output_path).file_meta.TransferSyntaxUID == uid.ImplicitVRLittleEndian
    run_tool("dcmconv", "+te", output_path, output_path)
    data = [
        c.get_item("ContourData")
        for c in pydicom.dcmread(output_path).ROIContourSequence[0].ContourSequence
    ]
    assert {actual_item.VR for actual_item in data} == {"DS"} and sum(
        actual_item.length for actual_item in data
    ) > 200_000
    assert read_rtstruct(output_path, ct).rois[0].mask.has_same_voxels(roi.mask)


def test_references_use_data_set_uids_not_file_meta(ct_directory, ct_files, output_path):
    data = ct_files[0].read_bytes()
    in_meta = pydicom.dcmread(ct_files[0]).SOPInstanceUID.encode()
    ct_files[0].write_bytes(data.replace(in_meta, b"1" * len(in_meta), 1))
    ct, slices = open_ct(ct_directory), [pydicom.dcmread(file) for file in ct_files]
    write_rtstruct(output_path, ct, [make_random_roi(ct)])
    written = pydicom.dcmread(output_path)
    (frame,) = written.ReferencedFrameOfReferenceSequence
    (study,) = frame.RTReferencedStudySequence
    (series,) = study.RTReferencedSeriesSequence
    of_roi = written.StructureSetROISequence[0].ReferencedFrameOfReferenceUID
    assert {written.FrameOfReferenceUID, frame.FrameOfReferenceUID, of_roi} == {
        slices[0].FrameOfReferenceUID
    }
    assert written.StudyInstanceUID == study.ReferencedSOPInstanceUID == slices[0].StudyInstanceUID
    assert series.SeriesInstanceUID == slices[0].SeriesInstanceUID != written.SeriesInstanceUID
    listed = [image.ReferencedSOPInstanceUID for image in series.ContourImageSequence]
    assert listed == [actual_item.SOPInstanceUID for actual_item in slices]


def test_each_export_has_new_uids_and_unapproved_status(written_dataset, ct_series, output_path):
    with pytest.raises(OutputError, match="exists"):
        write_rtstruct(output_path, ct_series, [make_random_roi(ct_series)])
    write_rtstruct(output_path, ct_series, [make_random_roi(ct_series)], overwrite=True)
    second_export = pydicom.dcmread(output_path)
    assert second_export.SOPInstanceUID != written_dataset.SOPInstanceUID
    assert second_export.SeriesInstanceUID != written_dataset.SeriesInstanceUID
    assert written_dataset.ApprovalStatus == "UNAPPROVED" and "ReviewerName" not in written_dataset
    assert (
        "UNAPPROVED" in written_dataset.StructureSetLabel
        and len(written_dataset.StructureSetLabel) <= 16
    )
    assert written_dataset.StructureSetDescription == "elective only"
    assert written_dataset.StructureSetROISequence[0].ROIGenerationAlgorithm == "SEMIAUTOMATIC"
    assert written_dataset.RTROIObservationsSequence[0].RTROIInterpretedType == "CTV"
    assert written_dataset.ROIContourSequence[0].ROIDisplayColor == [1, 2, 3]


def test_missing_ct_attributes_are_written_empty(ct_directory, ct_files, output_path):
    missing_keywords = ["PatientSex", "PatientBirthDate", "StudyID", "AccessionNumber", "StudyTime"]
    for file in ct_files:
        edit_dicom_file(file, **dict.fromkeys(missing_keywords))
    ct = open_ct(ct_directory)
    write_rtstruct(output_path, ct, [make_random_roi(ct)])
    assert all(pydicom.dcmread(output_path)[keyword].is_empty for keyword in missing_keywords)
    assert list_verifier_errors(output_path) == []


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["CTVn_LN_Neck_II_L"], "longer than 16"),
        (["Node_L", "NODE_l"], "Two structures"),
        (["Nœud"], "ASCII"),
        (["a\\b"], "backslash"),
        ([" "], "no name"),
        ([], "no structure"),
    ],
)
def test_invalid_roi_names_are_rejected(ct_series, output_path, names, cause):
    with pytest.raises(InputError, match=cause):
        write_rtstruct(output_path, ct_series, [make_random_roi(ct_series, name) for name in names])
    assert not output_path.exists()


def test_mask_on_different_grid_is_rejected(ct_series, output_path):
    other = make_noise_ct(range(6)).grid
    with pytest.raises(ValueError, match="different grids"):
        write_rtstruct(
            output_path,
            ct_series,
            [Roi("A", Mask.from_array(other, np.ones(other.shape_zyx, bool)))],
        )


def test_enhanced_ct_contours_reference_frame_numbers(tmp_path, ct_files, output_path):
    order = [3, 0, 5, 1, 4, 2]
    ct = open_ct(write_enhanced_copy(ct_files, tmp_path / "enhanced" / "ct", order))
    write_rtstruct(output_path, ct, [make_random_roi(ct, fraction=1)])
    contours = pydicom.dcmread(output_path).ROIContourSequence[0].ContourSequence
    z_of = {c.ContourImageSequence[0].ReferencedFrameNumber: c.ContourData[2] for c in contours}
    assert z_of == {frame: 2 * slice_index - 4 for frame, slice_index in enumerate(order, start=1)}
    assert list_verifier_errors(output_path) == []


def test_imported_rois_keep_their_points_and_names(tmp_path, ct_series, output_path):
    original_contours = {
        "Parotid left, superficial lobe": [
            make_contour(make_square(7.1234, 0)),
            make_contour(make_square(3, 0)),
        ],
        "Iso": [make_contour([(1, 2, 0.7)], "POINT")],
        "Other grid": [make_contour(make_square(5, z_mm)) for z_mm in (0.5, 3.5)],
    }
    rois = read_rtstruct(
        write_pydicom_structure_set(tmp_path / "old", ct_series, original_contours), ct_series
    ).rois
    (warning,) = write_rtstruct(output_path, ct_series, rois).warnings
    written = pydicom.dcmread(output_path)
    assert [roi.ROIName for roi in written.StructureSetROISequence] == list(original_contours)
    for actual, reference in zip(
        written.ROIContourSequence[:2], original_contours.values(), strict=False
    ):
        for actual_item, other in zip(actual.ContourSequence, reference, strict=True):
            assert list(map(float, actual_item.ContourData)) == list(map(float, other.ContourData))
    assert "Other grid was traced again" in warning
    assert read_rtstruct(output_path, ct_series).rois[2].mask.has_same_voxels(rois[2].mask)
    assert list_verifier_errors(output_path) == []


@pytest.mark.parametrize("patient_name", ["Ørn^Åse", "Ascii^Only"])
def test_imported_name_must_encode_in_ct_character_set(
    tmp_path, ct_directory, ct_image, output_path, patient_name
):
    write_ct_series(ct_directory, ct_image, patient_name=patient_name)
    ct = open_ct(ct_directory)
    old = write_pydicom_structure_set(
        tmp_path / "old", ct, {"Rückenmark": [make_contour(make_square(5, 0))]}
    )
    rois = read_rtstruct(edit_dicom_file(old, SpecificCharacterSet="ISO_IR 100"), ct).rois
    if patient_name.isascii():  # The export then takes the imported set's Latin-1.
        non_latin = replace(rois[0], name="脊髓", original=replace(rois[0].original, name="脊髓"))
        with pytest.raises(InputError, match="character set"):
            write_rtstruct(output_path, ct, [non_latin])
    write_rtstruct(output_path, ct, rois)
    assert pydicom.dcmread(output_path).StructureSetROISequence[0].ROIName == "Rückenmark"
