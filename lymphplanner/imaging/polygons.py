"""Conversion between mask slices and polygons.

A polygon is an (n, 2) array of x, y (column, row) in pixels, with integers at pixel centres and the
first point not repeated. Tracing followed by filling returns the original pixels.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError

Polygon = NDArray[np.float64]

MAX_CROSSINGS = 5_000_000
"""The maximum number of edge-scanline intersections on one slice."""


def trace_boundaries(pixels: NDArray[np.bool_]) -> list[Polygon]:
    """Return each boundary of `pixels` separately, for display. Holes have the opposite winding."""
    if not pixels.any():
        return []
    lattice, points, starts = _trace_rings(np.pad(pixels, 1))
    keep = _is_corner(lattice, starts)
    return np.split(points[keep] - 1, np.cumsum(np.add.reduceat(keep, starts[:-1]))[:-1])


def trace_slice(pixels: NDArray[np.bool_], max_points: int | None = None) -> list[Polygon]:
    """Return one area-preserving polygon per connected component of `pixels`: see
    `trace_slices`.
    """
    return trace_slices(pixels[None], max_points)[0]


def trace_slices(voxels: NDArray[np.bool_], max_points: int | None = None) -> list[list[Polygon]]:
    """Return the polygons of each slice of `voxels`, a z, y, x array.

    A hole is joined to its outer boundary by a zero-width keyhole channel between two pixel rows,
    so union and even-odd filling give the same result. A slice with a polygon of more than
    `max_points` points is split into adjacent parts.
    """
    slices: list[list[Polygon]] = [[] for _ in voxels]
    if not voxels.any():
        return slices
    # Slices are concatenated into one image, since the call overhead dominates for small ones.
    padded = np.pad(voxels, ((0, 0), (1, 1), (1, 1)))
    height = padded.shape[1]
    lattice, points, starts = _trace_rings(padded.reshape(-1, padded.shape[2]))
    is_hole = _compute_signed_areas(lattice, lattice, starts) < 0
    channels = {}
    if is_hole.any():
        lattice, points, starts = _insert_row_midpoints(lattice, points, starts)
        channels = _find_keyhole_channels(lattice, starts, is_hole)
    keep = _is_corner(lattice, starts)
    keep[[*channels, *channels.values()]] = True
    slice_indices = (lattice[:, 1] // height).astype(int)
    points -= 1
    points[:, 1] -= slice_indices * height
    for ring in np.flatnonzero(~is_hole).tolist():
        path = (
            _traverse_ring(ring, starts, channels)
            if channels
            else np.arange(starts[ring], starts[ring + 1])
        )
        slices[slice_indices[path[0]]].append(points[path[keep[path]]])
    for index, polygons in enumerate(slices):
        if max_points and any(len(polygon) > max_points for polygon in polygons):
            slices[index] = _trace_halves(voxels[index], max_points)
    return slices


def fill_polygons(polygons: Sequence[Polygon], shape_yx: tuple[int, int]) -> NDArray[np.bool_]:
    """Rasterise `polygons` into an array of `shape_yx`, by the even-odd rule at pixel centres.

    Raises:
        InputError: The edges cross the pixel rows more than `MAX_CROSSINGS` times.
    """
    rows, columns = shape_yx
    row, x = find_scanline_crossings(polygons, np.arange(rows, dtype=float))
    toggles = np.zeros((rows, columns + 1), np.uint8)
    np.add.at(toggles, (row, np.ceil(np.clip(x, 0, columns)).astype(int)), np.uint8(1))
    return (np.cumsum(toggles[:, :-1], axis=1, dtype=np.uint8) & 1).astype(bool)


def compute_polygon_area(polygons: Sequence[Polygon]) -> float:
    """Return the even-odd area of `polygons`, in their squared unit.

    The result is exact unless edges intersect, or there are so many scanline crossings that 1,000
    uniform bands replace one band per pair of vertices. Raises as `fill_polygons` does.
    """
    if not polygons:
        return 0.0
    y = np.concatenate(polygons)[:, 1]
    levels = np.union1d(y, np.linspace(y.min(), y.max(), 64))
    if np.abs(np.diff(np.searchsorted(levels, y))).sum() > 50 * len(y) + 20_000:
        levels = np.linspace(y.min(), y.max(), 1001)
    band, x = find_scanline_crossings(polygons, (levels[1:] + levels[:-1]) / 2)
    order = np.lexsort((x, band))
    enter, leave = order[::2], order[1::2]
    return float((x[leave] - x[enter]) @ np.diff(levels)[band[enter]])


def find_scanline_crossings(
    polygons: Sequence[Polygon], lines_y: NDArray[np.float64]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the line index and x of each edge crossing of the sorted scanlines `lines_y`."""
    start = np.concatenate([np.empty((0, 2)), *polygons])
    end = start[_get_next_indices(np.cumsum([0, *(len(p) for p in polygons if len(p))]))]
    first, last = (np.searchsorted(lines_y, side[:, 1]) for side in (start, end))
    counts = np.abs(last - first)
    if counts.sum() > MAX_CROSSINGS:
        raise InputError(
            "The contours on one slice are too complex: "
            f"they have more than {MAX_CROSSINGS:,} scanline crossings."
        )
    edge = np.repeat(np.arange(len(start)), counts)
    line = np.arange(len(edge)) + (np.minimum(first, last) - (np.cumsum(counts) - counts))[edge]
    (x0, y0), (x1, y1) = start[edge].T, end[edge].T
    return line, x0 + (lines_y[line] - y0) / (y1 - y0) * (x1 - x0)


