import numpy as np

from lymphplanner.imaging.components import (
    find_connected_components,
    keep_large_components,
    remove_small_islands,
)
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask

GRID = Grid.from_origin((0, 0, 0), (1, 2, 3), (12, 10, 6))


def make_voxels(*regions):
    voxels = np.zeros(GRID.shape_zyx, bool)
    for region in regions:
        voxels[region] = True
    return voxels


def test_components_include_corner_neighbours_and_keep_their_indices():
    expected = make_voxels((1, 2, 3), (2, 3, 4)), make_voxels((4, 8, 9))
    components = find_connected_components(Mask.from_array(GRID, expected[0] | expected[1]))
    np.testing.assert_array_equal([mask.to_array() for mask in components], expected)
    assert find_connected_components(Mask.make_empty(GRID)) == []


def test_components_below_min_fraction_are_removed():
    large = make_voxels(np.s_[0, 0, :8], np.s_[2, 0, :4])
    voxels = large | make_voxels(np.s_[4, 0, :3])
    np.testing.assert_array_equal(keep_large_components(voxels, 0.5), large)
    assert not keep_large_components(make_voxels(), 0.5).any()


def test_island_area_is_measured_per_slice_in_mm2():
    row, column = make_voxels(np.s_[0, 0, :3]), make_voxels(np.s_[:, 5, 5:7])
    np.testing.assert_array_equal(remove_small_islands(row | column, 6, GRID), row)
