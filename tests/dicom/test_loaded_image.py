"""Loading images of any modality: SUV, oblique geometry, series selection and patient identity."""

import csv
import tarfile
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.header import Patient
from lymphplanner.dicom.loaded_image import check_same_patient, load_image
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Modality, Unit
from lymphplanner.imaging.image_files import read_image
from tests.support.secondary_images import write_pet

FAULTY_ATTRIBUTES = {
    "2_0": "PatientWeight",
    "2_1": "PatientWeight",
    "2_2": "PatientSex",
    "2_4": "PatientSize",
    "2_5": "PatientSize",
    "2_6": "Units",
    "2_7": "Units",
    "3_0": "RadionuclideTotalDose",
    "3_2": "ActualFrameDuration",
    "4_0": "RadiopharmaceuticalStartTime",
    "4_1": "RadiopharmaceuticalStartDateTime",
    "4_2": "RadiopharmaceuticalStartDateTime",
    "5_0": "RadionuclideHalfLife",
}
GRADIENT = np.array([3.0, -5.0, 7.0])
AXES = {
    "oblique": Rotation.from_euler("xyz", (20, -12, 8), degrees=True).as_matrix(),
    "sagittal": np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0]]),
    "oblique coronal": Rotation.from_euler("xz", (-75, 10), degrees=True).as_matrix(),
    "gantry tilt": np.array([[1, 0, 0], [0, np.cos(0.3), 0], [0, np.sin(0.3), 1]]),
}


def make_ramp(axes, shape_kji=(12, 24, 20)):
    """Return a linear function of LPS on a grid along `axes`, centred at 0, and its affine."""
    steps = axes * (1.5, 2, 4)
    origin = -steps @ (np.array(shape_kji[::-1]) - 1) / 2
    points = np.indices(shape_kji)[::-1].transpose(1, 2, 3, 0) @ steps.T + origin
    return np.rint(2000 + points @ GRADIENT).astype(np.int16), steps, origin


def write_mr(directory, axes):
    values, steps, origin = make_ramp(axes)
    volume = CtImage(Grid.from_origin((0, 0, 0), (1.5, 2, 4), values.shape[::-1]), values)
    attributes = {"Modality": "MR", "SOPClassUID": pydicom.uid.MRImageStorage}
    paths = write_ct_series(directory, volume, attributes=attributes)
    for index, path in enumerate(paths):
        dataset = pydicom.dcmread(path)
        dataset.ImageOrientationPatient = axes.T[:2].ravel().round(8).tolist()
        dataset.ImagePositionPatient = (origin + index * steps[:, 2]).round(6).tolist()
        del dataset.RescaleSlope, dataset.RescaleIntercept, dataset.RescaleType
        dataset.save_as(path)
    return paths


def assert_matches_ramp(image):
    box = image.grid.find_box_between([-6] * 3, [6] * 3)
    grid = image.grid.crop_to_box(box)
    points = grid.to_lps(np.indices(grid.shape_zyx).transpose(1, 2, 3, 0))
    assert points.size > 150
    np.testing.assert_allclose(image.values[box], 2000 + points @ GRADIENT, atol=1.1)


def test_suv_reference_objects(shared_data, tmp_path):
    with tarfile.open(shared_data / "clinical" / "suv-reference.tar.xz") as archive:
        archive.extractall(tmp_path)
    root = tmp_path / "suv-reference"
    with (root / "DRO_list.csv").open(encoding="utf-8-sig") as stream:
        rows = {row["ID"]: row for row in csv.DictReader(stream)}
    directories = sorted((root / "data").iterdir())
    assert len(directories) > 40
    for directory in directories:
        loaded, row = load_image(directory), rows[directory.name]
        if row["SUVmax_expected"] == "ERROR":
            keyword = FAULTY_ATTRIBUTES[directory.name.removeprefix("DRO_error_")]
            assert f": {keyword} (" in loaded.suv_error and loaded.suv_error in loaded.warnings
            assert loaded.image.unit is not Unit.SUV_BODY_WEIGHT and loaded.image.values.any()
            continue
        suv = loaded.image.values[read_image(directory / "mask" / "DRO_mask.nii.gz").values > 0]
        expected = [row[f"SUV{name}_expected"] for name in ("min", "med", "max")]
        assert [f"{each:.2f}" for each in np.percentile(suv, (0, 50, 100))] == expected, row["ID"]


