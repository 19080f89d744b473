"""Margins, against brute-force distances and analytic shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.margins import Margins, apply_directional_margin, apply_margin
from lymphplanner.imaging.mask import Mask


def compute_distance_mm(grid, voxels):
    """Return the brute-force distance from each voxel centre to the nearest of `voxels`."""
    centres = grid.to_lps(np.indices(grid.shape_zyx).reshape(3, -1).T)[:, None]
    index = np.argwhere(voxels)
    middle, half = grid.to_lps(index)[:, :2], np.divide(grid.spacing_xy_mm, 2)
    low = np.column_stack([middle - half, grid.slab_edges_mm[index[:, 0]]])
    high = np.column_stack([middle + half, grid.slab_edges_mm[index[:, 0] + 1]])
    gaps = np.linalg.norm(centres - np.clip(centres, low, high), axis=-1)
    return gaps.min(axis=1).reshape(grid.shape_zyx)


@given(st.integers(0, 10**6), st.floats(0.3, 9), st.booleans())
def test_margins_match_brute_force_on_uneven_anisotropic_grids(seed, margin_mm, shrink):
    rng = np.random.default_rng(seed)
    slice_positions_mm = tuple(np.cumsum(rng.choice([1, 1.5, 3, 6], 9)))
    grid = Grid((3.0, -7.0), tuple(rng.uniform(0.5, 2.5, 2)), (15, 13), slice_positions_mm)
    seeds = np.zeros(grid.shape_zyx, bool)
    seeds.flat[rng.choice(seeds.size, 3)] = True
    distance = compute_distance_mm(grid, seeds)
    result = apply_margin(
        Mask.from_array(grid, seeds ^ shrink), -margin_mm if shrink else margin_mm
    )
    is_unambiguous = np.abs(distance - margin_mm) > 1e-3
    assert np.array_equal(
        result.to_array()[is_unambiguous], ((distance <= margin_mm) ^ shrink)[is_unambiguous]
    )


@pytest.mark.parametrize("spacing", [(0.5, 0.5, 1.0), (1.0, 0.8, 3.0)])
def test_sphere_radius_changes_by_the_margin(spacing):
    grid = Grid.from_centre((0.1, 0.2, 0.3), spacing, np.divide(60, spacing))
    z, y, x = np.ix_(grid.z_mm, grid.y_mm, grid.x_mm)
    ball = Mask.from_array(grid, x**2 + y**2 + z**2 < 15**2)
    for margin_mm in (10, 5, -5):
        radius_mm = (apply_margin(ball, margin_mm).volume_cc * 1000 * 3 / (4 * np.pi)) ** (1 / 3)
        assert radius_mm == pytest.approx(15 + margin_mm, abs=max(spacing) / 2)


def test_negative_margin_erodes_every_face_of_a_box():
    grid = Grid.from_origin((0, 0, 0), (1, 2, 3), (30, 20, 12))
    box = slice(2, 10), slice(2, 18), slice(3, 27)
    shrunk = apply_margin(Mask.from_array(grid, np.ones((8, 16, 24), bool), box), -6)
    assert shrunk.box == (slice(4, 8), slice(5, 15), slice(9, 21)) and shrunk.voxels.all()


@given(st.integers(0, 10**6), st.booleans())
def test_directional_margins_match_brute_force(seed, shrink):
    rng = np.random.default_rng(seed)
    slice_positions_mm = tuple(np.cumsum(rng.choice([1, 1.5, 3, 6], 9)))
    grid = Grid((3.0, -7.0), tuple(rng.uniform(0.5, 2.5, 2)), (15, 13), slice_positions_mm)
    left, right, anterior, posterior, superior, inferior = radii = rng.uniform(0.3, 9, 6)
    index = rng.integers(0, grid.shape_zyx)
    seeds = np.zeros(grid.shape_zyx, bool)
    seeds[tuple(index)] = True
    centre, half = grid.to_lps(index)[:2], np.divide(grid.spacing_xy_mm, 2)
    low, high = (
        [*centre + sign * half, grid.slab_edges_mm[index[0] + (sign > 0)]] for sign in (-1, 1)
    )
    centres = grid.to_lps(np.indices(grid.shape_zyx).reshape(3, -1).T)
    # Around a cavity, the side that contracts to the left lies to the cavity's right.
    offsets = (centres - np.clip(centres, low, high)) * (-1 if shrink else 1)
    scaled = offsets / np.where(
        offsets > 0, (left, posterior, superior), (right, anterior, inferior)
    )
    distances = np.linalg.norm(scaled, axis=1).reshape(grid.shape_zyx)
    mask = Mask.from_array(grid, seeds ^ shrink)
    actual = apply_directional_margin(mask, Margins(*(-radii if shrink else radii))).to_array()
    is_decided = np.abs(distances - 1) > 1e-4
    assert np.array_equal((actual ^ shrink)[is_decided], (distances < 1)[is_decided])
