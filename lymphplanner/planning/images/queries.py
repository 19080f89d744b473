"""Read-only access to the secondary images in a case's state."""

from typing import TYPE_CHECKING, Any

from lymphplanner.errors import InputError
from lymphplanner.planning.secondary_image import (
    MODALITY_NAMES,
    ImageRegistration,
    SecondaryImage,
    find_followed_ct,
    resolve_registration,
)
from lymphplanner.planning.state import CaseState

if TYPE_CHECKING:
    from lymphplanner.dicom.loaded_image import LoadedImage


def get_secondary_image(state: CaseState, name: str) -> SecondaryImage:
    """Return the image `name`. Raises `InputError` if there is none."""
    if name not in state.secondary_images:
        raise InputError(f"This case has no secondary image named {name!r}.")
    return state.secondary_images[name]


def get_loaded_image(state: CaseState, name: str) -> LoadedImage:
    """Return the data of the image `name`. Raises `InputError` if it was not found."""
    image = get_secondary_image(state, name)
    if image.loaded is None:
        raise InputError(f"The image {name} was not found; it was {image.reference.path}.")
    return image.loaded


def get_registration(state: CaseState, name: str) -> ImageRegistration | None:
    """Return the registration that applies to `name`, accepted or not, or None."""
    get_secondary_image(state, name)
    return resolve_registration(state.secondary_images, name, state.ct.frame_of_reference_uid)


def get_registered_name(state: CaseState, name: str) -> str:
    """Return the image that is registered on behalf of `name`: a PET's own CT, or else `name`."""
    get_secondary_image(state, name)
    return find_followed_ct(state.secondary_images, name, state.ct.frame_of_reference_uid) or name


def describe_image(state: CaseState, name: str) -> str:
    """Return the unit, the registration and the warnings of the image `name`, as sentences."""
    image, registration = get_secondary_image(state, name), get_registration(state, name)
    followed_name = get_registered_name(state, name)
    parts = [
        f"{name} ({MODALITY_NAMES[image.reference.modality]}, {image.loaded.image.unit})."
        if image.loaded
        else f"{name} was not found.",
        f"It follows {followed_name}." * (followed_name != name),
        registration.format_summary() if registration else "It is not registered.",
        *(image.loaded.warnings if image.loaded else ()),
    ]
    return " ".join(filter(None, parts))


def summarise_images(state: CaseState) -> dict[str, Any]:
    """Return the `images` object of `plan.json`."""
    return {
        name: {
            "modality": image.reference.modality.value,
            "series_uid": image.reference.series_uid,
            "unit": image.loaded and image.loaded.image.unit.value,
            "registration": (registration := get_registration(state, name))
            and {
                "method": registration.method.value,
                "accepted": registration.is_accepted,
                "quality": registration.quality and registration.quality.to_json(),
            },
        }
        for name, image in state.secondary_images.items()
    }