@pytest.mark.parametrize(
    ("attributes", "keyword"),
    [
        ({"PatientWeight": None}, "PatientWeight"),
        ({"CorrectedImage": ["DECY"]}, "CorrectedImage"),
        ({"RescaleSlope": 0}, "RescaleSlope"),
        (dict.fromkeys(("SeriesTime", "AcquisitionTime"), "220000"), "StartTime"),
    ],
)
def test_pet_without_suv_is_loaded_and_names_the_attribute(tmp_path, attributes, keyword):
    loaded = load_image(write_pet(tmp_path / "pet", slice_count=3, **attributes))
    assert keyword in loaded.suv_error and loaded.image.unit is Unit.BECQUEREL_PER_ML


@pytest.mark.parametrize("orientation", AXES)
def test_mr_lies_in_true_patient_coordinates(tmp_path, orientation):
    paths = write_mr(tmp_path / "mr", AXES[orientation])
    loaded = load_image(paths[0])
    assert loaded.image.modality is Modality.MR and not loaded.warnings
    assert_matches_ramp(loaded.image)


def test_missing_oblique_slice_is_interpolated_with_a_warning(tmp_path):
    write_mr(tmp_path / "mr", AXES["oblique"])[5].unlink()
    loaded = load_image(tmp_path / "mr")
    assert "missing" in loaded.warnings[0]
    assert_matches_ramp(loaded.image)


def test_oblique_nifti_lies_in_true_patient_coordinates(tmp_path):
    values, _, origin = make_ramp(AXES["oblique"])
    image = sitk.GetImageFromArray(values)
    image.SetSpacing((1.5, 2, 4))
    image.SetOrigin(origin.tolist())
    image.SetDirection(AXES["oblique"].ravel().tolist())
    sitk.WriteImage(image, tmp_path / "mr.nii.gz")
    loaded = load_image(tmp_path / "mr.nii.gz")
    assert loaded.image.modality is Modality.OTHER and not loaded.warnings
    assert_matches_ramp(loaded.image)


def test_truncated_slice_is_named(tmp_path):
    path = write_mr(tmp_path / "mr", AXES["oblique"])[3]
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"{path.name}.*truncated"):
        load_image(tmp_path / "mr")


def test_several_series_need_a_choice(tmp_path):
    write_mr(tmp_path / "mr", AXES["oblique"])
    pet = load_image(write_pet(tmp_path / "pet", slice_count=3))
    with pytest.raises(InputError, match=f"(?s)--moving-series.*{pet.series_uid}"):
        load_image(tmp_path, series_option="--moving-series")
    assert load_image(tmp_path, pet.series_uid).sha256 == pet.sha256


@pytest.mark.parametrize(
    ("actual", "keyword"),
    [
        (Patient("DOE^J", " a1", "", "O"), None),
        (Patient("Doe^Jane", "A2", "19600101", "F"), "PatientID"),
        (Patient("Doe^Jane", "", "19600101", "F"), "PatientID"),
        (Patient("Doe^Jane", "A1", "19610101", "F"), "PatientBirthDate"),
        (Patient("Doe^Jane", "A1", "19600101", "M"), "PatientSex"),
    ],
)
def test_patient_identity(tmp_path, actual, keyword):
    loaded = replace(load_image(write_pet(tmp_path / "pet", slice_count=3)), patient=actual)
    expected = Patient("Doe^Jane", "A1", "19600101", "F")
    if keyword is None:
        assert check_same_patient(expected, loaded) is None
    else:
        with pytest.raises(InputError, match=keyword):
            check_same_patient(expected, loaded)
