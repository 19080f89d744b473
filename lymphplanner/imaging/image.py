"""A three-dimensional image of any modality, with its geometry and unit."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lymphplanner.imaging.grid import BoundingBox, Grid

MAX_VOXELS = 1_100_000_000
"""The largest image that is read: 4,000 slices of 512 x 512, or 1,000 of 1024 x 1024."""
MIN_SPACING_MM, MAX_SPACING_MM = 0.01, 20.0
MAX_ANGLE_RAD = 0.001
"""IHE-RO's tolerance for an axial slice, which also applies to the shear of an image's axes."""


class Modality(StrEnum):
    """DICOM's Modality codes. `OTHER` is for files that state none, such as NIfTI."""

    CT = "CT"
    PET = "PT"
    MR = "MR"
    DOSE = "RTDOSE"
    OTHER = "OT"


class Unit(StrEnum):
    """The unit of an image's voxel values."""

    HU = "HU"
    SUV_BODY_WEIGHT = "SUVbw"
    BECQUEREL_PER_ML = "Bq/ml"
    GRAY = "Gy"
    ARBITRARY = "a.u."


@dataclass(frozen=True)
class FileLayout:
    """The axis order and direction cosines of the NIfTI or NRRD file that an image came from.

    An oblique image is placed on its `Grid` as if its nearest anatomical axes were exact, which is
    a small rotation of the patient. `write_image` inverts that rotation.
    """

    direction: tuple[float, ...] = (1, 0, 0, 0, 1, 0, 0, 0, 1)
    """The row-major direction matrix, after the axes were reordered to LPS."""
    stored_axes: tuple[int, ...] = (0, 1, 2)
    """The file's axis, fastest first, that runs along each of x, y and z."""
    stored_signs: tuple[int, ...] = (1, 1, 1)
    """-1 for each of x, y and z that the file stores in reverse."""
    nifti_codes: tuple[int, int] = (1, 1)
    """sform_code and qform_code."""


@dataclass(frozen=True, eq=False)
class Image[Scalar: np.generic = Any]:
    """Voxel values on a grid, indexed z, y, x.

    Raises:
        ValueError: The shape of `values` is not `grid.shape_zyx`.
    """

    grid: Grid
    values: NDArray[Scalar]
    modality: Modality = Modality.OTHER
    unit: Unit = Unit.ARBITRARY
    frame_of_reference_uid: str = ""
    """Images with the same non-empty UID share patient coordinates. Empty if it is unknown."""
    file_layout: FileLayout = FileLayout()
    warnings: tuple[str, ...] = ()
    """Those of the NIfTI or NRRD reader, for display to the user."""

    def __post_init__(self) -> None:
        if self.values.shape != self.grid.shape_zyx:
            raise ValueError(
                f"values.shape is {self.values.shape}; grid.shape_zyx is {self.grid.shape_zyx}."
            )

    def crop_to_box(self, box: BoundingBox) -> Self:
        """Return a view of the voxels in `box`, with the default file layout."""
        grid = self.grid.crop_to_box(box)
        return replace(self, grid=grid, values=self.values[box], file_layout=FileLayout())

    def replace_values[Other: np.generic](self, values: NDArray[Other]) -> Image[Other]:
        """Return an image of `values`, such as labels, that overlays this one voxel for voxel."""
        return Image(
            self.grid,
            values,
            frame_of_reference_uid=self.frame_of_reference_uid,
            file_layout=self.file_layout,
        )

    def shares_frame_of_reference(self, other: Image) -> bool:
        """Return whether this image and `other` are known to share patient coordinates."""
        return "" != self.frame_of_reference_uid == other.frame_of_reference_uid
