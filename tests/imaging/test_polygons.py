import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

from lymphplanner.errors import InputError
from lymphplanner.imaging.polygons import (
    compute_polygon_area,
    fill_polygons,
    trace_boundaries,
    trace_slice,
)

mask_slices = st.builds(
    lambda seed, rows, columns, fraction: (
        np.random.default_rng(seed).random((rows, columns)) < fraction
    ),
    st.integers(0, 999),
    st.integers(1, 30),
    st.integers(1, 30),
    st.sampled_from([0.1, 0.5, 0.7, 0.9, 1.0]),
)


def count_covering_polygons(polygons, shape):
    centres = np.argwhere(np.ones(shape))[:, ::-1]
    counts = sum((Path(p).contains_points(centres) for p in polygons), np.zeros(len(centres)))
    return counts.reshape(shape)


@given(mask_slices, st.sampled_from([None, 40]))
def test_each_mask_pixel_is_inside_exactly_one_polygon(plane, max_points):
    polygons = trace_slice(plane, max_points)
    assert np.array_equal(count_covering_polygons(polygons, plane.shape), plane)
    assert np.array_equal(fill_polygons(polygons, plane.shape), plane)
    assert all(3 <= len(polygon) <= (max_points or np.inf) for polygon in polygons)


@given(mask_slices)
def test_polygon_area_equals_pixel_count(plane):
    area = sum(shapely.Polygon(polygon).area for polygon in trace_slice(plane))
    assert area == pytest.approx(plane.sum())
    assert compute_polygon_area(trace_boundaries(plane)) == pytest.approx(plane.sum())


@given(mask_slices)
def test_polygon_edges_do_not_intersect(plane):
    ends = [(a, b) for p in trace_slice(plane) for a, b in zip(p, np.roll(p, 1, 0), strict=True)]
    edges = shapely.linestrings(np.reshape(ends, (-1, 2, 2)))
    assert shapely.STRtree(edges).query(edges, "crosses").size == 0


@given(st.integers(0, 999))
def test_filling_follows_even_odd_rule(seed):
    polygons = list(np.random.default_rng(seed).uniform(-8, 30, (4, 3, 2)))
    assert np.array_equal(
        fill_polygons(polygons, (17, 23)), count_covering_polygons(polygons, (17, 23)) % 2
    )
    odd = shapely.Polygon()
    for polygon in polygons:
        odd ^= shapely.Polygon(polygon)
    assert compute_polygon_area(polygons) == pytest.approx(odd.area, rel=0.01)


def test_jagged_polygon_area_is_within_tolerance():
    angle = np.linspace(0, 2 * np.pi, 3000, endpoint=False)
    radius = np.random.default_rng(0).uniform(10, 100, 3000)
    star = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    assert compute_polygon_area([star]) == pytest.approx(shapely.Polygon(star).area, rel=0.002)


def test_excessive_scanline_crossings_are_rejected():
    random_polygon = np.random.default_rng(0).uniform(0, 500, (20_000, 2))
    with pytest.raises(InputError, match="too complex"):
        compute_polygon_area([random_polygon])
