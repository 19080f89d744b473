"""A schematic anterior view of the neck as polygons, shared by the window and the report.

As on the CT, the patient's right is on the viewer's left. x runs from 0 to `WIDTH` toward the
patient's left, and y from 0 to `HEIGHT` downward. Draw `BODY`, `HEAD`, `LINES`, then `SHAPES`.
"""

from dataclasses import dataclass

import numpy as np

from lymphplanner.anatomy.levels import MIDLINE_NAMES, Level, Side

WIDTH, HEIGHT = 260.0, 232.0
Point = tuple[float, float]
Outline = tuple[Point, ...]


@dataclass(frozen=True)
class Shape:
    """The polygon and label position of one level, in diagram coordinates."""

    level: Level
    outline: Outline
    label_position: Point
    """The centre of a two-line label, such as the name and the risk."""
    is_deep: bool
    """Whether the level is posterior to the face, and so has a dashed outline."""

    def contains_point(self, x: float, y: float) -> bool:
        """Return whether the point (`x`, `y`) is inside `outline`, by the even-odd rule."""
        edges = zip(self.outline, (*self.outline[1:], self.outline[0]), strict=True)
        crossed = (
            (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0)
            for (x0, y0), (x1, y1) in edges
        )
        return sum(crossed) % 2 == 1


def find_level_at(x: float, y: float) -> Level | None:
    """Return the level at the diagram coordinates (`x`, `y`), or None."""
    return next((shape.level for shape in SHAPES if shape.contains_point(x, y)), None)


def _parse_points(text: str) -> list[Point]:
    """Parse `text` of the form `x,y x,y`, where x is the distance from the midline."""
    return [(float(x), float(y)) for x, y in (pair.split(",") for pair in text.split())]


def _parse_symmetric_points(text: str) -> list[Point]:
    half = _parse_points(text)
    return half + [(-x, y) for x, y in reversed(half) if x]


def _build_outline(
    points: list[Point], radius: float, side: Side | None = None, *, loop: bool
) -> Outline:
    """Round the corners `points` with quadratic Bezier curves of `radius`, and transform them to
    diagram coordinates on `side`.
    """
    corners = np.array(points) * (-1 if side is Side.RIGHT else 1, 1) + (WIDTH / 2, 0)
    ends = []
    for neighbours in (np.roll(corners, 1, axis=0), np.roll(corners, -1, axis=0)):
        toward = neighbours - corners
        ends.append(toward * np.minimum(0.5, radius / np.hypot(*toward.T))[:, None])
    t = np.linspace(0, 1, 7)[:, None, None]
    arcs = (corners + (1 - t) ** 2 * ends[0] + t**2 * ends[1]).swapaxes(0, 1)
    if not loop:
        arcs[0], arcs[-1] = corners[0], corners[-1]
    return tuple((x, y) for x, y in arcs.reshape(-1, 2).tolist())


_LEVELS = {
    "Ia": ("0,86 13,84.5 13,109", "0,97.5"),
    "Ib": ("15,84 30,78 43,69 44,92 39,109 15,109", "29.5,95"),
    "II": ("45,67.5 58,55 67,42 67,75 69,109 41,109 46,92", "56,87"),
    "III": ("20,111 52,111 52,145 20,145", "36,128"),
    "IVa": ("20,147 52,147 51,178 19,178", "35.5,162.5"),
    "IVb": ("19,180 51,180 50,199 34,204 17,207", "34.5,191.5"),
    "Va": ("54,111 69.5,111 73,128 82,145 54,145", "64,133"),
    "Vb": ("54,147 83.5,147 93,159 108,170 53.4,170", "72,158.5"),
    "Vc": ("53.3,172 111,172 116,177 110,189 80,191 52,198.5", "78,182"),
    "VIa": ("0,111 18,111 18,158", "0,134.5"),
    "VIb": ("0,160 18,160 17,180 15,208", "0,184"),
    "VIIa": ("18,16 40,16 40,46 18,46", "29,31"),
    "VIIb": ("42,10 66,10 63,30 58,40 42,40", "53,25"),
}
"""Each level's vertices and label position. A midline level lists only its left half."""


def _build_shape(name: str, side: Side | None) -> Shape:
    corners, label = _LEVELS[name]
    points = _parse_symmetric_points(corners) if side is None else _parse_points(corners)
    ((x, y),) = _parse_points(label)
    label_at = WIDTH / 2 + (-x if side is Side.RIGHT else x), y
    outline = _build_outline(points, 4.5, side, loop=True)
    return Shape(Level(name, side), outline, label_at, is_deep=name.startswith("VII"))


SHAPES = tuple(
    _build_shape(name, side)
    for name in _LEVELS
    for side in ((None,) if name in MIDLINE_NAMES else Side)
)
BODY = _build_outline(
    _parse_symmetric_points(
        "70,20 69,70 71,112 79,142 104,165 128,175 129.5,190 129.5,231.4 129.4,231.5"
    ),
    30,
    loop=True,
)
"""The neck and shoulders."""
HEAD = _build_outline(
    _parse_symmetric_points(
        "73.9,0 74,0.1 73,4 81,0 82,14 76,30 70,31 69.9,31.1 61,50 38,72 14,84"
    ),
    30,
    loop=True,
)
"""The lower face with the ears, which covers the top of `BODY`."""
LINES = (
    *(
        _build_outline(points, 30, loop=False)
        for points in (
            _parse_points("-7,2 -9,14 -15,24 -9,29 -5,28 0,32 5,28 9,29 15,24 9,14 7,2"),  # Nose.
            _parse_points("-20,55 -6,49 0,52 6,49 20,55"),
            _parse_points("-20,55 0,56 20,55"),
            _parse_points("-20,55 -8,63 8,63 20,55"),
            _parse_points("-11,213 0,222 11,213"),  # The notch above the sternum.
        )
    ),
    *(
        _build_outline(_parse_points(text), 30, side, loop=False)
        for text in ("13,213 40,209 78,195 104,196 124,189", "73,4 73,12 70,31")
        for side in Side
    ),
)
"""Open strokes: nose, lips, clavicles and ears."""
SIDE_LETTERS = {"R": (18.0, 96.0), "L": (WIDTH - 18, 96.0)}
