import numpy as np
import pytest
from pydicom import uid
from scipy.spatial.transform import Rotation

from lymphplanner.dicom import limits
from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.inspection import inspect_path
from lymphplanner.dicom.roi import RoiKind
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.errors import InputError
from tests.support.dicom import (
    edit_dicom_file,
    make_contour,
    make_item,
    make_noise_ct,
    make_square,
    write_pydicom_structure_set,
)


@pytest.fixture
def write_rois(tmp_path, ct_series):
    return lambda **rois: write_pydicom_structure_set(tmp_path / "RS", ct_series, rois)


@pytest.fixture
def two_roi_file(write_rois):
    return write_rois(A=[make_contour(make_square(5, 0))], B=[make_contour(make_square(9, 2))])


def make_square_voxels(grid, half_mm, planes_z_mm):
    z, y, x = np.ix_(grid.z_mm, grid.y_mm, grid.x_mm)
    return np.isin(z, planes_z_mm) & (abs(y + 0.3) < half_mm) & (abs(x - 0.6) < half_mm)


def inspect_volumes(path):
    return [roi["volume_cc"] for roi in inspect_path(path)["structure_sets"][0]["rois"]]


def test_hole_encodings_rasterise_identically(write_rois, ct_series):
    def make_hole_encodings(z_mm):
        outer, inner = make_square(12, z_mm), make_square(6, z_mm)
        return {
            "nested": [make_contour(outer), make_contour(inner)],
            "opposed": [make_contour(inner[::-1]), make_contour(outer)],
            "xor": [make_contour(one, "CLOSEDPLANAR_XOR") for one in (outer, inner)],
            "keyhole": [make_contour([*outer, outer[0], inner[0], *inner[::-1]])],
            "repeated": [make_contour(outer), make_contour(inner), make_contour(outer)],
        }

    path = write_rois(
        **{name: low + make_hole_encodings(2)[name] for name, low in make_hole_encodings(0).items()}
    )
    ring = make_square_voxels(ct_series.volume.grid, 12, [0, 2]) & ~make_square_voxels(
        ct_series.volume.grid, 6, [0, 2]
    )
    read = read_rtstruct(path, ct_series)
    assert [np.array_equal(roi.mask.to_array(), ring) for roi in read] == [True] * 5
    assert inspect_volumes(path) == pytest.approx([(24**2 - 12**2) * 4 / 1000] * 5)
    assert read.warnings == ()


def test_empty_point_and_open_rois_have_empty_masks(write_rois, ct_series):
    line = make_contour(make_square(5, 0), "OPEN_PLANAR")
    path = write_rois(
        Empty=[],
        Iso=[make_contour([(0, 0, 0)], "POINT")],
        Wire=[line],
        Dot=[make_contour([(0, 0, 0)])],
    )
    read = read_rtstruct(path, ct_series)
    assert [roi.mask.is_empty for roi in read] == [True] * 4
    assert [warning.split(":")[0] for warning in read.warnings] == ["Iso", "Wire", "Dot"]


def test_sequences_are_joined_by_roi_number(two_roi_file, ct_series):
    label = make_item(ReferencedROINumber=10, ROIObservationLabel="A", RTROIInterpretedType="GTV")
    edit_dicom_file(
        two_roi_file,
        lambda dataset: dataset.ROIContourSequence.reverse(),
        RTROIObservationsSequence=[label],
    )
    a, b = read_rtstruct(two_roi_file, ct_series)
    assert (a.name, a.kind, b.name, b.kind) == ("A", RoiKind.OTHER, "B", RoiKind.GTV)
    assert np.array_equal(b.mask.to_array(), make_square_voxels(ct_series.volume.grid, 9, [2]))


def test_missing_series_reference_uses_coordinates_with_warning(two_roi_file, ct_series):
    read = read_rtstruct(
        edit_dicom_file(two_roi_file, ReferencedFrameOfReferenceSequence=None), ct_series
    )
    assert np.array_equal(
        read.rois[0].mask.to_array(), make_square_voxels(ct_series.volume.grid, 5, [0])
    )
    assert "names no images" in read.warnings[0]


def test_contours_from_thicker_slices_fill_intermediate_slices(tmp_path, write_rois, ct_series):
    path = write_rois(A=[make_contour(make_square(5, z_mm)) for z_mm in (0, 2)])
    same_frame = {"FrameOfReferenceUID": ct_series.frame_of_reference_uid}
    write_ct_series(
        tmp_path / "fine", make_noise_ct(np.arange(-9, 15) * 0.4), attributes=same_frame
    )
    fine = open_ct(tmp_path / "fine")
    read, z_mm = read_rtstruct(path, fine), fine.volume.grid.z_mm
    filled = make_square_voxels(fine.volume.grid, 5, z_mm[(z_mm > -1) & (z_mm < 3)])
    assert np.array_equal(read.rois[0].mask.to_array(), filled)
    assert "another image series" in read.warnings[0]


def test_different_frame_of_reference_is_rejected(tmp_path, two_roi_file, ct_image):
    write_ct_series(tmp_path / "other", ct_image)
    with pytest.raises(InputError, match="another scan"):
        read_rtstruct(two_roi_file, open_ct(tmp_path / "other"))


def test_roi_with_different_frame_of_reference_is_omitted(two_roi_file, ct_series):
    edit_dicom_file(
        two_roi_file,
        lambda d: d.StructureSetROISequence[0].update({"ReferencedFrameOfReferenceUID": "1.2"}),
    )
    read = read_rtstruct(two_roi_file, ct_series)
    assert [roi.name for roi in read] == ["B"] and "A was drawn on another" in read.warnings[0]


