"""Commands on the secondary images of a case, available as `Case.images`."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from lymphplanner.anatomy.levels import Level
from lymphplanner.errors import InputError
from lymphplanner.planning.clinical import parse_levels
from lymphplanner.planning.editing.clinical_editor import ClinicalEditor
from lymphplanner.planning.editing.structure_editor import StructureEditor
from lymphplanner.planning.images import queries
from lymphplanner.planning.secondary_image import (
    MODALITY_NAMES,
    ImageReference,
    ImageRegistration,
    SecondaryImage,
    find_followed_ct,
)
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.undo.store import StateStore
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.risk import findings

if TYPE_CHECKING:
    from lymphplanner.dicom.loaded_image import LoadedImage
    from lymphplanner.planning.images.uptake import HotSpot, RegisteredPet

MAX_IMAGES = 20


class ImageEditor:
    """Each command is one undo record. A rejected one raises `InputError` and changes nothing."""

    def __init__(
        self, store: StateStore, structure_editor: StructureEditor, clinical_editor: ClinicalEditor
    ) -> None:
        self._store = store
        self._structure_editor, self._clinical_editor = structure_editor, clinical_editor

    @property
    def names(self) -> list[str]:
        return list(self._store.state.secondary_images)

    def add_image(self, loaded: LoadedImage, name: str = "") -> str:
        """Add `loaded`, and return its name: `name`, or by default its modality and description.

        Refuses another patient's image, the planning CT itself and an image that is in the case.
        """
        from lymphplanner.dicom.loaded_image import check_same_patient

        state, reference = self._store.state, ImageReference.from_loaded(loaded)
        check_same_patient(state.ct.patient, loaded)
        images = state.secondary_images
        if loaded.series_uid == state.ct.series_uid or any(
            replace(image.reference, path=reference.path) == reference for image in images.values()
        ):
            raise InputError("This image is already in the case.", path=loaded.source)
        if len(images) >= MAX_IMAGES:
            raise InputError(f"A case holds at most {MAX_IMAGES} further images.")
        used_names = {used.casefold() for used in images}
        if not (name := name.strip()):
            stem, description = MODALITY_NAMES[reference.modality], loaded.description.strip()
            stem = description if description.upper().startswith(stem) else f"{stem} {description}"
            names = (stem.strip() + f" ({number})" * (number > 1) for number in count(1))
            name = next(each for each in names if each.casefold() not in used_names)
        if name.casefold() in used_names:
            raise InputError(f"The image name {name!r} is in use.")
        action = f"Add image: {name} ({reference.modality}, {loaded.image.unit})"
        changed = {name: SecondaryImage(reference, loaded)}
        for other_name, other in images.items():
            # A PET that was added before its own CT follows that CT, unless it is accepted.
            follower = {other_name: replace(other, own_registration=None)}
            is_accepted = other.own_registration and other.own_registration.is_accepted
            frame_uid = state.ct.frame_of_reference_uid
            if (
                not is_accepted
                and find_followed_ct(changed | follower, other_name, frame_uid) == name
            ):
                changed |= follower
        self._commit_images("Add image", changed, action)
        return name

    def remove_image(self, name: str) -> None:
        """Remove the image `name`. A PET that follows it keeps the registration."""
        state = self._store.state
        registration = queries.get_secondary_image(state, name).own_registration
        images = {
            other_name: replace(image, own_registration=registration)
            if queries.get_registered_name(state, other_name) == name
            else image
            for other_name, image in state.secondary_images.items()
            if other_name != name
        }
        state = replace(state, secondary_images=images)
        self._store.apply_change("Remove image", state, f"Remove image: {name}")

    def restore_image(self, name: str, loaded: LoadedImage) -> None:
        """Supply the data of the image `name`, which was not found when the case was opened."""
        image = queries.get_secondary_image(self._store.state, name)
        reference = ImageReference.from_loaded(loaded)
        if replace(image.reference, path=reference.path) != reference:
            raise InputError(f"This is not the image {name}.", path=loaded.source)
        image = replace(image, reference=reference, loaded=loaded)
        self._commit_images("Find image", {name: image}, f"Find image: {name}")

    def get_registration(self, name: str) -> ImageRegistration | None:
        """Return the registration that applies to `name`, accepted or not, or None."""
        return queries.get_registration(self._store.state, name)

    def register_image(
        self, name: str, progress: Progress = ignore_progress, *, deformable: bool = False
    ) -> ImageRegistration:
        """Register `name` on the neck. The result is not used until it is accepted."""
        from lymphplanner.planning.images.registering import compute_registration

        state = self._store.state
        registration = compute_registration(state, name, progress, deformable=deformable)
        return self.set_registration(name, registration)

    def adjust_registration(
        self, name: str, translation_mm: ArrayLike, angles_xyz_degrees: ArrayLike = (0, 0, 0)
    ) -> ImageRegistration:
        """Move the image `name` by `translation_mm` (LPS), and rotate it about the neck."""
        from lymphplanner.planning.images.registering import compute_adjusted_registration

        state = self._store.state
        registration = compute_adjusted_registration(
            state, name, translation_mm, angles_xyz_degrees
        )
        return self.set_registration(name, registration)

    def import_registration(self, name: str, path: Path | str) -> ImageRegistration:
        """Take the registration of `name` from the DICOM REG file at `path`."""
        from lymphplanner.planning.images.registering import read_registration

        return self.set_registration(name, read_registration(self._store.state, name, Path(path)))

    def set_registration(self, name: str, registration: ImageRegistration) -> ImageRegistration:
        """Store `registration` as not accepted, for `name` or the CT that it follows."""
        registration = replace(registration, is_accepted=False, acceptance_reason="")
        self._commit_registration("Register image", name, registration)
        return registration

    def accept_registration(self, name: str, reason: str = "") -> None:
        """Accept the registration of `name`. A poor one needs `reason`."""
        registration = self.get_registration(name)
        if registration is None:
            raise InputError(f"{name} is not registered yet.")
        if registration.is_accepted:
            return
        if registration.quality and registration.is_poor and not reason.strip():
            cause = f"This registration is poor. {' '.join(registration.quality.failures)}"
            raise InputError(cause, advice="Correct it, or give a reason for accepting it.")
        registration = replace(registration, is_accepted=True, acceptance_reason=reason.strip())
        self._commit_registration("Accept the registration", name, registration)

    def get_pet(self, name: str) -> RegisteredPet:
        """Return `name` for measuring. It must be in SUV, with an accepted registration."""
        from lymphplanner.planning.images.uptake import RegisteredPet

        return RegisteredPet.from_state(self._store.state, name)

    def confirm_pet_findings(self, name: str, positive_levels: Iterable[Level] | str) -> None:
        """Set `positive_levels` positive on PET, and the others that `name` covers negative.

        Equivocal levels, levels outside the PET and the other modalities keep their status.
        """
        from lymphplanner.planning.images.uptake import MIN_COVERAGE

        if isinstance(positive_levels, str):
            positive_levels = parse_levels(positive_levels)
        status, modality = findings.Status, findings.Modality.PET
        current = self._store.state.clinical.findings or findings.Findings()
        covered_levels = [
            level
            for level, uptake in self.get_pet(name).measure_levels().items()
            if uptake.coverage >= MIN_COVERAGE
            and current.get_status(level, modality) is not status.EQUIVOCAL
        ]
        updated = current.with_status(covered_levels, status.NEGATIVE, modality)
        updated = updated.with_status(positive_levels, status.POSITIVE, modality)
        if not updated.entries:
            raise InputError(f"{name} covers no level.")
        self._clinical_editor.set_findings(updated, f"Findings from {name}")

    def add_draft_gtv(self, hot_spot: HotSpot) -> str:
        """Add the outline of `hot_spot` as an unreviewed nodal GTV, and return its name."""
        used_names = {used.casefold() for used in self._store.state.structures}
        names = (f"GTVn_PT{number}" for number in count(1))
        name = next(each for each in names if each.casefold() not in used_names)
        return self._structure_editor.add_structure(
            name, Role.NODAL_GTV, hot_spot.mask, is_node=True
        )

    def _commit_registration(self, label: str, name: str, registration: ImageRegistration) -> None:
        name = queries.get_registered_name(self._store.state, name)
        image = replace(self._store.state.secondary_images[name], own_registration=registration)
        self._commit_images(label, {name: image}, f"{name}: {registration.format_summary()}")

    def _commit_images(self, label: str, images: dict[str, SecondaryImage], action: str) -> None:
        state = self._store.state
        state = replace(state, secondary_images={**state.secondary_images, **images})
        self._store.apply_change(label, state, action)
