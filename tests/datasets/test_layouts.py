"""Finding scans and reading their contours, in each layout."""

import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from lymphplanner.anatomy.regions import parse_region
from lymphplanner.datasets.dataset import open_dataset
from lymphplanner.datasets.reading import read_contours, read_ct
from lymphplanner.errors import InputError
from tests.support.datasets import (
    LNCTVSEG,
    get_region_mask,
    make_label_map,
    write_boxes,
    write_case,
    write_image,
    write_lnctvseg,
    write_patient,
    write_structures,
)


def read_scan_contours(dataset, number=0):
    scan = dataset.scans[number]
    return read_contours(scan, read_ct(scan), dataset.name_mapping)


def convert_to_arrays(contours):
    return {str(region): mask.to_array() for region, mask in contours.masks.items()}


def test_lnctvseg_layout_yields_cohorts_patients_and_sides(neck_phantom, tmp_path):
    dataset = open_dataset(write_lnctvseg(tmp_path, neck_phantom))
    assert [(scan.patient[-7:], scan.cohort, scan.is_test) for scan in dataset.scans] == [
        *[("c1_0001", "Internal_Cohort training", False)] * 2,
        *[("c1_0002", "Internal_Cohort training", False)] * 2,
        ("c1_0003", "Internal_Cohort test", True),
        ("c2_0001", "Testing_Cohort_1", True),
    ]
    actual = convert_to_arrays(read_scan_contours(dataset))
    for text in LNCTVSEG[:4]:
        assert np.array_equal(
            actual.pop(text), get_region_mask(neck_phantom.segmentation, text).to_array()
        )
    assert set(actual) == {"L-Ib without gland", "R-Ib without gland"}


def test_published_label_map_has_correct_laterality(shared_data, tmp_path):
    labels = sitk.ReadImage(shared_data / "neck-masks" / "lnctvseg0001.nii.gz")
    labels = sitk.Cast(labels, sitk.sitkUInt8)
    ct = sitk.Cast(labels > 0, sitk.sitkInt16) * 1040 - 1000
    for path, image in (
        ("imagesTr/lnctvseg0001_0000.nii", ct),
        ("labelsTr/lnctvseg0001.nii", labels),
    ):
        (tmp_path / path).parent.mkdir()
        sitk.WriteImage(image, tmp_path / path)
    contours = read_scan_contours(open_dataset(tmp_path))
    volumes_cc = [mask.volume_cc for mask in contours.masks.values()]
    assert volumes_cc == pytest.approx([93, 96, 50, 57, 8, 7], abs=1)
    assert [str(region).split()[0] for region in contours.masks] == LNCTVSEG
    assert contours.laterality_error_message is None


@pytest.mark.parametrize(
    ("labels", "orientation"),
    [
        ({"background": 0, "Level II left": 1, "LN_Neck_II_R": 2, "tumour": 3}, "LPS"),
        ({"0": "background", "1": "II_L", "2": "II_R", "3": "GTV"}, "RAI"),
    ],
)
def test_nnunet_v1_and_v2_layouts_load_in_any_orientation(
    neck_phantom, tmp_path, labels, orientation
):
    write_boxes(tmp_path, neck_phantom, orientation=orientation)
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    expected = {
        text: get_region_mask(neck_phantom.segmentation, text).to_array()
        for text in ("L-II", "R-II")
    }
    np.testing.assert_equal(convert_to_arrays(read_scan_contours(open_dataset(tmp_path))), expected)


def test_non_ct_channels_are_skipped_and_unpaired_files_reported(neck_phantom, tmp_path):
    write_boxes(tmp_path, neck_phantom, "abc")
    metadata = json.loads((tmp_path / "dataset.json").read_text())
    metadata["channel_names"] = {"0": "CT", "1": "PET"}
    (tmp_path / "dataset.json").write_text(json.dumps(metadata))
    shutil.copy(tmp_path / "imagesTr/a_0000.nii", tmp_path / "imagesTr/a_0001.nii")
    (tmp_path / "imagesTr/b_0000.nii").unlink()
    (tmp_path / "labelsTr/c.nii").unlink()
    assert {scan.name: scan.error_message for scan in open_dataset(tmp_path).scans} == {
        "a_0000": None,
        "b": "imagesTr has no CT for it.",
        "c_0000": "labelsTr has no file for it.",
    }


def alter_geometry(image, kind):
    if kind == "size":
        return image[:, :, 1:]
    if kind == "spacing":
        image.SetSpacing((1.5, 1.25, 2.5))
    elif kind == "origin":
        image.SetOrigin(np.add(image.GetOrigin(), (0, 0, 1)).tolist())
    elif kind == "flipped":
        image.SetDirection((-1, 0, 0, 0, 1, 0, 0, 0, 1))
    elif kind == "turned":
        image.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0, 0, 0.1).GetMatrix())
    return image


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("size", "112 x 128 x 44 against 112 x 128 x 43 voxels"),
        ("spacing", "1.5 x 1.25 x 3 against 1.5 x 1.25 x 2.5 mm"),
        ("origin", "start at -74.25, -79.375, 1.5 against -74.25, -79.375, 2.5 mm"),
        ("flipped", "start at"),
        ("turned", "direction cosines are not equal"),
    ],
)
def test_label_grid_mismatch_is_rejected_with_cause(neck_phantom, tmp_path, kind, cause):
    path = write_boxes(tmp_path, neck_phantom) / "labelsTr" / "a.nii"
    sitk.WriteImage(alter_geometry(sitk.ReadImage(path), kind), path)
    with pytest.raises(InputError, match=f"grids of the CT and of its labels differ.*{cause}") as e:
        read_scan_contours(open_dataset(tmp_path))
    assert e.value.path == path


