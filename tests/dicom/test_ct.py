import shutil

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.discovery import find_series
from lymphplanner.dicom.thumbnails import render_thumbnail
from lymphplanner.errors import CancelledError, InputError
from tests.support.dicom import edit_dicom_file, make_noise_ct, run_tool, write_enhanced_copy


def assert_images_equal(ct, volume):
    assert ct.volume.grid == volume.grid
    assert np.array_equal(ct.volume.hu, volume.hu)


def test_image_position_is_first_pixel_centre_and_row_spacing_is_first(ct_directory, ct_files):
    for z_mm, path in enumerate(ct_files):
        edit_dicom_file(path, ImagePositionPatient=[10, 20, z_mm], PixelSpacing=[3, 0.5])
    assert open_ct(ct_directory).volume.grid.to_lps((0, 1, 1)).tolist() == [10.5, 23, 0]


def test_missing_slice_reports_gap_and_preserves_positions(ct_directory, ct_files, ct_image):
    ct_files[2].unlink()
    ct = open_ct(ct_directory)
    assert ct.volume.grid.slice_positions_mm == (-4, -2, 2, 4, 6)
    assert np.array_equal(ct.volume.hu, np.delete(ct_image.hu, 2, axis=0))
    assert ct.gaps_z_mm == ((-2, 2),) and "missing" in ct.warnings[0]


@pytest.mark.parametrize(
    ("planes", "warning"),
    [
        ([*range(10), *range(12, 30, 3)], "unevenly spaced, 1 to 3 mm"),
        (np.round(np.arange(12) * 1.25, 1), None),
    ],
)
def test_spacing_change_and_rounding_are_not_gaps(ct_directory, planes, warning):
    volume = make_noise_ct(planes)
    write_ct_series(ct_directory, volume)
    ct = open_ct(ct_directory)
    assert_images_equal(ct, volume)
    assert ct.gaps_z_mm == ()
    assert warning in ct.warnings[0] if warning else ct.warnings == ()


def test_slice_order_and_spacing_depend_only_on_image_position(ct_directory, ct_files, ct_image):
    for path, number in zip(ct_files, (3, 1, 6, 2, 5, 4), strict=True):
        edit_dicom_file(
            path, InstanceNumber=number, SliceThickness=9, SpacingBetweenSlices=-5, SliceLocation=0
        )
        path.rename(ct_directory / f"{number}.dcm")
    assert_images_equal(open_ct(ct_directory), ct_image)


def test_gantry_tilt_is_detected_from_orientation(ct_directory, ct_files):
    for path in ct_files:
        edit_dicom_file(path, ImageOrientationPatient=[1, 0, 0, 0, 0.99939, -0.0349])
    with pytest.raises(InputError, match="tilted or rotated by 2 degrees"):
        open_ct(ct_directory)


def test_sheared_stack_is_rejected(ct_directory, ct_files):
    for k, path in enumerate(ct_files):
        edit_dicom_file(path, ImagePositionPatient=[0, 0.5 * k, 2 * k])
    with pytest.raises(InputError, match="shifted sideways"):
        open_ct(ct_directory)


def test_rounded_direction_cosines_are_accepted_as_axial(ct_directory, ct_files, ct_image):
    for path in ct_files:
        edit_dicom_file(path, ImageOrientationPatient=[1, 1e-7, 0, 0, 0.999999, 1e-5])
    assert np.array_equal(open_ct(ct_directory).volume.hu, ct_image.hu)


def test_duplicate_files_are_deduplicated(ct_directory, ct_files, ct_image):
    shutil.copytree(ct_directory, ct_directory / "copy")
    assert_images_equal(open_ct(ct_directory), ct_image)


def test_duplicate_sop_instance_uids_load_but_block_export(ct_directory, ct_files, ct_image):
    for path in ct_files:
        edit_dicom_file(path, SOPInstanceUID="1.2.3")
    ct = open_ct(ct_directory)
    assert_images_equal(ct, ct_image)
    assert "unique SOPInstanceUIDs" in ct.export_error_message


@pytest.mark.parametrize("shift_mm", [0, 1])
def test_overlapping_acquisitions_are_split(ct_directory, ct_image, shift_mm):
    later = make_noise_ct(ct_image.grid.z_mm + shift_mm, seed=1)
    for number, phase in enumerate((ct_image, later), start=1):
        same = {"SeriesInstanceUID": "1.2.3", "AcquisitionNumber": number}
        write_ct_series(ct_directory / str(number), phase, attributes=same)
    with pytest.raises(InputError, match="2 CT series"):
        open_ct(ct_directory, "1.2.3")
    assert_images_equal(open_ct(ct_directory, "1.2.3#2"), later)


