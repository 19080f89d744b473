"""The ROI data model for RTSTRUCT import and export."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.imaging.mask import Mask

MAX_NAME_LENGTH = 16
"""DICOM allows 64, but planning systems truncate at 16, and the laterality is the suffix."""
DEFAULT_COLOUR_RGB = (255, 255, 0)


class RoiKind(StrEnum):
    """RTROIInterpretedType."""

    GTV = "GTV"
    CTV = "CTV"
    PTV = "PTV"
    ORGAN = "ORGAN"
    AVOIDANCE = "AVOIDANCE"
    EXTERNAL = "EXTERNAL"
    CONTROL = "CONTROL"
    OTHER = ""


class RoiOrigin(StrEnum):
    """ROIGenerationAlgorithm: an unedited prediction, a guided or edited one, or manual."""

    AUTOMATIC = "AUTOMATIC"
    SEMIAUTOMATIC = "SEMIAUTOMATIC"
    MANUAL = "MANUAL"


@dataclass(frozen=True, eq=False)
class Contour:
    geometry: str
    """ContourGeometricType."""
    points_lps: NDArray[np.float64]

    @property
    def is_area(self) -> bool:
        return self.geometry in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR") and len(self.points_lps) > 2


@dataclass(frozen=True)
class OriginalRoi:
    """An imported ROI's unmodified name, type and contours."""

    name: str
    interpreted_type: str
    contours: tuple[Contour, ...]
    attributes: bytes = b""
    """All its other attributes: see `roi_attributes`."""


@dataclass(frozen=True, eq=False)
class Roi:
    name: str
    mask: Mask
    colour_rgb: tuple[int, int, int] = DEFAULT_COLOUR_RGB
    kind: RoiKind = RoiKind.ORGAN
    origin: RoiOrigin = RoiOrigin.AUTOMATIC
    original: OriginalRoi | None = None
    """If given, these points and attributes are exported instead of the mask's outline."""


def find_name_error(name: str) -> str | None:
    """Return the reason that a planning system might alter or reject `name`, or None."""
    if not name.strip():
        return "A structure has no name."
    if len(name) > MAX_NAME_LENGTH:
        return f"The name {name!r} is longer than {MAX_NAME_LENGTH} characters."
    if not (name.isascii() and name.isprintable()) or "\\" in name or name != name.strip():
        return f"The name {name!r} may contain only ASCII, with no backslash or space at its ends."
    return None


def check_names(names: Iterable[str], imported: Container[str] = ()) -> None:
    """Raise `InputError` unless all `names` are exportable and unique, ignoring case.

    Names in `imported` came from a planning system, and are checked for uniqueness only.
    """
    seen = set()
    for name in names:
        problem = None if name in imported else find_name_error(name)
        if name.casefold() in seen:
            problem = f"Two structures are named {name!r}, if letter case is ignored."
        if problem:
            raise InputError(problem, advice="Rename the structure.")
        seen.add(name.casefold())
