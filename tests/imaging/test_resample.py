import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.resample import resample_array, resample_ct


@given(st.integers(0, 10**6))
def test_upsampling_matches_scipy_on_uneven_slices(seed):
    rng = np.random.default_rng(seed)
    positions_mm = tuple(np.cumsum(rng.uniform(2, 5, 40)).tolist())
    source = Grid((-3.0, 4.0), (2.0, 3.0), (8, 6), positions_mm)
    target = Grid.from_origin((-2.5, 4.2, positions_mm[0] + 0.1), (0.9, 1.3, 1.9), (12, 10, 41))
    values = rng.normal(size=source.shape_zyx)
    points = np.stack(np.meshgrid(target.z_mm, target.y_mm, target.x_mm, indexing="ij"), -1)
    expected = RegularGridInterpolator((source.z_mm, source.y_mm, source.x_mm), values)(points)
    np.testing.assert_allclose(resample_array(values, source, target), expected, atol=1e-5)


def test_downsampling_averages_and_pads_with_air():
    source = Grid.from_origin((0, 0, 0), (1, 1, 1), (40, 40, 80))
    stripes = np.broadcast_to((np.arange(40) % 2 * 200).astype(np.int16), source.shape_zyx)
    hu = resample_ct(
        CtImage(source, stripes), Grid.from_origin((8, 8, 8), (4, 4, 4), (5, 5, 25))
    ).hu
    assert (hu[:18] == 100).all()
    assert (hu[18:] == -1000).all()
