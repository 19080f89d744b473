import numpy as np
import pytest

from lymphplanner.dicom.inspection import inspect_path
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from tests.support.dicom import make_contour, make_square, write_pydicom_structure_set

OUTER = make_square(10, 0)
CROSSING = make_square(10, 0, centre=(10.6, 9.7))
HOLE = make_square(2.5, 0, centre=(-4.4, -5.3))


@pytest.fixture
def read_outlines(ct_directory, ct_series):
    def read_as_mask(*outlines, geometry="CLOSED_PLANAR"):
        contours = [make_contour(points, geometry) for points in outlines]
        path = write_pydicom_structure_set(ct_directory / "RS", ct_series, {"A": contours})
        structure_set = read_rtstruct(path, ct_series)
        return structure_set.rois[0].mask.to_array(), " ".join(structure_set.warnings)

    return read_as_mask


def test_crossing_outlines_are_joined_and_a_nested_one_stays_a_hole(read_outlines, ct_directory):
    outer, crossing, hole = (read_outlines(points)[0] for points in (OUTER, CROSSING, HOLE))
    voxels, warnings = read_outlines(HOLE, OUTER, CROSSING)
    assert np.array_equal(voxels, (outer | crossing) & ~hole)
    assert "overlap at z = 0.0 mm, and were joined" in warnings
    [roi] = inspect_path(ct_directory)["structure_sets"][0]["rois"]
    assert roi["volume_cc"] == pytest.approx((400 + 400 - 100 - 25) * 2 / 1000, rel=0.005)
    assert "were joined" in roi["notes"][0]


def test_xor_outlines_keep_their_meaning(read_outlines):
    outer, crossing = (read_outlines(points)[0] for points in (OUTER, CROSSING))
    voxels, warnings = read_outlines(OUTER, CROSSING, geometry="CLOSEDPLANAR_XOR")
    assert np.array_equal(voxels, outer ^ crossing)
    assert not warnings


def test_outline_repeated_from_another_vertex_does_not_cancel(read_outlines):
    voxels, _ = read_outlines(OUTER, np.roll(OUTER[::-1], 1, axis=0), HOLE)
    assert np.array_equal(voxels, read_outlines(OUTER, HOLE)[0])


def test_touching_outlines_and_holes_give_no_warning(read_outlines):
    touching_hole = make_square(2.5, 0, centre=(-6.9, -0.3))
    voxels, warnings = read_outlines(OUTER, touching_hole, make_square(2, 0, centre=(12.6, 0)))
    assert not (voxels & read_outlines(touching_hole)[0]).any()
    assert not warnings


def test_outline_that_loops_over_itself_is_reported(read_outlines):
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False) + 0.01
    radii = 4 + 10 * np.cos(angles)
    limacon = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), 0 * angles])
    assert "loops over itself at z = 0.0 mm" in read_outlines(limacon)[1]