def test_consecutive_acquisitions_are_merged(ct_directory, ct_files, ct_image):
    for k, path in enumerate(ct_files):
        edit_dicom_file(path, AcquisitionNumber=k // 2)
    assert_images_equal(open_ct(ct_directory), ct_image)


def test_duplicate_slice_position_is_rejected(ct_directory, ct_files):
    edit_dicom_file(ct_files[0], to=ct_directory / "again", SOPInstanceUID="1.2.3")
    with pytest.raises(InputError, match="same position"):
        open_ct(ct_directory)


@pytest.mark.parametrize(
    "odd",
    [
        {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]},
        {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]},
        {"SOPClassUID": uid.SecondaryCaptureImageStorage},
        {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"], "Rows": 40, "Columns": 32},
    ],
)
def test_localiser_or_screenshot_is_excluded_with_warning(ct_directory, ct_files, ct_image, odd):
    edit_dicom_file(
        ct_files[0],
        to=ct_directory / "odd",
        SOPInstanceUID="1.2",
        ImagePositionPatient=[0, 0, 9],
        **odd,
    )
    ct = open_ct(ct_directory)
    assert_images_equal(ct, ct_image)
    assert "Left out" in ct.warnings[0] and "odd" in ct.warnings[0]


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ({"Rows": 40, "Columns": 32}, "another matrix"),
        ({"PixelSpacing": [2, 2]}, "another pixel size"),
        ({"PatientID": "other"}, "another patient"),
        ({"FrameOfReferenceUID": "1.2"}, "another frame of reference"),
        ({"ImagePositionPatient": None}, "lacks a valid position"),
        ({"RescaleIntercept": None}, "another set of rescale attributes"),
        ({"RescaleSlope": 0}, "rescale is not valid"),
        ({"PixelData": None}, "truncated"),
        ({"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7}, "do not match"),
    ],
)
def test_inconsistent_slice_raises_error_with_its_path(ct_directory, ct_files, odd, cause):
    edit_dicom_file(ct_files[-1], **odd)
    with pytest.raises(InputError, match=cause) as caught:
        open_ct(ct_directory)
    assert caught.value.path == ct_files[-1]


@pytest.mark.parametrize("compress_pixels", [False, True])
def test_enhanced_frames_are_sorted_and_rescaled_per_frame(
    tmp_path, ct_files, ct_image, compress_pixels
):
    path = write_enhanced_copy(ct_files, tmp_path / "enhanced" / "ct", [3, 0, 5, 1, 4, 2])
    if compress_pixels:
        run_tool("dcmcjpeg", "+fs", "1", "-ot", path, path)
    ct = open_ct(path.parent)
    assert_images_equal(ct, ct_image)
    assert [reference.frame_number for reference in ct.slices] == [2, 4, 6, 1, 5, 3]


@pytest.mark.parametrize(
    "command",
    [
        "dcmconv +ti",
        "dcmconv +tb",
        "dcmconv +td",
        "dcmcrle",
        "dcmcjpeg",
        "dcmcjpeg +el +fs 1",
        "dcmcjpls",
    ],
)
def test_dcmtk_transcoded_series_decodes_identically(ct_directory, ct_files, ct_image, command):
    for path in ct_files:
        run_tool(*command.split(), path, path)
    ct = open_ct(ct_directory)
    assert_images_equal(ct, ct_image)
    assert ct.warnings == ()


def test_unsupported_transfer_syntax_is_named_in_error(ct_directory, ct_files):
    def set_video_syntax(dataset):
        dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML
        dataset.PixelData = encapsulate([b"abcd"])

    edit_dicom_file(ct_files[0], set_video_syntax)
    with pytest.raises(InputError, match="not supported: MPEG2"):
        open_ct(ct_directory)


def test_unsigned_jpeg_2000_uses_pixel_representation(ct_directory, ct_files, ct_image):
    def compress_pixels(dataset):
        thirteen_bits = dataset.pixel_array.view(np.uint16) & 0x1FFF
        stream = imagecodecs.jpeg2k_encode(thirteen_bits, codecformat="j2k", bitspersample=13)
        dataset.PixelData = encapsulate([stream])
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless

    for path in ct_files:
        edit_dicom_file(path, compress_pixels)
    assert_images_equal(open_ct(ct_directory), ct_image)


