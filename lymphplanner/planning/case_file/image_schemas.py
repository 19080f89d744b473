"""Schema of the `images` key of `case.json`."""

from typing import Annotated

from lymphplanner.imaging.image import Modality
from lymphplanner.planning.secondary_image import RegistrationMethod
from lymphplanner.storage.schema import Schema, map_enum_codes

_ModalityCode = Annotated[
    Modality,
    map_enum_codes(
        {
            "CT": Modality.CT,
            "PT": Modality.PET,
            "MR": Modality.MR,
            "RTDOSE": Modality.DOSE,
            "OT": Modality.OTHER,
        }
    ),
]
_MethodCode = Annotated[
    RegistrationMethod,
    map_enum_codes(
        {
            "shared frame": RegistrationMethod.SHARED_FRAME,
            "rigid": RegistrationMethod.RIGID,
            "manual": RegistrationMethod.MANUAL,
            "deformable": RegistrationMethod.DEFORMABLE,
            "imported": RegistrationMethod.IMPORTED,
        }
    ),
]


class StoredField(Schema, frozen=True):
    origin_lps: tuple[float, float, float]
    spacing_xyz_mm: tuple[float, float, float]
    size_xyz: tuple[int, int, int]
    member: str
    """The zip member with the displacements in mm: little-endian float32, by component, z, y, x."""


class StoredQuality(Schema, frozen=True):
    similarity: float
    min_similarity: float
    overlap: float
    outline_dice: float
    angle_degrees: float
    residual_mm: float | None
    min_jacobian: float | None
    inverse_consistency_mm: float | None


class StoredRegistration(Schema, frozen=True):
    method: _MethodCode
    matrix: tuple[float, ...]
    """4 x 4, row-major: from the planning CT's LPS, displaced by `field`, to the image's."""
    field: StoredField | None
    quality: StoredQuality | None
    accepted: bool
    reason: str


class StoredImage(Schema, frozen=True):
    """A reference to a secondary image outside the case file."""

    name: str
    modality: _ModalityCode
    series_uid: str
    frame_of_reference_uid: str
    study_date: str
    sha256: str
    absolute_path: str
    relative_paths: tuple[str, ...]
    """Relative to the case file's directory; empty if there is no such path."""
    registration: StoredRegistration | None
