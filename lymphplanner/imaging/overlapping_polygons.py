"""The region of several outlines on one slice: a nested one is a hole, and crossing ones unite."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.imaging.polygons import (
    Polygon,
    compute_polygon_area,
    fill_polygons,
    find_scanline_crossings,
)

_AREA_TOLERANCE = 0.005
"""The fraction of an outline's area by which rounding can make it overlap or protrude."""
_SCANLINE_COUNT = 500
_MAX_PAIR_COUNT = 5_000


@dataclass(frozen=True, eq=False)
class PolygonRegion:
    polygons: Sequence[Polygon]
    signs: Sequence[int] | None = None
    """For crossing outlines: 1 adds, -1 is a hole, 0 is a repeat. None for the even-odd rule."""

    @classmethod
    def from_outlines(cls, polygons: Sequence[Polygon]) -> Self:
        """Classify `polygons`. Raises `InputError` if too many of them overlap."""
        if len(polygons) == 1:
            return cls(polygons)
        low, high = (np.array([bound(p, axis=0) for p in polygons]) for bound in (np.min, np.max))
        pairs = [
            (first, second)
            for first in range(len(polygons))
            for second in np.flatnonzero(
                ((low[:first] < high[first]) & (low[first] < high[:first])).all(axis=1)
            )[:_MAX_PAIR_COUNT].tolist()
        ]
        involved = [polygons[index] for index in {index for pair in pairs for index in pair}]
        if not pairs or _are_nested_or_disjoint(involved):
            return cls(polygons)
        if len(pairs) > _MAX_PAIR_COUNT:
            raise InputError(f"More than {_MAX_PAIR_COUNT:,} pairs of its outlines overlap.")
        return cls(polygons, _compute_signs(polygons, pairs))

    def fill_pixels(
        self, origin: NDArray[np.float64], spacing: NDArray[np.float64], shape_yx: tuple[int, int]
    ) -> NDArray[np.bool_]:
        """Rasterise on `shape_yx` pixels of `spacing` (x, y), the first centred at `origin`."""
        pixels = [(polygon - origin) / spacing for polygon in self.polygons]
        if self.signs is None:
            return fill_polygons(pixels, shape_yx)
        total = np.zeros(shape_yx, np.int16)
        for polygon, sign in zip(pixels, self.signs, strict=True):
            total[fill_polygons([polygon], shape_yx)] += sign
        return total > 0

    def compute_area(self) -> float:
        """Return the area. For crossing outlines, it is sampled on a fine raster."""
        if self.signs is None:
            return compute_polygon_area(self.polygons)
        points = np.concatenate(self.polygons)
        spacing = np.ptp(points, axis=0) / _SCANLINE_COUNT
        origin, shape_yx = points.min(axis=0) + spacing / 2, (_SCANLINE_COUNT, _SCANLINE_COUNT)
        return float(self.fill_pixels(origin, spacing, shape_yx).sum() * spacing.prod())


def has_self_overlap(polygon: Polygon) -> bool:
    """Return whether `polygon` loops over its own interior, which the even-odd rule leaves empty.

    A keyhole, which visits a vertex twice, is an intended hole.
    """
    points = polygon[:, 0] + 1j * polygon[:, 1]
    edges = np.diff(points, append=points[0])
    points, edges = points[edges != 0], edges[edges != 0]
    turn_count = np.angle(edges * np.roll(edges, 1).conj()).sum() / (2 * np.pi)
    if abs(turn_count) < 1.5 or len(np.unique(points)) < len(points):
        return False
    winding_area = abs((points.conj() * edges).imag.sum()) / 2
    return bool(winding_area > (1 + 2 * _AREA_TOLERANCE) * compute_polygon_area([polygon]))


def _are_nested_or_disjoint(polygons: Sequence[Polygon]) -> bool:
    """Return whether, on each scanline, every polygon is left at the depth that it was entered."""
    y = np.concatenate(polygons)[:, 1]
    lines_y = np.linspace(y.min(), y.max(), _SCANLINE_COUNT)
    parts = [np.column_stack(find_scanline_crossings([polygon], lines_y)) for polygon in polygons]
    line, x = np.concatenate([part[np.lexsort(part.T[::-1])] for part in parts]).T
    order = np.lexsort((x.round(6), line))
    depths = np.empty(len(x), int)
    depths[order] = np.cumsum(np.where(order % 2, -1, 1))
    return bool((depths[::2] == depths[1::2] + 1).all())


def _compute_signs(
    polygons: Sequence[Polygon], pairs: Sequence[tuple[int, int]]
) -> list[int] | None:
    """Return the sign of each polygon by its nesting depth; None unless some of `pairs` cross."""
    areas = [compute_polygon_area([polygon]) for polygon in polygons]
    depths, repeats, has_crossing = [0] * len(polygons), set(), False
    by_size = (sorted(pair, key=areas.__getitem__) for pair in pairs)
    for small, large in sorted(by_size, key=lambda pair: -areas[pair[0]]):
        difference = compute_polygon_area([polygons[small], polygons[large]])
        overlap = (areas[small] + areas[large] - difference) / 2
        tolerance = _AREA_TOLERANCE * areas[small]
        if difference <= tolerance:
            repeats.add(small)
        elif overlap >= areas[small] - tolerance and areas[large] > areas[small] + tolerance:
            depths[small] = max(depths[small], depths[large] + 1)
        elif overlap > tolerance:
            has_crossing = True
    if not has_crossing and not repeats:
        return None
    return [0 if index in repeats else (-1) ** depth for index, depth in enumerate(depths)]
