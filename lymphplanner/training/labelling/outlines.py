"""Parser of the outline files in models/labels, whose README specifies the format."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError

FORMAT_VERSION = "1"
LANDMARKS = ("c1_process", "hyoid", "cricoid", "cervical_vessels", "manubrium")
_PAIRED_SHAPES = ("jugular", "posterior", "Ib", "VIIa", "parotid", "smg")
SHAPES = ("Ia", "VIa", "VIb", *(f"{side}-{name}" for side in "LR" for name in _PAIRED_SHAPES))

Polygon = NDArray[np.float64]
PolygonsByZ = dict[float, list[Polygon]]


@dataclass
class Outlines:
    """The outlines of one scan. Polygon vertices are LPS x and y in millimetres."""

    centre_xy_mm: tuple[float, float] = (0.0, 0.0)
    landmarks_z_mm: dict[str, float] = field(default_factory=dict)
    shapes: dict[str, PolygonsByZ] = field(default_factory=dict)
    nodes: dict[str, PolygonsByZ] = field(default_factory=dict)

    def get_landmark_z(self, name: str, side: str) -> float:
        """Return the LPS z of landmark `name` on `side` (L or R); -inf if it is below the scan."""
        return self.landmarks_z_mm.get(f"{side}-{name}", self.landmarks_z_mm.get(name, -np.inf))


def read_outlines(path: Path) -> Outlines:
    """Parse the outline file at `path`. Raise `InputError` with the number of an invalid line."""
    outlines = Outlines()
    for line_number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        try:
            if tokens := line.partition("#")[0].split():
                _parse_line(outlines, *tokens)
        except ValueError as error:
            raise InputError(f"Line {line_number} is invalid: {error}.", path=path) from error
    return outlines


def _parse_line(outlines: Outlines, keyword: str, *arguments: str) -> None:
    if keyword == "format":
        if arguments != (FORMAT_VERSION,):
            raise ValueError(f"format {' '.join(arguments)} is not format {FORMAT_VERSION}")
    elif keyword == "centre":
        x, y = map(float, arguments)
        outlines.centre_xy_mm = x, y
    elif keyword == "plane":
        name, z = arguments
        if name.removeprefix("L-").removeprefix("R-") not in LANDMARKS:
            raise ValueError(f"{name} is not one of {', '.join(LANDMARKS)}")
        outlines.landmarks_z_mm[name] = float(z)
    elif keyword in SHAPES or re.fullmatch(r"node\d+", keyword):
        z, *vertices = arguments
        polygon = np.array([[float(mm) for mm in vertex.split(",")] for vertex in vertices])
        if polygon.ndim != 2 or polygon.shape[0] < 3 or polygon.shape[1] != 2:
            raise ValueError("a polygon needs three or more x,y vertices")
        group = outlines.shapes if keyword in SHAPES else outlines.nodes
        polygons = group.setdefault(keyword, {}).setdefault(float(z), [])
        polygons.append(polygon + outlines.centre_xy_mm)
    else:
        raise ValueError(f"{keyword} is not nodeN or one of {', '.join(SHAPES)}")