@pytest.mark.parametrize("value", [0.5, -1, 70_000])
def test_invalid_label_values_are_rejected(neck_phantom, tmp_path, value):
    values = np.full(neck_phantom.grid.shape_zyx, value, np.float32)
    write_image(
        write_boxes(tmp_path, neck_phantom) / "labelsTr" / "a.nii", neck_phantom.grid, values
    )
    with pytest.raises(InputError, match="no label map"):
        read_scan_contours(open_dataset(tmp_path))


@pytest.mark.parametrize("text", ["{", "[1]", '{"labels": [1]}', '{"labels": {"L-II": "one"}}'])
def test_invalid_dataset_json_is_named_in_error(neck_phantom, tmp_path, text):
    (write_boxes(tmp_path, neck_phantom) / "dataset.json").write_text(text)
    with pytest.raises(InputError, match=r"dataset\.json"):
        open_dataset(tmp_path)


def test_swapped_sides_are_detected(neck_phantom, tmp_path):
    masks = {
        "L-II": get_region_mask(neck_phantom.segmentation, "R-II"),
        "R-II": get_region_mask(neck_phantom.segmentation, "L-II"),
    }
    dataset = open_dataset(write_case(tmp_path, "a", neck_phantom.volume, masks))
    assert "swapped" in read_scan_contours(dataset).laterality_error_message


def test_unnamed_labels_are_mapped_by_value(neck_phantom, tmp_path):
    (write_boxes(tmp_path, neck_phantom) / "dataset.json").unlink()
    dataset = open_dataset(tmp_path)
    with pytest.raises(InputError, match="no names but their numbers"):
        dataset.check_has_levels()
    contours = read_scan_contours(dataset.corrected({"2": parse_region("R-II")}))
    np.testing.assert_equal(
        convert_to_arrays(contours),
        {"R-II": make_label_map([get_region_mask(neck_phantom.segmentation, "R-II")])},
    )
    assert contours.notes == ("These label values have no name: 1, 3.",)


def test_dicom_directories_and_zips_yield_cohorts_and_merged_sublevels(neck_phantom, tmp_path):
    anterior, posterior = (
        neck_phantom.make_box((27, 48), (-24, -9), (75, 105)),
        neck_phantom.make_box((27, 48), (-9, 6), (75, 105)),
    )
    third = get_region_mask(neck_phantom.segmentation, "R-III")
    masks = {"Level IIa L": anterior, "Level IIb L": posterior, "Hals re": third}
    write_patient(tmp_path / "2023" / "p1", neck_phantom, masks)
    write_patient(tmp_path / "2023" / "p2", neck_phantom, {"Level IIa L": anterior})
    ct = write_patient(tmp_path / "p3", neck_phantom, masks, patient_id="P1")
    write_structures(tmp_path / "p3" / "RS2.dcm", ct, masks)
    shutil.make_archive(tmp_path / "2024" / "p3", "zip", tmp_path / "p3")
    shutil.rmtree(tmp_path / "p3")

    dataset = open_dataset(tmp_path).corrected({"hals RE": parse_region("R-III")})
    assert [(scan.cohort, scan.patient) for scan in dataset.scans] == [
        ("2023", "p1"),
        ("2023", "p2"),
        ("2024", "p1"),
    ]
    expected = {"L-II": (anterior | posterior).to_array(), "R-III": third.to_array()}
    np.testing.assert_equal(convert_to_arrays(read_scan_contours(dataset)), expected)
    half = read_scan_contours(dataset, 1)
    assert not half.masks and "only its part Level IIa L" in half.notes[0]
    with pytest.raises(InputError, match="2 structure sets contain levels"):
        read_scan_contours(dataset, 2)


def test_cases_table_overrides_patients_and_cohorts(neck_phantom, tmp_path):
    table = write_boxes(tmp_path, neck_phantom, "abc") / "cases.csv"
    table.write_text("Case;Patient;Cohort\r\na_0000;P1;before\r\nB_0000;p1;after\r\n")
    actual = [(scan.patient, scan.cohort) for scan in open_dataset(tmp_path).scans]
    assert actual == [("p1", "before"), ("p1", "after"), ("c", tmp_path.name)]
    table.write_text("case,patient\nd,P1\n")
    with pytest.raises(InputError, match="Row 2: no case is 'd'"):
        open_dataset(tmp_path)


def test_empty_directory_error_describes_expected_layout(tmp_path):
    with pytest.raises(InputError, match="imagesTr and labelsTr"):
        open_dataset(tmp_path)
