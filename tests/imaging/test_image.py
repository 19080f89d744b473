import numpy as np
import pytest

from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Image, Modality, Unit

GRID = Grid.from_origin((0, 0, 0), (1, 2, 3), (4, 3, 2))


def test_cropping_keeps_float_values_modality_unit_and_frame_of_reference():
    suv = np.linspace(0, 11.5, 24, dtype=np.float32).reshape(GRID.shape_zyx)
    pet = Image(GRID, suv, Modality.PET, Unit.SUV_BODY_WEIGHT, "1.2.3")
    cropped = pet.crop_to_box((slice(1, 2), slice(2, 3), slice(3, 4)))
    assert cropped.values.tolist() == [[[11.5]]]
    assert cropped.grid.to_lps((0, 0, 0)).tolist() == [3, 4, 3]
    assert (cropped.modality, cropped.unit) == (Modality.PET, Unit.SUV_BODY_WEIGHT)
    assert cropped.shares_frame_of_reference(pet)


@pytest.mark.parametrize("uids", [("", ""), ("1.2", ""), ("1.2", "1.3")])
def test_unknown_or_different_frames_of_reference_are_not_shared(uids):
    first, second = (Image(GRID, np.zeros((2, 3, 4)), frame_of_reference_uid=uid) for uid in uids)
    assert not first.shares_frame_of_reference(second)


def test_conversion_to_ct_rounds_and_clips_to_int16():
    values = np.resize([-3000, 40.6, np.nan, 1e6], GRID.shape_zyx)
    ct = CtImage.from_image(Image(GRID, values))
    assert ct.hu[0, 0].tolist() == [-1024, 41, -1000, 32767]
    assert (ct.hu.dtype, ct.modality, ct.unit) == (np.int16, Modality.CT, Unit.HU)


def test_shape_mismatch_is_rejected():
    with pytest.raises(ValueError, match=r"values.shape is \(4, 3, 2\)"):
        Image(GRID, np.zeros((4, 3, 2)))
