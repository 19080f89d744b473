"""A CT image, and the Hounsfield thresholds of air and bone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lymphplanner.imaging.image import Image, Modality, Unit

AIR_HU, LOWEST_HU = -1000, -1024
AIR_BELOW_HU = -400
BONE_ABOVE_HU, BONE_RIM_HU = 450, 200
"""The first selects the candidates for bone; the second applies only next to such bone."""


@dataclass(frozen=True, eq=False)
class CtImage(Image[np.int16]):
    """An image in Hounsfield units. Functions that work only on a CT take this type."""

    modality: Modality = Modality.CT
    unit: Unit = Unit.HU

    @classmethod
    def from_image(cls, image: Image) -> Self:
        """Interpret the values of `image` as HU: rounded, and clipped to -1024..32767."""
        is_integer = image.values.dtype.kind in "iu"
        hu = (
            image.values
            if is_integer
            else np.rint(np.nan_to_num(image.values, nan=AIR_HU, posinf=AIR_HU, neginf=AIR_HU))
        )
        return cls(
            image.grid,
            np.clip(hu, LOWEST_HU, 32767).astype(np.int16, copy=False),
            frame_of_reference_uid=image.frame_of_reference_uid,
            file_layout=image.file_layout,
            warnings=image.warnings,
        )

    @property
    def hu(self) -> NDArray[np.int16]:
        """The voxel values in Hounsfield units."""
        return self.values
