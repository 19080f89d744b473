"""NIfTI and NRRD files whose geometry or values could be misread."""

import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.loaded_ct import load_ct
from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.hounsfield import check_hounsfield_units
from lymphplanner.imaging.image import Image
from lymphplanner.imaging.image_files import read_ct_image, read_image, write_image
from lymphplanner.imaging.label_maps import read_label_map, read_segments
from lymphplanner.locations import get_resource_path
from tests.support.dicom import edit_dicom_file
from tests.support.image_files import make_affine, write_nifti, write_nrrd

MARKER_LPS = (10 - 2 * 5, -20 - 3 * 1, 30 + 4 * 2)


@pytest.fixture
def marker_xyz():
    values = np.zeros((6, 7, 8), np.int16)
    values[5, 1, 2] = 500
    return values


@pytest.fixture(scope="module")
def neck():
    return read_ct_image(get_resource_path("resources", "demo-neck.nrrd"))


def find_marker_lps(image):
    return image.grid.to_lps(np.argwhere(image.values)[0])


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("transforms", [("sform",), ("qform",), ("sform", "qform")])
def test_either_nifti_transform_gives_the_same_position(tmp_path, marker_xyz, kind, transforms):
    path = write_nifti(
        tmp_path / "a.nii", marker_xyz, kind=kind, **dict.fromkeys(transforms, make_affine())
    )
    image = read_image(path)
    assert find_marker_lps(image) == pytest.approx(MARKER_LPS)
    assert image.warnings == ()


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        (
            {"sform": make_affine(), "qform": make_affine(spacing=(-2, 3, 4))},
            r"sform \(axes RAS.*qform \(axes LAS",
        ),
        (
            {"sform": make_affine(), "qform": make_affine(origin=(0, 0, 0))},
            "origin -10, 20, 30.*origin 0, 0, 0",
        ),
        ({}, r"no orientation \(sform_code=0, qform_code=0\)"),
        ({"sform": make_affine(shear_rad=0.1)}, "sheared by 5.7 degrees"),
        ({"sform": make_affine(shear_rad=0.1), "qform": make_affine()}, "sheared by 5.7 degrees"),
        ({"sform": make_affine(spacing=(2, 3, 400))}, "voxel size is 2 x 3 x 400 mm"),
        ({"sform": make_affine(rotation_degrees=44)}, "oblique by 44 degrees"),
    ],
)
def test_nifti_with_uncertain_geometry_is_rejected(tmp_path, marker_xyz, transforms, message):
    path = write_nifti(tmp_path / "a.nii.gz", marker_xyz, **transforms)
    reference = Image(Grid.from_origin((0, 0, 0), (2, 3, 4), (6, 7, 8)), marker_xyz.T)
    for read in (read_image, load_ct, lambda path: read_label_map(path, reference)):
        with pytest.raises(InputError, match=rf"a\.nii\.gz: .*{message}"):
            read(path)


@pytest.mark.parametrize("seed", range(12))
def test_output_keeps_the_sform_and_the_voxel_order(tmp_path, seed):
    random = np.random.default_rng(seed)
    affine = make_affine(shear_rad=0.0002, rotation_degrees=10 * (seed % 2))
    affine[:, :3] = affine[:, random.permutation(3)] * random.choice([-1, 1], 3)
    values = random.integers(0, 99, (4, 5, 6), np.int16)
    path = write_nifti(tmp_path / "in.nii.gz", values, sform=affine)
    image = read_image(path)
    assert any("oblique by 10" in warning for warning in image.warnings) == bool(seed % 2)
    write_image(tmp_path / "out.nii.gz", image.replace_values(image.values))
    source, output = nibabel.load(path), nibabel.load(tmp_path / "out.nii.gz")
    np.testing.assert_allclose(output.get_sform(), source.get_sform(), atol=1e-6)
    assert (output.header["sform_code"], output.header["qform_code"]) == (2, 0)
    np.testing.assert_array_equal(output.dataobj, values)


def test_nifti_units_scaling_byte_order_and_single_time_point(tmp_path, marker_xyz):
    metres = np.diag([0.001, 0.001, 0.001, 1]) @ make_affine()
    header = nibabel.Nifti1Header(endianness=">")
    header.set_data_shape((6, 7, 8, 1))
    header.set_data_dtype(">i2")
    header.set_qform(metres, 1)
    header.set_xyzt_units("meter")
    header.set_slope_inter(2, -1024)
    header.set_data_offset(352)
    data = header.binaryblock + bytes(4) + (marker_xyz + 512).astype(">i2").tobytes("F")
    (tmp_path / "a.nii").write_bytes(gzip.compress(data))
    image = read_image(tmp_path / "a.nii")
    assert find_marker_lps(image) == pytest.approx(MARKER_LPS, abs=1e-4)
    assert image.values.max() == 1000


def test_time_series_is_rejected(tmp_path, marker_xyz):
    path = write_nifti(tmp_path / "a.nii", np.stack([marker_xyz] * 2, -1), sform=make_affine())
    with pytest.raises(InputError, match="dim is 6 x 7 x 8 x 2"):
        read_image(path)


def test_default_geometry_gives_a_warning(tmp_path, marker_xyz):
    path = write_nifti(tmp_path / "a.nii", marker_xyz - 1000, sform=np.eye(4))
    assert "Check its sides" in load_ct(path).warnings[0]


