"""A case's images other than its planning CT, and the registration that applies to each."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Self

from lymphplanner.imaging.image import Modality

if TYPE_CHECKING:
    from lymphplanner.dicom.loaded_image import LoadedImage
    from lymphplanner.registration.quality import RegistrationQuality
    from lymphplanner.registration.transforms import Transform

MODALITY_NAMES = {
    Modality.CT: "CT",
    Modality.PET: "PET",
    Modality.MR: "MR",
    Modality.OTHER: "Image",
}


class RegistrationMethod(Enum):
    SHARED_FRAME = "shared frame of reference"
    RIGID = "rigid"
    MANUAL = "rigid, adjusted by hand"
    DEFORMABLE = "deformable"
    IMPORTED = "from a DICOM REG file"


@dataclass(frozen=True, eq=False)
class ImageRegistration:
    """The mapping from the planning CT's LPS coordinates to those of a secondary image."""

    method: RegistrationMethod
    transform: Transform
    quality: RegistrationQuality | None
    """None for a shared frame of reference."""
    is_accepted: bool = False
    acceptance_reason: str = ""
    """Why the user accepted it although its quality is poor."""

    @property
    def is_poor(self) -> bool:
        return bool(self.quality and self.quality.is_poor)

    def format_summary(self) -> str:
        """Return the method, whether it is accepted, and the quality, as sentences."""
        if self.quality is None:
            return "It shares the planning CT's frame of reference."
        status = "accepted" if self.is_accepted else "NOT accepted"
        reason = f" ({self.acceptance_reason})" if self.acceptance_reason else ""
        summary = self.quality.format_summary()
        sentences = f"Registration {self.method.value}, {status}{reason}.", f"{summary}."
        return " ".join((*sentences, *self.quality.warnings))


@dataclass(frozen=True)
class ImageReference:
    """What identifies an image outside the case file."""

    modality: Modality
    series_uid: str
    """Empty for NIfTI and NRRD."""
    frame_of_reference_uid: str
    study_date: str
    sha256: str
    path: str
    """The absolute path from which it was last read."""

    @classmethod
    def from_loaded(cls, loaded: LoadedImage) -> Self:
        return cls(
            loaded.image.modality,
            loaded.series_uid,
            loaded.image.frame_of_reference_uid,
            loaded.study_date,
            loaded.sha256,
            str(loaded.source.absolute()),
        )


@dataclass(frozen=True, eq=False)
class SecondaryImage:
    reference: ImageReference
    loaded: LoadedImage | None
    """None if the image was not found when the case was opened."""
    own_registration: ImageRegistration | None = None
    """Use `resolve_registration`, which also covers images that need none of their own."""


def find_followed_ct(
    images: Mapping[str, SecondaryImage], name: str, planning_frame_uid: str
) -> str | None:
    """Return the name of the CT whose registration the PET `name` follows, or None."""
    reference = images[name].reference
    if reference.modality is not Modality.PET or images[name].own_registration:
        return None
    if reference.frame_of_reference_uid == planning_frame_uid:
        return None
    candidates = [
        other_name
        for other_name, other in images.items()
        if other.reference.modality is Modality.CT
        and "" != other.reference.frame_of_reference_uid == reference.frame_of_reference_uid
    ]
    return next(iter(candidates), None)


def resolve_registration(
    images: Mapping[str, SecondaryImage], name: str, planning_frame_uid: str
) -> ImageRegistration | None:
    """Return the registration of `name`: its own, its CT's, or the identity for a shared frame.

    The result may be unaccepted. None means that the image is not registered.
    """
    from lymphplanner.registration.transforms import RigidTransform

    image = images[find_followed_ct(images, name, planning_frame_uid) or name]
    if (
        image.own_registration
        or not "" != planning_frame_uid == image.reference.frame_of_reference_uid
    ):
        return image.own_registration
    identity = RigidTransform.make_identity()
    return ImageRegistration(RegistrationMethod.SHARED_FRAME, identity, None, is_accepted=True)