@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.JPEG2000Lossless])
def test_signed_jpeg_2000_and_htj2k_decode_identically(ct_directory, ct_files, ct_image, syntax):
    def compress_pixels(dataset):
        encode = (
            imagecodecs.htj2k_encode if syntax == uid.HTJ2KLossless else imagecodecs.jpeg2k_encode
        )
        dataset.PixelData = encapsulate([encode(dataset.pixel_array, reversible=True)])
        dataset.file_meta.TransferSyntaxUID = syntax

    edit_dicom_file(ct_files[0], compress_pixels)
    assert_images_equal(open_ct(ct_directory), ct_image)


def test_unused_high_bits_are_ignored(ct_directory, ct_files, ct_image):
    for path, hu in zip(ct_files, ct_image.hu, strict=True):
        stored = (hu + 1024).astype(np.uint16) | 0x8000
        layout = {"BitsStored": 12, "HighBit": 11, "PixelRepresentation": 0}
        edit_dicom_file(path, PixelData=stored.tobytes(), RescaleIntercept=-1024, **layout)
    assert_images_equal(open_ct(ct_directory), ct_image)


def test_values_with_an_offset_are_rejected(ct_directory, ct_files):
    for path in ct_files:
        edit_dicom_file(path, RescaleIntercept=1024)
    with pytest.raises(InputError, match=r"not Hounsfield units.*RescaleIntercept=1024"):
        open_ct(ct_directory)


def test_rescale_is_per_slice_and_clips_without_overflow(ct_directory, ct_files, ct_image):
    edit_dicom_file(ct_files[1], RescaleSlope=0.25, RescaleIntercept=10.1)
    edit_dicom_file(ct_files[2], RescaleSlope=40)
    hu = open_ct(ct_directory).volume.hu
    assert np.array_equal(hu[0], ct_image.hu[0])
    assert np.array_equal(hu[1], np.rint(ct_image.hu[1] * 0.25 + 10.1))
    assert np.array_equal(hu[2], np.clip(ct_image.hu[2] * 40.0, -1024, 32767))


@pytest.mark.parametrize(
    ("value", "declared"), [(-2000, -2000), (-3024, -32768), (0, 0), (4095, 4095)]
)
def test_pixel_padding_becomes_air_only_when_connected_to_border(
    ct_directory, ct_files, value, declared
):
    stored = np.full((32, 40), value, np.int16)
    stored[4:-4, 4:-4] = 40
    stored[16, 20] = 0
    edit_dicom_file(
        ct_files[0],
        lambda d: d.add_new("PixelPaddingValue", "SS", declared),
        PixelData=stored.tobytes(),
    )
    hu = open_ct(ct_directory).volume.hu[0]
    assert -1024 <= hu[:4].min() <= hu[:4].max() <= -1000
    assert np.array_equal(hu[4:-4, 4:-4], stored[4:-4, 4:-4])


@pytest.mark.parametrize("implicit", [False, True])
def test_files_without_preamble_or_meta_header_load(ct_directory, ct_files, ct_image, implicit):
    for path in ct_files:
        run_tool("dcmconv", "-F", "+ti" if implicit else "+te", path, path)
    assert b"DICM" not in ct_files[0].read_bytes()[:200]
    assert_images_equal(open_ct(ct_directory), ct_image)


@pytest.mark.parametrize("syntax", ["+te", "+ti", "+td"])
def test_long_header_with_undefined_length_private_sequences_loads(
    ct_directory, ct_files, ct_image, syntax
):
    def add_private_sequence(dataset):
        inner = pydicom.Dataset()
        inner.Rows, inner.EncapsulatedDocument = 7, np.random.default_rng(0).bytes(200_000)
        dataset.private_block(0x0009, "Vendor", create=True).add_new(1, "SQ", [inner])

    run_tool(
        "dcmconv", "-e", syntax, edit_dicom_file(ct_files[0], add_private_sequence), ct_files[0]
    )
    assert_images_equal(open_ct(ct_directory), ct_image)


def test_thumbnail_keeps_aspect_ratio_and_radiological_orientation(ct_directory, ct_image):
    ct_image.hu[:] = 40
    ct_image.hu[:, :16, 20:] = 1000
    write_ct_series(ct_directory, ct_image, position="HFP")
    preview = render_thumbnail(find_series(ct_directory).series[0], 64)
    assert np.count_nonzero(preview) == 64 * 50
    assert preview[10, 50] == 255 > max(preview[10, 14], preview[50, 50])


def test_progress_callback_cancels_reading(ct_directory, ct_files):
    def cancel_halfway(fraction, step):
        if fraction > 0.5:
            raise CancelledError

    with pytest.raises(CancelledError):
        open_ct(ct_directory, progress=cancel_halfway)