def _trace_rings(padded: NDArray[np.bool_]) -> tuple[Polygon, Polygon, NDArray[np.intp]]:
    """Return the boundary points, their area-corrected positions, and each ring's start index."""
    from contourpy import LineType, contour_generator

    generator = contour_generator(z=padded, line_type=LineType.ChunkCombinedOffset)
    (closed,), (offsets,) = generator.lines(0.5)  # type: ignore[misc]
    ends = np.asarray(offsets, np.intp)
    lattice = np.delete(np.asarray(closed, float), ends[1:] - 1, axis=0)
    starts = ends - np.arange(len(ends))
    # Marching squares cuts corners, which removes half a pixel of area per ring. Offsetting every
    # point outward restores it; the area is quadratic in the offset, which is at most 0.21.
    next_indices = _get_next_indices(starts)
    tangent = lattice[next_indices] - lattice
    outward = np.sign(tangent[:, ::-1]) * (1, -1) * (lattice % 1 != 0)
    area_deficit = np.sign(_compute_signed_areas(lattice, lattice, starts)) / 2
    linear = _compute_signed_areas(lattice, outward, starts) + _compute_signed_areas(
        outward, lattice, starts
    )
    square = _compute_signed_areas(outward, outward, starts)
    distance = 2 * area_deficit / (linear + np.sqrt(linear**2 + 4 * square * area_deficit))
    return lattice, lattice + outward * np.repeat(distance, np.diff(starts))[:, None], starts


def _get_next_indices(starts: NDArray[np.intp]) -> NDArray[np.intp]:
    next_indices = np.arange(1, starts[-1] + 1)
    next_indices[starts[1:] - 1] = starts[:-1]
    return next_indices


def _compute_signed_areas(
    points: Polygon, others: Polygon, starts: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Return the shoelace sum of each ring, pairing each of `points` with the next of `others`."""
    after = others[_get_next_indices(starts)]
    return np.add.reduceat(points[:, 0] * after[:, 1] - points[:, 1] * after[:, 0], starts[:-1]) / 2


def _is_corner(lattice: Polygon, starts: NDArray[np.intp]) -> NDArray[np.bool_]:
    next_indices = _get_next_indices(starts)
    step = np.sign(lattice[next_indices] - lattice)
    is_corner = np.empty(len(lattice), bool)
    is_corner[next_indices] = (step != step[next_indices]).any(axis=1)
    return is_corner


def _insert_row_midpoints(
    lattice: Polygon, points: Polygon, starts: NDArray[np.intp]
) -> tuple[Polygon, Polygon, NDArray[np.intp]]:
    """Insert a midpoint in each vertical edge between two pixel rows."""
    next_indices = _get_next_indices(starts)
    edges = np.flatnonzero(lattice[next_indices, 0] == lattice[:, 0])
    lattice, points = (
        np.insert(ends, edges + 1, (ends[edges] + ends[next_indices[edges]]) / 2, axis=0)
        for ends in (lattice, points)
    )
    return lattice, points, starts + np.searchsorted(edges, starts)


def _find_keyhole_channels(
    lattice: Polygon, starts: NDArray[np.intp], is_hole: NDArray[np.bool_]
) -> dict[int, int]:
    """Map a point index of an enclosing or adjacent ring to the point index of the hole it joins.

    Each channel runs from a hole's leftmost between-row point to the next point on its left. Rings
    meet such a line only at vertices, so it intersects none, and the channels form no cycle.
    """
    x, y = lattice.T
    between_rows = np.where(y % 1 != 0, x, np.inf)
    order = np.lexsort((x, y))
    left_neighbours = np.empty_like(order)
    left_neighbours[order] = np.roll(order, 1)
    holes = zip(starts[:-1][is_hole].tolist(), starts[1:][is_hole].tolist(), strict=True)
    entry_indices = [start + int(between_rows[start:stop].argmin()) for start, stop in holes]
    return dict(zip(left_neighbours[entry_indices].tolist(), entry_indices, strict=True))


def _traverse_ring(
    ring: int, starts: NDArray[np.intp], channels: dict[int, int]
) -> NDArray[np.intp]:
    """Return the point indices of `ring`, with each hole traversed through its channel."""
    path = []
    pending = [(point, True) for point in reversed(range(starts[ring], starts[ring + 1]))]
    while pending:
        point, is_new = pending.pop()
        path.append(point)
        if is_new and point in channels:
            entry_index = channels[point]
            hole = int(np.searchsorted(starts, entry_index, side="right"))
            hole_path = [*range(entry_index, starts[hole]), *range(starts[hole - 1], entry_index)]
            pending += [
                (point, False),
                (entry_index, False),
                *((p, True) for p in reversed(hole_path)),
            ]
    return np.array(path)


def _trace_halves(pixels: NDArray[np.bool_], max_points: int) -> list[Polygon]:
    if pixels.shape[0] >= pixels.shape[1]:
        split_index = pixels.shape[0] // 2
        first, second, shift = pixels[:split_index], pixels[split_index:], (0, split_index)
    else:
        split_index = pixels.shape[1] // 2
        first, second, shift = pixels[:, :split_index], pixels[:, split_index:], (split_index, 0)
    return trace_slice(first, max_points) + [p + shift for p in trace_slice(second, max_points)]
