import numpy as np
import pytest
import SimpleITK as sitk

from lymphplanner.errors import InputError
from lymphplanner.imaging.image_files import read_image, write_image


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "RPI", "ASL"])
def test_any_orientation_reads_to_lps_and_round_trips(tmp_path, orientation):
    image = sitk.Image(6, 7, 8, sitk.sitkInt16)
    image.SetSpacing((1, 2, 3))
    image.SetOrigin((-3, 10, 100))
    image[5, 1, 2] = 500
    stored = sitk.DICOMOrient(image, orientation)
    sitk.WriteImage(stored, tmp_path / "in.nii.gz")

    read = read_image(tmp_path / "in.nii.gz")
    np.testing.assert_allclose(read.grid.to_lps(np.argwhere(read.values)), [(2, 12, 106)])
    write_image(tmp_path / "out.nii.gz", read.replace_values(read.values))
    reloaded = sitk.ReadImage(tmp_path / "out.nii.gz")
    assert reloaded.GetDirection() == pytest.approx(stored.GetDirection())
    assert reloaded.GetOrigin() == pytest.approx(stored.GetOrigin())
    np.testing.assert_array_equal(sitk.GetArrayFromImage(reloaded), sitk.GetArrayFromImage(stored))


@pytest.mark.parametrize("name", ["cut.nii.gz", "cut.nii", "cut.nrrd"])
def test_truncated_image_is_rejected(tmp_path, name):
    noise = np.random.default_rng(0).integers(-1000, 1000, (20, 30, 30), dtype=np.int16)
    path = tmp_path / name
    sitk.WriteImage(sitk.GetImageFromArray(noise), path)
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(InputError, match=name):
        read_image(path)