@pytest.mark.parametrize("other", [{"PatientID": "X"}, {"PatientID": "", "PatientName": "X^Y"}])
def test_different_patient_is_rejected(two_roi_file, ct_series, other):
    with pytest.raises(InputError, match="another patient"):
        read_rtstruct(edit_dicom_file(two_roi_file, **other), ct_series)


def test_patient_name_mismatch_warns_unless_only_formatting_differs(two_roi_file, ct_series):
    assert (
        read_rtstruct(
            edit_dicom_file(two_roi_file, PatientName="TEST^PATIENT^^^"), ct_series
        ).warnings
        == ()
    )
    assert (
        "another name"
        in read_rtstruct(edit_dicom_file(two_roi_file, PatientName="Some^One"), ct_series).warnings[
            0
        ]
    )


def test_contours_outside_grid_are_clipped(write_rois, ct_series):
    path = write_rois(
        Couch=[make_contour(make_square(400, 0))],
        Long=[make_contour(make_square(5, z_mm)) for z_mm in (4, 8, 10)],
        Far=[make_contour(make_square(5, 50))],
    )
    read, grid = read_rtstruct(path, ct_series), ct_series.volume.grid
    assert np.array_equal(read.rois[0].mask.to_array(), make_square_voxels(grid, 400, [0]))
    assert np.array_equal(read.rois[1].mask.to_array(), make_square_voxels(grid, 5, [4]))
    assert read.rois[2].mask.is_empty
    assert sum("beyond the CT" in warning for warning in read.warnings) == 3


def test_rounded_positions_match_slices_and_others_warn(write_rois, ct_series):
    path = write_rois(
        Near=[make_contour(make_square(5, 2.05))],
        Off=[make_contour(make_square(5, z)) for z in (-1.4, 0.6)],
    )
    read, grid = read_rtstruct(path, ct_series), ct_series.volume.grid
    assert np.array_equal(read.rois[0].mask.to_array(), make_square_voxels(grid, 5, [2]))
    assert np.array_equal(read.rois[1].mask.to_array(), make_square_voxels(grid, 5, [-2, 0]))
    assert [warning[:22] for warning in read.warnings] == ["Off: 2 of its planes l"]


def test_oblique_contours_are_extruded_along_their_normal(tmp_path, ct_directory):
    write_ct_series(ct_directory, make_noise_ct(range(-20, 20)))
    ct, rotation = open_ct(ct_directory), Rotation.from_euler("xy", (25, -10), degrees=True)
    box = [
        make_contour(rotation.apply(make_square(10, depth, centre=(2, 0))))
        for depth in range(-6, 7, 3)
    ]
    path = write_pydicom_structure_set(tmp_path / "RS", ct, {"Box": box})
    grid = ct.volume.grid
    centres = rotation.inv().apply(grid.to_lps(np.argwhere(np.ones(grid.shape_zyx))))
    expected_voxels = (abs(centres - (2, 0, 0)) < (10, 10, 7.5)).all(axis=1).reshape(grid.shape_zyx)
    read = read_rtstruct(path, ct)
    assert np.sum(read.rois[0].mask.to_array() ^ expected_voxels) < 0.04 * expected_voxels.sum()
    assert "oblique" in read.warnings[0]
    assert inspect_volumes(path) == pytest.approx([20 * 20 * 15 / 1000], rel=1e-3)


def test_volume_is_area_times_slab_thickness_excluding_gaps(write_rois):
    def make_contours(*positions_mm):
        return [make_contour(make_square(5, z_mm)) for z_mm in positions_mm]

    path = write_rois(
        Body=make_contours(*range(0, 30, 3)),
        Two=make_contours(3, 15),
        One=make_contours(60),
        Fine=make_contours(4, 5, 6, 7),
    )
    edit_dicom_file(
        path, lambda dataset: dataset.StructureSetROISequence[0].update({"ROIVolume": 999})
    )
    assert inspect_volumes(path) == pytest.approx([3.0, 0.6, 0.3, 0.4])
    assert inspect_volumes(write_rois(Alone=make_contours(0))) == [None]


@pytest.mark.filterwarnings("ignore:The value for the data element")
def test_oversized_explicit_vr_contour_is_read_from_un_bytes(tmp_path, ct_series):
    angle = np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    circle = np.column_stack([11 * np.cos(angle), 11 * np.sin(angle), 0 * angle])
    path = write_pydicom_structure_set(
        tmp_path / "RS", ct_series, {"A": [make_contour(circle)]}, uid.ExplicitVRLittleEndian
    )
    assert b"\x06\x30\x50\x00UN" in path.read_bytes()
    disc = np.hypot(ct_series.volume.grid.x_mm, ct_series.volume.grid.y_mm[:, None]) < 11
    assert np.array_equal(read_rtstruct(path, ct_series).rois[0].mask.to_array()[2], disc)


def test_contour_point_count_mismatch_raises_error(two_roi_file, ct_series):
    edit_dicom_file(
        two_roi_file,
        lambda d: d.ROIContourSequence[1].ContourSequence[0].update({"NumberOfContourPoints": 9}),
    )
    with pytest.raises(InputError, match=r"'B'.*12 values, and NumberOfContourPoints is 9"):
        read_rtstruct(two_roi_file, ct_series)


def test_ct_slice_is_rejected_as_structure_set(ct_files, ct_series):
    with pytest.raises(InputError, match="not an RT structure set"):
        read_rtstruct(ct_files[0], ct_series)


@pytest.mark.parametrize(
    "limit", ["MAX_ROIS", "MAX_CONTOURS", "MAX_POINTS", "MAX_RTSTRUCT_BYTES", "MAX_MASK_VOXELS"]
)
def test_limits_are_enforced(two_roi_file, ct_series, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(InputError, match=r"(more|larger) than"):
        read_rtstruct(two_roi_file, ct_series)
