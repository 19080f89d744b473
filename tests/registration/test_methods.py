"""Rigid and deformable registration against known motions, and the quality limits."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lymphplanner import InputError, open_ct, register_deformable, register_rigid, warp_mask
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Image, Modality
from lymphplanner.imaging.mask import Mask
from lymphplanner.registration.interpolation import compute_voxel_centres, interpolate_array
from lymphplanner.registration.quality import assess_registration
from lymphplanner.registration.transforms import (
    DeformableTransform,
    DisplacementField,
    RigidTransform,
)
from tests.support.rescan import Rescan, make_sphere

IDENTITY = RigidTransform.make_identity()


@pytest.fixture(scope="module")
def ct(demo_directory):
    return open_ct(demo_directory).volume


@pytest.fixture(scope="module")
def moved(ct):
    return Rescan(ct, (10, -7, 8.7), (25, -30, 31), flexion_mm=0, voxel_mm=2.5)


def measure_errors_mm(transform, rescan):
    points = rescan.sample_central_points()
    return np.linalg.norm(transform.transform_points(points) - rescan.map_to_source(points), axis=1)


def convert_contrast(ct, modality):
    if modality is Modality.CT:
        return ct
    if modality is Modality.MR:
        values = np.interp(ct.hu, (-1000, -300, -100, 40, 200, 1000), (0, 20, 900, 350, 200, 30))
    else:
        uptake = np.interp(ct.hu, (-1000, -100, 40, 300), (0, 0.4, 1, 0.6))
        values = ndimage.gaussian_filter(uptake, np.divide(3, ct.grid.spacing_zyx_mm))
    noise = np.random.default_rng(0).normal(1, 0.1, values.shape)
    return Image(ct.grid, (values * noise).astype(np.float32), modality)


@pytest.mark.parametrize(
    ("modality", "tolerance_mm"), [(Modality.CT, 1), (Modality.MR, 3), (Modality.PET, 3)]
)
def test_rigid_recovers_15_degrees_and_50_mm(ct, moved, modality, tolerance_mm):
    result = register_rigid(moved.volume, convert_contrast(ct, modality))
    assert measure_errors_mm(result.transform, moved).max() < tolerance_mm
    assert not result.quality.is_poor


def test_rigid_finds_image_without_initial_overlap(ct):
    rescan = Rescan(ct, shift_mm=(200, -150, 900), flexion_mm=0, voxel_mm=3)
    assert measure_errors_mm(register_rigid(rescan.volume, ct).transform, rescan).max() < 1


def test_deformable_recovers_flexion_without_folding(ct):
    rescan = Rescan(ct, voxel_mm=2.5)
    region = rescan.centre + rescan.shift_mm + np.array([[-70], [70]])
    result = register_deformable(rescan.volume, ct, tuple(region))
    assert measure_errors_mm(result.transform.rigid, rescan).mean() > 2
    assert measure_errors_mm(result.transform, rescan).mean() < 1
    assert result.quality.min_jacobian > 0.3 and not result.quality.is_poor
    sphere = make_sphere(ct.grid, rescan.centre, 25)  # The true deformation preserves volume.
    warped = warp_mask(sphere, result.transform, rescan.grid)
    assert warped.volume_cc == pytest.approx(sphere.volume_cc, rel=0.05)
    points = rescan.sample_central_points()
    returned = result.transform.invert_points(result.transform.transform_points(points))
    assert returned == pytest.approx(points, abs=0.01)


def test_deformable_refuses_other_modalities(ct):
    with pytest.raises(InputError, match="two CTs"):
        register_deformable(ct, convert_contrast(ct, Modality.MR))


def test_blank_image_is_refused(ct):
    with pytest.raises(InputError, match="blank"):
        register_rigid(ct, Image(ct.grid, np.zeros(ct.grid.shape_zyx, np.float32)))


@pytest.mark.parametrize("modality", [Modality.CT, Modality.MR, Modality.PET])
def test_quality_rejects_10_mm_offset(ct, modality):
    moving = convert_contrast(ct, modality)
    assert not assess_registration(ct, moving, IDENTITY).is_poor
    assert assess_registration(ct, moving, RigidTransform(np.eye(3), np.array([0, 6, 8]))).is_poor


def test_quality_rejects_inverted_patient_and_disjoint_images(ct):
    assert register_rigid(ct, replace(ct, values=ct.hu[::-1, ::-1])).quality.is_poor
    disjoint = assess_registration(ct, ct, RigidTransform(np.eye(3), np.array([0, 0, 2000])))
    assert disjoint.is_poor and "overlap" in disjoint.warnings[0]


def test_quality_rejects_single_folded_cell(ct):
    grid = Grid.from_centre(np.mean(ct.grid.corners_lps, axis=0), (8, 8, 8), (5, 5, 5))
    vectors = np.zeros((3, 5, 5, 5), np.float32)
    vectors[0, 2, 2, 2] = 10
    transform = DeformableTransform(IDENTITY, DisplacementField(grid, vectors))
    quality = assess_registration(ct, ct, transform)
    assert quality.failures == ("The deformation folds.",)
    assert quality.min_jacobian == pytest.approx(1 - 10 / 8)


def test_jacobian_of_affine_field_is_its_determinant():
    grid = Grid.from_origin((1, 2, 3), (2, 3, 4), (4, 5, 6))
    matrix = np.random.default_rng(0).normal(0, 0.2, (3, 3))
    vectors = np.moveaxis(compute_voxel_centres(grid) @ matrix.T, -1, 0).astype(np.float32)
    jacobians = DisplacementField(grid, vectors).compute_min_jacobians()
    assert jacobians == pytest.approx(np.linalg.det(np.eye(3) + matrix), abs=1e-4)


@pytest.mark.parametrize("shape", [(5, 6, 7), (1, 4, 2)])
def test_interpolation_matches_scipy(shape):
    generator = np.random.default_rng(0)
    values, index = generator.normal(size=shape), generator.uniform(-2, 8, (3, 20_000))
    expected = ndimage.map_coordinates(values, index, order=1, mode="nearest")
    assert np.abs(interpolate_array(values, index) - expected).max() < 1e-4


def test_parameters_match_scipy_and_mirroring_is_refused():
    transform = RigidTransform.from_parameters((10, -20, 30), (1, 2, 3), (5, 6, 7))
    expected = Rotation.from_euler("xyz", (10, -20, 30), degrees=True).as_matrix()
    assert transform.rotation == pytest.approx(expected)
    assert transform.transform_points(np.array([5, 6, 7])) == pytest.approx([6, 8, 10])
    with pytest.raises(ValueError, match="not a rotation"):
        RigidTransform.from_matrix(np.diag([-1, 1, 1, 1]))


def test_single_slice_mask_survives_half_slice_shift():
    grid = Grid.from_origin((0, 0, 0), (1, 1, 3), (20, 20, 6))
    array = np.zeros(grid.shape_zyx, bool)
    array[2, 5:15, 5:15] = True
    mask = Mask.from_array(grid, array)
    for shift_mm in (1.4, 1.5):
        transform = RigidTransform(np.eye(3), np.array([0.3, 0.2, shift_mm]))
        warped = warp_mask(mask, transform, grid, preserve_volume=True)
        assert 0.95 * mask.volume_cc < warped.volume_cc < 1.7 * mask.volume_cc