@pytest.mark.parametrize(
    ("space", "signs"),
    [("left-posterior-superior", (-1, -1)), ("RAS", (1, 1)), ("left-anterior-superior", (-1, 1))],
)
def test_each_anatomical_nrrd_space_gives_the_same_position(tmp_path, marker_xyz, space, signs):
    x, y = signs
    path = write_nrrd(
        tmp_path / "a.nrrd",
        marker_xyz,
        f"space: {space}",
        f"space directions: ({2 * x},0,0) (0,{3 * y},0) (0,0,4)",
        f"space origin: ({-10 * x},{20 * y},30)",
    )
    assert find_marker_lps(read_image(path)) == pytest.approx(MARKER_LPS)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (["spacings: 2 3 4"], "no field `space`"),
        (["space dimension: 3", "space directions: (2,0,0) (0,3,0) (0,0,4)"], "no field `space`"),
        (["space: scanner-xyz", "space directions: (2,0,0) (0,3,0) (0,0,4)"], "'scanner-xyz'"),
        (["space: LPS", "spacings: 2 3 4"], "no `space directions`"),
        (["space: LPS", "space directions: (2,0,0) (0,3,0) (0,1,4)"], "sheared by 14 degrees"),
        (
            ["space: LPS", "space directions: (2,0,0) (0,3,0) (0,0,4)", 'space units: "m" "m" "m"'],
            'space units is "m"',
        ),
    ],
)
def test_nrrd_with_uncertain_geometry_is_rejected(tmp_path, marker_xyz, fields, message):
    with pytest.raises(InputError, match=message):
        read_image(write_nrrd(tmp_path / "a.nrrd", marker_xyz, *fields))


def test_metaimage_is_rejected_by_name(tmp_path):
    sitk.WriteImage(sitk.Image(4, 4, 4, sitk.sitkInt16), tmp_path / "a.mha")
    with pytest.raises(InputError, match="not read: MetaImage"):
        load_ct(tmp_path / "a.mha")


def test_cropped_mask_of_an_oblique_image_is_aligned(tmp_path):
    rotation = Rotation.from_euler("x", 12, degrees=True).as_matrix()
    image = sitk.Image(20, 20, 20, sitk.sitkUInt8)
    image.SetDirection(rotation.ravel())
    image[9, 12, 15] = 1
    sitk.WriteImage(image, tmp_path / "ct.nrrd")
    sitk.WriteImage(image[5:, 10:, 14:], tmp_path / "mask.nrrd")
    [segment] = read_segments(tmp_path / "mask.nrrd", read_image(tmp_path / "ct.nrrd"), 5)
    assert np.argwhere(segment.mask.to_array()).tolist() == [[15, 12, 9]]


def add_offset_and_padding(hu):
    y, x = np.ogrid[-1 : 1 : hu.shape[1] * 1j, -1 : 1 : hu.shape[2] * 1j]
    return np.where(x**2 + y**2 > 1, -2000, hu + 1024)


@pytest.mark.parametrize(
    "convert",
    [
        *(lambda hu, offset=offset: hu + offset for offset in (1024, 1000, 500, 32768, -1024)),
        *(lambda hu, w=window: hu.clip(*w) for window in ((-160, 240), (-500, 1300), (0, 80))),
        lambda hu: hu * 10,
        lambda hu: hu / 1000,
        lambda hu: (hu - hu.mean()) / hu.std(),
        lambda hu: np.rint((hu.clip(-160, 240) + 160) * 255 / 400),
        add_offset_and_padding,
    ],
)
def test_converted_values_are_rejected_for_a_ct_only(tmp_path, neck, convert):
    write_image(tmp_path / "a.nii", neck.replace_values(convert(neck.hu.astype(np.float32))))
    assert read_image(tmp_path / "a.nii").warnings == ()
    with pytest.raises(InputError, match=r"a\.nii: The values are not Hounsfield units"):
        load_ct(tmp_path / "a.nii")


def test_dicom_without_rescale_gets_the_same_check(tmp_path, neck):
    for path in write_ct_series(tmp_path / "ct", neck.crop_to_box(np.s_[40:44, :, :])):
        edit_dicom_file(
            path,
            lambda d: d.update({"PixelData": (d.pixel_array - d.pixel_array.min()).tobytes()}),
            RescaleIntercept=None,
            RescaleSlope=None,
        )
    with pytest.raises(InputError, match=r"not Hounsfield units.*RescaleIntercept=None"):
        open_ct(tmp_path / "ct")


def test_ct_patches_and_noise_free_phantoms_pass(neck):
    assert neck.warnings == ()
    centres = np.argwhere((neck.hu > 20) & (neck.hu < 80))
    for centre in np.random.default_rng(0).choice(centres, 30):
        box = tuple(slice(max(index - 8, 0), index + 8) for index in centre)
        assert len(check_hounsfield_units(neck.crop_to_box(box))) <= 1
    blurred = ndimage.gaussian_filter(np.pad(np.full((20,) * 3, 60.0), 10, constant_values=-100), 1)
    grid = Grid.from_centre((0, 0, 0), (1, 1, 1), (40, 40, 40))
    assert check_hounsfield_units(Image(grid, np.rint(blurred))) == []


def test_nan_is_read_as_air_with_a_warning(tmp_path, neck):
    write_image(tmp_path / "a.nii", neck.replace_values(np.where(neck.hu < -990, np.nan, neck.hu)))
    ct = load_ct(tmp_path / "a.nii")
    assert ct.warnings == ("Some values are NaN or infinite. They are read as air.",)
    assert (ct.volume.hu[neck.hu < -990] == -1000).all()
